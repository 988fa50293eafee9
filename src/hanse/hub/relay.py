"""Joins two domains that cannot dial each other. It copies ciphertext, a message at a time, and keeps none."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hanse.model.calls import FindSite, OpenRelay, SiteAddress
from hanse.model.errors import HanseError, Problem
from hanse.net.background import Background
from hanse.net.channel import SITE, Channel
from hanse.net.keys import new_token
from hanse.net.relaying import RELAY_PATH, Link, hang_up, open_relayed, redeem
from hanse.net.secure import CUTS, Broken, Wire, take
from hanse.net.traffic import CARRIED, Flow

MOST_STREAMS = 2048  # that one domain has asked for, at once
_TICKET_SECONDS = 60
_IDLE_SECONDS = 120  # whatever it carries has a heartbeat


class OwnDomains(Protocol):
    def root(self, domain: str) -> str:
        """Empty unless it has enrolled at this hub."""

    def channel(self, domain: str, name: str) -> Channel | None:
        """Of a site or an agent."""


@dataclass(eq=False)
class _Stream:
    call: OpenRelay
    wires: list[Wire] = field(default_factory=list)
    tickets: list[str] = field(default_factory=list)
    over: asyncio.Event = field(default_factory=asyncio.Event)
    moved: bool = False


class Relay:
    def __init__(self, own: OwnDomains) -> None:
        self.peer_link: Callable[[str], Link | None] = lambda domain: None  # to the hub that has a domain
        self.routes = [WebSocketRoute(RELAY_PATH + "/{ticket}", self._arrive)]
        self._own = own
        self._tickets: dict[str, tuple[_Stream, asyncio.Future[Wire]]] = {}
        self._streams: dict[_Stream, asyncio.Task[None]] = {}
        self._asked: Counter[str] = Counter()

    async def answer(self, call: FindSite | OpenRelay, link: Link, origins: Container[str]) -> SiteAddress | str:
        """A call that came over `link`, whose far end speaks for `origins`. A peer reaches only this hub's domains."""
        if isinstance(call, FindSite):
            return await self.find(call, onward=bool(self._own.root(link.channel.peer.domain)))
        if call.origin not in origins:
            raise HanseError(Problem.FORBIDDEN, f"this link does not speak for {call.origin[:63]!r}")
        if self._asked[call.origin] >= MOST_STREAMS:
            raise HanseError(Problem.UNAVAILABLE, f"{call.origin} has {MOST_STREAMS} relayed streams open already")
        onward = self._toward(call.domain, call.name, onward=bool(self._own.root(call.origin)))
        stream, answer = _Stream(call), asyncio.get_running_loop().create_future()
        self._asked[call.origin] += 1
        self._streams[stream] = asyncio.create_task(self._carry(stream, link, onward, answer))
        self._streams[stream].add_done_callback(lambda _: self._forget(stream, answer))
        outcome: str | HanseError = await answer
        if isinstance(outcome, HanseError):
            raise outcome
        return outcome

    async def find(self, call: FindSite, *, onward: bool = True) -> SiteAddress:
        return await self._toward(call.domain, SITE, onward=onward).channel.call(call)

    def cut(self, domain: str) -> None:
        """Ends every stream to or from a domain."""
        for stream, task in self._streams.items():
            if domain in (stream.call.origin, stream.call.domain):
                task.cancel()

    def close(self) -> None:
        for task in self._streams.values():
            task.cancel()

    def _toward(self, domain: str, name: str, *, onward: bool) -> Link:
        if self._own.root(domain):
            if channel := self._own.channel(domain, name):
                return Link(channel)
            who = f"the site of {domain}" if name == SITE else f"node {domain}/{name[:63]}"
            raise HanseError(Problem.UNAVAILABLE, f"{who} has no link to the hub")
        if onward and (link := self.peer_link(domain)):
            return link
        raise HanseError(Problem.NOT_FOUND, f"there is no domain {domain[:63]!r} that has joined")

    async def _carry(self, stream: _Stream, back: Link, onward: Link, answer: asyncio.Future[str | HanseError]) -> None:
        call = stream.call
        try:
            async with asyncio.timeout(_TICKET_SECONDS):
                far = await self._reach(stream, onward)
                if back.url:
                    stream.wires.append(near := await redeem(back.url, call.ticket))
                    _settle(answer, "")
                else:
                    ticket, arrival = self._issue(stream)
                    _settle(answer, ticket)
                    near = await arrival
            await _join(stream, near, far)
        except HanseError as error:
            _settle(answer, error)
        except (Broken, TimeoutError) as error:
            how = str(error) or "it did not answer in time"
            _settle(answer, HanseError(Problem.UNAVAILABLE, f"the hub cannot relay to {call.domain}: {how}"))
        finally:
            await asyncio.gather(*map(hang_up, stream.wires))

    async def _reach(self, stream: _Stream, link: Link) -> Wire:
        if link.url:
            stream.wires.append(wire := await open_relayed(link, replace(stream.call, ticket="")))
            return wire
        ticket, arrival = self._issue(stream)
        await link.channel.call(replace(stream.call, ticket=ticket))
        return await arrival

    def _issue(self, stream: _Stream) -> tuple[str, asyncio.Future[Wire]]:
        stream.tickets.append(ticket := new_token())
        self._tickets[ticket] = (stream, asyncio.get_running_loop().create_future())
        return ticket, self._tickets[ticket][1]

    def _forget(self, stream: _Stream, answer: asyncio.Future[str | HanseError]) -> None:
        _settle(answer, HanseError(Problem.UNAVAILABLE, f"the relay to {stream.call.domain} was closed"))
        for ticket in stream.tickets:
            self._tickets.pop(ticket, None)
        del self._streams[stream]
        self._asked[stream.call.origin] -= 1
        stream.over.set()

    async def _arrive(self, websocket: WebSocket) -> None:
        if (held := self._tickets.pop(websocket.path_params["ticket"], None)) is None:
            return await websocket.close()
        stream, arrival = held
        with contextlib.suppress(Broken):
            wire = await take(websocket)
            if not arrival.done():
                stream.wires.append(wire)
                arrival.set_result(wire)
                await stream.over.wait()  # the socket lives as long as this handler
        return None


def _settle(answer: asyncio.Future[str | HanseError], outcome: str | HanseError) -> None:
    if not answer.done():
        answer.set_result(outcome)


async def _join(stream: _Stream, near: Wire, far: Wire) -> None:
    origin, domain = stream.call.origin, stream.call.domain
    background = Background()
    loops = (
        background.spawn(_copy(stream, near, far, Flow(origin, domain, "relayed"))),
        background.spawn(_copy(stream, far, near, Flow(domain, origin, "relayed"))),
        background.spawn(_watch(stream)),
    )
    try:
        await asyncio.wait(loops, return_when=asyncio.FIRST_COMPLETED)
    finally:
        background.cancel()


async def _copy(stream: _Stream, source: Wire, sink: Wire, flow: Flow) -> None:
    """Reads no more until the last message has been taken, so a stalled reader stalls the writer."""
    with contextlib.suppress(Broken, *CUTS):
        while True:
            data = await source.receive()
            # A sink that has gone may have left last words, which the other direction is still to deliver.
            with contextlib.suppress(*CUTS):
                await sink.send(data)
                stream.moved = True
                CARRIED[flow] += len(data)


async def _watch(stream: _Stream) -> None:
    # Counts turns, not seconds: a pause of this process must not condemn the stream.
    quiet = 0
    while quiet < 4:
        await asyncio.sleep(_IDLE_SECONDS / 4)
        quiet, stream.moved = 0 if stream.moved else quiet + 1, False
