"""A hub keeps to what it owns, whatever a peer's letters say."""

from copy import deepcopy

import pytest
from msgspec.structs import replace

from hanse.core.events import Reviewed
from hanse.core.peering import spanning
from hanse.core.peering.letters import Gone, Share
from hanse.core.state import Ended, Run, Stage, Wish
from hanse.core.waits import phase_of
from hanse.hub import intake
from hanse.hub.peering import drafts, inbox, outbox
from hanse.model import orders
from hanse.model.apps import OPERATOR, App, AppRef, Program, Role
from hanse.model.calls import Verb, Verdict
from hanse.model.errors import HanseError
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval, Phase
from hanse.store.hub import HubStore
from tests.faults.peering import HOME, HUBS, TIMING, Peering


@pytest.fixture(scope="module")
def stores():
    yield (stores := [HubStore(None) for _ in HUBS])
    for store in stores:
        store.close()


@pytest.fixture
def world(stores):
    world = Peering(0, stores)
    for hub in world.hubs.values():
        for agent in hub.agents.values():
            agent.flaky = False
    return world


def pass_letters(world):
    """The agents hear nothing meanwhile."""
    while sum(world.move(*way) for way in list(world.flights)):
        pass


def submit(world, id, leader="alice", domains=("alice", "bob"), cpu=1000, approving=None):
    parties = tuple(Party(domain, app=AppRef("app"), resources={"cpu": cpu}) for domain in domains)
    spec = JobSpec(f"job-{id}", leader, (Task("t", parties),))
    approvals = {domain: Approval.APPROVED if domain == leader else Approval.UNDELIVERED for domain in spec.domains}
    world.hubs[leader].ledger.submit(id, spec, approvals, "", world.now)
    world.truth.consents.update((id, 1, domain) for domain in spec.domains)
    pass_letters(world)
    for domain in domains:
        if domain != leader:
            world.hubs[domain].apply(Reviewed(id, 1, domain, Verdict(approving is None or domain in approving)))
    pass_letters(world)
    return world.hubs[leader].ledger.job(id)


def letter(world, writer, reader, id):
    ledger = world.hubs[writer].ledger
    return deepcopy(spanning.letter_for(ledger.world, ledger.job(id), reader))


def deliver(world, writer, reader, letter):
    """Returns the replies, and the orders that followed."""
    ledger = world.hubs[reader].ledger
    replies = inbox.receive(
        ledger, writer, outbox.decode(outbox.encode([letter])), lambda spec: None, world.now
    ).replies
    return replies, [type(order) for _, order in ledger.commit(world.now).orders]


def used(world, hub):
    return sum(queue.used["cpu"] for queue in world.hubs[hub].ledger.world.scheduler.queue_views(None))


def launching(news):
    attempt = news.state.tasks[0].attempt
    attempt.stage, attempt.awaited = Stage.LAUNCHING, []
    for replica in attempt.replicas.values():
        replica.launched = True
    return attempt


def test_a_leader_cannot_start_what_was_not_approved_or_reserved(world):
    submit(world, "a1"), submit(world, "a2", approving=())
    forged = replace(letter(world, "alice", "bob", "a1"), job_id="a2")
    launching(forged)
    assert orders.Launch not in deliver(world, "alice", "bob", forged)[1]
    assert world.hubs["bob"].ledger.job("a2").state.run.approvals["bob"] is Approval.PENDING
    assert used(world, "bob") == 1


def test_a_leader_cannot_run_two_replicas_in_one_seat(world):
    submit(world, "a1")
    attempt = launching(news := letter(world, "alice", "bob", "a1"))
    assert deliver(world, "alice", "bob", news)[1] == [orders.Launch]
    attempt.replicas[9] = replace(attempt.replicas[2], serial=9)
    assert deliver(world, "alice", "bob", news)[1] == []


def test_a_leader_cannot_reopen_a_run_in_another_domains_name_or_change_one_that_has_finished(world):
    job = submit(world, "a1", approving=())
    world.hubs["alice"].command(job, Verb.STOP, "alice")
    pass_letters(world)
    for run in (
        Run(2, "bob", world.now, dict.fromkeys(("alice", "bob"), Approval.APPROVED)),
        replace(job.state.run, outcome=Ended(world.now, Phase.CANCELLED, Reason(Code.CANCELLED, "never mind"))),
    ):
        news = letter(world, "alice", "bob", "a1")
        news.state.run = run
        assert isinstance(deliver(world, "alice", "bob", news)[0][0], Gone)
        assert phase_of(world.hubs["bob"].ledger.job("a1")) is Phase.FAILED


@pytest.mark.parametrize(
    "spoil",
    [
        lambda state: state.tasks.clear(),
        lambda state: state.tasks[0].tallies.pop(),
        lambda state: setattr(state, "created_at", 1e300),
        lambda state: setattr(state.run, "opened_at", 1e12),
        lambda state: setattr(state.tasks[0], "attempt", None),
        lambda state: setattr(state.tasks[0].attempt.replicas[2], "index", 7),
    ],
)
def test_a_state_that_does_not_fit_ends_the_copy_and_frees_its_room(world, spoil):
    submit(world, "a1")
    spoil((news := letter(world, "alice", "bob", "a1")).state)
    assert "does not fit" in deliver(world, "alice", "bob", news)[0][0].reason.message
    assert (phase_of(world.hubs["bob"].ledger.job("a1")), used(world, "bob")) == (Phase.FAILED, 0)


