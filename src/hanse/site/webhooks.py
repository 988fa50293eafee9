"""A site's webhooks. Each follows the hub's changes from a stored cursor, so an event is sent at least once."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from hanse.model.calls import Call, Change, Changes, WatchJobs
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.monitoring import WebhookEvent, WebhookView
from hanse.model.names import check_name
from hanse.model.record import Record
from hanse.model.views import FINAL, Approval, Phase
from hanse.net import webhook
from hanse.net.background import Background
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

log = logging.getLogger(__name__)

_MOST = 32
_LONGEST_PAUSE = 300
_PATIENCE = 86_400  # seconds for which one event holds up those behind it


class _Hook(Record, frozen=True):
    url: str
    events: tuple[WebhookEvent, ...]
    secret: str
    created_at: datetime
    cursor: str
    heard_until: datetime  # every run that finished by then has been dealt with
    asked: dict[str, int] = {}  # job id -> the run for which "needs-approval" has been sent


class Webhooks:
    def __init__(self, domain: str, store: SiteStore, ask: Callable[[Call[Any]], Awaitable[Any]]) -> None:
        self._domain = domain
        self._ask = ask
        self._shelf: Shelf[_Hook] = store.shelf("webhooks", _Hook)
        self._background = Background()
        self._senders: dict[str, asyncio.Task[None]] = {}
        self._delivered: dict[str, datetime] = {}
        self._problems: dict[str, str] = {}
        self._threads = ThreadPoolExecutor(_MOST, "webhook")  # a slow receiver must not hold the site's other work

    async def run(self) -> None:
        for name, hook in self._shelf.items():
            self._start(name, hook)
        try:
            await asyncio.Event().wait()
        finally:
            self._background.cancel()

    async def add(self, name: str, url: str, events: tuple[WebhookEvent, ...]) -> WebhookView:
        check_name("the webhook's name", name, 63)
        webhook.check_url(url)
        if not events:
            raise invalid("a webhook needs one event or more")
        now, cursor = datetime.now(UTC), (await self._ask(WatchJobs("now"))).cursor
        if self._shelf.get(name):
            raise HanseError(Problem.EXISTS, f'webhook "{name}" already exists; delete it first')
        if len(self._shelf.items()) >= _MOST:
            raise HanseError(Problem.CONFLICT, f"a site has at most {_MOST} webhooks")
        hook = _Hook(url, tuple(dict.fromkeys(events)), webhook.new_secret(), now, cursor, now)
        self._shelf.put(name, hook)
        self._start(name, hook)
        return replace(self._view(name, hook), secret=hook.secret)

    def delete(self, name: str) -> None:
        if not self._shelf.delete(name):
            raise HanseError(Problem.NOT_FOUND, f"there is no webhook {name[:63]!r}")
        if sender := self._senders.pop(name, None):
            sender.cancel()
        self._delivered.pop(name, None)
        self._problems.pop(name, None)

    def all(self) -> tuple[WebhookView, ...]:
        return tuple(self._view(name, hook) for name, hook in self._shelf.items())

    def _view(self, name: str, hook: _Hook) -> WebhookView:
        delivered, problem = self._delivered.get(name), self._problems.get(name, "")
        return WebhookView(name, webhook.origin(hook.url), hook.events, hook.created_at, delivered, problem)

    def _start(self, name: str, hook: _Hook) -> None:
        if name not in self._senders:
            self._senders[name] = self._background.spawn(self._follow(name, hook))

    async def _follow(self, name: str, hook: _Hook) -> None:
        stored = hook
        told: dict[tuple[str, int], datetime] = {}  # the runs that `heard_until` does not cover yet, and their ends
        while True:
            try:
                batch: Changes = await self._ask(WatchJobs(hook.cursor, 50))
                listing = not re.fullmatch(r"\d+", hook.cursor)  # any other cursor pages through all jobs
                for change in batch.changes:
                    hook = await self._handle(name, hook, change, listing, told)
                hook = replace(hook, cursor=batch.cursor)
                if not batch.more:  # until then a run that ended earlier may still come, as its job's deletion
                    hook = replace(hook, heard_until=max([hook.heard_until, *told.values()]))
                    told.clear()
                if hook != stored and (replace(hook, cursor=stored.cursor) != stored or not batch.changes):
                    self._shelf.put(name, stored := hook)
            except HanseError as error:
                if error.problem in (Problem.INVALID, Problem.CONFLICT):  # the hub does not know the cursor
                    hook = replace(hook, cursor="")
                await asyncio.sleep(1)

    async def _handle(
        self, name: str, hook: _Hook, change: Change, listing: bool, told: dict[tuple[str, int], datetime]
    ) -> _Hook:
        job = change.job.view
        if job.phase in FINAL or change.type == "deleted":
            hook = replace(hook, asked={id: run for id, run in hook.asked.items() if id != job.id})
        if job.finished_at is not None:
            # Its deletion, or a listing of all jobs, shows a finished run once more.
            is_news = job.finished_at > hook.heard_until or not (listing or change.type == "deleted")
            if is_news and (job.id, job.run) not in told:
                await self._send(name, hook, "finished", change)
                told[job.id, job.run] = job.finished_at
        elif (
            change.type != "deleted"
            and job.phase in (Phase.AWAITING_APPROVAL, Phase.SUSPENDED)
            and job.approvals.get(self._domain) is Approval.PENDING
            and hook.asked.get(job.id) != job.run
        ):
            await self._send(name, hook, "needs-approval", change)
            hook = replace(hook, asked={**hook.asked, job.id: job.run})
        return hook

    async def _send(self, name: str, hook: _Hook, event: WebhookEvent, change: Change) -> None:
        if event not in hook.events:
            return
        job, began, pause = change.job.view, datetime.now(UTC), 0.5
        id = f"{self._domain}-{job.id}-{job.run}-{event}"
        body = msgspec.json.encode({"version": 1, "id": id, "event": event, "domain": self._domain, "job": job})
        loop = asyncio.get_running_loop()
        while failure := await loop.run_in_executor(self._threads, webhook.post, hook.url, hook.secret, id, body):
            self._problems[name] = failure.message
            if failure.final or (datetime.now(UTC) - began).total_seconds() > _PATIENCE:
                log.error("webhook %s gave up on %s of job %s: %s", name, event, job.name, failure.message)
                return
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
        self._problems.pop(name, None)
        self._delivered[name] = datetime.now(UTC)
