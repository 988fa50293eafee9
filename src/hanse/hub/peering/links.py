"""The links to peer hubs. The hub that accepted the invitation dials; over the link both are equals."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hanse.core.events import PeerChanged
from hanse.core.state import Job
from hanse.hub.domains import Domains
from hanse.hub.loop import Loop
from hanse.hub.peering import outbox
from hanse.model.calls import Call
from hanse.model.errors import HanseError, Problem
from hanse.model.peers import Announce, Deliver
from hanse.model.reasons import one_line
from hanse.model.views import Approval
from hanse.net.addresses import socket_url
from hanse.net.channel import Channel
from hanse.net.keys import Identity
from hanse.net.relaying import Link
from hanse.net.secure import Broken, accept, connect, refuse

log = logging.getLogger(__name__)

R = TypeVar("R")
PEERING_PATH = "/hanse/v1/peering"
_ECHO_SECONDS = 3  # that a command waits for another hub to have heard it


class PeerLinks:
    def __init__(self, loop: Loop, domains: Domains, identity: Identity, silence: float) -> None:
        self.directory = loop.ledger.peers
        self.routes = [WebSocketRoute(PEERING_PATH + "/link/{name}", self._arrive)]
        self.problems: dict[str, str] = {}  # why this hub's last try to dial a peer failed
        self.answer: Callable[[str, Link, Call[Any]], Awaitable[object]]
        self._loop = loop
        self._ledger = loop.ledger
        self._domains = domains
        self._identity = identity
        self._silence = silence
        self._links: dict[str, Link] = {}
        self._since: dict[str, float] = {}
        self._mail: dict[str, asyncio.Event] = {}
        self._opened = asyncio.Event()
        self._diallers: dict[str, asyncio.Task[None]] = {}
        self._ledger.outbox.on_mail = self._wake
        domains.on_change.append(lambda: list(map(self._wake, self._mail)))
        loop.on_reload.append(self._drop_links)

    def start(self) -> None:
        for name in self.directory.names:
            self.dial(name)

    def dial(self, name: str) -> None:
        """Anew, as its address may have changed."""
        self.hang_up(name)
        if (peer := self.directory.get(name)) and peer.urls:
            self._diallers[name] = asyncio.create_task(self._keep_dialling(name, peer.urls, peer.root))

    def hang_up(self, name: str) -> None:
        self.problems.pop(name, None)
        if link := self._links.get(name):
            link.channel.close()
        if dialler := self._diallers.pop(name, None):
            dialler.cancel()

    def close(self) -> None:
        for name in {*self._links, *self._diallers}:
            self.hang_up(name)

    def link(self, name: str) -> Link | None:
        link = self._links.get(name)
        return None if link is None or link.channel.closed else link

    def toward(self, domain: str) -> Link | None:
        """None if no peer has that domain."""
        peer = self.directory.home_of(domain)
        return self._require(peer.name) if peer else None

    def since(self, name: str) -> float | None:
        """When its link last opened or closed, if since this hub started."""
        return self._since.get(name)

    async def call(self, name: str, call: Call[R]) -> R:
        channel = self._require(name).channel
        try:
            return await channel.call(call)
        except HanseError as error:
            raise (
                self._unlinked(name) if channel.closed else HanseError(error.problem, one_line(error.message))
            ) from None
        except msgspec.DecodeError:
            raise HanseError(Problem.UNAVAILABLE, f"the answer of the hub of {name} was not understood") from None

    async def echo(self, job: Job) -> None:
        """Gives linked peers a moment, so that the next command at either hub finds what this one did."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ECHO_SECONDS):
                while job.state.span and self._awaits_a_peer(self._ledger.job(job.id) or job):
                    await self._loop.next_change(_ECHO_SECONDS)

    def _awaits_a_peer(self, job: Job) -> bool:
        span, run = job.span, job.state.run
        if job.is_copy:
            return bool(span.wishes and self.link(span.leader))
        unseen = (domain for domain, approval in run.approvals.items() if approval is Approval.UNDELIVERED)
        return not job.finished and any(self.link(span.homes[domain]) for domain in unseen)

    async def opening(self, name: str, seconds: float) -> None:
        """Returns once the two hubs have told each other their domains, or the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._ledger.world.peers.get(name, 0) is not None:
                    await self._opened.wait()

    def announcement(self) -> dict[str, str]:
        return {name: self._domains.root(name) for name in self._domains.names}

    def _require(self, name: str) -> Link:
        if link := self.link(name):
            return link
        raise self._unlinked(name)

    def _unlinked(self, name: str) -> HanseError:
        return HanseError(Problem.UNAVAILABLE, f"the hub of {self.directory.own_name} has no link to the hub of {name}")

    def _drop_links(self) -> None:
        """They open again, and each side repeats what the other must know."""
        for link in self._links.values():
            link.channel.close()

    def _wake(self, name: str) -> None:
        if mail := self._mail.get(name):
            mail.set()

    async def _arrive(self, websocket: WebSocket) -> None:
        name = websocket.path_params["name"]
        if (peer := self.directory.get(name)) is None:
            return await refuse(websocket, "that hub has no such peer: it has removed this one")
        with contextlib.suppress(Broken, HanseError):
            stream = await accept(websocket, self._identity, peer.root)
            try:
                if (still := self.directory.get(name)) and still.root == peer.root:  # the handshake takes time
                    await self._serve(name, Link(Channel(stream, self._silence)))
            finally:
                await stream.close()
        return None

    async def _keep_dialling(self, name: str, urls: tuple[str, ...], root: str) -> None:
        pause = 0.0
        for url in itertools.cycle(urls):
            dialled_at = time.monotonic()
            try:
                path = f"{PEERING_PATH}/link/{self.directory.own_name}"
                stream = await connect(socket_url(url, path), self._identity, root)
                try:
                    self.problems.pop(name, None)
                    await self._serve(name, Link(Channel(stream, self._silence, url), url))
                finally:
                    await stream.close()
            except (Broken, HanseError) as error:
                if name not in self.problems:
                    log.warning("there is no link to the hub of %s at %s: %s", name, url, error)
                self.problems[name] = one_line(f"{url}: {error}")
            pause = 0.05 if time.monotonic() - dialled_at > 1 else min(2 * pause + 0.05, 2)
            await asyncio.sleep(pause)

    async def _serve(self, name: str, link: Link) -> None:
        if earlier := self._links.get(name):
            earlier.channel.close()
        self._links[name], self._mail[name], self._since[name] = link, asyncio.Event(), time.time()
        writing = asyncio.create_task(self._write(name, link, self._mail[name]))
        try:
            await link.channel.run(on_call=lambda call: self.answer(name, link, call))
        finally:
            writing.cancel()
            if self._links.get(name) is link:
                del self._links[name], self._mail[name]
                self._since[name] = time.time()
                self._ledger.outbox.close(name)
                if name in self.directory.names:
                    self._loop.tell(PeerChanged(name, "unlinked"))

    async def _write(self, name: str, link: Link, mail: asyncio.Event) -> None:
        """One batch at a time, so that letters keep their order and a slow peer gets only the latest."""
        ledger, channel = self._ledger, link.channel

        def linked(now: float) -> None:
            if not channel.closed and name in self.directory.names:
                ledger.apply(PeerChanged(name, "linked"), now)

        try:
            await channel.call(Announce(announced := self.announcement()))
            await self._loop.change(linked)
            self._opened.set()
            self._opened = asyncio.Event()
            if not channel.closed:
                ledger.outbox.open(name, ledger.world, ledger.job)
            while not channel.closed:
                mail.clear()
                if announced != self.announcement():
                    await channel.call(Announce(announced := self.announcement()))
                elif ledger.outbox.is_due(name):
                    letters, finished = ledger.outbox.take(name, ledger.world, ledger.job)
                    if letters and outbox.decode(replies := await channel.call(Deliver(letters))):
                        await self.answer(name, link, Deliver(replies))
                    if not channel.closed:
                        ledger.outbox.delivered(name, finished)
                else:
                    await mail.wait()
        except (HanseError, msgspec.DecodeError) as error:
            if not channel.closed:
                log.warning("the hub of %s did not take what it was told: %s", name, one_line(str(error)))
                await asyncio.sleep(1)
        except Exception:
            log.exception("writing to the hub of %s failed", name)
            await asyncio.sleep(1)
        finally:
            channel.close()
