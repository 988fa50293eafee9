"""What a namespace can hold: the room of the cluster's machines, within the namespace's quota."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from hanse.agent.runtimes.kubernetes.api import Api, ApiError, Json
from hanse.model.errors import HanseError
from hanse.model.resources import CPU, MEMORY, Resources, parse_quantity
from hanse.net.background import Background
from hanse.net.files import write_atomically

# Where nothing says how much there is, the cluster is left to judge each pod.
_UNKNOWN = {CPU: 1_024_000, MEMORY: 4 * 2**40, "ephemeral-storage": 64 * 2**40}
_PLAIN = (CPU, MEMORY, "ephemeral-storage")
_MACHINES, _QUOTAS = "nodes", "resourcequotas"
_FIRST_LOOK = 5  # how long the agent's start waits to learn the capacity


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


class CapacityWatch:
    """Follows the cluster's machines and the namespace's quotas."""

    def __init__(
        self,
        api: Api,
        given: Resources,
        folder: Path,
        measured: Callable[[Capacity], None],
        quota_changed: Callable[[], None],
    ) -> None:
        """`measured` hears of each new capacity, and `quota_changed` also of a change in what a quota has left."""
        self._api = api
        self._given = given
        self._file = folder / "capacity-1.json"
        self._measured = measured
        self._quota_changed = quota_changed
        self._machines: dict[str, Resources] | None = None
        self._quotas: dict[str, Json] = {}
        self._unheard = {_MACHINES, _QUOTAS}
        self._heard = asyncio.Event()
        self._capacity: Capacity | None = None

    async def start(self, background: Background) -> None:
        """Returns once `measured` has had a capacity. If the cluster does not answer, that is the last known."""
        background.spawn(self._follow(_MACHINES, self._machines_listed, self._machine_changed))
        background.spawn(self._follow(_QUOTAS, self._quotas_listed, self._one_quota_changed))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._heard.wait(), _FIRST_LOOK)
        if not self._heard.is_set():
            self._offer(self._last_known())

    async def _follow(
        self, resource: str, listed: Callable[[list[Json]], None], changed: Callable[[Json, bool], None]
    ) -> None:
        def troubled(error: ApiError | None) -> None:
            if error and error.status == 403:  # reading either is optional
                self._measure(resource)

        await self._api.follow(resource, listed, changed, troubled)

    def _machines_listed(self, machines: list[Json]) -> None:
        self._machines = {machine["metadata"]["name"]: room_of(machine) for machine in machines}
        self._measure(_MACHINES)

    def _machine_changed(self, machine: Json, exists: bool) -> None:
        assert self._machines is not None
        self._machines.pop(name := machine["metadata"]["name"], None)
        if exists:
            self._machines[name] = room_of(machine)
        self._measure(_MACHINES)

    def _quotas_listed(self, quotas: list[Json]) -> None:
        self._quotas = {quota["metadata"]["name"]: quota for quota in quotas}
        self._measure(_QUOTAS)

    def _one_quota_changed(self, quota: Json, exists: bool) -> None:
        self._quotas.pop(name := quota["metadata"]["name"], None)
        if exists:
            self._quotas[name] = quota
        self._measure(_QUOTAS)
        self._quota_changed()

    def _measure(self, heard_of: str) -> None:
        self._unheard.discard(heard_of)
        if not self._unheard:
            self._heard.set()
            machines = None if self._machines is None else self._machines.values()
            self._offer(capacity_of(machines, self._quotas.values(), self._given))

    def _offer(self, capacity: Capacity) -> None:
        if capacity != self._capacity:
            self._capacity = capacity
            with suppress(OSError):
                write_atomically(self._file, msgspec.json.encode(capacity))
            self._measured(capacity)

    def _last_known(self) -> Capacity:
        with suppress(OSError, msgspec.DecodeError):
            last = msgspec.json.decode(self._file.read_bytes(), type=Capacity)
            return last._replace(amounts=last.amounts | self._given)
        return capacity_of(None, (), self._given)
