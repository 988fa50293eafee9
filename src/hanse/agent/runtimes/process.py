"""The process runtime: the agent's side of the keeper, which it starts whenever there is none."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

import hanse
from hanse.agent.runtimes.keeper import SOCKET, VERSION
from hanse.agent.runtimes.runtime import Command, Recovered, State
from hanse.model import limits
from hanse.model.errors import HanseError, Problem
from hanse.model.record import Record

log = logging.getLogger(__name__)

_LONGEST_SOCKET_PATH = 100  # sun_path holds 104 bytes on macOS and 108 on Linux
_PATIENCE = 60
_state = msgspec.json.Decoder(State)


class KeeperOptions(Record, frozen=True, omit_defaults=False):
    linux: bool = sys.platform == "linux"  # False: use only what POSIX has
    log_bytes: int = limits.LOG_BYTES
    oom_counter: str = ""  # a file with an `oom_kill N` line; empty: the host's own


class _Greeting(Record, frozen=True):
    version: int
    states: tuple[State, ...] = ()
    abandoned_at: float | None = None


class ProcessRuntime:
    def __init__(self, folder: Path, options: KeeperOptions | None = None) -> None:
        self._folder = folder
        self._options = options or KeeperOptions()
        self._changed: Callable[[State], None]
        self._reader: asyncio.StreamReader
        self._writer: asyncio.StreamWriter
        self._outbox: list[bytes] = []
        # A keeper may die before it reads a request, so each is kept until its effect has been seen.
        self._starts: dict[str, Command] = {}
        self._stops: dict[str, float] = {}

    async def recover(self, changed: Callable[[State], None]) -> Recovered:
        self._changed = changed
        greeting = await self._attach()
        return Recovered(greeting.states, greeting.abandoned_at)

    async def watch(self) -> None:
        try:
            while True:
                while line := await _next_line(self._reader):
                    self._deliver(_state.decode(line))
                log.warning("the keeper in %s died; starting another", self._folder)
                self._writer.close()
                for state in (await self._attach()).states:
                    self._deliver(state)
                for key, grace in self._stops.items():
                    self._request("stop", key, grace)
                self.start(list(self._starts.values()))
        finally:
            self._flush()
            self._writer.close()

    def start(self, commands: Sequence[Command]) -> None:
        for command in commands:
            self._starts[command.key] = command
            self._request("start", command)

    def stop(self, key: str, grace: float) -> None:
        self._stops[key] = grace
        self._request("stop", key, grace)

    def drop(self, keys: Sequence[str]) -> None:
        self._request("drop", keys)

    def _deliver(self, state: State) -> None:
        self._starts.pop(state.key, None)
        if state.ended_at is not None:
            self._stops.pop(state.key, None)
        self._changed(state)

    def _request(self, *request: object) -> None:
        if not self._outbox:
            asyncio.get_running_loop().call_soon(self._flush)
        self._outbox.append(msgspec.json.encode(request) + b"\n")

    def _flush(self) -> None:
        if self._outbox and not self._writer.is_closing():
            self._writer.write(b"".join(self._outbox))
        self._outbox.clear()

    async def _attach(self) -> _Greeting:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            try:
                connection = connect(self._folder)
            except (FileNotFoundError, ConnectionError):
                await asyncio.to_thread(self._start_keeper)
                continue
            self._reader, self._writer = await asyncio.open_unix_connection(sock=connection, limit=2**30)
            try:
                # A keeper greets one agent at a time, and hangs up if it was just leaving.
                if line := await asyncio.wait_for(_next_line(self._reader), _PATIENCE):
                    return self._understand(line)
            except TimeoutError:
                pass
            except BaseException:
                self._writer.close()
                raise
            self._writer.close()
        raise HanseError(
            Problem.UNAVAILABLE, f"the keeper in {self._folder} does not answer; is another agent using it?"
        )

    def _understand(self, line: bytes) -> _Greeting:
        greeting = msgspec.json.decode(line, type=_Greeting)
        if greeting.version != VERSION:
            raise HanseError(
                Problem.CONFLICT,
                f"the keeper in {self._folder} speaks version {greeting.version}, and this hanse version {VERSION}",
            )
        return greeting

    def _start_keeper(self) -> None:
        """Returns once a keeper listens, or has found that another one holds the folder."""
        env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        done = subprocess.run(
            [
                *(sys.executable, "-S", "-P", "-X", "utf8", "-m", "hanse.agent.runtimes.keeper"),
                *(str(self._folder), msgspec.json.encode(self._options).decode()),
            ],
            env=env | {"PYTHONPATH": str(Path(hanse.__file__).parent.parent)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
            check=False,
        )
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise HanseError(Problem.UNAVAILABLE, f"cannot start a keeper in {self._folder}: {cause}")


async def _next_line(reader: asyncio.StreamReader) -> bytes:
    try:
        return await reader.readuntil(b"\n")
    except (asyncio.IncompleteReadError, ConnectionError):
        return b""


def connect(folder: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        if len(os.fsencode(folder / SOCKET)) <= _LONGEST_SOCKET_PATH:
            connection.connect(str(folder / SOCKET))
        else:
            with tempfile.TemporaryDirectory(prefix="hanse-", dir="/tmp") as short:
                Path(short, "k").symlink_to(folder)
                connection.connect(f"{short}/k/{SOCKET}")
    except OSError:
        connection.close()
        raise
    return connection
