"""How a one-use token is spent: a site shows its root key to the hub, or an agent gets its first certificate."""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec
from starlette.websockets import WebSocket

from hanse.model.errors import HanseError, Problem
from hanse.net.channel import SITE, link_url
from hanse.net.joining import Join
from hanse.net.keys import Identity, Root
from hanse.net.secure import Broken, SecureStream, accept, connect

A = TypeVar("A")

_SECONDS = 20


class _OfSite(msgspec.Struct):
    token: str
    root: str


class _OfAgent(msgspec.Struct):
    node: str
    token: str
    key: bytes


class _Decision(msgspec.Struct, omit_defaults=True):
    certificate: bytes = b""  # for an agent
    refusal: str = ""


async def enrol_site(hub_url: str, hub_root: str, root: Root, token: str) -> None:
    """Raises Broken if the hub cannot be reached, and HanseError if it refuses."""
    stream = await connect(f"{link_url(hub_url, root.domain)}/enrol", root.issue(SITE), hub_root)
    await _apply(stream, _OfSite(token, root.certificate), "the hub")


async def enrol_agent(url: str, root: str, join: Join, key: bytes) -> bytes:
    """Returns a certificate for `key`. Raises Broken if the site cannot be reached, and HanseError if it refuses."""
    with tempfile.TemporaryDirectory() as folder:
        stranger = Root.open(Path(folder), join.domain).issue(join.node)  # nobody asks for it, but a stream needs one
    stream = await connect(f"{link_url(url, join.domain)}/enrol", stranger, root)
    if stream.peer.name != SITE:  # another agent's certificate is from the same root
        await stream.close()
        raise HanseError(Problem.UNAUTHENTICATED, f"what answers at {url} is not the site of {join.domain}")
    return await _apply(stream, _OfAgent(join.node, join.token, key), "the site")


async def _apply(stream: SecureStream, application: _OfSite | _OfAgent, whom: str) -> bytes:
    try:
        async with asyncio.timeout(_SECONDS):
            await stream.send(msgspec.json.encode(application))
            decision = msgspec.json.decode(await stream.receive(), type=_Decision)
    except (TimeoutError, msgspec.DecodeError) as error:
        raise Broken(f"{whom} gave no answer") from error
    finally:
        await stream.close()
    if decision.refusal:
        raise HanseError(Problem.UNAUTHENTICATED, decision.refusal)
    return decision.certificate


async def hear_site(websocket: WebSocket, identity: Identity, admit: Callable[[str, str], None]) -> None:
    """`admit(token, root)` refuses by raising HanseError."""
    await _hear(websocket, identity, _OfSite, lambda site: admit(site.token, site.root))


async def hear_agent(websocket: WebSocket, identity: Identity, certify: Callable[[str, str, bytes], bytes]) -> None:
    """`certify(node, token, key)` refuses by raising HanseError."""
    await _hear(websocket, identity, _OfAgent, lambda agent: certify(agent.node, agent.token, agent.key))


async def _hear(websocket: WebSocket, identity: Identity, shape: type[A], decide: Callable[[A], bytes | None]) -> None:
    with contextlib.suppress(Broken, TimeoutError, msgspec.DecodeError, UnicodeError):
        async with asyncio.timeout(_SECONDS):
            stream = await accept(websocket, identity, None)
            application = msgspec.json.decode(await stream.receive(), type=shape)
            try:
                decision = _Decision(decide(application) or b"")
            except HanseError as error:
                decision = _Decision(refusal=error.message)
            await stream.send(msgspec.json.encode(decision))
            await stream.close()
