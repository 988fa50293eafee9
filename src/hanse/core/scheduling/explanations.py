"""Puts into words what planning found to be in a claim's way, and why a victim must go."""

from collections.abc import Iterable, Sequence
from itertools import islice

from hanse.core.scheduling.claims import Claim
from hanse.core.scheduling.domain import Domain
from hanse.core.scheduling.hosts import Amounts, Host
from hanse.core.scheduling.ledger import Cell
from hanse.core.scheduling.outlook import FREE, IDLE, WHOLE, Outlook
from hanse.core.scheduling.packing import NodeShortage, room_on
from hanse.core.scheduling.planning import Obstacle, Part, QuotaShortage, plan
from hanse.core.scheduling.victims import Ground, Victim
from hanse.model.reasons import Code, Reason
from hanse.model.resources import describe, describe_amount

_NAMED = 4  # jobs or nodes in one sentence


def why_never(parts: Sequence[Part]) -> Reason | None:
    """Why the claim could not start even if nothing else ran."""
    idle = plan(parts, IDLE)
    if not isinstance(idle, Obstacle):
        return None
    whole = plan(parts, WHOLE)
    if not isinstance(whole, Obstacle):
        return _unusable_nodes(idle.part.domain, {b.host: None for b in whole if b.domain is idle.part.domain})
    domain = whole.part.domain
    if not any(host.declared for host in domain.fleet.hosts.values()):
        return Reason(Code.NO_AGENT, f"{domain.name} has no agent", domain.name, f"start the site of {domain.name}")
    if all(isinstance(s, NodeShortage) and not s.batch.option.pool.hosts for s in whole.shortages):
        causes = {
            c: n
            for s in whole.shortages
            if isinstance(s, NodeShortage)
            for c, n in s.batch.option.pool.ruled_out.items()
        }
        listed = "; ".join(f"{_count(number, 'node')} {cause}" for cause, number in causes.items())
        advice = "change its selector or tolerations, or add such a node"
        return Reason(Code.NO_MATCHING_NODE, f"no node of {domain.name} matches: {listed}", domain.name, advice)
    if any(isinstance(s, NodeShortage) and s.unproven for s in whole.shortages):
        message = f"its replicas are of several sizes, and a bounded search found no place for all at {domain.name}"
        advice = "add a node, or pin its roles to nodes with selectors"
        return Reason(Code.INSUFFICIENT_RESOURCES, f"{message}, even when idle", domain.name, advice)
    quota = isinstance(whole.shortages[0], QuotaShortage)
    advice = "ask for less, or raise the quota" if quota else "ask for less, or add a node"
    return Reason(Code.NEVER_FITS, _sentence(whole, WHOLE), domain.name, advice)


def _unusable_nodes(domain: Domain, needed: Iterable[Host]) -> Reason:
    hosts = [host for host in needed if not host.usable]
    states = _listed([f"{host.id} is {host.why_not or 'offline'}" for host in hosts])
    if all(host.why_not == "drained" for host in hosts):
        message = f"needs a node that takes no new jobs: {states}"
        return Reason(Code.NO_MATCHING_NODE, message, domain.name, "end the drain, or add a node")
    some = any(host.usable for host in domain.fleet.hosts.values())
    message = f"{domain.name} has no agent {'with room for it' if some else 'connected'}: {states}"
    return Reason(Code.NO_AGENT, message, domain.name, f"start the agent of {domain.name} again")


def why_not_now(obstacle: Obstacle) -> Reason:
    first = next((s for s in obstacle.shortages if isinstance(s, QuotaShortage) or s.batch.option.pool.hosts), None)
    domain = obstacle.part.domain
    if isinstance(first, QuotaShortage):
        return Reason(Code.QUOTA, _sentence(obstacle, FREE), domain.name, detail=_quota_holders(domain, first.blocker))
    detail = ""
    if first and (host := _emptiest(first, FREE)):
        short = _short_on(host, first, FREE)
        detail = _held_by(host.tenants.values(), short[0][0]) if short else ""
    return Reason(Code.INSUFFICIENT_RESOURCES, _sentence(obstacle, FREE), domain.name, detail=detail)


