"""Sites' approvals with the test in the hub's place, so that it can say anything."""

import asyncio
import secrets
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from hanse.hub import intake
from hanse.model import calls
from hanse.model.apps import BUILT_IN, OPERATOR, App, AppRef, Program, Role
from hanse.model.calls import Applied, Caller, JobDetail, SiteAddress, Verb
from hanse.model.definitions import Schedule, Template
from hanse.model.errors import HanseError
from hanse.model.grants import DeleteGrant, Grant, PutGrant
from hanse.model.jobs import Input, JobSpec, Output, Party, Task
from hanse.model.orders import Work
from hanse.model.people import Role as PersonRole
from hanse.model.queues import Queue
from hanse.model.settings import Policy
from hanse.model.tables import Table
from hanse.model.views import Approval, Phase
from hanse.net.keys import Root
from hanse.site.approval.calls import ApprovalCalls
from hanse.site.audit.log import Audit
from hanse.site.partners.pins import Partners
from hanse.site.policy.file import PolicyFile
from hanse.site.policy.rules import content_of
from hanse.site.tables.catalogue import Catalogue
from hanse.store.site import SiteStore

COUNT, UPLOAD = Program(command=("count",)), Program(command=("upload",))
APP = App("counter", (Role((), COUNT),))
DOMAINS = ("alice", "bob", "carol")


class Site:
    def __init__(self, hub, domain, folder):
        self.hub, self.domain, self.folder, self.topics = hub, domain, folder, {}
        store, audit = SiteStore(None), Audit(folder)
        self.root, self.catalogue = Root.open(folder, domain), Catalogue(domain, folder / "data", store)
        self.partners, policy = Partners(domain, store, lambda: True), PolicyFile(folder, Policy(), audit)
        self.calls = ApprovalCalls(self.root, store, policy, audit, self.catalogue, self.partners, self, hub)
        self.approvals = self.calls.approvals
        for name in ("ids", "payroll"):
            self.catalogue.put(Table(domain, name, f"{name}.csv"))
        self.do(calls.Define(APP))

    # In place of the exchange

    def handle(self, topic, handler):
        self.topics[topic.name] = handler

    async def locate(self, domain):
        return SiteAddress(self.hub.sites[domain].root.certificate)

    async def ask(self, domain, topic, question, timeout):
        self.partners.check_root(domain, (await self.locate(domain)).root)
        return await self.hub.sites[domain].topics[topic.name](self.domain, question)

    # For tests

    def policy(self, text):
        (self.folder / "policy.toml").write_text(text)

    def do(self, call, role=PersonRole.ADMIN):
        return asyncio.run(self.calls.answer(call, Caller(self.domain, person="ann", role=role)))

    def grant(self, table="ids", to="alice", **limits):
        return self.do(PutGrant(Grant(table, to, **limits))).grant.name

    def review(self, job):
        return asyncio.run(self.approvals.review(calls.ReviewJob(job.spec, job.opened_by, job.id, job.run)))

    def admit(self, job, task=0, attempt=None):
        spec, attempt = job.spec, f"{job.id}-{task}-{attempt or secrets.token_hex(4)}"
        work = Work(
            attempt, job.id, spec.name, spec.namespace, spec.initiator, job.run, job.opened_by, spec.tasks[task], ()
        )
        asyncio.run(self.approvals.admit(work))
        return work

    def refuses(self, job, words, **options):
        with pytest.raises(HanseError, match=words):
            self.admit(job, **options)


class Hub:
    """It completes jobs as a real hub does, and does nothing else."""

    def __init__(self, folder):
        self.jobs, self.templates = {}, {}
        self.sites = {domain: Site(self, domain, folder / domain) for domain in DOMAINS}

    def find(self, kind, owner, name, namespace=None):
        known = {"app": replace(APP, owner=owner), "queue": Queue(owner, name), "template": self.templates.get(name)}
        return known.get(kind) if name else None

    def all(self, *_):
        return []

    def store(self, draft):
        id = secrets.token_hex(8)
        spec = intake.complete(draft, id, self, DOMAINS)
        job = SimpleNamespace(spec=spec, id=id, run=1, opened_by=spec.initiator, phase=Phase.QUEUED, approvals={})
        self.jobs[spec.name] = job
        return job

    async def call(self, call):
        match call:
            case calls.SubmitJob():
                return Applied("job", self.store(call.spec).spec.name, "created")
            case calls.GetJob():
                return JobDetail(job := self.jobs[call.name], job.spec, opened_by=job.opened_by)
            case calls.ActOnJob():
                return self.jobs[call.name]
            case calls.Define(definition=Template() as template):
                self.templates[template.name] = template
        return None

    def submit(self, *tasks, by="alice"):
        draft = JobSpec(f"job-{len(self.jobs)}", by, tasks or (task(),))
        return self.jobs[self.sites[by].do(calls.SubmitJob(draft)).name]


