"""A stream that proves a key as a link would, without taking the link's place, and sends back what it is sent."""

import asyncio
import contextlib
from collections.abc import Callable

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hanse.net.channel import LINK_PATH, link_url
from hanse.net.keys import Identity
from hanse.net.secure import Broken, SecureStream, accept, connect, refuse

_MOST_BYTES = 16 * 2**20
_SECONDS = 60


def probe_route(
    identity: Identity, root_of: Callable[[str], str], is_revoked: Callable[[SecureStream], bool]
) -> WebSocketRoute:
    async def probe(websocket: WebSocket) -> None:
        if not (root := root_of(websocket.path_params["domain"])):
            await refuse(websocket, "it has no key of this domain, which was revoked or removed, or never joined")
            return
        with contextlib.suppress(Broken, TimeoutError):
            async with asyncio.timeout(_SECONDS):
                stream, left = await accept(websocket, identity, root, is_revoked), _MOST_BYTES
                while left > 0 and (message := await stream.receive()):
                    left -= len(message)
                    await stream.send(message)
                await stream.close()

    return WebSocketRoute(LINK_PATH + "/{domain}/probe", probe)


async def open_probe(url: str, identity: Identity, root: str) -> SecureStream:
    """Raises Broken."""
    return await connect(f"{link_url(url, identity.domain)}/probe", identity, root)
