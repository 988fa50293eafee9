"""Which tables are registered at a place, without resolving the path of every table for each job."""

from collections import defaultdict
from collections.abc import Iterable


class Places:
    def __init__(self, tables: Iterable[tuple[str, str | None]]) -> None:
        """Each table's name and place."""
        self._of: dict[str, str] = {}
        self._at: defaultdict[str, set[str]] = defaultdict(set)
        for name, place in tables:
            self.move(name, place)

    def move(self, name: str, place: str | None) -> None:
        if old := self._of.pop(name, None):
            self._at[old].discard(name)
            if not self._at[old]:
                del self._at[old]
        if place:
            self._of[name] = place
            self._at[place].add(name)

    def at(self, place: str) -> set[str]:
        return set(self._at.get(place, ()))
