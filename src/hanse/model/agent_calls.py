"""The calls between a site and an agent of its own on another machine. They never pass through the hub."""

from hanse.model.briefings import Briefing
from hanse.model.calls import Call
from hanse.model.jobs import Output
from hanse.model.orders import Work
from hanse.model.reasons import Reason
from hanse.model.record import Record
from hanse.model.routes import DomainRoute
from hanse.model.settings import Policy
from hanse.model.tables import Layout, Table

PART_BYTES = 2**20  # of a table or a log, in one call


class AgentTerms(Record, frozen=True):
    """What an agent must know of its site without asking. It keeps the last that it was told."""

    policy: Policy
    roots: dict[str, str]  # the partners' pinned certificates
    hub_urls: tuple[str, ...]
    hub_root: str


# The agent asks


class GetAgentTerms(Call[AgentTerms], frozen=True):
    pass


class RenewCertificate(Call[bytes], frozen=True):
    key: bytes  # a new public key, in DER


class AdmitWork(Call[AgentTerms], frozen=True):
    """Also checks the roots of its routes."""

    work: Work


class GetPassage(Call[DomainRoute], frozen=True):
    source: str
    destination: str


class GetBriefing(Call[Briefing], frozen=True):
    work: Work


class DescribePartnersTable(Call[Table], frozen=True):
    attempt: str
    domain: str
    table: str


class WithholdReason(Call[None], frozen=True):
    key: str
    reason: Reason
    public: str


class AuditRefusal(Call[None], frozen=True):
    job: str
    detail: str


class Parcel(Record, frozen=True):
    """A file in transit. It lasts until it is dropped or the link closes."""

    id: int
    name: str
    size: int = 0
    layout: Layout = Layout()


class PackTable(Call[Parcel], frozen=True):
    table: str


class ReadParcel(Call[bytes], frozen=True):
    id: int
    offset: int


class OpenParcel(Call[Parcel], frozen=True):
    name: str


class WriteParcel(Call[None], frozen=True):
    id: int
    data: bytes  # is appended


class DropParcel(Call[None], frozen=True):
    id: int


class PublishParcels(Call[None], frozen=True):
    work: Work
    outputs: tuple[tuple[Output, int], ...]


# The site asks


class CutPartner(Call[None], frozen=True):
    domain: str
    terms: AgentTerms


class ListLogFiles(Call[tuple[str, ...]], frozen=True):
    job_id: str


class LogPart(Record, frozen=True):
    position: tuple[int | None, int, bytes]
    data: bytes = b""
    more: bool = False
    lines: int = 0


class ReadLogFile(Call[LogPart], frozen=True):
    job_id: str
    name: str
    position: tuple[int | None, int, bytes]
    keep_last: int | None = None  # reads nothing: moves to that many lines before the end, and counts them
