"""Whom a claim has the right to evict in one domain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate

from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Berth, Domain, Holding
from hanse.core.scheduling.ledger import Account, Cell
from hanse.core.scheduling.outlook import LATER
from hanse.core.scheduling.packing import Batch
from hanse.model.queues import Victims

ROUNDING = 1e-6  # shares by weight are floats

Excess = tuple[tuple[tuple[Cell, float], ...], ...]  # for each level of queues: cells, and what is due to each


class Ground(IntEnum):
    """In the order in which victims are taken."""

    EXTRA = 0
    RECLAIM = 1
    BORROW = 2
    PRIORITY = 3


@dataclass(slots=True, eq=False)
class Victim:
    holding: Holding
    ground: Ground
    domain: Domain
    account: Account
    seat: int | None = None  # one extra; None: the whole gang
    # It may go only while its queue, and each ancestor up to the common one, uses more than it is entitled to.
    excess: Excess = ()
    gently: bool = False  # and only if that much is left to them afterwards
    lifted: list[Berth] = field(default_factory=list)

    @property
    def cost(self) -> tuple[int, int, float, tuple[int, int], int]:
        """The lowest priority goes first, and then what has run for the shortest time."""
        claim = self.holding.claim
        youngest = (-claim.order[0], -claim.order[1])
        return self.ground, claim.priority, -self.holding.admitted_at, youngest, -(self.seat or 0)

    @property
    def is_joint(self) -> bool:
        claim = self.holding.claim
        return claim.shared or any(need.domain != self.domain.name for need in claim.needs)

    def berths(self, everywhere: bool = False) -> list[Berth]:
        berths = self.holding.berths.values() if self.seat is None else [self.holding.berths[self.seat]]
        return [berth for berth in berths if berth.later and (everywhere or berth.domain is self.domain)]

    def may_go(self) -> bool:
        if not self.excess:
            return True
        uses: dict[tuple[str, str], int] = {}
        for berth in self.berths():
            for cell, amount in berth.charges:
                uses[cell.flavor, cell.resource] = uses.get((cell.flavor, cell.resource), 0) + amount
        return all(
            any(
                cell.used_later - amount >= due - ROUNDING if self.gently else cell.used_later > due + ROUNDING
                for cell, due in level
                if (amount := uses.get((cell.flavor, cell.resource), 0))
            )
            for level in self.excess
        )


class Rights:
    """Of one claim in one domain, for one choice of flavors."""

    def __init__(self, claim: Claim, batches: Sequence[Batch]) -> None:
        self._claim = claim
        self._batches = batches
        self._domain = batches[0].ask.domain
        self._account = batches[0].ask.account
        # With a foot in several queues it could be in the right in one and in the wrong in another, and so
        # trade places with a victim for ever. It then has rights only against claims of the very same queues.
        self._queues = _queues(claim, self._domain)
        self._wanted: dict[Cell, int] = {}  # in its queues and all their ancestors
        for batch in batches:
            for first, each in batch.option.charges:
                cell: Cell | None = first
                while cell:
                    self._wanted[cell] = self._wanted.get(cell, 0) + each * batch.count
                    cell = cell.parent

    def extras(self) -> list[Victim]:
        """Extra seats yield to any minimum, unless a higher priority or what is due to their queue protects them."""
        found = []
        for holding in self._domain.elastic.values():
            for number, berth in self._spare_seats(holding) if holding.claim.yields_extras else ():
                account = self._domain.ledger.account(berth.queue)
                if berth.queue in self._queues:
                    if holding.claim.priority <= self._claim.priority:
                        found.append(Victim(holding, Ground.EXTRA, self._domain, account, number))
                elif account.queue.reclaimable:
                    dues = ((cell, cell.entitlement()) for cell, _ in berth.charges if self.respects(cell.account))
                    level = tuple((cell, due) for cell, due in dues if due is not None)
                    found.append(
                        Victim(holding, Ground.EXTRA, self._domain, account, number, (level,) if level else ())
                    )
        return found

    def respects(self, account: Account) -> bool:
        """Must it leave another queue's extras what is due to that queue?

        A guarantee, always. A share by weight only if its own queue has something already and would pass its share.
        """
        return not account.by_weight or (self._overreaches and self._account.queue.priority <= account.queue.priority)

    @cached_property
    def _overreaches(self) -> bool:
        return any(cell.used_later for cell in self._account.cells.values()) and not self.owes_nothing()

    def _or_their_extras(self, gangs: list[Victim]) -> list[Victim]:
        """Whoever may evict a gang may take single extras from it instead."""
        return gangs + [
            replace(gang, seat=number, lifted=[])
            for gang in gangs
            if not gang.holding.claim.yields_extras and gang.holding.claim.id in self._domain.elastic
            for number, berth in self._spare_seats(gang.holding)
            if berth.queue == gang.account.queue.name
        ]

    def _spare_seats(self, holding: Holding) -> Iterator[tuple[int, Berth]]:
        """Extras, the newest first, as far as their gang stays whole without them."""
        if holding.leaving or not holding.claim.preemptible:
            return
        staying = [(number, berth) for number, berth in holding.berths.items() if berth.later]
        spare = [-need.minimum for need in holding.claim.needs]
        for _, berth in staying:
            spare[berth.party] += 1
        for number, berth in reversed(staying[1:]):
            if berth.domain is self._domain and holding.seats[number].extra and spare[berth.party] > 0:
                spare[berth.party] -= 1
                yield number, berth

    def in_own_queue(self) -> list[Victim]:
        account = self._account
        # "Any" within one queue would let two claims evict each other for ever.
        policy = Victims.LOWER_OR_NEWER if account.queue.preempts is Victims.ANY else account.queue.preempts
        lowest = min(self._domain.priorities.get(account.queue.name, ()), default=self._claim.priority + 1)
        if lowest + (policy is Victims.LOWER) > self._claim.priority:
            return []
        gangs = [
            Victim(holding, Ground.PRIORITY, self._domain, account)
            for holding in self._yielding(account, policy)
            if len(self._queues) == 1 or _queues(holding.claim, self._domain) == self._queues
        ]
        return self._or_their_extras(gangs)

    def entitled(self) -> dict[Account, bool]:
        """From the lowest of its queue and that queue's ancestors that would be within its entitlement, upwards.

        True where that rests on weights alone.
        """
        found: dict[Account, bool] = {}
        account, gently = self._account, None
        while account.parent and len(self._queues) == 1:
            if gently is not False and self._within(account):
                gently = account.by_weight
            if gently is not None:
                found[account] = gently
            account = account.parent
        return found

    def owes_nothing(self) -> bool:
        """Its own queue would be within its entitlement, so nobody could take the room back from it."""
        return len(self._queues) == 1 and self._within(self._account)

    def _within(self, account: Account) -> bool:
        """In every resource that it asks for, or two queues could each reclaim a different one for ever."""
        within = False
        for cell, more in self._wanted.items():
            if cell.account is account and (due := cell.entitlement()) is not None:
                if cell.used_later + more > due + ROUNDING:
                    return False
                within = True
        return within

    @property
    def reclaims(self) -> bool:
        return self._account.queue.reclaims is not Victims.NEVER

    def to_reclaim(self, entitled: dict[Account, bool]) -> list[Victim]:
        gangs = [
            Victim(holding, Ground.RECLAIM, self._domain, account, None, excess, gently)
            for account, excess, gently in (self._over_their_due(entitled) if self.reclaims else ())
            for holding in self._yielding(account, self._account.queue.reclaims)
        ]
        return self._or_their_extras(gangs)

    def extras_to_reclaim(self, entitled: dict[Account, bool]) -> list[Victim]:
        """What an extra seat may displace: only extras, and only those that leave their queue its due."""
        return [
            Victim(holding, Ground.EXTRA, self._domain, account, number, excess, gently=True)
            for account, excess, _ in (self._over_their_due(entitled) if self.reclaims else ())
            for holding in self._yielding(account, self._account.queue.reclaims)
            if holding.claim.id in self._domain.elastic
            for number, berth in self._spare_seats(holding)
            if berth.queue == account.queue.name
        ]

    def _over_their_due(self, entitled: dict[Account, bool]) -> Iterator[tuple[Account, Excess, bool]]:
        lacking = self._lacking() if entitled else set()
        due = set()
        for ours in self._account.upwards():
            due |= {cell.resource for cell in self._wanted if cell.account is ours and cell.entitlement()}
            if ours in entitled:
                for account, excess in self._borrowers(ours, lacking & due, entitled[ours]):
                    yield account, excess, entitled[ours]

    @property
    def borrows_by_force(self) -> bool:
        return self._account.queue.preempts_to_borrow and len(self._queues) == 1

    def to_borrow_from(self) -> list[Victim]:
        if not self.borrows_by_force:
            return []
        highest, lacking = self._account.queue.preempts_to_borrow_up_to, self._lacking()
        gangs = [
            Victim(holding, Ground.BORROW, self._domain, account, None, excess)
            for ours in self._account.upwards()
            for account, excess in self._borrowers(ours, lacking, gently=False)
            for holding in self._yielding(account, Victims.LOWER)
            if highest is None or holding.claim.priority <= highest
        ]
        return self._or_their_extras(gangs)

    def _borrowers(self, ours: Account, resources: set[str], gently: bool) -> Iterator[tuple[Account, Excess]]:
        """Queues under the siblings of `ours` that use more than their due of one of these resources."""
        keys = [(c.flavor, c.resource) for c in self._wanted if c.account is ours and c.resource in resources]
        siblings = ours.parent.children if ours.parent and keys else []
        stack: list[tuple[Account, Excess]] = [(other, ()) for other in siblings if other.claims and other is not ours]
        while stack:
            account, above = stack.pop()
            dues = ((cell, cell.entitlement()) for key in keys if (cell := account.cells.get(key)))
            # A resource that a queue's guarantee does not mention yields to a guarantee, but not to a mere weight.
            level = tuple(
                (cell, due or 0.0)
                for cell, due in dues
                if cell.used_later > (due or 0) + ROUNDING and not (gently and due is None)
            )
            if level and account.queue.reclaimable:
                yield account, (*above, level)
                stack += [(child, (*above, level)) for child in account.children if child.claims]

    def _lacking(self) -> set[str]:
        """The resources of which quota or nodes have too little; all, if only their combination is short."""
        ours = [(cell, more) for cell, more in self._wanted.items() if cell.account is self._account]
        lacking = {cell.resource for cell, more in ours if cell.blocker(more, LATER)}
        for batch in self._batches:
            for resource, each in batch.ask.amounts:
                hosts = (host for host in batch.option.pool.hosts.values() if host.usable)
                seats = accumulate(max(0, host.free(resource, LATER)) // each for host in hosts)
                if resource not in lacking and not any(total >= batch.count for total in seats):
                    lacking.add(resource)
        return lacking or {cell.resource for cell, _ in ours}

    def _yielding(self, account: Account, policy: Victims) -> list[Holding]:
        priority, order = self._claim.priority, self._claim.order
        holdings = self._domain.holdings.get(account.queue.name, {}).values()
        match policy:
            case Victims.NEVER:
                return []
            case Victims.LOWER:
                chosen = [h for h in holdings if h.claim.priority < priority]
            case Victims.LOWER_OR_NEWER:
                chosen = [h for h in holdings if (-h.claim.priority, h.claim.order) > (-priority, order)]
            case Victims.ANY:
                chosen = list(holdings)
        return [holding for holding in chosen if holding.claim.preemptible and not holding.leaving]


def _queues(claim: Claim, domain: Domain) -> set[str]:
    return {need.queue for need in claim.needs if need.domain == domain.name}
