"""How the leader gathers room for a task at several hubs.

It asks them one by one, in the order of their names, and never waits at one hub while it holds room at a later one.
So no two tasks wait for each other. The order is of hubs, not of domains, since a hub gives room in all its domains at
once, and the names of two hubs' domains may interleave.

Room that waits for another hub is held under a lease. When that lapses, only the claim at the hub that was in the way
is kept, and the others are asked again once that hub has room.
"""

from collections import Counter

from hanse.core import attempts
from hanse.core.peering import absence
from hanse.core.state import Gathering, Hold, Span
from hanse.core.world import TaskOf, World
from hanse.model.nodes import Seat
from hanse.model.orders import Route
from hanse.model.reasons import Code

LONGEST_HOLD = 16  # leases. Each lapse doubles the next hold, so that two busy hubs are in the end both had
SEAT_STRIDE = 2**20  # another hub numbers a party's seats from (party + 1) times this
# No amount of waiting helps these, so no other hub's room is kept idle for them.
_HOPELESS = frozenset({Code.NO_AGENT, Code.NO_MATCHING_NODE, Code.NEVER_FITS, Code.QUEUE_HELD, Code.QUEUE_UNUSABLE})


def advance(world: World, task: TaskOf) -> None:
    span, gathering = _of(task)
    holds, hubs = gathering.holds, task.hubs()
    for hub, hold in list(holds.items()):
        unfit = hub == span.here and not usable(world, hold.seats)
        if hold.withdrawn or unfit or absence.is_lost(world, hub):
            drop(world, task, hub)
    lapsed = gathering.lapses_at is not None and gathering.lapses_at <= world.now
    linked = not any(absence.is_silent(world, hub) for hub in hubs)
    missing = next((hub for hub in hubs if hub not in holds or not holds[hub].seats), None)
    if missing is None and linked:
        gathering.lapses_at = None
        attempts.admit(world, task, tuple(seat for hub in hubs for seat in holds[hub].seats))
        return
    if gathering.parked not in holds or holds[gathering.parked].seats:
        gathering.parked = ""
    wait = None
    if missing in holds:
        wait = span.waits.get(task.index) if missing == span.here else holds[missing].wait
    if lapsed or (wait and wait.code in _HOPELESS) or any(absence.is_lost(world, hub) for hub in hubs):
        gathering.lapses += lapsed
        gathering.parked = gathering.parked or (missing if missing in holds else "") or ""
        for hub in [hub for hub in holds if hub != gathering.parked]:
            drop(world, task, hub)
    elif wait:
        for hub in [hub for hub in holds if missing and hub > missing]:
            drop(world, task, hub)
    elif missing and missing not in holds and linked and not gathering.parked:
        _ask(world, task, missing)
    if not any(hold.seats for hold in holds.values()):
        gathering.lapses_at = None
    elif gathering.lapses_at is None:
        gathering.lapses_at = world.now + world.lease * min(2 ** min(gathering.lapses, 30), LONGEST_HOLD)
    if lapsed and not holds:
        advance(world, task)


def _of(task: TaskOf) -> tuple[Span, Gathering]:
    assert task.state.gathering is not None
    return task.job.span, task.state.gathering


def _ask(world: World, task: TaskOf, hub: str) -> None:
    span, gathering = _of(task)
    span.count += 1
    gathering.holds[hub] = Hold(span.count)
    if hub == span.here:
        world.scheduler.submit(task.claim(world.now))


def drop(world: World, task: TaskOf, hub: str) -> None:
    span, gathering = _of(task)
    del gathering.holds[hub]
    if hub == span.here:
        world.scheduler.withdraw(task.claim_id)
        span.waits.pop(task.index, None)


def seated(world: World, task: TaskOf, seats: tuple[Seat, ...]) -> None:
    """This hub's own scheduler has room."""
    span, gathering = _of(task)
    span.waits.pop(task.index, None)
    hold = gathering.holds[span.here]
    hold.seats, hold.routes = seats, routes_to(world, seats)


def routes_to(world: World, seats: tuple[Seat, ...]) -> dict[str, Route]:
    """For other domains, which have no use for a node's address inside its own."""
    nodes = (world.nodes[node] for node in dict.fromkeys(seat.node for seat in seats))
    return {state.node.id: Route("", state.node.gateway, state.root) for state in nodes}


def usable(world: World, seats: tuple[Seat, ...]) -> bool:
    nodes = (world.nodes.get(seat.node) for seat in seats)
    return all(node is not None and not node.lost and not node.drained for node in nodes)


def fits(task: TaskOf, hub: str, hold: Hold) -> bool:
    """Whether another hub's seats are those that it was asked for, on nodes of its own."""
    span, parties = task.job.span, task.spec.parties
    wanted = {n: most for n, most in enumerate(task.maxima()) if most and span.homes[parties[n].domain] == hub}
    return (
        Counter(seat.party for seat in hold.seats) == wanted
        and len({seat.number for seat in hold.seats}) == len(hold.seats)
        and hold.routes.keys() == {seat.node for seat in hold.seats}
        and all(
            seat.number // SEAT_STRIDE == seat.party + 1
            and seat.node.startswith(f"{parties[seat.party].domain}/")
            and seat.node.isprintable()
            and not seat.extra
            for seat in hold.seats
        )
    )
