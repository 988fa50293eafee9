"""How a job stands with the other hubs in it, in words."""

from collections.abc import Iterator

from hanse.core.state import Job
from hanse.core.world import TaskOf, World
from hanse.model.reasons import Code, Reason
from hanse.model.resources import describe_duration


def lost_at(world: World, hub: str) -> float | None:
    """When its silence will have lasted a whole lease. None while it is linked, or once it has been removed."""
    since = world.peers.get(hub)
    return None if since is None else since + world.lease


def is_lost(world: World, hub: str) -> bool:
    return (at := lost_at(world, hub)) is not None and at <= world.now


def is_silent(world: World, hub: str) -> bool:
    return world.peers.get(hub) is not None


def domain_at(job: Job, hub: str) -> str:
    """One of the job's domains, by which its users know that hub."""
    return next(domain for domain, home in job.span.homes.items() if home == hub)


def unreachable(job: Job, hub: str, consequence: str) -> Reason:
    here, there = domain_at(job, job.span.here), domain_at(job, hub)
    message = f"the hub of {here} has no link to the hub of {there}, {consequence}"
    return Reason(Code.PEER_UNREACHABLE, message, there, "mend the link; `hanse peer list` says what is wrong with it")


def fell_silent(job: Job, hub: str, seconds: float) -> Reason:
    here, there = domain_at(job, job.span.here), domain_at(job, hub)
    message = f"the hub of {here} heard nothing from the hub of {there} for {describe_duration(seconds)}"
    return Reason(Code.PEER_UNREACHABLE, message, there, "mend the link between the hubs")


def removed(job: Job, hub: str) -> Reason:
    here, there = domain_at(job, job.span.here), domain_at(job, hub)
    message = f"the hubs of {here} and {there} are no longer peers"
    return Reason(Code.PEER_REMOVED, message, there, "peer them again, then submit the job again")


def room_wait(world: World, task: TaskOf) -> Reason | None:
    """Why a task waits, where this hub's own scheduler is not what keeps it."""
    job, span, gathering = task.job, task.job.state.span, task.state.gathering
    if span is None:
        return None
    if not span.leads:
        return span.told.get(task.index)
    if gathering is None:
        return None
    hubs = task.hubs()
    if silent := next((hub for hub in hubs if is_silent(world, hub)), None):
        return unreachable(job, silent, "so no room is reserved for it")
    for hub, hold in sorted(gathering.holds.items()):
        if not hold.seats:
            domain = domain_at(job, hub)
            asked = Reason(Code.STARTING, f"it has asked the hub of {domain} for room", domain)
            return (span.waits.get(task.index) if hub == span.here else hold.wait) or asked
    return None


def doubts(world: World, job: Job) -> Iterator[Reason]:
    """What this hub cannot know, and what the leader has yet to hear."""
    span = job.state.span
    if span is None:
        return
    for wish in span.wishes:
        leader = domain_at(job, span.leader)
        yield Reason(Code.NOTE, f"{wish.by} has asked to {wish.verb} it, and the hub of {leader} has yet to hear that")
    for hub in () if job.finished else span.correspondents:
        if is_silent(world, hub):
            yield unreachable(job, hub, "so this is the last that was heard")
