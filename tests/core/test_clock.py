"""Timers go on when the clock is set back."""

import pytest

from hanse.core.events import Linked, Redefined
from hanse.core.machine import Machine
from hanse.model.jobs import Action, Party, Rule, Task, Trigger
from hanse.model.queues import Queue
from hanse.model.reasons import Code
from hanse.model.views import Phase
from tests.core.test_lifecycle import Story, task

HOUR = 3600


def restart(story, at, set_back=0):
    nodes, story.machine, story.now = list(story.machine.world.nodes.values()), Machine(), at
    story.machine.restore(nodes, [story.job], story.clock(), set_back=set_back)
    story.tell(*(event for n in nodes for event in (Redefined(Queue(n.node.domain, "default")), Linked(n.node))))


@pytest.mark.parametrize("action", [Action.RESTART_TASK, Action.RESTART_REPLICA])
@pytest.mark.parametrize(("set_back", "due"), [(HOUR, 70), (0, 80)], ids=["seen", "while the hub was down"])
def test_a_back_off_goes_on(action, set_back, due):
    story = Story(task(retries=1, back_off=60, rules=(Rule(Trigger.FAILED, action),)))
    story.exits(10, "no luck")
    restart(story, 20 - HOUR, set_back)
    restart(story, 30 - HOUR)
    story.tell(at=due - 1 - HOUR)
    assert story.view().reason.code is Code.BACK_OFF
    story.tell(at=due - HOUR)
    assert story.view().phase is Phase.RUNNING


def test_a_deadline_goes_on_and_history_stays():
    story = Story(task(deadline=100))
    before = story.view()
    restart(story, 20 - HOUR, HOUR)
    story.tell(at=99 - HOUR)
    assert (story.view().stopping, story.view().running_seconds) == (None, 99)
    story.tell(at=100 - HOUR)
    story.exits(101 - HOUR, stopped=True)
    after = story.view()
    assert (after.reason.code, after.running_seconds) == (Code.DEADLINE, 101)
    assert (after.created_at, after.started_at) == (before.created_at, before.started_at)
    assert after.finished_at >= after.started_at
    assert "the hub's clock was set back by 60 min" in [moment.text for moment in story.why().timeline]


def test_a_start_time_out_goes_on():
    story = Story(Task("main", (Party("alice", resources={"gpu": 1}),), start_timeout=100))
    restart(story, 20 - HOUR, HOUR)
    story.tell(at=99 - HOUR)
    assert story.view().phase is Phase.QUEUED
    story.tell(at=100 - HOUR)
    assert story.view().reason.code is Code.START_TIMEOUT


def test_a_hub_that_boots_a_year_behind_ends_no_job_when_its_clock_is_put_right():
    story, year = Story(task(deadline=100)), 365 * 24 * HOUR
    restart(story, 20 - year)
    restart(story, 30, set_back=-year)
    assert (story.view().stopping, story.view().running_seconds) == (None, 30)
    story.tell(at=100)
    assert story.view().stopping.code is Code.DEADLINE
