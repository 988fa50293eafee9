"""The room that a hub gives to a task which another hub leads, and the orders that follow for its own agents.

The leader's state says what it wants. Nothing starts but in a seat that this hub reserved, one replica at a time.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from hanse.core import attempts
from hanse.core.peering import absence, gathering
from hanse.core.peering.gathering import LONGEST_HOLD, SEAT_STRIDE
from hanse.core.state import Grant, Hold, Placed, Replica, Span, Stage, Told, Waiting
from hanse.core.world import TaskOf, World
from hanse.model.nodes import Seat
from hanse.model.orders import Exited, Launch, Prepare, Publish, Refused, Release, Report, Start, Started, Stop
from hanse.model.reasons import Code, Reason

# Replicas that have started everywhere outlive the leader's silence by this many leases, as it may only be restarting.
RUNNING_LEASES = 10


def _span(task: TaskOf) -> Span:
    assert task.job.state.span is not None
    return task.job.state.span


def grant_of(task: TaskOf) -> Grant | None:
    return _span(task).grants.get(task.index)


def advance(world: World, task: TaskOf, bar: Reason | None) -> None:
    """`bar` is why this hub's people or policy let nothing of the job run."""
    span, state, grant = _span(task), task.state, grant_of(task)
    asking = state.gathering and isinstance(state.status, Waiting | Placed)
    asked = state.gathering.holds.get(span.here) if state.gathering and asking else None
    number = state.attempts if state.placed else 0
    if grant and (asked is None or asked.ask != grant.hold.ask or grant.attempt not in (0, number)):
        close(world, task)
        grant = None
    if asked is None:
        return
    if grant is None:
        if not number and (bar or absence.is_silent(world, span.leader)):
            return
        grant = span.grants[task.index] = Grant(Hold(asked.ask), world.now)
        if not number:
            world.scheduler.submit(task.claim(world.now))
    grant.attempt = number
    if reason := bar or _trouble(world, task, grant):
        withdraw(world, task, reason)
    if number:
        _follow(world, task, grant)
    _free_seats(world, task, grant)


def close(world: World, task: TaskOf) -> None:
    span = _span(task)
    if grant := span.grants.pop(task.index, None):
        span.waits.pop(task.index, None)
        world.scheduler.withdraw(task.claim_id)
        for node in grant.nodes:
            world.order(node, Release(f"{task.claim_id}-{grant.attempt}"))


def seated(world: World, task: TaskOf, seats: tuple[Seat, ...]) -> None:
    grant = _span(task).grants[task.index]
    _span(task).waits.pop(task.index, None)
    grant.hold.seats = tuple(replace(seat, number=(seat.party + 1) * SEAT_STRIDE + seat.number) for seat in seats)
    grant.hold.routes, grant.since = gathering.routes_to(world, seats), world.now


def held(grant: Grant) -> tuple[Seat, ...]:
    """As this hub's scheduler numbers them."""
    return tuple(replace(s, number=s.number % SEAT_STRIDE) for s in grant.hold.seats if s.number not in grant.freed)


def withdraw(world: World, task: TaskOf, reason: Reason) -> None:
    """Needs no word from the leader. The seats count until what runs in them has ended."""
    grant = grant_of(task)
    if grant is None or grant.hold.withdrawn:
        return
    grant.hold.withdrawn = reason
    _span(task).waits.pop(task.index, None)
    world.scheduler.leaving(task.claim_id)


