"""Which nodes a gang gets, and how elastic gangs grow and shrink."""

import pytest

from hanse.core.scheduling.claims import Admit
from hanse.core.scheduling.matching import meets
from hanse.model.nodes import Requirement, Taint
from hanse.model.queues import Victims
from tests.core.scheduling.builders import Bench, job, member, node, queue, quota


def test_packing_fills_the_fullest_node_and_spreading_takes_the_emptiest():
    bench = Bench(node("a", cpu=8), node("b", cpu=4), node("c", cpu=6))
    bench.submit(job("packed").needs(3, cpu=1))
    bench.submit(job("spread").needs(4, cpu=1).spread())
    assert (bench.nodes_of("packed"), bench.nodes_of("spread")) == (["b"] * 3, ["a", "a", "c", "b"])


def test_a_gang_that_largest_first_cannot_place_is_found_by_backtracking():
    bench = Bench(node("a", cpu=7), node("b", cpu=7))
    bench.submit(job("gang").needs(2, cpu=3).needs(4, cpu=2))
    assert sorted(bench.nodes_of("gang")[:2]) == ["a", "b"]


def test_a_party_with_one_possible_node_is_not_crowded_out_by_its_own_gang():
    bench = Bench(node("a", labels={"disk": "ssd"}, cpu=4), node("b", cpu=5))
    bench.submit(job("gang").needs(cpu=4).needs(cpu=1).on(disk="ssd"))
    assert bench.nodes_of("gang") == ["b", "a"]


def test_a_device_is_handed_out_once_also_across_a_restart():
    bench = Bench(node(gpu=4, devices={"gpu": ("0", "1", "2", "3")}))
    bench.submit(job("a").needs(gpu=1), job("b").needs(gpu=2))
    bench.finish("a")
    bench.restart()
    bench.submit(job("c").needs(2, gpu=1), job("d").needs(gpu=1))
    devices = {name: [seat.devices["gpu"] for seat in seats] for name, seats in bench.scheduler.seats().items()}
    assert devices == {"b": [("1", "2")], "c": [("0",), ("3",)]}


def test_taints_bar_or_put_off_jobs_that_do_not_tolerate_them():
    barred, shunned = (Taint("gpu"),), (Taint("old", effect="PreferNoSchedule"),)
    bench = Bench(node("barred", taints=barred, cpu=1), node("shunned", taints=shunned, cpu=1), node("plain", cpu=2))
    bench.submit(*(job(name).needs(cpu=1) for name in "abcd"), job("e").needs(cpu=1).tolerating("gpu"))
    assert [bench.nodes_of(name)[0] for name in "abce"] == ["plain", "plain", "shunned", "barred"]
    assert "d" not in bench.running


@pytest.mark.parametrize(
    ("operator", "values", "holds"),
    [
        ("In", ("8",), [True, False, False]),
        ("NotIn", ("8",), [False, True, True]),
        ("Exists", (), [True, True, False]),
        ("DoesNotExist", (), [False, False, True]),
        ("Gt", ("7",), [True, False, False]),
        ("Lt", ("10",), [True, False, False]),
    ],
)
def test_selector_operators(operator, values, holds):
    assert [meets(labels, Requirement("k", operator, values)) for labels in ({"k": "8"}, {"k": "x"}, {})] == holds


def test_a_job_that_asks_for_nothing_starts_on_a_full_node():
    bench = Bench(node("a", cpu=1), node("b", cpu=1))
    bench.submit(job("full").needs(2, cpu=1), job("light").needs(50, cpu=0))
    assert bench.size_of("light") == 50


def test_a_drained_node_keeps_its_seats_and_gets_no_new_ones():
    bench = Bench(only := node(cpu=4))
    bench.submit(job("old").needs(cpu=1))
    bench.scheduler.set_node(only, False, "drained")
    bench.submit(job("new").needs(cpu=1))
    assert (bench.running, bench.scheduler.node_used("alice/n")) == ({"old"}, {"cpu": 1000})
    bench.apply(only)
    assert bench.running == {"old", "new"}


def test_a_node_that_shrinks_or_goes_under_its_seats_is_not_given_more():
    bench = Bench(node(cpu=4))
    bench.submit(job("old").needs(cpu=3))
    bench.apply(node(cpu=2))
    bench.submit(job("new").needs(cpu=1))
    bench.scheduler.remove_node("alice/n")
    bench.finish("old")
    assert not bench.running
    bench.apply(node(cpu=2))
    assert bench.running == {"new"}


def test_extras_come_with_the_minimum_and_only_from_room_that_no_minimum_can_use():
    bench = Bench(node(cpu=6))
    decisions = bench.submit(job("elastic").needs(8, minimum=2, cpu=1), job("plain").needs(cpu=3))
    assert [(type(d), d.claim, [s.extra for s in d.seats]) for d in decisions] == [
        (Admit, "elastic", [False, False, True]),
        (Admit, "plain", [False]),
    ]
    bench.finish("plain")
    assert bench.size_of("elastic") == 6


