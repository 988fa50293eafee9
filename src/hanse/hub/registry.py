"""The definitions that users have applied: apps, queues, flavors, priority classes, templates and schedules."""

from collections import Counter
from collections.abc import Iterable

from hanse.model.apps import App
from hanse.model.definitions import KINDS, Definition, Kind, Schedule, Template
from hanse.model.errors import HanseError, Problem
from hanse.model.names import DEFAULT
from hanse.model.queues import QueueAlias
from hanse.model.record import Record
from hanse.store.hub import encode

# Of one owner. The hub holds them all in memory, for every domain that shares it.
MOST_DEFINITIONS = 10_000
MOST_BYTES = 64 * 2**20


class Kept(Record, frozen=True):
    definition: Definition
    created_at: float
    # For a Schedule:
    turn: float | None = None  # the last that was taken or skipped
    last_run_at: float | None = None
    jobs: tuple[str, ...] = ()  # ids, oldest first
    problem: str = ""


def key(kind: Kind, owner: str, name: str, namespace: str = DEFAULT) -> str:
    return f"{kind}/{owner}/{namespace}/{name}"


def owner_of(definition: Definition) -> str:
    return definition.owner if isinstance(definition, App) else definition.domain


def namespace_of(definition: Definition) -> str:
    return definition.namespace if isinstance(definition, QueueAlias | Template | Schedule) else DEFAULT


def key_of(definition: Definition) -> str:
    return key(KINDS[type(definition)], owner_of(definition), definition.name, namespace_of(definition))


class Registry:
    def __init__(self, stored: Iterable[Kept]) -> None:
        self._kinds: dict[str, dict[str, Kept]] = {kind: {} for kind in KINDS.values()}
        self.unwritten: dict[str, Kept | None] = {}
        self._sizes: dict[str, Counter[str]] = {}  # by owner, then key
        for kept in stored:
            self.put(kept)
        self.unwritten.clear()

    def get(self, key: str) -> Kept | None:
        return self._kinds[key.partition("/")[0]].get(key)

    def find(self, kind: Kind, owner: str, name: str, namespace: str = DEFAULT) -> Definition | None:
        kept = self.get(key(kind, owner, name, namespace))
        return kept.definition if kept else None

    def all(self, kind: Kind, owner: str | None = None) -> list[Kept]:
        return [kept for kept in self._kinds[kind].values() if owner in (None, owner_of(kept.definition))]

    def require_room(self, definition: Definition) -> None:
        owner, at = owner_of(definition), key_of(definition)
        sizes = self._sizes.get(owner, Counter())
        growth = len(encode(definition)) - sizes[at]
        if (at not in sizes and len(sizes) >= MOST_DEFINITIONS) or (growth > 0 and sizes.total() + growth > MOST_BYTES):
            limit = f"at most {MOST_DEFINITIONS:,} apps, queues and other definitions, of {MOST_BYTES >> 20} MiB in all"
            raise HanseError(Problem.TOO_LARGE, f"{owner} can have {limit}; delete some first")

    def put(self, kept: Kept) -> None:
        at = key_of(kept.definition)
        self._kinds[KINDS[type(kept.definition)]][at] = self.unwritten[at] = kept
        self._sizes.setdefault(owner_of(kept.definition), Counter())[at] = len(encode(kept.definition))

    def remove(self, definition: Definition) -> None:
        at = key_of(definition)
        del self._kinds[KINDS[type(definition)]][at], self._sizes[owner_of(definition)][at]
        self.unwritten[at] = None
