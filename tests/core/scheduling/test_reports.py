"""Failures that users of other schedulers reported."""

import pytest

from hanse.model.reasons import Code
from tests.core.scheduling.builders import Bench, job, member, node, queue, quota


def test_of_two_gangs_that_each_need_the_whole_cluster_one_gets_all():
    bench = Bench(node("a", cpu=4), node("b", cpu=4))
    bench.submit(job("one").needs(8, cpu=1), job("two").needs(8, cpu=1))
    assert bench.running == {"one"}
    assert bench.size_of("one") == 8
    bench.finish("one")
    assert bench.size_of("two") == 8


def test_of_two_gangs_across_domains_one_gets_all():
    bench = Bench(node(cpu=4), node(domain="bob", cpu=4))
    bench.submit(
        job("one").needs(cpu=4).needs(cpu=4, at="bob"),
        job("two").needs(cpu=4, at="bob").needs(cpu=4),
    )
    assert bench.running == {"one"}
    bench.finish("one")
    assert bench.running == {"two"}


def test_jobs_above_their_queues_guarantees_start_one_after_the_other():
    bench = Bench(node(gpu=10), *(queue(name, quota(gpu=5, limit={"gpu": 10})) for name in "ab"))
    bench.submit(job("in-a").needs(gpu=6).in_queue("a"), job("in-b").needs(gpu=6).in_queue("b"))
    assert (bench.running, bench.evicted) == ({"in-a"}, [])
    bench.finish("in-a")
    assert bench.running == {"in-b"}


@pytest.mark.parametrize("sizes", [(30, 50), (50, 30)])
@pytest.mark.parametrize("free", [(53, 31), (31, 53)])
@pytest.mark.parametrize("spread", [False, True])
def test_a_gang_of_unequal_replicas_is_placed_in_either_order(sizes, free, spread):
    bench = Bench(node("a", cpu=free[0]), node("b", cpu=free[1]), queue("default", spread=spread))
    bench.submit(job("gang").needs(cpu=sizes[0]).needs(cpu=sizes[1]))
    assert dict(zip(sizes, bench.nodes_of("gang"), strict=True))[50] == "ab"[free.index(53)]


@pytest.mark.parametrize("small_queue", ["default", "other"])
@pytest.mark.parametrize(("lasts", "bound"), [(2, 15), (40, 120), (4000, 20_000)])
def test_a_big_job_starts_although_small_ones_keep_coming(small_queue, lasts, bound):
    bench = Bench(node(cpu=4), queue("other"))
    ends = {}
    for step in range(400):
        bench.submit(*(job(f"small-{step}-{n}").needs(cpu=1).in_queue(small_queue) for n in range(1 + (step > 3))))
        if step == 3:
            bench.submit(job("big").needs(cpu=4))
        bench.wait(lasts / 4)
        ends = {name: bench.started[name] + lasts for name in bench.running}
        bench.finish(*sorted(name for name, end in ends.items() if end <= bench.now))
        if "big" in bench.started:
            break
    assert lasts < bench.started["big"] <= bound
    assert not bench.evicted


def test_two_elastic_jobs_in_equal_queues_reach_a_stable_split():
    bench = Bench(node(cpu=11), queue("a", quota(cpu=5)), queue("b", quota(cpu=5)))
    bench.submit(job("in-a").needs(5, minimum=2, cpu=2).in_queue("a"))
    assert bench.size_of("in-a") == 5
    bench.submit(job("in-b").needs(5, minimum=2, cpu=2).in_queue("b"))
    bench.settle()
    assert (bench.size_of("in-a"), bench.size_of("in-b")) == (3, 2)
    assert [len(evict.seats) for evict in bench.evictions] == [2]


def test_a_gang_takes_an_idle_node_and_one_that_it_clears():
    bench = Bench(node("a", cpu=4), node("b", cpu=4))
    bench.submit(job("low").needs(cpu=3))
    bench.submit(job("urgent").needs(2, cpu=4).priority(10))
    bench.settle()
    assert (bench.evicted, sorted(bench.nodes_of("urgent"))) == (["low"], ["a", "b"])


def test_two_preemptors_do_not_count_the_same_victim():
    bench = Bench(node(cpu=100), *(member(name, quota(cpu=2)) for name in "abc"))
    bench.submit(*(job(f"borrower-{n}").needs(cpu=2).in_queue("c") for n in range(3)))
    bench.submit(job("in-a").needs(cpu=2).in_queue("a"), job("in-b").needs(cpu=2).in_queue("b"))
    assert sorted(bench.evicted) == ["borrower-1", "borrower-2"]
    for victim in bench.evicted:
        bench.victims_leave(victim)
        assert sum(bench.view(name).used["cpu"] for name in "abc") <= 6
    assert bench.running == {"borrower-0", "in-a", "in-b"}


def test_usage_still_counts_after_its_resource_leaves_the_definition():
    bench = Bench(node(cpu=100, gpu=100), member("a", quota(cpu=4, gpu=2)), member("b", quota(cpu=4, gpu=2)))
    bench.submit(job("holder").needs(cpu=1, gpu=2).in_queue("a").having(preemptible=False))
    bench.apply(member("a", quota(cpu=4)))
    assert bench.view("a").used["gpu"] == 2
    bench.submit(job("next").needs(gpu=1).in_queue("b"))
    assert bench.why("next").code is Code.QUOTA
    bench.finish("holder")
    assert bench.running == {"next"}


@pytest.mark.parametrize("restart", [False, True])
def test_the_freed_room_goes_to_the_preemptor_and_not_back_to_a_victim(restart):
    # The victims' queue is served first, so order alone would give the room back to them.
    bench = Bench(node(cpu=4), queue("ours", quota(cpu=4)), queue("theirs", priority=9))
    bench.submit(*(job(name).needs(cpu=2).in_queue("theirs") for name in ("quick", "slow")))
    bench.submit(job("owner").needs(cpu=4).in_queue("ours"))
    bench.victims_leave("quick")
    if restart:
        bench.restart()
    assert bench.running == {"slow"}
    assert bench.why("owner").code is Code.PREEMPTING
    bench.victims_leave("slow")
    assert (bench.running, sorted(bench.evicted)) == ({"owner"}, ["quick", "slow"])
