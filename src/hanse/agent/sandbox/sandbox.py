"""One attempt's sandboxes on this node: what each replica sees, and where its connections lead."""

import asyncio
import glob
import posixpath
import socket
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hanse.agent import staging
from hanse.agent.folders import Folders, remove
from hanse.agent.launch import Launcher, real_path
from hanse.agent.ports import stand_in_ports
from hanse.agent.progress import REPORTER, ProgressServer
from hanse.agent.refusals import Refusal
from hanse.agent.runtimes.runtime import Command
from hanse.agent.sandbox import host, init
from hanse.agent.sandbox.control import ControlSocket, Exit, Plan
from hanse.agent.sandbox.mounts import Mount, arguments, environment, hiding, is_within, making_room, readable, system
from hanse.agent.sockets import accept, connect, pump
from hanse.model.apps import Program, Scope
from hanse.model.confinement import Confinement
from hanse.model.nodes import Node, domain_of
from hanse.model.orders import Start, Work, job_of
from hanse.model.reasons import Code
from hanse.model.resources import GPU
from hanse.model.tables import TaskTables
from hanse.model.wiring import Addresses, ReplicaAddress
from hanse.net.background import Background

_LOOPBACK = "127.0.0.1"
_CONTROL_AT = "/run/hanse"
_CONTROL_FOLDER = "door"  # running sandboxes have it mounted, so the name stays
_ETC = {
    "passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
    "group": "root:x:0:\nnogroup:x:65534:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}


@dataclass(frozen=True)
class SandboxContext:
    """What all sandboxes on a node share."""

    node: Node
    folders: Folders
    launcher: Launcher
    progress: ProgressServer
    patience: float


class Sandbox:
    def __init__(self, attempt: str, context: SandboxContext, tunnel: Callable[[int, socket.socket], None]) -> None:
        """`tunnel` takes over a connection to the forwarder of that port."""
        self.controls: dict[str, ControlSocket] = {}  # by key
        self._attempt = attempt
        self._context = context
        self._tunnel = tunnel
        self._folder = context.folders.root / "sandboxes" / attempt
        self._exits: dict[int, list[Exit]] = {}  # by serial, between `wire` and `enclose`
        self._owners: dict[int, ControlSocket] = {}  # by port
        self._listeners: dict[int, asyncio.Task[None]] = {}
        self._background = Background()

    # Starting

    def wire(self, work: Work, start: Start, addresses: Addresses) -> Addresses:
        """The replicas as it finds them in its own network, where each port that it may reach is a local one."""
        node, stand_ins = self._context.node, stand_in_ports()
        exits = self._exits[start.serial] = []
        wired: Addresses = tuple({} for _ in addresses)
        for place in work.places if addresses else ():
            address = addresses[place.party][place.index]
            ports = dict(address.ports)
            for name, port in address.ports.items():
                if domain_of(place.node) != node.domain:
                    exits.append(Exit(_LOOPBACK, port, "tunnel", port))
                elif place.node != node.id:
                    ports[name] = next(stand_ins)
                    exits.append(Exit(_LOOPBACK, ports[name], "host", port, address.host))
                elif (place.party, place.index) != (start.party, start.index):
                    exits.append(Exit(_LOOPBACK, port, "replica", port))
            wired[place.party][place.index] = ReplicaAddress(_LOOPBACK, ports)
        return wired

    def enclose(self, work: Work, start: Start, ports: dict[str, int], inner: Command, policy: Confinement) -> Command:
        """The command that runs `inner` in its sandbox. Raises OSError or Refusal."""
        bubblewrap, context = host.bubblewrap(), self._context
        if bubblewrap.problem:
            raise Refusal(Code.START_FAILED, f"it began in a sandbox, but now {bubblewrap.problem}")
        program = work.task.parties[start.party].program
        exits = [*self._exits.pop(start.serial), Exit(_LOOPBACK, context.progress.port, "host", context.progress.port)]
        exits.append(Exit("127.0.0.2", 80, "reporter"))
        hosts = [f"{_LOOPBACK} localhost", f"127.0.0.2 {' '.join(REPORTER)}"]
        for number, service in enumerate(inner.services, 3):
            exits.append(Exit(f"127.0.0.{number}", service.port, "host", service.local))
            hosts.append(f"127.0.0.{number} {' '.join(service.names)}")
        elsewhere = any(p.node != context.node.id and domain_of(p.node) == context.node.domain for p in work.places)
        shared = tuple(ports[port.name] for port in program.ports if elsewhere and port.scope is not Scope.LOCAL)
        home = _working_dir(program) or inner.folder
        plan = Plan(inner.argv, inner.env | {"PWD": home}, home, tuple(ports.values()), shared, tuple(exits))

        own = self._folder / inner.key
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        for folder in (own / _CONTROL_FOLDER, own / "tmp"):
            folder.mkdir(parents=True, exist_ok=True)
        for name, content in (_ETC | {"hosts": "\n".join([*hosts, ""])}).items():
            (own / name).write_text(content)
        (own / _CONTROL_FOLDER / init.PLAN).write_bytes(msgspec.json.encode(plan))
        Path(inner.last_words).touch()
        mounts = self._mounts(work, start, inner, policy)
        self._open(inner.key, plan)
        argv = (bubblewrap.program, *host.ISOLATION, *arguments(mounts))
        # With none of the app's variables, or its LD_PRELOAD would run before the sandbox is there.
        env = {name: value for name, value in context.launcher.inherited.items() if name == "LD_LIBRARY_PATH"}
        starter = (sys.executable, "-I", "-S", "-X", "utf8", init.__file__, _CONTROL_AT)
        return replace(inner, argv=(*argv, *starter), env=env, is_wrapper=True)

    def _mounts(self, work: Work, start: Start, inner: Command, policy: Confinement) -> list[Mount]:
        context, own = self._context, self._folder / inner.key
        program = work.task.parties[start.party].program
        environments = [*context.launcher.environments(program)]
        shown = readable([*system(), *policy.readable, *(p for e in environments for p in environment(e))])
        declared = list(_declared(program, inner.folder))
        for mount in declared:
            shown = making_room(shown, mount.at)
        shown += [Mount(path, "bind", path) for path in policy.writable]
        # Whoever submits the job names that folder, so it shows nothing by itself.
        if program.host_dir and not any(is_within(posixpath.normpath(program.host_dir), m.at) for m in shown):
            raise Refusal(
                Code.START_FAILED,
                f'it is to run in the folder "{program.host_dir}", which the sandbox does not show',
                'pass --folder "" to run in a new one, or list it under sandbox.writable in the policy',
            )
        scratch, link = context.launcher.scratch(inner.key)
        writable = (inner.folder, inner.last_words, scratch, context.folders.shared(job_of(inner.key)))
        return [
            *host.KERNEL,
            *([Mount(home, "dir")] if (home := context.launcher.inherited.get("HOME", "")).startswith("/") else []),
            *(Mount(path, "dev-bind", path) for path in _devices(start.devices.get(GPU, ()))),
            Mount("/tmp", "bind", str(own / "tmp")),
            *(Mount(f"/etc/{name}", "ro-bind", str(own / name)) for name in (*_ETC, "hosts")),
            *shown,
            *hiding(str(context.folders.home), shown),
            *declared,
            *(Mount(path, "bind", path) for path in writable),
            *([Mount(link, "bind", scratch)] if link else []),
            *(self._tables() if staging.has_tables(work.task) else ()),
            Mount(_CONTROL_AT, "ro-bind", str(own / _CONTROL_FOLDER)),
        ]

    def _tables(self) -> Iterator[Mount]:
        """What a later start is shown is a mount point in every sandbox, so no replica can swap it for a link."""
        folder = self._context.folders.tables(self._attempt)
        yield Mount(str(folder), "bind", str(folder))
        manifest = folder / staging.MANIFEST
        yield Mount(str(manifest), "ro-bind", str(manifest))
        for table in msgspec.json.decode(manifest.read_bytes(), type=TaskTables).inputs:
            if table.path:
                path = Path(table.path)
                path = folder / path.relative_to(folder).parts[0] if path.is_relative_to(folder) else path
                yield Mount(str(path), "ro-bind", str(path))

    def reopen(self, key: str) -> ControlSocket | None:
        """For a replica that outlived the previous agent."""
        with suppress(OSError, msgspec.DecodeError):
            self._open(
                key, msgspec.json.decode((self._folder / key / _CONTROL_FOLDER / init.PLAN).read_bytes(), type=Plan)
            )
        return self.controls.get(key)

    def _open(self, key: str, plan: Plan) -> None:
        if key in self.controls:
            self.controls.pop(key).close()
        control = self.controls[key] = ControlSocket(
            self._folder / key / _CONTROL_FOLDER, plan, lambda *how: self._leave(key, *how)
        )
        self._owners |= dict.fromkeys(plan.ports, control)
        for port in set(plan.shared) - set(self._listeners):
            address = _LOOPBACK if self._context.node.host == _LOOPBACK else ""
            listener = socket.create_server((address, port), backlog=1024)
            listener.setblocking(False)
            self._listeners[port] = self._spawn(self._let_in(listener, port), listener)

    # Connections

    async def dial(self, port: int) -> socket.socket | None:
        """A connection to a replica's port, if it listens."""
        control = self._owners.get(port)
        return await connect(_LOOPBACK, port, lent) if control and (lent := await control.borrow()) else None

    def _leave(self, key: str, exit: Exit, near: socket.socket) -> None:
        match exit.kind:
            case "tunnel":
                self._tunnel(exit.to_port, near)
            case "reporter":
                self._spawn(self._context.progress.hear(key, near), near)
            case "replica":
                self._spawn(self._join(near, lambda: self.dial(exit.to_port)), near)
            case "host":
                self._spawn(self._join(near, lambda: connect(exit.to_host, exit.to_port)), near)

    async def _let_in(self, listener: socket.socket, port: int) -> None:
        while True:
            near = await accept(listener)
            self._spawn(self._join(near, lambda: self.dial(port)), near)

    async def _join(self, near: socket.socket, dial: Callable[[], Coroutine[None, None, socket.socket | None]]) -> None:
        """The caller's connection is open already, so it is held until the other end listens, as a tunnel's is."""
        deadline, pause = time.monotonic() + self._context.patience, 0.002
        while not (far := await dial()) and time.monotonic() < deadline:
            await asyncio.sleep(pause := min(pause * 1.5, 0.1))
        await pump(near, far)

    def _spawn(self, work: Coroutine[None, None, None], owned: socket.socket) -> asyncio.Task[None]:
        task = self._background.spawn(work)
        task.add_done_callback(lambda _: owned.close())
        return task

    # Ending

    def ended(self, key: str) -> None:
        if control := self.controls.pop(key, None):
            control.close()
            for port in control.plan.ports:
                if self._owners.get(port) is control:
                    del self._owners[port]
            asyncio.get_running_loop().run_in_executor(None, remove, self._folder / key)

    def close_port(self, port: int) -> None:
        """For one whose replica will not run again."""
        if listener := self._listeners.pop(port, None):
            listener.cancel()

    async def close(self) -> None:
        """The replicas run on."""
        while self.controls:
            self.controls.popitem()[1].close()
        await self._background.close()

    async def release(self) -> None:
        await asyncio.to_thread(remove, self._folder)


def _working_dir(program: Program) -> str:
    """Empty if it runs where its folder lies."""
    path = posixpath.normpath("/" + program.working_dir.lstrip("/"))
    return "" if program.host_dir or path == "/" else path


def _declared(program: Program, folder: str) -> Iterator[Mount]:
    """The app's own folder and files, at the absolute paths that it gave them."""
    if home := _working_dir(program):
        yield Mount(home, "bind", folder)
    for config in program.configs:
        path, real = posixpath.normpath(config.path), real_path(config.path, program.working_dir, folder)
        if posixpath.isabs(path) and not (home and is_within(path, home)) and Path(real).is_file():
            yield Mount(path, "bind", real)


def _devices(gpus: tuple[str, ...]) -> list[str]:
    own = [f"/dev/nvidia{number}" for number in gpus if number.isdigit()]
    return [path for pattern in (*own, "/dev/nvidiactl", "/dev/nvidia-uvm*") if own for path in glob.glob(pattern)]  # noqa: PTH207
