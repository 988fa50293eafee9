"""Answering calls about jobs."""

import asyncio
import contextlib
import hashlib
import secrets
import time
from functools import partial

from msgspec.structs import replace

from hanse.core.events import Commanded, Reviewed
from hanse.core.state import Job
from hanse.core.views import job_view
from hanse.core.why import explain
from hanse.hub import intake
from hanse.hub.domains import Domains
from hanse.hub.links import Links
from hanse.hub.loop import Loop
from hanse.hub.peering import drafts
from hanse.hub.peering.links import PeerLinks
from hanse.model import calls
from hanse.model.calls import Applied, Caller, Change, Changes, JobDetail, JobPage, Verb, Verdict
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec
from hanse.model.peers import ReviewDraft
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval, JobView, Why
from hanse.net.background import Background

_REVIEW_SECONDS = 3  # a site that takes longer gets the job afterwards
_LONGEST_POLL = 60
_LONGEST_PAGE = 1000
_SUFFIX_LETTERS = "bcdfghjkmnpqrstvwxz23456789"  # no vowels, so no words


class JobCalls:
    def __init__(self, loop: Loop, links: Links, domains: Domains, peers: PeerLinks) -> None:
        self._loop = loop
        self._ledger = loop.ledger
        self._links = links
        self._domains = domains
        self._peers = peers
        self._deliveries = Background()

    def _view(self, job: Job, caller: Caller) -> JobView:
        return job_view(self._ledger.world, job, caller.domain, time.time())

    def _detail(self, job: Job, caller: Caller) -> JobDetail:
        tally = job.state.tasks[0].tallies[0]
        indexes = tuple(sorted(tally.succeeded)), tuple(sorted(tally.given_up))
        return JobDetail(self._view(job, caller), job.spec, *indexes, job.state.run.opened_by)

    async def submit(self, caller: Caller, call: calls.SubmitJob) -> Applied:
        draft = call.spec
        if not caller.operator and draft.initiator != caller.domain:
            message = f"this token acts for {caller.domain}, so it cannot submit a job whose initiator is"
            raise HanseError(Problem.FORBIDDEN, f"{message} {draft.initiator[:63]!r}")
        secret = hashlib.sha256(f"{draft.initiator}/{call.key}".encode()).digest() if call.key else b""
        if call.generate_name:
            letters = (_SUFFIX_LETTERS[n % len(_SUFFIX_LETTERS)] for n in (secret or secrets.token_bytes(7))[:7])
            draft = replace(draft, name=draft.name + "".join(letters))
        fingerprint = intake.draft_digest(draft) if call.reapply or call.key else ""
        fingerprint += f":{secret[16:].hex()}" if call.key else ""
        try:
            if not self._is_repeat(draft, fingerprint):
                return await self._submit(call, draft, fingerprint)
        except HanseError as error:  # the first try may have been stored while the sites reviewed this one
            if error.problem is not Problem.EXISTS or not self._is_repeat(draft, fingerprint):
                raise
        await self._loop.change(lambda now: None)  # by now it is durable, or has been rolled back
        if not self._is_repeat(draft, fingerprint):
            raise HanseError(Problem.UNAVAILABLE, "an earlier try of this submission could not be stored; try again")
        return Applied("job", draft.full_name, "created")

    def _is_repeat(self, draft: JobSpec, fingerprint: str) -> bool:
        """A fingerprint has a second part if the submission had a key."""
        holder = self._ledger.holder(draft) if ":" in fingerprint else None
        return holder is not None and holder.state.draft == fingerprint

    async def _submit(self, call: calls.SubmitJob, draft: JobSpec, fingerprint: str) -> Applied:
        ledger = self._ledger
        if call.reapply and (existing := ledger.holder(draft)) and draft.initiator in existing.spec.domains:
            return await self._apply_again(existing, draft, fingerprint)
        id = secrets.token_hex(8)
        theirs = await drafts.foreign_parties(draft, self._peers)
        spec = intake.complete(draft, id, ledger.registry, self._domains.names, theirs)
        approvals, deferring = dict.fromkeys(spec.domains, Approval.UNDELIVERED), []
        if any(party.app or task.inputs or task.outputs for task in spec.tasks for party in task.parties):
            ledger.require_free_name(spec)
            verdicts = await self._first_verdicts(spec)
            spec = intake.assign_inputs(spec, {domain: verdict.tables for domain, verdict in verdicts.items()})
            # A peer's sites have their say again, to their own hub, once that has the job.
            verdicts = {domain: verdict for domain, verdict in verdicts.items() if domain in self._domains.names}
            deferring = [domain for domain, verdict in verdicts.items() if verdict.deferred]
            for domain in verdicts.keys() - deferring:
                approvals[domain] = Approval.APPROVED if verdicts[domain].approved else Approval.PENDING
        else:
            approvals[spec.initiator] = Approval.APPROVED  # its own command, in its own domain
        sent = await self._loop.change(lambda now: self.offer(ledger.submit(id, spec, approvals, fingerprint, now)))
        if sent and deferring:
            await asyncio.wait(sent, timeout=_REVIEW_SECONDS)
        if theirs and (job := ledger.job(id)):
            await self._peers.echo(job)
        return Applied("job", spec.full_name, "created")

    async def _apply_again(self, job: Job, draft: JobSpec, fingerprint: str) -> Applied:
        if job.state.draft.partition(":")[0] != fingerprint.partition(":")[0]:
            message = f'job "{draft.full_name}" already exists, and nothing but its suspension can change'
            raise HanseError(Problem.EXISTS, f"{message}; delete it first, or use another name")
        if job.finished or job.state.run.halt or draft.suspended == bool(job.state.run.hold):
            return Applied("job", draft.full_name, "unchanged")
        verb = Verb.SUSPEND if draft.suspended else Verb.RESUME
        await self.act(Caller(draft.initiator), calls.ActOnJob(draft.full_name, verb))
        return Applied("job", draft.full_name, "suspended" if draft.suspended else "resumed")

    async def _first_verdicts(self, spec: JobSpec) -> dict[str, Verdict]:
        """From the sites that answer. One refusal refuses the job, before anything is stored."""
        verdicts: dict[str, Verdict] = {}

        async def ask(domain: str) -> None:
            with contextlib.suppress(HanseError, TimeoutError):
                async with asyncio.timeout(_REVIEW_SECONDS):
                    if peer := self._ledger.peers.home_of(domain):
                        verdicts[domain] = await self._peers.call(peer.name, ReviewDraft(domain, spec))
                    else:
                        verdicts[domain] = await self._links.site(domain).call(calls.ReviewJob(spec, spec.initiator))

        await asyncio.gather(*map(ask, spec.domains))
        for domain in spec.domains:
            if domain in verdicts and (refusal := verdicts[domain].refusal):
                problem = Problem.FORBIDDEN if refusal.code is Code.NOT_ALLOWED else Problem.INVALID
                raise HanseError(problem, f"{domain} refuses the job: {refusal.message}")
        return verdicts

    def deliver_soon(self, domain: str) -> None:
        """Shows a site the runs that it has not seen."""

        async def deliver_all() -> None:
            for job in [job for job in self._ledger.world.jobs.values() if _unseen_by(job, domain)]:
                await self._deliver(job, domain)

        self._deliveries.spawn(deliver_all())

    def offer(self, job: Job) -> list[asyncio.Task[None]]:
        """Call it within the change that opens a run: the caller may be gone before that change is answered."""
        unseen = (domain for domain in job.spec.domains if _unseen_by(job, domain))
        return [self._deliveries.spawn(self._deliver(job, domain)) for domain in unseen]

    async def _deliver(self, job: Job, domain: str) -> None:
        run = job.state.run
        while domain in self._links.sites and job.id in self._ledger.world.jobs:
            try:
                verdict = await self._links.site(domain).call(
                    calls.ReviewJob(job.spec, run.opened_by, job.id, run.number)
                )
                event = Reviewed(job.id, run.number, domain, _with_tables_checked(job.spec, domain, verdict))
                await self._loop.change(partial(self._ledger.apply, event))
                return
            except HanseError:
                await asyncio.sleep(1)

    async def act(self, caller: Caller, call: calls.ActOnJob) -> JobView:
        ledger = self._ledger
        if call.verb is Verb.APPROVE and caller.operator:
            job = ledger.find(call.name, caller.domain)
            own = {domain: approval for domain, approval in job.state.run.approvals.items() if job.is_here(domain)}
            for domain, approval in own.items():
                if caller.domain in (None, domain) and approval is not Approval.APPROVED and not job.finished:
                    await self._links.site(domain).call(calls.RecordApproval(job.id, job.state.run.number))

        def command(now: float) -> tuple[Job, list[asyncio.Task[None]]]:
            job = ledger.find(call.name, caller.domain)
            if reopening := call.verb is Verb.RESTART and job.finished:
                ledger.store.require_room()
                for domain in filter(self._domains.was_removed, filter(job.is_here, job.spec.domains)):
                    raise HanseError(Problem.CONFLICT, f"the job cannot run again: its domain {domain} was removed")
            ledger.apply(Commanded(job, call.verb, caller.domain, call.note), now)
            return job, self.offer(job) if reopening else []

        job, deliveries = await self._loop.change(command)
        if deliveries:
            await asyncio.wait(deliveries, timeout=_REVIEW_SECONDS)
        if job.state.span:
            await self._peers.echo(job)
        if deliveries or job.state.span:
            job = ledger.job(job.id) or job
        return self._view(job, caller)

    def get(self, caller: Caller, call: calls.GetJob) -> JobDetail:
        return self._detail(self._ledger.find(call.name, caller.domain), caller)

    def explain(self, caller: Caller, call: calls.ExplainJob) -> Why:
        job = self._ledger.find(call.name, caller.domain, deleted=True)
        return explain(self._ledger.world, job, caller.domain, time.time())

    def list(self, caller: Caller, call: calls.ListJobs) -> JobPage:
        if call.limit < 1 or not 0 <= (call.before or 0) < 2**63:
            raise invalid("`limit` must be at least 1, and `before` must come from an earlier page")
        limit = min(call.limit, _LONGEST_PAGE)
        jobs = self._ledger.store.page(caller.domain, limit + 1, call.before, call.namespace, call.phase, call.search)
        views = tuple(self._view(job, caller) for job in jobs[:limit])
        return JobPage(views, jobs[limit - 1].state.number if jobs[limit:] else None)

    async def wait(self, caller: Caller, call: calls.WaitForJob) -> JobView:
        # A job with a short time to live may be collected before its submitter asks.
        job = self._ledger.find(call.name, caller.domain, deleted=True)
        if not job.finished and call.timeout > 0:
            await self._loop.finish_of(job.id, min(call.timeout, _LONGEST_POLL))
            job = self._ledger.job(job.id) or job
        return self._view(job, caller)

    async def watch(self, caller: Caller, call: calls.WatchJobs) -> Changes:
        cursor, until = call.cursor, time.monotonic() + min(call.timeout, _LONGEST_POLL)
        while True:
            page = self._ledger.feed.read(cursor, caller.domain)
            cursor, left = page.cursor, until - time.monotonic()
            if page.changes or not (page.more or left > 0):
                changes = (Change(job.state.revision, type, self._detail(job, caller)) for type, job in page.changes)
                return Changes(tuple(changes), cursor, page.more)
            if not page.more:
                await self._loop.next_change(left)


def _unseen_by(job: Job, domain: str) -> bool:
    return job.is_here(domain) and job.state.run.approvals.get(domain) is Approval.UNDELIVERED


def _with_tables_checked(spec: JobSpec, domain: str, verdict: Verdict) -> Verdict:
    try:
        intake.assign_inputs(spec, {domain: verdict.tables})
    except HanseError as error:
        missing = Reason(Code.TABLE, error.message, domain, "add the table, then restart the job")
        return replace(verdict, refusal=verdict.refusal or missing)
    return verdict
