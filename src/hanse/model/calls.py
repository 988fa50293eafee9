"""Every request that an API can make, with its answer. A site answers what is its own and passes on the rest."""

from datetime import datetime
from enum import StrEnum
from typing import ClassVar, Generic, Literal, Protocol, TypeVar

from hanse.model.definitions import Definition, Kind
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import JobSpec
from hanse.model.nodes import Node
from hanse.model.people import Role
from hanse.model.reasons import Reason
from hanse.model.record import Record
from hanse.model.routes import DomainRoute, PartnerView, RouteCheck
from hanse.model.tables import Table
from hanse.model.views import DomainView, JobView, NodeView, Phase, QueueView, Why

R = TypeVar("R")


class Call(Record, Generic[R], frozen=True, tag=True):
    """A request whose answer is an R."""

    needs: ClassVar[Role] = Role.ADMIN  # at a site, which audits every call that needs more than a viewer


class Caller(Record, frozen=True):
    """A domain's token gives that domain. The operator may name a domain to act for, or none."""

    domain: str | None
    operator: bool = False
    # Known at a site only:
    person: str = ""
    role: Role = Role.ADMIN

    def require(self, role: Role, action: str) -> None:
        if not self.role.covers(role):
            message = f"{self.person} has the role {self.role} at {self.domain}, and {action} needs the role {role}"
            raise HanseError(Problem.FORBIDDEN, message)


class Service(Protocol):
    """The hub, or a site, as one caller sees it."""

    @property
    def caller(self) -> Caller: ...

    async def call(self, call: Call[R]) -> R:
        """Raises HanseError."""


# Jobs. A `name` may be `namespace/name`. Another domain's job is NOT_FOUND.


class Applied(Record, frozen=True, omit_defaults=False):
    kind: str
    name: str
    outcome: Literal["created", "configured", "unchanged", "suspended", "resumed"]
    warnings: tuple[str, ...] = ()


class SubmitJob(Call[Applied], frozen=True):
    needs: ClassVar[Role] = Role.SUBMITTER

    spec: JobSpec
    generate_name: bool = False  # the spec's name is a prefix
    # If the job exists and differs in `suspended` at most, follow that instead of refusing with EXISTS.
    reapply: bool = False
    key: str = ""  # a repeat with the same key and spec is answered as the first was, while that job exists


class JobDetail(Record, frozen=True):
    view: JobView
    spec: JobSpec
    # The indexes of the first task's first party, in order:
    succeeded: tuple[int, ...] = ()
    given_up: tuple[int, ...] = ()
    opened_by: str = ""  # the domain that submitted or restarted the present run


