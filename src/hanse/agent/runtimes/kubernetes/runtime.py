"""The Kubernetes runtime: watches one namespace, and hands what it sees to each pod's supervisor."""

import asyncio
import logging
import random
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from hanse.agent.contained.chores import Chores
from hanse.agent.contained.command import ImageCommand, short_digest
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.contained.sidecar_server import SidecarServer
from hanse.agent.runtimes.kubernetes import pods
from hanse.agent.runtimes.kubernetes.api import Api, ApiError, Json
from hanse.agent.runtimes.kubernetes.capacity import Capacity, capacity_of, room_of
from hanse.agent.runtimes.kubernetes.gangs import Gang
from hanse.agent.runtimes.kubernetes.supervisor import PodContext, PodSupervisor, remove
from hanse.agent.runtimes.kubernetes.template import read_template
from hanse.agent.runtimes.runtime import Command, Recovered, State
from hanse.model.errors import invalid
from hanse.model.nodes import Node
from hanse.model.reasons import Code, Reason
from hanse.model.resources import Resources
from hanse.model.runtimes import KubernetesOptions, read_options
from hanse.net.files import write_atomically

log = logging.getLogger(__name__)

_FIRST_LOOK = 5  # how long the agent's start waits to learn the capacity
_AFTER_EVICTION = 5  # before the task's next pod is made, so that whoever took its place gets it
_GROUPS = ("services", "networkpolicies")


