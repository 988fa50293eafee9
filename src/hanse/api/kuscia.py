"""KusciaAPI over HTTP. As in Kuscia, a refusal is HTTP 200 with a code in its `status`."""

from collections.abc import AsyncIterator
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from hanse.api.requests import json_response, read_body, service_of, status_of
from hanse.dialects.kuscia import app_methods, data_methods, domain_methods, job_methods, protojson
from hanse.dialects.kuscia.messages import Health, Message, Status, WatchJobEvent, WatchJobRequest
from hanse.dialects.kuscia.methods import NOT_VALID, UNEXPECTED, Method
from hanse.dialects.kuscia.watch import watch
from hanse.model.errors import HanseError, Problem

_PREFIX = "/api/v1"
_METHODS = job_methods.METHODS | data_methods.METHODS | domain_methods.METHODS | app_methods.METHODS

# Kuscia's other routes. Each is refused by name, so that nobody takes it for a mistake in the URL.
_NOT_YET = {
    "appimage": "update delete list batchQuery",
    "certificate": "generate",
    "config": "create update delete query batchQuery",
    "domain": "create update delete batchQuery",
    "domaindata": "update delete deleteDataAndRaw",
    "domaindatagrant": "create update delete query batchQuery list",
    "domaindatasource": "create update delete query batchQuery list",
    "log": "task/query node/query",
    "route": "create delete query status/batchQuery",
    "serving": "create update delete query status/batchQuery",
}


def _route(path: str, method: Method[Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        warnings: list[str] = []
        try:
            message = protojson.read(protojson.parse(await read_body(request)), method.request, warnings)
        except HanseError as error:
            if error.problem is Problem.TOO_LARGE:
                return _status_alone(NOT_VALID, error.message, status_of(error.problem))
            return _status_alone(UNEXPECTED, error.message)
        status, data = await method.answer(service_of(request), message, warnings)
        return _answer(status, data) if method.has_data else _status_alone(status.code, status.message)

    return Route(f"{_PREFIX}/{path}", endpoint, methods=["POST"])


async def _watch(request: Request) -> Response:
    try:
        warnings: list[str] = []
        message = protojson.read(protojson.parse(await read_body(request)), WatchJobRequest, warnings)
        if warnings:  # a stream has no status to carry them
            return _status_alone(NOT_VALID, warnings[0].replace(", ignored", ""), 400)
        events = watch(service_of(request), message)
    except HanseError as error:
        return _status_alone(NOT_VALID, error.message, status_of(error.problem))
    return StreamingResponse(_chunks(events), media_type="application/json; charset=utf-8")


async def _chunks(events: AsyncIterator[WatchJobEvent]) -> AsyncIterator[bytes]:
    """Kuscia sends one event in each chunk. The newline also serves clients that cannot see chunks."""
    async for event in events:
        yield msgspec.json.encode(protojson.write_populated(event)) + b"\n"


async def _not_yet(request: Request) -> Response:
    return _status_alone(UNEXPECTED, f"hanse does not support {request.scope['path']} yet", 501)


async def _health(request: Request) -> Response:
    return _answer(Status(0, "success"), Health(ready=True))


def _answer(status: Status, data: Message | None) -> Response:
    return json_response({"status": protojson.write(status), "data": data and protojson.write(data)})


def _status_alone(code: int, message: str, http_status: int = 200) -> Response:
    return json_response({"status": protojson.write(Status(code, message))}, http_status)


ROUTES = [
    *(_route(path, method) for path, method in _METHODS.items()),
    Route(f"{_PREFIX}/job/watch", _watch, methods=["POST"]),
    Route("/healthZ", _health, methods=["GET", "POST"]),
    *(
        Route(f"{_PREFIX}/{group}/{name}", _not_yet, methods=["POST"])
        for group, names in _NOT_YET.items()
        for name in names.split()
    ),
]
