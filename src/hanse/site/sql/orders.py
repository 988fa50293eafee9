"""The queries that this site has planned for itself and accepted. Its engine runs nothing else."""

import asyncio
import hashlib
import re
import time
from typing import TYPE_CHECKING

from hanse.apps.sql.job import ORDER_KIND, order_bytes, order_table, read_config, result_table, sql_job
from hanse.apps.sql.query import Query
from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.model.jobs import Task
from hanse.site.sql import shares
from hanse.site.sql.mount import SiteParts
from hanse.site.sql.projects import Projects
from hanse.site.sql.records import Project, Propose, Ticket
from hanse.store.shelf import Shelf

if TYPE_CHECKING:
    from hanse.apps.sql.planner import Plan

LONGEST_SECONDS = 2 * 86_400  # of an order
_MOST_OPEN = 256  # of one issuer
_AUDITED = 1500  # characters of a text in one entry, which holds 2,000 in all
_JOB = re.compile(r"sql-[0-9a-f]{16}")


class Orders:
    def __init__(self, site: SiteParts, projects: Projects) -> None:
        self.changed = asyncio.Event()
        self._shelf: Shelf[Ticket] = site.store.shelf("sql-tickets", Ticket)
        self.tickets = dict(self._shelf.items())  # by job
        self._site = site
        self._domain = site.domain
        self._projects = projects
        self._planning = asyncio.Semaphore(2)

    async def plan(self, project: Project, text: str, issuer: str, now: int) -> "tuple[Query, Plan]":
        query = shares.query_of(project, text, issuer, now)
        try:
            async with self._planning:
                return query, await asyncio.to_thread(_plan, query)
        except HanseError as error:
            for name, clash in shares.clashes(project).items():
                if re.search(rf"(?<![-\w]){re.escape(name)}(?![-\w])", error.message.casefold()):
                    raise HanseError(Problem.CONFLICT, clash) from None
            raise

    def ticket(self, job: str, query: Query, plan: "Plan", seconds: float) -> Ticket:
        own = {table.name for table in plan.tables if table.owner == self._domain}
        grants, now = tuple(grant for grant in query.grants if grant.table in own), time.time()
        return Ticket(job, query.project, tuple(plan.parties), tuple(plan.tables), grants, now, now + seconds)

    def record(self, who: str, job: str, about: str, query: Query, plan: "Plan") -> None:
        """Audits all of its text and of its views, so that padding or a view that is dropped later hides nothing."""
        audit = self._site.audit
        texts = [("the query", query.text, _AUDITED), *((f"view {view.name}", view.text, 0) for view in plan.views)]
        for name, text, start in texts:
            for at in range(start, len(text), _AUDITED):
                detail = f"{name}, from character {at + 1}: {text[at : at + _AUDITED]}"
                audit.record(who, "sql.text", job, detail, durable=False)
        audit.record(who, "sql.query", job, f"{about}: {query.text[:_AUDITED]}")

    async def place(self, ticket: Ticket, query: Query) -> None:
        """The ticket comes first, so that no order is left without one."""
        catalogue, issuer = self._site.catalogue, ticket.parties[0]
        if ticket.job in self.tickets or any(map(catalogue.has, (order_table(ticket.job), result_table(ticket.job)))):
            raise HanseError(Problem.EXISTS, f"{self._domain} has had a query {ticket.job} already")
        if sum(each.parties[0] == issuer and not each.ended_at for each in self.tickets.values()) >= _MOST_OPEN:
            raise HanseError(Problem.UNAVAILABLE, f"{self._domain} has {_MOST_OPEN} unfinished queries of {issuer}")
        for table in ticket.tables:
            if table.owner == self._domain and not catalogue.has(table.source):
                raise HanseError(Problem.NOT_FOUND, f"{self._domain} no longer has the data of {table.name}")
        self.keep(ticket)
        await catalogue.deposit(order_table(ticket.job), ORDER_KIND, order_bytes(ticket.job, query, ticket.expires_at))

    def keep(self, ticket: Ticket) -> None:
        self._shelf.put(ticket.job, ticket)
        self.tickets[ticket.job] = ticket
        self.changed.set()

    async def drop_order(self, job: str) -> None:
        await self._drop_table(order_table(job))

    async def discard(self, job: str) -> None:
        """With its order and its result."""
        if ticket := self.tickets.get(job):
            await self.drop_order(job)
            if ticket.parties[0] == self._domain:
                await self._drop_table(result_table(job))
            self._shelf.delete(job)
            self.tickets.pop(job, None)

    async def _drop_table(self, name: str) -> None:
        try:
            await self._site.catalogue.delete(name)
        except HanseError as error:
            if error.problem is not Problem.NOT_FOUND:
                raise

    def check(self, task: Task, initiator: str) -> None:
        """Refuses a task that is not an accepted query, or that has lost a grant while it waited."""
        ticket = self.tickets.get(read_config(task.config).job)
        if ticket is None or ticket.ended_at or ticket.expires_at < time.time():
            raise forbidden(f"the broker of {self._domain} has no such query open; ask it again with `hanse sql`")
        expected = sql_job(ticket.job, ticket.parties, ticket.tables).tasks[0]
        if initiator != ticket.parties[0] or self._outline(task) != self._outline(expected):
            raise forbidden(f"the job is not the query that the broker of {self._domain} accepted")
        own = self._projects.open(ticket.project).shares[self._domain]
        tables = {table for table in ticket.tables if table.owner == self._domain}
        if not (tables <= set(own.tables) and set(ticket.grants) <= set(own.grants)):
            raise forbidden(f"{self._domain} has changed a grant or a table of this query since; ask it again")

    def _outline(self, task: Task) -> object:
        inputs = {table.name for table in task.inputs if self._domain in (table.domains or task.domains)}
        return [(party.domain, party.replicas) for party in task.parties], inputs, task.outputs

    # A partner's query

    async def consider(self, issuer: str, proposal: Propose, signature: str) -> str:
        """Plans it from this site's own grants, whatever the issuer's broker believes."""
        subject, said = proposal.job[:64], hashlib.sha256(proposal.text.encode()).hexdigest()
        about = f"project {proposal.project[:64]}, text sha256:{said}, signature {signature}"
        await self._projects.joint(issuer, proposal.project, proposal.uid)
        try:
            if not (0 < proposal.seconds <= LONGEST_SECONDS and (not proposal.job or _JOB.fullmatch(proposal.job))):
                raise invalid("the query's job or lifetime is not valid")
            await self._projects.refresh(proposal.project)
            query, plan = await self.plan(self._projects.open(proposal.project), proposal.text, issuer, proposal.now)
            if self._domain not in plan.parties:
                raise HanseError(Problem.CONFLICT, f"by its own plan, {self._domain} has no part in this query")
            if proposal.job:
                self.record(f"site:{issuer}", subject, about, query, plan)
                await self.place(self.ticket(proposal.job, query, plan, proposal.seconds), query)
        except HanseError as error:
            detail = f"{error.message}; {about}: {proposal.text[:_AUDITED]}"
            self._site.audit.record(f"site:{issuer}", "sql.query", subject, detail, refused=True)
            raise
        return plan.digest

    async def withdraw(self, issuer: str, job: str) -> None:
        if (ticket := self.tickets.get(job)) and ticket.parties[0] == issuer:
            await self.discard(job)


def _plan(query: Query) -> "Plan":
    from hanse.apps.sql.planner import plan_query

    return plan_query(query)
