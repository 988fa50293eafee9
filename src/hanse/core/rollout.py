"""Which groups of a service's revisions should run: a rolling update is the move from one job to the next."""

from collections.abc import Iterator

from hanse.core import attempts
from hanse.core.state import BackingOff, Blocked, Ended, Ending, Job, Next, Waiting
from hanse.core.world import ServiceKey, TaskOf, World, tasks_of
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval, Phase

# Between leaving the ingress and SIGTERM, so that requests which have begun can still call the other parties.
DRAIN_SECONDS = 3.0
KEPT_SECONDS = 3600.0  # a revision that was replaced, with its logs


def note(world: World, job: Job) -> None:
    """Call it after each step of a job."""
    if job.spec.service is None or job.is_copy:
        return
    key = ServiceKey.of(job.spec)
    revisions = world.services.setdefault(key, {})
    revisions[job.id] = job
    if job.finished:
        del revisions[job.id]
    if revisions:
        world.unbalanced[key] = None
    else:
        del world.services[key]


def is_ready(task: TaskOf) -> bool:
    """Whether every replica of a group answers."""
    return attempts.is_open(task) and all(r.live and r.ready for r in task.attempt.replicas.values())


def balance(world: World) -> list[Job]:
    """Returns the jobs that it changed."""
    keys, world.unbalanced = world.unbalanced, {}
    changed: dict[str, Job] = {}
    for key in keys:
        revisions = sorted(world.services.get(key, {}).values(), key=lambda job: job.state.number)
        changed |= {job.id: job for job in _balance(world, [job for job in revisions if not job.state.run.halt])}
    return list(changed.values())


def _balance(world: World, revisions: list[Job]) -> Iterator[Job]:
    approved = [job for job in revisions if set(job.state.run.approvals.values()) == {Approval.APPROVED}]
    # A revision that still needs an approval changes nothing for the one that serves.
    for job in revisions[:-1]:
        if job not in approved:
            yield _supersede(world, job, revisions[-1])
    if not approved:
        return
    *older, target = approved
    rollout = target.spec.service
    assert rollout is not None
    new = tasks_of(target)[: rollout.groups]
    old = sorted((task for job in older for task in tasks_of(job) if task.state.on_duty), key=is_ready)
    ready = sum(task.state.on_duty and is_ready(task) for task in new)
    spare = len(old) if rollout.recreate else max(0, len(old) + ready - max(0, len(new) - rollout.unavailable))
    for task in old[:spare]:
        task.state.on_duty, task.state.relieved_at = False, world.now
        yield task.job
    if rollout.recreate and any(state.placed for job in older for state in job.state.tasks):
        return
    room = len(new) + rollout.surge - len(old[spare:]) - sum(task.state.on_duty for task in new)
    for task in [task for task in new if not task.state.on_duty][: max(0, room)]:
        task.state.on_duty, task.state.relieved_at = True, None
        yield target
    # The last that served is kept until its successor is whole, and takes over again if that one is ended.
    fallback = next((job for job in reversed(older) if job.state.run.started_at is not None), None)
    for job in older:
        idle = not any(state.on_duty or state.placed for state in job.state.tasks)
        if idle and (job is not fallback or ready == len(new)):
            yield _supersede(world, job, target)


def _supersede(world: World, job: Job, successor: Job) -> Job:
    reason = Reason(Code.REPLACED, f"replaced by a newer revision, {successor.spec.full_name}")
    job.state.run.halt = Ended(world.now, Phase.CANCELLED, reason)
    return job


def stand_by(world: World, task: TaskOf) -> None:
    """For a group that is off duty."""
    state = task.state
    if isinstance(state.status, Waiting | BackingOff):
        world.scheduler.withdraw(task.claim_id)
        state.status = Blocked()
    elif (at := stops_at(task)) is not None and at <= world.now:
        reason = Reason(Code.REPLACED, "it gives way to a newer revision")
        attempts.end(world, task, Ending(Next.REQUEUE, world.now, reason))


def stops_at(task: TaskOf) -> float | None:
    if task.state.relieved_at is None or not attempts.is_open(task):
        return None
    return task.state.relieved_at + DRAIN_SECONDS * any(replica.ready for replica in task.attempt.replicas.values())


def wait(task: TaskOf) -> Reason | None:
    rollout = task.job.spec.service
    if rollout is None or not task.is_off_duty:
        return None
    if task.index >= rollout.groups:
        return Reason(Code.ROLLOUT, f"service {rollout.name} has been scaled to no replicas")
    turn = "has given way" if task.state.relieved_at else "waits for its turn"
    return Reason(Code.ROLLOUT, f"it {turn} in an update of service {rollout.name}")
