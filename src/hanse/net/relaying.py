"""How a stream passes over a control link's route when its far end accepts no connection.

Of the two ends of a link, one has dialled the other. That one dials again for each stream, with a ticket that the other
has made. A ticket only pairs two WebSockets: who is at the far end, the TLS inside them proves.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from hanse.model.calls import OpenRelay
from hanse.model.errors import HanseError, Problem
from hanse.model.reasons import one_line
from hanse.model.routes import Way
from hanse.net.addresses import socket_url
from hanse.net.background import Background
from hanse.net.channel import Channel
from hanse.net.secure import CUTS, Broken, Wire, dial

RELAY_PATH = "/hanse/v1/relay"
_TICKET = re.compile(r"[0-9a-f]{16,128}")
_GATEWAY_SECONDS = 5  # before the relay is tried
_SHUN_SECONDS = 60  # for which the relay goes first, once a gateway has been silent


class Link(NamedTuple):
    channel: Channel
    url: str = ""  # of the hub at its far end, if this end dialled it


async def redeem(hub_url: str, ticket: str) -> Wire:
    """Raises Broken."""
    if not _TICKET.fullmatch(ticket):
        raise Broken("the hub gave no ticket for its relay")
    return await dial(socket_url(hub_url, f"{RELAY_PATH}/{ticket}"))


async def open_relayed(link: Link, call: OpenRelay) -> Wire:
    """Over a link that this end dialled. Raises Broken."""
    try:
        ticket = await link.channel.call(call)
    except HanseError as error:
        raise Broken(error.message) from None
    return await redeem(link.url, ticket)


class Reached(NamedTuple):
    wire: Wire
    way: Way
    detour: str = ""  # why the gateway was not used


class Dialler:
    """Dials a gateway if there is one and it answers, and else asks for the relay."""

    def __init__(self) -> None:
        self._silent: dict[str, float] = {}  # gateway -> until when it is shunned

    async def reach(self, gateway: str, path: str, relay: Callable[[], Awaitable[Wire]]) -> Reached:
        """Raises Broken."""
        if not gateway:
            return Reached(await relay(), "relayed")
        now, url = time.monotonic(), socket_url(gateway, path)
        self._silent = {known: until for known, until in self._silent.items() if until > now}
        fault = f"no answer in {_GATEWAY_SECONDS} s"
        if gateway not in self._silent:
            try:
                async with asyncio.timeout(_GATEWAY_SECONDS):
                    return Reached(await dial(url), "direct")
            except TimeoutError:
                self._silent[gateway] = now + _SHUN_SECONDS
            except (Broken, ValueError) as error:
                fault = str(error)
        detour = one_line(f"{gateway[:100]}: {fault}")
        try:
            return Reached(await relay(), "relayed", detour)
        except Broken as error:
            if self._silent.pop(gateway, None):  # a slow gateway is better than none
                with contextlib.suppress(Broken):
                    return Reached(await dial(url), "direct")
            raise Broken(f"{detour}; the relay: {error}") from None


async def hang_up(wire: Wire) -> None:
    with contextlib.suppress(*CUTS):
        await wire.close()


class Pickup:
    """A site's or an agent's side of the streams that the hub announces."""

    def __init__(self) -> None:
        self._streams = Background()

    async def answer(self, hub_url: str, call: OpenRelay, serve: Callable[[Wire], Awaitable[None]]) -> str:
        """The stream outlives the call, and the link that brought it."""
        try:
            wire = await redeem(hub_url, call.ticket)
        except Broken as error:
            raise HanseError(Problem.UNAVAILABLE, f"{call.domain} cannot reach its hub's relay: {error}") from None

        async def served() -> None:
            try:
                await serve(wire)
            finally:
                await hang_up(wire)

        self._streams.spawn(served())
        return ""

    async def close(self) -> None:
        await self._streams.close()