class KubernetesRuntime:
    def __init__(self, node: Node, folder: Path, hub_root: str, resized: Callable[[Capacity], None]) -> None:
        """Raises HanseError."""
        options = self.options = read_options(node, KubernetesOptions)
        self._node, self._folder, self._resized = node, folder, resized
        template = read_template(Path(options.template)) if options.template else {}
        self._api = Api(options.kubeconfig, options.context, options.namespace)
        self._journal = Journal(folder)
        try:
            mark = self._journal.mark(short_digest(hub_root, node.id))
            address = options.address or _address_towards(self._api.server)
            listen = options.listen or (("::" if ":" in address else "0.0.0.0") if options.address else address)
            self.sidecars = SidecarServer.on_port(folder, listen, options.port, address)
        except BaseException:
            self._journal.close()
            raise
        defaults = pods.PodDefaults(mark, options.image, template, set(node.labels))
        self._context = PodContext(
            self._api, defaults, self.sidecars, self._journal, options.network_policy, self._changed
        )
        self._selector = f"{pods.AGENT}={defaults.agent}"
        self._report: Callable[[State], None]
        self._supervisors: dict[str, PodSupervisor] = {}  # by key
        self._by_name: dict[str, PodSupervisor] = {}
        self._gangs: dict[str, Gang] = {}  # by attempt
        self._running: dict[str, asyncio.Task[None]] = {}
        self._pauses: dict[str, tuple[float, Reason]] = {}  # by task
        self._paused_for: set[str] = set()
        self._strays: set[tuple[str, str]] = set()
        self._chores = Chores()
        self._machines: dict[str, Resources] | None = None
        self._quotas: dict[str, Json] = {}
        self._unheard = {"nodes", "resourcequotas"}
        self._heard = asyncio.Event()
        self._capacity: Capacity | None = None

    async def recover(self, changed: Callable[[State], None]) -> Recovered:
        """Needs no API server: the pods are taken up again once it answers."""
        self._report = changed
        try:
            entries = sorted(self._journal.read(), key=lambda entry: int(entry.state.key.rpartition(".")[2]))
            self._chores.spawn(self._follow_capacity("nodes"))
            self._chores.spawn(self._follow_capacity("resourcequotas"))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._heard.wait(), _FIRST_LOOK)
        except BaseException:
            await self._close()
            raise
        if not self._heard.is_set():
            self._offer(self._last_capacity())
        for entry in entries:
            self._add(entry, is_new=False)
        return Recovered(tuple(entry.state for entry in entries if not entry.is_dropped))

    async def watch(self) -> None:
        try:
            for key, supervisor in list(self._supervisors.items()):
                self._run(key, supervisor)
            self._chores.spawn(self.sidecars.serve())
            api, own = self._api, self._selector
            self._chores.spawn(
                api.follow("pods", self._pods_listed, self._pod_changed, self._troubled, labelSelector=own)
            )
            of_pods = "involvedObject.kind=Pod"
            self._chores.spawn(api.follow("events", self._events_listed, self._event, _ignore, fieldSelector=of_pods))
            await self._chores.failure
        finally:
            await self._close()

    async def _close(self) -> None:
        await self._chores.close()
        for gang in self._gangs.values():
            gang.close()
        self.sidecars.close()
        self._journal.close()
        await self._api.close()

    # The agent's requests

    def start(self, commands: Sequence[Command]) -> None:
        for command in commands:
            assert isinstance(command, ImageCommand)
            if command.key not in self._supervisors:
                self._journal.write(entry := Entry(State(command.key, ready=False), command))
                supervisor = self._add(entry, is_new=True)
                supervisor.pause = self._pauses.get(_task_of(command.key))
                self._run(command.key, supervisor)

    def stop(self, key: str, grace: float) -> None:
        if key not in self._supervisors:
            self._run(key, self._add(Entry(State(key, ready=False)), is_new=True))
        self._supervisors[key].stop(grace)

    def drop(self, keys: Sequence[str]) -> None:
        for key in keys:
            if (supervisor := self._supervisors.get(key)) and not supervisor.entry.is_dropped:
                supervisor.stop(0)
                supervisor.entry.is_dropped = True
                self._journal.try_write(supervisor.entry)
                if key in self._running:
                    self._chores.spawn(self._forget(key))

    def _add(self, entry: Entry, is_new: bool) -> PodSupervisor:
        key, supervisor = entry.state.key, PodSupervisor(entry, self._context, is_new)
        self._supervisors[key] = self._by_name[supervisor.name] = supervisor
        self._gangs.setdefault(key.rpartition(".")[0], Gang(self.options.gang_seconds)).supervisors[key] = supervisor
        return supervisor

    def _run(self, key: str, supervisor: PodSupervisor) -> None:
        if key not in self._running:
            self._running[key] = self._chores.spawn(supervisor.run())
            if supervisor.entry.is_dropped:
                self._chores.spawn(self._forget(key))

    async def _forget(self, key: str) -> None:
        await asyncio.wait([self._running[key]])
        attempt, supervisor = key.rpartition(".")[0], self._supervisors[key]
        gang, command = self._gangs[attempt], supervisor.entry.command
        del gang.supervisors[key]
        if not gang.supervisors:
            gang.close()
            del self._gangs[attempt]
        # Each of the attempt's commands names the same objects, and the last one removes them.
        if command and not any(other.entry.command for other in gang.supervisors.values()):
            objects = pods.group_objects(self._context.defaults.agent, command, self._context.guarded)
            for resource, body in objects.items():
                await remove(self._api, resource, body["metadata"]["name"])
                self._context.groups.discard((resource, body["metadata"]["name"]))
        self._journal.remove(key)
        self._by_name.pop(supervisor.name, None)
        self._paused_for.discard(key)
        del self._supervisors[key], self._running[key]

    def _changed(self, supervisor: PodSupervisor) -> None:
        state = supervisor.entry.state
        if state.evicted and state.key not in self._paused_for:
            self._paused_for.add(state.key)
            self._pause(_task_of(state.key), state.evicted)
        if gang := self._gangs.get(state.key.rpartition(".")[0]):
            gang.changed()
        if not supervisor.entry.is_dropped:
            # Later, since a request may be what changed it, and its maker expects no answer before it returns.
            asyncio.get_running_loop().call_soon(self._report, state)

    def _pause(self, task: str, reason: Reason) -> None:
        """At random after a release, or two gangs that are in each other's way would meet again."""
        now = time.time()
        released = min(self.options.gang_seconds, 60) * random.uniform(0.5, 1.5)
        self._pauses = {other: pause for other, pause in self._pauses.items() if pause[0] > now}
        self._pauses[task] = now + _AFTER_EVICTION + released * (reason.code is Code.START_ABORTED), reason

    # Pods and their events

    def _pods_listed(self, found: list[Json]) -> None:
        for pod in found:
            self._pod_changed(pod, True)
        names = {pod["metadata"]["name"] for pod in found}
        for supervisor in self._supervisors.values():
            if supervisor.name not in names:
                supervisor.missed()
        self._chores.spawn(self._sweep())

    def _pod_changed(self, pod: Json, exists: bool) -> None:
        supervisor = self._by_name.get(name := pod["metadata"]["name"])
        if supervisor:
            address = supervisor.address
            supervisor.saw(pod, exists)
            if supervisor.address != address and (
                gang := self._gangs.get(supervisor.entry.state.key.rpartition(".")[0])
            ):
                gang.changed()
        is_over = supervisor is None or (supervisor.entry.state.ended_at is not None)
        if exists and is_over and "deletionTimestamp" not in pod["metadata"]:
            self._remove_stray("pods", name)

    def _remove_stray(self, resource: str, name: str) -> None:
        if (stray := (resource, name)) not in self._strays:
            self._strays.add(stray)
            task = self._chores.spawn(remove(self._api, resource, name, 1 if resource == "pods" else None))
            task.add_done_callback(lambda _: self._strays.discard(stray))

    async def _sweep(self) -> None:
        """Removes what belonged to attempts that this agent has no record of. Secrets go with their pods."""
        for resource in _GROUPS:
            with suppress(ApiError):
                found, _ = await self._api.list(resource, labelSelector=self._selector)
                known = set(map(short_digest, self._gangs))
                for each in found:
                    if each["metadata"]["labels"].get(pods.ATTEMPT) not in known:
                        self._remove_stray(resource, each["metadata"]["name"])

    def _troubled(self, error: ApiError | None) -> None:
        context = self._context
        if error or not context.is_watched:
            context.is_watched, context.trouble = error is None, error
            for supervisor in self._supervisors.values():
                supervisor.wake()

    def _events_listed(self, events: list[Json]) -> None:
        for event in sorted(events, key=lambda each: each.get("lastTimestamp") or each.get("eventTime") or ""):
            self._event(event, True)

    def _event(self, event: Json, exists: bool) -> None:
        if exists and (supervisor := self._by_name.get(event["involvedObject"].get("name"))):
            supervisor.heard(event)

    # Capacity

    async def _follow_capacity(self, resource: str) -> None:
        def keep(item: Json, exists: bool) -> None:
            kept = self._quotas if resource == "resourcequotas" else self._machines
            assert kept is not None
            kept.pop(item["metadata"]["name"], None)
            if exists:
                kept[item["metadata"]["name"]] = item if resource == "resourcequotas" else room_of(item)

        def listed(items: list[Json]) -> None:
            if resource == "nodes":
                self._machines = {}
            else:
                self._quotas = {}
            for item in items:
                keep(item, True)
            self._measure(resource)

        def changed(item: Json, exists: bool) -> None:
            keep(item, exists)
            self._measure(resource)
            for supervisor in self._supervisors.values() if resource == "resourcequotas" else ():
                if supervisor.entry.state.held and supervisor.entry.state.held.code is Code.CLUSTER_QUOTA:
                    supervisor.wake()

        def troubled(error: ApiError | None) -> None:
            if error and error.status == 403:  # reading either is optional
                self._measure(resource)

        await self._api.follow(resource, listed, changed, troubled)

    def _measure(self, heard_of: str) -> None:
        self._unheard.discard(heard_of)
        if not self._unheard:
            self._heard.set()
            machines = None if self._machines is None else self._machines.values()
            self._offer(capacity_of(machines, self._quotas.values(), self._node.capacity))

    def _offer(self, capacity: Capacity) -> None:
        if capacity != self._capacity:
            self._capacity, self._context.limited = capacity, capacity.limited
            with suppress(OSError):
                write_atomically(self._folder / "capacity-1.json", msgspec.json.encode(capacity))
            self._resized(capacity)

    def _last_capacity(self) -> Capacity:
        with suppress(OSError, msgspec.DecodeError):
            last = msgspec.json.decode((self._folder / "capacity-1.json").read_bytes(), type=Capacity)
            return last._replace(amounts=last.amounts | self._node.capacity)
        return capacity_of(None, (), self._node.capacity)


def _ignore(error: ApiError | None) -> None:
    """Without events, reasons are only less detailed."""


def _task_of(key: str) -> str:
    return key.rpartition("-")[0]


def _address_towards(server: str) -> str:
    """This machine's address on the way to the API server, which its pods can most likely reach. Nothing is sent."""
    parts = urlsplit(server)
    try:
        family, _, _, _, target = socket.getaddrinfo(parts.hostname, parts.port or 443, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(target)
            return str(probe.getsockname()[0])
    except OSError as error:
        raise invalid(f"there is no route to {server} ({error}); set `address` to start all the same") from None
