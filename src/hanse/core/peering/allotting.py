"""The room that a hub gives to a task which another hub leads, and the orders that follow for its own agents.

The leader's state says what it wants. Nothing starts but in a seat that this hub reserved, one replica at a time.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from hanse.core import attempts
from hanse.core.peering import absence, gathering
from hanse.core.peering.gathering import LONGEST_HOLD, SEAT_STRIDE
from hanse.core.state import Allotment, Hold, Placed, Replica, Stage, Told, Waiting
from hanse.core.world import TaskOf, World
from hanse.model.nodes import Seat
from hanse.model.orders import Exited, Launch, Prepare, Publish, Refused, Release, Report, Start, Started, Stop
from hanse.model.reasons import Code, Reason

# Replicas that have started everywhere outlive the leader's silence by this many leases, as it may only be restarting.
RUNNING_LEASES = 10


def allotment_of(task: TaskOf) -> Allotment | None:
    return task.job.span.allotments.get(task.index)


def advance(world: World, task: TaskOf, bar: Reason | None) -> None:
    """`bar` is why this hub's people or policy let nothing of the job run."""
    span, state, allotment = task.job.span, task.state, allotment_of(task)
    asking = state.gathering and isinstance(state.status, Waiting | Placed)
    asked = state.gathering.holds.get(span.here) if state.gathering and asking else None
    number = state.attempts if state.placed else 0
    if allotment and (asked is None or asked.ask != allotment.hold.ask or allotment.attempt not in (0, number)):
        close(world, task)
        allotment = None
    if asked is None:
        return
    if allotment is None:
        if not number and (bar or absence.is_silent(world, span.leader)):
            return
        allotment = span.allotments[task.index] = Allotment(Hold(asked.ask), world.now)
        if not number:
            world.scheduler.submit(task.claim(world.now))
    allotment.attempt = number
    if reason := bar or _trouble(world, task, allotment):
        withdraw(world, task, reason)
    if number:
        _follow(world, task, allotment)
    _free_seats(world, task, allotment)


def close(world: World, task: TaskOf) -> None:
    span = task.job.span
    if allotment := span.allotments.pop(task.index, None):
        span.waits.pop(task.index, None)
        world.scheduler.withdraw(task.claim_id)
        for node in allotment.nodes:
            world.order(node, Release(f"{task.claim_id}-{allotment.attempt}"))


def seated(world: World, task: TaskOf, seats: tuple[Seat, ...]) -> None:
    allotment = task.job.span.allotments[task.index]
    task.job.span.waits.pop(task.index, None)
    allotment.hold.seats = tuple(replace(seat, number=(seat.party + 1) * SEAT_STRIDE + seat.number) for seat in seats)
    allotment.hold.routes, allotment.since = gathering.routes_to(world, seats), world.now


def held(allotment: Allotment) -> tuple[Seat, ...]:
    """As this hub's scheduler numbers them."""
    return tuple(
        replace(s, number=s.number % SEAT_STRIDE) for s in allotment.hold.seats if s.number not in allotment.freed
    )


def withdraw(world: World, task: TaskOf, reason: Reason) -> None:
    """Needs no word from the leader. The seats count until what runs in them has ended."""
    allotment = allotment_of(task)
    if allotment is None or allotment.hold.withdrawn:
        return
    allotment.hold.withdrawn = reason
    task.job.span.waits.pop(task.index, None)
    world.scheduler.leaving(task.claim_id)


