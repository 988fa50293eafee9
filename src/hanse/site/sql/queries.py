"""This domain's own queries, from the plan through the job to the result."""

import asyncio
import logging
import secrets
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from hanse.apps.sql.job import result_table, sql_job
from hanse.apps.sql.query import Query
from hanse.model import calls
from hanse.model.audit import SITE
from hanse.model.calls import Caller, Verb
from hanse.model.errors import HanseError, Problem
from hanse.model.views import FINAL, JobView, Phase
from hanse.net.background import Background
from hanse.site.sql.mount import SiteParts
from hanse.site.sql.orders import Orders
from hanse.site.sql.post import Post
from hanse.site.sql.projects import Projects
from hanse.site.sql.records import Propose, Ticket, Withdraw

if TYPE_CHECKING:
    import pyarrow as pa

    from hanse.apps.sql.planner import Plan

log = logging.getLogger(__name__)

RESULT_SECONDS = 86_400
_RESTART_SECONDS = 6 * 3600  # for which an order outlasts the wait for a start, as a preempted engine needs it again
_WAIT_SECONDS = 30
_MOST_CELLS = 10_000_000
_MOST_BYTES = 256 * 2**20


class QueryFailed(HanseError):
    """Its job ended without a result."""


class Disagreement(HanseError):
    """The parties made different plans."""


class Planned(NamedTuple):
    query: Query
    plan: "Plan"
    notes: tuple[str, ...]


