"""Turns a party's program into what a pod or container is made from, where the host's paths mean nothing."""

import hashlib
import posixpath
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from hanse.agent.authority import Authority
from hanse.agent.folders import Folders, attempt_of, key_of
from hanse.agent.health import readiness_of
from hanse.agent.launch import Launcher, Supplies, set_up
from hanse.agent.progress import REPORTER, ProgressServer
from hanse.agent.refusals import Refusal
from hanse.agent.runtimes.runtime import Command
from hanse.agent.staging import MANIFEST, has_tables
from hanse.dialects.kuscia.contract import has_kuscia_contract
from hanse.model.apps import Program
from hanse.model.nodes import Node, Placement
from hanse.model.orders import Start, Work
from hanse.model.reasons import Code
from hanse.model.record import Record
from hanse.model.resources import CPU, MEMORY, Resources
from hanse.model.tables import TaskTables
from hanse.model.wiring import Addresses

# Inside a replica
RUN = "/hanse/run"  # shared with its sidecar
TABLES = f"{RUN}/tables"
WORK = "/hanse/work"
JOB = "/hanse/job"
CERTIFICATES = "/hanse/certs"
LAST_WORDS = "/dev/termination-log"

LOOPBACK = "127.0.0.1"


class Exit(Record, frozen=True):
    """An address in the replica's network, and where the agent passes its connections on to."""

    address: str
    port: int
    to_port: int  # 0: the progress server, which is told whose they are
    to_host: str = LOOPBACK
    names: tuple[str, ...] = ()


class Tables(Record, frozen=True):
    inputs: dict[str, str] = {}  # name under TABLES -> path on the agent's host
    outputs: dict[str, str] = {}
    manifest: str = ""


class SidecarSpec(Record, frozen=True):
    """All that a sidecar may reach or be reached for."""

    exits: tuple[Exit, ...] = ()
    entrances: tuple[int, ...] = ()  # its own ports
    hosts: tuple[str, ...] = (LOOPBACK,)  # where the agent listens on those
    tables: Tables = Tables()


class Mount(NamedTuple):
    at: str
    source: str
    is_read_only: bool = False


class ImageCommand(Command, frozen=True):
    """`env` holds what hanse gives, all of it literal. The program's own variables come after, and may refer to it."""

    program: Program = Program()
    resources: Resources = {}
    placement: Placement = Placement()
    ports: dict[str, int] = {}
    devices: dict[str, tuple[str, ...]] = {}
    files: dict[str, str] = {}  # by absolute path
    mounts: tuple[Mount, ...] = ()  # of the agent's host, for a container
    job: str = ""
    party: int = 0
    hostname: str = ""
    least: int = 0  # how many of its party must have a place before any of the gang starts; 0: it is in no gang
    subdomain: str = ""  # under which the gang's replicas on this node find each other
    spans_nodes: bool = False
    is_private: bool = False  # only its task may connect to it
    sidecar: SidecarSpec | None = msgspec.field(default=None, name="wires")  # None: it needs none
    serves: bool = False  # it is a service's, so it is probed for as long as it runs

    @property
    def attempt(self) -> str:
        return attempt_of(self.key)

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


class Network(NamedTuple):
    """A replica's place in the network."""

    addresses: Addresses
    sidecar: SidecarSpec | None
    subdomain: str = ""


