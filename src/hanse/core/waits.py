"""A job's phase, and why it or one of its tasks is waiting. Both are derived, never stored."""

from msgspec.structs import replace

from hanse.core import attempts, jobs, rollout, seating
from hanse.core.peering import absence
from hanse.core.scheduling.claims import Standing
from hanse.core.state import Attempt, BackingOff, Blocked, Ended, Job, Placed, Stage, Succeeded, Waiting
from hanse.core.world import TaskOf, World, tasks_of
from hanse.model.nodes import domain_of
from hanse.model.reasons import Code, Reason
from hanse.model.resources import describe_duration
from hanse.model.views import Approval, Phase


def phase_of(job: Job) -> Phase:
    run = job.state.run
    if run.outcome:
        return Phase.SUCCEEDED if isinstance(run.outcome, Succeeded) else run.outcome.phase
    phases = {attempt_phase(attempt) for task in job.state.tasks if (attempt := task.placed)}
    for phase in (Phase.RUNNING, Phase.STARTING, Phase.QUEUED):
        if phase in phases:
            return phase
    if run.hold:
        return Phase.SUSPENDED
    return Phase.QUEUED if jobs.is_approved(job) else Phase.AWAITING_APPROVAL


def attempt_phase(attempt: Attempt) -> Phase:
    match attempt.stage:
        case Stage.PREPARING:
            return Phase.STARTING
        case Stage.LAUNCHING | Stage.RUNNING if not any(replica.live for replica in attempt.replicas.values()):
            return Phase.QUEUED  # in back-off
        case Stage.LAUNCHING:
            held = attempt.held if attempt.started_at is None else None
            return Phase.QUEUED if held and held.code is not Code.STARTING else Phase.STARTING
        case Stage.RUNNING:
            return Phase.RUNNING
        case Stage.STOPPING | Stage.PUBLISHING | Stage.OVER:
            return Phase.STARTING if attempt.started_at is None else Phase.RUNNING


def task_phase(task: TaskOf) -> Phase:
    match status := task.state.status:
        case Succeeded():
            return Phase.SUCCEEDED
        case Ended():
            return status.phase
        case Placed():
            return attempt_phase(task.attempt)
        case Blocked() if task.job.state.run.hold:
            return Phase.SUSPENDED
        case Blocked() | Waiting() | BackingOff():
            return Phase.QUEUED if jobs.is_approved(task.job) else Phase.AWAITING_APPROVAL


def wait_of(world: World, job: Job) -> Reason | None:
    """None if it is running or has finished."""
    task = foremost_task(job)
    return None if task is None else task_wait(world, task)


def foremost_task(job: Job) -> TaskOf | None:
    """The task whose wait explains the job's: the one that is furthest along."""
    if job.finished or phase_of(job) is Phase.RUNNING:
        return None
    ranks: dict[object, int] = {Placed: 0, Waiting: 1, BackingOff: 2, Blocked: 3}
    unfinished = [task for task in tasks_of(job) if task.state.outcome is None]
    return min(unfinished, key=lambda task: (ranks[type(task.state.status)], task_phase(task) is not Phase.STARTING))


def task_wait(world: World, task: TaskOf) -> Reason | None:
    match status := task.state.status:
        case Succeeded() | Ended():
            return None
        case Placed():
            return _attempt_wait(world, task)
        case BackingOff():
            return _back_off(task, status.after)
        case Waiting():
            if place := standing(world, task):
                return place.reason
            if elsewhere := absence.room_wait(world, task):
                return elsewhere
            return Reason(Code.BEHIND, f"it waits for room in queue {task.spec.parties[0].queue}")
        case Blocked():
            return (
                task.job.state.run.hold or _undelivered(world, task.job) or approval_wait(task.job) or _graph_wait(task)
            )


def standing(world: World, task: TaskOf) -> Standing | None:
    """None also for an earlier state of the job, which the scheduler knows nothing of."""
    return world.scheduler.standing(task.claim_id) if world.scheduler.is_waiting(task.claim_id) else None


