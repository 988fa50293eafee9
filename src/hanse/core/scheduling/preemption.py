"""Finds the victims that would let a claim start in all its domains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Berth
from hanse.core.scheduling.outlook import LATER
from hanse.core.scheduling.packing import Batch
from hanse.core.scheduling.planning import Obstacle, Part, fit, plan
from hanse.core.scheduling.trial import Trial, lift, put_back, spare_needless
from hanse.core.scheduling.victims import Ground, Rights, Victim


@dataclass(slots=True)
class Clearance:
    victims: list[Victim]
    berths: list[Berth]  # the claim's, once they have gone


def has_rights(claim: Claim, part: Part) -> bool:
    """If not, only room that others give up can help it, and so it may wait among claims of other queues."""
    if not claim.preempts:
        return False
    return any(
        rights.borrows_by_force or rights.in_own_queue() or rights.extras() or (rights.reclaims and rights.entitled())
        for rights in (Rights(claim, batches) for batches in part.choices())
    )


def find_victims(claim: Claim, parts: Sequence[Part], spared: set[str]) -> Clearance | None:
    """Each domain must be cleared by rights that the claim has there."""

    def clear(batches: Sequence[Batch], elsewhere: list[Victim]) -> list[Victim] | None:
        doomed = {victim.holding for victim in elsewhere if victim.seat is None}

        def in_order(victims: list[Victim]) -> list[Victim]:
            victims = [victim for victim in victims if victim.holding.claim.id not in spared]
            return sorted(victims, key=lambda victim: (victim.holding not in doomed, victim.cost))

        return _clear(Rights(claim, batches), batches, in_order)

    return clear_everywhere(parts, clear)


def clear_everywhere(
    parts: Sequence[Part], clear: Callable[[Sequence[Batch], list[Victim]], list[Victim] | None]
) -> Clearance | None:
    """`clear` is given one choice of flavors in one domain, and the victims so far.

    A victim leaves all its domains and flavors, which may spare another victim but never takes the place of `clear`.
    """
    chosen: list[Victim] = []
    for part in parts:
        if isinstance(fit(part, LATER), Obstacle):
            found = next(filter(None, (clear(batches, chosen) for batches in part.choices())), None)
            if found is None:
                return None
            chosen += found
    if not chosen:
        return None
    chosen.sort(key=lambda victim: victim.seat is None)
    for victim in chosen:
        lift(victim, everywhere=True)
    chosen = [victim for victim in chosen if victim.lifted]
    if len(parts) > 1 or any(len(ask.options) > 1 for _, ask, _ in parts[0].wants):
        # Those of its own queue may have to go so that it has the right to reclaim, and not for their room.
        reclaiming = {victim.domain for victim in chosen if victim.ground is Ground.RECLAIM}
        own = {ask.account for part in parts if part.domain in reclaiming for _, ask, _ in part.wants}
        chosen = spare_needless(chosen, lambda v: v.account not in own and not isinstance(plan(parts, LATER), Obstacle))
    berths = plan(parts, LATER)
    for victim in chosen:
        put_back(victim)
    return None if isinstance(berths, Obstacle) else Clearance(chosen, berths)


def _clear(
    rights: Rights, batches: Sequence[Batch], in_order: Callable[[list[Victim]], list[Victim]]
) -> list[Victim] | None:
    trial = Trial(batches)
    extras, own = rights.extras(), rights.in_own_queue()
    # First take back what is lent, if the claim is within its queue's entitlement.
    entitled = rights.entitled()
    lent = rights.to_reclaim(entitled)
    if lent and (found := trial.fewest(in_order(extras + lent + own))):
        return found
    # Then go by priority, even if the queue borrows.
    lower = extras + rights.to_borrow_from() + own
    if lower and (found := trial.fewest(in_order(lower))):
        return found
    # Last, make way in its own queue so as to be within the entitlement, and take back the rest.
    ours = [victim for victim in extras if victim.account is batches[0].ask.account] + own
    if not ours or not rights.reclaims:
        return None
    for victim in ours:
        lift(victim)
    then_entitled = rights.entitled()
    lent = rights.to_reclaim(then_entitled) if then_entitled != entitled else []
    for victim in ours:
        put_back(victim)
    return trial.fewest(in_order(extras + lent + own), lambda: rights.entitled() == then_entitled) if lent else None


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
            rights = Rights(claim, batches)
            candidates = rights.extras() + rights.in_own_queue()
            candidates += rights.to_reclaim(rights.entitled()) + rights.to_borrow_from()
            found += [victim for victim in candidates if any(berth in leaving for berth in victim.berths())]
        for berth, (holding, was_leaving) in leaving.items():
            berth.count(1, 0)
            holding.leaving = was_leaving
    return Clearance(found, berths) if found else None
