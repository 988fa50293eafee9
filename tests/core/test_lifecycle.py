"""Events go into the core, and what users would read comes out."""

import pytest
from msgspec.structs import replace

from hanse.core.events import Commanded, Linked, Listed, Redefined, Reported, Reviewed, Submitted, Unlinked
from hanse.core.machine import Machine
from hanse.core.views import job_view
from hanse.core.why import explain
from hanse.model import orders
from hanse.model.calls import Verb, Verdict
from hanse.model.errors import HanseError
from hanse.model.jobs import Action, JobSpec, Party, Rule, Task, Trigger
from hanse.model.nodes import Node
from hanse.model.queues import Queue
from hanse.model.reasons import Code, Reason
from hanse.model.views import Approval, Phase
from hanse.site.agents.withheld import Withheld
from hanse.store.site import SiteStore

DOMAINS = ("alice", "bob")


def task(name="main", *domains, replicas=1, **options):
    return Task(name, tuple(Party(domain, replicas=replicas) for domain in domains or ["alice"]), **options)


class Story:
    """One job on two nodes, whose agents prepare and start all at once. Times are seconds since its submission."""

    def __init__(self, *tasks, bob=Approval.APPROVED, **options):
        self.machine, self.now, self.running, self.orders = Machine(), 0, {}, []
        for domain in DOMAINS:
            self.tell(Redefined(Queue(domain, "default")), Linked(Node(domain, "n", {})))
        spec = JobSpec("j", "alice", tasks, **options)
        approvals = {domain: bob if domain == "bob" else Approval.APPROVED for domain in spec.domains}
        self.machine.apply(Submitted("id", 1, spec, approvals), self.clock())
        self.job = self.machine.world.jobs["id"]
        self.tell()

    def clock(self, seconds=None):
        return 1e9 + (self.now if seconds is None else seconds)

    def tell(self, *events, at=None):
        self.now = self.now if at is None else at
        for event in events:
            self.machine.apply(event, self.clock())
        for node, order in self.machine.settle(self.clock()).orders:
            self.orders.append(order)
            if isinstance(order, orders.Prepare):
                self.tell(Reported(node, orders.Prepared(order.work.attempt, ())))
            for start in order.replicas if isinstance(order, orders.Launch) else ():
                started = orders.Started(order.work.attempt, start.serial, self.clock())
                self.running[order.work.task.name, node.partition("/")[0], start.index] = started
                self.tell(Reported(node, started))
        self.machine.check()

    def do(self, verb, at=None, by="alice"):
        self.tell(Commanded(self.job, verb, by), at=at)

    def exits(self, at, error=None, *, task="main", domain="alice", index=0, heard=None, **fields):
        started = self.running[task, domain, index]
        reason = Reason(Code.APP_ERROR, error, domain) if isinstance(error, str) else error
        exit = orders.Exited(started.attempt, started.serial, self.clock(at), started.at, int(bool(error)), reason)
        self.tell(Reported(f"{domain}/n", replace(exit, **fields)), at=max(self.now, at) if heard is None else heard)

    def view(self, viewer=None):
        return job_view(self.machine.world, self.job, viewer, self.clock())

    def why(self, viewer=None):
        return explain(self.machine.world, self.job, viewer, self.clock())

    def lines(self):
        why = self.why()
        return [why.headline, *(reason.message for reason in (why.reason, *why.then) if reason)]


def test_the_task_that_failed_first_is_the_cause_though_it_is_heard_of_last():
    story = Story(task("a"), task("b", "bob"))
    story.exits(6, "no model", task="a", heard=20)
    story.exits(5, "no rows", task="b", domain="bob")
    assert story.lines() == ["j failed in task b at bob after 6 s", "no rows", "task a failed at alice: no model"]


def test_the_task_that_failed_first_is_the_cause_though_its_other_party_is_slow_to_stop():
    story = Story(task("a", *DOMAINS), task("b"), fail_fast=False)
    story.exits(1, "no rows", task="a")
    story.exits(2, "no model", task="b")
    story.exits(11, task="a", domain="bob", stopped=True)
    assert story.view().reason.message == "no rows"


