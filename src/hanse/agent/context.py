"""What a node's attempts share, and what it does for each: admit it, give it folders, publish its outputs."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from hanse.agent import order_checks, staging
from hanse.agent.authority import Authority
from hanse.agent.datamesh.server import DataMesh, MeshContext
from hanse.agent.folders import Folders, make, remove
from hanse.agent.launch import Launcher
from hanse.agent.ports import Ports
from hanse.agent.refusals import Refusal, disk_full, refusing
from hanse.agent.replica import prefix_of
from hanse.agent.runtimes.runtime import Runtime
from hanse.agent.sandbox.sandbox import SandboxContext
from hanse.agent.tunnels.ways import Ways
from hanse.model.nodes import Node, domain_of
from hanse.model.orders import Report, Work, job_of
from hanse.model.reasons import Code
from hanse.model.resources import MEMORY, describe_amount
from hanse.net.keys import Identity

_SPARE_BYTES = 64 * 2**20  # or a twentieth of a small disk: what running replicas are left to finish in


@dataclass(frozen=True)
class NodeContext:
    node: Node
    identity: Identity
    authority: Authority
    folders: Folders
    ports: Ports
    launcher: Launcher
    runtime: Runtime
    report: Callable[[Report], None]
    patience: float
    ways: Ways
    sandboxing: SandboxContext | None  # None: the runtime confines its replicas itself
    sandboxed_jobs: set[str] = field(default_factory=set)  # whose folders a sandbox may have shown

    @property
    def for_datamesh(self) -> MeshContext:
        return MeshContext(self.node.domain, self.authority, self.folders, self.ports, self.sandboxing is not None)

    async def admit(self, work: Work) -> None:
        try:
            with refusing(Code.NOT_ALLOWED):
                await self.authority.admit(work)
        except Refusal as refusal:
            refusal.audited = True
            raise
        order_checks.check_places(work)
        for party in sorted({place.party for place in work.places if place.node == self.node.id}):
            try:
                self.launcher.check(work.task.parties[party].program)
            except Refusal as refusal:
                refusal.message = prefix_of(work.task, party) + refusal.message
                raise

    def make_folders(self, attempt: str) -> None:
        disk = os.statvfs(self.folders.root)
        if (free := disk.f_bavail * disk.f_frsize) < min(_SPARE_BYTES, disk.f_blocks * disk.f_frsize // 20):
            raise disk_full(f"is nearly full ({describe_amount(MEMORY, free)} free)")
        for folder in (self.folders.job(job_of(attempt)), self.folders.shared(job_of(attempt))):
            # A spare is private to the agent's user, and a container may run as another.
            (self.folders.spares.make if self.sandboxing else make)(folder)
        self.folders.spare_ledgers.offer(self.folders.ledger(attempt))

    def clear_job(self, job_id: str) -> None:
        """Once nothing here uses the job's folders, they go if they are empty."""
        if self.sandboxing:
            with suppress(OSError):
                self._give_up(job_id, self.folders.shared(job_id))
                self._give_up(job_id, self.folders.job(job_id))
        self.sandboxed_jobs.discard(job_id)

    def _give_up(self, job_id: str, folder: str) -> None:
        """Raises OSError unless it is empty."""
        if job_id in self.sandboxed_jobs:
            os.rmdir(folder)  # noqa: PTH106  # a replica may have left it open with one that still runs
        else:
            self.folders.spares.take_back(folder)

    def check_roots(self, work: Work) -> None:
        for node, route in work.routes.items():
            if domain_of(node) != self.node.domain:
                with refusing(Code.NOT_ALLOWED):
                    self.authority.check_root(domain_of(node), route.root)

    async def publish(self, attempt: str, work: Work, served: DataMesh | None) -> None:
        if served:
            await asyncio.to_thread(served.tables.collect)
        if outputs := staging.written_outputs(self.node.domain, work.task, self.folders.tables(attempt)):
            if served:
                outputs = [(served.tables.as_published(output), path) for output, path in outputs]
            with refusing(Code.OUTPUT, public="its outputs cannot be stored"):
                await self.authority.publish(work, outputs)

    def clear_replica(self, key: str) -> None:
        """Its temporary folder goes, and its working folder if that is empty."""
        if self.sandboxing:
            with suppress(OSError):
                self._give_up(job_of(key), self.folders.replica(key))
        folder, _ = self.launcher.scratch(key)
        try:
            self._give_up(job_of(key), folder)
        except FileNotFoundError:
            pass
        except OSError:
            asyncio.get_running_loop().run_in_executor(None, remove, folder)
