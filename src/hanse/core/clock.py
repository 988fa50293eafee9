"""Keeps a job's timers running when the hub's clock has been set back.

Timers are stored as times of day, so that they outlive a restart. They move back with the clock, and so does the live
attempt, from which later timers and durations are reckoned. The job's history stays as the clock showed it then.

A step forward counts as time that has passed, except as far as it undoes a step back: a hub that boots with a wrong
clock, which is then put right, must not end jobs at their deadlines.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from hanse.core import attempts
from hanse.core.state import Attempt, BackingOff, Job, TaskState, Waiting
from hanse.core.world import TaskOf, record, tasks_of
from hanse.model.resources import describe_duration

TOLERANCE = 5.0  # seconds. A smaller step is waited out


def follow(job: Job, now: float, set_back: float) -> bool:
    """Says whether the job has changed.

    `set_back` is the step, if the hub saw it, and negative for one forward. A step back that was made while the hub was
    down shows as a past that lies ahead.
    """
    if set_back < 0 and awaits_correction(job):
        seconds = min(-set_back, job.state.moved_back)
        _move(job, -seconds)
        record(job, now, f"the hub's clock was set forward again by {describe_duration(seconds)}")
        return True
    seconds = max([set_back, *(at - now for at in _past(job))])
    if seconds <= TOLERANCE:
        return False
    if job.is_copy:  # all else is by its leader's clock
        for allotment in job.span.allotments.values():
            allotment.since -= seconds
        return bool(job.span.allotments)
    _move(job, seconds)
    record(job, now, f"the hub's clock was set back by {describe_duration(seconds)}")
    return True


def awaits_correction(job: Job) -> bool:
    return job.state.moved_back > TOLERANCE and not job.is_copy


def _move(job: Job, seconds: float) -> None:
    job.state.moved_back += seconds
    job.state.run.spans = [(start - seconds, stop - seconds) for start, stop in job.state.run.spans]
    for task in job.state.tasks:
        _move_task(task, seconds)


def _past(job: Job) -> Iterator[float]:
    """Only times that `follow` moves, or every restart would move the job again."""
    if job.is_copy:
        yield from (allotment.since for allotment in job.span.allotments.values())
    else:
        yield from (at for task in tasks_of(job) for at in _past_of_task(task) if at)


def _past_of_task(task: TaskOf) -> Iterator[float | None]:
    state = task.state
    if isinstance(state.status, Waiting):
        yield state.status.since
    elif isinstance(state.status, BackingOff):
        yield state.status.until - attempts.back_off(task)
    elif attempt := state.placed:
        yield from (attempt.admitted_at, attempt.started_at, attempt.last_exit, state.relieved_at)


def _move_task(task: TaskState, seconds: float) -> None:
    if isinstance(task.status, Waiting):
        task.status = replace(task.status, since=task.status.since - seconds)
    elif isinstance(task.status, BackingOff):
        task.status = replace(task.status, until=task.status.until - seconds)
    elif task.placed:
        _move_attempt(task.placed, seconds)
    task.timed_from = task.timed_from and task.timed_from - seconds
    task.relieved_at = task.relieved_at and task.relieved_at - seconds
    if task.gathering and task.gathering.lapses_at:
        task.gathering.lapses_at -= seconds


def _move_attempt(attempt: Attempt, seconds: float) -> None:
    attempt.admitted_at -= seconds
    attempt.started_at = attempt.started_at and attempt.started_at - seconds
    attempt.last_exit = attempt.last_exit and attempt.last_exit - seconds
    attempt.lingers_until = attempt.lingers_until and attempt.lingers_until - seconds
    attempt.ending = attempt.ending and replace(attempt.ending, at=attempt.ending.at - seconds)
    for replica in attempt.replicas.values():
        replica.started_at = replica.started_at and replica.started_at - seconds
        replica.not_before = replica.not_before and replica.not_before - seconds
        replica.exit = replica.exit and replace(replica.exit, at=replica.exit.at - seconds)
