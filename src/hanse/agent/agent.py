"""The agent: links one node to the hub, and hands each order to its attempt."""

import asyncio
import logging
import os
import socket
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket

from hanse.agent.attempt import Attempt
from hanse.agent.authority import Authority
from hanse.agent.connections import Connections
from hanse.agent.context import NodeContext
from hanse.agent.folders import ATTEMPT, JOB_ID, Folders, attempt_of, serial_of
from hanse.agent.ports import Ports
from hanse.agent.progress import ProgressServer
from hanse.agent.runtimes.choice import Choice, choose
from hanse.agent.runtimes.process import ProcessRuntime
from hanse.agent.runtimes.runtime import Runtime, State
from hanse.agent.sandbox.sandbox import SandboxContext
from hanse.agent.tunnels.tunnels import PATIENCE
from hanse.agent.tunnels.ways import TUNNEL_PATH, Ways
from hanse.model.calls import Call, OfferNode, OpenRelay
from hanse.model.errors import HanseError, Problem
from hanse.model.nodes import Node
from hanse.model.orders import Dismiss, Forget, Holding, Launch, Prepare, Publish, Release, Report, Stop, job_of
from hanse.model.services import Backend
from hanse.net.background import Background
from hanse.net.channel import Channel, Message, stay_linked
from hanse.net.descriptors import allow_many_files
from hanse.net.keys import Identity
from hanse.net.relaying import Pickup
from hanse.net.secure import Broken, take

log = logging.getLogger(__name__)

_PAGE = 1000


