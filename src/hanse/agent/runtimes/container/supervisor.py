"""Sees one replica's container through: starts it once, reports what becomes of it, and removes it."""

import asyncio
import logging
import os
import re
import subprocess
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hanse.agent import health
from hanse.agent.contained import sidecar
from hanse.agent.contained.command import ImageCommand, short_digest
from hanse.agent.contained.journal import Entry, Journal, keep_position
from hanse.agent.contained.sidecar_server import SidecarServer
from hanse.agent.contained.sidecar_session import SidecarSession
from hanse.agent.contained.supervision import Supervisor, seconds, signal_of
from hanse.agent.probes import passes, request_path, until_ready
from hanse.agent.runtimes.container.engine import SIDECAR_FOLDER, Engine, EngineError, qualified
from hanse.agent.runtimes.keeper.output import Output
from hanse.agent.runtimes.runtime import Command, State
from hanse.model import limits
from hanse.model.apps import Probe
from hanse.model.reasons import Code, Reason
from hanse.model.runtimes import ContainerOptions
from hanse.net.background import Background

log = logging.getLogger(__name__)

_SIDECAR_PATIENCE = 90
_UNHEALTHY_GRACE = 30
_PORT_PROBE = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=5)
connection.connect()
if sys.argv[2]:
    connection.request("GET", sys.argv[2])
    sys.exit(not 200 <= connection.getresponse().status < 400)
