"""Turns a party's program into what a pod or container is made from, where the host's paths mean nothing."""

import hashlib
import posixpath
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hanse.agent.folders import key_of
from hanse.agent.launch import Launcher
from hanse.agent.refusals import Refusal
from hanse.agent.runtimes.runtime import Command
from hanse.agent.staging import MANIFEST, has_tables
from hanse.dialects import contracts
from hanse.model.apps import Program, Scope
from hanse.model.orders import Start, Work
from hanse.model.reasons import Code
from hanse.model.record import Record
from hanse.model.resources import Resources
from hanse.model.tables import TaskTables
from hanse.model.wiring import Peer, Wiring

# Inside a replica
RUN = "/hanse/run"  # shared with its sidecar
TABLES = f"{RUN}/tables"
WORK = "/hanse/work"
JOB = "/hanse/job"
LAST_WORDS = "/dev/termination-log"

_LOOPBACK = "127.0.0.1"


class Exit(Record, frozen=True):
    """An address in the replica's network that leads to a port at 127.0.0.1 of the agent's host."""

    address: str
    port: int
    local: int
    names: tuple[str, ...] = ()


class Wires(Record, frozen=True):
    """All that a sidecar may reach or be reached for."""

    exits: tuple[Exit, ...] = ()
    entrances: tuple[int, ...] = ()  # its own ports
    hosts: tuple[str, ...] = (_LOOPBACK,)  # where the agent listens on those
    inputs: dict[str, str] = {}  # name under TABLES -> path on the agent's host
    outputs: dict[str, str] = {}
    manifest: str = ""


class ImageCommand(Command, frozen=True):
    """`env` holds what hanse gives, all of it literal. The program's own variables come after, and may refer to it."""

    program: Program = Program()
    resources: Resources = {}
    ports: dict[str, int] = {}
    devices: dict[str, tuple[str, ...]] = {}
    files: dict[str, str] = {}  # by absolute path
    job: str = ""
    party: int = 0
    hostname: str = ""
    least: int = 0  # how many of its party must have a place before any of the gang starts; 0: it is in no gang
    subdomain: str = ""  # under which the gang's replicas on this node find each other
    spans_nodes: bool = False
    is_private: bool = False  # only its task may connect to it
    wires: Wires | None = None  # None: it needs no sidecar

    @property
    def attempt(self) -> str:
        return self.key.rpartition(".")[0]

    @property
    def names(self) -> tuple[str, ...]:
        """Volcano's, which manifests often spell out, comes second."""
        return f"{self.hostname}.{self.subdomain}", f"{self.hostname}.{label(self.job)}", self.hostname


