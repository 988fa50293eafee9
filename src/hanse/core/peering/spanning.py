"""The machine's steps for a job that spans hubs, whichever side of it this hub is on."""

from collections.abc import Iterator

from hanse.core import jobs
from hanse.core.peering import allotting, following, gathering, leading, parting
from hanse.core.peering.letters import Gone, Letter, News, Share, public
from hanse.core.scheduling.claims import Admit, Decision, Evict
from hanse.core.state import Job, Placed, Waiting
from hanse.core.world import TaskOf, World, tasks_of
from hanse.model.orders import job_of


def advance(world: World, job: Job) -> None:
    if job.is_copy:
        following.advance(world, job)
        return
    parting.note_departures(world, job)
    jobs.advance(world, job, parting.advance)
    for task in tasks_of(job):
        if not isinstance(task.state.status, Waiting | Placed):
            task.state.gathering = None
        if not world.scheduler.is_waiting(task.claim_id):
            job.span.waits.pop(task.index, None)


def hear(world: World, job: Job, hub: str, letter: Letter) -> None:
    if job.is_copy and isinstance(letter, News | Gone):
        following.hear(world, job, letter)
    elif not job.is_copy and isinstance(letter, Share | Gone):
        leading.hear(world, job, hub, letter)


def letter_for(world: World, job: Job, hub: str) -> Letter:
    return following.share(job) if job.is_copy else leading.news(world, job, hub)


def takes(world: World, task: TaskOf, decision: Decision) -> bool:
    """Deals with a decision of the scheduler's, unless it is about an attempt that this hub leads."""
    if not task.job.is_copy and not (task.state.gathering and isinstance(task.state.status, Waiting)):
        return False
    match decision:
        case Admit() if task.job.is_copy:
            allotting.seated(world, task, decision.seats)
        case Admit():
            gathering.seated(world, task, decision.seats)
        case Evict() if task.job.is_copy:
            allotting.withdraw(world, task, decision.reason)
        case Evict():
            gathering.drop(world, task, task.job.span.here)
    return True


def note_waits(world: World) -> list[Job]:
    """Writes down why this hub's scheduler keeps each claim waiting, for the other hubs. Returns what changed."""
    changed = {}
    for job in world.spanning.values():
        for index in range(len(job.spec.tasks)):
            if world.scheduler.is_waiting(claim_id := f"{job.id}-{index}"):
                reason = public(world.scheduler.standing(claim_id).reason)
                if job.span.waits.get(index) != reason:
                    job.span.waits[index], changed[job.id] = reason, job
    return list(changed.values())


def restore_claim(world: World, task: TaskOf) -> bool:
    """As `takes`, after a restart."""
    span, status = task.job.state.span, task.state.status
    if span is None:
        return False
    if task.job.is_copy:
        allotting.restore(world, task)
        return True
    if task.state.gathering is None:
        return False
    hold = task.state.gathering.holds.get(span.here)
    if hold and isinstance(status, Waiting):
        if hold.seats:
            world.scheduler.restore(task.claim(status.since), hold.seats, status.since)
        else:
            world.scheduler.submit(task.claim(status.since))
    return isinstance(status, Waiting) or not task.seats_here()


def seat_numbers(task: TaskOf) -> list[int]:
    """Those that this hub's scheduler must count."""
    span = task.job.state.span
    if span and task.job.is_copy:
        return (
            [seat.number for seat in allotting.held(allotment)] if (allotment := allotting.allotment_of(task)) else []
        )
    if task.state.placed:
        return [seat.number for seat in task.seats_here()]
    hold = task.state.gathering.holds.get(span.here) if span and task.state.gathering else None
    return [seat.number for seat in hold.seats] if hold else []


def allotted_on(world: World, node: str) -> Iterator[TaskOf]:
    """The tasks of other hubs' that have been given room on this node."""
    for job in list(world.spanning.values()):
        for index, allotment in list(job.span.allotments.items()):
            if node in allotment.hold.routes or node in allotment.nodes:
                yield TaskOf(job, index)


def attempt_on(world: World, node: str, attempt_id: str) -> TaskOf | None:
    if (job := world.spanning.get(job_of(attempt_id))) is None:
        return None
    for index, allotment in job.span.allotments.items():
        if attempt_id == f"{job.id}-{index}-{allotment.attempt}" and node in allotment.nodes:
            return TaskOf(job, index)
    return None


def next_wake(world: World, job: Job, now: float) -> float | None:
    own = following.wakes(world, job) if job.is_copy else (*leading.wakes(world, job), jobs.next_wake(world, job, now))
    return min((time for time in own if time is not None), default=None)
