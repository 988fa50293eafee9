"""Changes to jobs, in order, for watchers."""

from collections import deque
from itertools import takewhile
from typing import Literal, NamedTuple

from hanse.core.state import Job
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec
from hanse.store.hub import HubStore, decode_state

_PAGE = 200
_CHANGES_KEPT = 10_000
_BYTES_KEPT = 16 * 2**20


class Snapshot(NamedTuple):
    revision: int
    spec: JobSpec
    state: bytes


class Page(NamedTuple):
    changes: list[tuple[Literal["added", "modified", "deleted"], Job]]
    cursor: str
    more: bool


class Feed:
    """Recent changes are kept whole, in memory. For older ones the store has each job's latest state."""

    def __init__(self, store: HubStore) -> None:
        self._store = store
        self._recent: deque[Snapshot] = deque()
        self._bytes = 0
        self.revision = store.last_revision()

    def publish(self, snapshots: list[Snapshot]) -> None:
        for snapshot in snapshots:
            self._recent.append(snapshot)
            self._bytes += len(snapshot.state)
            self.revision = snapshot.revision
        while len(self._recent) > _CHANGES_KEPT or self._bytes > _BYTES_KEPT:
            self._bytes -= len(self._recent.popleft().state)

    def read(self, cursor: str, domain: str | None) -> Page:
        """A cursor is a revision; during the first listing, also the number of the last job listed."""
        if cursor == "now":
            return Page([], str(self.revision), more=False)
        parts = (cursor or f"{self.revision}-0").split("-")
        if len(parts) > 2 or not all(part.isascii() and part.isdigit() and len(part) < 19 for part in parts):
            raise invalid(f"{cursor[:40]!r} is not a cursor that a watch has given")
        since = int(parts[0])
        if since > self.revision:
            raise invalid(f"the cursor {cursor} is not from this hub; watch again without one")
        if parts[1:]:
            # Jobs that changed since the listing began are left to the changes that follow it.
            jobs = self._store.as_of(domain, since, int(parts[1]), _PAGE)
            rest = f"-{jobs[-1].state.number}" if len(jobs) == _PAGE else ""
            return Page([("added", job) for job in jobs], f"{since}{rest}", more=True)
        if since == self.revision or (self._recent and self._recent[0].revision <= since + 1):
            newer = list(takewhile(lambda snapshot: snapshot.revision > since, reversed(self._recent)))[::-1][:_PAGE]
            jobs = [Job(s.spec, decode_state(s.state)) for s in newer if domain is None or domain in s.spec.domains]
            reached = newer[-1].revision if newer else since
            return Page(
                [(_type(job, job.state.revision - 1), job) for job in jobs], str(reached), reached < self.revision
            )
        if since < self._store.purged_revision():
            raise HanseError(Problem.CONFLICT, f"the cursor {cursor} is too old; watch again without one")
        jobs = self._store.changed_since(domain, since, _PAGE)
        reached = jobs[-1].state.revision if len(jobs) == _PAGE else self.revision
        return Page([(_type(job, since), job) for job in jobs], str(reached), reached < self.revision)


def _type(job: Job, since: int) -> Literal["added", "modified", "deleted"]:
    return "deleted" if job.state.deleted_at is not None else "added" if job.state.number > since else "modified"
