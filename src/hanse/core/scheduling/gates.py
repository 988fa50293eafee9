"""Where a group waits: with whom it shares its obstacle, and which signals could remove that."""

from collections.abc import Hashable

from hanse.core.scheduling.admission import Behind, Reserved, Short
from hanse.core.scheduling.planning import Obstacle, QuotaShortage
from hanse.core.scheduling.waiting import Group, Promise
from hanse.model.reasons import Reason

Parking = tuple[Hashable, list[Hashable]]  # the gate's key, and its signals


def gate_for(group: Group, answer: Reason | Promise | Behind | Short | Reserved) -> Parking:
    match answer:
        case Reason():
            return None, []  # a new definition or node wakes everyone
        case Promise():
            return group, [line.domain for line in group.lines]
        case Behind():
            return group, [answer.line]
        case Short():
            key, signals = _lack(answer.obstacle)
            return (key, group.head.preempts), signals
        case Reserved():
            key, signals = _lack(answer.obstacle)
            return (key, *answer.reservations), [*signals, *answer.reservations]


def gate_for_preemptor(group: Group, answer: Short) -> Parking:
    """Its rights are its own, and any coming or going in its trees may complete a set of victims."""
    signals = _lack(answer.obstacle)[1]
    for line in group.lines:
        signals += [line.domain.ledger.account(line.queue).top, line.domain]
    return group, signals


def _lack(obstacle: Obstacle) -> Parking:
    """What exactly is lacking, in terms that hold for any queue, and whose giving up room could change that."""
    part = obstacle.part
    keys: list[Hashable] = []
    signals: list[Hashable] = []
    for batches, shortage in zip(part.choices(), obstacle.shortages, strict=True):
        if isinstance(shortage, QuotaShortage):
            keys.append((shortage.blocker, shortage.reaching, shortage.cell if len(batches) > 1 else None))
            signals.append(shortage.blocker)
        else:
            keys.append(tuple([(b.ask.amounts, b.count, b.option.pool, b.ask.spread) for b in batches]))
            signals.append(part.domain)
    return tuple(keys), signals
