"""How an agent gets its first certificate from its site, once, with a one-use token."""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
from starlette.websockets import WebSocket

from hanse.model.errors import HanseError, Problem
from hanse.net.channel import SITE, link_url
from hanse.net.joining import Join
from hanse.net.keys import Identity, Root
from hanse.net.secure import Broken, accept, connect

_SECONDS = 20


class _Application(msgspec.Struct):
    node: str
    token: str
    key: bytes


class _Decision(msgspec.Struct):
    certificate: bytes = b""
    refusal: str = ""


async def ask_for_certificate(url: str, root: str, join: Join, key: bytes) -> bytes:
    """Raises Broken if the site cannot be reached, and HanseError if it refuses."""
    with tempfile.TemporaryDirectory() as folder:
        stranger = Root.open(Path(folder), join.domain).issue(join.node)  # nobody asks for it, but a stream needs one
    stream = await connect(f"{link_url(url, join.domain)}/enrol", stranger, root)
    try:
        if stream.peer.name != SITE:
            raise HanseError(Problem.UNAUTHENTICATED, f"what answers at {url} is not the site of {join.domain}")
        async with asyncio.timeout(_SECONDS):
            await stream.send(msgspec.json.encode(_Application(join.node, join.token, key)))
            decision = msgspec.json.decode(await stream.receive(), type=_Decision)
    except (TimeoutError, msgspec.DecodeError) as error:
        raise Broken("the site gave no answer") from error
    finally:
        await stream.close()
    if decision.refusal:
        raise HanseError(Problem.UNAUTHENTICATED, decision.refusal)
    return decision.certificate


async def hear_agent(websocket: WebSocket, identity: Identity, certify: Callable[[str, str, bytes], bytes]) -> None:
    """`certify(node, token, key)` refuses by raising HanseError."""
    with contextlib.suppress(Broken, TimeoutError, msgspec.DecodeError, UnicodeError):
        async with asyncio.timeout(_SECONDS):
            stream = await accept(websocket, identity, None)
            application = msgspec.json.decode(await stream.receive(), type=_Application)
            try:
                decision = _Decision(certify(application.node, application.token, application.key))
            except HanseError as error:
                decision = _Decision(refusal=error.message)
            await stream.send(msgspec.json.encode(decision))
            await stream.close()