def _undelivered(world: World, job: Job) -> Reason | None:
    span = job.state.span
    for domain, approval in job.state.run.approvals.items() if span and span.leads else ():
        if span and approval is Approval.UNDELIVERED and absence.is_silent(world, span.homes[domain]):
            return replace(
                absence.unreachable(job, span.homes[domain], "so it has not been delivered"), code=Code.NOT_DELIVERED
            )
    return None


def _back_off(task: TaskOf, failure: Reason) -> Reason:
    count = f"retry {task.state.retries} of {task.spec.retries}" if task.state.retries else "a restart"
    count = f"restart {task.state.retries}" if task.spec.serves else count
    where = f" at {failure.party}" if failure.party else ""
    pause = describe_duration(attempts.back_off(task))
    return failure.retold(f"it waits {pause} before {count}, after a failure{where}", Code.BACK_OFF)


def replica_back_off(task: TaskOf) -> Reason | None:
    """For the replica of a live attempt that is the last to start again."""
    resting = [r for r in task.attempt.replicas.values() if r.after and not r.launched]
    latest = max(resting, key=lambda replica: replica.not_before, default=None)
    return _back_off(task, latest.after) if latest and latest.after else None


def _attempt_wait(world: World, task: TaskOf) -> Reason | None:
    attempt = task.attempt
    replicas = attempt.replicas.values()
    match attempt_phase(attempt):
        case Phase.QUEUED:
            return attempt.held or replica_back_off(task)
        case Phase.STARTING if attempt.held and not attempt.ending:
            return attempt.held
        case Phase.STARTING:
            unstarted = (replica.seat.node for replica in replicas if replica.live and replica.started_at is None)
            nodes = attempt.awaited or list(unstarted) or attempt.nodes
            node = next((node for node in nodes if node in world.silent), nodes[0])
            doing = "stop" if attempt.ending else "prepare" if attempt.awaited else "start"
            silent = ", which has no link to the hub," * (node in world.silent)
            return Reason(Code.STARTING, f"it waits for node {node}{silent} to {doing} it", domain_of(node))
        case _:
            return None


def role_waits(task: TaskOf) -> list[Reason]:
    """For the roles of a running task that have not been started."""
    unlaunched = {replica.seat.party for replica in task.attempt.replicas.values() if not replica.launched}
    return [
        Reason(Code.DEPENDENCY, f"{task.name_of(party)} waits until {_listed(roles)} ready")
        for party in sorted(unlaunched)
        if (roles := seating.awaited_roles(task, party))
    ]


def approval_wait(job: Job) -> Reason | None:
    approvals = job.state.run.approvals
    pending = [domain for domain in approvals if approvals[domain] is Approval.PENDING]
    unreached = [domain for domain in approvals if approvals[domain] is Approval.UNDELIVERED]
    unanswered = f"{_listed(pending, 'has', 'have')} not approved it" if pending else ""
    if unreached:
        message = f"it has not been delivered to {_and(unreached)}, whose site does not answer the hub"
        next = f"start the site of {unreached[0]} or mend its link; the job is then delivered by itself"
        if unreached[0] != (opener := job.state.run.opened_by):
            next += (
                f". If it is linked, it may be waiting for the signature of {opener}: try `hanse doctor {opener}` there"
            )
        return Reason(Code.NOT_DELIVERED, "; ".join(filter(None, (message, unanswered))), unreached[0], next)
    if pending:
        next = f"hanse approve {job.spec.full_name} --domain {pending[0]}"
        return Reason(Code.NOT_APPROVED, unanswered, pending[0], next)
    return None


def _graph_wait(task: TaskOf) -> Reason:
    if turn := rollout.wait(task):
        return turn
    if names := jobs.unfinished_dependencies(task):
        return Reason(
            Code.DEPENDENCY, f"it depends on {_and(names)}, which {'have' if names[1:] else 'has'} not finished"
        )
    most = task.job.spec.max_parallelism
    return Reason(Code.PARALLELISM, f"its job runs at most {most} task{'s' * (most != 1)} at once")


def _and(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]


def _listed(names: list[str], one: str = "is", several: str = "are") -> str:
    return f"{_and(names)} {several if names[1:] else one}"
