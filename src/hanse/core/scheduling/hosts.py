"""A domain's nodes: what is free on each, and which of them a replica may use."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field

from hanse.core.scheduling.matching import (
    barring,
    describe_selector,
    describe_taint,
    ours_to_judge,
    selects,
    untolerated,
)
from hanse.core.scheduling.outlook import FREE, LATER, WHOLE, Outlook
from hanse.model.nodes import Node, Placement
from hanse.model.queues import Flavor
from hanse.model.resources import Resources

Amounts = tuple[tuple[str, int], ...]  # resources in order of name, none of them zero


@dataclass(slots=True, eq=False)
class Host:
    id: str
    node: Node
    declared: bool = False  # False: it is known only from seats on it
    usable: bool = False
    why_not: str = ""
    capacity: Resources = field(default_factory=dict)
    now: Resources = field(default_factory=dict)
    later: Resources = field(default_factory=dict)
    busy_devices: set[tuple[str, str]] = field(default_factory=set)
    tenants: dict[tuple[str, int], tuple[str, Amounts]] = field(default_factory=dict)  # by claim and seat: job, size
    overfull_by_others: bool = False  # it shrank under its seats, or they were restored onto it

    def free(self, resource: str, outlook: Outlook) -> int:
        capacity = self.capacity.get(resource, 0)
        if outlook is FREE:
            return capacity - max(self.now.get(resource, 0), self.later.get(resource, 0))
        return capacity - self.later.get(resource, 0) if outlook is LATER else capacity

    def pick_devices(self, amounts: Amounts) -> dict[str, tuple[str, ...]]:
        return {
            resource: tuple([i for i in ids if (resource, i) not in self.busy_devices][:amount])
            for resource, amount in amounts
            if (ids := self.node.devices.get(resource))
        }


@dataclass(slots=True, eq=False)
class Pool:
    """The nodes that one placement allows, usable or not, and how many were ruled out by what."""

    hosts: dict[str, Host] = field(default_factory=dict)
    shunned: set[str] = field(default_factory=set)  # to be used last
    ruled_out: dict[str, int] = field(default_factory=dict)


class Fleet:
    def __init__(self) -> None:
        self.hosts: dict[str, Host] = {}
        self.capacity: Resources = {}  # of the usable nodes
        self._pools: dict[tuple[Placement, tuple[str, ...]], Pool] = {}
        # For each resource that has been searched by: the usable nodes in order of what is free.
        self._by_free: dict[str, tuple[list[tuple[int, str]], dict[str, int]]] = {}
        self._by_size: dict[tuple[str, Outlook], list[tuple[int, str]]] = {}  # likewise, were they idle
        self._moved: dict[str, None] = {}

    def host(self, node_id: str) -> Host:
        if node_id not in self.hosts:
            domain, _, name = node_id.partition("/")
            self.hosts[node_id] = Host(node_id, Node(domain, name, {}))
        return self.hosts[node_id]

    def update(self, host: Host, node: Node, declared: bool, usable: bool, why_not: str) -> None:
        # No more can be handed out than there are ids for.
        capacity = node.capacity | {r: min(len(ids), node.capacity.get(r, len(ids))) for r, ids in node.devices.items()}
        for amounts, sign in ((host.capacity, -host.usable), (capacity, usable)):
            for resource, amount in amounts.items():
                self.capacity[resource] = self.capacity.get(resource, 0) + sign * amount
        self._by_size.clear()
        host.overfull_by_others |= bool(host.tenants) and capacity != host.capacity
        if (node, declared) != (host.node, host.declared):
            self.forget_pools()
        host.node, host.declared, host.usable, host.why_not, host.capacity = node, declared, usable, why_not, capacity
        self._moved[host.id] = None

    def drop_if_gone(self, host: Host) -> None:
        if not host.declared and not host.tenants:
            self.hosts.pop(host.id, None)

    def charge(self, host: Host, amounts: Amounts, now: int, later: int) -> None:
        for resource, amount in amounts:
            host.now[resource] = host.now.get(resource, 0) + now * amount
            host.later[resource] = host.later.get(resource, 0) + later * amount
        if self._by_free:
            self._moved[host.id] = None

    def forget_pools(self) -> None:
        self._pools.clear()

    def pool(self, placement: Placement, flavors: tuple[Flavor, ...]) -> Pool:
        key = (placement, tuple(flavor.name for flavor in flavors))
        if key not in self._pools:
            self._pools[key] = self._match(placement, flavors)
        return self._pools[key]

    def _match(self, placement: Placement, flavors: tuple[Flavor, ...]) -> Pool:
        pool = Pool()
        tolerations = placement.tolerations + tuple(t for flavor in flavors for t in flavor.tolerations)
        for host in (self.hosts[name] for name in sorted(self.hosts) if self.hosts[name].declared):
            labels, taints = host.node.labels, host.node.taints
            if not selects(ours_to_judge(placement.selector, host.node), labels):
                cause = f"without {describe_selector(placement.selector)}"
            elif placement.on_host and host.node.runtime == "kubernetes":
                cause = "on Kubernetes, where a job needs an image in place of a folder (hanse run --image)"
            elif other := next((f for f in flavors if not f.labels.items() <= labels.items()), None):
                cause = f"not of flavor {other.name} ({', '.join(f'{k}={v}' for k, v in other.labels.items())})"
            elif taints and (taint := barring(taints, tolerations)):
                cause = f"with the taint {describe_taint(taint)}"
            else:
                pool.hosts[host.id] = host
                if taints and untolerated(taints, tolerations):
                    pool.shunned.add(host.id)
                continue
            pool.ruled_out[cause] = pool.ruled_out.get(cause, 0) + 1
        return pool

    def candidates(self, pool: Pool, resource: str, least: int, spread: bool, outlook: Outlook) -> Iterator[Host]:
        """Nodes with at least so much free: the fullest first, or the emptiest to spread."""
        if len(pool.hosts) == 1:
            yield from (host for host in pool.hosts.values() if host.usable or outlook is WHOLE)
            return
        if outlook is LATER or 8 * len(pool.hosts) <= len(self.hosts):
            order = _sorted(pool.hosts, resource, outlook)
        elif outlook is FREE:
            order = self._order(resource)
        else:
            if (resource, outlook) not in self._by_size:
                self._by_size[resource, outlook] = _sorted(self.hosts, resource, outlook)
            order = self._by_size[resource, outlook]
        positions = range(bisect_left(order, (least, "")) if least else 0, len(order))
        last = []
        for position in reversed(positions) if spread else positions:
            if host := pool.hosts.get(order[position][1]):
                if host.id in pool.shunned:
                    last.append(host)
                else:
                    yield host
        yield from last

    def most_free(self, resource: str) -> int:
        order = self._order(resource)
        return order[-1][0] if order else 0

    def _order(self, resource: str) -> list[tuple[int, str]]:
        for name, (order, filed) in self._by_free.items():
            for moved in self._moved:
                if (before := filed.pop(moved, None)) is not None:
                    del order[bisect_left(order, (before, moved))]
                if (host := self.hosts.get(moved)) and host.usable:
                    filed[moved] = host.free(name, FREE)
                    insort(order, (filed[moved], moved))
        self._moved.clear()
        if resource not in self._by_free:
            filed = {host.id: host.free(resource, FREE) for host in self.hosts.values() if host.usable}
            self._by_free[resource] = (sorted((free, name) for name, free in filed.items()), filed)
        return self._by_free[resource][0]


def _sorted(hosts: dict[str, Host], resource: str, outlook: Outlook) -> list[tuple[int, str]]:
    return sorted((host.free(resource, outlook), host.id) for host in hosts.values() if host.usable or outlook is WHOLE)
