"""Sees one replica's pod through: makes it once, reports what becomes of it, and removes it."""

import asyncio
import json
import logging
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hanse.agent.contained.command import RUN, ImageCommand
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.contained.sidecar_server import SidecarServer
from hanse.agent.contained.supervision import Supervisor, seconds, signal_of
from hanse.agent.runtimes.kubernetes import pod_status, pods
from hanse.agent.runtimes.kubernetes.api import Api, ApiError, Json, pauses
from hanse.agent.runtimes.kubernetes.logs import PodLog
from hanse.agent.runtimes.kubernetes.pod_status import state_of
from hanse.model.reasons import Code, Reason

log = logging.getLogger(__name__)

_SIDECAR_CALLS_WITHIN = 15
_SIDECAR_RETURNS_WITHIN = 300  # once the replica has ended
_GIVEN_UP_AFTER = 60  # past its grace period. Only a machine that is gone leaves a pod terminating for so long
_EVENTS = 40


@dataclass
class PodContext:
    """What all supervisors of a node share."""

    api: Api
    defaults: pods.PodDefaults
    sidecars: SidecarServer
    journal: Journal
    guarded: bool  # whether it makes NetworkPolicies
    changed: "Callable[[PodSupervisor], None]"
    is_watched: bool = False
    trouble: ApiError | None = None  # why not
    limited: frozenset[str] = frozenset()
    groups: set[tuple[str, str]] = field(default_factory=set)  # the attempts' own objects that are known to exist


