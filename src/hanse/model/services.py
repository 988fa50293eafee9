"""Long-running services. Each revision of one is a job whose tasks, its groups, never end by themselves."""

import hashlib
from datetime import datetime
from enum import StrEnum
from typing import ClassVar

from msgspec import Struct

from hanse.model.apps import Port, Scope
from hanse.model.calls import ActOnJob, Call, Service, Verb
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import JobSpec, Party
from hanse.model.names import qualified
from hanse.model.people import Role
from hanse.model.reasons import Reason
from hanse.model.record import Record

_LONGEST_LABEL = 63


def served(party: Party) -> dict[str, Port]:
    """Its ports that the ingress leads to, by the first label of their host name."""
    return {_label(party.serves_as, port.name): port for port in party.program.ports if port.scope is not Scope.LOCAL}


def _label(base: str, port: str) -> str:
    base, port = (part.lower().replace("_", "-").replace(".", "-").strip("-") for part in (base, port))
    label = f"{'svc-' * base[:1].isdigit()}{base}-{port}"
    if len(label) <= _LONGEST_LABEL:
        return label
    ending = f"-{hashlib.sha256(base.encode()).hexdigest()[:16]}-{port}"
    return f"svc-{base}"[: max(_LONGEST_LABEL - len(ending), 4)] + ending


class Availability(StrEnum):
    PROGRESSING = "Progressing"
    PARTIAL = "PartialAvailable"  # it answers, with fewer replicas than it should have
    AVAILABLE = "Available"
    FAILED = "Failed"  # its last revision has ended


class AddressView(Struct, frozen=True):
    port: str
    scope: Scope
    host: str


class ServicePartyView(Struct, frozen=True):
    domain: str
    role: str
    state: Availability
    replicas: int  # that it should have
    ready: int  # of any revision
    updated: int  # running, of the newest
    restarts: int
    addresses: tuple[AddressView, ...]


class ServiceView(Struct, frozen=True):
    name: str
    namespace: str
    initiator: str
    state: Availability
    reason: Reason | None  # None once the newest revision has all of its replicas ready, and no other is left
    created_at: datetime
    revision: str  # the job that it runs, or is rolling over to
    revisions: tuple[str, ...]  # oldest first
    parties: tuple[ServicePartyView, ...]


class ServiceDetail(Record, frozen=True):
    view: ServiceView
    spec: JobSpec  # of `view.revision`


class ListServices(Call[tuple[ServiceDetail, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER
    name: str = ""  # only this one; NOT_FOUND if the caller has none


async def delete_service(service: Service, view: ServiceView) -> None:
    """Oldest first, so that no earlier revision takes over."""
    for revision in view.revisions:
        try:
            await service.call(ActOnJob(qualified(view.namespace, revision), Verb.DELETE))
        except HanseError as error:
            if error.problem is not Problem.NOT_FOUND:
                raise


class Backend(Record, frozen=True):
    """One port of one replica."""

    node: str  # its name in the domain
    attempt: str
    party: int
    index: int
    port: str


class Frontend(Record, frozen=True):
    partners: tuple[str, ...] = ()  # that may call it
    backends: tuple[Backend, ...] = ()


class Frontends(Record, frozen=True):
    version: str = ""
    by_label: dict[str, Frontend] = {}


class WatchFrontends(Call[Frontends], frozen=True):
    """A site's own. Answers once they differ from `version`, or the time is up."""

    version: str = ""
    timeout: float = 0


# From a site to its agent on another machine, whose replicas it cannot dial


class OpenPipe(Call[int | None], frozen=True):
    """None if the replica does not listen."""

    backend: Backend


class WritePipe(Call[None], frozen=True):
    id: int
    data: bytes


class ReadPipe(Call[bytes], frozen=True):
    """Empty at the end."""

    id: int


class ClosePipe(Call[None], frozen=True):
    id: int
