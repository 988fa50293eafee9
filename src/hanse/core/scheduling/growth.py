"""Gives elastic claims extra seats: what is due to their queues, and the room that no waiting claim could use."""

from dataclasses import dataclass, field, replace
from heapq import heapify, heappop, heappush

from hanse.core.scheduling.asks import resolve
from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Ask, Berth, Domain, Holding
from hanse.core.scheduling.ledger import Account
from hanse.core.scheduling.ordering import shares
from hanse.core.scheduling.outlook import FREE, LATER
from hanse.core.scheduling.planning import Obstacle, Part, plan
from hanse.core.scheduling.reservation import honouring
from hanse.core.scheduling.state import State
from hanse.core.scheduling.trial import Trial, lift, put_back
from hanse.core.scheduling.victims import Rights, Victim
from hanse.model.nodes import Seat
from hanse.model.reasons import Reason

_TRIED_FIRST = 16


@dataclass(slots=True, eq=False)
class _Grower:
    holding: Holding
    party: int
    part: Part  # one more seat
    awaited: int = 0  # seats that it will have once others have left them
    candidates: list[Victim] | None = None

    @property
    def account(self) -> Account:
        return self.part.wants[0][1].account

    @property
    def wants_more(self) -> bool:
        return self.holding.counts[self.party] + self.awaited < self.holding.maxima[self.party]

    def turn(self) -> tuple[int, tuple[float, ...], int, int, tuple[int, int], int]:
        """To the queue with the lowest share, and in it to the party with the fewest seats."""
        claim, account = self.holding.claim, self.account
        share = shares(account, self.part.domain.fleet.capacity)
        return -account.queue.priority, share, -claim.priority, self.holding.counts[self.party], claim.order, self.party


@dataclass(slots=True)
class Growth:
    seats: list[tuple[Holding, Seat]] = field(default_factory=list)
    victims: list[tuple[Victim, Claim]] = field(default_factory=list)  # extras, and for whom they must go


def grow(state: State, domain: Domain) -> Growth:
    """One seat at a time: first for queues that are within their entitlement, which may also reclaim extras."""
    return _serve(state, domain, _growers(domain), only_what_is_due=False)


def grow_ahead_of(state: State, claim: Claim, part: Part) -> Growth:
    """Before a claim borrows free room, other queues' elastic claims get what is due to them.

    Without this a queue with a backlog would hold them at their minimum for ever.
    """
    rights, ours = Rights(claim, next(part.choices())), part.wants[0][1].account
    if rights.owes_nothing():
        return Growth()

    def goes_first(account: Account) -> bool:
        """Only where neither this claim nor one of the grower's own queue would take the seat straight back."""
        line = state.waiting.line(part.domain, account.queue.name)
        rivals = line and any(not (group.hopeless or isinstance(group.parts, Reason)) for group in line.groups)
        return not rivals and account.queue.priority >= ours.queue.priority and rights.respects(account)

    growers = [grower for grower in _growers(part.domain) if goes_first(grower.account)]
    return _serve(state, part.domain, growers, only_what_is_due=True)


def _growers(domain: Domain) -> list[_Grower]:
    return [
        _Grower(holding, party, Part(domain, [(party, _in_one_flavor(ask, holding, party), 1)]))
        for holding in domain.elastic.values()
        for party, need in enumerate(holding.claim.needs)
        if need.domain == domain.name and need.maximum > need.minimum and not holding.leaving
        if holding.counts[party] < holding.maxima[party]
        if isinstance(ask := resolve(domain, need, holding.claim.namespace), Ask)
    ]


def _serve(state: State, domain: Domain, growers: list[_Grower], only_what_is_due: bool) -> Growth:
    growth = Growth()
    if not growers:
        return growth
    # Room that is on its way to a grower counts as taken, or the queue that gives it up would get it back.
    pencilled: list[Berth] = []
    reservation = state.reservations.get(domain)
    reclaims = not (reservation or only_what_is_due)
    with honouring([reservation] if reservation else []):
        for entitled_only in (True,) if only_what_is_due else (True, False):
            turns = [(grower.turn(), grower) for grower in growers if grower.wants_more]
            heapify(turns)
            while turns:
                turn, grower = heappop(turns)
                if turn == grower.turn():
                    if entitled_only and not _is_entitled(grower):
                        continue
                    if not isinstance(found := plan([grower.part], FREE), Obstacle):
                        growth.seats.append((grower.holding, state.new_seat(grower.holding, found[0], extra=True)))
                    elif entitled_only and reclaims and (berth := _make_room(grower, growth)):
                        berth.count(0, 1)
                        pencilled.append(berth)
                        grower.awaited += 1
                    else:
                        continue
                if grower.wants_more:
                    heappush(turns, (grower.turn(), grower))
    for berth in pencilled:
        berth.count(0, 0)
    for victim, _ in growth.victims:
        put_back(victim)
    return growth


def _in_one_flavor(ask: Ask, holding: Holding, party: int) -> Ask:
    """A party's replicas are all of one flavor, as long as its queue still offers that."""
    if len(ask.options) == 1:
        return ask
    flavors = next((berth.flavors for berth in holding.berths.values() if berth.party == party), None)
    return replace(ask, options=[option for option in ask.options if option.flavors == flavors] or ask.options)


def _is_entitled(grower: _Grower) -> bool:
    return any(Rights(grower.holding.claim, batches).owes_nothing() for batches in grower.part.choices())


def _make_room(grower: _Grower, growth: Growth) -> Berth | None:
    """The victims stay lifted."""
    claim, part = grower.holding.claim, grower.part
    if claim.preempts and isinstance(plan([part], LATER), Obstacle):
        batches = next(part.choices())
        if grower.candidates is None:
            rights = Rights(claim, batches)
            grower.candidates = sorted(rights.extras_to_reclaim(rights.entitled()), key=lambda victim: victim.cost)
        # Trying all of them for each of thousands of seats would be quadratic.
        some, trial = grower.candidates[:_TRIED_FIRST], Trial(batches)
        for victim in (some and (trial.fewest(some) or trial.fewest(grower.candidates))) or ():
            lift(victim)
            grower.candidates.remove(victim)
            growth.victims.append((victim, claim))
    found = plan([part], LATER)
    return None if isinstance(found, Obstacle) else found[0]
