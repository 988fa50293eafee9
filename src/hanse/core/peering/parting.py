"""What the leader does with a task when another hub in it falls silent, withdraws or is gone."""

from hanse.core import attempts
from hanse.core.peering import absence, gathering
from hanse.core.setbacks import Setback, suffer
from hanse.core.state import Ended, Ending, Job, Next, Placed, Replica, Stage, Waiting
from hanse.core.world import TaskOf, World
from hanse.model.jobs import Trigger
from hanse.model.orders import Exited
from hanse.model.reasons import ASKED_FOR, Code, Reason
from hanse.model.views import Phase

# How a replica may well end when its partner never comes.
_LONELY = frozenset({Code.APP_ERROR, Code.EXIT_STATUS, Code.SIGNAL, Code.LINK_BROKEN})


def note_departures(world: World, job: Job) -> None:
    span, run = job.state.span, job.state.run
    if span is None or job.finished:
        return
    for hub in span.correspondents:
        if hub not in world.peers:
            span.gone.setdefault(hub, absence.removed(job, hub))
        if hub in span.gone and not run.halt:
            run.halt = Ended(world.now, Phase.FAILED, span.gone[hub])


def advance(world: World, task: TaskOf) -> None:
    """Takes the place of `attempts.advance` for a task that spans hubs."""
    if isinstance(task.state.status, Waiting):
        gathering.advance(world, task)
    if isinstance(task.state.status, Placed):
        _give_up_the_absent(world, task)
        attempts.advance(world, task)
    if isinstance(task.state.status, Placed) and task.attempt.stage is Stage.PUBLISHING:
        # Publishing outlasts a partition, so that nobody has a result of a job that failed. The seats need not.
        for replica in task.attempt.replicas.values():
            replica.seated = False
        world.scheduler.withdraw(task.claim_id)
        _give_up_the_absent(world, task)
        attempts.advance(world, task)


def _give_up_the_absent(world: World, task: TaskOf) -> None:
    job, span, attempt = task.job, task.job.span, task.attempt
    for hub in span.correspondents:
        if hub not in span.gone and not absence.is_lost(world, hub):
            continue
        reason = span.gone.get(hub) or absence.fell_silent(job, hub, world.lease)
        if attempt.stage is Stage.PUBLISHING:
            for node in [node for node in attempt.awaited if span.home_of(node) == hub and job.state.run.halt]:
                attempts.publishing_failed(world, task, node, reason)
            continue
        theirs = _seated_at(task, hub)
        if hub not in span.gone and _never_started(theirs) and _failed_alone(attempt.ending):
            attempt.ending = _aborted(world, task, reason)
        part(world, task, hub, reason)
        for replica in theirs:
            if replica.live:
                replica.exit = Exited(task.attempt_id, replica.serial, world.now, replica.started_at, None, reason)
                attempt.last_exit = max(attempt.last_exit, world.now)


def part(world: World, task: TaskOf, hub: str, reason: Reason) -> None:
    """Ends the attempt if it still needs that hub. One that had not started everywhere spends no retry."""
    theirs = _seated_at(task, hub)
    if not theirs or not attempts.is_open(task):
        return
    run = task.job.state.run
    if (asked := run.halt.reason if run.halt else run.hold) or reason.code in (Code.SUSPENDED, *ASKED_FOR):
        attempts.end(world, task, Ending(Next.REQUEUE, world.now, asked or reason))
    elif reason.code is Code.NOT_ALLOWED:
        attempts.end(world, task, Ending(Next.FAIL, world.now, reason))
    elif reason.code is Code.START_ABORTED or _never_started(theirs):
        attempts.end(world, task, _aborted(world, task, reason))
    else:
        suffer(world, task, Setback(Trigger.LOST, world.now, reason, theirs[0].seat.party))


def _seated_at(task: TaskOf, hub: str) -> list[Replica]:
    span = task.job.span
    return [r for r in task.attempt.replicas.values() if r.seated and span.home_of(r.seat.node) == hub]


def _never_started(theirs: list[Replica]) -> bool:
    return bool(theirs) and all(r.started_at is None and r.exit is None and r.after is None for r in theirs)


def _failed_alone(ending: Ending | None) -> bool:
    return bool(ending and ending.next in (Next.FAIL, Next.RETRY) and (ending.follows or ending.reason.code in _LONELY))


def _aborted(world: World, task: TaskOf, cause: Reason) -> Ending:
    reason = cause if cause.code is Code.START_ABORTED else cause.retold("its start was aborted", Code.START_ABORTED)
    task.record(world.now, "goes back to its queue", reason)
    return Ending(Next.REQUEUE, world.now, reason)
