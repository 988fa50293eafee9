"""Whom a claim has the right to evict in one domain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Berth, Domain, Holding
from hanse.core.scheduling.ledger import Account, Cell
from hanse.core.scheduling.outlook import LATER
from hanse.core.scheduling.packing import Batch
from hanse.model.queues import Victims

_ROUNDING = 1e-6  # shares by weight are floats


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
    excess: tuple[tuple[tuple[Cell, float], ...], ...] = ()
    gently: bool = False  # and only if that much is left to them afterwards
    lifted: list[Berth] = field(default_factory=list)

    @property
    def cost(self) -> tuple[int, int, float, tuple[int, int], int]:
        """The lowest priority goes first, and then what has run for the shortest time."""
        claim = self.holding.claim
        youngest = (-claim.order[0], -claim.order[1])
        return self.ground, claim.priority, -self.holding.admitted_at, youngest, -(self.seat or 0)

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
                cell.used_later - amount >= due - _ROUNDING if self.gently else cell.used_later > due + _ROUNDING
                for cell, due in level
                if (amount := uses.get((cell.flavor, cell.resource), 0))
            )
            for level in self.excess
        )


class Rights:
    """Of one claim in one domain, for one choice of flavors."""

    def __init__(self, claim: Claim, domain: Domain, batches: Sequence[Batch]) -> None:
        self._claim = claim
        self._domain = domain
        self._batches = batches
        self._accounts = list(dict.fromkeys(batch.ask.account for batch in batches))
        self._wanted: dict[Cell, int] = {}  # in its queues and all their ancestors
        for batch in batches:
            for first, each in batch.option.charges:
                cell: Cell | None = first
                while cell:
                    self._wanted[cell] = self._wanted.get(cell, 0) + each * batch.count
                    cell = cell.parent

    def extras(self) -> list[Victim]:
        """Extra seats yield to any minimum, unless a higher priority or their queue's guarantee protects them."""
        found = []
        for holding in self._domain.elastic.values():
            if holding.leaving or not holding.claim.preemptible:
                continue
            spare = [-need.minimum for need in holding.claim.needs]
            for berth in holding.berths.values():
                spare[berth.party] += berth.later
            left = sum(berth.later for berth in holding.berths.values())
            for number, berth in reversed(holding.berths.items()):
                ours = berth.domain is self._domain and berth.later
                if not (ours and holding.seats[number].extra and spare[berth.party] > 0 and left > 1):
                    continue
                account = self._domain.ledger.account(berth.queue)
                if account in self._accounts:
                    if holding.claim.priority > self._claim.priority:
                        continue
                    excess: tuple[tuple[tuple[Cell, float], ...], ...] = ()
                elif not account.queue.reclaimable:
                    continue
                else:
                    level = tuple((c, c.guarantee) for c, _ in berth.charges if c.guarantee is not None)
                    excess = (level,) if level else ()
                spare[berth.party] -= 1
                left -= 1
                found.append(Victim(holding, Ground.EXTRA, self._domain, account, number, excess))
        return found

    def in_own_queues(self) -> list[Victim]:
        found = []
        for account in self._accounts:
            # "Any" within one queue would let two claims evict each other for ever.
            policy = Victims.LOWER_OR_NEWER if account.queue.preempts is Victims.ANY else account.queue.preempts
            lowest = min(self._domain.priorities.get(account.queue.name, ()), default=self._claim.priority + 1)
            if lowest + (policy is Victims.LOWER) <= self._claim.priority:
                found += [Victim(h, Ground.PRIORITY, self._domain, account) for h in self._yielding(account, policy)]
        return found

    def entitled(self) -> dict[Account, bool]:
        """Its queues and their ancestors that would be within their entitlement, or have such a queue below.

        True where that rests on weights alone.
        """
        found: dict[Account, bool] = {}
        for account in self._accounts:
            gently = None
            while account.parent and self._accounts[0].queue.reclaims is not Victims.NEVER:
                if gently is not False and self._within(account):
                    gently = account.by_weight
                if gently is not None:
                    found.setdefault(account, gently)
                account = account.parent
        return found

    def _within(self, account: Account) -> bool:
        """In every resource that it asks for, or two queues could each reclaim a different one for ever."""
        within = False
        for cell, more in self._wanted.items():
            if cell.account is account and (due := cell.entitlement()) is not None:
                if cell.used_later + more > due + _ROUNDING:
                    return False
                within = True
        return within

    def to_reclaim(self, entitled: dict[Account, bool]) -> list[Victim]:
        policy = self._accounts[0].queue.reclaims
        return [
            Victim(holding, Ground.RECLAIM, self._domain, account, None, excess, gently)
            for ours, gently in entitled.items()
            for account, excess in self._borrowers(ours, entitled_only=True)
            for holding in self._yielding(account, policy)
        ]

    def to_borrow_from(self) -> list[Victim]:
        queue = self._accounts[0].queue
        if not queue.preempts_to_borrow:
            return []
        highest = queue.preempts_to_borrow_up_to
        return [
            Victim(holding, Ground.BORROW, self._domain, account, None, excess)
            for ours in self._accounts[0].upwards()
            for account, excess in self._borrowers(ours, entitled_only=False)
            for holding in self._yielding(account, Victims.LOWER)
            if highest is None or holding.claim.priority <= highest
        ]

    def _borrowers(
        self, ours: Account, entitled_only: bool
    ) -> Iterator[tuple[Account, tuple[tuple[tuple[Cell, float], ...], ...]]]:
        """Queues under the siblings of `ours` that use more than their due of something that the claim lacks."""
        if ours.parent is None:
            return
        lacking = self._lacking()
        keys = [
            (cell.flavor, cell.resource)
            for cell in self._wanted
            if cell.account is ours and cell.resource in lacking
            if not entitled_only or any(c.resource == cell.resource and self._has_due(c, ours) for c in self._wanted)
        ]
        related = {cell.account for cell in self._wanted}
        stack: list[tuple[Account, tuple[tuple[tuple[Cell, float], ...], ...]]]
        stack = [(sibling, ()) for sibling in ours.parent.children if sibling.claims and sibling not in related]
        while stack:
            account, above = stack.pop()
            level = tuple(
                (cell, due)
                for key in keys
                if (cell := account.cells.get(key)) and cell.used_later > (due := cell.entitlement() or 0) + _ROUNDING
            )
            if level and account.queue.reclaimable:
                yield account, (*above, level)
                stack += [(child, (*above, level)) for child in account.children if child.claims]

    @staticmethod
    def _has_due(cell: Cell, at_or_below: Account) -> bool:
        return bool(cell.entitlement()) and at_or_below in cell.account.upwards()

    def _lacking(self) -> set[str]:
        """The resources of which quota or nodes have too little; all, if only their combination is short."""
        lacking = {
            c.resource for c, more in self._wanted.items() if c.account in self._accounts and c.blocker(more, LATER)
        }
        if lacking and self._accounts[0].queue.pooled:
            return lacking
        for batch in self._batches:
            hosts = [host for host in batch.option.pool.hosts.values() if host.usable]
            for resource, each in batch.ask.amounts:
                if sum(max(0, host.free(resource, LATER)) // each for host in hosts) < batch.count:
                    lacking.add(resource)
        return lacking or {cell.resource for cell in self._wanted}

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
