"""The logs that lie on the site's other machines. Readers run in threads, so each call is handed to the loop."""

import asyncio
import concurrent.futures
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from hanse.agent.folders import LogFile, log_file
from hanse.model.agent_calls import ListLogFiles, LogPart, ReadLogFile
from hanse.model.calls import Call
from hanse.model.errors import HanseError, Problem
from hanse.site.agents.links import RemoteAgents

R = TypeVar("R")
_SECONDS = 20


class RemoteLogs:
    """For one reader of one job. It is made on the loop, and used off it."""

    def __init__(self, agents: RemoteAgents, job_id: str) -> None:
        self.silent: set[str] = set()  # the nodes that did not answer when they were last asked
        self._agents = agents
        self._job_id = job_id
        self._loop = asyncio.get_running_loop()
        self._nodes: set[str] = set()

    def expect(self, node: str) -> None:
        if self._agents.members.knows(node):
            self._nodes.add(node)

    def files(self) -> Iterator[tuple[LogFile, "RemoteCursor"]]:
        linked = list(self._agents.channels)
        for node in sorted({*linked, *self._nodes}):
            for name in self.ask(node, ListLogFiles(self._job_id)) or ():
                if file := log_file(Path(node, name)):
                    self._nodes.add(node)
                    yield file, RemoteCursor(self, node, self._job_id, name)

    def ask(self, node: str, call: Call[R]) -> R | None:
        async def ask() -> R:
            if (channel := self._agents.channels.get(node)) is None:
                raise HanseError(Problem.UNAVAILABLE, f"node {node} has no link")
            return await channel.call(call)

        asking = asyncio.run_coroutine_threadsafe(ask(), self._loop)
        try:
            answer = asking.result(_SECONDS)
        except (HanseError, TimeoutError, concurrent.futures.CancelledError):
            asking.cancel()
            self.silent |= {node} & self._nodes
            return None
        self.silent.discard(node)
        return answer


class RemoteCursor:
    """As agent.logs.Cursor. It keeps the position, so that reading goes on when either process has restarted."""

    def __init__(self, logs: RemoteLogs, node: str, job_id: str, name: str) -> None:
        self._logs = logs
        self._node = node
        self._job_id = job_id
        self._name = name
        self._last = LogPart((None, 0, b""))

    def read(self) -> Iterator[bytes]:
        while part := self._ask(None):
            if part.data:
                yield part.data
            if not part.more:
                return

    def keep_last(self, lines: int) -> int:
        return part.lines if (part := self._ask(min(lines, 2**62))) else 0

    def _ask(self, keep_last: int | None) -> LogPart | None:
        part = self._logs.ask(self._node, ReadLogFile(self._job_id, self._name, self._last.position, keep_last))
        self._last = part or self._last
        return part
