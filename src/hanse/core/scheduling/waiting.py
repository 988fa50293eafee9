"""The waiting claims, arranged so that a change wakes only those that it can help.

Claims that ask for the same thing in the same queues form a group, and only a group's first is ever tried.
A group that fails parks at a gate with the others that the same thing stopped. A signal wakes the best group
at each gate that listens for it and may now be open. The next is woken only if that one did not come straight back.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Berth, Domain
from hanse.core.scheduling.hosts import Fleet
from hanse.core.scheduling.ledger import Cell
from hanse.core.scheduling.outlook import FREE
from hanse.core.scheduling.planning import Part
from hanse.model.reasons import Reason

Order = tuple[int, int]
Rank = tuple[int, bool, tuple[float, ...], int, Order]  # the lowest goes first


@dataclass(slots=True, eq=False)
class Line:
    """The claims that wait in one queue."""

    domain: Domain
    queue: str
    groups: dict["Group", None] = field(default_factory=dict)
    places: list[tuple[int, Order, "Group"]] = field(default_factory=list)  # by priority, then order
    joint: int = 0  # groups that also wait in another line


@dataclass(slots=True, eq=False)
class Promise:
    """Room that is a preemptor's as soon as its victims have left."""

    berths: list[Berth]
    victims: dict[Domain, list[str]]  # jobs


@dataclass(slots=True, eq=False)
class Group:
    key: Hashable
    lines: tuple[Line, ...]
    claims: list[tuple[Order, Claim]]
    promise: Promise | None = None  # then it has one claim
    # These three hold until a definition or a node changes.
    parts: list[Part] | Reason | None = None
    judged: bool = False
    hopeless: Reason | None = None
    gate: "Gate | None" = None
    ticket: int = 0  # tells its entry in the gate's heap from stale ones
    woken_from: "Gate | None" = None
    explained: tuple[int, Reason] | None = None

    @property
    def head(self) -> Claim:
        return self.claims[0][1]

    @property
    def place(self) -> tuple[int, Order]:
        order, claim = self.claims[0]
        return -claim.priority, order


class Bar(NamedTuple):
    """Nobody passes until so much is free: in this quota, or on one of these nodes."""

    where: Cell | Fleet
    resource: str
    amount: int

    def is_met(self) -> bool:
        where = self.where
        free = where.ceiling - where.load(FREE) if isinstance(where, Cell) else where.most_free(self.resource)
        return free >= self.amount


class Parking(NamedTuple):
    key: Hashable  # groups that share it must all be stopped for as long as any one of them is
    signals: list[Hashable]
    bars: tuple[Bar, ...] = ()  # one of them at least must be met; empty: only trying will tell


@dataclass(slots=True, eq=False)
class Gate:
    key: Hashable
    signals: tuple[Hashable, ...]
    bars: tuple[Bar, ...]
    parked: list[tuple[Rank, int, Group]] = field(default_factory=list)
    size: int = 0


class Waiting:
    def __init__(self) -> None:
        self.claims: dict[str, tuple[Claim, Group]] = {}
        self.groups: dict[Hashable, Group] = {}
        self.lines: dict[Domain, dict[str, Line]] = {}
        self.awake: dict[Group, None] = {}
        self.woken: list[Group] = []  # awake, and not yet seen by the cycle
        self.relieved: dict[Line, None] = {}  # their queue uses less, or is due more
        self.raised: dict[Hashable, None] = {}
        self.listeners: dict[Hashable, dict[Gate, None]] = {}
        self._gates: dict[Hashable, Gate] = {}
        self._tickets = 0

    def add(self, claim: Claim, key: Hashable, queues: Iterable[tuple[Domain, str]]) -> Group:
        group = self.groups.get(key)
        if group is None:
            group = self.groups[key] = Group(key, tuple([self._line(*queue) for queue in queues]), [])
            for line in group.lines:
                line.groups[group] = None
                line.joint += len(group.lines) > 1
        self.claims[claim.id] = (claim, group)
        insort(group.claims, (claim.order, claim))
        for line in group.lines:
            insort(line.places, (-claim.priority, claim.order, group))
        if group.head is claim:
            self.wake(group)
        return group

    def remove(self, claim_id: str) -> tuple[Claim, Group]:
        claim, group = self.claims.pop(claim_id)
        was_first = group.head is claim
        del group.claims[bisect_left(group.claims, (claim.order,))]
        if not group.claims:
            self._unpark(group)
            self.awake.pop(group, None)
            del self.groups[group.key]
        elif was_first:
            self.wake(group)
        for line in group.lines:
            del line.places[bisect_left(line.places, (-claim.priority, claim.order))]
            if not group.claims:
                del line.groups[group]
                line.joint -= len(group.lines) > 1
                if not line.groups:
                    del self.lines[line.domain][line.queue]
            if was_first:
                self.signal(line)
        return claim, group

    def line(self, domain: Domain, queue: str) -> Line | None:
        lines = self.lines.get(domain)
        return lines.get(queue) if lines else None

    def _line(self, domain: Domain, queue: str) -> Line:
        lines = self.lines.setdefault(domain, {})
        if queue not in lines:
            lines[queue] = Line(domain, queue)
        return lines[queue]

    def wake(self, group: Group) -> None:
        if group not in self.awake:
            self._unpark(group)
            self.awake[group] = None
            self.woken.append(group)

    def park(self, group: Group, rank: Rank, parking: Parking) -> None:
        del self.awake[group]
        gate = self._gates.get(parking.key)
        if gate is None:
            gate = self._gates[parking.key] = Gate(parking.key, tuple(dict.fromkeys(parking.signals)), parking.bars)
            for signal in gate.signals:
                self.listeners.setdefault(signal, {})[gate] = None
        group.gate = gate
        gate.size += 1
        self.file(group, gate, rank)

    def file(self, group: Group, gate: Gate, rank: Rank) -> None:
        """Gives a parked group its place at its gate, or a better one."""
        self._tickets += 1
        group.ticket = self._tickets
        heappush(gate.parked, (rank, group.ticket, group))
        if len(gate.parked) > 2 * gate.size + 16:
            gate.parked = [entry for entry in gate.parked if entry[1] == entry[2].ticket]
            heapify(gate.parked)

    def _unpark(self, group: Group) -> None:
        gate, group.gate, group.ticket = group.gate, None, 0
        if gate is None:
            return
        gate.size -= 1
        if not gate.size:
            del self._gates[gate.key]
            for signal in gate.signals:
                del self.listeners[signal][gate]
                if not self.listeners[signal]:
                    del self.listeners[signal]

    def signal(self, signal: Hashable) -> None:
        if signal in self.listeners:
            self.raised[signal] = None

    def open_gates(self) -> None:
        gates = {gate: None for signal in self.raised for gate in self.listeners.get(signal, ())}
        self.raised.clear()
        for gate in gates:
            self._let_through(gate)

    def knock(self, signal: Hashable) -> None:
        """Gives the best at each of these gates a turn, even if it cannot start."""
        for gate in list(self.listeners.get(signal, ())):
            self._wake_best(gate)

    def pass_on(self, group: Group) -> None:
        """Called once a group has had its turn."""
        gate, group.woken_from = group.woken_from, None
        if gate and group.gate is not gate:
            self._let_through(gate)

    def _let_through(self, gate: Gate) -> None:
        if gate.size and (not gate.bars or any(bar.is_met() for bar in gate.bars)):
            self._wake_best(gate)

    def _wake_best(self, gate: Gate) -> None:
        while gate.size:
            _, ticket, group = heappop(gate.parked)
            if ticket == group.ticket:
                self.wake(group)
                group.woken_from = gate
                return
