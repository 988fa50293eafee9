"""Which ports of a task each replica may reach, and at which address."""

from collections.abc import Callable, Iterable

from hanse.agent.ledger import Target
from hanse.agent.refusals import refusing
from hanse.agent.tunnels.tunnels import Tunnels
from hanse.model.apps import Port, Scope
from hanse.model.jobs import Party, Task
from hanse.model.nodes import Node, domain_of
from hanse.model.orders import Place, Work
from hanse.model.reasons import Code
from hanse.model.wiring import Addresses, ReplicaAddress


def is_open(port: Port, owner: Party, caller: Party) -> bool:
    """To another replica than its own."""
    in_scope = port.scope is Scope.CLUSTER or (port.scope is Scope.DOMAIN and owner.domain == caller.domain)
    return in_scope and (port.from_roles is None or caller.role in port.from_roles)


def is_open_to_domain(task: Task, target: Target, domain: str) -> bool:
    """A key proves a domain, not a role, so any of that domain's parties will do."""
    owner = task.parties[target.party]
    callers = [party for party in task.parties if party.domain == domain]
    return any(is_open(port, owner, c) for port in owner.program.ports if port.name == target.port for c in callers)


def addresses_of(
    party: int,
    work: Work,
    places: Iterable[Place],
    node: Node,
    tunnels: Tunnels | None,
    host_of: Callable[[str, str], str],
) -> Addresses:
    """Every placed replica, as another replica of `party` on this node reaches it."""
    parties = work.task.parties
    addresses: Addresses = tuple({} for _ in parties)
    for place in places:
        owner = parties[place.party]
        names = [port.name for port in owner.program.ports if is_open(port, owner, parties[party])]
        if domain_of(place.node) == node.domain:
            host = node.host
            if place.node != node.id:
                with refusing(Code.NOT_ALLOWED):
                    host = host_of(place.node, work.routes[place.node].host if place.node in work.routes else host)
            address = ReplicaAddress(host, {name: place.ports[name] for name in names if name in place.ports})
        else:
            assert tunnels
            route = work.routes[place.node]
            targets = (Target(place.node, place.party, place.index, name) for name in names)
            address = ReplicaAddress("127.0.0.1", {target.port: tunnels.forwarder(target, route) for target in targets})
        addresses[place.party][place.index] = address
    return addresses


def rate_to(domain: str, work: Work, node: Node) -> float | None:
    """Bytes a second. The lowest limit of this domain's parties holds, and its nodes get equal shares."""
    own = (party for party in work.task.parties if party.domain == node.domain)
    limit = min((party.bandwidth[domain] for party in own if domain in party.bandwidth), default=0)
    nodes = {node.id, *(each for each in work.routes if domain_of(each) == node.domain)}
    return limit * 1024 / len(nodes) or None
