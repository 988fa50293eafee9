"""What the lifecycle asks of the scheduler, and what it is told."""

from msgspec import Struct

from hanse.model.nodes import Placement, Seat
from hanse.model.reasons import Reason
from hanse.model.resources import Resources


class Need(Struct, frozen=True):
    """One party's part of a gang. Its position in the claim is the party's index."""

    domain: str
    queue: str
    resources: Resources  # of each seat
    minimum: int  # may be 0
    maximum: int
    placement: Placement = Placement()
    alias: str = ""  # the QueueAlias that it came through, whose state also applies


class Claim(Struct, frozen=True):
    """A task's request for room: every need's minimum at once, or nothing."""

    id: str  # the same for every attempt of a task
    job: str  # its name, for other jobs' explanations
    needs: tuple[Need, ...]
    order: tuple[int, int]  # first come, first served: the job's number, then the task's rank. Unique
    since: float  # when it began to wait
    namespace: str = "default"
    priority: int = 0
    preempts: bool = True
    preemptible: bool = True
    yields_extras: bool = True  # to any minimum; else only to a claim that has the right to evict all of it
    longest: float | None = None  # how long it is expected to run at most, for backfill
    shared: bool = False  # other hubs read its reasons


class Admit(Struct, frozen=True):
    """The claim now holds these seats: its whole minimum, and any extras. Later ones only add extras."""

    claim: str
    seats: tuple[Seat, ...]


class Evict(Struct, frozen=True):
    """End these seats' replicas. The seats count as used until they are released."""

    claim: str
    reason: Reason
    seats: tuple[int, ...] | None = None  # numbers of extra seats; None: the whole gang
    by: str = ""  # the claim that the room is for, if any


Decision = Admit | Evict


class Standing(Struct, frozen=True):
    """Why a claim waits, and where."""

    reason: Reason
    queue: str  # in the domain that the reason concerns
    position: int  # from 1
    of: int
