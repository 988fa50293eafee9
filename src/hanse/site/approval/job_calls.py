"""The calls of a domain's own people that bind the site. It notes each before the hub hears of it."""

from contextlib import suppress

from msgspec.structs import replace

from hanse.model import calls
from hanse.model.approvals import Terms
from hanse.model.apps import App
from hanse.model.calls import Applied, Caller, JobDetail, Verb
from hanse.model.checks import check_definition
from hanse.model.definitions import Schedule, Template
from hanse.model.errors import HanseError, Problem, forbidden
from hanse.model.names import split
from hanse.model.people import Role
from hanse.model.record import digest
from hanse.model.views import FINAL, Approval, JobView, Phase
from hanse.site.approval.approvals import Approvals
from hanse.site.approval.runs import KnownRun, changed
from hanse.site.approval.terms import terms_digest, terms_of
from hanse.site.tables.catalogue import Catalogue
from hanse.site.uplink import Hub

_ENDINGS = {Verb.REJECT: "rejected", Verb.STOP: "stopped", Verb.CANCEL: "cancelled", Verb.DELETE: "deleted"}


class JobCalls:
    def __init__(self, approvals: Approvals, catalogue: Catalogue, hub: Hub) -> None:
        self._domain = approvals.domain
        self._approvals = approvals
        self._submissions = approvals.submissions
        self._runs = approvals.runs
        self._catalogue = catalogue
        self._hub = hub

    async def submit(self, call: calls.SubmitJob, caller: Caller) -> Applied:
        if self._approvals.trusts_hub:
            return await self._hub.call(call)
        submission = self._submissions.add(call.spec, call.generate_name, caller.person)
        try:
            applied = await self._hub.call(call)
        except HanseError as error:
            if error.problem is not Problem.UNAVAILABLE:
                self._submissions.drop(submission)
            raise
        if applied.outcome != "created":
            self._submissions.drop(submission)
        elif self._submissions.is_open(submission):  # the hub shows a site no job that is its own command
            with suppress(HanseError):  # it is learnt, or refused, when it is to start
                job = await self._hub.call(calls.GetJob(applied.name))
                await self._approvals.learn(job.spec, job.view.id, 1, self._domain)
                self._submissions.drop(submission)
        return applied

    async def act(self, call: calls.ActOnJob, caller: Caller) -> JobView:
        if call.verb is Verb.APPROVE:
            await self._approve(call, caller)
        elif call.verb is Verb.RESTART:
            return await self._restart(call, caller)
        view = await self._hub.call(call)
        run = self._runs.get(view.id) if call.verb in _ENDINGS else None
        if run and run.number == view.run and not run.closed:
            self._runs.put(replace(run, closed=_ENDINGS[call.verb]))
        return view

    async def _approve(self, call: calls.ActOnJob, caller: Caller) -> None:
        job = await self._named(call.name)
        if call.digest and call.digest != terms_digest(job):
            message = f'job "{call.name}" is not the job or the run that you reviewed; review it again'
            raise HanseError(Problem.CONFLICT, message)
        if job.view.phase in FINAL:
            return
        if self._approvals.trusts_hub and job.view.approvals.get(self._domain) is Approval.APPROVED:
            return
        run = await self._approvals.learn(job.spec, job.view.id, job.view.run, job.opened_by or job.spec.initiator)
        self._approvals.approve(run, caller.person)

    async def _restart(self, call: calls.ActOnJob, caller: Caller) -> JobView:
        """Whoever opens a run approves it for their domain."""
        job = await self._named(call.name)
        if job.view.phase not in FINAL and caller.role is not Role.ADMIN and job.spec.initiator != self._domain:
            # It could fail before the hub hears this, and the restart would then be an approval.
            return await self._hub.call(replace(call, verb=Verb.RESUME))
        if job.spec.initiator != self._domain:
            caller.require(Role.ADMIN, "restarting another domain's job")
        if job.view.phase is not Phase.FAILED or self._approvals.trusts_hub:
            return await self._hub.call(call)
        before = self._runs.get(job.view.id)
        opened = await self._approvals.learn(job.spec, job.view.id, job.view.run + 1, self._domain, caller.person)
        try:
            return await self._hub.call(call)
        except HanseError as error:
            # CONFLICT means that a twin of this call has opened the run.
            if error.problem not in (Problem.UNAVAILABLE, Problem.CONFLICT) and self._runs.get(job.view.id) == opened:
                self._runs.restore(job.view.id, before)
            raise

    async def terms(self, name: str) -> Terms:
        job = await self._named(name)
        return terms_of(job, self._known(job), self._catalogue)

    async def _named(self, name: str) -> JobDetail:
        """Or the hub could have a person approve one job by asking about another."""
        job, (namespace, short) = await self._hub.call(calls.GetJob(name)), split(name)
        spec = job.spec
        if spec.namespace != namespace or short not in (spec.name, spec.service and spec.service.name):
            raise forbidden(f'the hub answered for job "{name[:130]}" with another job')
        return job

    def _known(self, job: JobDetail) -> KnownRun | None:
        run = self._runs.get(job.view.id)
        if run and run.digest != digest(job.spec):
            raise changed(self._domain)
        return run if run and run.number == job.view.run else None

    async def define(self, call: calls.Define, caller: Caller) -> Applied:
        definition, rules = call.definition, self._approvals.rules
        if not isinstance(definition, App | Schedule | Template):
            return await self._hub.call(call)
        check_definition(definition)
        version = rules.allow(definition) if isinstance(definition, App) else None
        before = () if isinstance(definition, App) else self._submissions.applied(definition, caller.person)
        try:
            return await self._hub.call(call)
        except HanseError as error:
            if error.problem is not Problem.UNAVAILABLE:
                if not isinstance(definition, App):
                    self._submissions.restore(definition, before)
                elif version:
                    rules.disallow(version=version)
            raise

    async def undefine(self, call: calls.Undefine) -> None:
        if call.kind == "app":
            self._approvals.rules.disallow(name=call.name)
        elif call.kind in ("schedule", "template"):
            self._submissions.deleted(call.kind, *split(call.name))
        await self._hub.call(call)