class ImageLauncher(Launcher, ABC):
    def __init__(
        self, node: Node, folders: Folders, authority: Authority, progress: ProgressServer, own_image: str
    ) -> None:
        """`own_image` has hanse. It runs the built-in apps, programs without an image, and sidecars."""
        super().__init__(node, folders, authority, progress)
        self._own_image = own_image

    @abstractmethod
    def _network(self, work: Work, start: Start, ports: dict[str, int], addresses: Addresses) -> Network: ...

    def check(self, program: Program) -> None:
        if not program.image:
            self._require_own_image("it names no image")

    def _require_own_image(self, because: str) -> None:
        if not self._own_image:
            raise Refusal(
                Code.START_FAILED,
                f"{because}, and node {self._node.id} has no image of hanse",
                "build the Containerfile, and give the node image=NAME",
            )

    def command(
        self, work: Work, start: Start, ports: dict[str, int], addresses: Addresses, supplies: Supplies | None = None
    ) -> ImageCommand:
        key, party = key_of(work.attempt, start.serial), work.task.parties[start.party]
        program = replace(party.program, image=party.program.image or self._own_image)
        if work.task.serves:
            program = replace(program, readiness=readiness_of(program))
        network, here = self._network(work, start, ports, addresses), self._here(work)
        supplies = supplies or Supplies()
        if sidecar := network.sidecar:  # as there are with tables, without which DataMesh has nothing to tell
            named = (Exit(f"127.0.0.{n}", s.port, s.local, names=s.names) for n, s in enumerate(supplies.services, 3))
            sidecar = replace(sidecar, exits=(*sidecar.exits, *named))
        env, files = supplies.placed(CERTIFICATES)
        env |= self._inside(work, start, key, ports)
        if work.task.contracts:
            setup = set_up(work, start, ports, network.addresses, program.env | env, supplies)
            env, files = setup.env | env, files | setup.files
        if not program.working_dir and (not party.program.image or not all(map(posixpath.isabs, files))):
            program = replace(program, working_dir=WORK)
        limits = (party.resources if self._authority.confinement.cap_at_requests else {}) | program.limits
        least = min(party.least, sum(n == start.party for n, _ in here))
        return ImageCommand(
            key,
            (*program.command, *program.args),
            env,
            self._folders.replica(key),
            self._folders.log(key, start),
            self._folders.last_words(key),
            program=replace(program, limits={name: limits[name] for name in (CPU, MEMORY) if limits.get(name)}),
            resources=party.resources,
            placement=party.placement,
            ports=ports,
            devices=start.devices,
            files={posixpath.normpath(posixpath.join(program.working_dir, p)): text for p, text in files.items()},
            job=work.job.rpartition("/")[2],
            party=start.party,
            hostname=hostname_of(work, start.party, start.index),
            least=max(1, least) if is_gang(work, start.party) else 0,
            subdomain=network.subdomain,
            spans_nodes=len(here) < len(work.places),
            is_private=bool(network.subdomain) or work.task.domains != (work.initiator,),
            sidecar=sidecar,
            serves=work.task.serves,
        )

    def has_own_network(self, work: Work) -> bool:
        return True

    def _here(self, work: Work) -> set[tuple[int, int]]:
        return {(place.party, place.index) for place in work.places if place.node == self._node.id}

    def _has_siblings(self, work: Work) -> bool:
        """Whether other nodes of its domain take part."""
        nodes = {place.node for place in work.places} - {self._node.id}
        return any(node.startswith(f"{self._node.domain}/") for node in nodes)

    def _listening_at(self, work: Work) -> tuple[str, ...]:
        if self._node.host == LOOPBACK or not self._has_siblings(work):
            return (LOOPBACK,)
        # Not only at the node's address, which may be a translated one.
        return ("0.0.0.0", "::") if ":" in self._node.host else ("0.0.0.0",)

    def _named_exits(self, work: Work) -> list[Exit]:
        return [Exit("127.0.0.2", 80, 0, names=REPORTER)] if has_kuscia_contract(work.task) else []

    def _inside(self, work: Work, start: Start, key: str, ports: dict[str, int]) -> dict[str, str]:
        env = self._variables(work, start, key, ports)
        for name in ("TMPDIR", "HANSE_ENGINES"):
            env.pop(name, None)
        env |= {"HANSE_PYTHON": "python3", "HANSE_JOB_DIR": JOB, "HANSE_TERMINATION_LOG": LAST_WORDS}
        if has_tables(work.task):
            env["HANSE_TABLES"] = f"{TABLES}/{MANIFEST}"
        return env | {"PYTHONUNBUFFERED": work.task.parties[start.party].program.env.get("PYTHONUNBUFFERED", "1")}

    def _make_scratch(self, key: str) -> str:
        return ""  # an image has its own /tmp


def is_gang(work: Work, party: int) -> bool:
    """The indexes of a plain batch job have no need of each other."""
    return len(work.places) > 1 and (work.task.parties[party].completions is None or len(work.task.parties) > 1)


def tables_inside(folder: Path) -> Tables:
    staged = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=TaskTables)
    inputs, outputs, seen = {}, {Path(output.path).name: output.path for output in staged.outputs}, []
    for number, table in enumerate(staged.inputs):
        if table.path is not None:
            inputs[name := f"input-{number}/{Path(table.path).name}"] = table.path
            table = replace(table, path=f"{TABLES}/{name}")
        seen.append(table)
    written = tuple(replace(output, path=f"{TABLES}/{Path(output.path).name}") for output in staged.outputs)
    return Tables(inputs, outputs, msgspec.json.encode(replace(staged, inputs=tuple(seen), outputs=written)).decode())
