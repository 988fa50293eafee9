"""The hub's store: jobs, and shelves for everything else."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from hanse.core.state import Job, JobState
from hanse.model.jobs import JobSpec
from hanse.model.views import Phase
from hanse.store.database import Backend, Database
from hanse.store.prepared import Prepared
from hanse.store.schema import jobs, names, specs
from hanse.store.shelf import Shelf

encode = msgspec.json.Encoder().encode
decode_state = msgspec.json.Decoder(JobState).decode
_decode_spec = msgspec.json.Decoder(JobSpec).decode

_WHOLE = sa.select(specs.c.spec, jobs.c.state).join_from(jobs, specs, jobs.c.number == specs.c.number)
_NAMED = (names.c.name == sa.bindparam("name")) & (names.c.namespace == sa.bindparam("namespace"))
_NEWEST_THERE = sa.select(sa.func.max(names.c.number)).where(_NAMED, names.c.domain == sa.bindparam("domain"))
_HOLDER = Prepared(sa.select(jobs.c.id).where(jobs.c.number == _NEWEST_THERE.scalar_subquery()))
_NEWEST = sa.select(sa.func.max(names.c.number)).where(_NAMED).group_by(names.c.domain)
_EVERY_HOLDER = sa.select(jobs.c.id).where(jobs.c.number.in_(_NEWEST)).order_by(jobs.c.number.desc())
_BY_ID = Prepared(_WHOLE.where(jobs.c.id == sa.bindparam("id")))
_CHANGING = ("revision", "phase", "finished", "deleted_at", "expires_at", "state")
_UPDATE = Prepared(jobs.update().where(jobs.c.number == sa.bindparam("at")), _CHANGING)
_UPDATE_SPEC = Prepared(specs.update().where(specs.c.number == sa.bindparam("at")), ["spec"])
_INSERT_JOB, _INSERT_SPEC, _INSERT_NAME = (Prepared(table.insert()) for table in (jobs, specs, names))


class Write(NamedTuple):
    job: Job
    phase: Phase
    state: bytes
    new: bool


class HubStore(Database):
    def __init__(self, path: Path | None, backend: Backend | None = None) -> None:
        super().__init__(path, "hub", backend)
        self._marks: Shelf[int] = Shelf(self, "marks", int)

    def write(self, connection: sa.Connection, writes: Sequence[Write]) -> None:
        if new := [write.job for write in writes if write.new]:
            _INSERT_JOB.write(connection, [_row(w) | _identity(w.job) for w in writes if w.new])
            _INSERT_SPEC.write(connection, [{"number": job.state.number, "spec": encode(job.spec)} for job in new])
            rows = [
                {"number": job.state.number, "domain": domain, "namespace": job.spec.namespace, "name": job.spec.name}
                for job in new
                for domain in job.spec.domains
            ]
            _INSERT_NAME.write(connection, rows)
        _UPDATE.write(connection, [_row(write) | {"at": write.job.state.number} for write in writes if not write.new])
        deleted = (write.job for write in writes if write.job.state.deleted_at is not None and write.job.finished)
        _UPDATE_SPEC.write(
            connection, [{"at": job.state.number, "spec": encode(_outline(job.spec))} for job in deleted]
        )

    def _jobs(self, statement: sa.Executable | Prepared, **values: Any) -> list[Job]:
        return [Job(_decode_spec(spec), decode_state(state)) for spec, state in self.read(statement, **values)]

    def job(self, id: str) -> Job | None:
        return next(iter(self._jobs(_BY_ID, id=id)), None)

    def unfinished(self) -> list[Job]:
        return self._jobs(_WHOLE.where(~jobs.c.finished).order_by(jobs.c.number))

    def holders(self, namespace: str, name: str, domain: str | None) -> list[str]:
        """The ids of the newest job with that name, in one domain or in each; newest first."""
        if domain is None:
            return [id for (id,) in self.read(_EVERY_HOLDER, namespace=namespace, name=name)]
        return [id for (id,) in self.read(_HOLDER, namespace=namespace, name=name, domain=domain)]

    def page(
        self,
        domain: str | None,
        limit: int,
        before: int | None,
        namespace: str | None,
        phase: Phase | None,
        search: str = "",
    ) -> list[Job]:
        """Newest first."""
        tests = [names.c.namespace == namespace] * (namespace is not None)
        tests += [names.c.name.contains(search.lower(), autoescape=True)] * bool(search)
        query, number = _WHOLE, jobs.c.number
        if domain is not None:
            query = query.join(names, names.c.number == jobs.c.number).where(names.c.domain == domain, *tests)
            number = names.c.number if phase is None or search else number
        elif tests:
            query = query.where(number.in_(sa.select(names.c.number).where(*tests)))
        if before is not None:
            query = query.where(number < before)
        if phase is not None:
            # An expression has no index, which makes a search start from the names: they are far cheaper to scan.
            query = query.where((jobs.c.phase + "" if search else jobs.c.phase) == phase.value)
        return self._jobs(query.where(jobs.c.deleted_at.is_(None)).order_by(number.desc()).limit(limit))

    def as_of(self, domain: str | None, revision: int, after: int, limit: int) -> list[Job]:
        """Oldest first: the jobs that exist and have not changed since `revision`."""
        query = _visible(domain).where(jobs.c.deleted_at.is_(None), jobs.c.number > after, jobs.c.revision <= revision)
        return self._jobs(query.order_by(jobs.c.number).limit(limit))

    def changed_since(self, domain: str | None, revision: int, limit: int) -> list[Job]:
        return self._jobs(_visible(domain).where(jobs.c.revision > revision).order_by(jobs.c.revision).limit(limit))

    def kept(self, ids: Sequence[str]) -> set[str]:
        """Those whose folders are still wanted."""
        wanted = sa.select(jobs.c.id).where(jobs.c.deleted_at.is_(None) | ~jobs.c.finished)
        pages = (ids[start : start + 500] for start in range(0, len(ids), 500))
        return {id for page in pages for (id,) in self.read(wanted.where(jobs.c.id.in_(page)))}

    def expired(self, now: float, limit: int) -> list[str]:
        due = sa.select(jobs.c.id).where(jobs.c.expires_at <= now).order_by(jobs.c.expires_at).limit(limit)
        return [id for (id,) in self.read(due)]

    def first_expiry(self) -> float | None:
        return self._one(sa.select(sa.func.min(jobs.c.expires_at)).where(jobs.c.expires_at.is_not(None)))

    def first_deletion(self) -> float | None:
        return self._one(
            sa.select(sa.func.min(jobs.c.deleted_at)).where(jobs.c.deleted_at.is_not(None), jobs.c.finished)
        )

    def count_deleted(self) -> int:
        return int(self._one(sa.select(sa.func.count()).where(jobs.c.deleted_at.is_not(None))) or 0)

    def last_revision(self) -> int:
        return max(int(self._one(sa.select(sa.func.max(jobs.c.revision))) or 0), self.purged_revision())

    def purged_revision(self) -> int:
        """Changes up to this one may have left no trace."""
        return self._marks.get("purged") or 0

    def _one(self, query: sa.Executable) -> float | None:
        value: float | None = self.read(query)[0][0]
        return value

    def purge(self, connection: sa.Connection, deleted_by: float, limit: int) -> int:
        """Removes every trace of the jobs that were deleted longest ago."""
        oldest = sa.select(jobs.c.number, jobs.c.revision).where(jobs.c.deleted_at <= deleted_by, jobs.c.finished)
        rows = connection.execute(oldest.order_by(jobs.c.deleted_at).limit(limit)).all()
        if rows:
            for table in (jobs, specs, names):
                connection.execute(table.delete().where(table.c.number.in_([row.number for row in rows])))
            self._marks.write(connection, {"purged": max(self.purged_revision(), *(row.revision for row in rows))})
        return len(rows)


def _visible(domain: str | None) -> sa.Select[Any, Any]:
    if domain is None:
        return _WHOLE
    return _WHOLE.where(sa.exists().where(names.c.number == jobs.c.number, names.c.domain == domain))


def _identity(job: Job) -> dict[str, object]:
    return {"id": job.id, "number": job.state.number}


def _row(write: Write) -> dict[str, object]:
    state = write.job.state
    return {
        "revision": state.revision,
        "phase": write.phase.value,
        "finished": write.job.finished,
        "deleted_at": state.deleted_at,
        "expires_at": state.expires_at,
        "state": write.state,
    }


def _outline(spec: JobSpec) -> JobSpec:
    """What explaining a deleted job needs. Its commands, variables and config go with it."""
    replace = msgspec.structs.replace
    tasks = tuple(
        replace(
            task,
            config="",
            contracts=(),
            parties=tuple(replace(p, program=type(p.program)(ports=p.program.ports)) for p in task.parties),
        )
        for task in spec.tasks
    )
    return replace(spec, tasks=tasks, labels={}, origin=None)
