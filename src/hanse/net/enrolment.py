"""How a site shows its root key to the hub, once, with a one-use token."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec
from starlette.websockets import WebSocket

from hanse.model.errors import HanseError, Problem
from hanse.net.channel import SITE, link_url
from hanse.net.keys import Identity, Root
from hanse.net.secure import Broken, accept, connect

_SECONDS = 20


class _Application(msgspec.Struct):
    token: str
    root: str


class _Decision(msgspec.Struct):
    refusal: str = ""


async def enrol(hub_url: str, hub_root: str, root: Root, token: str) -> None:
    """Raises Broken if the hub cannot be reached, and HanseError if it refuses."""
    stream = await connect(f"{link_url(hub_url, root.domain)}/enrol", root.issue(SITE), hub_root)
    try:
        async with asyncio.timeout(_SECONDS):
            await stream.send(msgspec.json.encode(_Application(token, root.certificate)))
            decision = msgspec.json.decode(await stream.receive(), type=_Decision)
    except (TimeoutError, msgspec.DecodeError) as error:
        raise Broken("the hub gave no answer") from error
    finally:
        await stream.close()
    if decision.refusal:
        raise HanseError(Problem.UNAUTHENTICATED, decision.refusal)


async def hear_application(
    websocket: WebSocket, identity: Identity, decide: Callable[[str, str], Awaitable[None]]
) -> None:
    """`decide(token, root)` refuses by raising HanseError."""
    try:
        async with asyncio.timeout(_SECONDS):
            stream = await accept(websocket, identity, None)
            application = msgspec.json.decode(await stream.receive(), type=_Application)
            decision = _Decision()
            try:
                await decide(application.token, application.root)
            except HanseError as error:
                decision = _Decision(error.message)
            await stream.send(msgspec.json.encode(decision))
            await stream.close()
    except (Broken, TimeoutError, msgspec.DecodeError, UnicodeError):
        return
