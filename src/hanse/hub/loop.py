"""The hub's one writer: it gathers changes into batches, commits each, and only then answers and acts."""

import asyncio
import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from hanse.core.clock import TOLERANCE, awaits_correction
from hanse.core.events import Effects, Event
from hanse.hub import timetable
from hanse.hub.ledger import Ledger
from hanse.hub.wall_clock import WallClock
from hanse.model.errors import HanseError, Problem
from hanse.model.orders import Order

log = logging.getLogger(__name__)

T = TypeVar("T")
_Change = tuple[Callable[[float], Any], asyncio.Future[Any] | None]
_LINGER = 0.005
_LONGEST_SLEEP = 60  # the event loop's clock stands still while a laptop sleeps


class Loop:
    """A batch is applied and committed without yielding, so no reader sees what is not durable."""

    def __init__(self, ledger: Ledger, domains: Collection[str]) -> None:
        self.ledger = ledger
        self.send: Callable[[str, Order], None] = lambda node, order: None
        self.on_reload: list[Callable[[], None]] = []
        self._domains = domains
        self._loop = asyncio.get_running_loop()
        self._clock = WallClock()
        self._batch: list[_Change] = []
        self._alarm: asyncio.TimerHandle | None = None
        self._lingering: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._timetable_at = 0.0
        self._changed = asyncio.Event()
        self._waiters: dict[str, set[asyncio.Event]] = defaultdict(set)

    async def change(self, change: Callable[[float], T]) -> T:
        """Runs `change(now)` in the next batch, and returns once that is durable."""
        future: asyncio.Future[T] = self._loop.create_future()
        self._add(change, future)
        return await future

    def tell(self, event: Event) -> None:
        """For what an agent will say again if it is lost."""
        self._add(lambda now: self.ledger.apply(event, now), None)

    def mention(self, event: Event) -> None:
        """As `tell`, for what holds nothing up: it waits a moment to share a commit with what comes next."""
        if not self._batch:
            self._lingering = self._loop.call_later(_LINGER, self._flush)
        self._batch.append((lambda now: self.ledger.apply(event, now), None))

    def review_timetable(self) -> None:
        self._timetable_at = 0

    async def next_change(self, timeout: float) -> None:
        await _wait(self._changed, timeout)

    async def finish_of(self, job_id: str, timeout: float) -> None:
        finished = asyncio.Event()
        self._waiters[job_id].add(finished)
        try:
            await _wait(finished, timeout)
        finally:
            self._waiters[job_id].discard(finished)
            if not self._waiters[job_id]:
                del self._waiters[job_id]

    def _add(self, change: Callable[[float], Any], future: asyncio.Future[Any] | None) -> None:
        if self._lingering:
            self._lingering.cancel()
        if self._lingering or not self._batch:
            self._lingering = None
            self._loop.call_soon(self._flush)
        self._batch.append((change, future))

    def _flush(self) -> None:
        batch, self._batch, self._lingering = self._batch, [], None
        now, set_back = self._clock.read()
        try:
            if set_back > TOLERANCE or (set_back < -TOLERANCE and self._any_job_awaits_correction()):
                self._follow_the_clock(now, set_back)
            answers = [_attempt(change, now) for change, _ in batch]
            if self._timetable_at <= now:
                self._timetable_at = timetable.run(self.ledger, self._domains, now)
            effects = self.ledger.commit(now)
        except Exception as error:
            answers = [self._recover(error, now)] * len(batch)
            self._set_alarm(now + 1, now)
        else:
            self.ledger.meters.time_commit(time.time() - now)
            self._act(effects)
            self._set_alarm(min(self.ledger.next_wake(), self._timetable_at), now)
        for (_, future), answer in zip(batch, answers, strict=True):
            if future is not None and not future.done():
                (future.set_exception if isinstance(answer, HanseError) else future.set_result)(answer)

    def _any_job_awaits_correction(self) -> bool:
        return any(map(awaits_correction, self.ledger.world.jobs.values()))

    def _follow_the_clock(self, now: float, set_back: float) -> None:
        """Starts afresh, as a restart would, since every timer in memory is by the old clock."""
        log.warning("the clock was set %s by %.0f s", "back" if set_back > 0 else "forward", abs(set_back))
        self._alarm_at = math.inf
        self.ledger.reload(now, set_back)
        self._reloaded()

    def _recover(self, error: Exception, now: float) -> HanseError:
        """Goes back to what is durable, exactly as a restart would."""
        log.error("a batch failed: %s", error, exc_info=None if isinstance(error, HanseError) else error)
        try:
            for event in self.ledger.recover(error, now):
                self.tell(event)
        except Exception as fatal:
            log.critical("the store cannot be read", exc_info=fatal)
            raise SystemExit(1) from fatal
        self._reloaded()
        if isinstance(error, HanseError):
            return error
        return HanseError(Problem.UNAVAILABLE, f"internal error ({type(error).__name__}); nothing was changed")

    def _reloaded(self) -> None:
        self.review_timetable()
        for listener in self.on_reload:
            listener()

    def _act(self, effects: Effects) -> None:
        for node, order in effects.orders:
            self.send(node, order)
        for job in effects.jobs.values():
            if job.finished:
                for waiter in self._waiters.get(job.id, ()):
                    waiter.set()
                if job.spec.schedule:
                    self.review_timetable()
        if effects.jobs:
            self._changed.set()
            self._changed = asyncio.Event()

    def _set_alarm(self, at: float, now: float) -> None:
        """An alarm that rings early does no harm, so it is only ever brought forward."""
        if at < self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = at
            self._alarm = self._loop.call_later(min(max(at - now, 0.001), _LONGEST_SLEEP), self._ring)

    def _ring(self) -> None:
        self._alarm_at = math.inf
        self._add(lambda now: None, None)


def _attempt(change: Callable[[float], Any], now: float) -> Any:
    try:
        return change(now)
    except HanseError as refusal:
        return refusal


async def _wait(event: asyncio.Event, timeout: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
