"""Turns a party's program into the command of one replica: its folder, environment, files and arguments."""

# Every replica passes here, and `os` is several times faster than `Path`.
# ruff: noqa: PTH100, PTH110, PTH111, PTH112, PTH117, PTH118, PTH211

import os
import posixpath
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hanse.agent import images
from hanse.agent.authority import Authority
from hanse.agent.folders import Folders, key_of
from hanse.agent.progress import ProgressServer
from hanse.agent.refusals import Refusal
from hanse.agent.runtimes.runtime import Command, Service
from hanse.agent.staging import MANIFEST, has_tables
from hanse.apps.engines.installation import find_spu, spu_record
from hanse.dialects import contracts
from hanse.model.apps import Program
from hanse.model.nodes import Node
from hanse.model.orders import Start, Work, job_of
from hanse.model.reasons import Code
from hanse.model.record import Record
from hanse.model.resources import CPU, GPU, describe_amount
from hanse.model.wiring import Addresses, Setup, Wiring

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "LD_LIBRARY_PATH")
_REFERENCE = re.compile(r"\$(?:\$|\(([^)]{0,256})\))")
_EXPANDED_CHARS = 2 * 2**20
# Python's multiprocessing, among others, puts sockets in TMPDIR, and their whole path must fit in 104 bytes.
_LONGEST_TMPDIR = 60


class Supplies(Record, frozen=True):
    """What a replica gets of its attempt's DataMesh."""

    env: dict[str, str] = {}
    files: dict[str, str] = {}  # the variable that names each -> its content
    values: dict[str, str] = {}  # for templates alone
    services: tuple[Service, ...] = ()

    def placed(self, folder: str) -> tuple[dict[str, str], dict[str, str]]:
        """Its variables, and its files by their paths, if those go into `folder`."""
        paths = {name: f"{folder}/{name.lower().removesuffix('_file')}.pem" for name in self.files}
        return self.env | paths, {paths[name]: content for name, content in self.files.items()}


class Expander:
    """Expands `$(NAME)` as Kubernetes does: `$$` is one `$`, and an unknown name stays as it is."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._left = _EXPANDED_CHARS  # a few variables that each double the last would take all memory

    def __call__(self, text: str) -> str:
        return _REFERENCE.sub(self._value, text)

    def _value(self, found: re.Match[str]) -> str:
        value = "$" if found[1] is None else self._env.get(found[1], found[0])
        self._left -= len(value)
        if self._left < 0:
            raise Refusal(Code.START_FAILED, f"its $(NAME) references expand to over {_EXPANDED_CHARS >> 20} MiB")
        return value


def real_path(declared: str, working_dir: str, folder: str) -> str:
    """`folder` stands both for the working directory and for the root, so no `..` leads out of it."""
    home = posixpath.normpath("/" + working_dir.lstrip("/")).rstrip("/")
    path = posixpath.normpath("/" + posixpath.join(home, declared).lstrip("/"))
    return folder + (path.removeprefix(home) if path.startswith(home + "/") else path)


def variable_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", text).upper()


def program_missing(name: str, image: str = "") -> Refusal:
    remedy = f', or map image "{image}" to an environment that has it (`hanse image create`)' if image else ""
    first = "check that path on the node" if "/" in name else "install it on the node"
    return Refusal(Code.PROGRAM_MISSING, f'program "{name}" was not found', first + remedy)


def set_up(
    work: Work, start: Start, ports: dict[str, int], addresses: Addresses, env: dict[str, str], supplies: Supplies
) -> Setup:
    """The variables and files that the task's contracts promise this replica."""
    replica = start.party, start.index, ports, addresses
    return contracts.set_up(Wiring(work.job, work.namespace, work.task, *replica, env, supplies.values))


