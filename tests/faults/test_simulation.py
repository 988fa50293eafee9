import re

import pytest
from msgspec.structs import replace

from hanse.core import reports, seating, setbacks
from hanse.core.machine import Machine
from hanse.core.scheduling.scheduler import Scheduler
from hanse.core.world import tasks_of
from hanse.model.jobs import JobSpec, Party, Task
from hanse.store.hub import HubStore
from tests.faults import workload
from tests.faults.agents import Agent
from tests.faults.simulation import simulate

STEPS = 30


@pytest.mark.parametrize("first", range(0, 500, 100))
def test_every_invariant_holds_under_faults(first):
    seen = simulate(range(first, first + 100), STEPS)
    assert {"Preempted", "NodeLost", "LinkBroken", "BackOff", "QuotaExceeded", "DeadlineExceeded"} <= set(seen)


def late_reports_count_for_the_newest_attempt(patch):
    def any_attempt(self, node, attempt_id):
        job = self.world.jobs.get(attempt_id.split("-")[0])
        task = job and tasks_of(job)[int(attempt_id.split("-")[1])]
        return task if task and task.state.placed else right(self, node, attempt_id)

    right = Machine._live_attempt
    patch.setattr(Machine, "_live_attempt", any_attempt)


def a_restart_forgets_a_seat(patch):
    right = Scheduler.restore
    patch.setattr(Scheduler, "restore", lambda self, claim, seats, at: right(self, claim, seats[1:], at))


def a_clean_exit_on_sigterm_is_success(patch):
    right = reports._exited
    patch.setattr(reports, "_exited", lambda w, t, r, exit: right(w, t, r, replace(exit, stopped=exit.status != 0)))


def lost_orders_are_not_repeated(patch):
    patch.setattr(seating, "outstanding", lambda world, task, node: ())


def one_write_of_a_batch_is_dropped(patch):
    right = HubStore.write
    patch.setattr(HubStore, "write", lambda self, c, writes: right(self, c, writes[:-1] if writes[2:] else writes))


def the_first_failure_heard_is_the_cause(patch):
    patch.setattr(setbacks, "_reconsider", lambda task, setback, rule: None)


def failing_pairs(rng, name):
    """Some bugs take two failures to show, which the usual mix of jobs brings only after many seeds."""
    parties = tuple(Party(domain, resources={"cpu": 500}) for domain in workload.DOMAINS)
    return JobSpec(name, "alice", (Task("t", parties, retries=rng.choice((0, 3)), back_off=0),))


@pytest.mark.parametrize(
    ("plant", "jobs"),
    [
        (late_reports_count_for_the_newest_attempt, failing_pairs),
        (the_first_failure_heard_is_the_cause, failing_pairs),
        (a_restart_forgets_a_seat, None),
        (a_clean_exit_on_sigterm_is_success, None),
        (lost_orders_are_not_repeated, None),
        (one_write_of_a_batch_is_dropped, None),
    ],
)
def test_a_planted_bug_is_caught_with_a_seed_that_passes_without_it(plant, jobs, monkeypatch):
    if jobs:
        monkeypatch.setattr(workload, "job", jobs)
        monkeypatch.setattr(Agent, "STATUSES", (0, 1, 1))
    with monkeypatch.context() as patch:
        plant(patch)
        with pytest.raises(AssertionError) as caught:
            simulate(range(100), 150)
    simulate([int(re.search(r"--seed (\d+)", caught.value.__notes__[0])[1])], 150)
