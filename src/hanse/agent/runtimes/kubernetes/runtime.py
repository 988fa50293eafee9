"""The Kubernetes runtime: watches one namespace, and hands what it sees to each pod's supervisor."""

import asyncio
import random
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from hanse.agent.contained.command import short_digest
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.contained.sidecar_server import SidecarServer
from hanse.agent.contained.supervision import SupervisingRuntime
from hanse.agent.folders import attempt_of
from hanse.agent.runtimes.kubernetes import pods
from hanse.agent.runtimes.kubernetes.api import Api, ApiError, Json
from hanse.agent.runtimes.kubernetes.capacity import Capacity, CapacityWatch
from hanse.agent.runtimes.kubernetes.gangs import Gang
from hanse.agent.runtimes.kubernetes.supervisor import PodContext, PodSupervisor, remove
from hanse.agent.runtimes.kubernetes.template import read_template
from hanse.model.errors import invalid
from hanse.model.nodes import Node
from hanse.model.reasons import Code, Reason
from hanse.model.runtimes import KubernetesOptions, read_options

_AFTER_EVICTION = 5  # before the task's next pod is made, so that whoever took its place gets it
_GROUPS = ("services", "networkpolicies")


class KubernetesRuntime(SupervisingRuntime[PodSupervisor]):
    def __init__(self, node: Node, folder: Path, hub_root: str, resized: Callable[[Capacity], None]) -> None:
        """Raises HanseError."""
        options = self.options = read_options(node, KubernetesOptions)
        self._resized = resized
        template = read_template(Path(options.template)) if options.template else {}
        self._api = Api(options.kubeconfig, options.context, options.namespace)
        journal = Journal(folder)
        try:
            mark = journal.mark(short_digest(hub_root, node.id))
            address = options.address or _address_towards(self._api.server)
            listen = options.listen or (("::" if ":" in address else "0.0.0.0") if options.address else address)
            sidecars = SidecarServer.on_port(folder, listen, options.port, address)
        except BaseException:
            journal.close()
            raise
        super().__init__(journal, sidecars)
        defaults = pods.PodDefaults(mark, options.image, template, set(node.labels))
        self._context = PodContext(self._api, defaults, sidecars, journal, options.network_policy, self._changed)
        self._selector = f"{pods.AGENT}={mark}"
        self._capacity = CapacityWatch(self._api, node.capacity, folder, self._measured, self._quota_changed)
        self._by_name: dict[str, PodSupervisor] = {}
        self._gangs: dict[str, Gang] = {}  # by attempt
        self._pauses: dict[str, tuple[float, Reason]] = {}  # by task
        self._paused_for: set[str] = set()
        self._strays: set[tuple[str, str]] = set()

    async def _prepare(self) -> None:
        await self._capacity.start(self._background)

    async def _watch(self) -> None:
        api, of_pods = self._api, "involvedObject.kind=Pod"
        self._background.spawn(api.follow("events", self._events_listed, self._event, _ignore, fieldSelector=of_pods))
        await api.follow("pods", self._pods_listed, self._pod_changed, self._troubled, labelSelector=self._selector)

    async def _close(self) -> None:
        await super()._close()
        for gang in self._gangs.values():
            gang.close()
        await self._api.close()

    # Supervisors and their gangs

    def _supervisor(self, entry: Entry, is_new: bool) -> PodSupervisor:
        key, supervisor = entry.state.key, PodSupervisor(entry, self._context, is_new)
        supervisor.pause = self._pauses.get(_task_of(key))
        self._by_name[supervisor.name] = supervisor
        self._gangs.setdefault(_attempt_of(supervisor), Gang(self.options.gang_seconds)).supervisors[key] = supervisor
        return supervisor

    async def _forgetting(self, supervisor: PodSupervisor) -> None:
        key, command, attempt = supervisor.entry.state.key, supervisor.entry.command, _attempt_of(supervisor)
        gang = self._gangs[attempt]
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
        self._by_name.pop(supervisor.name, None)
        self._paused_for.discard(key)

    def _changed(self, supervisor: PodSupervisor) -> None:
        state = supervisor.entry.state
        if state.evicted and state.key not in self._paused_for:
            self._paused_for.add(state.key)
            self._pause(_task_of(state.key), state.evicted)
        if gang := self._gangs.get(_attempt_of(supervisor)):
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
        self._background.spawn(self._sweep())

    def _pod_changed(self, pod: Json, exists: bool) -> None:
        supervisor = self._by_name.get(name := pod["metadata"]["name"])
        if supervisor:
            address = supervisor.address
            supervisor.saw(pod, exists)
            if supervisor.address != address and (gang := self._gangs.get(_attempt_of(supervisor))):
                gang.changed()
        is_over = supervisor is None or (supervisor.entry.state.ended_at is not None)
        if exists and is_over and "deletionTimestamp" not in pod["metadata"]:
            self._remove_stray("pods", name)

    def _remove_stray(self, resource: str, name: str) -> None:
        if (stray := (resource, name)) not in self._strays:
            self._strays.add(stray)
            task = self._background.spawn(remove(self._api, resource, name, 1 if resource == "pods" else None))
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

    def _measured(self, capacity: Capacity) -> None:
        self._context.limited = capacity.limited
        self._resized(capacity)

    def _quota_changed(self) -> None:
        for supervisor in self._supervisors.values():
            if (held := supervisor.entry.state.held) and held.code is Code.CLUSTER_QUOTA:
                supervisor.wake()


def _ignore(error: ApiError | None) -> None:
    """Without events, reasons are only less detailed."""


def _attempt_of(supervisor: PodSupervisor) -> str:
    return attempt_of(supervisor.entry.state.key)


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
