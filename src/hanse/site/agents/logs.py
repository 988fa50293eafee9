"""Reads the output of a job's replicas in this domain, wherever their nodes keep it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import NamedTuple

from starlette.concurrency import iterate_in_threadpool

from hanse.agent.agent import Agent
from hanse.agent.folders import LogFile
from hanse.agent.logs import Cursor
from hanse.model.calls import GetJob, JobDetail, WaitForJob
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import JobSpec, Party
from hanse.model.views import FINAL
from hanse.site.agents.links import RemoteAgents
from hanse.site.agents.remote_logs import RemoteCursor, RemoteLogs
from hanse.site.uplink import Hub

_LONGEST_LINE = 2**20  # held back while waiting for its end
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.25


class Choice(NamedTuple):
    """Which replicas, and how much of each. What is left out matches all."""

    task: str = ""
    role: str = ""
    replica: int | None = None
    tail: int | None = None  # lines of each replica
    follow: bool = False


class Log(NamedTuple):
    chunks: AsyncGenerator[bytes]
    prefixed: bool  # each line begins with its replica's label


class Logs:
    def __init__(self, hub: Hub, agents: Sequence[Agent], remote: RemoteAgents) -> None:
        self._hub = hub
        self._agents = agents
        self._remote = remote

    async def open(self, name: str, choice: Choice) -> Log:
        job = await self._hub.call(GetJob(name))
        reader = _Reader(self._agents, self._remote, job, choice)
        if choice.follow and job.view.phase not in FINAL:
            return Log(_follow(reader, self._hub, name, job.view.id), reader.prefixed)
        return Log((chunk async for chunk in iterate_in_threadpool(reader.read(last=True))), reader.prefixed)


async def _follow(reader: "_Reader", hub: Hub, name: str, job_id: str) -> AsyncGenerator[bytes]:
    ending = asyncio.create_task(_until_over(hub, name, job_id))
    try:
        pause = _SHORTEST_PAUSE
        while True:
            last, pause = ending.done(), min(pause * 1.5, _LONGEST_PAUSE)
            chunks = reader.read(last)
            while chunk := await asyncio.to_thread(next, chunks, b""):
                pause = _SHORTEST_PAUSE
                yield chunk
            if last:
                ending.result()
                return
            await asyncio.wait([ending], timeout=pause)
    finally:
        ending.cancel()


async def _until_over(hub: Hub, name: str, job_id: str) -> None:
    while True:
        try:
            view = await hub.call(WaitForJob(name, timeout=30))
            if view.phase in FINAL or view.deleted_at or view.id != job_id:
                return
        except HanseError as error:
            if error.problem is Problem.NOT_FOUND:
                return
            if error.problem is not Problem.UNAVAILABLE:
                raise
            await asyncio.sleep(0.2)  # the replicas write on while the hub is away


class _Reader:
    """The chosen replicas' logs, each through all its attempts."""

    def __init__(self, agents: Sequence[Agent], remote: RemoteAgents, job: JobDetail, choice: Choice) -> None:
        self._agents = agents
        self._job = job
        self._choice = choice
        self._parties = _choose(job.spec, agents[0].node.domain, choice)
        counts = [job.spec.tasks[task].parties[party].indexes for task, party in self._parties]
        self.prefixed = (sum(counts) if choice.replica is None else len(counts)) > 1
        self._cursors: dict[LogFile, Cursor | RemoteCursor] = {}
        self._unfinished: dict[bytes, bytes] = {}  # by prefix: the start of a line
        self._mid_line: dict[bytes, Cursor | RemoteCursor] = {}
        self._tail = choice.tail
        self._remote = RemoteLogs(remote, job.view.id)
        for task, party in self._parties:
            for replica in job.view.tasks[task].parties[party].replicas:
                self._remote.expect(replica.node.rpartition("/")[2])

    def read(self, last: bool) -> Iterator[bytes]:
        """Never yields an empty chunk."""
        for prefix, cursors in self._replicas().items():
            for cursor in cursors:
                for chunk in cursor.read():
                    # An attempt that ended in the middle of a line must not run into the next.
                    gap = b"" if self._mid_line.pop(prefix, cursor) is cursor else b"\n"
                    if not chunk.endswith(b"\n"):
                        self._mid_line[prefix] = cursor
                    if text := self._label(prefix, gap + chunk) if self.prefixed else gap + chunk:
                        yield text
            if last and (rest := self._unfinished.pop(prefix, b"")):
                yield prefix + rest + b"\n"
        for node in sorted(self._remote.silent) if last else ():
            lead = "\n" * bool(self._mid_line and not self.prefixed)
            yield f"{lead}[hanse] output is missing: node {node}, which keeps it, has no link to the site\n".encode()

    def _label(self, prefix: bytes, chunk: bytes) -> bytes:
        *lines, rest = (self._unfinished.get(prefix, b"") + chunk).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            lines, rest = [*lines, rest], b""
        self._unfinished[prefix] = rest
        return b"".join(prefix + line + b"\n" for line in lines)

    def _replicas(self) -> dict[bytes, list[Cursor | RemoteCursor]]:
        found: dict[bytes, list[Cursor | RemoteCursor]] = defaultdict(list)
        here = ((file, Cursor(file.path)) for agent in self._agents for file in agent.folders.logs(self._job.view.id))
        files = dict[LogFile, Cursor | RemoteCursor]([*here, *self._remote.files()])
        for file in sorted(files, key=lambda file: (file.task, file.party, file.replica, file)):
            if (file.task, file.party) in self._parties and self._choice.replica in (None, file.replica):
                found[self._prefix(file)].append(self._cursors.setdefault(file, files[file]))
        if self._tail is not None:
            for cursors in found.values():
                wanted = self._tail
                for cursor in reversed(cursors):
                    wanted -= cursor.keep_last(wanted)
            self._tail = None
        return found

    def _prefix(self, file: LogFile) -> bytes:
        tasks = self._job.spec.tasks
        party = tasks[file.task].parties[file.party]
        parts = [tasks[file.task].name if len(tasks) > 1 else "", party.role]
        parts.append(str(file.replica) if party.indexes > 1 else "")
        return f"[{'/'.join(filter(None, parts)) or party.domain}] ".encode()


