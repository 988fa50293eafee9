"""Who may evict whom, and room that is kept for big jobs."""

import pytest

from hanse.model.queues import Flavor, Victims
from hanse.model.reasons import Code
from tests.core.scheduling.builders import Bench, job, member, node, queue, quota


def test_the_lowest_priority_goes_first_and_then_the_youngest():
    bench = Bench(node(cpu=4))
    for name, priority in (("lowest", 0), ("old", 1), ("young", 1), ("high", 2)):
        bench.submit(job(name).needs(cpu=1).priority(priority))
        bench.wait(1)
    bench.submit(job("urgent").needs(cpu=2).priority(9))
    assert [(evict.claim, evict.by) for evict in bench.evictions] == [("lowest", "urgent"), ("young", "urgent")]


def test_a_victim_that_turns_out_to_be_needless_is_spared():
    bench = Bench(node(cpu=5))
    bench.submit(job("small").needs(cpu=1), job("large").needs(cpu=4).priority(1))
    bench.submit(job("urgent").needs(cpu=4).priority(9))
    assert bench.evicted == ["large"]


def test_victims_come_from_the_node_where_the_fewest_must_go():
    bench = Bench(*(node(name, labels={"is": name}, cpu=4) for name in "ab"))
    bench.submit(job("one").needs(cpu=4).on(**{"is": "b"}), *(job(f"many-{n}").needs(cpu=1) for n in range(4)))
    bench.submit(job("urgent").needs(cpu=4).priority(9))
    assert bench.evicted == ["one"]


def test_nobody_is_evicted_for_a_job_that_could_not_start_in_its_other_domain():
    bench = Bench(node(cpu=2), node(domain="bob", cpu=2))
    bench.submit(job("low").needs(cpu=2), job("top").needs(cpu=2, at="bob").priority(99))
    bench.submit(job("joint").needs(cpu=2).needs(cpu=2, at="bob").priority(9))
    assert not bench.evicted
    bench.finish("top")
    bench.settle()
    assert (bench.evicted, bench.running) == (["low"], {"joint"})


def test_a_joint_victim_leaves_all_its_domains_and_so_spares_another():
    bench = Bench(node(cpu=2), node(domain="bob", cpu=4))
    bench.submit(job("pair").needs(cpu=2).needs(cpu=2, at="bob").priority(1), job("bobs").needs(cpu=2, at="bob"))
    bench.submit(job("urgent").needs(cpu=2, at="bob").needs(cpu=2).priority(9))
    bench.settle()
    assert (bench.evicted[0], "urgent" in bench.running) == ("pair", True)
    assert len(bench.evictions) == 1


def test_a_ring_of_joint_jobs_that_are_each_owed_room_by_the_next_comes_to_rest():
    domains = ("alice", "bob", "carol")
    things = [
        (node(domain=d, cpu=1), queue("owner", quota(cpu=1), domain=d), queue("guest", domain=d)) for d in domains
    ]
    bench = Bench(*(thing for three in things for thing in three))
    for own, other in zip(domains, (*domains[1:], domains[0]), strict=True):
        bench.submit(job(own).needs(cpu=1, at=own).in_queue("owner").needs(cpu=1, at=other).in_queue("guest"))
    bench.settle()
    assert len(bench.running) == 1
    assert len(bench.evictions) <= 3


@pytest.mark.parametrize(
    ("low", "high"),
    [({"preemptible": False}, {}), ({}, {"preempts": False})],
    ids=["not preemptible", "never preempts"],
)
def test_either_side_can_opt_out(low, high):
    bench = Bench(node(cpu=1))
    bench.submit(job("low").needs(cpu=1).having(**low))
    bench.submit(job("high").needs(cpu=1).priority(9).having(**high))
    assert not bench.evicted


