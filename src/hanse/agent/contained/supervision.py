"""What the container and Kubernetes runtimes share: a supervisor for each replica, from its start until its removal."""

import asyncio
import logging
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

from hanse.agent.contained.command import ImageCommand
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.contained.sidecar_server import SidecarServer
from hanse.agent.contained.sidecar_session import SidecarSession
from hanse.agent.folders import serial_of
from hanse.agent.runtimes.runtime import Command, Recovered, State
from hanse.model.reasons import Code, Reason
from hanse.net.background import Background

log = logging.getLogger(__name__)


def seconds(stamp: str | None) -> float:
    """0 for none, which a container that never ran also spells as the year 1 or 1970."""
    return max(datetime.fromisoformat(stamp).timestamp(), 0) if stamp else 0


def signal_of(status: int | None) -> int | None:
    """An engine tells a signal only by the status that a shell would give it."""
    return status - 128 if status is not None and status - 128 in signal.valid_signals() else None


class Supervisor(ABC):
    """Sees one replica through: makes its container or pod once, reports what becomes of it, and removes it."""

    def __init__(self, entry: Entry, sidecars: SidecarServer) -> None:
        self.entry = entry
        self.session: SidecarSession | None = None
        self._sidecars = sidecars
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, grace: float) -> None:
        """A repeat can only shorten the grace."""
        entry = self.entry
        if entry.state.ended_at is None and (entry.grace is None or grace < entry.grace):
            entry.grace = grace
            self._told_to_stop()

    async def run(self) -> None:
        """Until it has ended, and nothing of it is left."""
        if (command := self.entry.command) is None:
            self._update(ended_at=self.entry.state.ended_at or time.time())
            return
        if self.entry.state.ended_at is None:
            if command.sidecar:
                self.session = self._sidecars.expect(command.key, command.sidecar, self.wake)
            try:
                await self._supervise(command)
            except Exception:  # one replica's odd state must not end the agent, again at each of its starts
                log.exception("cannot supervise %s", command.key)
                reason = Reason(Code.INTERNAL, "the agent failed while it watched it", next="see the log of its site")
                self._update(ended_at=time.time(), failure=reason)
            finally:
                self._sidecars.dismiss(command.key)
        await self._remove(command)

    @abstractmethod
    def _told_to_stop(self) -> None: ...

    @abstractmethod
    async def _supervise(self, command: ImageCommand) -> None:
        """Until its state has `ended_at`."""

    @abstractmethod
    async def _remove(self, command: ImageCommand) -> None: ...

    @abstractmethod
    def _update(self, **fields: Any) -> None:
        """Changes, records and reports its state."""


S = TypeVar("S", bound=Supervisor)


class SupervisingRuntime(ABC, Generic[S]):
    """A `Runtime` that writes each request to its journal before a supervisor acts on it."""

    def __init__(self, journal: Journal, sidecars: SidecarServer) -> None:
        self.sidecars = sidecars
        self._journal = journal
        self._report: Callable[[State], None]
        self._supervisors: dict[str, S] = {}  # by key
        self._running: dict[str, asyncio.Task[None]] = {}
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._background = Background(self._failed)

    async def recover(self, changed: Callable[[State], None]) -> Recovered:
        """Needs no engine or API server: the replicas are taken up again once it answers."""
        self._report = changed
        try:
            entries = sorted(self._journal.read(), key=lambda entry: serial_of(entry.state.key))
            await self._prepare()
        except BaseException:
            await self._close()
            raise
        for entry in entries:
            self._supervisors[entry.state.key] = self._supervisor(entry, is_new=False)
        return Recovered(tuple(entry.state for entry in entries if not entry.is_dropped))

    async def watch(self) -> None:
        try:
            for key in list(self._supervisors):
                self._run(key)
            self._background.spawn(self.sidecars.serve())
            self._background.spawn(self._watch())
            await self._failure
        finally:
            await self._close()

    def start(self, commands: Sequence[Command]) -> None:
        for command in commands:
            assert isinstance(command, ImageCommand)
            if command.key not in self._supervisors:
                self._journal.write(entry := Entry(State(command.key, ready=False), command))
                self._supervisors[command.key] = self._supervisor(entry, is_new=True)
                self._run(command.key)

    def stop(self, key: str, grace: float) -> None:
        if key not in self._supervisors:
            self._supervisors[key] = self._supervisor(Entry(State(key, ready=False)), is_new=True)
            self._run(key)
        self._supervisors[key].stop(grace)

    def drop(self, keys: Sequence[str]) -> None:
        for key in keys:
            if (supervisor := self._supervisors.get(key)) and not supervisor.entry.is_dropped:
                supervisor.stop(0)
                supervisor.entry.is_dropped = True
                self._journal.try_write(supervisor.entry)
                if key in self._running:  # else `watch` has yet to begin, and sees to it
                    self._background.spawn(self._forget(key))

    def _run(self, key: str) -> None:
        if key not in self._running:
            self._running[key] = self._background.spawn(self._supervisors[key].run())
            if self._supervisors[key].entry.is_dropped:
                self._background.spawn(self._forget(key))

    async def _forget(self, key: str) -> None:
        await asyncio.wait([self._running[key]])
        await self._forgetting(self._supervisors[key])
        self._journal.remove(key)
        del self._supervisors[key], self._running[key]

    def _failed(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)

    async def _close(self) -> None:
        await self._background.close()
        self.sidecars.close()
        self._journal.close()

    @abstractmethod
    def _supervisor(self, entry: Entry, is_new: bool) -> S: ...

    @abstractmethod
    async def _watch(self) -> None:
        """What it does beside its supervisors. It may return."""

    async def _prepare(self) -> None:
        """What must be known before the node is offered."""

    async def _forgetting(self, supervisor: S) -> None:
        """Removes what it shared with others, before its record goes."""
