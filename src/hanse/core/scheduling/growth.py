"""Gives elastic claims extra seats from the room that no waiting claim could use."""

from collections.abc import Iterator
from dataclasses import replace
from heapq import heapify, heappop, heappush

from hanse.core.scheduling.asks import resolve
from hanse.core.scheduling.domain import Ask, Berth, Domain, Holding
from hanse.core.scheduling.ordering import shares
from hanse.core.scheduling.outlook import FREE
from hanse.core.scheduling.planning import Obstacle, Part, plan
from hanse.core.scheduling.reservation import honouring
from hanse.core.scheduling.state import State
from hanse.model.nodes import Seat

_Turn = tuple[int, tuple[float, ...], int, int, tuple[int, int], int]


def grow(state: State, domain: Domain) -> Iterator[tuple[Holding, Seat]]:
    """One seat at a time, to the queue with the lowest share, and in it to the party with the fewest."""
    growers: list[tuple[_Turn, Holding, Ask]] = []
    for holding in domain.elastic.values():
        for party, need in enumerate(holding.claim.needs):
            if need.domain == domain.name and need.maximum > need.minimum and _wants_more(holding, party):
                ask = resolve(domain, need, holding.claim.namespace)
                if isinstance(ask, Ask):
                    growers.append((_turn(holding, party, ask), holding, ask))
    heapify(growers)
    reservation = state.reservations.get(domain)
    with honouring([reservation] if reservation and growers else []):
        while growers:
            turn, holding, ask = heappop(growers)
            party = turn[-1]
            if turn == _turn(holding, party, ask):
                berth = _room_for_one(holding, party, ask)
                if berth is None:
                    continue
                yield holding, state.new_seat(holding, berth, extra=True)
            if _wants_more(holding, party):
                heappush(growers, (_turn(holding, party, ask), holding, ask))


def _wants_more(holding: Holding, party: int) -> bool:
    return not holding.leaving and holding.counts[party] < holding.maxima[party]


def _turn(holding: Holding, party: int, ask: Ask) -> _Turn:
    claim, share = holding.claim, shares(ask.account, ask.domain.fleet.capacity)
    return -ask.account.queue.priority, share, -claim.priority, holding.counts[party], claim.order, party


def _room_for_one(holding: Holding, party: int, ask: Ask) -> Berth | None:
    """A party's replicas are all of one flavor, as long as its queue still offers that."""
    if len(ask.options) > 1:
        flavors = next((berth.flavors for berth in holding.berths.values() if berth.party == party), None)
        same = [option for option in ask.options if option.flavors == flavors]
        ask = replace(ask, options=same or ask.options)
    found = plan([Part(ask.domain, [(party, ask, 1)])], FREE)
    return None if isinstance(found, Obstacle) else found[0]
