"""The container runtime: a minder for each replica. The engine keeps containers running while no agent does."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from hanse.agent.contained.chores import Chores
from hanse.agent.contained.command import ImageCommand, short_digest
from hanse.agent.contained.hatch import Hatch
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.runtimes.container.engine import HATCH_FOLDER, LABEL, Engine, EngineError
from hanse.agent.runtimes.container.minder import Minder, Yard, remove
from hanse.agent.runtimes.runtime import Command, Recovered, State
from hanse.model.nodes import Node
from hanse.model.runtimes import ContainerOptions, read_options


class ContainerRuntime:
    def __init__(self, node: Node, folder: Path, hub_root: str) -> None:
        """Raises HanseError."""
        self.options = read_options(node, ContainerOptions)
        engine, journal = Engine(self.options.engine), Journal(folder)
        try:
            self.hatch = Hatch.on_socket(folder, HATCH_FOLDER)
        except BaseException:
            journal.close()
            raise
        agent = journal.mark(short_digest(hub_root, node.id))
        self._yard = Yard(engine, agent, self.options, self.hatch, journal, lambda state: self._report(state))
        self._report: Callable[[State], None]
        self._minders: dict[str, Minder] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._chores = Chores()

    async def recover(self, changed: Callable[[State], None]) -> Recovered:
        self._report = changed
        try:
            entries = self._yard.journal.read()
        except BaseException:
            await self._close()
            raise
        self._minders = {entry.state.key: Minder(entry, self._yard) for entry in entries}
        return Recovered(tuple(entry.state for entry in entries if not entry.is_dropped))

    async def watch(self) -> None:
        try:
            for key in list(self._minders):
                self._run(key)
            self._chores.spawn(self.hatch.serve())
            self._chores.spawn(self._sweep())
            await self._chores.failure
        finally:
            await self._close()

    async def _close(self) -> None:
        await self._chores.close()
        self.hatch.close()
        self._yard.journal.close()

    def start(self, commands: Sequence[Command]) -> None:
        for command in commands:
            assert isinstance(command, ImageCommand)
            if command.key not in self._minders:
                self._yard.journal.write(entry := Entry(State(command.key, ready=False), command))
                self._minders[command.key] = Minder(entry, self._yard)
                self._run(command.key)

    def stop(self, key: str, grace: float) -> None:
        if key not in self._minders:
            self._minders[key] = Minder(Entry(State(key, ready=False)), self._yard)
            self._run(key)
        self._minders[key].stop(grace)

    def drop(self, keys: Sequence[str]) -> None:
        for key in keys:
            if (minder := self._minders.get(key)) and not minder.entry.is_dropped:
                minder.stop(0)
                minder.entry.is_dropped = True
                self._yard.journal.try_write(minder.entry)
                if key in self._running:
                    self._chores.spawn(self._forget(key))

    def _run(self, key: str) -> None:
        if key not in self._running:
            self._running[key] = self._chores.spawn(self._minders[key].run())
            if self._minders[key].entry.is_dropped:
                self._chores.spawn(self._forget(key))

    async def _forget(self, key: str) -> None:
        await asyncio.wait([self._running[key]])
        self._yard.journal.remove(key)
        del self._minders[key], self._running[key]

    async def _sweep(self) -> None:
        """Removes this node's containers of which it has no record."""
        engine, own = self._yard.engine, f"label={LABEL}={self._yard.agent}"
        with suppress(EngineError):
            found = set((await engine.call("ps", "--all", "--filter", own, "--format", "{{.Names}}")).split())
            known = {name for minder in self._minders.values() for name in (minder.name, minder.sidecar)}
            for name in sorted(found - known):  # a replica before its sidecar, whose network it is in
                await remove(engine, name)
