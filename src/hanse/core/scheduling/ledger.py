"""A domain's tree of queues, and the arithmetic of guarantees, limits and lending."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from hanse.core.scheduling.outlook import FREE, LATER, Outlook
from hanse.model.errors import invalid
from hanse.model.queues import Queue
from hanse.model.resources import Resources

DEEPEST = 32  # levels of queues
_WORTH_ANNOUNCING = 0.95


@dataclass(slots=True, eq=False)
class Cell:
    """One queue's books for one resource in one flavor. Every figure includes the queues below it."""

    account: "Account"
    flavor: str
    resource: str
    parent: "Cell | None"
    guarantee: int | None = None
    guaranteed_below: int = 0
    ceiling: float = inf
    kept: int = 0  # never lent, so its parent counts it as taken even while it is idle
    used_now: int = 0
    used_later: int = 0
    # What is used, plus what the queues below keep idle. The ceiling bounds this.
    load_now: int = 0
    load_later: int = 0
    load_idle: int = 0

    def charge(self, now: int, later: int) -> None:
        cell: Cell | None = self
        up_now, up_later = now, later
        while cell:
            cell.used_now += now
            cell.used_later += later
            before_now, before_later, kept = cell.load_now, cell.load_later, cell.kept
            cell.load_now += up_now
            cell.load_later += up_later
            if kept:
                up_now = max(kept, cell.load_now) - max(kept, before_now)
                up_later = max(kept, cell.load_later) - max(kept, before_later)
            cell = cell.parent

    def load(self, outlook: Outlook) -> int:
        if outlook is FREE:
            return max(self.load_now, self.load_later)
        return self.load_later if outlook is LATER else self.load_idle

    def blocker(self, amount: int, outlook: Outlook) -> "tuple[Cell, int] | None":
        """The first cell whose ceiling so much more would pass, and how much of the amount would reach it."""
        cell: Cell | None = self
        while cell and amount > 0:
            if cell.kept or cell.ceiling != inf:
                load = cell.load(outlook)
                if load + amount > cell.ceiling:
                    return cell, amount
                if cell.kept > load:
                    amount -= cell.kept - load
            cell = cell.parent
        return None

    def is_overdrawn(self) -> bool:
        load = self.load(FREE)
        return load > self.ceiling or (load > self.kept and self.parent is not None and self.parent.is_overdrawn())

    def entitlement(self) -> float | None:
        """What it may take back from others: its guarantee, or else its weight's share among busy siblings."""
        if self.guarantee is not None or self.parent is None:
            return self.guarantee
        whole = self.parent.entitlement()
        if whole is None or not self.account.by_weight:
            return None
        weights = self.parent.account.busy_weight
        fraction = min(1.0, self.account.queue.weight / weights) if weights > 1e-9 else 0.0
        return self.guaranteed_below + max(0, whole - self.parent.guaranteed_below) * fraction


@dataclass(slots=True, eq=False)
class Account:
    queue: Queue
    defined: bool
    parent: "Account | None" = None
    children: list["Account"] = field(default_factory=list)
    cells: dict[tuple[str, str], Cell] = field(default_factory=dict)
    by_weight: bool = False  # it has no guarantee at all
    line: tuple["Account", ...] = ()  # those that compete for a share, from the top down to itself
    claims: int = 0  # waiting or running, here or below
    busy_weight: float = 0  # of the children by weight that have claims
    announced_weight: float = 0  # its highest since a change was last announced

    @property
    def top(self) -> "Account":
        return self.line[0].parent or self.line[0] if self.line else self

    def upwards(self) -> Iterator["Account"]:
        account: Account | None = self
        while account:
            yield account
            account = account.parent

    def downwards(self) -> Iterator["Account"]:
        yield self
        for child in self.children:
            yield from child.downwards()

    def count_claim(self, step: int) -> bool:
        """Says whether shares by weight have changed. Among many queues, small gains are left to add up first."""
        changed = False
        account = self
        while parent := account.parent:
            account.claims += step
            if account.by_weight and account.claims == max(step, 0):
                parent.busy_weight += step * account.queue.weight
                if step > 0:
                    parent.announced_weight, changed = max(parent.announced_weight, parent.busy_weight), True
                elif parent.busy_weight <= _WORTH_ANNOUNCING * parent.announced_weight:
                    parent.announced_weight, changed = parent.busy_weight, True
            account = parent
        account.claims += step
        return changed


