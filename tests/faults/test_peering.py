import re

import pytest

from hanse.core.peering import allotting, following
from hanse.hub.peering.outbox import Outbox
from tests.faults.peering import simulate


def test_three_hubs_agree_once_faults_stop():
    seen = simulate(range(12), 60)
    assert {"agreed on Succeeded", "agreed on Failed", "PeerUnreachable", "NotDelivered"} <= set(seen)


@pytest.mark.long
def test_three_hubs_agree_over_many_seeds():
    seen = simulate(range(100, 140), 100)
    assert {"agreed on Cancelled", "StartAborted", "Preempted", "NodeLost", "QuotaExceeded"} <= set(seen)


def a_lease_never_lapses(patch):
    patch.setattr(allotting, "_lease_ends", lambda world, task, allotment: None)


def a_finished_job_is_not_owed(patch):
    patch.setattr(Outbox, "write", lambda self, connection, changed: None)


def a_restart_forgets_a_reservation(patch):
    patch.setattr(allotting, "restore", lambda world, task: None)


def details_cross_to_the_leader(patch):
    patch.setattr(following, "public", lambda value: value)


@pytest.mark.long
@pytest.mark.parametrize(
    "plant",
    [a_lease_never_lapses, a_finished_job_is_not_owed, a_restart_forgets_a_reservation, details_cross_to_the_leader],
)
def test_a_planted_bug_is_caught_with_a_seed_that_passes_without_it(plant, monkeypatch):
    with monkeypatch.context() as patch:
        plant(patch)
        with pytest.raises(AssertionError) as caught:
            simulate(range(100), 100)
    simulate([int(re.search(r"--seed (\d+)", caught.value.__notes__[0])[1])], 100)