class GetJob(Call[JobDetail], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER

    name: str


class JobPage(Record, frozen=True, omit_defaults=False):
    jobs: tuple[JobView, ...]  # newest first
    next: int | None  # pass as `before` for the next page


class ListJobs(Call[JobPage], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER

    limit: int = 500
    before: int | None = None
    namespace: str | None = None
    phase: Phase | None = None
    search: str = ""  # a part of the name


class ExplainJob(Call[Why], frozen=True):
    """Also answers for a deleted job."""

    needs: ClassVar[Role] = Role.VIEWER

    name: str


class WaitForJob(Call[JobView], frozen=True):
    """Answers when the job has finished or the time is up, whichever is first. Follows a job being deleted."""

    needs: ClassVar[Role] = Role.VIEWER

    name: str
    timeout: float


class Verb(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    SUSPEND = "suspend"
    RESUME = "resume"
    STOP = "stop"
    CANCEL = "cancel"
    RESTART = "restart"  # a Failed job; resumes a Suspended one
    DELETE = "delete"


class ActOnJob(Call[JobView], frozen=True):
    """CONFLICT in the wrong phase. The operator without a domain approves or rejects for all that have not."""

    needs: ClassVar[Role] = Role.SUBMITTER

    name: str
    verb: Verb
    note: str = ""
    digest: str = ""  # for an approval at a site: of the terms that the person was shown


class Change(Record, frozen=True):
    revision: int
    type: Literal["added", "modified", "deleted"]
    job: JobDetail


class Changes(Record, frozen=True):
    changes: tuple[Change, ...]
    cursor: str
    more: bool = False  # the cursor has not caught up


class WatchJobs(Call[Changes], frozen=True):
    """With no cursor, every job as "added", in pages; then each change. Waits up to `timeout` for the first.

    A cursor outlives a restart of the hub. One that is far behind gets each changed job's latest state.
    """

    needs: ClassVar[Role] = Role.VIEWER

    cursor: str = ""
    timeout: float = 0


# Definitions, queues, nodes, domains


class Define(Call[Applied], frozen=True):
    definition: Definition
    replace: bool = True  # else EXISTS


class Undefine(Call[None], frozen=True):
    kind: Kind
    name: str


class Defined(Record, frozen=True):
    definition: Definition
    created_at: datetime
    last_run_at: datetime | None = None  # of a Schedule
    active: tuple[str, ...] = ()  # a Schedule's unfinished jobs
    problem: str = ""  # why a Schedule's last turn made no job
    usage: tuple[int, int] = (0, 0)  # of the jobs that came through a QueueAlias: how many hold room, and wait for it


class ListDefinitions(Call[tuple[Defined, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER

    kind: Kind


class ListQueues(Call[tuple[QueueView, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER


class ListNodes(Call[tuple[NodeView, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER


class DrainNode(Call[NodeView], frozen=True):
    name: str  # or `domain/name`
    drained: bool = True  # False opens it again
    evict: bool = True  # else what runs there may finish


class RetireNode(Call[None], frozen=True):
    """Forgets a node that will not come back."""

    name: str


class ListDomains(Call[tuple[DomainView, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER


# A site's catalogue. The hub passes the operator's calls on to that site.


class PutTable(Call[Table], frozen=True):
    """Registers a table that is, or will be, in its source. Replaces a record of the same name."""

    needs: ClassVar[Role] = Role.SUBMITTER

    table: Table


class GetTable(Call[Table], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER

    domain: str
    name: str


class ListTables(Call[tuple[Table, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER

    domain: str


# Between the hub and the sites and agents only


class Verdict(Record, frozen=True):
    approved: bool  # else a person must
    tables: tuple[str, ...] = ()  # which of the job's inputs it has
    refusal: Reason | None = None
    deferred: bool = False  # it will decide once it is shown the job as it is stored
    highest_priority: int = 0  # that another domain's job has there


class ReviewJob(Call[Verdict], frozen=True):
    """Would this site run its part? Without a `job_id` the job is not stored yet, and the site stores nothing."""

    spec: JobSpec
    opened_by: str
    job_id: str = ""
    run: int = 1


class RecordApproval(Call[None], frozen=True):
    """The operator approves for a site, if that site's policy lets it."""

    job_id: str
    run: int


class OfferNode(Call[None], frozen=True):
    """An agent's first call on every new link."""

    node: Node


# Routes between domains. A hub passes these on to the site or agent, or to the peer hub that has it.


class SiteAddress(Record, frozen=True):
    root: str  # as the hubs tell it, which a site believes only if it is the one that it has pinned
    gateway: str = ""  # empty: it is reached through the relay


class FindSite(Call[SiteAddress], frozen=True):
    domain: str


class OpenRelay(Call[str], frozen=True):
    """Asks for a stream. The end of the link that cannot dial makes a ticket, which the other end dials.

    So the ticket is either here or in the answer.
    """

    origin: str  # the domain that asks
    domain: str
    name: str  # of its site or agent
    attempt: str = ""  # for an agent
    ticket: str = ""


# A site's partners and routes. The hub passes the operator's calls about routes on to the sites.


class PartnerList(Record, frozen=True, omit_defaults=False):
    fingerprint: str  # the site's own, as is the gateway
    gateway: str
    partners: tuple[PartnerView, ...]


class ListPartners(Call[PartnerList], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER


class ConfirmPartner(Call[PartnerView], frozen=True):
    name: str
    fingerprint: str


class RemovePartner(Call[None], frozen=True):
    name: str


class CheckRoute(Call[RouteCheck], frozen=True):
    """To the partner `name`. Its refusal says what failed."""

    needs: ClassVar[Role] = Role.SUBMITTER
    name: str
    size: int = 0
    source: str = ""  # at the hub, the site that checks


class ListRoutes(Call[tuple[DomainRoute, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER


class PutRoute(Call[None], frozen=True):
    """Replaces the record of the same two ends."""

    route: DomainRoute

    @property
    def name(self) -> str:
        return self.route.name
