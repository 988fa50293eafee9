import pytest
from msgspec.structs import replace

from hanse.core import reports, seating
from hanse.core.machine import Machine
from hanse.core.scheduling.scheduler import Scheduler
from hanse.core.world import tasks_of
from hanse.store.hub import HubStore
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


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (late_reports_count_for_the_newest_attempt, "left holding on"),
        (a_restart_forgets_a_seat, "usage differs"),
        (a_clean_exit_on_sigterm_is_success, "did not succeed"),
        (lost_orders_are_not_repeated, "stuck"),
        (one_write_of_a_batch_is_dropped, "a restart changed a job"),
    ],
)
def test_a_planted_bug_is_caught_with_its_seed(plant, symptom, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=symptom) as caught:
        simulate(range(100), 150)
    assert "--seed" in caught.value.__notes__[0]
