"""What is known of a job and of a node. These records are stored as they are, so a change needs a migration.

Only the core changes them. Every way to wait or to end badly carries a Reason.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from hanse.model.calls import Verb
from hanse.model.jobs import JobSpec
from hanse.model.nodes import Node, Seat, domain_of
from hanse.model.orders import Exited, Report, Route
from hanse.model.reasons import Code, Reason
from hanse.model.record import Record
from hanse.model.views import Approval, Phase


class Succeeded(Record, frozen=True, tag=True):
    at: float


class Ended(Record, frozen=True, tag=True):
    at: float
    phase: Phase  # Failed, Cancelled or Rejected
    reason: Reason


Outcome = Succeeded | Ended


class Blocked(Record, frozen=True, tag=True):
    """The task has not asked for room: its job, or another task, is in the way."""


class Waiting(Record, frozen=True, tag=True):
    since: float
    after: Reason | None = None  # what ended its last attempt


class BackingOff(Record, frozen=True, tag=True):
    until: float
    after: Reason


class Placed(Record, frozen=True, tag=True):
    """Its latest attempt is live."""


class Replica(Struct, omit_defaults=True):
    serial: int
    index: int
    seat: Seat
    seated: bool = True  # False once the seat is given back
    not_before: float = 0
    after: Reason | None = None  # the failure that it makes good
    launched: bool = False
    held: Reason | None = None  # why its runtime has not started it
    started_at: float | None = None
    ready: bool = False
    probed_at: float = 0  # by its agent's clock
    ports: dict[str, int] = {}
    progress: float = 0
    # Set while it alone is being stopped: to give up its seat, or to start again in it.
    recalled: Literal["", "unseat", "restart"] = ""
    exit: Exited | None = None

    @property
    def live(self) -> bool:
        return self.launched and self.exit is None


class Stage(StrEnum):
    PREPARING = "Preparing"
    LAUNCHING = "Launching"
    RUNNING = "Running"
    STOPPING = "Stopping"
    PUBLISHING = "Publishing"
    OVER = "Over"


class Next(StrEnum):
    """What becomes of a task once its replicas have ended."""

    SUCCEED = "Succeed"
    FAIL = "Fail"
    RETRY = "Retry"
    REQUEUE = "Requeue"  # spends no retry
    CONTINUE = "Continue"  # it has work left and no seat for it; what has succeeded stays so


class Ending(Record, frozen=True):
    next: Next
    at: float
    reason: Reason
    follows: bool = False  # the reason is an effect; a cause that turns up later replaces it
    culprit: int | None = None  # the party at fault
    spends_retry: bool = True


class Attempt(Struct, omit_defaults=True):
    number: int
    admitted_at: float
    stage: Stage
    replicas: dict[int, Replica] = {}  # by serial; the latest in each seat
    serials: int = 0
    nodes: list[str] = []  # all that were ever told of it
    awaited: list[str] = []  # those that owe a Prepared or a Published
    started_at: float | None = None
    last_exit: float = 0
    ending: Ending | None = None
    lingers_until: float | None = None  # its end is decided, but its replicas have not been told to stop

    @property
    def stopping(self) -> bool:
        """Whether its replicas have been told to stop."""
        return self.stage is Stage.STOPPING and self.lingers_until is None

    @property
    def held(self) -> Reason | None:
        """Why a runtime has not started one of its replicas. An obstacle comes before mere slowness."""
        reasons = (r.held for r in self.replicas.values() if r.held and r.live)
        return min(reasons, key=lambda reason: reason.code is Code.STARTING, default=None)


class Tally(Struct, omit_defaults=True):
    """A party's indexes."""

    succeeded: set[int] = set()
    given_up: set[int] = set()
    failures: int = 0


class Hold(Struct, omit_defaults=True):
    """One hub's part of the room for one attempt of a task that spans hubs."""

    ask: int  # unique in the job
    seats: tuple[Seat, ...] = ()  # empty while that hub looks for room
    routes: dict[str, Route] = {}  # to the seats' nodes
    wait: Reason | None = None
    withdrawn: Reason | None = None


class Gathering(Struct, omit_defaults=True):
    holds: dict[str, Hold] = {}  # by hub
    parked: str = ""  # the hub that was in the way. No other is asked until it has room
    lapses_at: float | None = None
    lapses: int = 0


class Told(Record, frozen=True):
    node: str
    report: Report


class Allotment(Struct, omit_defaults=True):
    """A Hold as the hub that gives the room knows it, with what runs there."""

    hold: Hold
    since: float
    attempt: int = 0  # the number of the one that took it up
    freed: set[int] = set()  # numbers of seats
    running: dict[int, Seat] = {}  # by serial: launched, and not known to have ended
    nodes: list[str] = []  # all that were told of the attempt
    ordered: set[str] = set()
    reports: dict[str, Told] = {}