def test_what_followed_from_a_failed_task_reads_as_sentences():
    story = Story(task("a"), task("b"), task("c", after=("a",)), task("d", tolerable=True))
    story.exits(1, "no luck", task="d")
    story.exits(2, "no rows", task="a")
    story.exits(3, task="b", stopped=True)
    assert story.lines()[2:] == [
        "task b was stopped because task a failed",
        "task c was not started because task a failed",
        "task d failed at alice, which is tolerated: no luck",
    ]
    assert story.why().reason.next == "hanse logs j --task a --domain alice"
    story.do(Verb.DELETE)
    assert story.why().reason.next == ""


@pytest.mark.parametrize("verb", [Verb.SUSPEND, Verb.STOP])
def test_a_failure_from_before_a_stop_is_neither_hidden_nor_run_again(verb):
    story = Story(task())
    story.do(verb, at=10)
    story.exits(5, "no rows")
    assert (story.view().phase, story.view().reason.message) == (Phase.FAILED, "no rows")


def test_a_slow_clock_cannot_turn_the_suspension_of_a_joint_task_into_a_failure():
    story = Story(task("main", *DOMAINS))
    story.do(Verb.SUSPEND, at=10)
    assert story.lines()[0] == "j is being suspended after 10 s"
    story.exits(10, stopped=True)
    story.exits(9, "alice hung up", domain="bob")
    story.tell(at=13)
    assert story.lines() == ["j has been suspended for 3 s, after running for 10 s", "suspended by alice"]


def test_a_failure_that_the_rules_let_pass_does_not_become_the_cause():
    story = Story(task(replicas=2, deadline=5, min_succeeded=1, rules=(Rule(Trigger.FAILED, Action.CARRY_ON),)))
    story.tell(at=6)
    story.exits(4, "no luck")
    story.exits(6, index=1, stopped=True)
    assert story.view().reason.code is Code.DEADLINE


def test_a_sites_refusal_blames_no_task():
    story = Story(task("a"), task("b", "bob"), bob=Approval.UNDELIVERED)
    story.tell(Reviewed("id", 1, "bob", Verdict(False, refusal=Reason(Code.NOT_ALLOWED, "no such app", "bob"))), at=2)
    assert story.lines() == ["j failed at bob after waiting 2 s", "no such app"]


def test_a_job_that_is_being_stopped_counts_no_retry():
    story = Story(task(replicas=2, retries=3))
    story.exits(1, "no rows")
    story.do(Verb.STOP)
    story.exits(2, index=1, stopped=True)
    assert (story.view().reason.code, story.view().retries) == (Code.STOPPED, 0)


def test_the_back_off_is_told_as_it_is_however_long_ago_the_last_exit_was():
    story = Story(task(retries=3, back_off=100, rules=(Rule(Trigger.FAILED, Action.RESTART_REPLICA),)))
    story.exits(1, "no rows")
    story.tell(Unlinked("alice/n"))
    story.tell(at=31)
    assert story.view().reason.message.startswith("it waits 3.3 min before retry 2 of 3, after a failure at alice")


def test_a_deadline_that_passes_in_a_back_off_keeps_the_failure_before_it():
    story = Story(task(retries=3, back_off=60, deadline=5))
    story.exits(1, "no rows")
    story.tell(at=5)
    assert story.view().reason.message == "it ran past its deadline of 5 s before it could try again: no rows"


def test_a_running_job_tells_of_its_replica_that_keeps_failing():
    story = Story(task(replicas=2, retries=3, rules=(Rule(Trigger.FAILED, Action.RESTART_REPLICA),)))
    story.exits(4, "no rows")
    assert story.lines() == [
        "j has been running for 4 s, with 1 retry",
        "it waits 1 s before retry 1 of 3, after a failure at alice: no rows",
    ]


