"""What the core makes of a runtime that holds a replica back, or takes it away."""

import pytest
from msgspec.structs import replace

from hanse.core.events import Linked, Reported
from hanse.model import orders
from hanse.model.apps import Program
from hanse.model.calls import Verb
from hanse.model.nodes import RUNTIME_LABEL, Node, Placement, Requirement
from hanse.model.reasons import Code, Reason
from hanse.model.views import Phase
from tests.core.test_lifecycle import DOMAINS, Story, task

GATED = Reason(Code.GATED, "its pod is behind the gate kueue.x-k8s.io/admission", "alice")
EVICTED = Reason(Code.EVICTED, "its pod was preempted", "alice")


class HeldStory(Story):
    """Its agents start nothing."""

    def tell(self, *events, at=None):
        super().tell(*(e for e in events if not isinstance(getattr(e, "report", None), orders.Started)), at=at)

    def hold(self, reason, at):
        self.tell(Reported("alice/n", orders.Held("id-0-1", 1, reason)), at=at)


def evict(story, at, heard=None):
    started = story.running["main", "alice", 0]
    story.tell(Reported("alice/n", orders.Evicted(started.attempt, 1, story.clock(at), EVICTED)), at=heard or at)


def test_a_held_job_is_queued_with_that_reason_and_keeps_it_when_deleted():
    story = HeldStory(task())
    story.hold(GATED, at=1)
    story.tell(at=5)
    assert (story.view().phase, story.view().reason) == (Phase.QUEUED, GATED)
    assert story.why().headline == "j has been held back for 5 s"
    story.do(Verb.DELETE)
    story.tell(Reported("alice/n", orders.Exited("id-0-1", 1, story.clock(), None, None, stopped=True)))
    assert story.why().reason.message == f"deleted by alice while it waited: {GATED.message}"


def test_a_held_job_runs_once_it_is_let_through_and_a_late_hold_changes_nothing():
    story = HeldStory(task())
    story.hold(GATED, at=1)
    Story.tell(story, Reported("alice/n", orders.Started("id-0-1", 1, story.clock(2))), at=2)
    story.hold(GATED, at=3)
    assert (story.view().phase, story.view().reason, story.view().retries) == (Phase.RUNNING, None, 0)


def test_the_start_time_out_covers_a_hold():
    story = HeldStory(task(start_timeout=10))
    story.hold(GATED, at=1)
    assert story.machine.next_wake() == story.clock(10)
    story.tell(at=10)
    story.tell(Reported("alice/n", orders.Exited("id-0-1", 1, story.clock(), None, None, stopped=True)))
    assert story.view().phase is Phase.FAILED
    assert story.view().reason.message == f"it did not start within 10 s: {GATED.message}"


def test_an_eviction_spends_no_retry():
    story = Story(task())
    evict(story, at=3)
    story.exits(4, "killed", stopped=True)
    assert (story.view().phase, story.view().retries) == (Phase.RUNNING, 0)
    assert story.running["main", "alice", 0].attempt == "id-0-2"
    assert EVICTED in [moment.reason for moment in story.why().timeline]


def test_a_replica_that_fails_over_anothers_eviction_does_not_fail_the_job():
    story = Story(task("main", *DOMAINS))
    story.exits(3.5, "connection reset", domain="bob")
    evict(story, at=3, heard=4)
    story.exits(4, "killed", stopped=True)
    assert (story.view().phase, story.view().retries) == (Phase.RUNNING, 0)


def test_a_failure_before_an_eviction_stands():
    story = Story(task("main", *DOMAINS))
    story.exits(2, "bad row", domain="bob")
    evict(story, at=3)
    story.exits(4, "killed", stopped=True)
    assert (story.view().phase, story.view().reason.message) == (Phase.FAILED, "bad row")


@pytest.mark.parametrize(("after", "phase"), [(2, Phase.FAILED), (30, Phase.STARTING)])
def test_a_partner_that_tires_of_waiting_for_a_held_pod_does_not_fail_the_job(after, phase):
    story = HeldStory(task("main", *DOMAINS))
    story.hold(GATED, at=1)
    story.exits(after, "nobody answers", domain="bob")
    story.tell(Reported("alice/n", orders.Exited("id-0-1", 1, story.clock(), None, None, stopped=True)))
    assert (story.view().phase, story.view().retries) == (phase, 0)


def test_a_command_in_a_folder_keeps_off_a_cluster():
    plain = task()
    story = Story(
        replace(plain, parties=(replace(plain.parties[0], program=Program(("true",), host_dir="/x")),)), suspended=True
    )
    story.tell(Linked(Node("alice", "n", {}, runtime="kubernetes")))
    story.do(Verb.RESUME)
    assert "hanse run --image" in story.view().reason.message


def test_a_template_that_needs_a_pod_waits_for_a_cluster_which_judges_the_labels_it_knows():
    plain = task()
    placement = Placement(((Requirement("disk", "In", ("ssd",)),),))
    party = replace(plain.parties[0], program=Program(("true",), pod="{}", needs_pod=True), placement=placement)
    story = Story(replace(plain, parties=(party,)))
    assert story.view().reason.code is Code.NO_MATCHING_NODE
    assert "hanse/runtime=kubernetes" in story.view().reason.message
    story.tell(Linked(Node("alice", "k", {}, {RUNTIME_LABEL: "kubernetes"}, runtime="kubernetes")))
    assert [place.node for place in story.orders[-1].work.places] == ["alice/k"]
