"""KusciaAPI's stream of changes to jobs."""

import asyncio
import math
import time
from collections.abc import AsyncIterator

from hanse.dialects.kuscia.messages.jobs import EventType, JobStatus, JobStatusDetail, WatchJobEvent, WatchJobRequest
from hanse.dialects.kuscia.status import job_status
from hanse.model.calls import Change, Service, WatchJobs
from hanse.model.errors import HanseError, Problem, invalid

HEARTBEAT_SECONDS = 10
_RETRY_SECONDS = 0.2
_LATE_SECONDS = 1


def watch(service: Service, request: WatchJobRequest) -> AsyncIterator[WatchJobEvent]:
    """Every job as ADDED, then each change. A bad request is refused before the stream begins."""
    if not 0 <= request.timeout_seconds < 2**31:
        raise invalid(f"timeout_seconds must be from 0 (none) to {2**31 - 1}")
    return _events(service, time.monotonic() + (request.timeout_seconds or math.inf))


def error_event(error: HanseError) -> WatchJobEvent:
    return WatchJobEvent(EventType.ERROR, JobStatus(status=JobStatusDetail(err_msg=error.message)))


async def _events(service: Service, end: float) -> AsyncIterator[WatchJobEvent]:
    cursor = ""
    heartbeat = time.monotonic() + HEARTBEAT_SECONDS
    while (now := time.monotonic()) < end:
        if now >= heartbeat:
            yield WatchJobEvent(EventType.HEARTBEAT)
            heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            continue
        wait = min(heartbeat, end) - now
        try:
            # A site holds a call while it dials the hub, which must delay neither the heartbeat nor the end.
            async with asyncio.timeout(wait + _LATE_SECONDS):
                page = await service.call(WatchJobs(cursor, wait))
        except TimeoutError:
            continue
        except HanseError as error:
            if error.problem is not Problem.UNAVAILABLE:
                yield error_event(error)
                return
            # The hub is away. The cursor outlives that, so nothing is missed.
            await asyncio.sleep(_RETRY_SECONDS)
            continue
        cursor = page.cursor
        for change in page.changes:
            yield WatchJobEvent(_event_type(change), job_status(change.job))
            heartbeat = time.monotonic() + HEARTBEAT_SECONDS


def _event_type(change: Change) -> EventType:
    match change.type:
        case "added":
            return EventType.ADDED
        case "modified":
            return EventType.MODIFIED
        case "deleted":
            return EventType.DELETED
