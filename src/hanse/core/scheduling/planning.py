"""Fits a gang into quota and onto nodes, in all its domains, or finds what is in the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from hanse.core.scheduling.domain import Ask, Berth, Domain
from hanse.core.scheduling.ledger import Cell
from hanse.core.scheduling.outlook import Outlook
from hanse.core.scheduling.packing import Batch, NodeShortage, Packing, pack

_MOST_CHOICES = 256  # of flavors for all the parties in a domain


@dataclass(slots=True)
class Part:
    """What a gang asks of one domain."""

    domain: Domain
    wants: list[tuple[int, Ask, int]]  # party, ask and number of seats

    def choices(self) -> Iterator[tuple[Batch, ...]]:
        """Each way to give its parties flavors, in the order of preference."""
        batches = [[Batch(party, ask, count, option) for option in ask.options] for party, ask, count in self.wants]
        return islice(product(*batches), _MOST_CHOICES)


@dataclass(slots=True)
class QuotaShortage:
    cell: Cell  # of the claim's own queue
    amount: int
    blocker: Cell  # that one or an ancestor
    reaching: int  # how much of the amount the blocker would have to find


Shortage = QuotaShortage | NodeShortage


@dataclass(slots=True)
class Obstacle:
    part: Part
    shortages: list[Shortage]  # one for each choice of flavors


def plan(parts: Sequence[Part], outlook: Outlook) -> list[Berth] | Obstacle:
    """The berths do not count yet."""
    packing: Packing = []
    for part in parts:
        found = fit(part, outlook)
        if isinstance(found, Obstacle):
            return found
        packing += found
    if len(packing) > 1:
        packing.sort(key=lambda share: share[0].party)
    return [
        Berth(b.ask.domain, b.party, b.ask.account.queue.name, host, b.ask.amounts, b.option.flavors, b.option.charges)
        for b, host, count in packing
        for _ in range(count)
    ]


def fit(part: Part, outlook: Outlook) -> Packing | Obstacle:
    """Flavors are tried in the queue's order, and the first that has both quota and nodes wins."""
    shortages: list[Shortage] = []
    for batches in part.choices():
        found = quota_shortage(batches, outlook) or pack(batches, outlook)
        if isinstance(found, list):
            return found
        shortages.append(found)
    return Obstacle(part, shortages)


def quota_shortage(batches: Sequence[Batch], outlook: Outlook) -> QuotaShortage | None:
    if len(batches) == 1:
        for cell, each in batches[0].option.charges:
            amount = each * batches[0].count
            if blocked := cell.blocker(amount, outlook):
                return QuotaShortage(cell, amount, *blocked)
        return None
    wanted: dict[Cell, int] = {}
    for batch in batches:
        for cell, each in batch.option.charges:
            wanted[cell] = wanted.get(cell, 0) + each * batch.count
    # Parties in different queues may draw on one ancestor, so each sees what those before it would take.
    taken: dict[Cell, int] = {}
    for cell, amount in wanted.items():
        above: Cell | None = cell
        reaching = amount
        while above and reaching > 0:
            load = above.load(outlook) + taken.get(above, 0)
            if load + reaching > above.ceiling:
                return QuotaShortage(cell, amount + taken.get(above, 0), above, reaching + taken.get(above, 0))
            taken[above] = taken.get(above, 0) + reaching
            reaching -= max(0, above.kept - load)
            above = above.parent
    return None
