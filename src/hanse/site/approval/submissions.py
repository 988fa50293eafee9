"""What this domain's people have asked the hub to run, so that the hub cannot submit anything else in their name."""

import secrets
import time

from msgspec.structs import replace

from hanse.apps import builtin
from hanse.model.apps import BUILT_IN, AppRef, Program
from hanse.model.checks import turns
from hanse.model.definitions import Schedule, Template
from hanse.model.errors import HanseError
from hanse.model.jobs import Input, JobSpec, Party, Task
from hanse.model.names import qualified
from hanse.model.record import Record, digest
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

_KEPT_SECONDS = 30 * 86_400  # a submission stays only if the hub's answer was lost
_SKEW_SECONDS = 300
_VERSIONS_KEPT = 5
_TURNS_KEPT = 1000


class _Submission(Record, frozen=True):
    draft: JobSpec
    person: str
    at: float
    name_is_prefix: bool = False


class Version(Record, frozen=True):
    definition: Schedule | Template
    person: str
    since: float


class Submissions:
    def __init__(self, store: SiteStore) -> None:
        self._shelf: Shelf[_Submission] = store.shelf("intents", _Submission)
        self._open = dict(self._shelf.items())
        # By "kind/namespace/name", oldest first:
        self._versions: Shelf[tuple[Version, ...]] = store.shelf("applied", tuple[Version, ...])
        self._turns: Shelf[tuple[int, ...]] = store.shelf("turns", tuple[int, ...])

    def add(self, draft: JobSpec, name_is_prefix: bool, person: str) -> str:
        key, now = secrets.token_hex(8), time.time()
        submission = _Submission(self._expanded(draft), person, now, name_is_prefix)
        stale = [old for old, kept in self._open.items() if kept.at < now - _KEPT_SECONDS]
        self._change({key: submission, **dict.fromkeys(stale)})
        return key

    def is_open(self, key: str) -> bool:
        return key in self._open

    def drop(self, key: str) -> None:
        if key in self._open:
            self._change({key: None})

    def find(self, spec: JobSpec) -> str | None:
        for key, submission in self._open.items():
            if spec.name.startswith(submission.draft.name):
                draft = replace(submission.draft, name=spec.name) if submission.name_is_prefix else submission.draft
                if completes(draft, spec):
                    return key
        return None

    def person(self, key: str) -> str:
        return self._open[key].person

    def claim_turn(self, spec: JobSpec) -> str | None:
        """Who applied the schedule that has this job as one of its turns. Each turn is good for one job."""
        key, minute = _key("schedule", spec.namespace, spec.schedule), spec.name.rpartition("-")[2]
        if not (spec.schedule and minute.isascii() and minute.isdecimal() and len(minute) < 12):
            return None
        turn, taken, versions = int(minute) * 60, self._turns.get(key) or (), self._versions.get(key) or ()
        if turn > time.time() + _SKEW_SECONDS or turn in taken or (len(taken) == _TURNS_KEPT and turn < taken[0]):
            return None
        if not versions or turn < versions[0].since - _SKEW_SECONDS:
            return None
        for version, following in zip(versions, (*versions[1:], None), strict=True):
            outdated = following is not None and following.since < turn - _SKEW_SECONDS
            if isinstance(schedule := version.definition, Schedule) and not outdated and not schedule.suspended:
                due = next(turns(schedule, turn + 1, backwards=True), None)
                name = f"{schedule.name}-{minute}"
                draft = replace(schedule.job, name=name, namespace=schedule.namespace, schedule=schedule.name)
                if due and due.timestamp() == turn and completes(self._expanded(draft), spec):
                    self._turns.put(key, tuple(sorted((*taken, turn)))[-_TURNS_KEPT:])
                    return version.person
        return None

    def applied(self, definition: Schedule | Template, person: str) -> tuple[Version, ...]:
        """Returns the versions as they were, for `restore`."""
        old = self._versions.get(_key_of(definition)) or ()
        if not old or old[-1].definition != definition:
            self.restore(definition, (*old, Version(definition, person, time.time()))[-_VERSIONS_KEPT:])
        return old

    def restore(self, definition: Schedule | Template, versions: tuple[Version, ...]) -> None:
        self._versions.update({_key_of(definition): versions or None})

    def deleted(self, kind: str, namespace: str, name: str) -> None:
        """A schedule's job may still wait in a queue, so the schedule only ceases to have new turns."""
        versions = self._versions.get(key := _key(kind, namespace, name))
        if versions and isinstance(schedule := versions[-1].definition, Schedule):
            self.applied(replace(schedule, suspended=True), versions[-1].person)
        else:
            self._versions.delete(key)

    def _expanded(self, draft: JobSpec) -> JobSpec:
        tasks = []
        for task in draft.tasks:
            versions = self._versions.get(_key("template", draft.namespace, task.template)) if task.template else None
            if versions:
                task = replace(versions[-1].definition.job.tasks[0], name=task.name, after=task.after, public_id="")
            tasks.append(task)
        return replace(draft, tasks=tuple(tasks))

    def _change(self, changes: dict[str, _Submission | None]) -> None:
        self._shelf.update(changes)
        self._open = {key: submission for key, submission in (self._open | changes).items() if submission}


def _key(kind: str, namespace: str, name: str) -> str:
    return f"{kind}/{qualified(namespace, name)}"


def _key_of(definition: Schedule | Template) -> str:
    return _key("schedule" if isinstance(definition, Schedule) else "template", definition.namespace, definition.name)


def completes(draft: JobSpec, spec: JobSpec) -> bool:
    """Whether they differ only in what a hub fills in at submission. Each party checks its own app's program."""
    ranked = replace(draft, priority=spec.priority, priority_class=spec.priority_class, preempts=spec.preempts)
    if len(draft.tasks) != len(spec.tasks) or digest(replace(ranked, tasks=())) != digest(replace(spec, tasks=())):
        return False
    return all(map(_completes_task, draft.tasks, spec.tasks))


def _completes_task(draft: Task, task: Task) -> bool:
    try:
        for name in dict.fromkeys(p.app.name for p in task.parties if p.app and p.app.owner == BUILT_IN):
            draft = builtin.bind(name, draft)
    except HanseError:
        return False
    for asked, given in zip(draft.inputs, task.inputs, strict=False):
        if asked.domains and not (given.domains and set(given.domains) <= set(asked.domains)):
            return False
    if not draft.retries and any(party.app for party in draft.parties) and task.retries <= builtin.APP_RESTARTS:
        draft = replace(draft, retries=task.retries)
    return digest(_bare(replace(draft, public_id=draft.public_id or task.public_id))) == digest(_bare(task))


def _bare(task: Task) -> Task:
    inputs = tuple(Input(table.name) for table in task.inputs)
    return replace(task, parties=tuple(map(_bare_party, task.parties)), inputs=inputs)


def _bare_party(party: Party) -> Party:
    party = replace(party, queue="", queue_alias="")
    if party.app is None:
        return party
    return replace(party, app=AppRef(party.app.name), program=Program(), replicas=1, resources={}, rules=())