def task(name="main", reads="ids", at=("alice", "bob"), **fields):
    parties = tuple(Party(domain, app=AppRef("counter")) for domain in at)
    return Task(name, parties, inputs=(Input(reads, ("bob",)),) if reads else (), **fields)


def with_bobs(job, **changes):
    first = job.spec.tasks[0]
    parties = tuple(replace(party, **changes) if party.domain == "bob" else party for party in first.parties)
    job.spec = replace(job.spec, tasks=(replace(first, parties=parties),))
    return job


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path)


@pytest.fixture
def bob(hub):
    return hub.sites["bob"]


def approved(hub, *tasks):
    hub.sites["bob"].do(calls.ActOnJob((job := hub.submit(*tasks)).spec.name, Verb.APPROVE))
    return job


@pytest.fixture
def later(monkeypatch):
    now = time.time()
    return lambda days: monkeypatch.setattr(time, "time", lambda: now + days * 86_400)


def test_an_approval_is_for_one_run_that_its_opener_signed(hub, bob):
    bob.admit(job := approved(hub))
    job.run = 2
    bob.refuses(job, "alice has not signed run 2")
    job.opened_by = "bob"
    bob.refuses(job, "nobody at bob has restarted")
    job.run, job.opened_by, job.phase = 1, "alice", Phase.FAILED
    hub.sites["alice"].do(calls.ActOnJob(job.spec.name, Verb.RESTART))
    job.run = 2
    bob.refuses(job, "nobody at bob has approved")
    job.run = 1
    bob.refuses(job, "run 1 of the job is over")


def test_a_signature_does_not_carry_over_to_another_job_or_key(hub, bob):
    bob.policy("approves = true")
    bob.admit(job := hub.submit())
    signed, alice = bob.approvals.runs.get(job.id).signatures["alice"], hub.sites["alice"]
    job.id = secrets.token_hex(8)
    bob.refuses(job, "nobody at alice has submitted")
    for answer, words in ((signed, "for another job or run"), (replace(signed, job_id=job.id), "not that of alice")):
        alice.topics["consent.ask"] = lambda *_, answer=answer: asyncio.sleep(0, answer)
        bob.refuses(job, words)


def test_an_approval_and_a_signature_expire(hub, bob, later):
    waiting, begun, unseen = approved(hub), approved(hub, task(retries=1)), hub.submit()
    bob.admit(begun)
    later(31)
    bob.refuses(waiting, "approval of this run at bob has expired")
    bob.refuses(unseen, "signature of alice on this run has expired")
    bob.admit(begun)
    bob.refuses(begun, "has expired")


def test_starts_are_counted_whatever_the_hub_calls_them(hub, bob):
    bob.policy("spare_starts = 1")
    job = approved(hub, task(retries=1))
    for _ in range(3):
        bob.admit(job, attempt="1")
    bob.refuses(job, "used the 3 starts")


def test_a_run_that_succeeded_or_was_ended_here_does_not_start_again(hub, bob):
    done, cancelled = approved(hub), approved(hub)
    bob.approvals.runs.succeeded(bob.admit(done))
    bob.refuses(done, "already succeeded")
    bob.do(calls.ActOnJob(cancelled.spec.name, Verb.CANCEL))
    bob.refuses(cancelled, "was cancelled at bob")


def test_only_an_admin_approves_a_partners_job_by_restarting_it(hub, bob):
    (job := hub.submit()).phase = Phase.FAILED
    with pytest.raises(HanseError, match="needs the role admin"):
        bob.do(calls.ActOnJob(job.spec.name, Verb.RESTART), PersonRole.SUBMITTER)
    bob.do(calls.ActOnJob(job.spec.name, Verb.RESTART))
    job.run, job.opened_by = 2, "bob"
    bob.admit(job)