def label(text: str, most: int = 63) -> str:
    """As a DNS label."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:most].strip("-") or "x"


def short_digest(*words: str) -> str:
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:12]


def hostname_of(work: Work, party: int, index: int) -> str:
    parties = work.task.parties
    role = parties[party].role
    twins = [other for other in parties if (other.domain, label(other.role)) == (parties[party].domain, label(role))]
    tail = "-".join(filter(None, (role and label(role, 30), f"p{party}" * (len(twins) > 1), str(index))))
    return f"{label(work.job.rpartition('/')[2], 62 - len(tail))}-{tail}"


class ImageLauncher(Launcher):
    own_image = ""  # has hanse: it runs the built-in apps, programs without an image, and sidecars
    progress_url = ""  # where replicas reach the agent

    def check(self, program: Program) -> None:
        if program.host_dir and self._node.runtime == "kubernetes":
            message = f'it is to run in the folder "{program.host_dir}", which a pod cannot see'
            raise Refusal(Code.START_FAILED, message, "give it an image, with `hanse run --image`")
        if not program.image:
            self._require_own_image("it names no image")

    def _require_own_image(self, because: str) -> None:
        if not self.own_image:
            raise Refusal(
                Code.START_FAILED,
                f"{because}, and node {self._node.id} has no image of hanse",
                "build the Containerfile, and give the node image=NAME",
            )

    def command(self, work: Work, start: Start, ports: dict[str, int], peers: tuple[dict[int, Peer], ...]) -> Command:
        key, party = key_of(work.attempt, start.serial), work.task.parties[start.party]
        program = replace(party.program, image=party.program.image or self.own_image)
        here = {(place.party, place.index) for place in work.places if place.node == self._node.id}
        in_gang = len(work.places) > 1 and (party.completions is None or len(work.task.parties) > 1)
        subdomain = f"hanse-{short_digest(self._node.id, work.attempt)}" * (in_gang and len(here) > 1)
        env, files = self._inside(work, start, key, ports), {}
        if work.task.contracts:
            seen = tuple(
                {
                    index: replace(peer, host=f"{hostname_of(work, n, index)}.{subdomain}" if subdomain else _LOOPBACK)
                    if (n, index) in here
                    else peer
                    for index, peer in placed.items()
                }
                for n, placed in enumerate(peers)
            )
            own = program.env | env
            setup = contracts.set_up(
                Wiring(work.job, work.namespace, work.task, start.party, start.index, ports, seen, own)
            )
            env, files = setup.env | env, setup.files
        if not program.working_dir and (not party.program.image or not all(map(posixpath.isabs, files))):
            program = replace(program, working_dir=WORK)
        away = (peer for n, placed in enumerate(peers) for index, peer in placed.items() if (n, index) not in here)
        exits = {port: Exit(_LOOPBACK, port, port) for p in away if p.host == _LOOPBACK for port in p.ports.values()}
        return ImageCommand(
            key,
            (*program.command, *program.args),
            env,
            self._folders.replica(key),
            self._folders.log(key, start),
            self._folders.last_words(key),
            program=program,
            resources=party.resources,
            ports=ports,
            devices=start.devices,
            files={posixpath.normpath(posixpath.join(program.working_dir, p)): text for p, text in files.items()},
            job=work.job.rpartition("/")[2],
            party=start.party,
            hostname=hostname_of(work, start.party, start.index),
            least=max(1, min(party.least, sum(n == start.party for n, _ in here))) * in_gang,
            subdomain=subdomain,
            spans_nodes=len(here) < len(work.places),
            is_private=bool(subdomain) or work.task.domains != (work.initiator,),
            wires=self._wires(work, program, ports, tuple(exits.values()), bool(subdomain)),
        )

    def _inside(self, work: Work, start: Start, key: str, ports: dict[str, int]) -> dict[str, str]:
        env = self._variables(work, start, key, ports)
        for name in ("TMPDIR", "HANSE_ENGINES"):
            env.pop(name, None)
        env |= {"HANSE_PYTHON": "python3", "HANSE_JOB_DIR": JOB, "HANSE_TERMINATION_LOG": LAST_WORDS}
        if self.progress_url:
            env["HANSE_PROGRESS_URL"] = f"{self.progress_url}/{key}/{self._progress.token(key)}"
        if has_tables(work.task):
            env["HANSE_TABLES"] = f"{TABLES}/{MANIFEST}"
        return (
            env | {"PYTHONUNBUFFERED": "1"}
            if "PYTHONUNBUFFERED" not in work.task.parties[start.party].program.env
            else env
        )

    def _make_scratch(self, key: str) -> str:
        return ""  # an image has its own /tmp

    def _wires(
        self, work: Work, program: Program, ports: dict[str, int], exits: tuple[Exit, ...], meets: bool
    ) -> Wires | None:
        siblings = any(
            place.node != self._node.id and place.node.startswith(f"{self._node.domain}/") for place in work.places
        )
        scopes = (Scope.CLUSTER, Scope.DOMAIN) if siblings else (Scope.CLUSTER,)
        entrances = tuple(ports[port.name] for port in program.ports if port.scope in scopes)
        if exits or has_tables(work.task) or (entrances and work.routes):
            self._require_own_image("it needs a sidecar to reach its peers and tables")
        elif not (self.own_image and (entrances or meets)):
            return None
        wires = Wires(exits, entrances, tuple(dict.fromkeys((_LOOPBACK, *[self._node.host] * siblings))))
        return _with_tables(wires, self._folders.tables(work.attempt)) if has_tables(work.task) else wires


def _with_tables(wires: Wires, folder: Path) -> Wires:
    staged = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=TaskTables)
    inputs, outputs, seen = {}, {Path(output.path).name: output.path for output in staged.outputs}, []
    for number, table in enumerate(staged.inputs):
        if table.path is not None:
            inputs[name := f"input-{number}/{Path(table.path).name}"] = table.path
            table = replace(table, path=f"{TABLES}/{name}")
        seen.append(table)
    written = tuple(replace(output, path=f"{TABLES}/{Path(output.path).name}") for output in staged.outputs)
    manifest = msgspec.json.encode(replace(staged, inputs=tuple(seen), outputs=written)).decode()
    return replace(wires, inputs=inputs, outputs=outputs, manifest=manifest)
