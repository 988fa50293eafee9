"""Running a hub and its sites as child processes, and starting again any that dies."""

import contextlib
import errno
import os
import random
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from hanse.home.lock import lock_home, write_pid
from hanse.home.up_file import KUSCIA_PORT_NAMES, KUSCIAS_PORTS, UpFile, ingress_of
from hanse.model.errors import HanseError, Problem
from hanse.model.record import Record

_PORTS = range(10_000, 15_000)  # below the replicas' and every usual range of outgoing ports
_READY_SECONDS = 120
_STOP_SECONDS = 5


class _Child:
    def __init__(self, name: str, module: str, settings: Record, sock: socket.socket, *more: socket.socket) -> None:
        self.name = name
        self.title = "the hub" if module == "hub" else f"the site of {name}"
        self.module = module
        self.settings = settings
        # Held here, so that callers wait through a restart instead of being refused.
        self.socket = sock
        self.more = more
        self.process: subprocess.Popen[bytes] | None = None
        self.said = b""
        self.start_at = 0.0
        self.pause = 0.0


class Supervisor:
    def __init__(self, home: Path, tell: Callable[[str], None]) -> None:
        self._home = home
        self._tell = tell
        self._children: list[_Child] = []
        self._sockets: dict[str, socket.socket] = {}
        self._selector = selectors.DefaultSelector()
        self._bell, self._rope = socket.socketpair()
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._stopping = False
        self._lock = lock_home(home, "up")

    def start(self, file: UpFile, port: int | None) -> bool:
        """Returns once all are ready: True, or False if it was stopped first."""
        home = self._home
        for offset, name in enumerate(("hub", *file.domains)):
            wanted = [*([port + offset] if port else []), *filter(None, [file.ports.get(name)])]
            spare = [number for number in random.sample(_PORTS, 200) if number not in file.ports.values()]
            # Only the hub's port was asked for by number. A site's is looked up in client.json.
            self._sockets[name] = self._listen(name, [port] if port and not offset else wanted + spare, wanted[:1])
            file.ports[name] = self._sockets[name].getsockname()[1]
        for name in map(ingress_of, file.domains):
            kept = [file.ports[name]] if file.ports.get(name) else []
            if file.kuscia and file.kuscia_ports == KUSCIAS_PORTS and name == ingress_of(file.domains[0]):
                kept = [80, *kept]
            spare = [number for number in random.sample(_PORTS, 200) if number not in file.ports.values()]
            self._sockets[name] = self._listen(name, kept + spare, kept)
            file.ports[name] = self._sockets[name].getsockname()[1]
        for name, asked in zip(KUSCIA_PORT_NAMES if file.kuscia else (), file.kuscia_ports, strict=False):
            free = [*filter(None, [file.ports.get(name)]), *random.sample(_PORTS, 200)]
            self._sockets[name] = self._listen(name, [asked] if asked else free, [])
            file.ports[name] = self._sockets[name].getsockname()[1]
        file.write(home)
        self._children = [_Child("hub", "hub", file.hub_settings(home), self._sockets["hub"])]
        for domain in file.domains:
            sockets = self._sockets[domain], self._sockets[ingress_of(domain)]
            self._children.append(_Child(domain, "site", file.site_settings(home, domain), *sockets))
        deadline = time.monotonic() + _READY_SECONDS
        while not self._stopping and (late := [child for child in self._children if child.said != b"ready\n"]):
            if time.monotonic() > deadline:
                raise HanseError(Problem.UNAVAILABLE, f"{late[0].title} is not ready; see {self._log(late[0])}")
            for child, fate in self._turn(longest=1):
                why = child.said.decode(errors="replace").removeprefix("ready\n").strip()
                why = why or f"it {fate}; see {self._log(child)}"
                raise HanseError(Problem.UNAVAILABLE, f"{child.title} cannot start: {why}")
        return not self._stopping

    def kuscia_sockets(self) -> list[socket.socket]:
        """The sockets of `--kuscia`, which no child serves."""
        return [self._sockets[name].dup() for name in KUSCIA_PORT_NAMES]

    def keep_running(self) -> None:
        while not self._stopping:
            for child, fate in self._turn(longest=None):
                complaint = child.said.decode(errors="replace").removeprefix("ready\n").strip()
                self._tell(f"{child.title} {fate}{f' ({complaint})' * bool(complaint)}; starting it again")

    def stop(self) -> None:
        """Safe in a signal handler, or from another thread."""
        self._stopping = True
        with contextlib.suppress(OSError):
            self._rope.send(b"!")

    def close(self) -> None:
        running = [child.process for child in self._children if child.process]
        for process in running:
            process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for process in running:
            try:
                process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
        for child in self._children:
            self._bury(child)
            self._pid_file(child).unlink(missing_ok=True)
        self._selector.close()
        for sock in (*self._sockets.values(), self._bell, self._rope):
            sock.close()
        self._lock.close()

    def _listen(self, name: str, ports: list[int], expected: list[int]) -> socket.socket:
        """On the first of `ports` that is free."""
        problems = []
        for port in ports:
            try:
                sock = socket.create_server(("127.0.0.1", port), backlog=2048)
            except (OSError, OverflowError) as error:
                cause = os.strerror(getattr(error, "errno", None) or errno.EINVAL)
                problems.append(f"port {port} cannot be used for {name}: {cause}")
            else:
                if problems and expected:
                    self._tell(f"{problems[0]}; it gets {port}")
                return sock
        option = "--kuscia-ports 0,0" if name in KUSCIA_PORT_NAMES else "--port 0"
        raise HanseError(Problem.UNAVAILABLE, f"{problems[0]}; {option} picks free ports")

    def _turn(self, longest: float | None) -> list[tuple[_Child, str]]:
        """Starts those that are due, or else waits for news. Returns those that died, and how."""
        died = self._start_due() or self._hear(longest)
        for child, _ in died:
            # One that never got ready would fail in the same way at once.
            child.pause = 0 if child.said.startswith(b"ready") else min(2 * child.pause + 0.1, 5)
            child.start_at = time.monotonic() + child.pause
        return died

    def _start_due(self) -> list[tuple[_Child, str]]:
        failed = []
        for child in self._children:
            if child.process is None and child.start_at <= time.monotonic():
                try:
                    self._spawn(child)
                except OSError as error:  # such as no memory for a new process, which must not end the others
                    child.said = str(error).encode(errors="replace")
                    failed.append((child, "could not be started"))
        return failed

    def _hear(self, longest: float | None) -> list[tuple[_Child, str]]:
        waits = [child.start_at - time.monotonic() for child in self._children if child.process is None]
        died = []
        for key, _ in self._selector.select(min([*waits, *filter(None, [longest])], default=None)):
            if (child := key.data) is None:
                continue
            news = os.read(key.fd, 4096)
            child.said += news
            if not news:
                died.append((child, _fate(self._bury(child))))
        return died

    def _spawn(self, child: _Child) -> None:
        descriptors = (child.socket.fileno(), self._lock.fileno(), *(sock.fileno() for sock in child.more))
        self._log(child).parent.mkdir(exist_ok=True, mode=0o700)  # people delete logs to free a disk
        with self._log(child).open("ab") as errors:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"hanse.{child.module}", self._log(child), *map(str, descriptors)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C reaches the supervisor alone, which stops them in order
            )
        assert process.stdin is not None
        assert process.stdout is not None
        child.process, child.said = process, b""
        self._selector.register(process.stdout, selectors.EVENT_READ, child)
        with contextlib.suppress(OSError):  # it has died already
            process.stdin.write(msgspec.json.encode(child.settings) + b"\n")
        write_pid(self._pid_file(child), process.pid)

    def _bury(self, child: _Child) -> int:
        process, child.process = child.process, None
        if process is None:
            return 0
        assert process.stdout is not None
        self._selector.unregister(process.stdout)
        with process:
            pass
        return process.returncode

    def _log(self, child: _Child) -> Path:
        return self._home / "logs" / f"{child.name}.log"

    def _pid_file(self, child: _Child) -> Path:
        return self._home / "run" / f"{child.name}.pid"


def _fate(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
