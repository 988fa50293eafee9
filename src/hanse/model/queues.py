"""Queues, their quota, and the other records that steer a domain's scheduling."""

from enum import StrEnum

from hanse.model.names import DEFAULT
from hanse.model.nodes import Requirement, Taint, Toleration
from hanse.model.record import Origin, Record
from hanse.model.resources import Resources


class QueueState(StrEnum):
    OPEN = "Open"
    CLOSED = "Closed"  # takes no new jobs; those that it has go on
    HELD = "Held"  # takes jobs and starts none
    DRAINING = "Draining"  # held, and its running jobs are queued again


class Victims(StrEnum):
    NEVER = "Never"
    LOWER = "LowerPriority"
    LOWER_OR_NEWER = "LowerOrNewerEqualPriority"
    ANY = "Any"


class Quota(Record, frozen=True):
    """A queue's share of some resources in one flavor. Quotas for the same resources are tried in order."""

    flavor: str = ""  # empty: any node
    guaranteed: Resources = {}  # its own; what is idle is lent, and can be reclaimed
    limit: Resources = {}  # the most it may use, borrowing included; a missing resource has no limit
    lendable: Resources = {}  # the most of `guaranteed` that others may borrow; a missing resource: all


class Queue(Record, frozen=True, tag=True):
    """A node of its domain's tree of queues. A cohort is a queue that is only a parent."""

    domain: str
    name: str
    parent: str = ""  # need not be defined: it is then a cohort with no quota of its own
    cohort: bool = False  # takes no jobs
    quotas: tuple[Quota, ...] = ()
    # True: the tree's guarantees are all there is. A queue borrows only what others in its tree leave idle,
    # a parent's quota adds to its children's, and a resource without quota cannot be used.
    # False: only `limit` and the nodes bound it, a parent's guarantee includes its children's, and a queue
    # without a guarantee deserves its weight's share.
    pooled: bool = False
    weight: float = 1
    priority: int = 0  # a higher one is served first
    state: QueueState = QueueState.OPEN
    strict_order: bool = False  # a job that cannot start blocks those behind it
    preempts: Victims = Victims.LOWER  # within the queue
    reclaims: Victims = Victims.ANY  # from queues that use more than their guarantee, to get its own
    preempts_to_borrow: bool = False  # lower priorities in borrowing queues, also while it borrows itself
    preempts_to_borrow_up_to: int | None = None  # the highest priority of such a victim
    reclaimable: bool = True
    spread: bool = False  # or pack nodes tightly
    namespaces: tuple[Requirement, ...] | None = ()  # on the label NAMESPACE_LABEL; None: no namespace
    origin: Origin | None = None


NAMESPACE_LABEL = "kubernetes.io/metadata.name"


class QueueAlias(Record, frozen=True, tag=True):
    """A namespace's own name for a queue."""

    domain: str
    name: str
    queue: str
    namespace: str = DEFAULT
    state: QueueState = QueueState.OPEN
    origin: Origin | None = None


class Flavor(Record, frozen=True, tag=True):
    """A kind of node, with quota of its own."""

    domain: str
    name: str
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()  # a job must tolerate these to use the flavor
    tolerations: tuple[Toleration, ...] = ()  # given to jobs that use it
    origin: Origin | None = None


class PriorityClass(Record, frozen=True, tag=True):
    domain: str
    name: str
    value: int
    is_default: bool = False
    preempts: bool = True
    origin: Origin | None = None
