"""What the hub and an agent tell each other.

Nothing is acknowledged. Each side can work out from its durable state all that the other must know, and
says it again whenever the link opens. So every message is idempotent, and `Release` ends the repetition.
"""

import sys
from typing import Annotated

from msgspec import Meta

from hanse.model.jobs import Task
from hanse.model.reasons import Reason
from hanse.model.record import Record

# A link can carry NaN and infinity. The hub stores reports as JSON, and could not read those back.
Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class Place(Record, frozen=True):
    """Where one index of a party runs. It keeps its ports through restarts within the attempt."""

    party: int
    index: int
    node: str
    ports: dict[str, int] = {}  # empty until its agent has reported them


class Route(Record, frozen=True):
    host: str
    gateway: str
    root: str  # the root certificate of the node's domain, PEM


class Work(Record, frozen=True):
    """One attempt of one task."""

    attempt: str  # "<job id>-<task index>-<number>"; never used twice
    job_id: str
    job: str
    namespace: str
    initiator: str
    run: int
    opened_by: str  # the domain that submitted or restarted this run, and so needs no approval of its own
    task: Task
    places: tuple[Place, ...]
    routes: dict[str, Route] = {}  # by node; empty when the attempt has one node


class Start(Record, frozen=True):
    serial: int  # with the attempt, names one process tree for good
    party: int
    index: int
    devices: dict[str, tuple[str, ...]] = {}


class Prepare(Record, frozen=True, tag=True):
    """Check policy and programs, stage tables and open ports. Start nothing. Answer Prepared or Refused."""

    work: Work


class Launch(Record, frozen=True, tag=True):
    """Start each replica at most once ever, first preparing whatever is not yet prepared."""

    work: Work
    replicas: tuple[Start, ...]


class Stop(Record, frozen=True, tag=True):
    """End these replicas. One that was never launched never will be. Each is answered by its Exited."""

    attempt: str
    serials: tuple[int, ...]
    grace: float


class Publish(Record, frozen=True, tag=True):
    """The task succeeded everywhere: turn this node's outputs into tables. Answer Published or Refused."""

    attempt: str


class Release(Record, frozen=True, tag=True):
    """The attempt is over: kill what is left, close its ports, drop staged tables, keep logs, say no more."""

    attempt: str


class Forget(Record, frozen=True, tag=True):
    """These jobs were deleted: remove their folders and logs."""

    job_ids: tuple[str, ...]


Order = Prepare | Launch | Stop | Publish | Release | Forget


class Dismiss(Record, frozen=True, tag=True):
    """The last word on the link of a revoked key: release every attempt, since the hub has given them all up."""


class Prepared(Record, frozen=True, tag=True):
    attempt: str
    places: tuple[Place, ...]  # this node's, with their ports


class Refused(Record, frozen=True, tag=True):
    """A Prepare, Launch or Publish cannot be carried out."""

    attempt: str
    reason: Reason


class Started(Record, frozen=True, tag=True):
    attempt: str
    serial: int
    at: Finite
    ports: dict[str, int] = {}
    ready: bool = True  # False until its probe passes; then it is sent again


class Held(Record, frozen=True, tag=True):
    """It was launched, but what runs it has not started it yet."""

    attempt: str
    serial: int
    reason: Reason


class Evicted(Record, frozen=True, tag=True):
    """What runs it is taking it away, through no fault of its own. Its Exited follows."""

    attempt: str
    serial: int
    at: Finite
    reason: Reason


class Probed(Record, frozen=True, tag=True):
    """A service's replica has turned ready or unready. The latest counts."""

    attempt: str
    serial: int
    at: Finite
    ready: bool


class Progressed(Record, frozen=True, tag=True):
    attempt: str
    serial: int
    fraction: Finite


class Exited(Record, frozen=True, tag=True):
    """Its whole process tree has ended."""

    attempt: str
    serial: int
    at: Finite
    started_at: Finite | None  # None: it never ran
    status: int | None  # 128 plus the number for a signal; None if unknown or it never ran
    reason: Reason | None = None  # the cause unless it succeeded or was stopped; on success, the app's note
    stopped: bool = False  # it ended because of a Stop, not by itself
    follows: bool = False  # the app says that it failed only because another replica did
    failed_at: Finite | None = None  # when it wrote its termination message, if it did


class LinkBroken(Record, frozen=True, tag=True):
    """A tunnel that was in use was cut, or cannot be opened, through no act of the replicas at its ends."""

    attempt: str
    at: Finite
    reason: Reason


class Published(Record, frozen=True, tag=True):
    attempt: str


Report = Prepared | Refused | Held | Started | Probed | Evicted | Progressed | Exited | LinkBroken | Published


class Holding(Record, frozen=True, tag=True):
    """Sent in pages when the link opens, so that the hub can Release and Forget what it is done with."""

    attempts: tuple[str, ...] = ()  # all of them, in the first page
    job_ids: tuple[str, ...] = ()


def job_of(attempt: str) -> str:
    return attempt.partition("-")[0]