def _sentence(obstacle: Obstacle, outlook: Outlook) -> str:
    sentences = dict.fromkeys(
        _quota(shortage, outlook) if isinstance(shortage, QuotaShortage) else _nodes(shortage, outlook)
        for shortage in obstacle.shortages
    )
    return "; or ".join(islice(sentences, 3))


def _quota(shortage: QuotaShortage, outlook: Outlook) -> str:
    cell, blocker = shortage.cell, shortage.blocker
    resource, queue = cell.resource, blocker.account.queue
    needs = f"needs {describe(resource, shortage.amount)}" + (f" of flavor {cell.flavor}" if cell.flavor else "")
    ceiling, load = int(blocker.ceiling), blocker.load(outlook)
    used = max(blocker.used_now, blocker.used_later) if outlook is FREE else 0
    kept = f", and {describe_amount(resource, load - used)} kept for other queues" if load > used else ""
    if not queue.name:
        owner = f"the nodes of {queue.domain} have"
    elif queue.pooled and blocker.parent is None:
        owner = f"{'queue' if blocker is cell else 'cohort'} {queue.name} at {queue.domain} has a quota of"
    else:
        owner = f"{'queue' if blocker is cell else 'its parent queue'} {queue.name} at {queue.domain} has a limit of"
    in_use = f", of which {describe_amount(resource, used)} in use" if outlook is FREE else ""
    return f"{needs}; {owner} {describe_amount(resource, ceiling)}{in_use}{kept}"


def _nodes(shortage: NodeShortage, outlook: Outlook) -> str:
    batch = shortage.batch
    domain = batch.ask.domain.name
    flavors = "/".join(dict.fromkeys(filter(None, batch.option.flavors.values())))
    of_flavor = f" of flavor {flavors}" if flavors else ""
    host = _emptiest(shortage, outlook)
    if host is None:
        return f"needs a node{of_flavor}, and {domain} has none that it can use"
    size = " and ".join(describe(*item) for item in batch.ask.amounts)
    if shortage.placed or not shortage.alone:
        beside = "" if shortage.alone else " beside its other replicas"
        room = f"{domain} has room for {shortage.placed}{beside}" + ("" if outlook is FREE else ", even when idle")
        scarcest = next((resource for resource, _ in _short_on(host, shortage, outlook)), "")
        return f"needs {_count(batch.count, 'replica')} of {size}{of_flavor} at once; {room}{_source(host, scarcest)}"
    resource, amount = _short_on(host, shortage, outlook)[0]
    most = describe_amount(resource, max(0, host.free(resource, outlook)))
    nodes = f"one node{of_flavor}" + (f" for each of {batch.count} replicas" if batch.count > 1 else "")
    if any(other.free(resource, outlook) >= amount for other in _usable(shortage, outlook)):
        return f"needs {size} on {nodes}; no node has all of that, and {host.id} has {most} {resource}"
    if outlook is not FREE and not host.free(resource, outlook):
        return f"needs {describe(resource, amount)}; no node{of_flavor} of {domain} that it may use has any"
    has = "the most free is" if outlook is FREE else "the largest has"
    return f"needs {describe(resource, amount)} on {nodes}; {has} {most}, on {host.id}{_source(host, resource)}"


def _source(host: Host, resource: str) -> str:
    source = host.node.sources.get(resource)
    return f" (its {resource} is that of {source})" if source else ""


def _usable(shortage: NodeShortage, outlook: Outlook) -> list[Host]:
    return [host for host in shortage.batch.option.pool.hosts.values() if host.usable or outlook is WHOLE]


