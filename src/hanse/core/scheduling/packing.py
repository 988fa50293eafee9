"""Finds nodes for all the seats of a gang in one domain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hanse.core.scheduling.domain import Ask, Option
from hanse.core.scheduling.hosts import Host
from hanse.core.scheduling.outlook import Outlook

_STEPS = 4000  # of backtracking, after which the gang is not placed
_DEPTH = 200


@dataclass(slots=True)
class Batch:
    """A party's seats, once its flavors are chosen."""

    party: int
    ask: Ask
    count: int
    option: Option


@dataclass(slots=True)
class NodeShortage:
    batch: Batch
    placed: int  # how many of its seats had room
    alone: bool  # it would not fit even without the gang's other parties
    unproven: bool = False  # the search gave up, so there may be a way


Packing = list[tuple[Batch, Host, int]]
_Taken = dict[tuple[str, str], int]  # by node and resource


def pack(batches: Sequence[Batch], outlook: Outlook) -> Packing | NodeShortage:
    if len(batches) == 1:
        return _greedy(batches, outlook)  # for seats of one size that is exact
    largest_first = sorted(batches, key=lambda batch: -batch.ask.size)
    first = _greedy(largest_first, outlook)
    if not isinstance(first, NodeShortage):
        return first
    for batch in largest_first:
        if isinstance(alone := _greedy([batch], outlook), NodeShortage):
            return alone
    choosiest_first = sorted(largest_first, key=lambda batch: len(batch.option.pool.hosts))
    if not _enough_in_all(batches, outlook):
        return first
    second = _greedy(choosiest_first, outlook)
    if not isinstance(second, NodeShortage):
        return second
    search = _Search(choosiest_first, outlook)
    return search.run() or replace(first, unproven=search.gave_up)


def _hosts(batch: Batch, outlook: Outlook) -> Iterator[Host]:
    ask = batch.ask
    return ask.domain.fleet.candidates(batch.option.pool, *ask.lead, ask.spread, outlook)


def room_on(host: Host, batch: Batch, most: int, taken: _Taken, outlook: Outlook) -> int:
    for resource, amount in batch.ask.amounts:
        free = host.free(resource, outlook) - (taken.get((host.id, resource), 0) if taken else 0)
        if free < amount:
            return 0
        most = min(most, free // amount)
    return most


def _take(host: Host, batch: Batch, count: int, taken: _Taken) -> None:
    for resource, amount in batch.ask.amounts:
        taken[host.id, resource] = taken.get((host.id, resource), 0) + count * amount


def _greedy(batches: Sequence[Batch], outlook: Outlook) -> Packing | NodeShortage:
    packing: Packing = []
    taken: _Taken = {}
    for batch in batches:
        hosts = _hosts(batch, outlook)
        if taken and batch.ask.spread:
            hosts = iter(
                sorted(hosts, key=lambda h: (h.id in batch.option.pool.shunned, (h.id, batch.ask.lead[0]) in taken))
            )
        shares = (_deal if batch.ask.spread else _fill)(batch, hosts, taken, outlook)
        placed = 0
        for host, count in shares:
            placed += count
            packing.append((batch, host, count))
            if batch is not batches[-1]:
                _take(host, batch, count, taken)
        if placed < batch.count:
            return NodeShortage(batch, placed, alone=len(batches) == 1)
    return packing


def _fill(batch: Batch, hosts: Iterator[Host], taken: _Taken, outlook: Outlook) -> list[tuple[Host, int]]:
    shares, left = [], batch.count
    for host in hosts:
        if count := room_on(host, batch, left, taken, outlook):
            shares.append((host, count))
            left -= count
            if not left:
                break
    return shares


def _deal(batch: Batch, hosts: Iterator[Host], taken: _Taken, outlook: Outlook) -> list[tuple[Host, int]]:
    """One seat to each node in turn."""
    rooms: dict[Host, int] = {}
    total = 0
    for host in hosts:
        if len(rooms) == batch.count or (total >= batch.count and host.id in batch.option.pool.shunned):
            break
        if room := room_on(host, batch, batch.count, taken, outlook):
            rooms[host] = room
            total += room
    dealt = dict.fromkeys(rooms, 0)
    left, open_hosts = batch.count, list(rooms)
    while left and open_hosts:
        for host in open_hosts[:left]:
            dealt[host] += 1
            left -= 1
        open_hosts = [host for host in open_hosts if dealt[host] < rooms[host]]
    return list(dealt.items())


def _enough_in_all(batches: Sequence[Batch], outlook: Outlook) -> bool:
    hosts = dict.fromkeys(host for batch in batches for host in _hosts(batch, outlook))
    wanted: dict[str, int] = {}
    for batch in batches:
        for resource, amount in batch.ask.amounts:
            wanted[resource] = wanted.get(resource, 0) + amount * batch.count
    return all(sum(max(0, host.free(r, outlook)) for host in hosts) >= amount for r, amount in wanted.items())


class _Search:
    """Depth first over how many of each party's seats go on each node."""

    def __init__(self, batches: Sequence[Batch], outlook: Outlook) -> None:
        self._batches = batches
        self._outlook = outlook
        self._hosts = [list(_hosts(batch, outlook)) for batch in batches]
        self._taken: _Taken = {}
        self._packing: Packing = []
        self._steps = _STEPS
        self.gave_up = False

    def run(self) -> Packing | None:
        return self._packing if self._place(0, 0, self._batches[0].count) else None

    def _place(self, index: int, start: int, left: int) -> bool:
        if not left:
            return index + 1 == len(self._batches) or self._place(index + 1, 0, self._batches[index + 1].count)
        batch, hosts = self._batches[index], self._hosts[index]
        rooms = [room_on(host, batch, left, self._taken, self._outlook) for host in hosts[start:]]
        self._steps -= 1 + len(rooms) // 4
        beyond = sum(rooms)
        for position, room in enumerate(rooms, start):
            beyond -= room
            for count in range(room, max(0, left - beyond - 1), -1):
                if self._steps < 0 or len(self._packing) > _DEPTH:
                    self.gave_up = True
                    return False
                _take(hosts[position], batch, count, self._taken)
                self._packing.append((batch, hosts[position], count))
                if self._place(index, position + 1, left - count):
                    return True
                self._packing.pop()
                _take(hosts[position], batch, -count, self._taken)
        return False
