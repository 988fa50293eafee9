"""An attempt's tunnels on this node: forwarders that dial out, and the gateway's end of those that come in.

A tunnel opens with a Target. The gateway answers WAITING until its replica listens, and then OPEN, GONE or a refusal.
Before OPEN no byte of the replica's has been read, so a cut until then is simply dialled again.
"""

import asyncio
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import msgspec

from hanse.agent.ledger import Forwarded, InUse, Ledger, Target
from hanse.agent.ports import Ports, listen
from hanse.agent.sockets import accept, connect, reset_on_close
from hanse.agent.tunnels.pace import Pace
from hanse.agent.tunnels.splice import Direction, Splice
from hanse.agent.tunnels.ways import Ways
from hanse.model.errors import HanseError, Problem
from hanse.model.nodes import domain_of
from hanse.model.orders import Route
from hanse.model.resources import describe_duration
from hanse.model.routes import Way
from hanse.net.background import Background
from hanse.net.keys import Identity
from hanse.net.secure import Broken, SecureStream, secure
from hanse.net.traffic import Flow

_WAITING, _OPEN, _GONE, _REFUSED = b"w", b"o", b"g", b"r"
PATIENCE = 30  # seconds that a partner's gateway may be unreachable or silent


class Owner(Protocol):
    """What tunnels ask of their attempt."""

    def port_for(self, domain: str, target: Target) -> int | None:
        """The real port, if that domain may reach it."""

    def rate_to(self, domain: str) -> float | None:
        """This node's share of the bandwidth limit, in bytes a second."""

    def has_ended(self, party: int, index: int) -> bool: ...

    def link_broke(self, domain: str, message: str) -> None: ...


