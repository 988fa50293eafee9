"""One job, and the stream of changes to all of them."""

import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, Unpack, cast

import msgspec

from hanse.api.paths import locate
from hanse.model.errors import HanseError, Problem
from hanse.model.names import split
from hanse.model.views import FINAL, JobView, Phase, Why, in_one_line
from hanse.sdk.failures import JobFailed, WaitTimeout
from hanse.sdk.options import LogOptions
from hanse.sdk.retries import Retrying
from hanse.sdk.transport import Request, refusal_in

_POLL_SECONDS = 30
_WATCH_SILENCE = 60  # the server says something every 20 s


class Event(msgspec.Struct, frozen=True):
    type: Literal["added", "modified", "deleted"]
    job: JobView


class _Line(msgspec.Struct, frozen=True):
    type: str
    job: JobView | None = None
    cursor: str = ""


async def changes(retrying: Retrying, cursor: str) -> AsyncGenerator[Event | None]:
    """None follows each batch, and comes when nothing has happened for a while."""
    outage = retrying.outage()
    while True:
        try:
            request = Request("GET", "/watch", {"cursor": cursor}, silence=_WATCH_SILENCE)
            async with aclosing(retrying.transport.lines(request)) as lines:
                async for text in lines:
                    line = msgspec.json.decode(text, type=_Line)
                    if line.type == "error":
                        raise refusal_in(text)
                    outage.over()
                    if line.type == "bookmark":
                        cursor = line.cursor
                        yield None
                    elif line.job and line.type in ("added", "modified", "deleted"):
                        yield Event(cast(Any, line.type), line.job)
            raise HanseError(Problem.UNAVAILABLE, "the stream of changes ended")
        except HanseError as error:
            await outage.endure(error)


class AsyncJob:
    """The job that has this name, which may be `namespace/name`. A client makes it."""

    def __init__(self, retrying: Retrying, name: str) -> None:
        self.name = name
        self._retrying = retrying
        self._path, self._query = locate("jobs", name)

    def __repr__(self) -> str:
        return f"AsyncJob({self.name!r})"

    async def status(self) -> JobView:
        return await self._retrying.call(Request("GET", self._path, self._query), JobView)

    async def why(self) -> Why:
        """Why it waits, or how it ended."""
        return await self._retrying.call(Request("GET", f"{self._path}/why", self._query), Why)

    async def wait(self, timeout: float | None = None, *, check: bool = True) -> JobView:
        """Returns when it has ended. Raises WaitTimeout, or with `check` JobFailed unless it succeeded."""
        deadline, outage = time.monotonic() + (math.inf if timeout is None else timeout), self._retrying.outage()
        while True:
            seconds = max(0, min(deadline - time.monotonic(), _POLL_SECONDS))
            request = Request(
                "GET", f"{self._path}/wait", {**self._query, "timeout": f"{seconds:.3f}"}, silence=seconds + 5
            )
            try:
                view = await self._retrying.transport.call(request, JobView)
                if view.phase not in FINAL and time.monotonic() >= deadline:
                    why = Request("GET", f"{self._path}/why", self._query, silence=5)
                    raise WaitTimeout(in_one_line(await self._retrying.transport.call(why, Why)))
            except HanseError as error:
                if error.problem is Problem.UNAVAILABLE and time.monotonic() >= deadline:
                    raise WaitTimeout(f"how {self.name} stands is not known: {error.message}") from None
                await outage.endure(error)
                continue
            outage.over()
            if view.phase is Phase.SUCCEEDED or (view.phase in FINAL and not check):
                return view
            if view.phase in FINAL and (ending := await self.why()).phase is view.phase:  # else it has been restarted
                raise JobFailed(ending)

    async def watch(self) -> AsyncGenerator[JobView]:
        """Its state now, and again after each change, until it has ended."""
        changed = True
        async with aclosing(changes(self._retrying, "now")) as events:
            async for event in events:
                if event:
                    changed = changed or (event.job.namespace, event.job.name) == split(self.name)
                elif changed:
                    # An event may be older than the last state given. Unlike a plain GET, this finds a deleted job.
                    request = Request("GET", f"{self._path}/wait", {**self._query, "timeout": 0})
                    yield (view := await self._retrying.call(request, JobView))
                    if view.phase in FINAL:
                        return
                    changed = False

    async def logs(self, **options: Unpack[LogOptions]) -> str:
        """What its replicas in this domain have printed so far."""
        request = Request("GET", f"{self._path}/logs", {**self._query, **cast(Any, options)})
        return (await self._retrying.read(request)).decode(errors="replace")

    async def follow_logs(self, **options: Unpack[LogOptions]) -> AsyncGenerator[str]:
        """Line by line, without the lines' ends, until it has ended."""
        request = Request("GET", f"{self._path}/logs", {**self._query, **cast(Any, options), "follow": 1}, silence=None)
        async with aclosing(self._retrying.transport.lines(request)) as lines:
            async for line in lines:
                yield line.decode(errors="replace")

    async def approve(self, note: str = "") -> JobView:
        return await self._act("approve", note)

    async def reject(self, note: str = "") -> JobView:
        return await self._act("reject", note)

    async def suspend(self, note: str = "") -> JobView:
        return await self._act("suspend", note)

    async def resume(self, note: str = "") -> JobView:
        return await self._act("resume", note)

    async def stop(self, note: str = "") -> JobView:
        return await self._act("stop", note)

    async def cancel(self, note: str = "") -> JobView:
        return await self._act("cancel", note)

    async def restart(self, note: str = "") -> JobView:
        return await self._act("restart", note)

    async def delete(self) -> JobView:
        return await self._retrying.transport.call(Request("DELETE", self._path, self._query), JobView)

    async def _act(self, verb: str, note: str) -> JobView:
        """Never repeated: a second restart would be a second run."""
        request = Request("POST", f"{self._path}/{verb}", self._query, msgspec.json.encode({"note": note}))
        return await self._retrying.transport.call(request, JobView)
