"""A job's spec. Translators write a draft; the hub completes it at submission; then it never changes."""

from enum import StrEnum

from hanse.model.apps import AppRef, Program
from hanse.model.names import DEFAULT, qualified
from hanse.model.nodes import Placement
from hanse.model.record import Origin, Record
from hanse.model.resources import Resources
from hanse.model.tables import DEFAULT_SOURCE, Description


class Trigger(StrEnum):
    FAILED = "Failed"  # a replica ended with a status other than 0
    LOST = "Lost"  # its node or its link to another replica was lost
    EVICTED = "Evicted"  # preempted or drained. Only FAIL, SUCCEED and SUSPEND apply: else it queues again
    SUCCEEDED = "Succeeded"  # one replica did. Only SUCCEED applies
    ROLE_SUCCEEDED = "RoleSucceeded"  # every replica of a party succeeded


class Action(StrEnum):
    RESTART_REPLICA = "RestartReplica"
    RESTART_ROLE = "RestartRole"
    RESTART_TASK = "RestartTask"  # the whole gang queues again
    FAIL = "Fail"  # at once, whatever retries are left
    SUCCEED = "Succeed"  # the task has succeeded; its other replicas are stopped
    SUSPEND = "Suspend"
    CARRY_ON = "CarryOn"  # the replica stays failed, and `min_succeeded` decides


class Rule(Record, frozen=True):
    """The first rule that matches decides: the party's, then the task's. With none, a failure restarts the task.

    A restart spends one of the task's retries. When none is left, the task fails.
    """

    on: Trigger
    action: Action
    exit_codes: tuple[int, ...] = ()  # empty: any. A signal counts as 128 plus its number
    spends_retry: bool = True
    indexes: tuple[int, ...] = ()  # for SUCCEEDED; empty: any


class Party(Record, frozen=True):
    domain: str
    role: str = ""
    # Either an app, from which the hub fills in program, replicas and any resources left out,
    # or a program of the submitter's own, which runs only in the submitter's domain.
    app: AppRef | None = None
    program: Program = Program()
    resources: Resources = {}  # of each replica. In a draft with an app: of all its replicas together
    replicas: int = 1  # the most that run at once
    minimum: int | None = None  # the fewest that the gang starts with; None: all
    # How many indexes must succeed. If set, a finished index stays finished when the task starts again.
    completions: int | None = None
    min_succeeded: int | None = None  # None: all, unless the task has a figure of its own
    after_roles: tuple[str, ...] = ()  # start once these roles are ready
    after_any: bool = False  # one of `after_roles` is enough
    queue: str = DEFAULT
    queue_alias: str = ""  # the namespace's name for it; the hub then fills in `queue`
    placement: Placement = Placement()
    bandwidth: dict[str, int] = {}  # another domain -> KiB a second
    rules: tuple[Rule, ...] = ()
    # In a service: how its ports' host names begin. `replicas`, and each one's `resources`, are then the draft's own.
    serves_as: str = ""

    @property
    def least(self) -> int:
        return self.replicas if self.minimum is None else self.minimum

    @property
    def indexes(self) -> int:
        return self.replicas if self.completions is None else self.completions


class Input(Record, frozen=True):
    name: str
    domains: tuple[str, ...] = ()  # who reads it. Empty in a draft: whichever parties have it


class Output(Record, frozen=True):
    domain: str
    name: str
    uri: str
    source: str = DEFAULT_SOURCE
    required: bool = True  # else it is published only if the app wrote it
    description: Description | None = None  # never in a spec: the agent adds it when it publishes


class Contract(Record, frozen=True):
    """Names the function of a dialect that gives a replica its variables and files."""

    name: str
    options: dict[str, str] = {}


class Task(Record, frozen=True):
    name: str  # unique in its job
    parties: tuple[Party, ...] = ()
    template: str = ""  # in a draft: take all but `name` and `after` from this Template
    public_id: str = ""  # what its app is told; the hub makes one up if it is empty
    after: tuple[str, ...] = ()  # names of the tasks that must succeed first
    config: str = ""  # passed to the app as it is
    contracts: tuple[Contract, ...] = ()
    inputs: tuple[Input, ...] = ()
    one_input_each: bool = False  # every input belongs to one party, and no two to the same
    outputs: tuple[Output, ...] = ()
    priority: int = 0  # among its job's ready tasks
    tolerable: bool = False  # its failure does not fail the job
    rules: tuple[Rule, ...] = ()
    min_succeeded: int | None = None  # replicas of all parties together; None: each party's own figure
    succeeds_early: bool = False  # as soon as `min_succeeded` is reached; the rest are stopped
    retries: int = 0
    back_off: float = 1  # before the first retry; it doubles with each, up to `max_back_off`
    max_back_off: float = 300
    deadline: float | None = None  # seconds since it started; a suspension or eviction resets it
    expected_seconds: float | None = None  # a hint for backfill, never enforced
    start_timeout: float | None = None  # the longest that it waits for room
    linger: float = 0  # once it has succeeded, how long its other replicas may take to end by themselves
    grace: float = 10  # between SIGTERM and SIGKILL

    @property
    def domains(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(party.domain for party in self.parties))

    @property
    def serves(self) -> bool:
        """Whether it is a group of a service, whose replicas are started again however they end."""
        return any(party.serves_as for party in self.parties)


class Rollout(Record, frozen=True):
    """Makes a job a revision of a service. The figures count groups, which are the job's tasks."""

    name: str
    groups: int = 1  # 0 keeps the service, and runs nothing
    surge: int = 1  # how many more than that may run while it takes over from earlier revisions
    unavailable: int = 0  # how many fewer may be ready meanwhile
    recreate: bool = False  # instead, all earlier replicas end before any of its own starts
    since: float | None = None  # when the service was created, unless this is its first revision


class JobSpec(Record, frozen=True):
    name: str
    initiator: str
    tasks: tuple[Task, ...]
    namespace: str = DEFAULT
    max_parallelism: int | None = None  # tasks at once; None: no limit
    fail_fast: bool = True  # a failed task stops the others; else all run that still can
    priority: int = 0
    priority_class: str = ""  # the hub then fills in `priority` and `preempts`
    preempts: bool = True
    preemptible: bool = True
    suspended: bool = False  # how it begins
    ttl: float | None = None  # seconds from finishing to being collected; None: the hub's default
    ttl_on_success: float | None = None  # takes the place of `ttl` when it succeeded
    labels: dict[str, str] = {}
    schedule: str = ""  # the Schedule that submitted it
    origin: Origin | None = None
    service: Rollout | None = None

    @property
    def full_name(self) -> str:
        return qualified(self.namespace, self.name)

    @property
    def domains(self) -> tuple[str, ...]:
        """The initiator first."""
        return tuple(dict.fromkeys([self.initiator, *(p.domain for t in self.tasks for p in t.parties)]))
