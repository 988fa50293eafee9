"""One attempt's DataMesh on this node: its credentials, its server, and what its replicas are told of them."""

import asyncio
import logging
import ssl
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hanse.agent import staging
from hanse.agent.authority import Authority
from hanse.agent.datamesh import addresses, flights, services
from hanse.agent.datamesh.credentials import Credentials, issue
from hanse.agent.datamesh.tables import MeshTables
from hanse.agent.folders import Folders, remove
from hanse.agent.launch import Supplies
from hanse.agent.ports import Ports, listen
from hanse.agent.runtimes.runtime import Service
from hanse.dialects.kuscia.contract import has_kuscia_contract
from hanse.model.apps import BUILT_IN
from hanse.model.briefings import Briefing
from hanse.model.jobs import Party
from hanse.model.orders import Work
from hanse.model.record import Record
from hanse.model.tables import StagedInput, TaskTables
from hanse.net import rpc

log = logging.getLogger(__name__)

_MESSAGE_BYTES = 256 * 2**20  # a client chooses the size of its batches
_DOMAIN_KEY = "KUSCIA_DOMAIN_KEY_DATA"


class _Kept(Record, frozen=True, omit_defaults=False):
    """For the next agent, since the replicas have been told the port and given the certificates."""

    port: int
    credentials: Credentials
    briefing: Briefing
    staged: tuple[StagedInput, ...]
    version: int = 1


@dataclass(frozen=True)
class MeshContext:
    """What all DataMesh servers of a node share."""

    domain: str
    authority: Authority
    folders: Folders
    ports: Ports
    shares_files: bool  # replicas see the agent's folders, as processes do and pods do not

    def private(self, attempt: str) -> Path:
        return self.folders.root / "meshes" / attempt


def is_wanted(work: Work, domain: str) -> bool:
    """The built-in apps are known to ask for none of it."""
    return has_kuscia_contract(work.task) and any(not p.app or p.app.owner != BUILT_IN for p in _own(work, domain))


def _own(work: Work, domain: str) -> list[Party]:
    return [party for party in work.task.parties if party.domain == domain]


class DataMesh:
    def __init__(self, work: Work, context: MeshContext, kept: _Kept) -> None:
        self._attempt, self._context, self._kept = work.attempt, context, kept
        folders = context.private(work.attempt), context.folders.tables(work.attempt)
        ask = partial(context.authority.describe, work.attempt)
        self.tables = MeshTables(
            context.domain, work.task, kept.briefing, kept.staged, folders, context.shares_files, ask
        )
        self._stop = asyncio.Event()
        self._server: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, work: Work, context: MeshContext) -> "DataMesh":
        """Once the attempt's tables are staged. Raises HanseError or OSError."""
        briefing = await context.authority.brief(work)
        asks = any(_DOMAIN_KEY in config.template for p in _own(work, context.domain) for config in p.program.configs)
        credentials = await asyncio.to_thread(issue, context.domain, work.attempt, asks)
        staged: tuple[StagedInput, ...] = ()
        if staging.has_tables(work.task):
            manifest = context.folders.tables(work.attempt) / staging.MANIFEST
            staged = msgspec.json.decode(manifest.read_bytes(), type=TaskTables).inputs
        private = context.private(work.attempt)
        private.parent.mkdir(mode=0o700, exist_ok=True)
        private.mkdir(exist_ok=True)
        kept = _Kept(context.ports.reserve(work.attempt), credentials, briefing, staged)
        try:
            (private / "server.pem").write_text(credentials.mesh)
            (private / "mesh.json").write_bytes(msgspec.json.encode(kept))
            (mesh := cls(work, context, kept))._serve()
        except BaseException:
            context.ports.free(kept.port, work.attempt)
            raise
        return mesh

    @classmethod
    def reopen(cls, work: Work, context: MeshContext) -> "DataMesh | None":
        """None if the previous agent had opened none."""
        try:
            kept = msgspec.json.decode((context.private(work.attempt) / "mesh.json").read_bytes(), type=_Kept)
            mesh = cls(work, context, kept)
        except (OSError, msgspec.DecodeError):
            return None
        try:
            mesh._serve()
            context.ports.hold(kept.port, work.attempt)
        except OSError as error:  # its outputs can still be published
            log.warning("attempt %s has lost its DataMesh on port %d: %s", work.attempt, kept.port, error)
        return mesh

    def _serve(self) -> None:
        credentials = self._kept.credentials
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(cadata=credentials.files["TRUSTED_CA_FILE"])
        tls.load_cert_chain(self._context.private(self._attempt) / "server.pem")
        tls.set_alpn_protocols(["h2"])
        methods = services.rpcs(self.tables, credentials.token) | flights.rpcs(self.tables)
        self._server = asyncio.create_task(rpc.serve(methods, listen(self._kept.port), self._stop, tls, _MESSAGE_BYTES))

    def supply(self, work: Work, party: int, has_names: bool) -> tuple[Work, Supplies]:
        """The work with that party's program as it can run here, and what goes with it.

        `has_names`: the replica has a network of its own, in which Kuscia's names can be given.
        """
        kept, program = self._kept, work.task.parties[party].program
        address = addresses.DATAMESH
        if not has_names:
            program = addresses.with_datamesh(program, address := f"127.0.0.1:{kept.port}")
        if not (has_names and self._context.shares_files):  # a pod has that name only if it has a sidecar
            program = addresses.with_reporter(program)
        parties = tuple(replace(p, program=program) if n == party else p for n, p in enumerate(work.task.parties))
        secrets = {"KUSCIA_API_TOKEN": kept.credentials.token, _DOMAIN_KEY: kept.credentials.domain_key}
        named = (name.split(":") for name in (addresses.DATAMESH, addresses.KUSCIA_API))
        return replace(work, task=replace(work.task, parties=parties)), Supplies(
            env={"HANSE_DATAMESH": address},
            files=kept.credentials.files,
            values=kept.briefing.configs | secrets | {"KUSCIA_API_PROTOCOL": "MTLS"},
            services=tuple(Service((host,), int(port), kept.port) for host, port in named),
        )

    async def close(self) -> None:
        self._stop.set()
        if self._server:
            await asyncio.wait([self._server])
        self._context.ports.free(self._kept.port, self._attempt)


async def discard(attempt: str, context: MeshContext) -> None:
    if context.private(attempt).exists():
        await asyncio.to_thread(remove, context.private(attempt))