def _trouble(world: World, task: TaskOf, allotment: Allotment) -> Reason | None:
    span, hold = task.job.span, allotment.hold
    here = absence.domain_at(task.job, span.here)
    if allotment.attempt and not all(replica.seat in hold.seats for replica in _own(task)):
        return Reason(Code.NOT_ALLOWED, f"it was placed in room that {here} had not reserved for it", here)
    if lost := next((seat.node for seat in held(allotment) if _is_lost(world, seat.node)), None):
        return attempts.lost_reason(lost)
    if not allotment.attempt and not gathering.usable(world, hold.seats):
        return Reason(Code.DRAINED, f"a node of {here} was drained", here)
    if not allotment.attempt and hold.seats and _hold_ends(world, allotment) <= world.now:
        return Reason(Code.START_ABORTED, f"the room that {here} had reserved was not taken up in time", here)
    if (ends := _lease_ends(world, task, allotment)) is not None and ends <= world.now:
        silence = absence.fell_silent(task.job, span.leader, _leases(task, allotment) * world.lease)
        begun = allotment.attempt and task.attempt.stage not in (Stage.PREPARING, Stage.LAUNCHING)
        return silence if begun else silence.retold("its start was aborted", Code.START_ABORTED)
    return None


def _is_lost(world: World, node: str) -> bool:
    return node not in world.nodes or world.nodes[node].lost


def _hold_ends(world: World, allotment: Allotment) -> float:
    return allotment.since + (LONGEST_HOLD + 1) * world.lease


def _leases(task: TaskOf, allotment: Allotment) -> int:
    return RUNNING_LEASES if allotment.running and task.attempt.stage is Stage.RUNNING else 1


def _lease_ends(world: World, task: TaskOf, allotment: Allotment) -> float | None:
    since = world.peers.get(task.job.span.leader)
    return None if since is None else since + _leases(task, allotment) * world.lease


def wakes(world: World, task: TaskOf) -> Iterator[float | None]:
    if (allotment := allotment_of(task)) and not allotment.hold.withdrawn:
        yield _lease_ends(world, task, allotment)
        yield _hold_ends(world, allotment) if allotment.hold.seats and not allotment.attempt else None


def _own(task: TaskOf) -> list[Replica]:
    span = task.job.span
    return [replica for replica in task.attempt.replicas.values() if span.home_of(replica.seat.node) == span.here]


def _key(node: str, kind: type, serial: int = 0) -> str:
    return f"{kind.__name__} {serial} {node}"


def take(world: World, task: TaskOf, node: str, report: Report) -> None:
    """Keeps an agent's latest word of each kind, for the leader."""
    allotment = task.job.span.allotments[task.index]
    key = _key(node, type(report), getattr(report, "serial", 0))
    if isinstance(report, Exited):
        if key in allotment.reports:
            return
        if (seat := allotment.running.get(report.serial)) and seat.node == node:
            del allotment.running[report.serial]
    elif isinstance(report, Started) and key in allotment.reports and not report.ready:
        return
    allotment.reports[key] = Told(node, report)


def forgotten(world: World, task: TaskOf, node: str) -> None:
    """The node came back without its records."""
    allotment = task.job.span.allotments[task.index]
    reason = attempts.forgotten_reason(node)
    for serial, seat in list(allotment.running.items()):
        if seat.node == node and _key(node, Started, serial) in allotment.reports:
            take(world, task, node, Exited(task.attempt_id, serial, world.now, None, None, reason))


def drain(world: World, task: TaskOf, node: str, evict: bool) -> None:
    if evict and any(seat.node == node for seat in held(task.job.span.allotments[task.index])):
        withdraw(world, task, attempts.drained_reason(node))


def say_again(task: TaskOf, node: str) -> None:
    allotment = task.job.span.allotments[task.index]
    allotment.ordered = {key for key in allotment.ordered if not key.endswith(f" {node}")}


