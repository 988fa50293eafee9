"""Can a group's first claim start now? The cycle acts on the answer, and `standing` words it."""

from dataclasses import dataclass

from hanse.core.scheduling import explanations
from hanse.core.scheduling.domain import Berth
from hanse.core.scheduling.gates import lack
from hanse.core.scheduling.outlook import FREE
from hanse.core.scheduling.planning import Obstacle, Part, plan
from hanse.core.scheduling.reservation import binding, honouring
from hanse.core.scheduling.state import Reservation, State
from hanse.core.scheduling.waiting import Group, Line, Parking, Promise
from hanse.model.reasons import Code, Reason


@dataclass(slots=True)
class Behind:
    line: Line
    ahead: Group


@dataclass(slots=True)
class Short:
    parts: list[Part]
    obstacle: Obstacle


@dataclass(slots=True)
class Reserved:
    reservations: list[Reservation]
    obstacle: Obstacle
    lack: Parking  # as it was while the reservations counted


# Room; a reason that stands until a definition or a node changes; or what it waits for.
Answer = list[Berth] | Reason | Promise | Behind | Short | Reserved


def consider(state: State, group: Group, now: float) -> Answer:
    parts = state.parts(group)
    if isinstance(parts, Reason):
        return parts
    if group.hopeless:
        return group.hopeless
    if group.promise:
        return _promised_room(parts, group.promise)
    if behind := _strictly_behind(state, group):
        return _hopeless(state, group) or behind
    found = plan(parts, FREE)
    if isinstance(found, Obstacle):
        return _hopeless(state, group) or Short(parts, found)
    if state.reservations and (reservations := binding(state, group, now)):
        with honouring(reservations):
            found = plan(parts, FREE)
            if isinstance(found, Obstacle):
                return Reserved(reservations, found, lack(found))
    return found


def explain(answer: Answer) -> Reason:
    match answer:
        case list():
            return Reason(Code.STARTING, "there is room for it, and it is about to start")
        case Reason():
            return answer
        case Promise():
            return explanations.why_promised(answer.victims)
        case Behind():
            return explanations.why_behind(answer.line.domain, answer.line.queue, answer.ahead.head)
        case Short():
            return explanations.why_not_now(answer.obstacle)
        case Reserved():
            domain = answer.obstacle.part.domain
            here = [r for r in answer.reservations if any(berth.domain is domain for berth in r.berths)]
            return explanations.why_reserved(domain, (here or answer.reservations)[0].claim)


def _hopeless(state: State, group: Group) -> Reason | None:
    if not group.judged:
        parts = state.parts(group)
        group.judged, group.hopeless = True, parts if isinstance(parts, Reason) else explanations.why_never(parts)
    return group.hopeless


def _strictly_behind(state: State, group: Group) -> Behind | None:
    """A claim that cannot start whatever others do blocks nobody."""
    for line in group.lines:
        if line.places[0][2] is not group and line.domain.queues[line.queue].strict_order:
            first = line.places[0][2]
            if not _hopeless(state, first):
                return Behind(line, first)
            ahead = [other for other in line.groups if other.place < group.place and not _hopeless(state, other)]
            if ahead:
                return Behind(line, min(ahead, key=lambda other: other.place))
    return None


def _promised_room(parts: list[Part], promise: Promise) -> list[Berth] | Promise:
    """The very room that was promised, or any other that has come free meanwhile."""
    for berth in promise.berths:
        berth.count(1, 1)
    cleared = all(berth.is_within_bounds() for berth in promise.berths)
    for berth in promise.berths:
        berth.count(0, 0)
    found = [berth.copy() for berth in promise.berths] if cleared else plan(parts, FREE)
    for berth in promise.berths:
        berth.count(0, 1)
    return promise if isinstance(found, Obstacle) else found
