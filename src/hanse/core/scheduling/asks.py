"""Resolves a need against its domain's definitions: may it use the queue, and with which flavors?"""

from itertools import islice, product

from hanse.core.scheduling.claims import Need
from hanse.core.scheduling.domain import PODS, Ask, Domain, Option
from hanse.core.scheduling.hosts import Amounts
from hanse.core.scheduling.matching import barring, describe_taint, meets
from hanse.model.queues import NAMESPACE_LABEL, Queue, QueueAlias, QueueState
from hanse.model.reasons import Code, Reason
from hanse.model.resources import CPU, describe

_MOST_OPTIONS = 256
_MOST_REMEMBERED = 4096
STOPPED = (QueueState.HELD, QueueState.DRAINING)


def amounts_of(need: Need) -> Amounts:
    return tuple(sorted([item for item in need.resources.items() if item[1] > 0]))


def resolve(domain: Domain, need: Need, namespace: str) -> Ask | Reason:
    """A reason stands until a definition changes."""
    amounts = amounts_of(need)
    key = (need.queue, need.alias, namespace, amounts, need.placement)
    if ask := domain.asks.get(key):
        return ask
    if refusal := _refusal(domain, need, namespace):
        return refusal
    queue = domain.queues[need.queue]
    choices = _flavor_choices(domain, queue, need, amounts)
    if isinstance(choices, Reason):
        return choices
    capacity = domain.fleet.capacity
    size, lead = max(((n / (capacity.get(r) or 1), (r, n)) for r, n in amounts), default=(0.0, (CPU, 0)))
    spread = queue.spread if need.placement.spread is None else need.placement.spread
    ask = Ask(domain, domain.ledger.account(need.queue), amounts, need.placement, spread, lead, size)
    for flavors in choices:
        kinds = tuple(domain.flavors[name] for name in dict.fromkeys(flavors.values()) if name)
        pool = domain.fleet.pool(need.placement, kinds)
        ask.options.append(Option(flavors, domain.charges(need.queue, amounts, flavors), pool))
    if len(domain.asks) >= _MOST_REMEMBERED:
        domain.asks.clear()
        domain.fleet.forget_pools()
    domain.asks[key] = ask
    return ask


def stopped_by(domain: Domain, need: Need, namespace: str, states: tuple[QueueState, ...]) -> str:
    """The name and state of the need's alias, queue or ancestor that is in one of these states, if any is."""
    alias = domain.aliases.get((namespace, need.alias))
    above: list[Queue | QueueAlias] = [account.queue for account in domain.ledger.account(need.queue).upwards()]
    for definition in [alias, *above] if alias else above:
        if definition.state in states:
            return f"queue {definition.name} at {domain.name} is {definition.state.lower()}"
    return ""


def _refusal(domain: Domain, need: Need, namespace: str) -> Reason | None:
    queue = domain.queues.get(need.queue)
    where = f"queue {need.queue} at {domain.name}"
    if queue is None:
        return Reason(Code.QUEUE_UNUSABLE, f"{where} does not exist", domain.name, "apply the queue")
    if queue.cohort:
        return Reason(
            Code.QUEUE_UNUSABLE, f"{where} is a cohort, which takes no jobs", domain.name, "use a queue in it"
        )
    if queue.namespaces is None or not all(meets({NAMESPACE_LABEL: namespace}, test) for test in queue.namespaces):
        message = f"{where} takes no jobs from namespace {namespace}"
        return Reason(Code.QUEUE_UNUSABLE, message, domain.name, "change the queue's namespace selector")
    if message := stopped_by(domain, need, namespace, STOPPED):
        return Reason(Code.QUEUE_HELD, message, domain.name, "open the queue")
    for quota in queue.quotas:
        if quota.flavor and quota.flavor not in domain.flavors:
            message = f"{where} has quota in flavor {quota.flavor}, which does not exist"
            return Reason(Code.QUEUE_UNUSABLE, message, domain.name, "apply the flavor")
    return None


def _flavor_choices(domain: Domain, queue: Queue, need: Need, amounts: Amounts) -> list[dict[str, str]] | Reason:
    """Resources that are offered in the same flavors form a group, which gets one flavor."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for resource, amount in (*amounts, (PODS, 0)):
        offered = tuple(
            dict.fromkeys(q.flavor for q in queue.quotas if resource in q.guaranteed or resource in q.limit)
        )
        if offered:
            groups.setdefault(offered, []).append(resource)
        elif queue.pooled and amount:
            message = f"needs {describe(resource, amount)}; queue {queue.name} at {domain.name} has no quota for it"
            return Reason(Code.NEVER_FITS, message, domain.name, f"add {resource} to the queue, or use another queue")
    allowed = []
    for offered in groups:
        taints = {
            name: barring(flavor.taints, need.placement.tolerations + flavor.tolerations)
            for name in offered
            if (flavor := domain.flavors.get(name))
        }
        allowed.append([name for name in offered if not taints.get(name)])
        if not allowed[-1]:
            listed = ", ".join(f"{name} ({describe_taint(taint)})" for name, taint in taints.items() if taint)
            message = f"tolerates no flavor of queue {queue.name} at {domain.name}: {listed}"
            return Reason(Code.NO_MATCHING_NODE, message, domain.name, "add a toleration, or use another queue")
    return [
        {r: name for name, group in zip(choice, groups.values(), strict=True) for r in group if name or r == PODS}
        for choice in islice(product(*allowed), _MOST_OPTIONS)
    ]
