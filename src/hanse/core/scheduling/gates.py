"""Where a group waits: with whom it shares its obstacle, and what could remove that."""

from collections.abc import Hashable, Sequence

from hanse.core.scheduling.ledger import Cell
from hanse.core.scheduling.ordering import queue_rank, within_guarantee
from hanse.core.scheduling.packing import Batch
from hanse.core.scheduling.planning import Obstacle, QuotaShortage, Shortage
from hanse.core.scheduling.state import State
from hanse.core.scheduling.victims import ROUNDING
from hanse.core.scheduling.waiting import Bar, Group, Line, Parking


def lack(obstacle: Obstacle) -> Parking:
    """What is lacking, in terms that hold for any queue and for as many sizes as possible."""
    domain = obstacle.part.domain
    keys: list[Hashable] = []
    signals: list[Hashable] = [domain.reserving]
    bars = []
    for batches, shortage in zip(obstacle.part.choices(), obstacle.shortages, strict=True):
        signals.append(shortage.blocker if isinstance(shortage, QuotaShortage) else domain)
        if bar := _bar(batches, shortage):
            # A round figure, if that is not met either, gathers claims of many sizes at one gate.
            rounded = Bar(bar.where, bar.resource, 1 << bar.amount.bit_length() - 1)
            bars.append(bar if rounded.is_met() else rounded)
            keys.append(bars[-1])
        elif isinstance(shortage, QuotaShortage):
            keys.append((shortage.blocker, *[(b.ask, b.count, b.option) for b in batches]))
        else:
            keys.append(tuple([(b.ask.amounts, b.count, b.option.pool, b.ask.spread) for b in batches]))
    return Parking(tuple(keys), signals, tuple(bars) if len(bars) == len(keys) else ())


def _bar(batches: Sequence[Batch], shortage: Shortage) -> Bar | None:
    if isinstance(shortage, QuotaShortage):
        return Bar(shortage.blocker, shortage.cell.resource, shortage.reaching) if len(batches) == 1 else None
    ask = shortage.batch.ask
    bars = (Bar(ask.domain.fleet, resource, amount) for resource, amount in ask.amounts)
    return next((bar for bar in bars if not bar.is_met()), None)


def among_others(state: State, group: Group, lacking: Parking) -> Parking:
    """For a group with no right to evict. Those at one gate are bound by a reservation alike."""
    key: list[Hashable] = [lacking.key, group.head.longest]
    for line in group.lines:
        account = line.domain.ledger.account(line.queue)
        key += (line.domain, account.queue.priority, not account.by_weight and within_guarantee(group, account))
        if reservation := state.reservations.get(line.domain):
            big = state.waiting.claims[reservation.claim.id][1]
            if line in big.lines and group.place <= (-reservation.claim.priority, reservation.claim.order):
                key.append(group)
    return Parking(tuple(key), lacking.signals, lacking.bars)


def as_preemptor(group: Group, lacking: Parking) -> Parking:
    """Its rights are its own, and any coming or going in its trees may complete a set of victims."""
    signals = list(lacking.signals)
    for line in group.lines:
        signals += [line.domain.ledger.account(line.queue).top, line.domain]
    return Parking(group, signals)


def file_anew(state: State, line: Line) -> None:
    """The line's queue uses less than it did, so its groups move up at their gates."""
    waiting, account = state.waiting, line.domain.ledger.account(line.queue)
    # Quota that a queue keeps to itself changes how much of a claim reaches the cell that blocks it.
    keeps = any(cell.kept for above in account.upwards() for cell in above.cells.values())
    state.parts(line.places[0][2])
    rank = queue_rank(line)
    for group in line.groups:
        if (gate := group.gate) and gate.signals:
            if keeps or len(group.lines) > 1:
                waiting.wake(group)
            else:
                waiting.file(group, gate, (*rank, *group.place))


def newly_entitled(line: Line) -> list[Group]:
    """The parked groups that might now be within their queue's entitlement, or an ancestor's, and so reclaim."""
    headroom: dict[Cell, float] = {}  # at the level that has the most
    for first in line.domain.ledger.account(line.queue).cells.values():
        cell = first
        while cell.parent:
            if (due := cell.entitlement()) is not None:
                headroom[first] = max(headroom.get(first, 0), due - cell.used_later + ROUNDING)
            elif any(other.entitlement() is not None for other in cell.account.cells.values()):
                headroom[first] = float("inf")
            cell = cell.parent
    if not headroom:
        return []
    return [
        group
        for group in line.groups
        if group.gate and group.gate.signals and group.gate.key is not group and _may_be_within(group, headroom)
    ]


def _may_be_within(group: Group, headroom: dict[Cell, float]) -> bool:
    for part in group.parts if isinstance(group.parts, list) else ():
        for _, ask, count in part.wants:
            for option in ask.options:
                for cell, each in option.charges:
                    if each * count > headroom.get(cell, each * count):
                        break
                else:
                    return True
    return False