def test_extras_are_given_back_before_any_job_is_preempted():
    bench = Bench(node(cpu=6))
    bench.submit(job("low").needs(cpu=2).priority(-5), job("elastic").needs(8, minimum=2, cpu=1))
    bench.submit(job("new").needs(cpu=2))
    bench.settle()
    assert (bench.running, bench.evicted, bench.size_of("elastic")) == ({"low", "elastic", "new"}, ["elastic"], 2)


def test_extras_within_a_guarantee_do_not_yield_to_another_queue():
    bench = Bench(node(cpu=4), queue("a", quota(cpu=4)))
    bench.submit(job("elastic").needs(4, minimum=1, cpu=1).in_queue("a"))
    bench.submit(job("other").needs(cpu=1))
    assert (bench.running, bench.evicted) == ({"elastic"}, [])


def test_an_elastic_job_gets_its_queues_guarantee_from_anothers_extras():
    bench = Bench(node(cpu=10), queue("a", quota(cpu=5), priority=1), queue("b", quota(cpu=5)))
    bench.submit(job("in-a").needs(10, minimum=1, cpu=1).in_queue("a"))
    bench.submit(job("in-b").needs(10, minimum=1, cpu=1).in_queue("b"))
    bench.settle()
    assert (bench.size_of("in-a"), bench.size_of("in-b")) == (5, 5)
    assert sum(len(evict.seats) for evict in bench.evictions) == 5


@pytest.mark.parametrize("backlog_first", [False, True])
@pytest.mark.parametrize(
    ("queues", "due"),
    [
        ((queue("a"), queue("b")), 6),
        ((queue("a"), queue("b", weight=3)), 9),
        ((queue("a", quota(cpu=4)), queue("b", quota(cpu=8))), 8),
        ((member("a", quota(cpu=8)), member("b", quota(cpu=4))), 4),
    ],
)
def test_another_queues_backlog_does_not_keep_an_elastic_job_from_its_queues_due(queues, due, backlog_first):
    bench = Bench(node(cpu=12), *queues)
    elastic = [job("elastic").needs(12, minimum=1, cpu=1).in_queue("b")]
    backlog = [job(f"small-{n}").needs(cpu=1).in_queue("a") for n in range(40)]
    for jobs in (backlog, elastic) if backlog_first else (elastic, backlog):
        bench.submit(*jobs)
        bench.settle()
    evictions = len(bench.evictions)
    for _ in range(20):
        bench.finish(min(bench.running - {"elastic"}))
    assert (bench.size_of("elastic"), len(bench.running) - 1, len(bench.evictions)) == (due, 12 - due, evictions)


def test_a_queues_only_job_takes_extras_beyond_its_share_by_weight():
    bench = Bench(node(cpu=10), queue("other"))
    bench.submit(job("elastic").needs(10, minimum=1, cpu=1))
    bench.submit(job("big").needs(cpu=8).in_queue("other"))
    bench.settle()
    assert (bench.running, bench.size_of("elastic")) == ({"elastic", "big"}, 2)


@pytest.mark.parametrize(
    ("newcomer", "left"),
    [
        (job("equal").needs(cpu=1).in_queue("a"), 4),
        (job("higher").needs(cpu=1).in_queue("a").priority(1), 3),
        (job("lender").needs(cpu=1).in_queue("b"), 3),
        (job("lender-that-never-reclaims").needs(cpu=1).in_queue("c"), 4),
    ],
)
def test_extras_that_do_not_yield_go_singly_and_only_to_a_job_that_could_preempt(newcomer, left):
    queues = member("a", quota(cpu=2)), member("b", quota(cpu=1)), member("c", quota(cpu=1), reclaims=Victims.NEVER)
    bench = Bench(node(cpu=4), *queues)
    bench.submit(job("shards").needs(4, minimum=1, cpu=1).in_queue("a").having(yields_extras=False))
    bench.submit(newcomer)
    bench.settle()
    assert (bench.size_of("shards"), newcomer.name in bench.running) == (left, left == 3)
    assert all(evict.seats for evict in bench.evictions)


def test_a_gang_does_not_grow_past_its_work_or_while_it_leaves():
    bench = Bench(node(cpu=4))
    bench.submit(job("blocker").needs(cpu=2), job("a").needs(9, minimum=1, cpu=1), job("b").needs(9, minimum=1, cpu=1))
    bench.scheduler.resize("a", (2,))
    bench.scheduler.leaving("b")
    bench.finish("blocker")
    assert (bench.size_of("a"), bench.size_of("b")) == (2, 1)
