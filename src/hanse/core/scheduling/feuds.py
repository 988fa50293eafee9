"""Ends eviction loops.

Rights are not transitive: a claim may outrank a second, which may reclaim from a third, which outranks the
first. So no claim evicts the same claim again if that one has also evicted it, directly or through others.
Evictions that go on for ever would have to form such a ring.
"""

from collections.abc import Callable


class Feuds:
    def __init__(self) -> None:
        self._victims: dict[str, set[str]] = {}
        self._evictors: dict[str, set[str]] = {}
        self._withdrawn: list[str] = []

    def record(self, evictor: str, victim: str) -> None:
        self._victims.setdefault(evictor, set()).add(victim)
        self._evictors.setdefault(victim, set()).add(evictor)

    def spared_by(self, claim_id: str) -> set[str]:
        if claim_id not in self._victims:
            return set()
        before: set[str] = set()
        frontier = {claim_id}
        while frontier:
            frontier = {evictor for one in frontier for evictor in self._evictors.get(one, ())} - before
            before |= frontier
        return before & self._victims[claim_id]

    def withdrawn(self, claim_id: str) -> None:
        if claim_id in self._victims or claim_id in self._evictors:
            self._withdrawn.append(claim_id)

    def forget_departed(self, is_known: Callable[[str], bool]) -> None:
        """A victim is withdrawn too, but is back before the next cycle."""
        while self._withdrawn:
            if is_known(gone := self._withdrawn.pop()):
                continue
            for one_way, other_way in ((self._victims, self._evictors), (self._evictors, self._victims)):
                for other in one_way.pop(gone, ()):
                    other_way[other].discard(gone)
                    if not other_way[other]:
                        del other_way[other]
