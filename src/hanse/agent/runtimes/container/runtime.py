"""The container runtime: a supervisor for each replica. The engine keeps containers running while no agent does."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from hanse.agent.contained.chores import Chores
from hanse.agent.contained.command import ImageCommand, short_digest
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.contained.sidecar_server import SidecarServer
from hanse.agent.runtimes.container.engine import LABEL, SOCKET_FOLDER, Engine, EngineError
from hanse.agent.runtimes.container.supervisor import ContainerContext, ContainerSupervisor, remove
from hanse.agent.runtimes.runtime import Command, Recovered, State
from hanse.model.nodes import Node
from hanse.model.runtimes import ContainerOptions, read_options


class ContainerRuntime:
    def __init__(self, node: Node, folder: Path, hub_root: str) -> None:
        """Raises HanseError."""
        self.options = read_options(node, ContainerOptions)
        engine, journal = Engine(self.options.engine), Journal(folder)
        try:
            self.sidecars = SidecarServer.on_socket(folder, SOCKET_FOLDER)
        except BaseException:
            journal.close()
            raise
        agent = journal.mark(short_digest(hub_root, node.id))
        self._context = ContainerContext(
            engine, agent, self.options, self.sidecars, journal, lambda state: self._report(state)
        )
        self._report: Callable[[State], None]
        self._supervisors: dict[str, ContainerSupervisor] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._chores = Chores()

    async def recover(self, changed: Callable[[State], None]) -> Recovered:
        self._report = changed
        try:
            entries = self._context.journal.read()
        except BaseException:
            await self._close()
            raise
        self._supervisors = {entry.state.key: ContainerSupervisor(entry, self._context) for entry in entries}
        return Recovered(tuple(entry.state for entry in entries if not entry.is_dropped))

    async def watch(self) -> None:
        try:
            for key in list(self._supervisors):
                self._run(key)
            self._chores.spawn(self.sidecars.serve())
            self._chores.spawn(self._sweep())
            await self._chores.failure
        finally:
            await self._close()

    async def _close(self) -> None:
        await self._chores.close()
        self.sidecars.close()
        self._context.journal.close()

    def start(self, commands: Sequence[Command]) -> None:
        for command in commands:
            assert isinstance(command, ImageCommand)
            if command.key not in self._supervisors:
                self._context.journal.write(entry := Entry(State(command.key, ready=False), command))
                self._supervisors[command.key] = ContainerSupervisor(entry, self._context)
                self._run(command.key)

    def stop(self, key: str, grace: float) -> None:
        if key not in self._supervisors:
            self._supervisors[key] = ContainerSupervisor(Entry(State(key, ready=False)), self._context)
            self._run(key)
        self._supervisors[key].stop(grace)

    def drop(self, keys: Sequence[str]) -> None:
        for key in keys:
            if (supervisor := self._supervisors.get(key)) and not supervisor.entry.is_dropped:
                supervisor.stop(0)
                supervisor.entry.is_dropped = True
                self._context.journal.try_write(supervisor.entry)
                if key in self._running:
                    self._chores.spawn(self._forget(key))

    def _run(self, key: str) -> None:
        if key not in self._running:
            self._running[key] = self._chores.spawn(self._supervisors[key].run())
            if self._supervisors[key].entry.is_dropped:
                self._chores.spawn(self._forget(key))

    async def _forget(self, key: str) -> None:
        await asyncio.wait([self._running[key]])
        self._context.journal.remove(key)
        del self._supervisors[key], self._running[key]

    async def _sweep(self) -> None:
        """Removes this node's containers of which it has no record."""
        engine, own = self._context.engine, f"label={LABEL}={self._context.agent}"
        with suppress(EngineError):
            found = set((await engine.call("ps", "--all", "--filter", own, "--format", "{{.Names}}")).split())
            known = {
                name for supervisor in self._supervisors.values() for name in (supervisor.name, supervisor.sidecar_name)
            }
            for name in sorted(found - known):  # a replica before its sidecar, whose network it is in
                await remove(engine, name)