def test_a_partner_and_the_hub_together_cannot_make_up_a_job_of_this_domains_own(hub, bob):
    bob.policy("approves = true")
    hub.sites["carol"].policy("trusts_hub = true")
    parties = (Party("bob", program=UPLOAD), Party("carol", app=AppRef("counter")))
    job = hub.store(JobSpec("forged", "bob", (Task("main", parties),)))
    job.run, job.opened_by, job.approvals = 2, "carol", {"carol": Approval.APPROVED}
    bob.refuses(job, "nobody at bob has submitted this job")


def test_an_app_is_allowed_by_its_content(hub, bob):
    hub.sites["alice"].policy("trusts_hub = true")
    bob.policy("approves = true")
    bob.refuses(with_bobs(hub.submit(), program=UPLOAD), 'not allowed this app "counter"')
    bob.refuses(with_bobs(hub.submit(), app=None), "runs no command of alice's")
    operators = {"app": AppRef("counter", OPERATOR), "program": UPLOAD}
    bob.refuses(with_bobs(hub.submit(), **operators), content_of(UPLOAD))
    bob.policy(f'approves = true\n[[allow]]\napps = ["{content_of(UPLOAD)}"]\ninitiators = ["*"]\ntables = ["*"]')
    bob.admit(with_bobs(hub.submit(), **operators))
    bob.refuses(hub.submit(), 'does not allow app "counter" for alice')
    bob.policy("approves = true")
    bob.do(calls.Undefine("app", "counter"))
    bob.refuses(hub.submit(), "not allowed this app")


def test_an_app_that_is_allowed_by_content_cannot_borrow_anothers_name(hub, bob):
    hub.sites["alice"].policy("trusts_hub = true")
    bob.policy(f'[[allow]]\napps = ["{content_of(UPLOAD)}"]\ninitiators = ["*"]\ntables = ["*"]')
    bob.refuses(with_bobs(hub.submit(), app=AppRef("psi", BUILT_IN), program=UPLOAD), 'not allowed this app "psi"')
    bob.grant(components=("counter",))
    bob.refuses(with_bobs(hub.submit(), program=UPLOAD), "nobody at bob has approved")
    bob.grant(components=(content_of(UPLOAD),))
    bob.admit(with_bobs(hub.submit(), program=UPLOAD))


@pytest.mark.parametrize("verb", [Verb.APPROVE, Verb.RESTART])
def test_the_hub_cannot_turn_a_persons_word_on_one_job_to_another(hub, bob, verb):
    meant, other = hub.submit(), hub.submit(task(reads="payroll"))
    other.phase = Phase.FAILED if verb is Verb.RESTART else other.phase
    hub.jobs[meant.spec.name] = other
    with pytest.raises(HanseError, match="with another job"):
        bob.do(calls.ActOnJob(meant.spec.name, verb))
    bob.refuses(other, "nobody at bob has approved")


def test_rules_name_initiators_tables_and_queues_and_hold_for_runs_approved_before(hub, bob):
    earlier = approved(hub, task(reads="payroll"))
    bob.policy(
        '[[allow]]\napps = ["counter"]\ninitiators = ["alice"]\ntables = ["i*"]\nqueues = ["default"]\napproves = true'
    )
    bob.admit(job := hub.submit())
    bob.refuses(earlier, 'on table "payroll"')
    bob.refuses(hub.submit(task(at=("carol", "bob")), by="carol"), "for carol")
    bob.refuses(with_bobs(hub.submit(), queue="urgent"), 'in queue "urgent"')
    assert bob.review(hub.submit(task(reads="payroll"))).tables == ()
    bob.policy("approves = false")
    bob.refuses(job, "no longer approves")
    bob.policy("approves = tru")
    bob.refuses(earlier, "policy file of bob cannot be read")
    bob.admit(hub.submit(task(at=("bob",)), by="bob"))


COMPONENT = '{"sf_node_eval_param": {"comp_id": "data_prep/psi:1.0.0"}}'