class PodSupervisor(Supervisor):
    def __init__(self, entry: Entry, context: PodContext, is_new: bool) -> None:
        super().__init__(entry, context.sidecars)
        self.name = pods.pod_name(context.defaults.agent, entry.command) if entry.command else ""
        self.pod: Json | None = None
        self.pause: tuple[float, Reason] | None = None  # its pod is not made before then
        self.gang_wait: Reason | None = None
        self._context = context
        self._api = context.api
        self._may_exist = self._has_secret = bool(entry.command) and not is_new
        self._is_gone = self._in_doubt = self._is_owner = False
        self._deleted_with: int | None = None
        self._alone_since: float | None = None
        self._doing = ""
        self._events: dict[str, Json] = {}
        self._log: PodLog
        template = json.loads(entry.command.program.pod or "{}").get("spec", {}) if entry.command else {}
        self._mains = [each["name"] for each in template.get("containers", ())] or ["main"]
        self._logged = {*self._mains, *(each["name"] for each in template.get("initContainers", ()))}

    # What it is told

    def saw(self, pod: Json, exists: bool) -> None:
        self.pod, self._is_gone, self._in_doubt, self._may_exist = pod, not exists, False, True
        self.wake()

    def missed(self) -> None:
        """A list lacks its pod, and may only be older than the pod."""
        self._in_doubt = self._may_exist
        self.wake()

    def heard(self, event: Json) -> None:
        self._events.pop(event["metadata"]["name"], None)
        self._events[event["metadata"]["name"]] = event
        if len(self._events) > _EVENTS:
            del self._events[next(iter(self._events))]
        self.wake()

    def _told_to_stop(self) -> None:
        self._update(stopped_at=self.entry.state.stopped_at or time.time())
        self.wake()

    def release(self, reason: Reason) -> None:
        """The hub then stops the whole attempt."""
        self._update(evicted=reason, evicted_at=time.time())

    @property
    def address(self) -> str:
        return str((self.pod or {}).get("status", {}).get("podIP", ""))

    @property
    def has_a_place(self) -> bool:
        state = self.entry.state
        is_clear = state.held is None or state.held.code is Code.STARTING
        return state.started_at is not None or (self.pod is not None and pod_status.is_placed(self.pod) and is_clear)

    # Its course

    async def _supervise(self, command: ImageCommand) -> None:
        self._log = PodLog(self._api, self.name, command)
        try:
            if self.session:  # which its gang may now let start
                self._context.changed(self)
            await self._take_steps(command)
        finally:
            self._log.close()

    async def _remove(self, command: ImageCommand) -> None:
        if self._may_exist and not self._is_gone:
            await remove(self._api, "pods", self.name, 1)
        if self._has_secret:
            await remove(self._api, "secrets", pods.secret_name(self._context.defaults.agent, command.key))

    async def _take_steps(self, command: ImageCommand) -> None:
        back_off = pauses()
        while self.entry.state.ended_at is None:
            self._woken.clear()
            try:
                wait = await self._step(command)
                back_off = pauses()
            except ApiError as error:
                reason, wait = pod_status.of_refusal(error, self._doing), max(next(back_off), error.retry_after)
                if reason.code is Code.ADMISSION and self.pod is None and not self._may_exist:
                    self._update(ended_at=time.time(), failure=reason)
                elif self.entry.state.started_at is None:
                    self._update(held=reason)
            if self.entry.state.ended_at is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), wait)

    async def _step(self, command: ImageCommand) -> float | None:
        """Returns how long it may wait for news."""
        context, is_stopping = self._context, self.entry.grace is not None
        if self._in_doubt or (self.pod is None and self._may_exist and is_stopping):
            await self._look()
        if self.pod is not None or self._is_gone:
            return await self._judge(command, self.pod or {"metadata": {"name": self.name}, "spec": {}})
        if is_stopping:
            self._update(ended_at=time.time())
        elif not context.is_watched:
            if context.trouble and self.entry.state.started_at is None:
                self._update(held=pod_status.of_refusal(context.trouble, "watch pods"))
        elif self.pause and (left := self.pause[0] - time.time()) > 0:
            self._update(held=self.pause[1])
            return left
        elif not self.entry.uid:
            await self._create(command)
            return 0
        return None

    async def _look(self) -> None:
        self._doing, before = "read its pod", self.pod
        try:
            found = await self._api.call("GET", self._api.path("pods", self.name))
        except ApiError as error:
            if error.status != 404:
                raise
            self._is_gone, self._may_exist = bool(self.entry.uid or self.pod), False
        else:
            if self.pod is before:  # else the watch has brought something at least as new
                self.pod = found
        self._in_doubt = False

    async def _create(self, command: ImageCommand) -> None:
        """Its name is fixed, so that a request whose answer was lost can be made again."""
        context, defaults = self._context, self._context.defaults
        for resource, body in pods.group_objects(defaults.agent, command, context.guarded).items():
            if (known := (resource, body["metadata"]["name"])) not in context.groups:
                self._doing = f"create its {body['kind']}"
                await self._api.create(resource, body)
                context.groups.add(known)
        self._doing, self._has_secret = "create its Secret", True
        plan = context.sidecars.plan(command, RUN) if command.sidecar else ""
        await self._api.create("secrets", pods.secret(defaults, command, plan))
        self._doing, might, self._may_exist = "create its pod", self._may_exist, True
        try:
            made = await self._api.call("POST", self._api.path("pods"), pods.pod(defaults, command, context.limited))
        except ApiError as error:
            self._may_exist = might or self.pod is not None or error.status in (0, 409) or error.status >= 500
            self._in_doubt = self._may_exist and self.pod is None  # a quota refuses a repeat before its name does
            raise
        self.pod = self.pod or made

    async def _judge(self, command: ImageCommand, pod: Json) -> float | None:
        entry, events = self.entry, list(self._events.values())
        if not entry.uid:
            entry.uid = pod["metadata"]["uid"]
            self._context.journal.try_write(entry)
        mains = pod_status.main_statuses(pod, self._mains)
        if starts := list(filter(None, map(pod_status.started_at, mains))):
            ready = (entry.state.ready and not command.serves) or all(each.get("ready") for each in mains)
            self._update(started_at=entry.state.started_at or min(starts), held=None, ready=ready)
        for status in pod_status.statuses(pod):
            if status["name"] in self._logged and pod_status.started_at(status) and not self._is_gone:
                self._log.follow(status["name"])

        endings = [state_of(each, "terminated") for each in mains]
        finished_at = max(seconds(each.get("finishedAt")) for each in endings) if all(endings) else math.inf
        culprit = next((each for each in mains if state_of(each, "terminated").get("exitCode")), None)
        owes_files = self.session is not None and self.session.verdict is None and culprit is None
        taken = pod_status.removal(pod, events)
        if self._is_gone and not taken:
            taken = Reason(Code.EVICTED, f"the cluster took pod {self.name} away (it was deleted)"), 0
        is_lost = any(each.get("reason") == "ContainerStatusUnknown" for each in endings)
        interrupted_at = min(entry.state.stopped_at or math.inf, taken[1] or math.inf if taken else math.inf)
        # The cluster's times are whole seconds.
        by_itself = finished_at + 1 <= interrupted_at < math.inf and not (owes_files or is_lost or entry.state.evicted)
        if by_itself:
            self._update(stopped_at=None)
        elif taken and entry.grace is None and not entry.state.evicted:
            self._update(evicted=taken[0], evicted_at=taken[1] or math.floor(time.time()))
        is_dead = self._is_gone or pod.get("status", {}).get("phase") in ("Succeeded", "Failed")

        if not by_itself and (entry.grace is not None or entry.state.evicted):
            return await self._wind_down(pod, culprit, is_dead or all(endings))
        if all(endings) and not owes_files:
            problem = self.session.verdict if self.session and culprit is None else ""
            failure = Reason(Code.OUTPUT, problem) if problem else pod_status.failure(pod, culprit)
            await self._end(pod, culprit or mains[0], failure or pod_status.failed_probe(events))
        elif (fault := pod_status.first_fault(pod)) or is_dead:
            failure = pod_status.failure(pod, None) or pod_status.failure(pod, fault)
            lost = Reason(Code.REPLICA_LOST, f"pod {self.name} ended, and the cluster does not say how")
            await self._end(pod, fault, failure or (None if fault else lost))
        elif all(endings):
            return await self._collect(pod, mains[0])
        else:
            await self._own_secret(pod, command)
            return self._explain_wait(pod, events) if entry.state.started_at is None else None
        return None

    async def _collect(self, pod: Json, status: Json) -> float | None:
        """Outputs may take any time to arrive, as long as the sidecar is connected."""
        assert self.session
        self.session.ask_for_outputs()
        now = time.monotonic()
        self._alone_since = None if self.session.tasks else self._alone_since or now
        if self._alone_since is None or now - self._alone_since < _SIDECAR_RETURNS_WITHIN:
            return _SIDECAR_CALLS_WITHIN
        await self._end(pod, status, self._out_of_reach(Code.REPLICA_LOST).retold("its outputs were lost"))
        return None

    def _out_of_reach(self, code: Code) -> Reason:
        sidecars = self._context.sidecars
        message = f"the sidecar of pod {self.name} cannot reach the agent at {sidecars.address} port {sidecars.port}"
        return Reason(code, message, next="give the node an `address` at which pods reach it")

    async def _own_secret(self, pod: Json, command: ImageCommand) -> None:
        """So that the cluster removes it with the pod, should this agent never come back."""
        if not self._is_owner:
            self._is_owner = True
            owner = {"apiVersion": "v1", "kind": "Pod", "name": self.name, "uid": pod["metadata"]["uid"]}
            path = self._api.path("secrets", pods.secret_name(self._context.defaults.agent, command.key))
            with suppress(ApiError):
                await self._api.call("PATCH", path, {"metadata": {"ownerReferences": [owner]}})

    def _explain_wait(self, pod: Json, events: list[Json]) -> float | None:
        reason, wait = pod_status.obstacle(pod, events), None
        (preparing,) = pod_status.main_statuses(pod, [pods.PREPARE])
        if reason is None and state_of(preparing, "running") and self.session:
            since = max(pod_status.started_at(preparing), self._context.journal.opened_at)
            if self.session.has_called:
                reason = self.gang_wait
            elif (wait := since + _SIDECAR_CALLS_WITHIN - time.time()) <= 0:
                reason, wait = self._out_of_reach(Code.POD_SETUP), None
        doing = "start" if pod_status.is_placed(pod) else "be placed"
        self._update(held=reason or Reason(Code.STARTING, f"it waits for pod {self.name} to {doing}"))
        return wait

    async def _wind_down(self, pod: Json, culprit: Json | None, has_ended: bool) -> float | None:
        """It was told to stop, or is being taken away."""
        deadline = seconds(pod["metadata"].get("deletionTimestamp"))
        left = deadline + _GIVEN_UP_AFTER - time.time() if deadline else None
        if has_ended or (left is not None and (left <= 0 or not pod_status.is_placed(pod))):
            await self._end(pod, culprit or pod_status.main_statuses(pod, self._mains)[0], None)
            return None
        # Zero would only make the cluster forget the pod, without waiting for it to end.
        grace = None if self.entry.grace is None else max(1, math.ceil(self.entry.grace))
        if grace is not None and grace != self._deleted_with:
            await self._log.attached()
            self._doing = "delete its pod"
            await self._api.delete("pods", self.name, grace)
            self._deleted_with = grace
        return left

    async def _end(self, pod: Json, status: Json | None, failure: Reason | None) -> None:
        """`status` is that of the container that decided."""
        assert self.entry.command
        self._doing = "save its log"
        if self._is_gone or "deletionTimestamp" in pod["metadata"]:
            await self._log.linger()
        for each in () if self._is_gone else pod_status.statuses(pod):
            if each["name"] in self._logged and pod_status.started_at(each):
                await self._log.complete(each["name"])
        state, ended = self.entry.state, state_of(status or {}, "terminated")
        told_by_cluster = failure or state.evicted or (state.started_at is None and state.stopped_at)
        self._log.save_events(list(self._events.values()), in_log=bool(told_by_cluster))
        at = max(seconds(ended.get("finishedAt")), self._log.latest) if ended else 0
        at = at or time.time()
        if ended.get("message") and not failure:
            with suppress(OSError):
                Path(self.entry.command.last_words).write_text(ended["message"])
                os.utime(self.entry.command.last_words, (at, at))
        code = ended.get("exitCode")
        killed = signal_of(code)
        code = None if failure and not code else code
        self._update(ended_at=at, status=code, signal=killed, failure=failure, unlogged=self._log.unlogged)

    def _update(self, **fields: Any) -> None:
        before = self.entry.state
        self.entry.state = after = replace(before, **fields)
        if after != before or "stopped_at" in fields:
            if replace(before, held=after.held) != after or "stopped_at" in fields:
                self._context.journal.try_write(self.entry)
            self._context.changed(self)


async def remove(api: Api, resource: str, name: str, grace: int | None = None) -> None:
    """However long that takes."""
    for tries, pause in enumerate(pauses(30)):
        try:
            await api.delete(resource, name, grace)
            return
        except ApiError as error:
            if not tries and not error.is_passing:
                log.warning("cannot delete %s/%s, and keeps trying: %s", resource, name, error.message)
        await asyncio.sleep(pause)
