"""The ports that a site may have besides that of its API."""

import asyncio
import socket
from collections.abc import Sequence
from typing import NamedTuple

from starlette.routing import BaseRoute, Router, WebSocketRoute
from starlette.types import ASGIApp

from hanse.api.server import serve


class Doors(NamedTuple):
    ingress: socket.socket | None = None
    gateway: socket.socket | None = None  # for partners: tunnels and the exchange, which bring their own TLS

    async def serve(self, ingress: ASGIApp, partner_routes: Sequence[BaseRoute], stop: asyncio.Event) -> None:
        gateway = Router([route for route in partner_routes if isinstance(route, WebSocketRoute)])
        doors = ((ingress, self.ingress), (gateway, self.gateway))
        await asyncio.gather(*(serve(app, sock, stop) for app, sock in doors if sock))