class Agent:
    def __init__(
        self,
        node: Node,
        folder: Path,
        identity: Identity,
        authority: Authority,
        *,
        runtime: Runtime | None = None,
        patience: float = PATIENCE,
        private: Path | None = None,
    ) -> None:
        """`patience` is how long a partner's gateway may be unreachable or silent. No sandbox shows `private`."""
        self.node = node
        self.folders = Folders(folder, private)
        self.routes: list[BaseRoute] = [
            WebSocketRoute(f"{TUNNEL_PATH}/{node.name}/{{attempt}}/{{domain}}", self._gateway)
        ]
        self.offered = asyncio.Event()  # the hub has taken its node, at least once
        self._identity = identity
        self._authority = authority
        self._given_runtime = runtime
        self._runtime: Runtime
        self._offered = replace(node, options={})
        self._patience = patience
        self._context: NodeContext
        self._attempts: dict[str, Attempt] = {}
        self._folder_users: Counter[str] = Counter()  # by job
        self._releases: dict[str, asyncio.Task[None]] = {}
        self._background = Background()
        self._channel: Channel | None = None
        self._pickup = Pickup()

    async def run(self, hub_urls: str | Sequence[str], hub_root: str) -> None:
        """Until it is cancelled, which leaves the replicas running."""
        allow_many_files()  # the keeper inherits it
        self.folders.create()
        given = self._given_runtime
        self._runtime, launching = Choice(given) if given else choose(self.node, self.folders, hub_root, self._resized)
        # First, since the runtime serves one agent at a time: nothing below can be a second agent's doing.
        recovered = await self._runtime.recover(self._changed)
        loops = [asyncio.create_task(self._runtime.watch())]
        ports = Ports()
        try:
            progress = ProgressServer(self.folders.root / "progress.json", ports, self._progressed)
            loops.append(asyncio.create_task(progress.serve()))
            launcher = launching(self.node, self.folders, self._authority, progress)
            sandboxing = SandboxContext(self.node, self.folders, launcher, progress, self._patience)
            self._context = NodeContext(
                self.node,
                self._identity,
                self._authority,
                self.folders,
                ports,
                launcher,
                self._runtime,
                self._report,
                self._patience,
                Ways(self.node.domain, self._authority, lambda: self._channel),
                sandboxing if isinstance(self._runtime, ProcessRuntime) else None,
            )
            self._adopt(recovered.states, recovered.abandoned_at)
            loops.append(asyncio.create_task(stay_linked(hub_urls, self._identity, hub_root, self._session)))
            for failed in (await asyncio.wait(loops, return_when=asyncio.FIRST_COMPLETED))[0]:
                failed.result()
        finally:
            self._channel = None
            self._background.cancel()
            for task in loops:
                task.cancel()
            await asyncio.wait(loops)
            await self._background.close()
            await asyncio.gather(*(attempt.close() for attempt in self._attempts.values()))
            await self._pickup.close()
            ports.close()

    def _adopt(self, states: tuple[State, ...], abandoned_at: float | None) -> None:
        found: dict[str, list[State]] = defaultdict(list)
        for state in states:
            found[attempt_of(state.key)].append(state)
        for name in {*found, *filter(ATTEMPT.fullmatch, (path.name for path in self.folders.ledgers.iterdir()))}:
            self._attempt(name).adopt(found[name], abandoned_at)

    # The hub

    async def _session(self, channel: Channel) -> None:
        # Taken before any order of this link can open an attempt, so that the hub can tell which this node has lost.
        held = Holding(attempts=tuple(self._attempts))
        running = asyncio.create_task(channel.run(self._obey, lambda call: self._pick_up(channel.url, call)))
        try:
            offered = None
            while offered is not self._offered:
                await channel.call(OfferNode(offered := self._offered))
            self._channel = channel
            self.offered.set()
            channel.send(held)
            for attempt in self._attempts.values():
                for report in () if attempt.released else attempt.reports():
                    channel.send(report)
            jobs = await asyncio.to_thread(self.folders.job_ids)
            for at in range(0, len(jobs), _PAGE):
                channel.send(Holding(job_ids=jobs[at : at + _PAGE]))
            await running
        finally:
            self._channel = None
            running.cancel()

    def _resized(self, node: Node) -> None:
        async def offer(channel: Channel) -> None:
            with suppress(HanseError):  # the next link begins with an offer
                await channel.call(OfferNode(self._offered))

        self._offered = replace(node, options={})
        if self._channel:
            self._background.spawn(offer(self._channel))

    def _report(self, report: Report) -> None:
        if self._channel:
            self._channel.send(report)

    def _obey(self, order: Message) -> None:
        match order:
            case Prepare() | Launch():
                if attempt := self._open(order.work.attempt):
                    attempt.obey(order)
            case Stop():
                if attempt := self._open(order.attempt):
                    attempt.replicas.stop(order.serials, order.grace)
            case Publish():
                if attempt := self._open(order.attempt):
                    attempt.publish()
            case Release():
                self._release(order.attempt)
            case Forget():
                self._background.spawn(self._forget(set(filter(JOB_ID.fullmatch, order.job_ids))))
            case Dismiss():
                log.warning("the key of %s was revoked, so its replicas are ended", self.node.id)
                for name in self._attempts:
                    self._release(name)
                if self._channel:
                    self._channel.close()
            case _:
                log.warning("the hub sent a %s, which is no order", type(order).__name__)

    def _open(self, name: str) -> Attempt | None:
        """None once it has been released: a late order must not bring it back."""
        if attempt := self._attempts.get(name):
            return None if attempt.released else attempt
        if not ATTEMPT.fullmatch(name):
            log.warning("the hub named the attempt %r, which cannot be a folder's name", name[:100])
            return None
        return None if os.access(self.folders.released(name), os.F_OK) else self._attempt(name)

    def _attempt(self, name: str) -> Attempt:
        attempt = self._attempts[name] = Attempt(name, self._context)
        self._folder_users[job_of(name)] += 1
        return attempt

    def _release(self, name: str) -> None:
        if (attempt := self._attempts.get(name)) and not attempt.released:
            attempt.released = True
            self._releases[name] = self._background.spawn(self._let_go(attempt))

    async def _let_go(self, attempt: Attempt) -> None:
        await attempt.release()
        del self._attempts[attempt.name], self._releases[attempt.name]
        self._leave_folder(job_of(attempt.name))

    def _leave_folder(self, job_id: str) -> None:
        self._folder_users[job_id] -= 1
        if not self._folder_users[job_id]:
            del self._folder_users[job_id]
            self._context.clear_job(job_id)

    async def _forget(self, job_ids: set[str]) -> None:
        names = [name for name in self._attempts if job_of(name) in job_ids]
        for name in names:
            self._release(name)
        if names:
            await asyncio.wait([self._releases[name] for name in names])
        for job_id in job_ids:
            self._folder_users[job_id] += 1  # or it could become another job's while it is being removed
            await asyncio.to_thread(self.folders.forget, job_id)
            self._leave_folder(job_id)

    # Replicas and tunnels

    def _changed(self, state: State) -> None:
        if attempt := self._attempts.get(attempt_of(state.key)):
            attempt.changed(state)

    def _progressed(self, key: str, fraction: float) -> None:
        if attempt := self._attempts.get(attempt_of(key)):
            attempt.replicas.progressed(serial_of(key), fraction)

    async def dial_service(self, backend: Backend) -> socket.socket | None:
        """A connection to a service's replica, in its sandbox or on the host. None if it does not listen."""
        attempt = self._attempts.get(backend.attempt)
        return await attempt.connections.dial_service(backend) if attempt and not attempt.released else None

    def cut(self, domain: str) -> None:
        """Ends every tunnel to or from a partner."""
        for attempt in self._attempts.values():
            if tunnels := attempt.connections.tunnels:
                tunnels.cut(domain)

    def _shared(self, name: str, domain: str) -> Connections | None:
        attempt = self._attempts.get(name)
        return attempt.connections if attempt and attempt.connections.is_shared_with(domain) else None

    async def _gateway(self, websocket: WebSocket) -> None:
        domain = websocket.path_params["domain"]
        if shared := self._shared(websocket.path_params["attempt"], domain):
            with suppress(Broken):
                await shared.serve_partner(await take(websocket), domain, "direct")
        else:
            await websocket.close()

    async def _pick_up(self, hub_url: str, call: Call[Any]) -> str:
        if not isinstance(call, OpenRelay):
            raise HanseError(Problem.FORBIDDEN, f"an agent does not take {type(call).__name__} from the hub")
        if not (shared := self._shared(call.attempt, call.origin)):
            raise HanseError(Problem.NOT_FOUND, f"node {self.node.id} runs no such task with {call.origin[:63]}")
        return await self._pickup.answer(hub_url, call, lambda wire: shared.serve_partner(wire, call.origin, "relayed"))
