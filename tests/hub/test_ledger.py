"""The hub's state in virtual time: schedules, watchers and the bounds on history."""

import pytest

from hanse.api.requests import error_response
from hanse.core.events import Commanded, Linked, Reported
from hanse.core.waits import phase_of
from hanse.hub import feed, timetable
from hanse.hub.ledger import Ledger, Timing
from hanse.model import limits
from hanse.model.calls import Verb
from hanse.model.definitions import Schedule
from hanse.model.errors import HanseError
from hanse.model.jobs import JobSpec, Party, Rollout, Task
from hanse.model.nodes import Node
from hanse.model.orders import Exited, Launch, Started
from hanse.model.views import Approval
from hanse.store.hub import HubStore

NOON = 1_800_014_400  # 2027-01-15 12:00 UTC


def spec(name, domain="alice"):
    return JobSpec(name, domain, (Task("main", (Party(domain),)),))


class Hub:
    def __init__(self, backend=None):
        self.store, self.now, self.attempts = HubStore(None, backend), NOON + 1, {}
        self.restart()

    def restart(self):
        self.ledger = Ledger(self.store, Timing(), self.now)
        self.ledger.ensure_default_queues(["alice", "bob"], self.now)
        self.ledger.apply(Linked(Node("alice", "n", {})), self.now)

    def commit(self, after=0):
        self.now += after
        timetable.run(self.ledger, ["alice"], self.now)
        orders = self.ledger.commit(self.now).orders
        self.attempts |= {order.work.job: order.work.attempt for _, order in orders if isinstance(order, Launch)}

    def submit(self, name, domain="alice"):
        self.ledger.submit(name.replace("-", ""), spec(name, domain), {domain: Approval.APPROVED}, "", self.now)

    def run_to_its_end(self, name):
        attempt = self.attempts[name]
        for report in (Started(attempt, 1, self.now), Exited(attempt, 1, self.now, self.now, 0)):
            self.ledger.apply(Reported("alice/n", report), self.now)
        self.commit()

    def delete(self, name):
        self.ledger.apply(Commanded(self.ledger.find(name, None), Verb.DELETE, None), self.now)

    def names(self):
        return [job.spec.name for job in reversed(self.store.page(None, 100, None, None, None))]

    def watch(self, cursor, domain=None):
        seen, more = [], True
        while more:
            changes, cursor, more = self.ledger.feed.read(cursor, domain)
            seen += [f"{type} {job.spec.name} {phase_of(job)}" for type, job in changes]
        return seen, cursor


@pytest.fixture
def hub(backend):
    return Hub(backend())


def hourly(hub, **options):
    hub.ledger.define(Schedule("alice", "s", "@hourly", spec("s"), **options), hub.now)
    hub.commit()


def turn(hours):
    return f"s-{NOON // 60 + 60 * hours}"


def test_a_schedule_takes_each_turn_once_and_only_the_latest_that_it_missed(hub):
    hourly(hub)
    hub.commit(after=3600)
    hub.restart()
    hub.commit()
    assert hub.names() == [turn(1)]
    hub.commit(after=5 * 3600)
    assert hub.names() == [turn(1), turn(6)]


@pytest.mark.parametrize(("overlap", "expected"), [("Allow", [1, 2]), ("Forbid", [1]), ("Replace", [2])])
def test_overlapping_turns(hub, overlap, expected):
    hourly(hub, overlap=overlap)
    hub.commit(after=3600)
    hub.commit(after=3600)
    assert hub.names() == [turn(hours) for hours in expected]


def test_a_forbidden_turn_is_taken_when_the_job_before_it_ends_and_history_is_trimmed(hub):
    hourly(hub, overlap="Forbid", keep_succeeded=1)
    hub.commit(after=3600)
    hub.commit(after=3600)
    hub.run_to_its_end(turn(1))
    hub.run_to_its_end(turn(2))
    assert hub.names() == [turn(2)]


def test_a_turn_that_is_too_late_is_skipped_and_says_so(hub):
    hourly(hub, latest_start=60)
    hub.commit(after=3600 + 120)
    assert hub.names() == []
    assert "13:00 was skipped" in hub.ledger.registry.all("schedule")[0].problem


def test_a_watcher_sees_every_phase_even_within_one_commit_and_only_its_own_jobs(hub):
    _, cursor = hub.watch("")
    hub.submit("a")
    hub.submit("b", "bob")
    hub.commit()
    hub.run_to_its_end("a")
    hub.delete("a")
    hub.commit()
    phases = [f"modified a {phase}" for phase in ("Starting", "Running", "Succeeded")]
    assert hub.watch(cursor, "alice")[0] == ["added a Queued", *phases, "deleted a Succeeded"]


def test_a_cursor_outlives_a_restart_and_pages_lose_nothing(hub, monkeypatch):
    monkeypatch.setattr(feed, "_PAGE", 2)
    for name in "abcde":
        hub.submit(name)
    hub.commit()
    listed, cursor = hub.watch("")
    assert listed == [f"added {name} Starting" for name in "abcde"]
    hub.run_to_its_end("a")
    hub.run_to_its_end("b")
    hub.delete("b")
    hub.submit("f")
    hub.commit()
    hub.restart()
    assert hub.watch(cursor)[0] == ["modified a Succeeded", "deleted b Succeeded", "added f Starting"]


