"""Starts an attempt's pods together, and gives up their places if the cluster grants only some."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

from hanse.agent.runtimes.kubernetes.supervisor import PodSupervisor
from hanse.model.reasons import Code, Reason
from hanse.model.resources import describe_duration


class Gang:
    """The replicas of one attempt on this node."""

    def __init__(self, patience: float) -> None:
        self.supervisors: dict[str, PodSupervisor] = {}
        self._patience = patience
        self._partial_since: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_due = False

    def changed(self) -> None:
        """One look serves all the changes of a moment."""
        if not self._is_due:
            self.close()
            self._is_due = True
            self._timer = asyncio.get_running_loop().call_later(len(self.supervisors) / 2000, self._look)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _look(self) -> None:
        self._is_due = False
        # One that failed before it started is not waited for: the job's own rules decide whether the rest go on.
        members = [
            supervisor
            for supervisor in self.supervisors.values()
            if (state := supervisor.entry.state).started_at or state.evicted or state.ended_at is None
        ]
        self._open_gates(members)
        missing = _short_of(members, lambda supervisor: supervisor.has_a_place)
        placed = sum(supervisor.has_a_place for supervisor in members)
        spans_nodes = any(supervisor.entry.command and supervisor.entry.command.spans_nodes for supervisor in members)
        # Pods that merely have not been looked at yet are no sign of a shortage.
        stuck = [
            each
            for each in missing
            if _is_wanted(each) and (held := each.entry.state.held) and held.code is not Code.STARTING
        ]
        if not stuck or not (placed or spans_nodes) or any(each.entry.state.evicted for each in stuck):
            self._partial_since = None
            return
        self._partial_since = self._partial_since or time.monotonic()
        if (left := self._partial_since + self._patience - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._look)
            return
        held = stuck[0].entry.state.held
        assert held
        part = f"only {placed} of its {len(members)} pods" if placed else "its other replicas, but no pod here,"
        lead = f"the gang was released, as {part} had a place after {describe_duration(self._patience)}"
        stuck[0].release(held.retold(lead, Code.START_ABORTED))

    def _open_gates(self, members: list[PodSupervisor]) -> None:
        sessions = [
            (supervisor, supervisor.session) for supervisor in members if supervisor.session and _is_wanted(supervisor)
        ]
        if not sessions:
            return
        missing = _short_of(
            members, lambda each: bool(each.entry.state.started_at or (each.address and not each.entry.state.evicted))
        )
        latest = {each.entry.command.names: each.address for each in members if each.entry.command and each.address}
        hosts = "".join(f"{address} {' '.join(names)}\n" for names, address in latest.items())
        wait = Reason(Code.STARTING, f"it waits for {len(missing)} more of its pods to have a place")
        for supervisor, session in sessions:
            assert supervisor.entry.command
            if not supervisor.entry.command.subdomain:
                session.let_start("")
            elif session.may_start or supervisor.entry.state.started_at or (supervisor.address and not missing):
                supervisor.gang_wait = None
                if supervisor.address:  # which it lacks after a restart of the agent, until the pods have been listed
                    session.let_start(hosts)
            elif supervisor.gang_wait != wait:
                supervisor.gang_wait = wait
                supervisor.wake()


def _is_wanted(supervisor: PodSupervisor) -> bool:
    return supervisor.entry.state.ended_at is None and supervisor.entry.grace is None


def _short_of(members: list[PodSupervisor], has: Callable[[PodSupervisor], bool]) -> list[PodSupervisor]:
    """Those that lack it, in each party that has it for fewer than its minimum."""
    parties: dict[tuple[int, int], list[PodSupervisor]] = defaultdict(list)
    for supervisor in members:
        if command := supervisor.entry.command:
            parties[command.party, command.least].append(supervisor)
    short = (party for (_, least), party in parties.items() if sum(map(has, party)) < min(least, len(party)))
    return [supervisor for party in short for supervisor in party if not has(supervisor)]
