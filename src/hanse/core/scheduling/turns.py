"""Hands out turns, within one cycle, to the groups that something may have helped."""

from heapq import heappop, heappush

from hanse.core.scheduling import gates
from hanse.core.scheduling.ordering import rank
from hanse.core.scheduling.state import State
from hanse.core.scheduling.waiting import Group, Line, Parking, Rank


class Turns:
    def __init__(self, state: State) -> None:
        self._state = state
        self._waiting = state.waiting
        self._heap: list[tuple[Rank, int, Group]] = []
        self._pushed = 0
        self._entitled: dict[Line, None] = {}

    @property
    def pending(self) -> bool:
        return bool(self._waiting.awake or self._waiting.raised or self._waiting.relieved)

    def next(self) -> Group | None:
        """The best group that is awake. It stays so, and gets further turns, until it is parked or empty."""
        waiting = self._waiting
        while True:
            self._wake()
            if len(waiting.awake) <= 1:  # ranking is the larger part of a simple decision
                self._heap.clear()
                waiting.woken[:] = waiting.awake
                return next(iter(waiting.awake), None)
            for group in dict.fromkeys(waiting.woken):
                if group in waiting.awake:
                    self._push(group, self.rank(group))
            waiting.woken.clear()
            was, _, group = heappop(self._heap)
            if group not in waiting.awake:
                continue
            if (is_now := self.rank(group)) > was:  # its queue has been served since
                self._push(group, is_now)
                continue
            waiting.woken.append(group)
            return self._first_in_its_lines(group)

    def park(self, group: Group, parking: Parking) -> None:
        self._waiting.park(group, self.rank(group), parking)

    def rank(self, group: Group) -> Rank:
        for line in group.lines:
            self._state.parts(line.places[0][2])
        return rank(group)

    def _wake(self) -> None:
        waiting = self._waiting
        if waiting.relieved:
            lines, waiting.relieved = waiting.relieved, {}
            for line in lines:
                self._follow_relief(line)
        if waiting.raised:
            waiting.open_gates()
        if self._entitled and not waiting.awake:
            for line in self._entitled:
                for group in gates.newly_entitled(line):
                    waiting.wake(group)
            self._entitled.clear()

    def _follow_relief(self, line: Line) -> None:
        """Of a line's groups that may now reclaim, the first usually uses up that right, so the rest wait to see."""
        if line.groups:
            gates.file_anew(self._state, line)
            if entitled := gates.newly_entitled(line):
                self._waiting.wake(min(entitled, key=lambda group: group.place))
                self._entitled[line] = None

    def _first_in_its_lines(self, group: Group) -> Group:
        """A turn that is due to one queue must not take a joint claim past those ahead of it in another."""
        while True:
            rivals = (other for line in group.lines if line.joint for other in line.groups)
            first = min((o for o in rivals if o in self._waiting.awake), key=lambda o: o.place, default=group)
            if first is group:
                return group
            group = first

    def _push(self, group: Group, turn: Rank) -> None:
        self._pushed += 1
        heappush(self._heap, (turn, self._pushed, group))
