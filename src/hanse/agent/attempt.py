"""One attempt of a task on this node: carries out its orders, and knows all that the hub must be told of it."""

# Every replica passes here, and `os` is several times faster than `Path`.
# ruff: noqa: PTH104, PTH110

import asyncio
import logging
import os
import socket
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from hanse.agent import order_checks, staging
from hanse.agent.addresses import addresses_of, is_open_to_domain, rate_to
from hanse.agent.context import NodeContext
from hanse.agent.datamesh import server as datamesh
from hanse.agent.folders import key_of, remove, serial_of
from hanse.agent.ledger import Began, Forwarded, InUse, Ledger, Opened, Reserved, Target
from hanse.agent.refusals import Refusal, disclose, refusing
from hanse.agent.replica import Replica
from hanse.agent.retention import Retention
from hanse.agent.runtimes.runtime import Command, State
from hanse.agent.sandbox.policy import is_sandboxed, limited
from hanse.agent.sandbox.sandbox import Sandbox
from hanse.agent.tunnels.tunnels import Tunnels
from hanse.model import limits
from hanse.model.names import qualified
from hanse.model.nodes import domain_of
from hanse.model.orders import (
    Launch,
    LinkBroken,
    Place,
    Prepare,
    Prepared,
    Published,
    Refused,
    Report,
    Start,
    Work,
)
from hanse.model.reasons import Code, Reason
from hanse.model.services import Backend, served
from hanse.model.wiring import Addresses, ReplicaAddress
from hanse.net.background import Background