def _trouble(world: World, task: TaskOf, grant: Grant) -> Reason | None:
    span, hold = _span(task), grant.hold
    here = absence.domain_at(task.job, span.here)
    if grant.attempt and not all(replica.seat in hold.seats for replica in _own(task)):
        return Reason(Code.NOT_ALLOWED, f"it was placed in room that {here} had not reserved for it", here)
    if lost := next((seat.node for seat in held(grant) if _is_lost(world, seat.node)), None):
        return attempts.lost_reason(lost)
    if not grant.attempt and not gathering.usable(world, hold.seats):
        return Reason(Code.DRAINED, f"a node of {here} was drained", here)
    if not grant.attempt and hold.seats and _hold_ends(world, grant) <= world.now:
        return Reason(Code.START_ABORTED, f"the room that {here} had reserved was not taken up in time", here)
    if (ends := _lease_ends(world, task, grant)) is not None and ends <= world.now:
        silence = absence.fell_silent(world, task.job, span.leader, _leases(task, grant) * world.lease)
        begun = grant.attempt and task.attempt.stage not in (Stage.PREPARING, Stage.LAUNCHING)
        return silence if begun else silence.retold("its start was aborted", Code.START_ABORTED)
    return None


def _is_lost(world: World, node: str) -> bool:
    return node not in world.nodes or world.nodes[node].lost


def _hold_ends(world: World, grant: Grant) -> float:
    return grant.since + (LONGEST_HOLD + 1) * world.lease


def _leases(task: TaskOf, grant: Grant) -> int:
    return RUNNING_LEASES if grant.running and task.attempt.stage is Stage.RUNNING else 1


def _lease_ends(world: World, task: TaskOf, grant: Grant) -> float | None:
    since = world.peers.get(_span(task).leader)
    return None if since is None else since + _leases(task, grant) * world.lease


def wakes(world: World, task: TaskOf) -> Iterator[float | None]:
    if (grant := grant_of(task)) and not grant.hold.withdrawn:
        yield _lease_ends(world, task, grant)
        yield _hold_ends(world, grant) if grant.hold.seats and not grant.attempt else None


def _own(task: TaskOf) -> list[Replica]:
    span = _span(task)
    return [replica for replica in task.attempt.replicas.values() if span.home_of(replica.seat.node) == span.here]


def _key(node: str, kind: type, serial: int = 0) -> str:
    return f"{kind.__name__} {serial} {node}"


def take(world: World, task: TaskOf, node: str, report: Report) -> None:
    """Keeps an agent's latest word of each kind, for the leader."""
    grant = _span(task).grants[task.index]
    key = _key(node, type(report), getattr(report, "serial", 0))
    if isinstance(report, Exited):
        if key in grant.reports:
            return
        if (seat := grant.running.get(report.serial)) and seat.node == node:
            del grant.running[report.serial]
    elif isinstance(report, Started) and key in grant.reports and not report.ready:
        return
    grant.reports[key] = Told(node, report)


def forgotten(world: World, task: TaskOf, node: str) -> None:
    """The node came back without its records."""
    grant = _span(task).grants[task.index]
    reason = Reason(Code.REPLICA_LOST, f"node {node} came back with no record of it", node.partition("/")[0])
    for serial, seat in list(grant.running.items()):
        if seat.node == node and _key(node, Started, serial) in grant.reports:
            take(world, task, node, Exited(task.attempt_id, serial, world.now, None, None, reason))


def drain(world: World, task: TaskOf, node: str, evict: bool) -> None:
    if evict and any(seat.node == node for seat in held(_span(task).grants[task.index])):
        withdraw(world, task, Reason(Code.DRAINED, f"node {node} was drained", node.partition("/")[0]))


def say_again(task: TaskOf, node: str) -> None:
    grant = _span(task).grants[task.index]
    grant.ordered = {key for key in grant.ordered if not key.endswith(f" {node}")}


