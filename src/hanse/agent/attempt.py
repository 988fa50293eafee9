"""One attempt of a task on this node: carries out its orders, and knows all that the hub must be told of it."""

# Every replica passes here, and `os` is several times faster than `Path`.
# ruff: noqa: PTH110

import asyncio
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from hanse.agent import order_checks, staging
from hanse.agent.addresses import addresses_of
from hanse.agent.connections import Connections
from hanse.agent.context import NodeContext
from hanse.agent.datamesh import server as datamesh
from hanse.agent.folders import remove
from hanse.agent.ledger import Began, Forwarded, InUse, Ledger, Opened, Reserved
from hanse.agent.places import Places
from hanse.agent.refusals import Refusal, disclose, refusing
from hanse.agent.replica import Replica
from hanse.agent.replicas import Replicas
from hanse.agent.runtimes.runtime import Command, State
from hanse.agent.sandbox.policy import is_sandboxed, limited
from hanse.agent.sandbox.sandbox import Sandbox
from hanse.model.jobs import Action, Task, Trigger
from hanse.model.names import qualified
from hanse.model.orders import (
    Launch,
    LinkBroken,
    Prepare,
    Prepared,
    Published,
    Refused,
    Report,
    Start,
    Work,
    job_of,
)
from hanse.model.reasons import Code, Reason
from hanse.model.wiring import Addresses, ReplicaAddress
from hanse.net.background import Background

