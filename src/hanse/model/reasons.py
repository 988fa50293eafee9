"""Why a job waits or ended."""

from enum import StrEnum

from msgspec import UNSET, UnsetType
from msgspec.structs import force_setattr, replace

from hanse.model import limits
from hanse.model.record import Record


class Code(StrEnum):
    # Waiting
    NOT_DELIVERED = "NotDelivered"
    NOT_APPROVED = "NotApproved"
    SUSPENDED = "Suspended"
    DEPENDENCY = "WaitingForDependency"
    PARALLELISM = "MaxParallelism"
    BACK_OFF = "BackOff"
    STARTING = "Starting"
    NO_AGENT = "NoAgent"
    NO_MATCHING_NODE = "NoMatchingNode"  # selector, taint, flavor or drain
    NEVER_FITS = "NeverFits"  # larger than the nodes or the quota, even when idle
    INSUFFICIENT_RESOURCES = "InsufficientResources"
    QUOTA = "QuotaExceeded"
    QUEUE_HELD = "QueueHeld"
    QUEUE_UNUSABLE = "QueueUnusable"  # it, its parent or its flavor is missing
    BEHIND = "BehindOtherJobs"  # strict order, or room that is reserved for another job
    ROLLOUT = "WaitingForRollout"
    NOT_READY = "NotReady"
    PREEMPTING = "WaitingForVictims"
    PEER_UNREACHABLE = "PeerUnreachable"  # another hub of the job; it also fails a task that was running there
    # Held back by the Kubernetes cluster or container engine that is to run it
    UNSCHEDULABLE = "Unschedulable"
    GATED = "SchedulingGated"
    IMAGE = "ImageUnavailable"
    CLUSTER_QUOTA = "ResourceQuotaExceeded"
    PERMISSION = "PermissionDenied"
    CLUSTER_UNREACHABLE = "ClusterUnreachable"
    POD_SETUP = "PodSetupFailed"  # a volume, Secret or network of the pod cannot be set up
    # Interrupted, to be queued again without spending a retry
    PREEMPTED = "Preempted"
    DRAINED = "NodeDrained"
    START_ABORTED = "StartAborted"
    EVICTED = "Evicted"  # by a Kubernetes cluster
    # Failed
    APP_ERROR = "AppError"  # a termination message, or an error line in the output
    EXIT_STATUS = "ExitStatus"
    SIGNAL = "Signal"
    OUT_OF_MEMORY = "OutOfMemory"
    PROGRAM_MISSING = "ProgramNotFound"
    UNHEALTHY = "ProbeFailed"
    START_FAILED = "StartFailed"
    NOT_ALLOWED = "NotAllowed"
    ADMISSION = "AdmissionDenied"  # a Kubernetes cluster refused its pod
    TABLE = "TableUnavailable"
    OUTPUT = "OutputFailed"
    DISK_FULL = "DiskFull"
    DEADLINE = "DeadlineExceeded"
    START_TIMEOUT = "StartTimeout"
    NODE_LOST = "NodeLost"
    REPLICA_LOST = "ReplicaLost"  # its machine restarted, or its keeper died
    LINK_BROKEN = "LinkBroken"
    DOMAIN_REMOVED = "DomainRemoved"
    DOMAIN_REVOKED = "DomainRevoked"  # its key was
    PEER_REMOVED = "PeerRemoved"  # or it has no record of the job
    POLICY = "EndedByPolicy"
    INTERNAL = "InternalError"  # a fault of hanse's own
    # Followed from another failure
    PEER_FAILED = "PeerFailed"  # another party or task failed; unlike the other Peer codes, not about hubs
    DEPENDENCY_FAILED = "DependencyFailed"
    # Asked for
    STOPPED = "Stopped"
    CANCELLED = "Cancelled"
    REJECTED = "Rejected"
    DELETED = "Deleted"
    REPLACED = "Replaced"  # by a newer revision of its service
    # Not a fault: what an app said when it succeeded
    NOTE = "Note"


ASKED_FOR = frozenset({Code.STOPPED, Code.CANCELLED, Code.REJECTED, Code.DELETED, Code.REPLACED})


class Reason(Record, frozen=True, omit_defaults=False):
    code: Code
    message: str  # one sentence with names and numbers, which every party of the job may read
    party: str = ""  # the domain concerned
    next: str = ""  # what to do about it
    detail: str = ""  # for `party` and the operator alone, such as the names of its other jobs
    withheld: str | UnsetType = UNSET  # where the app's own words stayed at the party's site: their key there

    def __post_init__(self) -> None:
        for field in ("message", "next", "detail"):
            force_setattr(self, field, one_line(getattr(self, field)))

    def retold(self, lead: str, code: Code | None = None, next: str | None = None) -> "Reason":
        """With words in front. Quote a reason in no other way: its party, detail and withheld text must go along."""
        return Reason(
            code or self.code,
            f"{lead}: {self.message}",
            self.party,
            self.next if next is None else next,
            self.detail,
            self.withheld,
        )

    def seen_by(self, domain: str | None) -> "Reason":
        """`None` is the operator."""
        if domain == self.party or not (self.detail or self.withheld):
            return self
        return replace(self, detail=self.detail if domain is None else "", withheld=UNSET)


def one_line(text: str) -> str:
    """Text from apps and callers must neither flood nor steer a terminal."""
    if not text.isprintable():
        text = " ".join("".join(c if c.isprintable() else " " for c in text[:10_000]).split())
    return text if len(text) <= limits.MESSAGE_CHARS else text[: limits.MESSAGE_CHARS - 1] + "…"
