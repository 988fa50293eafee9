"""Finds the victims that would let a claim start in all its domains."""

from collections.abc import Sequence
from dataclasses import dataclass

from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Berth, Domain
from hanse.core.scheduling.outlook import LATER
from hanse.core.scheduling.packing import Batch
from hanse.core.scheduling.planning import Obstacle, Part, fit, plan
from hanse.core.scheduling.trial import Trial, lift, put_back, spare_needless
from hanse.core.scheduling.victims import Rights, Victim


@dataclass(slots=True)
class Clearance:
    victims: list[Victim]
    berths: list[Berth]  # the claim's, once they have gone


def has_rights(claim: Claim, part: Part) -> bool:
    """If not, only room that others give up can help it, and so it may wait among claims of other queues."""
    if not claim.preempts:
        return False
    if part.domain.elastic:
        return True
    for batches in part.choices():
        rights = Rights(claim, part.domain, batches)
        if batches[0].ask.account.queue.preempts_to_borrow or rights.in_own_queues() or rights.entitled():
            return True
    return False


def find_victims(claim: Claim, parts: Sequence[Part]) -> Clearance | None:
    """Each domain must be cleared by rights that the claim has there. A victim's other domains only save others."""
    chosen: list[Victim] = []
    for part in parts:
        if isinstance(fit(part, LATER), Obstacle):
            found = next(filter(None, (_clear(claim, part.domain, b, chosen) for b in part.choices())), None)
            if found is None:
                return None
            chosen += found
    return clearance(parts, chosen) if chosen else None


def clearance(parts: Sequence[Part], chosen: list[Victim]) -> Clearance | None:
    chosen.sort(key=lambda victim: victim.seat is None)
    for victim in chosen:
        lift(victim, everywhere=True)
    chosen = [victim for victim in chosen if victim.lifted]
    if len(parts) > 1:
        chosen = spare_needless(chosen, lambda _: not isinstance(plan(parts, LATER), Obstacle))
    berths = plan(parts, LATER)
    for victim in chosen:
        put_back(victim)
    return None if isinstance(berths, Obstacle) else Clearance(chosen, berths)


def _clear(claim: Claim, domain: Domain, batches: Sequence[Batch], elsewhere: list[Victim]) -> list[Victim] | None:
    rights, trial = Rights(claim, domain, batches), Trial(batches)
    doomed = {victim.holding for victim in elsewhere if victim.seat is None}

    def in_order(victims: list[Victim]) -> list[Victim]:
        return sorted(victims, key=lambda victim: (victim.holding not in doomed, victim.cost))

    extras, own = rights.extras(), rights.in_own_queues()
    entitled = rights.entitled()
    reclaimable = rights.to_reclaim(entitled)
    if reclaimable and (found := trial.fewest(in_order(extras + reclaimable + own))):
        return found
    others = extras + rights.to_borrow_from() + own
    if others and (found := trial.fewest(in_order(others))):
        return found
    # Last, make way in its own queue so as to be within the guarantee, and reclaim the rest.
    ours = [victim for victim in extras if victim.account is batches[0].ask.account] + own
    if not ours:
        return None
    for victim in ours:
        lift(victim)
    then_entitled = rights.entitled()
    reclaimable = rights.to_reclaim(then_entitled) if then_entitled != entitled else []
    for victim in ours:
        put_back(victim)
    if not reclaimable:
        return None
    return trial.fewest(in_order(extras + reclaimable + own), also=lambda: rights.entitled() == then_entitled)


def awaited_victims(claim: Claim, parts: Sequence[Part]) -> Clearance | None:
    """Recognises a preemptor whose promise was lost: it fits once claims have left that it could have evicted."""
    berths = plan(parts, LATER)
    if isinstance(berths, Obstacle):
        return None
    found = []
    for part in parts:
        leaving = {berth: (holding, holding.leaving) for berth, holding in part.domain.leaving.items()}
        for berth, (holding, _) in leaving.items():
            berth.count(1, 1)
            holding.leaving = False
        for batches in part.choices() if leaving else ():
            rights = Rights(claim, part.domain, batches)
            candidates = rights.extras() + rights.in_own_queues()
            candidates += rights.to_reclaim(rights.entitled()) + rights.to_borrow_from()
            found += [victim for victim in candidates if any(berth in leaving for berth in victim.berths())]
        for berth, (holding, was_leaving) in leaving.items():
            berth.count(1, 0)
            holding.leaving = was_leaving
    return Clearance(found, berths) if found else None
