"""The definitions that users have applied: apps, queues, flavors, priority classes, templates and schedules."""

from collections.abc import Iterable

from hanse.model.apps import App
from hanse.model.definitions import KINDS, Definition, Kind, Schedule, Template
from hanse.model.names import DEFAULT
from hanse.model.queues import QueueAlias
from hanse.model.record import Record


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

    def put(self, kept: Kept) -> None:
        at = key_of(kept.definition)
        self._kinds[KINDS[type(kept.definition)]][at] = self.unwritten[at] = kept

    def remove(self, definition: Definition) -> None:
        del self._kinds[KINDS[type(definition)]][key_of(definition)]
        self.unwritten[key_of(definition)] = None
