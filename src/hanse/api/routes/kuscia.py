"""KusciaAPI over HTTP and gRPC. As in Kuscia, a refusal is an ordinary answer with a code in its `status`."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from hanse.api.requests import json_response, read_body, service_of, status_of
from hanse.api.routes import kuscia_resources
from hanse.api.tokens import stream_while_valid, token_of
from hanse.dialects.kuscia import protojson
from hanse.dialects.kuscia.messages.base import Health, Message, Status
from hanse.dialects.kuscia.methods.index import HEALTH, METHODS, PACKAGE
from hanse.dialects.kuscia.methods.method import NOT_VALID, UNEXPECTED, Method
from hanse.model.calls import Service
from hanse.model.errors import HanseError, Problem
from hanse.net.rpc import Context, Rpc

_PREFIX = "/api/v1"
_HEALTHY = HEALTH.success(Health(ready=True), [])


def routes(methods: Mapping[str, Method[Any]]) -> list[Route]:
    served = [_route(path, method) for path, method in methods.items()]
    return [*served, Route("/healthZ", _health, methods=["GET", "POST"])]


def _route(path: str, method: Method[Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        warnings: list[str] = []
        try:
            message = protojson.read(protojson.parse(await read_body(request)), method.request, warnings)
            if method.streams:
                chunks = _chunks(method.stream(service_of(request), message, warnings))
                return StreamingResponse(chunks, media_type="application/json; charset=utf-8")
        except HanseError as error:
            if method.streams or error.problem is Problem.TOO_LARGE:
                return _status_alone(NOT_VALID, error.message, status_of(error.problem))
            return _status_alone(UNEXPECTED, error.message)
        return json_response(protojson.write(await method.answer(service_of(request), message, warnings)))

    return Route(f"{_PREFIX}/{path}", endpoint, methods=["POST"])


async def _chunks(messages: AsyncGenerator[Message]) -> AsyncIterator[bytes]:
    """Kuscia sends one message in each chunk. The newline also serves clients that cannot see chunks."""
    async with aclosing(messages):
        async for message in messages:
            yield msgspec.json.encode(protojson.write_populated(message)) + b"\n"


async def _health(request: Request) -> Response:
    return json_response(protojson.write(_HEALTHY))


def _status_alone(code: int, message: str, http_status: int = 200) -> Response:
    return json_response({"status": protojson.write(Status(code, message))}, http_status)


def rpcs(
    authenticate: Callable[[str, str | None], Service], methods: Mapping[str, Method[Any]] = METHODS
) -> dict[str, Rpc]:
    async def health(request: Message, context: Context) -> Message:
        return _HEALTHY

    def rpc(method: Method[Any]) -> Rpc:
        def handle(request: Message, context: Context) -> Any:
            metadata = ((key.encode(), value.encode()) for key, value in context.metadata.items())
            check = partial(authenticate, token_of(metadata, "metadata"), None)
            warnings = [f"{path}: unknown field, ignored" for path in context.unknown_fields]
            if method.streams:
                return stream_while_valid(check, method.stream(check(), request, warnings))
            return method.answer(check(), request, warnings)

        return Rpc(method.request, handle, gives_stream=method.streams)

    served = {f"/{PACKAGE}.{method.rpc}": rpc(method) for method in methods.values()}
    return served | {f"/{PACKAGE}.{HEALTH.rpc}": Rpc(HEALTH.request, health)}


ROUTES = [*routes(METHODS), *kuscia_resources.ROUTES]