def test_a_peer_touches_only_its_own_side_of_the_jobs_that_it_shares(world):
    job = submit(world, "a1", domains=("alice", "bob", "carol"), approving=("bob",))
    other = submit(world, "a2", approving=())
    stop = Wish(1, 1, Verb.STOP, "carol")
    deliver(world, "bob", "alice", Share("a1", 1, {"carol": Approval.APPROVED}, wishes=(stop,)))
    replies = [deliver(world, "carol", "alice", Share(id, 1, wishes=(stop,)))[0] for id in ("a2", "ffff")]
    assert replies[0][0].reason == replies[1][0].reason  # whether or not there is such a job
    deliver(world, "carol", "bob", Gone("a1", 0, Reason(Code.DELETED, "gone")))
    assert {phase_of(each) for each in (job, other, world.hubs["bob"].ledger.job("a1"))} == {Phase.AWAITING_APPROVAL}
    assert job.state.run.approvals["carol"] is Approval.PENDING


def test_a_task_does_not_escape_its_checks_by_naming_a_template(world):
    job = submit(world, "a1")
    spec = replace(job.spec, name="other", tasks=(replace(job.spec.tasks[0], template="any", retries=-1),))
    news = replace(letter(world, "alice", "bob", "a1"), job_id="a2", spec=spec)
    assert "names the template" in deliver(world, "alice", "bob", news)[0][0].reason.message


def test_jobs_that_cross_at_hubs_whose_domains_interleave_do_not_wait_for_each_other(world):
    """Bob's hub has bob and dan, and carol's name lies between those."""
    domains = {"c1": ("carol", "dan"), "b1": ("dan", "carol"), "b2": ("bob", "carol"), "c2": ("carol", "bob", "dan")}
    for id, (first, *others) in domains.items():
        parties = tuple(Party(domain, app=AppRef("app"), resources={"cpu": 4000}) for domain in (first, *others))
        approvals = {first: Approval.APPROVED} | dict.fromkeys(others, Approval.UNDELIVERED)
        spec = JobSpec(f"job-{id}", first, (Task("t", parties),))
        world.hubs[HOME[first]].ledger.submit(id, spec, approvals, "", world.now)
    pass_letters(world)
    for id, (_, *others) in domains.items():
        for domain in others:
            world.hubs[HOME[domain]].apply(Reviewed(id, 1, domain, Verdict(True)))
    for _ in domains:  # no time passes, so no lease helps
        pass_letters(world)
        jobs = (world.hubs[HOME[first]].ledger.job(id) for id, (first, *_) in domains.items())
        (placed,) = (job for job in jobs if job.state.tasks[0].placed)
        world.hubs[HOME[placed.spec.initiator]].command(placed, Verb.CANCEL, placed.spec.initiator)


def test_a_hub_runs_only_the_program_that_it_has_under_that_name(world):
    ledger = world.hubs["bob"].ledger
    ledger.define(App("app", (Role((), Program(("true",))),), OPERATOR), world.now)
    draft = JobSpec("job", "alice", (Task("t", (Party("bob", app=AppRef("app")),)),))
    spec = intake.complete(draft, "a1", ledger.registry, ("alice", "bob"))
    drafts.vet(spec, ledger.registry, ("bob",))
    party = spec.tasks[0].parties[0]
    for changed in (replace(party, program=Program(("false",))), replace(party, app=None), replace(party, replicas=9)):
        with pytest.raises(HanseError):
            drafts.vet(replace(spec, tasks=(Task("t", (changed,)),)), ledger.registry, ("bob",))


def test_room_that_waits_for_a_full_hub_is_given_back_and_the_job_starts_when_that_hub_has_room(world):
    filler = submit(world, "b1", "bob", ("bob",), cpu=4000)
    job = submit(world, "a1", cpu=2000)
    assert used(world, "alice") == 2
    world.now += TIMING.lost_after
    pass_letters(world)
    assert (used(world, "alice"), phase_of(job)) == (0, Phase.QUEUED)
    world.hubs["bob"].command(filler, Verb.CANCEL, "bob")
    world.calm_down()
    assert phase_of(job) is Phase.SUCCEEDED


def test_no_room_is_held_for_a_job_that_can_never_fit_elsewhere(world):
    parties = (Party("bob", resources={"cpu": 1000}), Party("carol", app=AppRef("app"), resources={"cpu": 9000}))
    approvals = {"bob": Approval.APPROVED, "carol": Approval.UNDELIVERED}
    world.hubs["bob"].ledger.submit("b1", JobSpec("huge", "bob", (Task("t", parties),)), approvals, "", world.now)
    pass_letters(world)
    world.hubs["carol"].apply(Reviewed("b1", 1, "carol", Verdict(True)))
    pass_letters(world)
    assert used(world, "bob") == 0
    assert letter(world, "bob", "carol", "b1").waits[0].code is Code.NEVER_FITS
