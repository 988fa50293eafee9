"""The HTTP server of a hub or a site: tokens in front of the routes, and uvicorn beneath them."""

import asyncio
import logging
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send
from websockets.exceptions import InvalidState

from hanse import __version__
from hanse.api.overload import Connections, Shares
from hanse.api.protocol import UNCERTIFIED, Http, HttpUnderMutualTls
from hanse.api.refusals import answer_or_refuse
from hanse.api.requests import PREFIX, SERVICE, json_response, query_of
from hanse.api.routes import definitions, jobs, metrics, services, submissions
from hanse.api.shared_port import Sorter
from hanse.api.tokens import serve_while_valid, token_of
from hanse.model.calls import Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.net import rpc
from hanse.net.descriptors import allow_many_files
from hanse.net.https import Https

if TYPE_CHECKING:
    from hanse.api.openapi import Operation

Authenticate = Callable[[str, str | None], Service]

HEALTH_PATHS = frozenset({f"{PREFIX}/health", "/healthZ"})

# A server that closes an idle connection races with the client's next request, which the client cannot safely
# repeat. So it all but never does, and TCP keep-alive finds the clients that have gone.
_IDLE_SECONDS = 86_400
_LAST_ANSWERS_SECONDS = 0.25


async def _health(request: Request) -> Response:
    return json_response({"version": __version__})


ROUTES = [
    *submissions.ROUTES,
    *jobs.ROUTES,
    *definitions.ROUTES,
    *metrics.ROUTES,
    *services.ROUTES,
    Route(f"{PREFIX}/health", _health),
]


def build_app(
    authenticate: Authenticate,
    extra_routes: Sequence[BaseRoute] = (),
    described: Callable[[], Mapping[str, "Operation"]] = dict,
) -> ASGIApp:
    """`authenticate(token, domain)` raises HanseError. WebSocket routes authenticate their callers themselves.

    `described` gives the OpenAPI document what it must know of `extra_routes`.
    """

    @cache
    def document() -> object:
        from hanse.api import openapi
        from hanse.api.routes.operations import OPERATIONS

        return openapi.document(routes, {**OPERATIONS, **described()})

    async def show_document(request: Request) -> Response:
        return json_response(await asyncio.to_thread(document))

    routes = [*extra_routes, *ROUTES, Route(f"{PREFIX}/openapi.json", show_document)]
    return _Gate(authenticate, routes)


class _Gate:
    """Stands before the router, so that no route can forget to ask for a token."""

    def __init__(self, authenticate: Authenticate, routes: Sequence[BaseRoute]) -> None:
        self._authenticate = authenticate
        self._shares = Shares()
        self._router = Router(routes, redirect_slashes=False)
        # A router tries its routes one by one, so each path without parameters has a router of those that match it.
        over_http = [route for route in routes if isinstance(route, Route)]
        self._by_path = {
            path: Router([route for route in over_http if route.path_regex.match(path)], redirect_slashes=False)
            for path in {route.path for route in over_http if not route.param_convertors}
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await answer_or_refuse(self._route, scope, receive, send)
        else:
            await self._router(scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # makes the router raise HTTPException instead of answering in plain text
        if scope["path"] in HEALTH_PATHS:
            await self._router(scope, receive, send)
            return
        if scope.get("state", {}).get(UNCERTIFIED):
            raise HanseError(Problem.FORBIDDEN, "this server uses mutual TLS: send a client certificate")
        authenticate = partial(self._authenticate, token := token_of(scope["headers"]), _domain(scope))
        scope[SERVICE] = authenticate()
        weight = self._shares.take(token, scope)
        try:
            await serve_while_valid(authenticate, self._by_path.get(scope["path"], self._router), scope, receive, send)
        finally:
            self._shares.give_back(token, scope, weight)


def _domain(scope: Scope) -> str | None:
    domain = query_of(scope).get("domain")
    if domain == "":  # an unset shell variable must not widen a call to every domain
        raise invalid("?domain= is empty")
    return domain


async def serve(
    app: ASGIApp,
    sock: socket.socket,
    stop: asyncio.Event,
    https: Https | None = None,
    rpcs: Mapping[str, rpc.Rpc] | None = None,
) -> None:
    """Serves on a bound socket until `stop` is set, and then closes it. gRPC's clients get `rpcs` on the same port."""
    grpc, mutual = rpc.Server(rpcs or {}), bool(https and https.mutual)
    connections = Connections(allow_many_files() // 2, lambda: len(server.server_state.connections) + grpc.connections)

    def sorter(**options: Any) -> asyncio.Protocol:
        return Sorter(partial(HttpUnderMutualTls if mutual else Http, **options), grpc.protocol, mutual, connections)

    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # accepted sockets inherit both
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    logging.getLogger("uvicorn.error").addFilter(_is_a_fault)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=cast(Any, sorter),
        ws="websockets-sansio",
        ws_per_message_deflate=False,
        ws_max_size=2**20,
        ws_ping_interval=None,  # a tunnel under back-pressure reads no pong, and must not be cut for that
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        workers=1,  # else it reads $WEB_CONCURRENCY
    )
    config.load()
    config.ssl = https.context if https else None
    server = _Server(config, stop)
    renewing = asyncio.create_task(https.keep_fresh()) if https else None
    try:
        await server.serve([sock])
    finally:
        if renewing:
            renewing.cancel()
        await grpc.aclose()


def _is_a_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError | HanseError))


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stop: asyncio.Event) -> None:
        super().__init__(config)
        self._stop = stop

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await self._stop.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Long polls and streams never end by themselves, so they are cut, and their clients ask again."""
        for server in self.servers:
            server.close()
        state = self.server_state
        for connection in list(state.connections):
            with suppress(InvalidState, RuntimeError):  # a WebSocket that is closing already, or was just reset
                connection.shutdown()
        if state.tasks:
            await asyncio.wait(state.tasks, timeout=_LAST_ANSWERS_SECONDS)
        for connection in list(state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)  # uvicorn answers 500 for a cancelled request unless it has seen the client go
        for task in state.tasks:
            task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await asyncio.gather(*state.tasks, return_exceptions=True)
