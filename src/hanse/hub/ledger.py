"""The core and its store, kept in step: events go in, and `commit` makes them durable or undoes them all.

It has no clock and no network, so the fault simulation drives it as the hub does.
"""

import math
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from hanse.core import service_views
from hanse.core.events import Abandoned, Commanded, Copied, Effects, Event, Expired, Heard, Redefined, Submitted
from hanse.core.machine import DEFAULT_TTL, LOST_AFTER, Machine
from hanse.core.peering.letters import News
from hanse.core.state import Job, NodeState, Span
from hanse.core.waits import phase_of
from hanse.hub.feed import Feed, Snapshot
from hanse.hub.load import Load
from hanse.hub.meters import Meters
from hanse.hub.peering.directory import Directory
from hanse.hub.peering.outbox import Outbox
from hanse.hub.registry import Kept, Registry, key_of
from hanse.hub.revisions import Revisions, require_one_creation
from hanse.model import limits
from hanse.model.definitions import Definition
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import JobSpec
from hanse.model.names import DEFAULT, qualified, split
from hanse.model.queues import Flavor, Queue, QueueAlias
from hanse.model.reasons import one_line
from hanse.model.views import Approval
from hanse.store.hub import HubStore, Write, encode
from hanse.store.shelf import Shelf

_SWEEP = 200  # jobs collected or purged in one commit, so that a backlog delays nobody
_STRIKES = 3  # batches that one job may break


class Timing(NamedTuple):
    lost_after: float = LOST_AFTER
    keep_finished: float = DEFAULT_TTL
    keep_deleted: float = 7 * 86_400