def test_a_job_is_not_being_stopped_because_one_of_its_tasks_is():
    story = Story(task("a", replicas=2, retries=1), task("b"))
    story.exits(4, "no rows", task="a")
    assert story.view().stopping is None
    assert story.lines() == ["j has been running for 4 s", "task a is being stopped: no rows"]


def test_a_suspended_job_also_says_who_has_not_approved_and_the_operator_approves_in_its_own_name():
    story = Story(task("main", *DOMAINS), bob=Approval.PENDING, suspended=True)
    assert story.lines()[1:] == ["it was submitted suspended", "bob has not approved it"]
    story.do(Verb.APPROVE, by=None)
    assert story.why().timeline[-1].text == "approved for bob by the operator"


def test_an_approval_may_be_repeated_but_not_for_a_cancelled_job():
    story = Story(task("main", *DOMAINS), suspended=True)
    story.do(Verb.APPROVE, by="bob")
    story.do(Verb.CANCEL)
    with pytest.raises(HanseError, match="is Cancelled, and it is too late to approve it"):
        story.do(Verb.APPROVE, by="bob")


def test_a_nodes_wild_clock_reaches_no_view():
    story = Story(task())
    story.exits(1e15, heard=3)
    view = story.view()
    assert (view.running_seconds, view.tasks[0].parties[0].replicas[0].finished_at) == (3, view.finished_at)


def test_a_node_that_returns_without_its_records_fails_the_task_and_frees_it():
    story = Story(task())
    story.tell(Unlinked("alice/n"), Linked(Node("alice", "n", {})), Listed("alice/n", ()), at=2)
    assert story.view().reason.code is Code.REPLICA_LOST
    assert story.orders[-1] == orders.Release("id-0-1")


def in_a_back_off(story, error):
    story.exits(1, error)


def stopped_in_a_back_off(story, error):
    story.exits(1, error)
    story.do(Verb.STOP)


def second_to_fail(story, error):
    story.exits(1, "first", domain="bob")
    story.exits(2, error)


@pytest.mark.parametrize(
    ("of", "plot", "lead"),
    [
        (task(retries=1), in_a_back_off, "after a failure at alice"),
        (task(retries=1), stopped_in_a_back_off, "after a failure at alice"),
        (task(rules=(Rule(Trigger.FAILED, Action.SUSPEND),)), in_a_back_off, "suspended by its own policy"),
        (task(tolerable=True), in_a_back_off, "which is tolerated"),
        (task("main", *DOMAINS), second_to_fail, "alice failed after bob did"),
    ],
)
def test_words_that_stay_at_a_site_are_put_back_wherever_they_are_quoted(of, plot, lead):
    site, story = Withheld(SiteStore(None)), Story(of)
    site.keep("key", Reason(Code.APP_ERROR, "bad row: Ada", "alice"), "exited with status 1")
    plot(story, Reason(Code.APP_ERROR, "exited with status 1", "alice", withheld="key"))
    own = site.restore(story.why("alice"))
    assert any(r.message.endswith(f"{lead}: bad row: Ada") for r in (own.reason, *own.then) if r)
    assert "'key'" not in f"{own} {story.why('bob')} {story.view()}"


def test_a_cut_link_is_told_in_the_words_of_the_side_that_knows_why():
    story = Story(task("main", *DOMAINS))
    for node, at, words in (("alice/n", 3, "it was cut"), ("bob/n", 3.1, "the agent of bob was restarted")):
        cut = orders.LinkBroken("id-0-1", story.clock(at), Reason(Code.LINK_BROKEN, words, "bob"))
        story.tell(Reported(node, cut), at=4)
    for domain in DOMAINS:
        story.exits(4, "connection reset", domain=domain)
    assert story.lines() == ["j failed at bob after 4 s", "the agent of bob was restarted"]
    assert story.why().reason.next == "hanse restart j"


def test_a_job_that_was_given_up_while_suspended_says_so():
    story = Story(task(), suspended=True)
    story.do(Verb.CANCEL)
    assert story.view().reason.message == "cancelled by alice after it was submitted suspended"