def test_finished_jobs_go_after_30_days_and_their_story_after_7_more(hub):
    hub.submit("a")
    hub.commit()
    hub.run_to_its_end("a")
    _, cursor = hub.watch("")
    assert hub.ledger.next_wake() == hub.now + 30 * 86_400
    hub.commit(after=30 * 86_400)
    assert hub.names() == []
    assert hub.ledger.find("a", "alice", deleted=True)
    hub.commit(after=7 * 86_400)
    hub.restart()
    with pytest.raises(HanseError, match="there is no job"):
        hub.ledger.find("a", "alice", deleted=True)
    with pytest.raises(HanseError, match="too old"):
        hub.watch(cursor)


def test_the_history_of_deleted_jobs_is_bounded(hub, monkeypatch):
    monkeypatch.setattr(limits, "DELETED_JOBS_KEPT", 3)
    for number in range(10):
        hub.submit(f"j{number}", "bob")
        hub.commit()
        hub.delete(f"j{number}")
        hub.commit(after=1)
    assert hub.store.count_deleted() == 3
    assert hub.ledger.find("j9", "bob", deleted=True)


def test_a_schedule_whose_time_zone_is_gone_says_so_and_stops_nothing(hub):
    hourly(hub, time_zone="Atlantis/Gone")
    assert "no time zone" in hub.ledger.registry.all("schedule")[0].problem


def test_a_name_that_a_partner_has_taken_is_not_for_the_submitter_to_delete(hub):
    hub.submit("a", "bob")
    joint = JobSpec("a", "alice", (Task("main", (Party("alice"), Party("bob"))),))
    with pytest.raises(HanseError, match='the name "a" is taken at bob; use another name'):
        hub.ledger.submit("joint", joint, {}, "", hub.now)


def test_after_a_restart_nothing_is_evicted_or_timed_out_before_the_nodes_have_dialled_in(hub):
    def one_cpu(name, priority, **options):
        task = Task("main", (Party("alice", resources={"cpu": 1000}),), **options)
        hub.ledger.submit(name, JobSpec(name, "alice", (task,), priority=priority), {}, "", hub.now)

    first, second = (Node("alice", name, {"cpu": 1000}) for name in ("n", "o"))
    for node in (first, second):
        hub.ledger.apply(Linked(node), hub.now)
    one_cpu("low", 0)
    hub.commit()
    assert hub.ledger.job("low").state.nodes == ["alice/n"]
    hub.ledger = Ledger(hub.store, Timing(), hub.now)
    one_cpu("high", 9, start_timeout=0.1)
    hub.ledger.apply(Linked(first), hub.now)
    hub.commit(after=1)
    hub.ledger.apply(Linked(second), hub.now)
    hub.commit()
    assert hub.ledger.job("high").state.nodes == ["alice/o"]
    assert hub.ledger.job("low").state.run.preemptions == 0


@pytest.mark.parametrize(("limit", "value"), [("UNFINISHED_JOBS", 2), ("UNFINISHED_BYTES", 150)])
def test_a_domain_with_too_much_unfinished_is_refused_and_keeps_what_was_accepted(hub, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    hub.submit("a")
    hub.submit("b")
    hub.commit()
    hub.restart()
    with pytest.raises(HanseError, match="alice has 2 unfinished jobs") as refusal:
        hub.submit("c")
    assert error_response(refusal.value).status_code == 429
    hub.submit("other", "bob")
    hub.commit()
    hub.run_to_its_end("a")
    hub.submit("c")
    hub.commit()
    assert hub.names() == ["a", "b", "other", "c"]


@pytest.mark.parametrize(("hours", "expected"), [(1, [1]), (48, [1, -46])])
def test_a_clock_that_is_set_back_repeats_no_turn_and_one_that_was_wrong_stalls_none(hub, hours, expected):
    hourly(hub)
    hub.commit(after=3600)
    hub.now -= hours * 3600
    hub.restart()
    hub.commit()
    hub.commit(after=3600)
    assert hub.names() == [turn(hours) for hours in expected]


def test_of_two_creations_of_a_service_one_succeeds(hub):
    def submit(name, since=None):
        tasks = (Task("group-0", (Party("alice", serves_as="s"),)),)
        revision = JobSpec(name, "alice", tasks, service=Rollout("s", since=since))
        hub.ledger.submit(name, revision, {"alice": Approval.APPROVED}, "", hub.now)

    submit("first")
    with pytest.raises(HanseError, match='service "s" already exists'):
        submit("rival")
    submit("update", since=hub.now)
    hub.commit()
    hub.delete("first")
    hub.delete("update")
    submit("anew")  # while the replicas of the last are still stopping
    hub.commit()
    assert hub.names() == ["anew"]
