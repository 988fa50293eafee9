"""An attempt's replicas on this node: which run, which start of each index is the latest, and which are forgotten."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from hanse.agent.context import NodeContext
from hanse.agent.folders import serial_of
from hanse.agent.replica import Replica
from hanse.agent.retention import Retention
from hanse.agent.runtimes.runtime import State
from hanse.model import limits
from hanse.model.jobs import Task
from hanse.model.orders import Report, Start


class Replicas:
    def __init__(self, attempt: str, context: NodeContext, report: Callable[[Report], None]) -> None:
        self.live: set[int] = set()  # the serials of those whose end the runtime has yet to tell
        self.retention = Retention(context.folders, attempt, self.live)
        self._attempt = attempt
        self._context = context
        self._report = report
        self._by_serial: dict[int, Replica] = {}
        self._starts: dict[tuple[int, int], list[Replica]] = defaultdict(list)  # of each index, oldest first
        self._all_ended = asyncio.Event()

    def __iter__(self) -> Iterator[Replica]:
        return iter(self._by_serial.values())

    @property
    def any_begun(self) -> bool:
        return bool(self._starts)

    def starts_of(self, party: int, index: int) -> Sequence[Replica]:
        """Oldest first."""
        return self._starts.get((party, index), ())

    def has_ended(self, party: int, index: int) -> bool:
        return any(latest.has_ended for latest in self.starts_of(party, index)[-1:])

    def _get(self, serial: int) -> Replica:
        if serial not in self._by_serial:
            context = self._context
            self._by_serial[serial] = Replica(
                self._attempt,
                serial,
                context.node.domain,
                context.folders,
                context.authority,
                self._report,
                context.runtime.stop,
            )
        return self._by_serial[serial]

    def _repeat(self, replica: Replica) -> None:
        for report in replica.reports():
            self._report(report)

    # Starting

    def is_launched(self, start: Start) -> bool:
        """If so the hub has missed its reports, and gets them again."""
        replica = self._by_serial.get(start.serial)
        if replica is None:  # or so long ago that it has been forgotten
            return any(later.serial > start.serial for later in self.starts_of(start.party, start.index))
        if replica.is_claimed:
            self._repeat(replica)
        return replica.is_claimed

    def begin(self, start: Start, task: Task, ports: dict[str, int]) -> Replica:
        replica, starts = self._get(start.serial), self._starts[start.party, start.index]
        if replica not in starts[-1:]:  # it is begun again if the last agent died before the runtime had it
            starts.append(replica)
        replica.assign(start, task, ports)
        return replica

    def forget_old(self, restarted: Iterable[Start] | None = None) -> None:
        """Keeps the last few starts of each index: of those in `restarted`, or else of all."""
        indexes = self._starts if restarted is None else [(start.party, start.index) for start in restarted]
        for starts in (self._starts[index] for index in indexes):
            # One that is not claimed was dropped by the runtime before this agent took over.
            while starts[limits.STARTS_KEPT :] and (starts[0].has_ended or not starts[0].is_claimed):
                old = self._by_serial.pop(starts.pop(0).serial)
                self.retention.superseded.add(old.serial)
                self._context.runtime.drop([old.key])

    # Running

    def progressed(self, serial: int, fraction: float) -> None:
        if serial in self.live:
            self._by_serial[serial].progressed(fraction)

    def changed(self, state: State) -> Replica | None:
        """Returns the replica if it ends with this."""
        replica = self._get(serial_of(state.key))
        if replica.has_ended:
            return None
        replica.changed(state)
        if state.ended_at is None:
            self.live.add(replica.serial)
            return None
        self.live.discard(replica.serial)
        if not self.live:
            self._all_ended.set()
        if replica.start:
            self._context.clear_replica(replica.key)
        return replica

    # Ending

    def stop(self, serials: Sequence[int], grace: float) -> None:
        """One that has not been launched never will be."""
        for replica in map(self._get, serials):
            if replica.has_ended:
                self._repeat(replica)
            else:
                replica.is_claimed = True
                self.live.add(replica.serial)
                self._context.runtime.stop(replica.key, grace)

    async def kill_all(self) -> None:
        if self.live:
            self._all_ended.clear()
            self.stop(list(self.live), 0)
            await self._all_ended.wait()

    def drop_all(self) -> None:
        for replica in self:
            if not replica.has_ended:  # it was begun, and never got to the runtime
                self._context.clear_replica(replica.key)
        self._context.runtime.drop([replica.key for replica in self])