class Tunnels:
    def __init__(
        self,
        attempt: str,
        owner: Owner,
        identity: Identity,
        host: str,
        ports: Ports,
        ledger: Ledger,
        patience: float,
        ways: Ways,
    ) -> None:
        self._attempt = attempt
        self._owner = owner
        self._identity = identity
        self._hosts = tuple(dict.fromkeys(("127.0.0.1", host)))
        self._ports = ports
        self._ledger = ledger
        self._patience = patience
        self._ways = ways
        self._paces: dict[str, Pace] = {}
        self._forwarders: dict[Target, int] = {}
        self._in_use: Counter[str] = Counter()
        self._splices: dict[Splice, tuple[int, int] | None] = {}  # with the local replica, where that is known
        self._has_listened: set[int] = set()
        self._background = Background()
        self._closed = False
        self._dial_inside: Callable[[int], Awaitable[socket.socket | None]] | None = None
        self._unlistened: dict[int, Forwarded] = {}

    def keep_off_the_host(self, dial: Callable[[int], Awaitable[socket.socket | None]]) -> None:
        """For replicas with networks of their own: `dial` reaches their ports, and `take` gets their connections."""
        self._dial_inside = dial

    def take(self, port: int, local: socket.socket) -> None:
        reset_on_close(local, True)
        if self._closed or port not in self._unlistened:
            local.close()
        else:
            self._spawn(self._forward(local, self._unlistened[port]), local)

    def forwarder(self, target: Target, route: Route) -> int:
        """The local port that leads to `target`. Raises OSError or HanseError."""
        if target not in self._forwarders:
            port = self._ports.reserve(self._attempt)
            try:
                self._ledger.append(forwarded := Forwarded(target, route, port))
                self._listen(forwarded)
            except OSError:
                self._ports.free(port, self._attempt)
                raise
        return self._forwarders[target]

    def reopen(self, forwarded: Forwarded) -> None:
        try:
            self._listen(forwarded)
            self._ports.hold(forwarded.port, self._attempt)
        except OSError:
            partner = domain_of(forwarded.target.node)
            message = (
                f"the link to {partner} is gone: another program took its port {forwarded.port} while no agent ran"
            )
            self._owner.link_broke(self._identity.domain, message)

    def replica_ended(self, place: tuple[int, int], ports: dict[str, int], last: bool) -> None:
        self._has_listened -= set(ports.values())
        for splice, served in self._splices.items():
            if last or served == place:
                splice.replica_gone()

    def cut(self, domain: str) -> None:
        for splice in self._splices:
            if splice.domain == domain:
                splice.cut(f"{self._identity.domain} has closed its route to {domain}")

    async def close(self) -> None:
        """Leaves the ledger as it is, so that the next agent knows which tunnels this cut."""
        self._closed = True
        await self._background.close()
        for port in self._forwarders.values():
            self._ports.free(port, self._attempt)

    def _spawn(self, work: Coroutine[None, None, None], owned: socket.socket) -> None:
        """`owned` is closed also if the task is cancelled before it begins."""
        self._background.spawn(work).add_done_callback(lambda _: owned.close())

    @contextmanager
    def _using(self, domain: str) -> Iterator[None]:
        self._in_use[domain] += 1
        if self._in_use[domain] == 1:
            self._ledger.note(InUse(tuple(+self._in_use)))
        try:
            yield
        finally:
            self._in_use[domain] -= 1
            if not self._in_use[domain] and not self._closed:
                self._ledger.note(InUse(tuple(+self._in_use)))

    async def _carry(
        self, local: socket.socket, stream: SecureStream, way: Way, served: tuple[int, int] | None
    ) -> None:
        here, partner = self._identity.domain, stream.peer.domain
        if partner not in self._paces and (rate := self._owner.rate_to(partner)):
            self._paces[partner] = Pace(rate)
        pace = self._paces.get(partner)  # also for the answers on a connection that this side opened, as in Kuscia
        outward = Direction(Flow(here, partner, way), pace)
        inward = Direction(Flow(partner, here, way), None if served else pace)
        splice = Splice(local, stream, self._patience, outward, inward)
        self._splices[splice] = served
        try:
            await splice.run()
        except Broken as error:
            self._owner.link_broke(partner, f"the link between {here} and {partner} was cut: {error}")
        finally:
            del self._splices[splice]
            local.close()

    # Dialling out

    def _listen(self, forwarded: Forwarded) -> None:
        if self._dial_inside:
            self._unlistened[forwarded.port] = forwarded
        else:
            listener = listen(forwarded.port)
            self._spawn(self._accept(listener, forwarded), listener)
        self._forwarders[forwarded.target] = forwarded.port

    async def _accept(self, listener: socket.socket, forwarded: Forwarded) -> None:
        while True:
            local = await accept(listener)
            reset_on_close(local, True)
            self._spawn(self._forward(local, forwarded), local)

    async def _forward(self, local: socket.socket, forwarded: Forwarded) -> None:
        partner = domain_of(forwarded.target.node)
        with self._using(partner):
            try:
                stream, way = await self._dial(forwarded)
            except (Broken, HanseError) as error:
                self._owner.link_broke(partner, f"{self._identity.domain} cannot open a link to {partner}: {error}")
                return
            if stream is None:
                return
            try:
                await self._carry(local, stream, way, None)
            except BaseException:
                await stream.close()
                raise
        await stream.close()

    async def _dial(self, forwarded: Forwarded) -> tuple[SecureStream | None, Way]:
        """No stream if the replica there has ended."""
        node, route = forwarded.target.node, forwarded.route
        reached_at, pause = time.monotonic(), 0.01
        while True:
            stream, answer = None, b""
            try:
                async with asyncio.timeout(max(reached_at + self._patience - time.monotonic(), 1)) as limit:
                    wire, way, _ = await self._ways.open(node, route.gateway, self._attempt)
                    stream = await secure(wire, self._identity, route.root, server=False)
                    if "/".join(stream.peer) != node:
                        raise Broken("another node answered in its place")
                    await stream.send(msgspec.json.encode(forwarded.target))
                    while (answer := await stream.receive()) == _WAITING:
                        reached_at = time.monotonic()
                        limit.reschedule(asyncio.get_running_loop().time() + self._patience)
                break
            except (Broken, TimeoutError, HanseError) as error:
                if isinstance(error, HanseError) and error.problem is not Problem.UNAVAILABLE:
                    raise
                if time.monotonic() - reached_at >= self._patience:
                    how = str(error) or "it does not answer"
                    what = "its gateway" if route.gateway else "its node"
                    raise Broken(f"{what} was unreachable for {describe_duration(self._patience)} ({how})") from None
            finally:
                if stream and answer != _OPEN:
                    await stream.close()
            await asyncio.sleep(pause := min(pause * 2, 0.5))
        if answer in (_OPEN, _GONE):
            return stream if answer == _OPEN else None, way
        raise Broken(answer[1:200].decode(errors="replace") or "its gateway hung up")

    # The gateway's end

    async def serve(self, stream: SecureStream, way: Way) -> None:
        if not self._closed:
            await asyncio.wait([self._background.spawn(self._serve(stream, way))])

    async def _serve(self, stream: SecureStream, way: Way) -> None:
        with suppress(Broken, TimeoutError, msgspec.DecodeError):
            target = msgspec.json.decode(await asyncio.wait_for(stream.receive(), self._patience), type=Target)
            try:
                await self._ways.admit(stream.peer.domain)
            except HanseError as error:
                if error.problem is not Problem.UNAVAILABLE:  # else the caller dials again
                    await stream.send(_REFUSED + error.message.encode())
                return
            port = self._owner.port_for(stream.peer.domain, target)
            if port is None:
                await stream.send(
                    _REFUSED + f'its port "{target.port[:63]}" is not open to {stream.peer.domain}'.encode()
                )
                return
            local = await self._reach(stream, target, port)
            if local is None:
                await stream.send(_GONE)
                return
            with local, self._using(stream.peer.domain):
                reset_on_close(local, True)
                with suppress(Broken):  # the replica has its connection now, so the splice must report the cut
                    await stream.send(_OPEN)
                await self._carry(local, stream, way, (target.party, target.index))

    async def _reach(self, stream: SecureStream, target: Target, port: int) -> socket.socket | None:
        """Holds an early connection until the replica listens: some engines never recover from being hung up on."""
        began, told_at, pause = time.monotonic(), 0.0, 0.002
        while not self._owner.has_ended(target.party, target.index):
            for host in self._hosts:
                inside = self._dial_inside
                if local := await (inside(port) if inside else connect(host, port, patience=self._patience / 6)):
                    self._has_listened.add(port)
                    return local
            now = time.monotonic()
            if port in self._has_listened and now - began > self._patience:
                break
            if now - told_at > self._patience / 30:
                told_at = now
                await stream.send(_WAITING)
            await asyncio.sleep(pause := min(pause * 1.5, 0.1))
        return None
