"""Whose turn it is."""

from hanse.core.scheduling.ledger import Account, Cell
from hanse.core.scheduling.waiting import Group, Line, Rank
from hanse.model.resources import Resources

QueueRank = tuple[int, bool, tuple[float, ...]]


def rank(group: Group) -> Rank:
    """Queues go by their priority, then by whether they would borrow, then by share. In one, claims go by place.

    A claim in several queues has the turn of the best of them.
    """
    return (*min([queue_rank(line) for line in group.lines]), *group.place)


def queue_rank(line: Line) -> QueueRank:
    account = line.domain.ledger.account(line.queue)
    borrows = account.by_weight or not within_guarantee(line.places[0][2], account)
    return -account.queue.priority, borrows, shares(account, line.domain.fleet.capacity)


def within_guarantee(group: Group, account: Account) -> bool:
    """Would the queue still be within its guarantee with the group's first claim, in its preferred flavors?"""
    wanted: dict[Cell, int] = {}
    for part in group.parts if isinstance(group.parts, list) else ():
        for _, ask, count in part.wants:
            if ask.account is account:
                for cell, each in ask.options[0].charges:
                    if cell.guarantee is not None:
                        wanted[cell] = wanted.get(cell, 0) + each * count
    return bool(wanted) and all(cell.used_later + more <= (cell.guarantee or 0) for cell, more in wanted.items())


def shares(account: Account, capacity: Resources) -> tuple[float, ...]:
    """From the top of the tree down, so that a department is not served more for having more teams."""
    return tuple([_dominant_share(above, capacity) for above in account.line])


def _dominant_share(account: Account, capacity: Resources) -> float:
    """From -1 to 0 as its guarantee fills up; beyond that, its fraction of the domain divided by its weight."""
    share = 0.0 if account.by_weight else -1.0
    for cell in account.cells.values():
        used, guarantee = cell.used_later, cell.guarantee
        if not used or (guarantee is None and not account.by_weight):
            continue
        if guarantee and used <= guarantee:
            share = max(share, used / guarantee - 1)
        else:
            whole = (capacity.get(cell.resource) or used) * max(account.queue.weight, 1e-9)
            share = max(share, (used - (guarantee or 0)) / whole)
    return share
