"""A domain's queues as users read them."""

from hanse.core.scheduling.domain import Domain
from hanse.core.scheduling.ledger import Account
from hanse.core.scheduling.waiting import Waiting
from hanse.model.resources import CPU, MEMORY, Resources, as_numbers
from hanse.model.views import QueueView


def queue_views(domain: Domain, waiting: Waiting) -> list[QueueView]:
    """A parent's usage and counts include the queues below it."""
    return [_view(domain, domain.ledger.account(name), waiting) for name in sorted(domain.queues)]


def _view(domain: Domain, account: Account, waiting: Waiting) -> QueueView:
    queue = account.queue
    guaranteed: Resources = {}
    limit: Resources = {}
    for quota in queue.quotas:
        _add(guaranteed, quota.guaranteed)
        _add(limit, quota.limit)
    for quota in queue.quotas:  # a flavor without a limit leaves the whole resource without one
        for resource in quota.guaranteed.keys() - quota.limit.keys():
            limit.pop(resource, None)
    used: Resources = {CPU: 0, MEMORY: 0}
    borrowed: Resources = {}
    by_flavor: dict[str, Resources] = {}
    for (flavor, resource), cell in sorted(account.cells.items()):
        if cell.used_now or cell.guarantee:
            _add(used, {resource: cell.used_now})
            if flavor:
                by_flavor.setdefault(flavor, {})[resource] = cell.used_now
        if cell.guarantee is not None and cell.used_now > cell.guarantee:
            _add(borrowed, {resource: cell.used_now - cell.guarantee})
    names = [below.queue.name for below in account.downwards()]
    return QueueView(
        domain=domain.name,
        name=queue.name,
        parent=queue.parent,
        state=queue.state.value,
        weight=queue.weight,
        guaranteed=as_numbers(guaranteed),
        limit=as_numbers(limit),
        used=as_numbers(used),
        borrowed=as_numbers(borrowed),
        used_by_flavor={flavor: as_numbers(amounts) for flavor, amounts in by_flavor.items()},
        running=sum(len(domain.holdings.get(name, ())) for name in names),
        waiting=sum(len(line.places) for name in names if (line := waiting.line(domain, name))),
    )


def _add(total: Resources, more: Resources) -> None:
    for resource, amount in more.items():
        total[resource] = total.get(resource, 0) + amount
