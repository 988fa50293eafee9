"""What every route needs from a request, and the native API's answers."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar, cast

import msgspec
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from hanse.model import limits
from hanse.model.calls import Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import DEFAULT, check_name, qualified
from hanse.model.reasons import one_line

T = TypeVar("T")

PREFIX = "/hanse/v1"
SERVICE = "hanse.service"  # the key of the caller's Service in the ASGI scope

_ADVICE = {Problem.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"}, Problem.OVERLOADED: {"Retry-After": "5"}}
_encode = msgspec.json.Encoder().encode


class NoQuery(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every query's shape: a misspelt parameter is refused, not ignored."""


class InNamespace(NoQuery, frozen=True):
    namespace: str = DEFAULT


def service_of(request: Request) -> Service:
    return cast(Service, request.scope[SERVICE])


def query_of(scope: Scope) -> Mapping[str, str]:
    """The last value of each parameter."""
    return _parsed(scope["query_string"])


@lru_cache(maxsize=32)
def _parsed(query: bytes) -> Mapping[str, str]:
    return dict(QueryParams(query))


def job_name(request: Request) -> str:
    """The job of a path `/jobs/{name}/…?namespace=`, as calls name it.

    The namespace stays out of the path, so that a job called "why" or "logs" is not taken for a route.
    """
    namespace = check_name("the namespace", query_of(request.scope).get("namespace", DEFAULT))
    return qualified(namespace, request.path_params["name"])


async def read_body(request: Request, limit: int = limits.BODY_BYTES) -> bytes:
    """Refuses a body as soon as it is known to be past the limit, whether or not its length was declared."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and (len(declared) > 20 or int(declared) > limit):
        raise _too_large(limit)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)
    return bytes(body)


def _too_large(limit: int) -> HanseError:
    return HanseError(Problem.TOO_LARGE, f"the request body is too large: the limit is {limit >> 20} MiB")


async def read_json(request: Request, shape: type[T]) -> T:
    """Reads under any content type. An empty body is an empty object."""
    body = (await read_body(request)).removeprefix(b"\xef\xbb\xbf")
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except msgspec.ValidationError as error:
        raise invalid(one_line(f"the request body does not fit: {error}")) from None
    except msgspec.DecodeError as error:
        raise invalid(f"the request body is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    except UnicodeError:
        raise invalid("the request body is not valid JSON: it is not UTF-8") from None
    except RecursionError:
        raise invalid("the request body is nested too deeply") from None


def read_query(request: Request, shape: type[T]) -> T:
    """`?domain=` belongs to authentication, so no shape has to list it."""
    given = {key: value for key, value in query_of(request.scope).items() if key != "domain"}
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(one_line(f"the query does not fit: {error}")) from None


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(value), status, headers, media_type="application/json")


def error_body(error: HanseError) -> dict[str, object]:
    # A message may quote input that holds half a surrogate pair, which UTF-8 cannot carry.
    return {"error": {"code": error.problem, "message": error.message.encode(errors="replace").decode()}}


def error_response(error: HanseError) -> Response:
    return json_response(error_body(error), status_of(error.problem), _ADVICE.get(error.problem))


def status_of(problem: Problem) -> int:
    match problem:
        case Problem.INVALID:
            return 400
        case Problem.UNAUTHENTICATED:
            return 401
        case Problem.FORBIDDEN:
            return 403
        case Problem.NOT_FOUND:
            return 404
        case Problem.EXISTS | Problem.CONFLICT:
            return 409
        case Problem.TOO_LARGE:
            return 413
        case Problem.OVERLOADED:
            return 429
        case Problem.UNAVAILABLE:
            return 503
        case Problem.DISK_FULL:
            return 507
