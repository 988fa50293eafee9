"""A job's task graph: which tasks may ask for room, when time is up, and how the run ends."""

from collections.abc import Callable

from hanse.core import attempts, rollout
from hanse.core.peering import absence
from hanse.core.state import BackingOff, Blocked, Ended, Ending, Job, Next, Outcome, Placed, Stage, Succeeded, Waiting
from hanse.core.world import TaskOf, World, record, tasks_of
from hanse.model.orders import Forget, Release
from hanse.model.reasons import ASKED_FOR, Code, Reason
from hanse.model.resources import describe_duration
from hanse.model.views import Approval, Phase


def advance(world: World, job: Job, across_hubs: Callable[[World, TaskOf], None] | None = None) -> None:
    """Takes every step that the job's state and the time allow. Repeating it changes nothing."""
    run, tasks = job.state.run, tasks_of(job)
    while run.outcome is None:
        before = [run.halt, run.hold, *(task.state.status for task in tasks)]
        for task in tasks:
            if run.halt or run.hold:
                _stand_down(world, task)
            elif task.is_off_duty:
                rollout.stand_by(world, task)
            _keep_time(world, task)
            if across_hubs and task.spans:
                across_hubs(world, task)
            elif isinstance(task.state.status, Placed):
                attempts.advance(world, task)
        _spread_failures(world, job, tasks)
        if not run.halt and not run.hold:
            _queue_ready(world, job, tasks)
        if all(task.state.outcome for task in tasks):
            _finish(world, job, tasks)
        elif before == [run.halt, run.hold, *(task.state.status for task in tasks)]:
            return


def is_approved(job: Job) -> bool:
    return all(approval is Approval.APPROVED for approval in job.state.run.approvals.values())


def _stand_down(world: World, task: TaskOf) -> None:
    run, state = task.job.state.run, task.state
    reason = _why_halted(task, run.halt) if run.halt else run.hold
    assert reason is not None
    if isinstance(state.status, Placed):
        attempts.end(world, task, Ending(Next.REQUEUE, world.now, reason))
    elif state.outcome is None:
        if isinstance(state.status, Waiting):
            world.scheduler.withdraw(task.claim_id)
        state.status, state.timed_from = Blocked(), None
        if run.halt:
            attempt = state.attempt if state.started_at is not None else None
            phase = Phase.FAILED if attempt and run.halt.phase is Phase.FAILED else Phase.CANCELLED
            attempts.finish(task, Ended(max(run.halt.at, attempt.last_exit if attempt else 0), phase, reason))


def _why_halted(task: TaskOf, halt: Ended) -> Reason:
    if halt.reason.code in ASKED_FOR:
        return halt.reason
    failed = _first_failure(tasks_of(task.job))
    if failed is None:  # a site refused it
        return halt.reason
    if task.state.started_at is None:
        return Reason(Code.DEPENDENCY_FAILED, f"not started because task {failed[0].spec.name} failed")
    return Reason(Code.PEER_FAILED, f"stopped because task {failed[0].spec.name} failed")


def _keep_time(world: World, task: TaskOf) -> None:
    status = task.state.status
    if (deadline := _deadline(task)) is not None and deadline <= world.now:
        if isinstance(status, Placed):
            attempts.end(world, task, Ending(Next.FAIL, deadline, attempts.deadline_reason(task)))
        else:
            reason = attempts.deadline_reason(task)
            if isinstance(status, Waiting | BackingOff) and status.after:
                reason = status.after.retold(f"{reason.message} before it could try again", reason.code)
            _give_up(world, task, Ended(deadline, Phase.FAILED, reason))
    elif isinstance(status, BackingOff) and status.until <= world.now:
        attempts.queue(world, task, status.after)


def time_out(world: World, job: Job) -> None:
    """Fails tasks that waited too long. It runs after the scheduler, which may have had room for them."""
    for task in tasks_of(job):
        if (limit := _start_limit(world, task)) is not None and limit <= world.now:
            held = task.attempt.held if task.state.placed else None
            wait = held or absence.room_wait(world, task) or world.scheduler.standing(task.claim_id).reason
            lead = f"it did not start within {describe_duration(task.spec.start_timeout or 0)}"
            reason = wait.retold(lead, Code.START_TIMEOUT)
            if held:
                attempts.end(world, task, Ending(Next.FAIL, world.now, reason))
            else:
                _give_up(world, task, Ended(world.now, Phase.FAILED, reason))


def _give_up(world: World, task: TaskOf, outcome: Ended) -> None:
    if isinstance(task.state.status, Waiting):
        world.scheduler.withdraw(task.claim_id)
    attempts.finish(task, outcome)


def _deadline(task: TaskOf) -> float | None:
    state = task.state
    if task.spec.deadline is None or state.timed_from is None:
        return None
    counts = attempts.is_open(task) or isinstance(state.status, Waiting | BackingOff)
    return state.timed_from + task.spec.deadline if counts else None


def _start_limit(world: World, task: TaskOf) -> float | None:
    status = task.state.status
    if task.spec.start_timeout is None:
        return None
    if isinstance(status, Waiting):
        return max(status.since + task.spec.start_timeout, world.roll_call_ends)
    attempt = task.state.placed
    if attempt and attempt.stage is Stage.LAUNCHING and attempt.held and attempt.held.code is not Code.STARTING:
        return max(attempt.admitted_at + task.spec.start_timeout, world.roll_call_ends)
    return None