class Launcher:
    def __init__(self, node: Node, folders: Folders, authority: Authority, progress: ProgressServer) -> None:
        self._node = node
        self._folders = folders
        self._authority = authority
        self._progress = progress
        data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
        self.inherited = {
            "PATH": os.defpath,
            "PYTHONUNBUFFERED": "1",  # or `logs -f` would lag, and a traceback would overtake what led to it
            **{name: value for name, value in os.environ.items() if name in _INHERITED or name.startswith("LC_")},
        }
        self._constant = {
            "HANSE_DOMAIN": node.domain,
            "HANSE_NODE": node.name,
            "HANSE_PYTHON": sys.executable,
            "HANSE_ENGINES": os.path.abspath(os.environ.get("HANSE_ENGINES") or f"{data}/hanse/engines"),
        }

    def check(self, program: Program) -> None:
        """Refuses what is sure to fail, before any party starts."""
        if not program.command:
            image = f' (the entry point of image "{program.image}" needs a container)' if program.image else ""
            raise Refusal(Code.START_FAILED, f"it has no command to run{image}", "give it a command")
        if program.host_dir and not os.path.isdir(program.host_dir):
            raise Refusal(Code.START_FAILED, f'the node has no folder "{program.host_dir}" to run in')
        name = program.command[0]
        # A file that the replica's own set-up writes, or a name that it expands, is not known yet.
        if (program.expands and "$" in name + program.env.get("PATH", "")) or ("/" in name and program.configs):
            return
        folders = [""] if "/" in name else (program.env.get("PATH") or self._base(program)["PATH"]).split(":")
        candidates = (os.path.join(program.host_dir, folder, name) for folder in folders)
        if not any(os.path.isabs(path) and os.path.exists(path) for path in candidates):
            raise program_missing(name, program.image)

    def command(
        self,
        work: Work,
        start: Start,
        ports: dict[str, int],
        addresses: Addresses,
        supplies: Supplies | None = None,
    ) -> Command:
        """Creates its folders and files. Raises OSError or HanseError."""
        key = key_of(work.attempt, start.serial)
        program = work.task.parties[start.party].program
        folder = self._folders.replica(key)
        if not program.host_dir:
            self._folders.spares.make(folder)
        base = self._base(program)
        given = self._variables(work, start, key, ports)
        supplies = supplies or Supplies()
        if supplies.files:
            variables, files = supplies.placed(f"{folder}/.certs")
            _write_files({path.removeprefix(f"{folder}/"): text for path, text in files.items()}, program, folder)
            given |= variables
        promised: dict[str, str] = {}
        moved: dict[str, str] = {}
        if work.task.contracts:
            setup = set_up(work, start, ports, addresses, program.env | given, supplies)
            promised, moved = setup.env, _write_files(setup.files, program, folder)
        env = base | promised | given
        expand = Expander(env) if program.expands else str
        for name, value in program.env.items():
            if name not in given or name == "TMPDIR":  # else it could name other replicas' devices
                env[name] = expand(value)
        argv = [expand(word) for word in (*program.command, *program.args)]
        if moved:
            paths = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
            pattern = re.compile(rf"(?:(?<![\w./}})-])|(?<=:-)|(?<=://))(?:{paths})(?![\w./-])")
            argv = [pattern.sub(lambda found: moved[found[0]], word) for word in argv]
            env |= {name: pattern.sub(lambda found: moved[found[0]], env[name]) for name in promised | program.env}
        env["PWD"] = program.host_dir or folder
        log, last_words = self._folders.log(key, start), self._folders.last_words(key)
        return Command(key, tuple(argv), env, program.host_dir or folder, log, last_words, supplies.services)

    def has_own_network(self, work: Work) -> bool:
        """Whether its runtime gives a replica one. A sandbox is made around the command, later."""
        return False

    def _base(self, program: Program) -> dict[str, str]:
        if environment := self._environment(program.image):
            return self.inherited | {"PATH": f"{environment}/bin:{self.inherited['PATH']}"}
        return self.inherited

    def _environment(self, image: str) -> Path | None:
        if not image:
            return None
        return self._authority.environment(image) or ((made := images.find(image)) and made.folder) or None

    def environments(self, program: Program) -> Iterator[Path]:
        """The Python environments that it may run in: its image's, and the engines'."""
        yield from filter(None, [self._environment(program.image)])
        engines = Path(self._constant["HANSE_ENGINES"])
        if spu := find_spu(engines):
            yield from (spu_record(engines).parent, spu_record(engines).parent / spu.environment)

    def _variables(self, work: Work, start: Start, key: str, ports: dict[str, int]) -> dict[str, str]:
        party = work.task.parties[start.party]
        env = self._constant | {
            "HANSE_JOB": work.job,
            "HANSE_TASK": work.task.name,
            "HANSE_ROLE": party.role,
            "HANSE_REPLICA": str(start.index),
            "HANSE_ATTEMPT": work.attempt,
            "HANSE_CPU": describe_amount(CPU, party.resources.get(CPU, 0)),
            "HANSE_JOB_DIR": self._folders.shared(job_of(key)),
            "HANSE_PROGRESS_URL": self._progress.url(key),
            "HANSE_TERMINATION_LOG": self._folders.last_words(key),
            "TMPDIR": self._make_scratch(key),
        }
        if has_tables(work.task):
            env["HANSE_TABLES"] = str(self._folders.tables(work.attempt) / MANIFEST)
        for name, number in ports.items():
            env[f"HANSE_PORT_{variable_name(name)}"] = str(number)
        for resource in self._node.devices:
            ids = env[f"HANSE_DEVICES_{variable_name(resource)}"] = ",".join(start.devices.get(resource, ()))
            if resource == GPU:
                env["CUDA_VISIBLE_DEVICES"] = ids
        return env

    def scratch(self, key: str) -> tuple[str, str | None]:
        """A replica's temporary folder, and a short way to it, through this node's link, if its path is too long."""
        name = self._progress.token(f"tmp/{key}")[:12]
        folder = f"{self._folders.scratch}/{name}"
        is_long = len(os.fsencode(folder)) > _LONGEST_TMPDIR
        return folder, f"/tmp/hanse-{self._progress.token(str(self._folders.scratch))[:12]}/{name}" if is_long else None

    def _make_scratch(self, key: str) -> str:
        folder, short = self.scratch(key)
        self._folders.spares.make(folder)
        if short:
            link = posixpath.dirname(short)
            with suppress(OSError):
                if not os.path.lexists(link):  # also after something has cleaned /tmp
                    os.symlink(self._folders.scratch, link)
                if os.lstat(link).st_uid == os.geteuid():
                    return short
        return folder


def _write_files(files: dict[str, str], program: Program, folder: str) -> dict[str, str]:
    """Returns the real paths of those that the replica would not find where it expects them."""
    moved = {}
    for declared, content in files.items():
        path = Path(real_path(declared, program.working_dir, folder))
        # Written whole and once: this runs again after a crash, and for the probe of a replica that is running,
        # which may have put a link in the way.
        if not os.path.lexists(path) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            path.parent.mkdir(parents=True, exist_ok=True)
            fresh = Path(f"{folder}.new")
            fresh.write_bytes(content.encode())
            fresh.replace(path)
        absolute = posixpath.normpath(posixpath.join(program.working_dir, declared))
        if posixpath.isabs(absolute):
            moved[absolute] = str(path)
        if os.path.normpath(os.path.join(program.host_dir or folder, declared)) != str(path):
            moved[declared] = str(path)
    return moved
