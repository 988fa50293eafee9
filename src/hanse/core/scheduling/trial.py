"""Tries out the departure of running claims, to find few whose going would make room."""

from collections.abc import Callable, Sequence

from hanse.core.scheduling.hosts import Host
from hanse.core.scheduling.outlook import LATER
from hanse.core.scheduling.packing import Batch, NodeShortage, pack, room_on
from hanse.core.scheduling.planning import quota_shortage
from hanse.core.scheduling.victims import Victim


def lift(victim: Victim, everywhere: bool = False) -> None:
    victim.lifted = victim.berths(everywhere)
    for berth in victim.lifted:
        berth.count(1, 0)


def put_back(victim: Victim) -> None:
    for berth in victim.lifted:
        berth.count(1, 1)


def spare_needless(chosen: list[Victim], enough: Callable[[Victim], bool]) -> list[Victim]:
    """Puts back, dearest first, each lifted victim without which there is still enough. The rest stay lifted."""
    needed: list[Victim] = []
    gangs = set()
    for victim in reversed(chosen):
        if victim.holding not in gangs:
            put_back(victim)
            if enough(victim):
                continue
            for berth in victim.lifted:
                berth.count(1, 0)
        needed.append(victim)
        if victim.seat is None:
            gangs.add(victim.holding)
    return needed[::-1]


class Trial:
    """For one domain and one choice of flavors. It leaves everything as it found it."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._batches = batches
        self._rooms: list[dict[Host, int]] | None = None  # seats that each node has room for, by batch
        self._totals: list[int] = []
        self._moved_before: Victim | None = None

    def fewest(self, candidates: list[Victim], also: Callable[[], bool] = lambda: True) -> list[Victim] | None:
        """A set of which none can be spared, taken from the front of the candidates as far as possible."""
        chosen = []
        found = False
        for victim in self._by_node(candidates):
            if victim.may_go():
                lift(victim)
                if victim.lifted:
                    chosen.append(victim)
                    if found := self._fits(victim) and also():
                        break
        if found:
            position = {victim: index for index, victim in enumerate(candidates)}
            chosen.sort(key=lambda victim: (victim.seat is None, position[victim]))
            chosen = spare_needless(chosen, lambda victim: self._fits(victim) and also())
        for victim in chosen:
            put_back(victim)
        self._rooms = None
        return chosen if found else None

    def _fits(self, moved: Victim) -> bool:
        """Packing every node after each victim would be quadratic, so it is left until the counts allow it."""
        if self._rooms is not None:
            for victim in (moved, self._moved_before or moved):  # that one may have been lifted again since
                for berth in victim.lifted:
                    self._recount(berth.host)
        self._moved_before = moved
        if quota_shortage(self._batches, LATER):
            return False
        if self._rooms is None:
            self._rooms, self._totals = [{} for _ in self._batches], [0] * len(self._batches)
            for host in self._batches[0].ask.domain.fleet.hosts.values():
                self._recount(host)
        if any(total < batch.count for total, batch in zip(self._totals, self._batches, strict=True)):
            return False
        return len(self._batches) == 1 or not isinstance(pack(self._batches, LATER), NodeShortage)

    def _recount(self, host: Host) -> None:
        for index, (batch, rooms) in enumerate(zip(self._batches, self._rooms or (), strict=True)):
            room = _room(host, batch)
            self._totals[index] += room - rooms.get(host, 0)
            rooms[host] = room

    def _by_node(self, candidates: list[Victim]) -> list[Victim]:
        """Where nodes are short, victims that together clear a seat go first, the cheapest node before the others."""
        if len(self._batches[0].ask.domain.fleet.hosts) == 1 or len(candidates) == 1:
            return candidates
        short = pack(self._batches, LATER)
        if not isinstance(short, NodeShortage):
            return candidates
        on_host: dict[Host, dict[Victim, int]] = {}
        for index, victim in enumerate(candidates):
            for berth in victim.berths():
                if berth.host.usable and berth.host.id in short.batch.option.pool.hosts:
                    on_host.setdefault(berth.host, {})[victim] = index
        clearings = []
        for host, victims in on_host.items():
            if cleared := self._clear_a_seat(host, short.batch, list(victims)):
                clearings.append(((*cleared[-1].cost[:2], len(cleared), victims[cleared[-1]]), cleared))
        clearings.sort(key=lambda clearing: clearing[0])
        return list(dict.fromkeys([victim for _, cleared in clearings for victim in cleared] + candidates))

    @staticmethod
    def _clear_a_seat(host: Host, batch: Batch, victims: list[Victim]) -> list[Victim]:
        before = _room(host, batch)
        lifted = []
        for victim in victims:
            if victim.may_go():
                lift(victim)
                lifted.append(victim)
                if _room(host, batch) > before:
                    break
        cleared = _room(host, batch) > before
        for victim in lifted:
            put_back(victim)
        return lifted if cleared else []


def _room(host: Host, batch: Batch) -> int:
    return room_on(host, batch, batch.count, {}, LATER) if host.usable and host.id in batch.option.pool.hosts else 0