class Queries:
    def __init__(self, site: SiteParts, post: Post, projects: Projects, orders: Orders) -> None:
        self._site = site
        self._post = post
        self._projects = projects
        self._orders = orders
        self._caller = Caller(site.domain, person=SITE)
        self._following: dict[str, asyncio.Task[None]] = {}
        self._background = Background()
        self._background.spawn(self._sweep())
        for ticket in orders.tickets.values():
            if ticket.id and not ticket.ended_at:
                self._start_following(ticket)

    async def close(self) -> None:
        """The jobs run on."""
        await self._background.close()

    async def plan(self, project: str, text: str) -> Planned:
        stale = await self._projects.refresh(project)
        try:
            query, plan = await self._orders.plan(
                self._projects.open(project), text, self._site.domain, int(time.time())
            )
        except HanseError as error:
            error.message = "; ".join((error.message, *stale))
            raise
        return Planned(query, plan, (*plan.notes, *stale))

    async def agree(self, planned: Planned, job: str = "", seconds: int = 1) -> None:
        """Has each partner plan it too. With a job, they also give their engines the order."""
        query, plan, _ = planned
        uid = self._projects.get(query.project).charter.uid
        for partner in plan.parties[1:]:
            try:
                theirs = await self._post.send(
                    partner, Propose(query.project, uid, job, query.text, query.now, seconds), str
                )
            except HanseError as error:
                raise HanseError(error.problem, f"the broker of {partner} did not accept the query: {error}") from None
            if theirs != plan.digest:
                message = f"{partner} plans this query differently: a table or a grant has just changed, so ask again"
                raise Disagreement(Problem.CONFLICT, f"{message}; or it runs another release of hanse")

    async def submit(
        self, planned: Planned, caller: Caller, id: str, start_seconds: int, result_seconds: int
    ) -> Ticket:
        job, seconds = f"sql-{secrets.token_hex(8)}", start_seconds + _RESTART_SECONDS
        if id and any(ticket.id == id for ticket in self._orders.tickets.values()):
            raise HanseError(Problem.EXISTS, f"there is a query {id} already")
        ticket = replace(
            self._orders.ticket(job, planned.query, planned.plan, seconds),
            id=id or job,
            start_seconds=start_seconds,
            result_seconds=result_seconds,
            columns=tuple(output.name for output in planned.plan.outputs),
            notes=planned.notes,
        )
        spec = sql_job(job, ticket.parties, ticket.tables)
        spec = replace(spec, tasks=tuple(replace(task, start_timeout=start_seconds) for task in spec.tasks))
        self._orders.record(caller.person, job, f"project {ticket.project}", planned.query, planned.plan)
        try:
            await self._orders.place(ticket, planned.query)
            await self.agree(planned, job, seconds)
            await self._site.answer(calls.SubmitJob(spec), caller)
        except BaseException:
            self.abandon(ticket)
            raise
        self._start_following(ticket)
        return ticket

    def abandon(self, ticket: Ticket) -> None:
        """For a query whose caller has gone, or has its answer."""

        async def tidy() -> None:
            if (known := self._orders.tickets.get(ticket.job)) and not known.ended_at:
                await self._end(known, "its caller went away", stops=True)
            with suppress(HanseError):
                await self._orders.discard(ticket.job)

        self._background.spawn(tidy())

    def find(self, id: str) -> Ticket:
        for ticket in self._orders.tickets.values():
            if id and id == ticket.id:
                return ticket
        raise HanseError(
            Problem.NOT_FOUND, f"{self._site.domain} has no query {id[:128]!r}; its result may have expired"
        )

    async def ended(self, ticket: Ticket) -> Ticket:
        if following := self._following.get(ticket.job):
            await asyncio.wait([following])
        return self.find(ticket.id)

    async def cancel(self, ticket: Ticket, caller: Caller) -> None:
        """Also drops a result."""
        failure = f"query {ticket.id} was cancelled by {caller.person}"
        if ticket.ended_at:
            self._orders.keep(replace(ticket, failure=ticket.failure or failure))
            with suppress(HanseError):
                await self._site.catalogue.delete(result_table(ticket.job))
        else:
            await self._end(ticket, failure, stops=True)

    async def progress(self, ticket: Ticket) -> str:
        try:
            why = await self._site.answer(calls.ExplainJob(ticket.job), self._caller)
        except HanseError as error:
            return error.message
        return str(why.headline) + (f": {why.reason.message}" if why.reason else "")

    async def result(self, ticket: Ticket, caller: Caller) -> "pa.Table":
        if ticket.failure:
            raise QueryFailed(Problem.CONFLICT, ticket.failure)
        name, catalogue = result_table(ticket.job), self._site.catalogue
        with catalogue.scratch() as folder:
            path, _ = await catalogue.stage(name, folder)
            table = await asyncio.to_thread(_read, str(path), name)
        self._site.audit.record(caller.person, "sql.result", ticket.job, f"{table.num_rows} rows")
        return table.rename_columns(list(ticket.columns))

    # The job

    def _start_following(self, ticket: Ticket) -> None:
        task = self._following[ticket.job] = self._background.spawn(self._follow(ticket))
        task.add_done_callback(lambda _: self._following.pop(ticket.job, None))

    async def _follow(self, ticket: Ticket) -> None:
        # The hub bounds the wait for room. This also bounds the waits that it does not: for approval, or for itself.
        deadline, has_started = max(ticket.accepted_at + ticket.start_seconds, time.time()) + 10, False
        while (known := self._orders.tickets.get(ticket.job)) and not known.ended_at:
            seconds = _WAIT_SECONDS if has_started else min(max(deadline - time.time(), 0), _WAIT_SECONDS)
            try:
                view: JobView = await self._site.answer(calls.WaitForJob(ticket.job, seconds), self._caller)
            except HanseError as error:
                if error.problem is Problem.UNAVAILABLE and time.time() < (
                    ticket.expires_at if has_started else deadline
                ):
                    await asyncio.sleep(1)
                    continue
                return await self._end(ticket, f"job {ticket.job} cannot be followed: {error}", stops=True)
            reason = view.reason.message if view.reason else view.phase.lower()
            if view.phase in FINAL:
                failure = f"job {ticket.job} ended as {view.phase}: {reason}; see `hanse why {ticket.job}`"
                return await self._end(ticket, "" if view.phase is Phase.SUCCEEDED else failure)
            has_started = has_started or view.started_at is not None
            if not has_started and time.time() >= deadline:
                failure = f"job {ticket.job} did not start within {ticket.start_seconds} s: {reason}"
                return await self._end(ticket, failure, stops=True)
        return None

    async def _end(self, ticket: Ticket, failure: str, *, stops: bool = False) -> None:
        known, now = self._orders.tickets.get(ticket.job), time.time()
        if known is None or known.ended_at:
            return
        ended = replace(known, ended_at=now, expires_at=now + known.result_seconds, failure=failure)
        try:
            self._orders.keep(ended)
        except HanseError:  # a full disk must not keep the answer from its caller
            self._orders.tickets[ticket.job] = ended
        for partner in ticket.parties[1:]:
            self._background.spawn(self._withdraw(partner, ticket.job))
        if stops:
            with suppress(HanseError):  # it may not exist; and without its order it cannot start
                await self._site.answer(calls.ActOnJob(ticket.job, Verb.CANCEL, failure[:300]), self._caller)
        with suppress(HanseError):
            await self._orders.drop_order(ticket.job)

    async def _withdraw(self, partner: str, job: str) -> None:
        with suppress(HanseError):  # its order then expires
            await self._post.send(partner, Withdraw(job), bool)

    async def _sweep(self) -> None:
        """Drops results and orders when they expire."""
        orders = self._orders
        while True:
            orders.changed.clear()
            for ticket in list(orders.tickets.values()):
                if ticket.expires_at <= time.time() and ticket.job not in self._following:
                    try:
                        await orders.discard(ticket.job)
                    except HanseError as error:
                        log.warning("the expired query %s cannot be dropped yet: %s", ticket.job, error)
            waits = [ticket.expires_at - time.time() for ticket in orders.tickets.values()]
            with suppress(TimeoutError):
                async with asyncio.timeout(min((wait if wait > 0 else 60 for wait in waits), default=None)):
                    await orders.changed.wait()


def _read(path: str, name: str) -> "pa.Table":
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        if file.metadata.num_rows * file.metadata.num_columns <= _MOST_CELLS:
            table = file.read()
            if table.nbytes <= _MOST_BYTES:
                return table
    limit = f"{_MOST_CELLS:,} values or {_MOST_BYTES >> 20} MiB"
    raise HanseError(Problem.TOO_LARGE, f"the result has more than {limit}; `hanse data show {name}` prints it")