log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, name: str, context: NodeContext) -> None:
        self.name = name
        self.released = False
        self._context = context
        self._ledger = Ledger(context.folders.ledger(name))
        self._places = Places(name, context.node.id, context.ports)
        self.replicas = Replicas(name, context, self._report)
        self.connections = Connections(name, context, self._ledger, self._places, self.replicas, self._report)
        self._work: Work | None = None  # once it is admitted and its tables are staged
        self._sandbox: Sandbox | None = None
        self._mesh: datamesh.DataMesh | None = None
        self._ordered: Work | None = None  # by the latest order, admitted or not
        self._waiting: list[Prepare | Launch] = []  # to be admitted, and for the tables
        self._is_publishing = False
        self._verdict: Refused | Published | None = None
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
                    self._places.adopt(entry.place)
                case Began():
                    self._begin(entry.start)
                case Forwarded():
                    forwarders.append(entry)
                case InUse():
                    in_use = entry.domains
                case LinkBroken():
                    self.connections.broken = entry
                case Refused() | Published():
                    self._verdict = entry
        if self._work:
            self._mesh = datamesh.DataMesh.reopen(self._work, self._context.for_datamesh)
        for state in states:
            self.changed(state)
        self.replicas.forget_old()
        self.connections.adopt(forwarders, in_use, states, abandoned_at or time.time())
        for replica in self.replicas:
            if self._sandbox and replica.serial in self.replicas.live:
                replica.control = self._sandbox.reopen(replica.key)
            if replica.awaits_probe and replica.start and self._work:
                with suppress(Refusal), refusing(Code.START_FAILED):
                    replica.watch_readiness(self._commands(self._work, [replica.start])[0])

    def reports(self) -> Iterator[Report]:
        """A broken link comes before the exits that it caused."""
        if self.connections.broken:
            yield self.connections.broken
        if self._work and self._work.routes and not isinstance(self._verdict, Refused):
            yield Prepared(self.name, tuple(self._places))
        for replica in self.replicas:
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
        elif self._work is None:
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
        if is_wanted and self._sandbox is None and self._context.sandboxing:
            self._sandbox = Sandbox(self.name, self._context.sandboxing, self.connections.leave_sandbox)
            self._context.sandboxed_jobs.add(job_of(self.name))

    def _open(self, work: Work) -> None:
        self._work = work
        self.connections.open(work, self._sandbox)

    def _carry_out(self, order: Prepare | Launch) -> None:
        work, context = order.work, self._context
        if self._work:  # what the site admitted cannot change
            work = replace(self._work, places=work.places, routes=work.routes)
            order_checks.check_places(work)
        entries: list[Opened | Reserved | Began] = []
        if self._work is None or work.routes != self._work.routes:
            context.check_roots(work)
            entries.append(Opened(work, self._sandbox is not None))
            self._open(work)
        entries += self._places.reserve(work)
        starts = [] if isinstance(order, Prepare) else [s for s in order.replicas if not self.replicas.is_launched(s)]
        for start in starts if self.connections.tunnels else ():
            twins = (other for other in starts if (other.party, other.index) == (start.party, start.index))
            earlier = self.replicas.starts_of(start.party, start.index)
            order_checks.check_once(work.task, start.party, [*(s.serial for s in twins), *(r.serial for r in earlier)])
        if entries or starts:
            self._ledger.append(*entries, *map(Began, starts))
        if isinstance(order, Prepare):
            self._report(Prepared(self.name, tuple(self._places)))
        else:
            self._launch(work, starts)

    def _launch(self, work: Work, starts: Sequence[Start]) -> None:
        replicas = self.replicas
        commands = self._commands(work, starts)  # all of them before any starts
        confined = [self._confined(work, start, command) for start, command in zip(starts, commands, strict=True)]
        follows_an_attempt = not replicas.any_begun and not self.name.endswith("-1")
        for start, command in zip(starts, commands, strict=True):
            self._begin(start).launched(command)
            replicas.live.add(start.serial)
        self._context.runtime.start(confined)
        replicas.forget_old(starts)
        if follows_an_attempt or any(replicas.starts_of(start.party, start.index)[1:] for start in starts):
            self._background.spawn(replicas.retention.trim())

    def _begin(self, start: Start) -> Replica:
        assert self._work
        replica = self.replicas.begin(start, self._work.task, self._places.ports_of(start))
        replica.control = self._sandbox.controls.get(replica.key) if self._sandbox else None
        return replica

    def _commands(self, work: Work, starts: Sequence[Start]) -> list[Command]:
        context = self._context
        seen: dict[int, Addresses] = {}
        commands = []
        for start in starts:
            ports = self._places.ports_of(start)
            addresses: Addresses = ()
            if work.task.contracts:
                if start.party not in seen:
                    places, tunnels = self._places.among_all(work), self.connections.tunnels
                    host_of = context.authority.host_of
                    seen[start.party] = addresses_of(start.party, work, places, context.node, tunnels, host_of)
                own = {start.index: ReplicaAddress(context.node.host, ports)}
                addresses = tuple(each | own if n == start.party else each for n, each in enumerate(seen[start.party]))
            if self._sandbox:
                addresses = self._sandbox.wire(work, start, addresses)
            told, supplies = work, None
            if self._mesh:
                has_names = bool(self._sandbox) or context.launcher.has_own_network(work)
                told, supplies = self._mesh.supply(work, start.party, has_names)
            commands.append(context.launcher.command(told, start, ports, addresses, supplies))
        return commands

    def _confined(self, work: Work, start: Start, command: Command) -> Command:
        if self._context.sandboxing is None:
            return command
        policy = self._context.authority.confinement
        if self._sandbox:
            command = self._sandbox.enclose(work, start, self._places.ports_of(start), command, policy)
        return limited(command, work.task.parties[start.party], policy)

    # Finishing

    def changed(self, state: State) -> None:
        replica = self.replicas.changed(state)
        if not (replica and (start := replica.start) and self._work):
            return
        if self._sandbox:
            self._sandbox.ended(replica.key)
        if tunnels := self.connections.tunnels:
            tunnels.replica_ended((start.party, start.index), replica.ports, last=not self.replicas.live)
        succeeded = state.status == 0 and state.stopped_at is None
        if replica.ports and succeeded and not _may_repeat_a_success(self._work.task, start.party):
            self._places.free(replica.ports)  # thousands of indexes must not use them up
            if self._sandbox:
                for port in replica.ports.values():
                    self._sandbox.close_port(port)

    def publish(self) -> None:
        if self._verdict:
            self._report(self._verdict)
        elif not self._is_publishing:
            self._is_publishing = True
            self._background.spawn(self._publish())

    async def _publish(self) -> None:
        with self._or_refuse(Code.OUTPUT):
            if self._work is None:
                raise Refusal(Code.OUTPUT, "the node no longer has the task's outputs")
            if any(place.index == 0 for place in self._places):
                await self._context.publish(self.name, self._work, self._mesh)
            self._conclude(Published(self.name))

    async def close(self) -> None:
        """Lets go of all that this process holds for it. Its replicas run on."""
        for replica in self.replicas:
            replica.close()
        await self._background.close()
        if self.connections.tunnels:
            await self.connections.tunnels.close()
        if self._sandbox:
            await self._sandbox.close()
        if self._mesh:
            await self._mesh.close()

    async def release(self) -> None:
        context = self._context
        await self.replicas.kill_all()
        await self.close()
        if self._sandbox:
            await self._sandbox.release()
        if self._work is None or self._mesh:
            await datamesh.discard(self.name, context.for_datamesh)
        self._places.free_all()
        if self._work is None or staging.has_tables(self._work.task):
            await asyncio.to_thread(remove, context.folders.tables(self.name))
        context.folders.mark_released(self.name)
        self.replicas.drop_all()


def _may_repeat_a_success(task: Task, party: int) -> bool:
    """If so the index keeps its ports, since the other replicas have been told them."""
    return task.serves or any(
        rule.action is Action.RESTART_ROLE or (rule.action, rule.on) == (Action.RESTART_REPLICA, Trigger.ROLE_SUCCEEDED)
        for rule in (*task.parties[party].rules, *task.rules)
    )