def _follow(world: World, task: TaskOf, allotment: Allotment) -> None:
    """Gives each order once, and again only after `say_again`."""
    attempt, span, before = task.attempt, task.job.span, allotment.ordered
    allotment.ordered = set()

    def is_new(node: str, kind: type, serial: int = 0) -> bool:
        allotment.ordered.add(key := _key(node, kind, serial))
        for nodes in (allotment.nodes, task.job.state.nodes):
            if node not in nodes:
                nodes.append(node)
        return key not in before

    for node in (node for node in attempt.awaited if span.home_of(node) == span.here):
        if attempt.stage is Stage.PUBLISHING and (_is_lost(world, node) or node not in allotment.nodes):
            take(world, task, node, Refused(task.attempt_id, attempts.lost_reason(node)))
        elif attempt.stage is Stage.PUBLISHING:
            if is_new(node, Publish):
                world.order(node, Publish(task.attempt_id))
        elif not allotment.hold.withdrawn and node in allotment.hold.routes and is_new(node, Prepare):
            world.order(node, Prepare(task.work(world)))
    stops: dict[str, list[int]] = defaultdict(list)
    starts: dict[str, list[Start]] = defaultdict(list)
    for serial, node, replica in _unended(task, allotment):
        if _is_lost(world, node):
            take(world, task, node, Exited(task.attempt_id, serial, world.now, None, None, attempts.lost_reason(node)))
        elif replica is None:
            stops[node] += [serial] * is_new(node, Stop, serial)
        elif _key(node, Started, serial) not in allotment.reports and _sits(allotment, replica):
            start = Start(serial, replica.seat.party, replica.index, replica.seat.devices)
            starts[node] += [start] * is_new(node, Launch, serial)
    for node, serials in stops.items():
        if serials:
            world.order(node, Stop(task.attempt_id, tuple(serials), task.spec.grace))
    for node, due in starts.items():
        if due:
            world.order(node, Launch(task.work(world), tuple(due)))
    past = [key for key, told in allotment.reports.items() if _is_past(task, allotment, told.report)]
    for key in past:
        del allotment.reports[key]


def _unended(task: TaskOf, allotment: Allotment) -> list[tuple[int, str, Replica | None]]:
    """Serial and node of each replica that may run, or whose exit the leader awaits. None: it must stop."""
    attempt = task.attempt
    stopping = allotment.hold.withdrawn or attempt.stopping
    found: dict[int, tuple[int, str, Replica | None]] = {
        n: (n, seat.node, None) for n, seat in allotment.running.items()
    }
    for replica in _own(task):
        serial, seat = replica.serial, replica.seat
        ended = not replica.live or _key(seat.node, Exited, serial) in allotment.reports
        if not ended and allotment.running.get(serial, seat) == seat:
            found[serial] = (serial, seat.node, None if stopping or replica.recalled else replica)
    return list(found.values())


def _sits(allotment: Allotment, replica: Replica) -> bool:
    """Takes its seat if that is free."""
    seat = replica.seat
    if (
        replica.serial not in allotment.running
        and seat.number not in allotment.freed
        and seat not in allotment.running.values()
    ):
        allotment.running[replica.serial] = seat
    return replica.serial in allotment.running


def _is_past(task: TaskOf, allotment: Allotment, report: Report) -> bool:
    serial = getattr(report, "serial", None)
    return serial is not None and serial not in task.attempt.replicas and serial not in allotment.running


def _free_seats(world: World, task: TaskOf, allotment: Allotment) -> None:
    busy = {seat.number for seat in allotment.running.values()}
    if not allotment.hold.withdrawn:
        if not allotment.attempt:
            return
        busy.update(replica.seat.number for replica in _own(task) if replica.seated)
        if task.attempt.stopping:
            world.scheduler.leaving(task.claim_id)
    free = {seat.number for seat in allotment.hold.seats} - busy - allotment.freed
    allotment.freed |= free
    if busy:
        world.scheduler.release(task.claim_id, tuple(number % SEAT_STRIDE for number in sorted(free)))
    else:
        world.scheduler.withdraw(task.claim_id)


def restore(world: World, task: TaskOf) -> None:
    allotment = allotment_of(task)
    if allotment is None:
        return
    if seats := held(allotment):
        world.scheduler.restore(task.claim(allotment.since), seats, allotment.since)
        stopping = allotment.attempt and task.attempt.stopping
        if allotment.hold.withdrawn or stopping:
            world.scheduler.leaving(task.claim_id)
    elif not (allotment.hold.seats or allotment.hold.withdrawn or allotment.attempt):
        world.scheduler.submit(task.claim(allotment.since))
