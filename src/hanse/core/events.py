"""All that can happen to the core, and what it asks for in return."""

from typing import Literal

from msgspec import Struct

from hanse.core.peering.letters import Letter, News
from hanse.core.state import Job, NodeState, Span
from hanse.model.calls import Verb, Verdict
from hanse.model.jobs import JobSpec
from hanse.model.nodes import Node
from hanse.model.orders import Order, Report
from hanse.model.queues import Flavor, Queue, QueueAlias
from hanse.model.reasons import Reason
from hanse.model.views import Approval


class Submitted(Struct, frozen=True):
    id: str
    number: int
    spec: JobSpec  # complete
    approvals: dict[str, Approval]
    draft: str = ""
    span: Span | None = None


class Commanded(Struct, frozen=True):
    """Finished jobs have left the core, so a command brings its job along."""

    job: Job
    verb: Verb
    by: str | None  # None: the operator, for no domain in particular
    note: str = ""


class Expired(Struct, frozen=True):
    job: Job


class Abandoned(Struct, frozen=True):
    """The core keeps failing on this job, and would take every batch down with it."""

    job_id: str


class Reviewed(Struct, frozen=True):
    """A site's answer to a run that it had not seen."""

    job_id: str
    run: int
    domain: str
    verdict: Verdict


class Reported(Struct, frozen=True):
    node: str
    report: Report


class Listed(Struct, frozen=True):
    """All the attempts that an agent holds, as it says when its link opens."""

    node: str
    attempts: tuple[str, ...]


class Linked(Struct, frozen=True):
    node: Node
    root: str = ""


class Unlinked(Struct, frozen=True):
    node: str


class Drained(Struct, frozen=True):
    node: str
    drained: bool
    evict: bool


class Retired(Struct, frozen=True):
    node: str


class Expelled(Struct, frozen=True):
    """Keys were revoked, so these nodes are lost at once. With a reason, its party's unfinished jobs fail."""

    nodes: tuple[str, ...]
    reason: Reason | None = None


class Redefined(Struct, frozen=True):
    definition: Queue | QueueAlias | Flavor
    removed: bool = False


class Copied(Struct, frozen=True):
    """The first news of a job that another hub leads."""

    number: int
    spec: JobSpec
    span: Span
    news: News


class Heard(Struct, frozen=True):
    """A letter from another hub of the job."""

    job: Job
    hub: str
    letter: Letter


class PeerChanged(Struct, frozen=True):
    hub: str
    to: Literal["linked", "unlinked", "removed"]


Event = (
    Submitted
    | Copied
    | Heard
    | PeerChanged
    | Commanded
    | Expired
    | Abandoned
    | Reviewed
    | Reported
    | Listed
    | Linked
    | Unlinked
    | Drained
    | Retired
    | Expelled
    | Redefined
)


class Effects(Struct):
    """Make `jobs` and `nodes` durable first. Only then send `orders`."""

    jobs: dict[str, Job] = {}
    nodes: dict[str, NodeState | None] = {}
    orders: list[tuple[str, Order]] = []