class Wish(Record, frozen=True):
    """A command on its way to the leader."""

    number: int
    run: int
    verb: Verb
    by: str
    note: str = ""


class Span(Struct, omit_defaults=True):
    """This hub's own side of a job that spans hubs. It is never sent as it is."""

    here: str
    leader: str
    homes: dict[str, str]  # domain -> its hub
    count: int = 0  # of the leader's asks, or of a copy's wishes
    waits: dict[int, Reason] = {}  # by task: why this hub's scheduler keeps it waiting
    gone: dict[str, Reason] = {}  # hubs that have no more part in this run
    heard: dict[str, int] = {}  # the leader's: the last wish of each hub that it has dealt with
    ceilings: dict[str, int] = {}  # in place of the JobState's, which the leader could choose
    # A copy's:
    run: int = 0  # that the approvals and the refusal are about
    approvals: dict[str, Approval] = {}
    refusal: Reason | None = None
    wishes: list[Wish] = []
    allotments: dict[int, Allotment] = field(default_factory=dict, name="grants")  # by task
    told: dict[int, Reason] = {}  # by task: why the leader says that it waits

    @property
    def leads(self) -> bool:
        return self.here == self.leader

    @property
    def correspondents(self) -> list[str]:
        return sorted(set(self.homes.values()) - {self.here}) if self.leads else [self.leader]

    def domains_of(self, hub: str) -> list[str]:
        return [domain for domain, home in self.homes.items() if home == hub]

    def home_of(self, node: str) -> str:
        return self.homes.get(domain_of(node), "")


class TaskState(Struct, omit_defaults=True):
    tallies: list[Tally]
    status: Blocked | Waiting | BackingOff | Placed | Succeeded | Ended = Blocked()
    attempts: int = 0  # over all runs, so that no attempt's id is used twice
    attempt: Attempt | None = None  # the latest
    ready_at: float | None = None
    started_at: float | None = None
    timed_from: float | None = None  # for the deadline
    retries: int = 0
    setbacks: int = 0  # restarts, whether or not they spent a retry; sets the back-off
    failure: Reason | None = None  # the first that a rule let pass
    notes: list[Reason] = []
    gathering: Gathering | None = None  # while it waits or is placed, if it has a party at another hub
    # For a group of a service:
    on_duty: bool = False
    relieved_at: float | None = None

    @property
    def placed(self) -> Attempt | None:
        return self.attempt if isinstance(self.status, Placed) else None

    @property
    def outcome(self) -> Outcome | None:
        return self.status if isinstance(self.status, Succeeded | Ended) else None


class Run(Struct, omit_defaults=True):
    number: int
    opened_by: str
    opened_at: float
    approvals: dict[str, Approval]
    hold: Reason | None = None  # suspended
    held_at: float = 0
    halt: Ended | None = None  # how it will end, once its replicas have
    outcome: Outcome | None = None
    started_at: float | None = None
    spans: list[tuple[float, float]] = []  # when attempts ran: disjoint, in order
    earlier_seconds: float = 0  # the sum of spans that were folded away to bound the record
    retries: int = 0
    preemptions: int = 0


class Entry(Record, frozen=True):
    at: float
    text: str
    reason: Reason | None = None


class JobState(Struct, omit_defaults=True):
    id: str
    number: int  # its first revision
    created_at: float
    draft: str  # the digest of what was submitted, to recognise the same file again
    run: Run
    tasks: list[TaskState]
    earlier_runs: list[Run] = []
    timeline: list[Entry] = []
    nodes: list[str] = []  # those that may hold its folders
    expires_at: float | None = None
    deleted_at: float | None = None
    moved_back: float = 0  # seconds by which its timers have followed the hub's clock back, and not forward again
    revision: int = 0  # of the last change that watchers are told of
    span: Span | None = None
    ceilings: dict[str, int] = {}  # by domain: the highest priority that its site lets another's job have


class Job:
    __slots__ = ("spec", "state")

    def __init__(self, spec: JobSpec, state: JobState) -> None:
        self.spec = spec
        self.state = state

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def finished(self) -> bool:
        return self.state.run.outcome is not None

    @property
    def span(self) -> Span:
        """Only of a job that spans hubs."""
        assert self.state.span is not None
        return self.state.span

    @property
    def is_copy(self) -> bool:
        """Whether another hub leads it."""
        return self.state.span is not None and not self.state.span.leads

    @property
    def ceilings(self) -> dict[str, int]:
        return (self.state.span or self.state).ceilings

    def is_here(self, domain: str) -> bool:
        return self.state.span is None or self.state.span.homes.get(domain) == self.state.span.here


class NodeState(Record, frozen=True):
    node: Node
    root: str
    since: float  # when it first came, was lost, or came back from that
    lost: bool = False
    drained: bool = False
