"""Checks every cached sum against the seats."""

from collections import Counter

from hanse.core.scheduling.domain import Berth, Domain
from hanse.core.scheduling.ledger import Cell
from hanse.core.scheduling.state import State


def check(state: State) -> None:
    berths = [berth for holding in state.holdings.values() for berth in holding.berths.values()]
    assert all(berth.now == 1 for berth in berths), "a seat does not count"
    promised = [berth for group in state.waiting.groups.values() if group.promise for berth in group.promise.berths]
    assert all((berth.now, berth.later) == (0, 1) for berth in promised), "a promise does not count"
    assert not state.holdings.keys() & state.waiting.claims.keys(), "a claim both waits and runs"
    for group in state.waiting.groups.values():
        assert (group in state.waiting.awake) != (group.gate is not None), f"{group.head.id} would never be woken"
    claims = [h.claim for h in state.holdings.values()] + [claim for claim, _ in state.waiting.claims.values()]
    counts = Counter(queue for claim in claims for queue in state.queues_of(claim))
    assert counts == Counter({(d, q): n for d in state.domains.values() for q, n in d.claims.items()})
    for domain in state.domains.values():
        here = [berth for berth in berths + promised if berth.domain is domain]
        assert set(domain.leaving) == {berth for berth in here if not berth.later}
        _check_nodes(state, domain, here)
        _check_ledger(domain, here)


def _check_nodes(state: State, domain: Domain, berths: list[Berth]) -> None:
    now: Counter[tuple[str, str]] = Counter()
    later: Counter[tuple[str, str]] = Counter()
    for berth in berths:
        for resource, amount in berth.amounts:
            now[berth.host.id, resource] += berth.now * amount
            later[berth.host.id, resource] += berth.later * amount
    hosts = domain.fleet.hosts.values()
    assert now == Counter({(h.id, r): n for h in hosts for r, n in h.now.items()}), "a node's usage has drifted"
    assert later == Counter({(h.id, r): n for h in hosts for r, n in h.later.items()}), "a node's promises have drifted"
    for host in hosts:
        seats = [state.holdings[claim].seats[number] for claim, number in host.tenants]
        devices = [(resource, device) for seat in seats for resource, ids in seat.devices.items() for device in ids]
        assert sorted(devices) == sorted(host.busy_devices), f"a device of {host.id} is lost or handed out twice"
        overfull = any(used > host.capacity.get(resource, 0) for resource, used in host.now.items())
        assert host.overfull_by_others or not overfull, f"{host.id} is overfull"
        host.overfull_by_others &= overfull or not host.declared


def _check_ledger(domain: Domain, berths: list[Berth]) -> None:
    cells = [c for a in (domain.ledger.root, *domain.ledger.accounts.values()) for c in a.cells.values()]
    children: dict[Cell | None, list[Cell]] = {}
    for cell in cells:
        children.setdefault(cell.parent, []).append(cell)
    now: Counter[Cell] = Counter()
    later: Counter[Cell] = Counter()
    for berth in berths:
        for cell, amount in domain.charges(berth.queue, berth.amounts, berth.flavors):
            now[cell] += berth.now * amount
            later[cell] += berth.later * amount
    for cell in cells:
        below = children.get(cell, [])
        assert (cell.used_now, cell.used_later, cell.load_now, cell.load_later) == (
            now[cell] + sum(child.used_now for child in below),
            later[cell] + sum(child.used_later for child in below),
            now[cell] + sum(max(child.kept, child.load_now) for child in below),
            later[cell] + sum(max(child.kept, child.load_later) for child in below),
        ), f"the {cell.resource} of queue {cell.account.queue.name} at {domain.name} has drifted"
