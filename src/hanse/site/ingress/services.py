"""Leads the ingress to the ready replicas of this domain's services, by what it last heard if the hub is away."""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NoReturn

from hanse.agent.agent import Agent
from hanse.model.errors import HanseError
from hanse.model.services import Backend, ClosePipe, Frontend, Frontends, OpenPipe, ReadPipe, WatchFrontends, WritePipe
from hanse.net.background import Background
from hanse.net.channel import Channel
from hanse.site.ingress.app import Destination
from hanse.site.ingress.proxy import Proxy
from hanse.site.uplink import Hub

_POLL_SECONDS = 50
_ASKING_SECONDS = 2
_CHUNK = 2**18


class Services:
    def __init__(self, hub: Hub, agents: Sequence[Agent], remote: Mapping[str, Channel]) -> None:
        self._hub = hub
        self._agents = {agent.node.name: agent for agent in agents}
        self._remote = remote
        self._known = Frontends()
        self._turns: Counter[str] = Counter()
        self._pipes = Background()

    async def run(self) -> NoReturn:
        try:
            while True:
                try:
                    self._known = await self._hub.call(WatchFrontends(self._known.version, _POLL_SECONDS))
                    self._turns = Counter({label: self._turns[label] for label in self._known.by_label})
                except HanseError:
                    await asyncio.sleep(1)
        finally:
            self._pipes.cancel()

    async def find(self, label: str) -> Destination | None:
        frontend = self._known.by_label.get(label)
        if not (frontend and frontend.backends):  # its caller may have heard from the hub a moment before this site
            try:
                async with asyncio.timeout(_ASKING_SECONDS):
                    frontend = (await self._hub.call(WatchFrontends())).by_label.get(label)
            except (HanseError, TimeoutError):
                frontend = self._known.by_label.get(label)  # which may have changed meanwhile
        if frontend is None:
            return None
        self._turns[label] += 1
        tried = set(frontend.backends)
        dials = [partial(self._dial_or_successor, label, backend, tried) for backend in frontend.backends]
        return Destination(Proxy(label, dials, self._turns[label]), frontend.partners)

    async def _dial_or_successor(self, label: str, backend: Backend, tried: set[Backend]) -> socket.socket | None:
        """A slow request may outlast all the replicas that were ready when it came."""
        sock = await self._dial(backend)
        for successor in self._known.by_label.get(label, Frontend()).backends:
            if sock is None and successor not in tried:
                tried.add(successor)
                sock = await self._dial(successor)
        return sock

    async def _dial(self, backend: Backend) -> socket.socket | None:
        if agent := self._agents.get(backend.node):
            return await agent.dial_service(backend)
        channel = self._remote.get(backend.node)
        if channel is None or (id := await channel.call(OpenPipe(backend))) is None:
            return None
        near, far = socket.socketpair()
        near.setblocking(False)
        far.setblocking(False)
        self._pipes.spawn(_pipe(channel, id, far))
        return near


async def _pipe(channel: Channel, id: int, sock: socket.socket) -> None:
    """Each part waits for the last, so a slow reader holds up only its own stream."""
    loop = asyncio.get_running_loop()

    async def there() -> None:
        with contextlib.suppress(HanseError):  # the replica may answer, and close, before it has read all
            while data := await loop.sock_recv(sock, _CHUNK):
                await channel.call(WritePipe(id, data))
            return
        while await loop.sock_recv(sock, _CHUNK):
            pass

    async def back() -> None:
        while data := await channel.call(ReadPipe(id)):
            await loop.sock_sendall(sock, data)

    tasks = [asyncio.create_task(there()), asyncio.create_task(back())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        sock.close()
    with contextlib.suppress(HanseError):
        await channel.call(ClosePipe(id))