"""


@dataclass(frozen=True)
class ContainerContext:
    """What all supervisors of a node share."""

    engine: Engine
    agent: str  # marks its containers
    options: ContainerOptions
    sidecars: SidecarServer
    journal: Journal
    changed: Callable[[State], None]


class _Failed(Exception):
    def __init__(self, code: Code, message: str) -> None:
        self.reason = Reason(code, message)


class ContainerSupervisor(Supervisor):
    def __init__(self, entry: Entry, context: ContainerContext) -> None:
        super().__init__(entry, context.sidecars)
        self.name = f"hanse-{short_digest(context.agent, entry.state.key)}"
        self.sidecar_name = f"{self.name}-sidecar"
        self._context = context
        self._engine = context.engine
        self._stopping = asyncio.Event()
        self._background = Background(_log_unless_expected)  # what goes on during one step
        self._output: Output

    def _told_to_stop(self) -> None:
        entry = self.entry
        if entry.state.stopped_at is None:
            spoke = bool(entry.command and _size(entry.command.last_words))
            entry.state = replace(entry.state, stopped_at=time.time(), spoke_first=spoke)
        self._context.journal.try_write(entry)
        self._stopping.set()

    async def _supervise(self, command: ImageCommand) -> None:
        self._output = Output(command.log, limits.LOG_BYTES)
        try:
            await self._take_steps(command)
        finally:
            await self._background.close()
            self._output.close()

    async def _remove(self, command: ImageCommand) -> None:
        await remove(self._engine, self.name)
        if command.sidecar:
            await remove(self._engine, self.sidecar_name)

    async def _take_steps(self, command: ImageCommand) -> None:
        pause = 0.25
        while self.entry.state.ended_at is None:
            try:
                await self._step(command)
            except _Failed as failed:
                self._update(ended_at=time.time(), failure=failed.reason)
            except OSError as error:
                self._update(ended_at=time.time(), failure=Reason(Code.START_FAILED, f"the agent failed: {error}"))
            except EngineError as error:
                if self.entry.grace is not None and not self.entry.uid:
                    self._update(ended_at=time.time())
                elif self.entry.state.started_at is None:
                    message = f"{self._engine.name} does not work: {error.message}"
                    self._update(held=Reason(Code.CLUSTER_UNREACHABLE, message))
                await asyncio.sleep(pause := min(2 * pause, 5))
            await self._background.close()

    async def _step(self, command: ImageCommand) -> None:
        entry = self.entry
        await self._engine.introduce()
        found = await self._engine.inspect("container", self.name)
        facts = found["State"] if found else {}
        if facts.get("Status") in ("running", "paused", "stopping"):
            await self._watch(command, facts)
        elif seconds(facts.get("StartedAt")) and facts["Status"] not in ("created", "configured", "initialized"):
            await self._conclude(command, facts)
        elif entry.state.started_at is not None or (entry.uid and not found):
            self._update(ended_at=time.time(), lost="its container was removed, or its machine restarted")
        elif entry.grace is not None:
            self._update(ended_at=time.time())
        elif await self._unless_stopped(self._fetch_images(command)):
            await self._start(command, exists=found is not None)

    async def _unless_stopped(self, work: Coroutine[None, None, None]) -> bool:
        doing = self._background.spawn(work)
        await asyncio.wait([doing, self._background.spawn(self._stopping.wait())], return_when=asyncio.FIRST_COMPLETED)
        if doing.done():
            doing.result()
        return self.entry.grace is None

    # Starting

    async def _fetch_images(self, command: ImageCommand) -> None:
        policy = self._context.options.pull
        for image in dict.fromkeys((command.program.image, *[self._context.options.image] * bool(command.sidecar))):
            pause = 2.0
            while policy == "always" or await self._engine.inspect("image", image) is None:
                if policy == "never":
                    problem = f'the machine has no image "{image}", and its node pulls none'
                else:
                    if self.entry.state.held is None:
                        self._update(held=Reason(Code.STARTING, f'it waits for image "{image}" to be pulled'))
                    try:
                        await self._engine.wait("pull", "--quiet", "--", qualified(image))
                        break
                    except EngineError as error:
                        problem = f'{self._engine.name} cannot pull image "{image}": {error.message}'
                self._update(held=Reason(Code.IMAGE, problem, next="check the image's name, or load it on the node"))
                await asyncio.sleep(pause := min(1.5 * pause, 60 if policy != "never" else 5))

    async def _start(self, command: ImageCommand, exists: bool) -> None:
        engine, folder = self._engine, Path(command.folder)
        try:
            if command.sidecar:
                await self._start_sidecar(command)
            if not exists:
                network = f"container:{self.sidecar_name}" if command.sidecar else "host"
                try:
                    await engine.call(
                        *engine.for_replica(self.name, self._context.agent, command, network, folder / "env")
                    )
                finally:
                    (folder / "env").unlink(missing_ok=True)
            self.entry.uid = self.name
            self._context.journal.write(self.entry)
            if self.entry.grace is None:
                await engine.call("start", self.name, cwd=command.folder)
        except EngineError as error:
            if error.is_away or "already in use" in error.message:  # by the last agent's request, just carried out
                raise
            said = error.message.rpartition("process: ")[2].partition(": OCI runtime")[0].removesuffix(": unknown")
            code = Code.PROGRAM_MISSING if re.search("exec.*(not found|no such file)", said) else Code.START_FAILED
            raise _Failed(code, f'its container of image "{command.program.image}" cannot be started: {said}') from None

    async def _start_sidecar(self, command: ImageCommand) -> None:
        assert command.sidecar
        assert self.session
        context, folder = self._context, Path(command.folder)
        names = "".join(f"{each.address} {' '.join(each.names)}\n" for each in command.sidecar.exits if each.names)
        (folder / "hosts").write_text(f"127.0.0.1 localhost {command.hostname} {self.name}\n{names}")
        (folder / "sidecar").mkdir(exist_ok=True)
        (folder / "sidecar" / "sidecar.py").write_bytes(Path(sidecar.__file__).read_bytes())
        (folder / "sidecar" / "plan.json").write_text(context.sidecars.plan(command, SIDECAR_FOLDER))
        if await self._engine.inspect("container", self.sidecar_name) is None:
            folder_of_socket = context.sidecars.socket_folder
            await self._engine.call(
                *self._engine.for_sidecar(
                    self.sidecar_name, self.name, context.agent, context.options.image, command, folder_of_socket
                )
            )
        await self._engine.call("start", self.sidecar_name, cwd=str(folder / "sidecar"))
        if not await self._until_sidecar(lambda session: session.has_called):  # it calls once its ports are open
            raise _Failed(Code.START_FAILED, f"its sidecar failed: {await self._sidecar_s_words()}")

    async def _until_sidecar(self, has: Callable[[SidecarSession], bool]) -> bool:
        """False if it ends first, or takes too long."""
        assert self.session
        ending = self._background.spawn(self._engine.wait("wait", self.sidecar_name))
        ending.add_done_callback(lambda _: self.wake())
        with suppress(TimeoutError):
            async with asyncio.timeout(_SIDECAR_PATIENCE):
                while not has(self.session) and not ending.done():
                    await self._woken.wait()
                    self._woken.clear()
        return has(self.session)

    async def _sidecar_s_words(self) -> str:
        async with self._engine.running("logs", "--tail", "1", self.sidecar_name, stderr=subprocess.STDOUT) as process:
            return (await process.communicate())[0].decode(errors="replace").strip() or "it said nothing"

    # Running

    async def _watch(self, command: ImageCommand, facts: dict[str, Any]) -> None:
        self._update(started_at=self.entry.state.started_at or seconds(facts["StartedAt"]), held=None)
        self._background.spawn(self._copy_log(command, "--follow"))
        self._background.spawn(self._obey_stops())
        if command.serves:
            self._background.spawn(self._watch_health(command))
        elif command.program.readiness and not self.entry.state.ready:
            self._background.spawn(self._probe(command, command.program.readiness))
        await self._engine.wait("wait", self.name)

    async def _obey_stops(self) -> None:
        while self.entry.grace is None:
            await self._stopping.wait()
        with suppress(EngineError):  # it may have ended just now
            await self._engine.call("kill", "--signal", "TERM", self.name)
        while (left := (self.entry.state.stopped_at or 0) + self.entry.grace - time.time()) > 0:
            self._stopping.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), left)
        while True:
            with suppress(EngineError):
                await self._engine.call("kill", self.name)
            await asyncio.sleep(2)

    def _from_outside(self, command: ImageCommand, probe: Probe) -> tuple[Probe, Command]:
        if probe.command:
            probe = replace(probe, command=(self._engine.program, "exec", self.name, *probe.command))
        elif command.sidecar:
            port = str(command.ports.get(probe.port, probe.port))
            inside = "python3", "-I", "-S", "-c", _PORT_PROBE, port, request_path(probe)
            probe = replace(probe, command=(self._engine.program, "exec", self.sidecar_name, *inside))
        return probe, Command(command.key, (), dict(os.environ), "/", "", "")

    async def _watch_health(self, command: ImageCommand) -> None:
        async def check(probe: Probe) -> bool:
            return await passes(*self._from_outside(command, probe), command.ports, None)

        started_at = self.entry.state.started_at or 0
        fault = await health.watch(command.program, started_at, check, lambda ready: self._update(ready=ready))
        if self.entry.state.stopped_at is None:
            self._update(failure=Reason(Code.UNHEALTHY, fault))
            self.stop(_UNHEALTHY_GRACE)

    async def _probe(self, command: ImageCommand, probe: Probe) -> None:
        probe, as_agent = self._from_outside(command, probe)
        await until_ready(
            probe, (self.entry.state.started_at or 0) + probe.delay - time.time(), as_agent, command.ports, None
        )
        self._update(ready=True)

    async def _copy_log(self, command: ImageCommand, *options: str) -> None:
        """The engine gives the whole log each time, so what has been copied is counted and skipped."""
        mark, copied, seen = Path(command.folder, "copied"), 0, 0
        with suppress(OSError, ValueError):
            copied = int(mark.read_text())
        if await self._engine.inspect("container", self.name) is None:  # or its complaint would be taken for output
            return
        asking = "--log-level", "fatal", "logs", *options, self.name  # its own warnings would be taken for output too
        async with self._engine.running(*asking, stderr=subprocess.STDOUT) as process:
            assert process.stdout
            while data := await process.stdout.read(sidecar.CHUNK):
                seen += len(data)
                if seen > copied:
                    self._output.write(data[copied - seen :])
                    copied = seen
                    keep_position(mark, str(copied))
            await process.wait()

    async def _conclude(self, command: ImageCommand, facts: dict[str, Any]) -> None:
        await self._copy_log(command)
        state, code = self.entry.state, facts["ExitCode"]
        if self.session and code == 0 and state.stopped_at is None:  # its last bytes may still be on their way
            self.session.ask_for_outputs()
            await self._until_sidecar(lambda session: session.verdict is not None)
        started_at = state.started_at or seconds(facts["StartedAt"])
        # Podman notes a start only after the fact, so a short run can seem to end before it began.
        ended_at = max(seconds(facts.get("FinishedAt")), started_at)
        if not seconds(facts.get("FinishedAt")) or code < 0:
            self._update(started_at=started_at, ended_at=time.time(), lost="its machine or its engine restarted")
            return
        # Podman 4 leaves its mark in the folder from which the container was started, and then overlooks it.
        is_oom = code != 0 and (facts.get("OOMKilled", False) or Path(command.folder, "oom").exists())
        self._update(
            started_at=started_at,
            ended_at=ended_at,
            stopped_at=state.stopped_at if (state.stopped_at or ended_at) < ended_at else None,
            status=code,
            signal=signal_of(code),
            out_of_memory=is_oom,
            over_limit=is_oom and "memory" in command.program.limits,
            unlogged=self._output.unlogged.decode(errors="replace"),
        )

    def _update(self, **fields: Any) -> None:
        self.entry.state = replace(self.entry.state, **fields)
        self._context.journal.try_write(self.entry)
        if not self.entry.is_dropped:
            self._context.changed(self.entry.state)


async def remove(engine: Engine, name: str) -> None:
    """However long that takes."""
    pause = 0.25
    while True:
        try:
            await engine.remove(name)
            return
        except EngineError as error:
            if pause == 8:
                log.warning("cannot remove container %s, and keeps trying: %s", name, error.message)
        await asyncio.sleep(pause := min(2 * pause, 60))


def _log_unless_expected(error: BaseException) -> None:
    """The next step meets a failing engine too, and reports it."""
    if not isinstance(error, EngineError):
        log.error("a container's supervisor failed", exc_info=error)


def _size(path: str) -> int:
    try:
        return Path(path).stat().st_size
    except OSError:
        return 0
