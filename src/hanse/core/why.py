"""The explanation of a job: a headline, the first cause, and what followed from it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from hanse.core import attempts, views, waits
from hanse.core.peering import absence
from hanse.core.state import Ended, Job, Succeeded, Waiting
from hanse.core.world import TaskOf, World, tasks_of
from hanse.model.nodes import domain_of
from hanse.model.reasons import ASKED_FOR, Code, Reason
from hanse.model.resources import describe_duration
from hanse.model.views import Moment, Phase, Why

_CONSEQUENCES = 12


def explain(world: World, job: Job, viewer: views.Viewer, now: float) -> Why:
    outcome = job.state.run.outcome
    cause = outcome.reason if isinstance(outcome, Ended) else waits.wait_of(world, job) or views.stopping(job)
    besides = [reason for task in tasks_of(job) for reason in _besides(world, task, cause)]
    if job.state.run.hold and (unapproved := waits.approval_wait(job)):
        besides.append(unapproved)
    told = (cause.code, cause.party) if cause else None
    besides += (doubt for doubt in absence.doubts(world, job) if (doubt.code, doubt.party) != told)
    then = dict.fromkeys(reason.seen_by(viewer) for reason in besides)
    if cause and job.state.deleted_at is not None and _is_about_the_job(cause.next, job):
        cause = replace(cause, next="")  # no command but `why` knows the job any more
    entries = sorted(job.state.timeline, key=lambda entry: entry.at)
    return Why(
        name=job.spec.full_name,
        phase=waits.phase_of(job),
        headline=f"{job.spec.full_name} {_headline(world, job, cause, now)}",
        reason=views.seen(cause, viewer),
        then=tuple(then)[:_CONSEQUENCES],
        notes=tuple(note.seen_by(viewer) for task in job.state.tasks for note in task.notes),
        deleted_at=None if job.state.deleted_at is None else views.when(job.state.deleted_at),
        timeline=tuple(Moment(views.when(e.at), e.text, views.seen(e.reason, viewer)) for e in entries),
    )


def _is_about_the_job(advice: str, job: Job) -> bool:
    return bool(re.search(rf"hanse \w+ {re.escape(job.spec.full_name)}(?!\S)", advice))


def _headline(world: World, job: Job, cause: Reason | None, now: float) -> str:
    run, ran = job.state.run, describe_duration(views.running_seconds(job, now))
    if run.outcome is not None:
        gone = "" if job.state.deleted_at is None or (cause and cause.code is Code.DELETED) else ", and was deleted"
        if isinstance(run.outcome, Succeeded):
            return f"succeeded after {ran}{_tries(job)}{gone}"
        took = ran if run.started_at else f"waiting {describe_duration(run.outcome.at - run.opened_at)}"
        return f"{_ending(job, run.outcome)} after {took}{_tries(job)}{gone}"
    task = waits.foremost_task(job)
    if task is None:
        if cause:
            return f"is being {'suspended' if cause.code is Code.SUSPENDED else 'stopped'} after {ran}"
        return f"has been running for {ran}{_tries(job, ', with')}{_done(job)}"
    status = task.state.status
    since = status.since if isinstance(status, Waiting) else max(entry.at for entry in job.state.timeline)
    waited, of_task = describe_duration(now - since), f" for task {task.spec.name}" * (len(job.spec.tasks) > 1)
    if place := waits.standing(world, task):
        return f"has waited {waited} in queue {place.queue} ({_ordinal(place.position)} of {place.of}){of_task}"
    match waits.phase_of(job):
        case Phase.AWAITING_APPROVAL:
            return f"has waited {describe_duration(now - run.opened_at)} for approval"
        case Phase.SUSPENDED:
            before = f", after running for {ran}" * (run.started_at is not None)
            return f"has been suspended for {describe_duration(now - run.held_at)}{before}"
        case Phase.STARTING:
            return f"has been starting{of_task.removeprefix(' for')} for {waited}"
        case _ if isinstance(status, Waiting) and job.state.span:
            return f"has waited {waited} for room{f' at {cause.party}' if cause and cause.party else ''}{of_task}"
        case _ if task.state.placed and task.attempt.held:
            return f"has been held back for {describe_duration(now - task.attempt.admitted_at)}{of_task}"
        case _:
            return f"has waited {waited} to try again{of_task}"


def _ending(job: Job, outcome: Ended) -> str:
    reason = outcome.reason
    if reason.code in ASKED_FOR:
        return f"was {reason.code.lower()}"
    where = f" at {reason.party}" if reason.party else ""
    if len(job.spec.tasks) > 1:
        for task in tasks_of(job):
            status = task.state.status
            if isinstance(status, Ended) and status.phase is Phase.FAILED and status.reason == reason:
                return f"failed in task {task.spec.name}{where}"
    return f"failed{where}"


def _done(job: Job) -> str:
    tasks = job.state.tasks
    done = sum(isinstance(task.status, Succeeded) for task in tasks)
    return f"; {done} of {len(tasks)} tasks {'has' if done == 1 else 'have'} succeeded" if done else ""


def _tries(job: Job, link: str = " and") -> str:
    retries = job.state.run.retries
    return f"{link} {retries} {'retry' if retries == 1 else 'retries'}" if retries else ""


def _ordinal(number: int) -> str:
    suffix = "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _of_task(task: TaskOf, reason: Reason) -> Reason:
    name, status = task.spec.name, task.state.status
    if reason.code in (Code.PEER_FAILED, Code.DEPENDENCY_FAILED):
        return replace(reason, message=f"task {name} was {reason.message}")
    if isinstance(status, Ended) and status.phase is Phase.FAILED and reason.code not in ASKED_FOR:
        where = f" at {reason.party}" if reason.party else ""
        return reason.retold(f"task {name} failed{where}{', which is tolerated' * task.spec.tolerable}")
    return reason.retold(f"task {name}")


def _besides(world: World, task: TaskOf, cause: Reason | None) -> Iterator[Reason]:
    """All about a task that the job's first cause does not say."""
    status = task.state.status
    own = status.reason if isinstance(status, Ended) else waits.task_wait(world, task)
    who = f"task {task.spec.name}" if len(task.job.spec.tasks) > 1 else "it"
    if own and own != cause:
        yield _of_task(task, own)
    if isinstance(status, Waiting) and status.after and status.after.code is not Code.SUSPENDED:
        yield status.after.retold(f"{who} is back in the queue", next="")
    if isinstance(status, Ended) and own == cause:
        for party in range(len(task.spec.parties)):
            _, reason = views.party_outcome(task, party, status.phase, own)
            if reason and reason != own:
                yield reason
    if attempt := task.state.placed:
        if (stopping := views.task_stopping(task)) and cause is None:
            yield stopping.retold(f"{who} is being stopped")
        if attempts.is_open(task):
            if own is None and (resting := waits.replica_back_off(task)):
                yield resting.retold(who) if who != "it" else resting
            if own is None and attempt.held:
                yield attempt.held.retold(f"{who} has a replica that has not started")
            if task.state.failure:
                yield task.state.failure.retold(f"{who} carries on after a failure")
            yield from waits.role_waits(task)
        for node in dict.fromkeys(r.seat.node for r in attempt.replicas.values() if r.live):
            if node in world.silent:
                message = f"node {node} has no link to the hub, so this is the last that was heard"
                yield Reason(Code.NO_AGENT, message, domain_of(node))
