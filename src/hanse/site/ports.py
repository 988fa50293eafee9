"""The ports that a site may have besides that of its API."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from starlette.routing import BaseRoute, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from hanse.api.refusals import answer_or_refuse
from hanse.api.server import serve
from hanse.dialects.kuscia.endpoints import SOURCE_HEADER
from hanse.site.ingress.proxy import Proxy


class ExtraPorts(NamedTuple):
    ingress: socket.socket | None = None
    gateway: socket.socket | None = None  # for partners: tunnels and the exchange, which bring their own TLS
    neighbours: Mapping[str, int] = {}

    async def serve(self, ingress: ASGIApp, partner_routes: Sequence[BaseRoute], stop: asyncio.Event) -> None:
        gateway = Router([route for route in partner_routes if isinstance(route, WebSocketRoute)])
        ingress = partial(self._share, ingress) if self.neighbours else ingress
        ports = ((ingress, self.ingress), (gateway, self.gateway))
        await asyncio.gather(*(serve(app, sock, stop) for app, sock in ports if sock))

    async def _share(self, own: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """Kuscia's tutorials call one address in each domain's container, and name that domain in a header."""
        source = dict(scope["headers"]).get(SOURCE_HEADER, b"").decode("latin-1")
        if scope["type"] != "http" or source not in self.neighbours:
            await own(scope, receive, send)
            return
        neighbour = Proxy(f"ingress of {source}", [partial(_dial, self.neighbours[source])])
        await answer_or_refuse(neighbour, scope, receive, send)


async def _dial(port: int) -> socket.socket:
    return await asyncio.to_thread(socket.create_connection, ("127.0.0.1", port), 5)
