"""Keeps small claims from starving a big one, without idling the cluster behind a job that never ends.

Only claims that overtook the big one can starve it: those that ran before it came will end in their own time.
So room is kept for it only once overtakers alone are in its way. If they outlast the reservation, they are
treated as if they had been there first.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Ask, Domain
from hanse.core.scheduling.ordering import within_guarantee
from hanse.core.scheduling.packing import Batch
from hanse.core.scheduling.planning import Part
from hanse.core.scheduling.preemption import clear_everywhere
from hanse.core.scheduling.state import Patience, Reservation, State
from hanse.core.scheduling.trial import Trial
from hanse.core.scheduling.victims import Ground, Victim
from hanse.core.scheduling.waiting import Group

PATIENCE = 5.0  # seconds that a claim waits before it may reserve, and between tries
SHORTEST_HOLD = 60.0  # a reservation lasts as long as its claim had waited, but at least this


def invite(state: State, domain: Domain, now: float) -> None:
    """After an admission. Those it overtook may be too big for any room that comes free, and so never be tried."""
    if now >= domain.next_knock and domain not in state.reservations:
        domain.next_knock = now + PATIENCE / 5
        state.waiting.knock(domain.reserving)


def try_to_reserve(state: State, claim: Claim, parts: Sequence[Part], now: float) -> None:
    patience = state.patience.get(claim.id)
    if now < (patience.next_try if patience else claim.since + PATIENCE):
        return
    rivals = [state.reservations[part.domain] for part in parts if part.domain in state.reservations]
    if any(rival.claim.order <= claim.order or rival.claim.priority > claim.priority for rival in rivals):
        return
    if not any(_overtaken(claim, part) for part in parts):
        return
    patience = state.patience.setdefault(claim.id, Patience(claim.since, now))
    patience.next_try = now + PATIENCE
    since = patience.overtaken_since

    def clear(batches: Sequence[Batch], _: list[Victim]) -> list[Victim] | None:
        return Trial(batches).fewest(_overtakers(claim, batches[0].ask.domain, since))

    if room := clear_everywhere(parts, clear):
        ends = [v.holding.admitted_at + v.holding.claim.longest for v in room.victims if v.holding.claim.longest]
        berths = [berth for victim in room.victims for berth in victim.lifted]
        lapses = now + max(SHORTEST_HOLD, now - claim.since)
        reservation = Reservation(claim, room.berths, berths, max(ends, default=now), lapses)
        for part in parts:
            state.end_reservation(part.domain)
        state.reservations.update(dict.fromkeys((part.domain for part in parts), reservation))
        state.version += 1
        group = state.waiting.claims[claim.id][1]
        for ahead in (other for line in group.lines for other in line.groups if other.place < group.place):
            state.waiting.wake(ahead)  # it is not bound, so it must leave the gate of those that are


def _overtaken(claim: Claim, part: Part) -> bool:
    """Claims of one size take turns in fair order, and need no protection from each other."""
    when, wants = part.domain.last_admitted
    if when < claim.since:
        return False
    theirs = _sizes(wants)
    return any(size > theirs.get(key, 0) for key, size in _sizes(part.wants).items())


def _sizes(wants: list[tuple[int, Ask, int]]) -> dict[tuple[str, bool], int]:
    sizes: dict[tuple[str, bool], int] = {}
    for _, ask, count in wants:
        for resource, amount in ask.amounts:
            sizes[resource, True] = sizes.get((resource, True), 0) + amount * count
            sizes[resource, False] = max(sizes.get((resource, False), 0), amount)
    return sizes


def _overtakers(claim: Claim, domain: Domain, since: float) -> list[Victim]:
    """Those that will end soonest come first: by their stated duration, or else the oldest."""
    holdings = [
        holding
        for holding in domain.all_holdings()
        if holding.admitted_at > since
        or (holding.admitted_at == since == claim.since and holding.claim.order > claim.order)
    ]
    holdings.sort(key=lambda h: (h.claim.longest is None, h.admitted_at + (h.claim.longest or 0), h.claim.order))
    return [Victim(holding, Ground.PRIORITY, domain, domain.ledger.root) for holding in holdings]


def lapse(state: State, now: float) -> None:
    for domain, reservation in list(state.reservations.items()):
        if now >= reservation.lapses:
            state.patience[reservation.claim.id] = Patience(now, now + PATIENCE)
            state.end_reservation(domain)


def binding(state: State, group: Group, now: float) -> list[Reservation]:
    """The reservations that the group's first claim must leave room for."""
    claim = group.head
    found: dict[Reservation, None] = {}
    for line in group.lines:
        reservation = state.reservations.get(line.domain)
        if not reservation or reservation.claim is claim:
            continue
        if claim.longest is not None and now + claim.longest <= reservation.expected:
            continue  # backfill: it will be gone in time
        big = state.waiting.claims[reservation.claim.id][1]
        if line in big.lines:
            outranks = group.place < (-reservation.claim.priority, reservation.claim.order)
        else:
            ours = line.domain.ledger.account(line.queue)
            theirs = next(
                other.domain.ledger.account(other.queue) for other in big.lines if other.domain is line.domain
            )
            outranks = ours.queue.priority > theirs.queue.priority or (
                within_guarantee(group, ours) and not within_guarantee(big, theirs)
            )
        # Two joint claims with a reservation each must not wait for each other.
        senior = claim.order < reservation.claim.order and any(r.claim is claim for r in state.reservations.values())
        if not outranks and not senior:
            found[reservation] = None
    return list(found)


@contextmanager
def honouring(reservations: Sequence[Reservation]) -> Iterator[None]:
    """Inside, room is free only if it would also be free once the reserving claims have started."""
    awaited = [berth for reservation in reservations for berth in reservation.awaited if berth.later]
    reserved = [berth for reservation in reservations for berth in reservation.berths]
    for berth in awaited:
        berth.count(1, 0)
    for berth in reserved:
        berth.count(0, 1)
    try:
        yield
    finally:
        for berth in reserved:
            berth.count(0, 0)
        for berth in awaited:
            berth.count(1, 1)