class _Part(NamedTuple):
    numbers: tuple[int, int]  # of the task, and of the party in it
    task: str
    party: Party


def _choose(spec: JobSpec, domain: str, choice: Choice) -> set[tuple[int, int]]:
    """Task and party numbers. A filter that matches nothing is refused, since silence would look like no output."""
    parts = [
        _Part((t, p), task.name, party)
        for t, task in enumerate(spec.tasks)
        for p, party in enumerate(task.parties)
        if party.domain == domain
    ]
    if not parts:
        raise _missing(f"runs nothing at {domain}; its logs are at the sites of its parties", spec)
    if choice.task:
        names = ", ".join(dict.fromkeys(part.task for part in parts))
        if not (parts := [part for part in parts if part.task == choice.task]):
            raise _missing(f"has no task {choice.task[:80]!r} at {domain} (it has: {names})", spec)
    if choice.role:
        names = ", ".join(dict.fromkeys(part.party.role for part in parts if part.party.role)) or "none"
        if not (parts := [part for part in parts if part.party.role == choice.role]):
            raise _missing(f"has no role {choice.role[:80]!r} at {domain} (it has: {names})", spec)
    if choice.replica is not None:
        most = max(part.party.indexes for part in parts)
        if not (parts := [part for part in parts if choice.replica < part.party.indexes]):
            raise _missing(f"has no replica {choice.replica} at {domain} (the last is {most - 1})", spec)
    return {part.numbers for part in parts}


def _missing(what: str, spec: JobSpec) -> HanseError:
    return HanseError(Problem.NOT_FOUND, f'job "{spec.full_name}" {what}')