@pytest.mark.parametrize(("policy", "evicted"), [(Victims.LOWER, []), (Victims.LOWER_OR_NEWER, ["newer"])])
def test_an_older_job_of_equal_priority_preempts_only_if_the_queue_says_so(policy, evicted):
    bench = Bench(node(cpu=2), queue("default", preempts=policy))
    bench.submit(job("first").needs(cpu=1), job("older").needs(cpu=2), job("newer").needs(cpu=1))
    bench.finish("first")
    assert bench.evicted == evicted


RECLAIMING = {
    "lent quota is taken back whatever the priority": ({}, {}, 2, 0, 2),
    "but not to borrow": ({}, {}, 3, 9, 0),
    "unless the queue may preempt to borrow": ({"preempts_to_borrow": True}, {}, 3, 9, 3),
    "up to a priority": ({"preempts_to_borrow": True, "preempts_to_borrow_up_to": 4}, {}, 3, 9, 0),
    "a queue may reclaim from lower priorities only": ({"reclaims": Victims.LOWER}, {}, 2, 5, 0),
    "or never": ({"reclaims": Victims.NEVER}, {}, 2, 9, 0),
    "and one may be exempt": ({}, {"reclaimable": False}, 2, 9, 0),
}


@pytest.mark.parametrize(("ours", "theirs", "cpu", "priority", "victims"), RECLAIMING.values(), ids=RECLAIMING)
def test_reclaiming(ours, theirs, cpu, priority, victims):
    bench = Bench(
        node(cpu=99), member("a", quota(cpu=2), **ours), member("b", quota(cpu=2), **theirs), member("c", quota(cpu=2))
    )
    bench.submit(*(job(f"b-{n}").needs(cpu=1).in_queue("b").priority(5) for n in range(6)))
    bench.submit(job("ours").needs(cpu=cpu).in_queue("a").priority(priority))
    bench.settle()
    assert (len(bench.evicted), "ours" in bench.running) == (victims, victims > 0)


def test_a_queue_within_its_guarantee_is_never_reclaimed_from():
    bench = Bench(node(cpu=99), *(member(name, quota(cpu=2)) for name in "abc"))
    bench.submit(job("modest").needs(cpu=2).in_queue("b"), job("greedy").needs(cpu=4).in_queue("c").priority(9))
    bench.submit(job("ours").needs(cpu=2).in_queue("a"))
    assert bench.evicted == ["greedy"]


def test_a_job_makes_way_in_its_own_queue_in_order_to_reclaim():
    bench = Bench(node(cpu=99), member("a", quota(cpu=4)), member("b", quota(cpu=1)))
    bench.submit(job("own").needs(cpu=1).in_queue("a"), job("borrower").needs(cpu=4).in_queue("b"))
    bench.submit(job("large").needs(cpu=4).in_queue("a").priority(9))
    assert sorted(bench.evicted) == ["borrower", "own"]


@pytest.mark.parametrize(("size", "victims"), [(1, 4), (8, 0)], ids=["many small jobs", "one that takes it all"])
def test_a_share_by_weight_is_reclaimed_only_as_far_as_it_leaves_the_other_queue_its_own(size, victims):
    bench = Bench(node(cpu=8), queue("a"), queue("b"))
    bench.submit(*(job(f"a-{n}").needs(cpu=size).in_queue("a") for n in range(8)))
    bench.submit(*(job(f"b-{n}").needs(cpu=1).in_queue("b") for n in range(8)))
    bench.settle()
    assert len(bench.evicted) == bench.view("b").running == victims


def test_room_that_is_on_its_way_is_awaited_instead_of_evicting():
    bench = Bench(node(cpu=4))
    bench.submit(job("ending").needs(cpu=2).priority(99), job("low").needs(cpu=2))
    bench.scheduler.leaving("ending")
    bench.submit(job("urgent").needs(cpu=2).priority(9))
    bench.finish("ending")
    assert (bench.evicted, bench.running) == ([], {"low", "urgent"})


def test_while_victims_leave_others_may_use_what_the_preemptor_does_not_need():
    bench = Bench(node(cpu=10))
    bench.submit(job("victim").needs(cpu=6))
    bench.submit(job("urgent").needs(cpu=7).priority(9))
    bench.submit(job("too-much").needs(cpu=4), job("beside").needs(cpu=3))
    assert bench.running == {"victim", "beside"}
    bench.settle()
    assert bench.running == {"urgent", "beside"}


