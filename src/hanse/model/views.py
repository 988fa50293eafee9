"""What users read. These records are the JSON of the native API, so a field is never removed or renamed."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from hanse.model.reasons import Reason


class Phase(StrEnum):
    AWAITING_APPROVAL = "AwaitingApproval"
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"
    REJECTED = "Rejected"


FINAL = frozenset({Phase.SUCCEEDED, Phase.FAILED, Phase.CANCELLED, Phase.REJECTED})


class Approval(StrEnum):
    UNDELIVERED = "NotDelivered"
    PENDING = "Pending"
    APPROVED = "Approved"
    REJECTED = "Rejected"


class ReplicaView(Struct, frozen=True):
    index: int
    node: str
    phase: Phase
    started_at: datetime | None
    finished_at: datetime | None
    exit_status: int | None
    ports: dict[str, int]
    devices: dict[str, tuple[str, ...]]


class PartyView(Struct, frozen=True):
    domain: str
    role: str
    phase: Phase
    reason: Reason | None
    active: int
    succeeded: int
    failed: int  # failures in this run, retried or not
    replicas: tuple[ReplicaView, ...]  # the latest in each seat of the latest attempt


class TaskView(Struct, frozen=True):
    name: str
    id: str
    phase: Phase  # Queued also while it waits for another task; Cancelled if it will never start
    reason: Reason | None
    ready_at: datetime | None  # when it first asked for room
    started_at: datetime | None
    finished_at: datetime | None
    progress: float
    retries: int
    parties: tuple[PartyView, ...]
    after: tuple[str, ...] = ()  # the tasks that must succeed first


class RunView(Struct, frozen=True):
    run: int
    phase: Phase
    reason: Reason | None
    started_at: datetime | None
    finished_at: datetime | None
    running_seconds: float


class JobView(Struct, frozen=True):
    name: str
    namespace: str
    id: str
    phase: Phase
    reason: Reason | None  # None while running and after success
    stopping: Reason | None  # why its replicas are being ended; the phase changes once they have
    notes: tuple[Reason, ...]  # what its apps said when they succeeded
    initiator: str
    approvals: dict[str, Approval]  # has every domain of the job
    queue: str
    priority: int
    labels: dict[str, str]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    expires_at: datetime | None
    deleted_at: datetime | None
    running_seconds: float
    progress: float
    retries: int
    preemptions: int
    run: int
    earlier_runs: tuple[RunView, ...]
    tasks: tuple[TaskView, ...]
    kind: str = ""  # of its manifest, as kubectl spells it: "Job.batch.volcano.sh"; empty if none made it


class Moment(Struct, frozen=True):
    at: datetime
    text: str
    reason: Reason | None


class Why(Struct, frozen=True):
    name: str
    phase: Phase
    headline: str  # "train-7 has waited 42 s in queue research (2nd of 5)"
    reason: Reason | None  # the first cause
    then: tuple[Reason, ...]  # what followed from it, and why other tasks wait
    notes: tuple[Reason, ...]
    deleted_at: datetime | None
    timeline: tuple[Moment, ...]

    def __str__(self) -> str:
        return in_one_line(self)


def in_one_line(why: Why) -> str:
    if why.reason is None:
        return why.headline
    return f"{why.headline}: {why.reason.message}" + (f" (next: {why.reason.next})" if why.reason.next else "")


class QueueView(Struct, frozen=True):
    """Amounts are numbers: cpu in cores, memory in bytes. `used` always has cpu and memory."""

    domain: str
    name: str
    parent: str
    state: str
    weight: float
    guaranteed: dict[str, float]
    limit: dict[str, float]
    used: dict[str, float]
    borrowed: dict[str, float]
    used_by_flavor: dict[str, dict[str, float]]
    running: int
    waiting: int


class NodeView(Struct, frozen=True):
    domain: str
    name: str
    state: Literal["Ready", "Offline", "Lost"]
    since: datetime
    drained: bool
    capacity: dict[str, float]
    used: dict[str, float]
    labels: dict[str, str]
    taints: tuple[str, ...]
    version: str


class DomainView(Struct, frozen=True):
    name: str
    connected: bool
    certificate: str  # its root, PEM; empty until it has enrolled
    nodes: tuple[NodeView, ...]  # empty for another domain's caller
    state: str = "Joined"  # or Invited, Expired (its join string has) or Revoked