class Ledger:
    def __init__(self, store: HubStore, timing: Timing, now: float) -> None:
        self.store = store
        self.feed = Feed(store)
        self.meters = Meters()
        self.peers = Directory(store)
        self.outbox = Outbox(store)
        self.revisions = Revisions(store)
        self._timing = timing
        self._nodes: Shelf[NodeState] = Shelf(store, "nodes", NodeState)
        self._definitions: Shelf[Kept] = Shelf(store, "definitions", Kept)
        self._strikes: Counter[str] = Counter()
        self.reload(now)

    def recover(self, error: Exception, now: float) -> list[Abandoned]:
        """Reloads after a batch failed, and returns what must come first in the next.

        Reports and alarms come again, so a job that keeps breaking the core would break every batch.
        """
        culprit = None if isinstance(error, HanseError) else self.machine.busy_with
        self.reload(now)
        if culprit in self.world.jobs:
            self._strikes[culprit] += 1
        return [Abandoned(id) for id, strikes in self._strikes.items() if strikes >= _STRIKES]

    def reload(self, now: float, set_back: float = 0) -> None:
        """Forgets all that is not durable. Every node then counts as unlinked."""
        store = self.store
        self.registry = Registry(kept for _, kept in self._definitions.items())
        self.machine = Machine(self._timing.lost_after, self._timing.keep_finished, self._stepped)
        self.world = self.machine.world
        for kind in ("flavor", "queue", "queuealias"):
            for kept in self.registry.all(kind):
                self._tell_scheduler(kept.definition, now)
        nodes = (node for _, node in self._nodes.items())
        self.machine.restore(nodes, store.unfinished(), now, self.peers.names, set_back)
        self._phases = {job.id: phase_of(job) for job in self.world.jobs.values()}
        self._load = Load(self.world.jobs.values())
        self._revision = self.feed.revision
        self._deleted = store.count_deleted()
        self._read_calendar()
        self._begin_batch()

    def _read_calendar(self) -> None:
        self._first_expiry = _or_never(self.store.first_expiry())
        self._first_deletion = _or_never(self.store.first_deletion())

    def _begin_batch(self) -> None:
        self._touched: dict[str, Job] = {}
        self._new_names: dict[tuple[str, str, str], Job] = {}
        self._new: set[str] = set()
        self._deleting: set[str] = set()
        self._present = ""  # the job that the event at hand may delete
        self._ended: list[Job] = []
        self._snapshots: list[Snapshot] = []
        self._current: dict[str, bytes] = {}  # jobs whose last snapshot is still their state

    # Reading

    def job(self, id: str) -> Job | None:
        return self.world.jobs.get(id) or self._touched.get(id) or self.store.job(id)

    def find(self, name: str, domain: str | None, *, deleted: bool = False) -> Job:
        namespace, short = split(name)
        jobs = self._holders(namespace, short, domain)
        present = [job for job in jobs if job.state.deleted_at is None]
        if len(present) > 1:
            owners = ", ".join(sorted(job.spec.initiator for job in present))
            raise HanseError(Problem.CONFLICT, f'several domains have a job "{name}" ({owners}); name the domain')
        revisions = [] if present else self.revisions_of(qualified(namespace, short), domain)
        if short and len({job.spec.initiator for job in revisions}) == 1:
            return service_views.current(revisions)  # a service's name stands for the job that it runs
        if present or (jobs and deleted):
            return (present or jobs)[0]
        hint = f"; it was deleted, and `hanse why {name}` tells its story" if jobs else ""
        raise HanseError(Problem.NOT_FOUND, f'there is no job "{one_line(qualified(namespace, short))}"{hint}')

    def revisions_of(self, service: str, domain: str | None) -> list[Job]:
        """Oldest first. With no name, of every service."""
        jobs = filter(None, map(self.job, self.revisions.ids(service)))
        seen = (job for job in jobs if job.state.deleted_at is None and domain in (None, *job.spec.domains))
        return sorted(seen, key=lambda job: job.state.number)

    def _holders(self, namespace: str, name: str, domain: str | None) -> list[Job]:
        if domain is not None and (new := self._new_names.get((domain, namespace, name))):
            return [new]
        return [job for id in self.store.holders(namespace, name, domain) if (job := self.job(id))]

    def holder(self, spec: JobSpec) -> Job | None:
        """The job that has this spec's name in one of its domains."""
        jobs = (job for domain in spec.domains for job in self._holders(spec.namespace, spec.name, domain))
        return next((job for job in jobs if job.state.deleted_at is None), None)

    def require_free_name(self, spec: JobSpec) -> None:
        if (holder := self.holder(spec)) is None:
            return
        if spec.initiator in holder.spec.domains:
            message = f'job "{spec.full_name}" already exists; delete it first, or use another name'
        else:
            partner = next(domain for domain in spec.domains if domain in holder.spec.domains)
            message = f'the name "{spec.full_name}" is taken at {partner}; use another name'
        raise HanseError(Problem.EXISTS, message)

    # Changing. Nothing is durable before `commit`.

    def submit(self, id: str, spec: JobSpec, approvals: dict[str, Approval], draft: str, now: float) -> Job:
        require_one_creation(self.world, spec)
        span = self.peers.span_of(spec)
        return self._add(id, Submitted(id, self._revision + 1, spec, approvals, draft, span), now)

    def copy(self, spec: JobSpec, span: Span, news: News, now: float) -> Job:
        """Takes in a job that another hub leads."""
        return self._add(news.job_id, Copied(self._revision + 1, spec, span, news), now)

    def _add(self, id: str, event: Submitted | Copied, now: float) -> Job:
        spec = event.spec
        self.require_free_name(spec)
        if not self._new:  # nothing is written within a batch, so one look at the disk serves it all
            self.store.require_room()
        self._load.require_room(spec.initiator)
        self._new.add(id)
        try:
            self.machine.apply(event, now)
        except HanseError:
            self._new.discard(id)
            raise
        for domain in spec.domains:
            self._new_names[domain, spec.namespace, spec.name] = self._touched[id]
        return self._touched[id]

    def apply(self, event: Event, now: float) -> None:
        job = event.job if isinstance(event, Expired | Commanded | Heard) else None
        self._present = job.id if job and job.state.deleted_at is None else ""
        self.machine.apply(event, now)

    def ensure_default_queues(self, domains: Collection[str], now: float) -> None:
        for domain in domains:
            if self.registry.find("queue", domain, DEFAULT) is None:
                self.define(Queue(domain, DEFAULT), now)

    def define(self, definition: Definition, now: float) -> None:
        if isinstance(definition, Queue):
            self.world.scheduler.check_definition(definition)
        kept = self.registry.get(key_of(definition))
        self.registry.put(replace(kept, definition=definition) if kept else Kept(definition, now))
        self._tell_scheduler(definition, now)

    def undefine(self, definition: Definition, now: float) -> None:
        self.registry.remove(definition)
        self._tell_scheduler(definition, now, removed=True)

    def _tell_scheduler(self, definition: Definition, now: float, removed: bool = False) -> None:
        if isinstance(definition, Queue | QueueAlias | Flavor):
            self.machine.apply(Redefined(definition, removed), now)

    def _stepped(self, job: Job) -> None:
        """A batch may take a job through several phases, and watchers are owed each."""
        self._touched[job.id] = job
        self._current.pop(job.id, None)
        if job.id == self._present and job.state.deleted_at is not None:
            self._present = ""
            self._deleting.add(job.id)
            self._deleted += 1
        if self._phases.get(job.id) is not (phase := phase_of(job)):
            self._load.follow(job)
            if job.finished and (job.id in self._phases or job.id in self._new):
                self._ended.append(job)
            self._phases[job.id] = phase
            self._snapshot(job)

    def _snapshot(self, job: Job) -> bytes:
        # Its deletion is the last that watchers hear of a job, since its name may be taken again.
        announced = job.state.deleted_at is None or job.id in self._deleting
        if announced:
            self._deleting.discard(job.id)
            job.state.revision = self._revision = self._revision + 1
        state = self._current[job.id] = encode(job.state)
        if announced:
            self._snapshots.append(Snapshot(self._revision, job.spec, state))
        return state

    def commit(self, now: float) -> Effects:
        """If this raises, `recover`."""
        collecting = self._first_expiry <= now
        for id in self.store.expired(now, _SWEEP) if collecting else ():
            job = self.job(id)
            if job and job.state.expires_at is not None and job.state.expires_at <= now:
                self.apply(Expired(job), now)
        effects = self.machine.settle(now)
        writes = [
            Write(job, self._phases[id], self._current.get(id) or self._snapshot(job), id in self._new)
            for id, job in effects.jobs.items()
        ]
        purging = self._first_deletion + self._timing.keep_deleted <= now or self._deleted > limits.DELETED_JOBS_KEPT
        if writes or effects.nodes or self.registry.unwritten or purging:
            purge_at = now if purging else None
            self._deleted -= self.store.commit(lambda connection: self._write(connection, writes, effects, purge_at))
        elif effects.orders:
            self.store.confirm()  # a hub that a standby has replaced must order nothing
        self.outbox.note(effects.jobs.values())
        self.revisions.note(effects.jobs.values())
        self.feed.publish(self._snapshots)
        self.meters.count_ended(self._ended, now)
        self.registry.unwritten.clear()
        self._begin_batch()
        if collecting or purging:
            self._read_calendar()
        for job in effects.jobs.values():
            if job.finished:
                del self._phases[job.id], self._strikes[job.id]
                self._first_expiry = min(self._first_expiry, _or_never(job.state.expires_at))
                self._first_deletion = min(self._first_deletion, _or_never(job.state.deleted_at))
        return effects

    def _write(self, connection: sa.Connection, writes: list[Write], effects: Effects, purge_at: float | None) -> int:
        """Returns how many jobs it has purged."""
        self.store.write(connection, writes)
        self.outbox.write(connection, effects.jobs.values())
        self.revisions.write(connection, effects.jobs.values())
        self._nodes.write(connection, effects.nodes)
        self._definitions.write(connection, self.registry.unwritten)
        if purge_at is None:
            return 0
        # The margin keeps rounding from leaving a job for ever due and never purged.
        purged = self.store.purge(connection, purge_at - self._timing.keep_deleted + 1e-3, _SWEEP)
        if (excess := self._deleted - purged - limits.DELETED_JOBS_KEPT) > 0:
            purged += self.store.purge(connection, math.inf, min(excess, _SWEEP))
        return purged

    def next_wake(self) -> float:
        times = (
            _or_never(self.machine.next_wake()),
            self._first_expiry,
            self._first_deletion + self._timing.keep_deleted,
        )
        return min(times)


def _or_never(time: float | None) -> float:
    return math.inf if time is None else time