def test_a_preemptor_that_is_withdrawn_frees_its_promise():
    bench = Bench(node(cpu=4))
    bench.submit(job("victim").needs(cpu=2))
    bench.submit(job("urgent").needs(cpu=4).priority(9), job("small").needs(cpu=2))
    bench.finish("urgent")
    assert "small" in bench.running


def overtaken(**overtaker):
    """`big` waits, and the only job in its way came after it."""
    bench = Bench(node(cpu=4), queue("owner", quota(cpu=1)))
    bench.submit(job("elder").needs(cpu=1), job("big").needs(cpu=4))
    bench.wait(10)
    bench.submit(job("overtaker").needs(cpu=1).having(**overtaker))
    bench.wait(10)
    bench.finish("elder")
    return bench


def test_small_jobs_start_at_once_behind_a_big_one_that_waits_for_an_older_job():
    bench = Bench(node(cpu=4))
    bench.submit(job("never-ends").needs(cpu=1), job("big").needs(cpu=4))
    for number in range(20):
        bench.wait(1000)
        bench.submit(job(f"small-{number}").needs(cpu=1))
        assert f"small-{number}" in bench.running
        bench.finish(f"small-{number}")


def test_room_is_kept_once_only_overtakers_are_in_the_way():
    bench = overtaken()
    bench.submit(job("small").needs(cpu=1))
    assert (bench.why("small").code, bench.why("small").detail) == (Code.BEHIND, "reserved for big")
    bench.finish("overtaker")
    assert bench.running == {"big"}


def test_a_reservation_lapses_behind_an_overtaker_that_never_ends():
    bench = overtaken()
    bench.submit(job("small").needs(cpu=1))
    bench.wait(10_000)
    assert bench.started["small"] == 80
    bench.submit(job("later").needs(cpu=1))
    assert "later" in bench.running


def test_a_job_that_will_end_in_time_is_backfilled():
    bench = overtaken(longest=50)
    bench.submit(job("too-long").needs(cpu=1).having(longest=41), job("short").needs(cpu=1).having(longest=40))
    assert bench.running == {"overtaker", "short"}


def test_a_reservation_does_not_bind_a_higher_priority_or_a_guarantee():
    bench = overtaken()
    bench.submit(job("urgent").needs(cpu=1).priority(1), job("owed").needs(cpu=1).in_queue("owner"))
    assert bench.running == {"overtaker", "urgent", "owed"}


def test_withdrawing_the_big_job_frees_what_was_kept():
    bench = overtaken()
    bench.submit(job("small").needs(cpu=1))
    bench.finish("big")
    assert (bench.running, bench.scheduler.next_wake()) == ({"overtaker", "small"}, None)


def test_a_waiting_job_reclaims_as_soon_as_its_queue_has_the_guarantee_for_it():
    bench = Bench(node(cpu=5), queue("a", quota(cpu=4)), queue("b", quota(cpu=1)))
    bench.submit(job("own").needs(cpu=1).in_queue("a"), job("borrower").needs(cpu=4).in_queue("b"))
    bench.submit(job("large").needs(cpu=4).in_queue("a"))
    assert not bench.evicted
    bench.finish("own")
    assert bench.evicted == ["borrower"]


def test_no_victim_goes_for_a_flavor_that_one_party_can_do_without():
    flavors = [Flavor("alice", name) for name in "xy"]
    bench = Bench(node(cpu=99), *flavors, member("a", quota("x", cpu=3), quota("y", cpu=2)))
    bench.submit(*(job(f"low-{n}").needs(cpu=1).in_queue("a") for n in range(3)))
    bench.submit(job("urgent").needs(cpu=1).in_queue("a").needs(cpu=2).in_queue("a").priority(1))
    bench.settle()
    assert (bench.evicted, bench.running) == (["low-2"], {"low-0", "low-1", "urgent"})