def next_wake(world: World, job: Job, now: float) -> float | None:
    times: list[float | None] = []
    for task in tasks_of(job):
        times += (_deadline(task), _start_limit(world, task), rollout.stops_at(task))
        if isinstance(task.state.status, BackingOff):
            times.append(task.state.status.until)
        elif task.state.placed and task.attempt.lingers_until is not None:
            times.append(task.attempt.lingers_until)
        elif task.state.setbacks and attempts.is_open(task):
            times += (r.not_before for r in task.attempt.replicas.values() if not r.launched and r.not_before > now)
    return min((time for time in times if time is not None), default=None)


def _first_failure(tasks: list[TaskOf]) -> tuple[TaskOf, Ended] | None:
    failures = [
        (task, status)
        for task in tasks
        if isinstance(status := task.state.status, Ended)
        and not task.spec.tolerable
        and status.phase is Phase.FAILED
        and status.reason.code is not Code.PEER_FAILED
    ]
    return min(failures, key=lambda failure: _failed_at(*failure), default=None)


def _failed_at(task: TaskOf, outcome: Ended) -> float:
    """A task ends only when its last replica has, which can be a whole grace period after its cause."""
    ending = task.state.attempt.ending if task.state.attempt else None
    return ending.at if ending and ending.reason == outcome.reason else outcome.at


def _spread_failures(world: World, job: Job, tasks: list[TaskOf]) -> None:
    ended = {task.spec.name for task in tasks if isinstance(task.state.status, Ended)}
    if not ended or job.state.run.halt:
        return
    if job.spec.fail_fast and (failed := _first_failure(tasks)):
        job.state.run.halt = Ended(world.now if _any_placed(tasks) else failed[1].at, Phase.FAILED, failed[1].reason)
        return
    for task in tasks:
        if task.state.outcome is None and (name := next((n for n in task.spec.after if n in ended), None)):
            at = max(other.state.outcome.at for other in tasks if other.spec.name == name and other.state.outcome)
            reason = Reason(Code.DEPENDENCY_FAILED, f"not started because task {name} did not succeed")
            attempts.finish(task, Ended(at, Phase.CANCELLED, reason))


def _any_placed(tasks: list[TaskOf]) -> bool:
    return any(isinstance(task.state.status, Placed) for task in tasks)


def unfinished_dependencies(task: TaskOf) -> list[str]:
    if not task.spec.after:
        return []
    job = task.job
    done = {s.name for s, t in zip(job.spec.tasks, job.state.tasks, strict=True) if isinstance(t.status, Succeeded)}
    return [name for name in task.spec.after if name not in done]


def _queue_ready(world: World, job: Job, tasks: list[TaskOf]) -> None:
    blocked = [task for task in tasks if isinstance(task.state.status, Blocked)]
    if not blocked or not is_approved(job):
        return
    active = sum(isinstance(task.state.status, Waiting | BackingOff | Placed) for task in tasks)
    room = (job.spec.max_parallelism or len(tasks)) - active
    if room > 0:
        ready = [task for task in blocked if not unfinished_dependencies(task) and not task.is_off_duty]
        for task in sorted(ready, key=lambda task: -task.spec.priority)[:room]:
            attempts.queue(world, task)


def _finish(world: World, job: Job, tasks: list[TaskOf]) -> None:
    run = job.state.run
    # Even if the clock was set back meanwhile, it does not end before it began.
    at = max(run.opened_at, run.started_at or 0, *(task.state.outcome.at for task in tasks if task.state.outcome))
    failed = _first_failure(tasks)
    cut_short = run.halt and any(
        isinstance(task.state.status, Ended) and task.state.status.reason == run.halt.reason for task in tasks
    )
    outcome: Outcome
    if run.halt and cut_short and (run.halt.reason.code in ASKED_FOR or not failed):
        outcome = Ended(at, run.halt.phase, run.halt.reason)
    elif failed:  # also when it had failed by itself before it was told to stop
        outcome = Ended(at, Phase.FAILED, failed[1].reason)
    else:
        outcome = Succeeded(at)
    run.outcome, run.hold, run.halt = outcome, None, None
    ttl = job.spec.ttl
    if isinstance(outcome, Succeeded):
        record(job, at, "succeeded")
        ttl = ttl if job.spec.ttl_on_success is None else job.spec.ttl_on_success
    else:
        record(job, at, outcome.phase.lower(), outcome.reason)
        ttl = rollout.KEPT_SECONDS if outcome.reason.code is Code.REPLACED else ttl
    if job.state.deleted_at is None:
        job.state.expires_at = min(at, world.now) + (world.default_ttl if ttl is None else ttl)
    else:
        forget(world, job)


def abandon(world: World, job: Job, reason: Reason | None = None) -> None:
    """Ends it at once, by as few steps as can be. Releasing an attempt kills its replicas."""
    message = "hanse failed on this job again and again, and gave it up so that other jobs can go on"
    advice = "report this with the hub's log; restarting the job may work"
    reason = reason or Reason(Code.INTERNAL, message, next=advice)
    outcome, tasks = Ended(world.now, Phase.FAILED, reason), tasks_of(job)
    for task in tasks:
        world.scheduler.withdraw(task.claim_id)
        for node in task.attempt.nodes if task.state.placed else ():
            world.order(node, Release(task.attempt_id))
        if task.state.outcome is None:
            task.state.status, task.state.attempt, task.state.gathering = outcome, None, None
    job.state.run.halt = outcome
    _finish(world, job, tasks)


def forget(world: World, job: Job) -> None:
    job.state.expires_at = None
    for node in job.state.nodes:
        world.order(node, Forget((job.id,)))
