"""Whether a run may go ahead here: who opened it, who or what approved it, and that it is still the same."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from hanse.model.approvals import SignedRun
from hanse.model.audit import HUB
from hanse.model.calls import GetJob, JobDetail, ReviewJob, Verdict
from hanse.model.errors import HanseError, Problem, forbidden
from hanse.model.jobs import JobSpec, Task
from hanse.model.names import qualified
from hanse.model.orders import Work
from hanse.model.reasons import Code, Reason
from hanse.model.record import digest
from hanse.model.views import Approval
from hanse.site.approval import inputs
from hanse.site.approval.grants import Grants
from hanse.site.approval.runs import GRANTS, POLICY, KnownRun, Runs, changed
from hanse.site.approval.signatures import Asked, Signatures
from hanse.site.approval.submissions import Submissions
from hanse.site.audit.log import Audit
from hanse.site.policy.file import PolicyFile
from hanse.site.policy.rules import Rules
from hanse.site.tables.catalogue import Catalogue
from hanse.site.uplink import Hub
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore


class Approvals:
    """A site that trusts its hub remembers only the runs that a person or a grant has approved."""

    def __init__(
        self,
        store: SiteStore,
        policy: PolicyFile,
        audit: Audit,
        catalogue: Catalogue,
        grants: Grants,
        signatures: Signatures,
        hub: Hub,
    ) -> None:
        self.domain = catalogue.domain
        self.rules = Rules(self.domain, policy, store)
        self.submissions = Submissions(store)
        self.runs = Runs(self.domain, store)
        self._file = policy
        self._audit = audit
        self._catalogue = catalogue
        self._grants = grants
        self._signatures = signatures
        self._hub = hub
        self._by_operator: Shelf[float] = store.shelf("approvals", float)
        signatures.serve(self._vouch, self._hear)

    @property
    def trusts_hub(self) -> bool:
        return self._file.current.trusts_hub

    @contextmanager
    def _refusals_audited(self, action: str, subject: str) -> Iterator[None]:
        try:
            yield
        except HanseError as error:
            if error.problem is not Problem.UNAVAILABLE:
                self._audit.record(HUB, action, subject, error.message, refused=True)
            raise

    # What the hub and the agents ask

    async def review(self, call: ReviewJob) -> Verdict:
        """The hub asks before it stores a job and, if that verdict is `deferred`, again with the job's id."""
        spec = call.spec
        named = self._named_inputs(spec)
        tables = tuple(sorted(filter(self._catalogue.has, named)))
        highest, code = self._file.current.highest_priority, Code.NOT_ALLOWED
        try:
            with self._refusals_audited("run.review", spec.full_name):
                approved = not self._needing_more(spec, call.opened_by) or call.opened_by == self.domain
                code = Code.OUTPUT
                await self._review_outputs(spec, tables)
                code = Code.NOT_ALLOWED
                # Signatures and grants are bound to a run, so they take a stored job and a record of it.
                needs_record = not self.trusts_hub or (not approved and self._grants.any_on(named))
                if call.job_id:
                    if needs_record:
                        approved = bool((await self.learn(spec, call.job_id, call.run, call.opened_by)).approved_by)
                    return Verdict(approved, tables, highest_priority=highest)
                await self._foresee(spec)
        except HanseError as error:
            if error.problem is Problem.UNAVAILABLE and code is Code.NOT_ALLOWED:
                raise  # the hub asks again
            return Verdict(False, tables, Reason(code, error.message, self.domain))
        # A partner's rank is capped, and its job held against the rules, as the hub has completed it.
        ranked = spec.priority > 0 or not spec.preemptible
        ruled = spec.initiator != self.domain and (ranked or self._file.current.allow is not None)
        deferred = needs_record or ruled
        return Verdict(approved and not deferred, tables, deferred=deferred)

    def _named_inputs(self, spec: JobSpec) -> set[str]:
        """Those that may lie here, and of which the initiator may learn whether they do."""
        return {
            table.name
            for task in inputs.tasks_at(self.domain, spec)
            for table in task.inputs
            if self.domain in (table.domains or task.domains)
            and self.rules.may_know_of(task, table.name, spec.initiator)
        }

    async def _review_outputs(self, spec: JobSpec, tables: tuple[str, ...]) -> None:
        for task in inputs.tasks_at(self.domain, spec):
            read = [table.name for table in task.inputs if table.name in tables]
            await self._catalogue.review_outputs(read, [o for o in task.outputs if o.domain == self.domain])

    async def _foresee(self, spec: JobSpec) -> None:
        """Refuses, before the hub stores it, a job that `learn` would refuse."""
        if self.trusts_hub:
            return
        if spec.initiator == self.domain and self.submissions.find(spec) is None:
            raise self._not_ours()
        for domain in spec.domains:
            if domain != self.domain:
                await self._signatures.require_known(domain)

    def approve_for_operator(self, job_id: str, number: int) -> None:
        with self._refusals_audited("run.approve", job_id):
            if not self.trusts_hub:
                raise forbidden(f"the policy of {self.domain} does not let the hub's operator approve for it")
        self._by_operator.put(f"{job_id}/{number}", time.time())
        if (run := self.runs.get(job_id)) and run.number == number:
            self.approve(run, HUB)
        else:
            self._audit.record(HUB, "run.approve", job_id, f"run {number}")

    async def admit(self, work: Work) -> None:
        """Before each attempt, on each of the domain's nodes."""
        name, task = qualified(work.namespace, work.job), work.task
        tables = inputs.read(self.domain, task)
        with self._refusals_audited("run.start", name):
            run = self.runs.get(work.job_id)
            if (run is None or run.number < work.run) and self._is_free(work, tables):
                run = None
            else:
                if run is None or run.number < work.run:
                    run = await self.learn(
                        (await self._job(name, work.job_id)).spec, work.job_id, work.run, work.opened_by
                    )
                self._admit_known(run, work, tables)
        apps = sorted({p.app.name if p.app else "a command" for p in task.parties if p.domain == self.domain})
        detail = f"run {work.run}, attempt {work.attempt}: task {task.name} runs {', '.join(apps)}"
        detail += f" on {', '.join(tables)}" * bool(tables) + f" for {work.initiator}"
        who = run.approved_by if run else POLICY
        self._audit.record(who, "run.start", name, detail, durable=False)

    def _is_free(self, work: Work, tables: list[str]) -> bool:
        """Whether it may start without a record of its run.

        Only the whole job shows which inputs are its own earlier results, so rules need the whole job.
        """
        if not self.trusts_hub or (self._file.current.allow is not None and work.initiator != self.domain):
            return False
        agreed = self.rules.check(work.task, work.initiator, work.opened_by, tables)
        return agreed or work.opened_by == self.domain or self._operator_approved(work.job_id, work.run)

    def _operator_approved(self, job_id: str, number: int) -> bool:
        return self.trusts_hub and self._by_operator.get(f"{job_id}/{number}") is not None

    def _admit_known(self, run: KnownRun, work: Work, tables: list[str]) -> None:
        made = run.made.get(work.task.name, ())
        agreed = self.rules.check(work.task, work.initiator, work.opened_by, [t for t in tables if t not in made])
        self.runs.check(run, work)
        if run.approved_by == POLICY and not agreed:
            raise forbidden(f"the policy of {self.domain} no longer approves this run; restart the job")
        self._grants.require_standing(run.grants)
        for table in made:
            if self._catalogue.has(table) and self._catalogue.get(table).written_in != work.job_id:
                raise forbidden(f'table "{table}" at {self.domain} is not the one that this job wrote')
        if run.domains != (self.domain,):
            self.runs.count(run, work, self._file.current.spare_starts)

    # Runs

    async def _job(self, name: str, job_id: str) -> JobDetail:
        job = await self._hub.call(GetJob(name))
        if job.view.id != job_id:
            raise changed(self.domain)
        return job

    async def learn(self, spec: JobSpec, job_id: str, number: int, opened_by: str, person: str = "") -> KnownRun:
        """Checks a run and remembers it. `person` is the one at this domain who is restarting the job."""
        fingerprint = digest(spec)
        if (old := self._earlier(job_id, number, fingerprint)) and old.number == number:
            return old
        self._needing_more(spec, opened_by)
        if not {opened_by, self.domain} <= set(spec.domains) or (number == 1 and opened_by != spec.initiator):
            raise forbidden(f"{opened_by[:63]} cannot have opened this run of the job")
        signatures, asked = {}, Asked(spec.full_name, job_id, number)
        if not self.trusts_hub:
            if old is None and spec.initiator not in (self.domain, opened_by):
                await self._signatures.fetch(spec.initiator, replace(asked, run=1), fingerprint, lapsed=True)
            if opened_by != self.domain:
                signatures[opened_by] = await self._signatures.fetch(opened_by, asked, fingerprint)
        # Nothing is awaited from here on, so of two that learn one run at once, the second finds the first's record.
        if (old := self._earlier(job_id, number, fingerprint)) and old.number == number:
            return old
        submission = None
        if old is None and spec.initiator == self.domain:
            submission = self.submissions.find(spec)
            author = self.submissions.person(submission) if submission else self.submissions.claim_turn(spec)
            if not (author or self.trusts_hub):
                raise self._not_ours()
            person = person or (author if author and number == 1 else "")
        if opened_by == self.domain and not person and not self.trusts_hub:
            raise forbidden(f"nobody at {self.domain} has restarted this job")
        own = inputs.tasks_at(self.domain, spec)
        run = KnownRun(
            job_id=job_id,
            job=spec.full_name,
            number=number,
            digest=fingerprint,
            tasks={task.name: digest(task) for task in own},
            domains=spec.domains,
            opened_by=opened_by,
            expires_at=min([self._expiry(), *(signed.expires_at for signed in signatures.values())]),
            signatures=signatures,
            made={task.name: made for task in own if (made := inputs.made(self.domain, spec, task))},
        )
        run = self._decide(run, spec, person)
        if submission:
            self.submissions.drop(submission)
        self.runs.sweep()
        return run

    def _earlier(self, job_id: str, number: int, fingerprint: str) -> KnownRun | None:
        old = self.runs.get(job_id)
        if old and old.digest != fingerprint:
            raise changed(self.domain)
        if old and old.number > number:
            raise forbidden(f"run {number} of the job is over: {self.domain} has seen run {old.number}")
        return old

    def _decide(self, run: KnownRun, spec: JobSpec, person: str) -> KnownRun:
        for signed in run.signatures.values():
            self._audit_signature(run, signed)
        if run.opened_by == self.domain or self._operator_approved(run.job_id, run.number):
            return self.approve(run, person or HUB)
        if not (waiting := self._needing_more(spec, run.opened_by)):
            return self.approve(run, POLICY)
        if uses := self._granted(spec, waiting):
            self._grants.spend(uses, spec, run.job_id, run.number)
            return self.approve(replace(run, grants=tuple(uses)), GRANTS)
        return self.runs.put(run)

    def approve(self, run: KnownRun, who: str) -> KnownRun:
        if run.approved_by or run.closed:
            return run
        expires_at = min([self._expiry(), *(signed.expires_at for signed in run.signatures.values())])
        signed = self._signatures.sign(run.job_id, run.number, run.digest, expires_at)
        signatures = run.signatures | {self.domain: signed}
        run = self.runs.put(replace(run, approved_by=who, expires_at=expires_at, signatures=signatures))
        detail = _described(signed) + f", by grants {', '.join(run.grants)}" * bool(run.grants)
        self._audit.record(who, "run.approve", run.job, detail, durable=len(run.domains) > 1)
        if run.opened_by != self.domain:  # the others fetch the opener's
            self._signatures.tell(signed, run.domains)
        return run

    def _expiry(self) -> int:
        return int(time.time() + self._file.current.approval_days * 86_400)

    def _not_ours(self) -> HanseError:
        rule = "its policy does not let the hub's operator act for it"
        return forbidden(f"nobody at {self.domain} has submitted this job as it stands, and {rule}")

    # What the policy and the grants say

    def _needing_more(self, spec: JobSpec, opened_by: str) -> list[Task]:
        """The tasks that need a grant or a person. Raises if one is not allowed at all."""
        if not (own := inputs.tasks_at(self.domain, spec)):
            return [] if self._file.current.approves else list(spec.tasks)
        return [
            task
            for task in own
            if not self.rules.check(task, spec.initiator, opened_by, inputs.given(self.domain, spec, task))
        ]

    def _granted(self, spec: JobSpec, tasks: list[Task]) -> dict[str, Task]:
        """Every other party of the job may come to see what is made from a table, so each needs a grant on it."""
        uses: dict[str, Task] = {}
        readers = [domain for domain in spec.domains if domain != self.domain]
        for task in tasks:
            if not inputs.read(self.domain, task):
                return {}
            # Earlier results are as secret as the tables that they came from.
            sources = inputs.origins(self.domain, spec, task)
            apps = self.rules.app_names(task, spec.initiator)
            for table in sorted(sources):
                if (names := self._grants.covering(spec, task, apps, table, readers)) is None:
                    return {}
                uses = dict.fromkeys(names, task) | uses
            if not sources:
                return {}
        return uses

    # What partners ask

    async def _vouch(self, asker: str, asked: Asked) -> SignedRun:
        """This domain's signature, for another party of a run that it has opened or approved."""
        run = self.runs.get(asked.job_id)
        if run is None or run.number < asked.run:
            job = await self._job_of(asker, asked)
            opened = (asked.run, job.spec.initiator) == (1, self.domain)
            if self.trusts_hub:
                if opened or (job.view.run, job.view.approvals.get(self.domain)) == (asked.run, Approval.APPROVED):
                    return self._signatures.sign(asked.job_id, asked.run, digest(job.spec), self._expiry())
            elif opened:
                run = await self.learn(job.spec, asked.job_id, 1, self.domain)
        if run and asker in run.domains:
            if run.number == asked.run and not run.closed and self.domain in run.signatures:
                return run.signatures[self.domain]
            if (asked.run, run.domains[0]) == (1, self.domain):
                return self._signatures.sign(run.job_id, 1, run.digest, 0)  # it made the job, and that run is over
        raise forbidden(f"{self.domain} has not signed run {asked.run} of this job")

    async def _job_of(self, asker: str, asked: Asked) -> JobDetail:
        """The same refusal whether or not a job of that name exists."""
        try:
            if asker in (job := await self._job(asked.job, asked.job_id)).spec.domains:
                return job
        except HanseError as error:
            if error.problem is Problem.UNAVAILABLE:
                raise
        raise forbidden(f"{self.domain} has not signed run {asked.run} of this job")

    async def _hear(self, signer: str, signed: SignedRun) -> bool:
        """False if the hub has yet to show this site the run."""
        run = self.runs.get(signed.job_id)
        if run is None or run.number < signed.run or signer not in run.domains:
            return self.trusts_hub
        with self._refusals_audited("run.signed", run.job):
            if run.number == signed.run and signer not in run.signatures:
                self._signatures.check(signed, signer, run.job_id, run.number, run.digest)
                self._audit_signature(self.runs.put(replace(run, signatures=run.signatures | {signer: signed})), signed)
        return True

    def _audit_signature(self, run: KnownRun, signed: SignedRun) -> None:
        self._audit.record(f"site:{signed.domain}", "run.signed", run.job, _described(signed), durable=False)


def _described(signed: SignedRun) -> str:
    facts = f"spec {signed.digest}, expires {signed.expires_at}, signature {signed.signature}"
    return f"run {signed.run} of {signed.job_id}, {facts}"
