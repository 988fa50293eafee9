"""Starts an attempt's pods together, and gives up their places if the cluster grants only some."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

from hanse.agent.runtimes.kubernetes.tender import Tender
from hanse.model.reasons import Code, Reason
from hanse.model.resources import describe_duration


class Gang:
    """The replicas of one attempt on this node."""

    def __init__(self, patience: float) -> None:
        self.tenders: dict[str, Tender] = {}
        self._patience = patience
        self._partial_since: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_due = False

    def changed(self) -> None:
        """One look serves all the changes of a moment."""
        if not self._is_due:
            self.close()
            self._is_due = True
            self._timer = asyncio.get_running_loop().call_later(len(self.tenders) / 2000, self._look)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _look(self) -> None:
        self._is_due = False
        # One that failed before it started is not waited for: the job's own rules decide whether the rest go on.
        members = [
            tender
            for tender in self.tenders.values()
            if (state := tender.entry.state).started_at or state.evicted or state.ended_at is None
        ]
        self._open_gates(members)
        missing = _short_of(members, lambda tender: tender.has_a_place)
        placed = sum(tender.has_a_place for tender in members)
        spans_nodes = any(tender.entry.command and tender.entry.command.spans_nodes for tender in members)
        # Pods that merely have not been looked at yet are no sign of a shortage.
        stuck = [
            t for t in missing if _is_wanted(t) and (held := t.entry.state.held) and held.code is not Code.STARTING
        ]
        if not stuck or not (placed or spans_nodes) or any(t.entry.state.evicted for t in stuck):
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

    def _open_gates(self, members: list[Tender]) -> None:
        guests = [(tender, tender.guest) for tender in members if tender.guest and _is_wanted(tender)]
        if not guests:
            return
        missing = _short_of(
            members, lambda t: bool(t.entry.state.started_at or (t.address and not t.entry.state.evicted))
        )
        latest = {t.entry.command.names: t.address for t in members if t.entry.command and t.address}
        hosts = "".join(f"{address} {' '.join(names)}\n" for names, address in latest.items())
        wait = Reason(Code.STARTING, f"it waits for {len(missing)} more of its pods to have a place")
        for tender, guest in guests:
            assert tender.entry.command
            if not tender.entry.command.subdomain:
                guest.order(hosts="")
            elif "hosts" in guest.orders or tender.entry.state.started_at or (tender.address and not missing):
                tender.gang_wait = None
                if tender.address:  # which it lacks after a restart of the agent, until the pods have been listed
                    guest.order(hosts=hosts)
            elif tender.gang_wait != wait:
                tender.gang_wait = wait
                tender.wake()


def _is_wanted(tender: Tender) -> bool:
    return tender.entry.state.ended_at is None and tender.entry.grace is None


def _short_of(members: list[Tender], has: Callable[[Tender], bool]) -> list[Tender]:
    """Those that lack it, in each party that has it for fewer than its minimum."""
    parties: dict[tuple[int, int], list[Tender]] = defaultdict(list)
    for tender in members:
        if command := tender.entry.command:
            parties[command.party, command.least].append(tender)
    short = (party for (_, least), party in parties.items() if sum(map(has, party)) < min(least, len(party)))
    return [tender for party in short for tender in party if not has(tender)]
