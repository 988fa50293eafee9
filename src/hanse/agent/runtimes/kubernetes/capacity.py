"""What a namespace can hold: the room of the cluster's machines, within the namespace's quota."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from hanse.agent.runtimes.kubernetes.api import Json
from hanse.model.errors import HanseError
from hanse.model.resources import CPU, MEMORY, Resources, parse_quantity

# Where nothing says how much there is, the cluster is left to judge each pod.
_UNKNOWN = {CPU: 1_024_000, MEMORY: 4 * 2**40, "ephemeral-storage": 64 * 2**40}
_PLAIN = (CPU, MEMORY, "ephemeral-storage")


class Capacity(NamedTuple):
    amounts: Resources
    sources: dict[str, str]  # resource -> where its figure comes from
    limited: frozenset[str]  # the resources for which each container must state a limit


def room_of(node: Json) -> Resources:
    """Empty for a machine that takes no pods."""
    conditions = node.get("status", {}).get("conditions", ())
    is_ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return _amounts(node["status"].get("allocatable", {})) if is_ready and not node["spec"].get("unschedulable") else {}


def capacity_of(machines: Iterable[Resources] | None, quotas: Iterable[Json], given: Resources) -> Capacity:
    """`machines` is None where the agent may not read them. What the node was given wins."""
    rooms = [room for room in machines or () if room]
    total: Counter[str] = Counter()
    for room in rooms:
        total.update({name: amount for name, amount in room.items() if name != "pods" and amount})
    amounts = dict(total) if rooms else dict(_UNKNOWN)
    source = f"the cluster's {len(rooms)} node{'s' * (len(rooms) != 1)}"
    sources, limited = dict.fromkeys(total, source), set()
    for quota in quotas:
        spec = quota.get("spec", {})
        for key, quantity in spec.get("hard", {}).items():
            bound, _, name = key.partition(".") if key not in _PLAIN else ("requests", "", key)
            if bound == "limits":
                limited.add(name)
            # A scoped quota counts only some pods. A request is never more than its limit.
            if bound in ("requests", "limits") and not spec.get("scopes") and not spec.get("scopeSelector"):
                most = _amounts({name: quantity}).get(name)
                if most is not None and most <= amounts.get(name, 0 if rooms else most):
                    amounts[name], sources[name] = most, f'ResourceQuota "{quota["metadata"]["name"]}"'
    return Capacity(amounts | given, {n: text for n, text in sources.items() if n not in given}, frozenset(limited))


def _amounts(quantities: Json) -> Resources:
    amounts = {}
    for name, quantity in quantities.items():
        with suppress(HanseError):
            amounts[name] = parse_quantity(name, quantity)
    return amounts