def _follow(world: World, task: TaskOf, grant: Grant) -> None:
    """Gives each order once, and again only after `say_again`."""
    attempt, span, before = task.attempt, _span(task), grant.ordered
    grant.ordered = set()

    def is_new(node: str, kind: type, serial: int = 0) -> bool:
        grant.ordered.add(key := _key(node, kind, serial))
        for nodes in (grant.nodes, task.job.state.nodes):
            if node not in nodes:
                nodes.append(node)
        return key not in before

    for node in (node for node in attempt.awaited if span.home_of(node) == span.here):
        if attempt.stage is Stage.PUBLISHING and (_is_lost(world, node) or node not in grant.nodes):
            take(world, task, node, Refused(task.attempt_id, attempts.lost_reason(node)))
        elif attempt.stage is Stage.PUBLISHING:
            if is_new(node, Publish):
                world.order(node, Publish(task.attempt_id))
        elif not grant.hold.withdrawn and node in grant.hold.routes and is_new(node, Prepare):
            world.order(node, Prepare(task.work(world)))
    stops: dict[str, list[int]] = defaultdict(list)
    starts: dict[str, list[Start]] = defaultdict(list)
    for serial, node, replica in _unended(task, grant):
        if _is_lost(world, node):
            take(world, task, node, Exited(task.attempt_id, serial, world.now, None, None, attempts.lost_reason(node)))
        elif replica is None:
            stops[node] += [serial] * is_new(node, Stop, serial)
        elif _key(node, Started, serial) not in grant.reports and _sits(grant, replica):
            start = Start(serial, replica.seat.party, replica.index, replica.seat.devices)
            starts[node] += [start] * is_new(node, Launch, serial)
    for node, serials in stops.items():
        if serials:
            world.order(node, Stop(task.attempt_id, tuple(serials), task.spec.grace))
    for node, due in starts.items():
        if due:
            world.order(node, Launch(task.work(world), tuple(due)))
    past = [key for key, told in grant.reports.items() if _is_past(task, grant, told.report)]
    for key in past:
        del grant.reports[key]


def _unended(task: TaskOf, grant: Grant) -> list[tuple[int, str, Replica | None]]:
    """Serial and node of each replica that may run, or whose exit the leader awaits. None: it must stop."""
    attempt = task.attempt
    stopping = grant.hold.withdrawn or (attempt.stage is Stage.STOPPING and attempt.lingers_until is None)
    found: dict[int, tuple[int, str, Replica | None]] = {n: (n, seat.node, None) for n, seat in grant.running.items()}
    for replica in _own(task):
        serial, seat = replica.serial, replica.seat
        ended = not replica.live or _key(seat.node, Exited, serial) in grant.reports
        if not ended and grant.running.get(serial, seat) == seat:
            found[serial] = (serial, seat.node, None if stopping or replica.recalled else replica)
    return list(found.values())


def _sits(grant: Grant, replica: Replica) -> bool:
    """Takes its seat if that is free."""
    seat = replica.seat
    if replica.serial not in grant.running and seat.number not in grant.freed and seat not in grant.running.values():
        grant.running[replica.serial] = seat
    return replica.serial in grant.running


def _is_past(task: TaskOf, grant: Grant, report: Report) -> bool:
    serial = getattr(report, "serial", None)
    return serial is not None and serial not in task.attempt.replicas and serial not in grant.running


def _free_seats(world: World, task: TaskOf, grant: Grant) -> None:
    busy = {seat.number for seat in grant.running.values()}
    if not grant.hold.withdrawn:
        if not grant.attempt:
            return
        busy.update(replica.seat.number for replica in _own(task) if replica.seated)
        if task.attempt.stage is Stage.STOPPING and task.attempt.lingers_until is None:
            world.scheduler.leaving(task.claim_id)
    free = {seat.number for seat in grant.hold.seats} - busy - grant.freed
    grant.freed |= free
    if busy:
        world.scheduler.release(task.claim_id, tuple(number % SEAT_STRIDE for number in sorted(free)))
    else:
        world.scheduler.withdraw(task.claim_id)


def restore(world: World, task: TaskOf) -> None:
    grant = grant_of(task)
    if grant is None:
        return
    if seats := held(grant):
        world.scheduler.restore(task.claim(grant.since), seats, grant.since)
        stopping = grant.attempt and task.attempt.stage is Stage.STOPPING and task.attempt.lingers_until is None
        if grant.hold.withdrawn or stopping:
            world.scheduler.leaving(task.claim_id)
    elif not (grant.hold.seats or grant.hold.withdrawn or grant.attempt):
        world.scheduler.submit(task.claim(grant.since))
