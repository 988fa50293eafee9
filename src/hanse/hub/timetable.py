"""Submitting the jobs of Schedules when their turn comes, and trimming their history."""

import math
import secrets
from collections.abc import Collection

from msgspec.structs import replace

from hanse.core.events import Commanded
from hanse.core.state import Job, Succeeded
from hanse.hub import intake
from hanse.hub.ledger import Ledger
from hanse.hub.registry import Kept
from hanse.model.calls import Verb
from hanse.model.checks import turns
from hanse.model.definitions import Schedule
from hanse.model.errors import HanseError
from hanse.model.resources import describe_duration
from hanse.model.views import Approval

# After the clock is set back, no turn is taken twice. But a step beyond this many seconds corrects a wrong clock.
_LONGEST_REPEAT = 3 * 3600


def run(ledger: Ledger, domains: Collection[str], now: float) -> float:
    """Returns when to run again. Run it also when a schedule changes, or one of its jobs finishes."""
    wake = math.inf
    for kept in ledger.registry.all("schedule"):
        schedule = kept.definition
        assert isinstance(schedule, Schedule)
        updated = _trim(ledger, kept, schedule, now)
        if not schedule.suspended:
            try:
                updated = _take_turn(ledger, updated, schedule, domains, now)
                if upcoming := next(turns(schedule, now), None):
                    wake = min(wake, upcoming.timestamp())
            except HanseError as error:  # this machine may no longer know its time zone
                updated = replace(updated, problem=error.message)
        if updated != kept:
            ledger.registry.put(updated)
    return wake


def jobs_of(ledger: Ledger, kept: Kept) -> list[Job]:
    return [job for id in kept.jobs if (job := ledger.job(id)) and job.state.deleted_at is None]


def _trim(ledger: Ledger, kept: Kept, schedule: Schedule, now: float) -> Kept:
    finished = [job for job in jobs_of(ledger, kept) if job.finished]
    for succeeded, keep in ((True, schedule.keep_succeeded), (False, schedule.keep_failed)):
        alike = [job for job in finished if isinstance(job.state.run.outcome, Succeeded) == succeeded]
        for job in alike[: max(0, len(alike) - keep)]:
            _delete(ledger, job, schedule, "beyond the history of its schedule", now)
    return replace(kept, jobs=tuple(job.id for job in jobs_of(ledger, kept)))


def _delete(ledger: Ledger, job: Job, schedule: Schedule, note: str, now: float) -> None:
    ledger.apply(Commanded(job, Verb.DELETE, schedule.domain, note), now)


def _take_turn(ledger: Ledger, kept: Kept, schedule: Schedule, domains: Collection[str], now: float) -> Kept:
    """Of several missed turns, only the latest is taken."""
    if (kept.turn or kept.created_at) > now + _LONGEST_REPEAT:
        return replace(kept, turn=now)
    latest = next(turns(schedule, math.floor(now) + 1, backwards=True), None)
    if latest is None or (turn := latest.timestamp()) <= (kept.turn or kept.created_at):
        return kept
    if schedule.latest_start is not None and now - turn > max(schedule.latest_start, 1):
        late = describe_duration(now - turn)
        return replace(kept, turn=turn, problem=f"the turn of {latest:%F %R} was skipped, as it was {late} late")
    active = [job for job in jobs_of(ledger, kept) if not job.finished]
    if active and schedule.overlap == "Forbid":
        return replace(kept, problem=f"the turn of {latest:%F %R} waits for {active[0].spec.name} to finish")
    name = f"{schedule.name}-{int(turn // 60)}"
    draft = replace(schedule.job, name=name, namespace=schedule.namespace, schedule=schedule.name)
    id = secrets.token_hex(8)
    try:
        spec = intake.complete(draft, id, ledger.registry, domains)
        ledger.submit(id, spec, {schedule.domain: Approval.APPROVED}, intake.draft_digest(draft), now)
    except HanseError as error:
        return replace(kept, turn=turn, problem=f"the turn of {latest:%F %R} made no job: {error.message}")
    for job in active if schedule.overlap == "Replace" else ():
        _delete(ledger, job, schedule, f"replaced by {name}", now)
    return replace(kept, turn=turn, last_run_at=turn, jobs=(*kept.jobs, id), problem="")