log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, name: str, context: NodeContext) -> None:
        self.name = name
        self.work: Work | None = None  # once it is admitted and its tables are staged
        self.tunnels: Tunnels | None = None  # if it spans domains
        self.roots: dict[str, str] = {}  # of the other domains
        self.sandbox: Sandbox | None = None
        self.released = False
        self._mesh: datamesh.DataMesh | None = None
        self._context = context
        self._ledger = Ledger(context.folders.ledger(name))
        self._places: dict[tuple[int, int], Place] = {}
        self._replicas: dict[int, Replica] = {}
        self._starts: dict[tuple[int, int], list[Replica]] = defaultdict(list)  # of each index, oldest first
        self._live: set[int] = set()
        self._retention = Retention(context.folders, name, self._live)
        self._all_ended = asyncio.Event()
        self._ordered: Work | None = None  # by the latest order, admitted or not
        self._waiting: list[Prepare | Launch] = []  # to be admitted, and for the tables
        self._is_publishing = False
        self._verdict: Refused | Published | None = None
        self._broken: LinkBroken | None = None
        self._background = Background()

    # Remembering

    def adopt(self, states: Sequence[State], abandoned_at: float | None) -> None:
        """Takes over from the previous agent."""
        forwarders: list[Forwarded] = []
        in_use: tuple[str, ...] = ()
        for entry in self._ledger.read() if os.path.exists(self._ledger.path) else ():
            match entry:
                case Opened():
                    self._confine(entry.is_sandboxed)
                    self._open(entry.work)
                case Reserved():
                    self._places[entry.place.party, entry.place.index] = entry.place
                case Began():
                    self._begin(entry.start)
                case Forwarded():
                    forwarders.append(entry)
                case InUse():
                    in_use = entry.domains
                case LinkBroken():
                    self._broken = entry
                case Refused() | Published():
                    self._verdict = entry
        for place in self._places.values():
            for port in place.ports.values():
                self._context.ports.hold(port, self.name)
        if self.work:
            self._mesh = datamesh.DataMesh.reopen(self.work, self._context.for_datamesh)
        for state in states:
            self.changed(state)
        self._forget_old_starts(list(self._starts))
        if self.tunnels:
            for forwarded in forwarders:
                self.tunnels.reopen(forwarded)
        for serial in self._live if self.sandbox else ():
            assert self.sandbox
            self._replicas[serial].control = self.sandbox.reopen(self._replicas[serial].key)
        if in_use:
            self._own_up(in_use, states, abandoned_at or time.time())
        for replica in self._replicas.values():
            if replica.awaits_probe and replica.start and self.work:
                with suppress(Refusal), refusing(Code.START_FAILED):
                    replica.watch_readiness(self._commands(self.work, [replica.start])[0])

    def _own_up(self, partners: tuple[str, ...], states: Sequence[State], died_at: float) -> None:
        if any(state.started_at and (state.ended_at or died_at) >= died_at for state in states):
            domain = self._context.node.domain
            message = (
                f"the link between {domain} and {', '.join(partners)} was cut: the agent of {domain} was restarted"
            )
            self._report_break(domain, message, died_at)
        self._ledger.note(InUse(()))

    def reports(self) -> Iterator[Report]:
        """A broken link comes before the exits that it caused."""
        if self._broken:
            yield self._broken
        if self.work and self.work.routes and not isinstance(self._verdict, Refused):
            yield Prepared(self.name, tuple(self._places.values()))
        for replica in self._replicas.values():
            yield from replica.reports()
        if self._verdict:
            yield self._verdict

    def _report(self, report: Report) -> None:
        if not self.released:
            self._context.report(report)

    def _conclude(self, verdict: Refused | Published) -> None:
        self._verdict = verdict
        self._ledger.try_append(verdict)
        self._report(verdict)

    @contextmanager
    def _or_refuse(self, code: Code) -> Iterator[None]:
        """Whatever goes wrong, the hub gets an answer."""
        context = self._context
        try:
            with refusing(code):
                yield
        except Exception as error:
            if not isinstance(refusal := error, Refusal):
                log.exception("attempt %s failed inside the agent", self.name)
                refusal = Refusal(code, f"the agent failed with {type(error).__name__}", "see the log of its site")
            if refusal.code is Code.NOT_ALLOWED and not refusal.audited and (work := self._ordered):
                job = qualified(work.namespace, work.job)
                context.authority.audit_refusal(context.node.name, job, f"attempt {self.name}: {refusal.message}")
            reason = Reason(refusal.code, refusal.message, context.node.domain, refusal.next)
            self._conclude(Refused(self.name, disclose(context.authority, self.name, reason, refusal.public)))

    # Preparing and launching

    def obey(self, order: Prepare | Launch) -> None:
        self._ordered = order.work
        if isinstance(self._verdict, Refused):
            self._report(self._verdict)
        elif self._waiting:
            self._waiting.append(order)
        elif self.work is None:
            self._waiting.append(order)
            self._background.spawn(self._stage(order.work))
        else:
            with self._or_refuse(Code.START_FAILED):
                self._carry_out(order)

    async def _stage(self, work: Work) -> None:
        context = self._context
        with self._or_refuse(Code.START_FAILED):
            await context.admit(work)
            if context.sandboxing:
                self._confine(is_sandboxed(work, context.node.domain, context.authority.confinement))
            context.make_folders(self.name)
        if self._verdict is None and staging.has_tables(work.task):
            with self._or_refuse(Code.TABLE):
                folder = context.folders.tables(self.name)
                await staging.stage(context.authority, context.node.domain, work.task, folder)
        if self._verdict is None and datamesh.is_wanted(work, context.node.domain):
            with self._or_refuse(Code.NOT_ALLOWED):
                self._mesh = await datamesh.DataMesh.open(work, context.for_datamesh)
        waiting, self._waiting = self._waiting, []
        for order in waiting:
            if self._verdict is None and not self.released:  # a release may be waiting for a stopped replica
                with self._or_refuse(Code.START_FAILED):
                    self._carry_out(order)

    def _confine(self, is_wanted: bool) -> None:
        if is_wanted and self.sandbox is None and self._context.sandboxing:
            self.sandbox = Sandbox(self.name, self._context.sandboxing, self._tunnel)

    def _open(self, work: Work) -> None:
        context = self._context
        self.work = work
        self.roots = {domain_of(node): route.root for node, route in work.routes.items()}
        self.roots.pop(context.node.domain, None)
        if self.tunnels is None and len(work.task.domains) > 1:
            host, patience, ways = context.node.host, context.patience, context.ways
            self.tunnels = Tunnels(self.name, self, context.identity, host, context.ports, self._ledger, patience, ways)
            if self.sandbox:
                self.tunnels.keep_off_the_host(self.sandbox.dial)

    def _carry_out(self, order: Prepare | Launch) -> None:
        work, context = order.work, self._context
        if self.work:  # what the site admitted cannot change
            work = replace(self.work, places=work.places, routes=work.routes)
            order_checks.check_places(work)
        entries: list[Opened | Reserved | Began] = []
        if self.work is None or work.routes != self.work.routes:
            context.check_roots(work)
            entries.append(Opened(work, self.sandbox is not None))
            self._open(work)
        entries += self._reserve(work)
        starts = [] if isinstance(order, Prepare) else [s for s in order.replicas if not self._is_launched(s)]
        for start in starts if self.tunnels else ():
            index = start.party, start.index
            twins = (other.serial for other in starts if (other.party, other.index) == index)
            order_checks.check_once(
                work.task, start.party, [*twins, *(old.serial for old in self._starts.get(index, ()))]
            )
        if entries or starts:
            self._ledger.append(*entries, *map(Began, starts))
        if isinstance(order, Prepare):
            self._report(Prepared(self.name, tuple(self._places.values())))
            return
        commands = self._commands(work, starts)  # all of them before any starts
        confined = [self._confined(work, start, command) for start, command in zip(starts, commands, strict=True)]
        follows_an_attempt = not self._starts and not self.name.endswith("-1")
        for start, command in zip(starts, commands, strict=True):
            self._begin(start).launched(command)
            self._live.add(start.serial)
        context.runtime.start(confined)
        indexes = [(start.party, start.index) for start in starts]
        self._forget_old_starts(indexes)
        if follows_an_attempt or any(self._starts[index][1:] for index in indexes):
            self._background.spawn(self._retention.trim())

    def _forget_old_starts(self, indexes: Sequence[tuple[int, int]]) -> None:
        for starts in (self._starts[index] for index in indexes):
            # One that is not claimed was dropped by the runtime before this agent took over.
            while starts[limits.STARTS_KEPT :] and (starts[0].has_ended or not starts[0].is_claimed):
                old = self._replicas.pop(starts.pop(0).serial)
                self._retention.superseded.add(old.serial)
                self._context.runtime.drop([old.key])

    def _is_launched(self, start: Start) -> bool:
        replica = self._replicas.get(start.serial)
        if replica is None:  # or so long ago that it has been forgotten
            return any(later.serial > start.serial for later in self._starts.get((start.party, start.index), ()))
        if not replica.is_claimed:
            return False
        for report in replica.reports():
            self._report(report)
        return True

    def _reserve(self, work: Work) -> Iterator[Reserved]:
        ports, here = self._context.ports, self._context.node.id
        for place in work.places:
            if place.node == here and (place.party, place.index) not in self._places:
                numbers: dict[str, int] = {}
                # Listed first, so that Release frees what was taken even if the next one fails.
                self._places[place.party, place.index] = reserved = replace(place, ports=numbers)
                for port in work.task.parties[place.party].program.ports:
                    numbers[port.name] = ports.reserve(self.name, place.ports.get(port.name))
                yield Reserved(reserved)

    def _commands(self, work: Work, starts: Sequence[Start]) -> list[Command]:
        context = self._context
        seen: dict[int, Addresses] = {}
        commands = []
        for start in starts:
            ports = self._places[start.party, start.index].ports
            addresses: Addresses = ()
            if work.task.contracts:
                if start.party not in seen:
                    here, host_of = context.node.id, context.authority.host_of
                    places = (self._places[p.party, p.index] if p.node == here else p for p in work.places)
                    seen[start.party] = addresses_of(start.party, work, places, context.node, self.tunnels, host_of)
                own = {start.index: ReplicaAddress(context.node.host, ports)}
                addresses = tuple(each | own if n == start.party else each for n, each in enumerate(seen[start.party]))
            if self.sandbox:
                addresses = self.sandbox.wire(work, start, addresses)
            told, supplies = work, None
            if self._mesh:
                has_names = bool(self.sandbox) or context.launcher.has_own_network(work)
                told, supplies = self._mesh.supply(work, start.party, has_names)
            commands.append(context.launcher.command(told, start, ports, addresses, supplies))
        return commands

    def _confined(self, work: Work, start: Start, command: Command) -> Command:
        if self._context.sandboxing is None:
            return command
        policy = self._context.authority.confinement
        if self.sandbox:
            command = self.sandbox.enclose(work, start, self._places[start.party, start.index].ports, command, policy)
        return limited(command, work.task.parties[start.party], policy)

    # Replicas

    def _replica(self, serial: int) -> Replica:
        if serial not in self._replicas:
            context = self._context
            self._replicas[serial] = Replica(
                self.name,
                serial,
                context.node.domain,
                context.folders,
                context.authority,
                self._report,
                context.runtime.stop,
            )
        return self._replicas[serial]

    def _begin(self, start: Start) -> Replica:
        assert self.work
        replica, starts = self._replica(start.serial), self._starts[start.party, start.index]
        if replica not in starts[-1:]:  # it is begun again if the last agent died before the runtime had it
            starts.append(replica)
        replica.control = self.sandbox.controls.get(replica.key) if self.sandbox else None
        replica.assign(start, self.work.task, self._places[start.party, start.index].ports)
        return replica

    def stop(self, serials: Sequence[int], grace: float) -> None:
        for serial in serials:
            replica = self._replica(serial)
            if replica.has_ended:
                for report in replica.reports():
                    self._report(report)
            else:
                replica.is_claimed = True
                self._live.add(serial)
                self._context.runtime.stop(replica.key, grace)

    def progressed(self, serial: int, fraction: float) -> None:
        if serial in self._live:
            self._replicas[serial].progressed(fraction)

    def changed(self, state: State) -> None:
        replica = self._replica(serial_of(state.key))
        if replica.has_ended:
            return
        replica.changed(state)
        if state.ended_at is None:
            self._live.add(replica.serial)
            return
        self._live.discard(replica.serial)
        if not self._live:
            self._all_ended.set()
        if start := replica.start:
            self._context.clear_scratch(replica.key)
            if self.sandbox:
                self.sandbox.ended(replica.key)
            if self.tunnels:
                self.tunnels.replica_ended((start.party, start.index), replica.ports, last=not self._live)
            done = state.status == 0 and state.stopped_at is None and not (self.work and self.work.task.serves)
            if done:  # thousands of indexes must not use up the ports
                for port in replica.ports.values():
                    self._context.ports.free(port, self.name)
                    if self.sandbox:
                        self.sandbox.close_port(port)

    # For its tunnels

    def _tunnel(self, port: int, local: socket.socket) -> None:
        assert self.tunnels
        self.tunnels.take(port, local)

    def port_for(self, domain: str, target: Target) -> int | None:
        place = self._places.get((target.party, target.index))
        if place and self.work and is_open_to_domain(self.work.task, target, domain):
            return place.ports.get(target.port)
        return None

    def served_port(self, backend: Backend) -> int | None:
        """For the site's ingress, which reaches only what a running service has declared, whatever the hub says."""
        place = self._places.get((backend.party, backend.index))
        if place is None or self.work is None or self.released or self.has_ended(backend.party, backend.index):
            return None
        party = self.work.task.parties[backend.party]
        is_served = party.serves_as and any(port.name == backend.port for port in served(party).values())
        return place.ports.get(backend.port) if is_served else None

    def rate_to(self, domain: str) -> float | None:
        return rate_to(domain, self.work, self._context.node) if self.work else None

    def has_ended(self, party: int, index: int) -> bool:
        return any(latest.has_ended for latest in self._starts.get((party, index), [])[-1:])

    def link_broke(self, domain: str, message: str) -> None:
        now = time.time()
        # One cut ends many tunnels. And with no replica left here, only the other end can have lost anything.
        if self._live and not (self._broken and now - self._broken.at < 0.5):
            self._report_break(domain, message, now)

    def _report_break(self, domain: str, message: str, at: float) -> None:
        self._broken = LinkBroken(self.name, at, Reason(Code.LINK_BROKEN, message, domain))
        self._ledger.try_append(self._broken)
        self._report(self._broken)

    # Finishing

    def publish(self) -> None:
        if self._verdict:
            self._report(self._verdict)
        elif not self._is_publishing:
            self._is_publishing = True
            self._background.spawn(self._publish())

    async def _publish(self) -> None:
        with self._or_refuse(Code.OUTPUT):
            if self.work is None:
                raise Refusal(Code.OUTPUT, "the node no longer has the task's outputs")
            if any(index == 0 for _, index in self._places):
                await self._context.publish(self.name, self.work, self._mesh)
            self._conclude(Published(self.name))

    async def close(self) -> None:
        """Lets go of all that this process holds for it. Its replicas run on."""
        for replica in self._replicas.values():
            replica.close()
        await self._background.close()
        if self.tunnels:
            await self.tunnels.close()
        if self.sandbox:
            await self.sandbox.close()
        if self._mesh:
            await self._mesh.close()

    async def release(self) -> None:
        context = self._context
        if self._live:
            self._all_ended.clear()
            for serial in self._live:
                context.runtime.stop(key_of(self.name, serial), 0)
            await self._all_ended.wait()
        await self.close()
        if self.sandbox:
            await self.sandbox.release()
        if self.work is None or self._mesh:
            await datamesh.discard(self.name, context.for_datamesh)
        for place in self._places.values():
            for port in place.ports.values():
                context.ports.free(port, self.name)
        for replica in self._replicas.values():
            if not replica.has_ended:
                context.clear_scratch(replica.key)
        if self.work is None or staging.has_tables(self.work.task):
            await asyncio.to_thread(remove, context.folders.tables(self.name))
        try:
            os.rename(self._ledger.path, context.folders.released(self.name))
        except OSError:
            remove(self._ledger.path)
        context.runtime.drop([replica.key for replica in self._replicas.values()])