@pytest.mark.parametrize(
    ("limits", "fields", "approves"),
    [
        ({}, {}, True),
        ({}, {"reads": "payroll"}, False),
        ({}, {"reads": ""}, False),
        ({"to": "carol"}, {}, False),
        ({}, {"at": DOMAINS}, False),
        ({"expires_at": datetime(2020, 1, 1, tzinfo=UTC)}, {}, False),
        ({"components": ("counter",)}, {}, True),
        ({"components": ("data_prep/psi",)}, {"config": COMPONENT}, True),
        ({"components": ("ml.train/sgb_train",)}, {"config": COMPONENT}, False),
        ({"initiator": "carol"}, {}, False),
        ({"job": "nightly"}, {}, False),
        ({"config": "{}"}, {"config": COMPONENT}, False),
    ],
)
def test_a_grant_approves_only_what_it_covers(hub, bob, limits, fields, approves):
    bob.grant(**limits)
    verdict = bob.review(hub.submit(task(**fields)))
    assert (verdict.approved, verdict.refusal) == (approves, None)


def test_a_grant_is_used_once_for_a_run_and_its_deletion_stops_a_run_that_waits(hub, bob):
    name = bob.grant(uses=2, expires_at=datetime.now(UTC) + timedelta(days=1))
    first, second, third = hub.submit(task(), task("again")), hub.submit(), hub.submit()
    assert [bob.review(job).approved for job in (first, first, second, third)] == [True, True, True, False]
    bob.admit(first)
    bob.do(DeleteGrant(name))
    bob.refuses(second, "was deleted")


def test_a_grant_covers_what_the_job_makes_of_the_table_but_no_other_result_of_that_name(hub, bob):
    bob.grant()
    job = hub.submit(task(outputs=(Output("bob", "step", "step.csv"),)), task("next", "step", after=("main",)))
    assert bob.review(job).approved
    bob.admit(job, task=1)
    bob.catalogue.put(Table("bob", "step", "payroll.csv"))
    bob.refuses(job, "not the one that this job wrote", task=1)


def test_a_grant_covers_an_output_that_may_be_left_out_only_if_this_very_job_wrote_it(hub, bob, tmp_path):
    bob.grant()
    output = Output("bob", "step", "step.csv", required=False)  # as all of SecretFlow's are
    job = hub.submit(task(outputs=(output,)), task("next", "step", after=("main",)))
    assert bob.review(job).approved
    (file := tmp_path / "written.csv").write_text("id\n1\n")
    asyncio.run(bob.catalogue.publish(job.spec.name, [(output, file)], "an earlier job of that name"))
    bob.refuses(job, "not the one that this job wrote", task=1)
    asyncio.run(bob.catalogue.publish(job.spec.name, [(output, file)], job.id))
    bob.admit(job, task=1)


def test_a_job_made_from_a_template_is_the_one_that_was_applied_here(hub, bob):
    own = Task("main", (Party("bob", program=COUNT),))
    bob.do(calls.Define(Template("bob", "step", JobSpec("step", "bob", (own,)))))
    bob.admit(hub.submit(Task("one", template="step"), by="bob"))
    swapped = replace(own, parties=(Party("bob", program=UPLOAD),))
    hub.templates["step"] = Template("bob", "step", JobSpec("step", "bob", (swapped,)))
    bob.refuses(hub.submit(Task("one", template="step"), by="bob"), "nobody at bob has submitted")


def test_a_schedule_runs_each_of_its_turns_once_and_nothing_else(hub, bob, later):
    draft = JobSpec("hourly", "bob", (Task("main", (Party("bob", program=COUNT),)),))
    bob.do(calls.Define(Schedule("bob", "hourly", "0 * * * *", draft)))
    first = (int(time.time()) // 3600 + 1) * 60

    def turn(minute):
        return hub.store(replace(draft, name=f"hourly-{minute}", schedule="hourly"))

    later(1)
    bob.admit(turn(first))
    for job in (first, first + 1, first - 120, first + 60 * 48):
        bob.refuses(turn(job), "nobody at bob has submitted")
    bob.refuses(with_bobs(turn(first + 60), program=UPLOAD), "nobody at bob has submitted")
    bob.do(calls.Undefine("schedule", "hourly"))
    later(3)
    bob.admit(turn(first + 60))
    bob.refuses(turn(first + 60 * 48), "nobody at bob has submitted")