def _emptiest(shortage: NodeShortage, outlook: Outlook) -> Host | None:
    """The node with the most of the resource that is furthest from being enough."""
    ask, pool = shortage.batch.ask, shortage.batch.option.pool
    best = [
        (host.free(resource, outlook) / amount, host.id, host)
        for resource, amount in ask.amounts
        for host in islice(ask.domain.fleet.candidates(pool, resource, 0, True, outlook), 1)
    ]
    return min(best, key=lambda entry: entry[:2])[2] if best else None


def _short_on(host: Host, shortage: NodeShortage, outlook: Outlook) -> list[tuple[str, int]]:
    """The resources that keep one more seat off the node, the worst first."""
    batch = shortage.batch
    seats = room_on(host, batch, batch.count, {}, outlook) + 1
    short = [
        (resource, amount) for resource, amount in batch.ask.amounts if host.free(resource, outlook) < seats * amount
    ]
    return sorted(short, key=lambda item: host.free(item[0], outlook) / item[1])


def _quota_holders(domain: Domain, blocker: Cell) -> str:
    holders = (
        holding
        for account in blocker.account.downwards()
        for holding in domain.holdings.get(account.queue.name, {}).values()
    )
    uses = [
        (holding.claim.job, ((cell.resource, amount),))
        for holding in islice(holders, 100)
        for berth in holding.berths.values()
        for cell, amount in berth.charges
        if berth.domain is domain and (cell.flavor, cell.resource) == (blocker.flavor, blocker.resource)
    ]
    return _held_by(uses, blocker.resource, more=next(holders, None) is not None)


def _held_by(uses: Iterable[tuple[str, Amounts]], resource: str, more: bool = False) -> str:
    totals: dict[str, int] = {}
    for job, amounts in uses:
        if amount := dict(amounts).get(resource):
            totals[job] = totals.get(job, 0) + amount
    largest = sorted(totals.items(), key=lambda item: (-item[1], item[0]))
    names = [f"{job} ({describe(resource, amount)})" for job, amount in largest]
    if not names:
        return ""
    return f"held by {', '.join(names[:_NAMED])} and others" if more else f"held by {_listed(names)}"


def why_evicted(victim: Victim, by: Claim) -> Reason:
    """The preemptor's name is its domain's business, so other parties read only that there was one."""
    domain, theirs = victim.domain.name, victim.account.queue.name
    queue = next(need.queue for need in by.needs if need.domain == domain)
    private = victim.is_joint
    who = f"a job at {domain}" if private else by.job
    match victim.ground:
        case Ground.EXTRA:
            message = f"the room goes to {who}"
        case Ground.RECLAIM:
            message = (
                f"preempted by {who}: queue {theirs} used more than its share, and queue {queue} took its own back"
            )
        case Ground.BORROW | Ground.PRIORITY:
            ours = victim.holding.claim.priority
            ground = f"has priority {by.priority} against {ours}" if by.priority > ours else "came first"
            message = f"preempted by {who}, which {ground} in queue {queue}"
    return Reason(Code.PREEMPTED, message, domain, detail=f"preempted by {by.job}" if private else "")


def why_promised(victims: dict[Domain, list[str]]) -> Reason:
    domain, jobs = next(iter(victims.items()))
    number = len({job for names in victims.values() for job in names})
    where = " and ".join(other.name for other in victims)
    message = f"has been given room at {where}, and waits for {_count(number, 'preempted job')} to leave it"
    return Reason(Code.PREEMPTING, message, domain.name, detail=f"it preempted {_listed(jobs)}")


def why_behind(domain: Domain, queue: str, ahead: Claim) -> Reason:
    message = f"queue {queue} at {domain.name} starts jobs in strict order, and one ahead of it cannot start yet"
    return Reason(Code.BEHIND, message, domain.name, detail=f"behind {ahead.job}")


def why_reserved(domain: Domain, big: Claim) -> Reason:
    message = f"the free room at {domain.name} is kept for a larger job that smaller ones have overtaken"
    advice = "a job with a deadline or an expected duration starts at once if it will end in time"
    return Reason(Code.BEHIND, message, domain.name, advice, f"reserved for {big.job}")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}" + ("" if number == 1 else "s")
