"""What hubs tell each other about a job.

A letter holds all that its reader must know, so only the latest counts and a repeat does no harm.
"""

from typing import TypeVar, cast

import msgspec
from msgspec.structs import replace

from hanse.core.state import Hold, JobState, Told, Wish
from hanse.model.jobs import JobSpec
from hanse.model.reasons import Reason
from hanse.model.record import Record
from hanse.model.views import Approval

T = TypeVar("T")
PURGED = 0  # in place of a run: the job was deleted so long ago that nothing else is known of it


class News(Record, frozen=True, tag=True):
    """From the leader."""

    job_id: str
    state: JobState
    homes: dict[str, str]
    waits: dict[int, Reason] = {}  # by task
    heard: int = 0  # the last of the reader's wishes that it has dealt with
    spec: JobSpec | None = None  # until the reader's sites have seen this run


class Offer(Record, frozen=True):
    hold: Hold
    attempt: int = 0
    reports: tuple[Told, ...] = ()


class Share(Record, frozen=True, tag=True):
    """To the leader."""

    job_id: str
    run: int
    approvals: dict[str, Approval] = {}
    refusal: Reason | None = None
    wishes: tuple[Wish, ...] = ()
    offers: dict[int, Offer] = {}  # by task


class Gone(Record, frozen=True, tag=True):
    """Either way: the writer has no record of this run, or will keep none, and holds nothing for it."""

    job_id: str
    run: int
    reason: Reason


Letter = News | Share | Gone


def public(value: T) -> T:
    """A copy without the details of its reasons, which name a domain's other jobs."""
    if isinstance(value, Reason):
        return cast(T, replace(value, detail="") if value.detail else value)
    if isinstance(value, msgspec.Struct):
        return type(value)(*map(public, msgspec.structs.astuple(value)))
    if isinstance(value, dict):
        return cast(T, {key: public(item) for key, item in value.items()})
    if isinstance(value, list | tuple | set):
        return cast(T, type(value)(map(public, value)))
    return value
