"""What a site remembers of each job's latest run: what it is, who approved it, and how often it has started."""

import time
from contextlib import suppress

from msgspec import field
from msgspec.structs import replace

from hanse.model.approvals import SignedRun
from hanse.model.errors import HanseError, forbidden
from hanse.model.names import qualified
from hanse.model.orders import Work, job_of
from hanse.model.record import Record, digest
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

POLICY, GRANTS = "@policy", "@grants"  # as `approved_by`

_KEPT_SECONDS = 400 * 86_400  # after its approval has expired and it last started


class Starts(Record, frozen=True):
    count: int = 0
    attempt: str = ""  # the latest
    nodes: int = 0  # that it was admitted to
    succeeded: bool = False


class KnownRun(Record, frozen=True):
    job_id: str
    job: str  # with its namespace
    number: int
    digest: str  # of the spec
    tasks: dict[str, str]  # name -> digest
    domains: tuple[str, ...]  # the initiator first
    opened_by: str
    expires_at: int
    approved_by: str = ""
    closed: str = ""  # how one of this domain's people ended it
    grants: tuple[str, ...] = ()
    signatures: dict[str, SignedRun] = field(default_factory=dict, name="consents")  # by domain
    made: dict[str, tuple[str, ...]] = {}  # by task: its inputs that an earlier task writes here
    starts: dict[str, Starts] = {}  # by task
    started_at: float = 0  # the latest start


class Runs:
    def __init__(self, domain: str, store: SiteStore) -> None:
        self._domain = domain
        self._shelf: Shelf[KnownRun] = store.shelf("runs", KnownRun)
        self._swept: Shelf[float] = store.shelf("swept", float)
        self.get = self._shelf.get

    def put(self, run: KnownRun) -> KnownRun:
        self._shelf.put(run.job_id, run)
        return run

    def restore(self, job_id: str, run: KnownRun | None) -> None:
        self._shelf.update({job_id: run})

    def sweep(self) -> None:
        """Does its work once a week. No signature outlives the record that stops it from being used again."""
        now = time.time()
        if (self._swept.get("runs") or 0) < now - 7 * 86_400:
            old = (id for id, run in self._shelf.items() if max(run.expires_at, run.started_at) < now - _KEPT_SECONDS)
            self._shelf.update(dict.fromkeys(old))
            self._swept.put("runs", now)

    def check(self, run: KnownRun, work: Work) -> None:
        """That this is the run that the site knows, unchanged, and that it may go ahead."""
        if work.run != run.number:
            raise forbidden(f"run {work.run} of the job is over: {self._domain} has seen run {run.number}")
        ordered = (job_of(work.attempt), qualified(work.namespace, work.job), work.initiator, work.opened_by)
        known = (run.job_id, run.job, run.domains[0], run.opened_by)
        if ordered != known or run.tasks.get(work.task.name) != digest(work.task):
            raise changed(self._domain)
        if run.closed:
            raise forbidden(f"this run of the job was {run.closed} at {self._domain}")
        if not run.approved_by:
            raise forbidden(f"nobody at {self._domain} has approved this run of the job")

    def count(self, run: KnownRun, work: Work, spare: int) -> None:
        """Each start of a joint task tells the other parties something, so an approval is good for only so many."""
        task, now = work.task, time.time()
        starts = run.starts.get(task.name, Starts())
        seats = sum(party.replicas for party in task.parties if party.domain == self._domain)
        if starts.attempt == work.attempt and starts.nodes < seats:
            starts = replace(starts, nodes=starts.nodes + 1)
        else:
            starts = replace(starts, count=starts.count + 1, attempt=work.attempt, nodes=1)
        again = "restart the job, so that it is approved again"
        if starts.succeeded:
            raise forbidden(f'task "{task.name}" has already succeeded at {self._domain} under this approval')
        if now > run.expires_at and (not run.starts or starts.count > 1 + task.retries):
            raise forbidden(f"the approval of this run at {self._domain} has expired; {again}")
        if starts.count > (most := 1 + task.retries + spare):
            raise forbidden(f'task "{task.name}" has used the {most} starts that {self._domain} approved; {again}')
        self.put(replace(run, starts=run.starts | {task.name: starts}, started_at=now))

    def succeeded(self, work: Work) -> None:
        run = self.get(work.job_id)
        if run and run.number == work.run and (starts := run.starts.get(work.task.name)):
            with suppress(HanseError):  # the outputs are tables by now, even if the disk is full
                self.put(replace(run, starts=run.starts | {work.task.name: replace(starts, succeeded=True)}))


def changed(domain: str) -> HanseError:
    return forbidden(f"the job is not the one that {domain} was shown: it has been changed since")