class Ledger:
    """Built anew whenever a definition changes, and then charged with every seat again."""

    def __init__(self, domain: str, queues: dict[str, Queue], capacity: Resources) -> None:
        self._queues = queues
        self._capacity = capacity
        # Queues that are not pooled share the nodes, as if those were their common parent's guarantee.
        self.root = Account(Queue(domain, ""), defined=False)
        self.accounts: dict[str, Account] = {}
        for name in sorted(queues):
            self.account(name)
        for top in [self.root, *(account for account in self.accounts.values() if account.parent is None)]:
            self._settle(top)
        self.follow_capacity()

    def account(self, name: str, pooled: bool = False, depth: int = 0) -> Account:
        if name in self.accounts:
            return self.accounts[name]
        queue = self._queues.get(name) or Queue(self.root.queue.domain, name, cohort=True, pooled=pooled)
        parent = None if queue.pooled else self.root
        if queue.parent and (queue.pooled or queue.parent in self._queues) and depth < DEEPEST:
            parent = self.account(queue.parent, queue.pooled, depth + 1)
        account = self.accounts.setdefault(name, Account(queue, name in self._queues, parent))
        account.by_weight = not queue.pooled and not any(quota.guaranteed for quota in queue.quotas)
        account.line = (account,)
        if parent:
            parent.children.append(account)
            if parent.parent:
                account.line = (*parent.line, account)
        return account

    def cell(self, account: Account, flavor: str, resource: str) -> Cell:
        if cell := account.cells.get((flavor, resource)):
            return cell
        parent = self.cell(account.parent, flavor, resource) if account.parent else None
        cell = account.cells[flavor, resource] = Cell(account, flavor, resource, parent)
        if account.queue.pooled:
            cell.guarantee = 0
            cell.ceiling = inf if parent else 0
        elif account is self.root:
            cell.guarantee = self._capacity.get(resource, 0)
        return cell

    def follow_capacity(self) -> None:
        for cell in self.root.cells.values():
            cell.guarantee = self._capacity.get(cell.resource, 0)
            # Unless something is kept, the nodes say the same, and better.
            cell.ceiling = cell.guarantee if cell.load_idle else inf

    def _settle(self, account: Account) -> None:
        for child in account.children:
            self._settle(child)
        pooled = account.queue.pooled
        for cell in account.cells.values() if pooled else ():
            cell.guarantee = cell.guaranteed_below
        for quota in account.queue.quotas:
            for resource in quota.guaranteed | quota.limit | quota.lendable:
                cell = self.cell(account, quota.flavor, resource)
                below = cell.guaranteed_below if pooled else 0
                if resource in quota.guaranteed:
                    cell.guarantee = below + quota.guaranteed[resource]
                if resource in quota.limit:
                    cell.ceiling = below + quota.limit[resource]
                elif pooled:
                    cell.ceiling = inf
                if resource in quota.lendable:
                    cell.kept = max(0, (cell.guarantee or 0) - quota.lendable[resource])
        for cell in account.cells.values():
            cell.load_now = cell.load_later = cell.load_idle
            if cell.parent:
                cell.parent.guaranteed_below += max(cell.guarantee or 0, cell.guaranteed_below)
                cell.parent.load_idle += max(cell.kept, cell.load_idle)
            elif pooled:
                stated = any(q.flavor == cell.flavor and cell.resource in q.limit for q in account.queue.quotas)
                cell.ceiling = min(cell.ceiling if stated else inf, cell.guarantee or 0)


def check_tree(queue: Queue, queues: dict[str, Queue]) -> None:
    """Refuses a definition that would not leave the domain's queues a tree of one kind."""
    chain = [queue.name]
    above = queue.parent
    while above:
        if above in chain:
            raise invalid(f"queue {queue.name} would be its own ancestor: {' -> '.join([*chain, above])}")
        chain.append(above)
        above = queues[above].parent if above in queues else ""
    level, depth = {queue.name}, len(chain)
    while level := {other.name for other in queues.values() if other.parent in level and other.name != queue.name}:
        depth += 1
        if depth > DEEPEST:
            break
    if depth > DEEPEST:
        raise invalid(f"queue {queue.name} would make a tree of more than {DEEPEST} levels")
    for other in queues.values():
        related = other.name == queue.parent or other.parent == queue.name
        if related and other.name != queue.name and other.pooled != queue.pooled:
            pooled, plain = (queue, other) if queue.pooled else (other, queue)
            raise invalid(
                f"queues {pooled.name} and {plain.name} cannot be in one tree: "
                f"{pooled.name} shares a cohort's quota, and {plain.name} shares the nodes"
            )
