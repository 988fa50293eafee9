"""Quota, order and the states of queues."""

import pytest

from hanse.model.errors import HanseError
from hanse.model.nodes import Requirement, Taint
from hanse.model.queues import NAMESPACE_LABEL, Flavor, QueueAlias, QueueState, Victims
from hanse.model.reasons import Code
from tests.core.scheduling.builders import Bench, job, member, node, queue, quota


def flood(name, count=20, **resources):
    return [job(f"{name}-{n}").needs(**resources or {"cpu": 1}).in_queue(name) for n in range(count)]


def cpu_of(bench, *names):
    return [bench.view(name).used["cpu"] for name in names]


ROOM = {
    "a queue without a cohort has its own quota": (3, [member("a", quota(cpu=3), parent="")]),
    "idle quota in the cohort is lent": (7, [member("a", quota(cpu=3)), member("b", quota(cpu=4))]),
    "a borrowing limit bounds that": (5, [member("a", quota(cpu=3, limit={"cpu": 5})), member("b", quota(cpu=4))]),
    "so does a lending limit": (4, [member("a", quota(cpu=3)), member("b", quota(cpu=4, lendable={"cpu": 1}))]),
    "another cohort lends nothing": (3, [member("a", quota(cpu=3)), member("b", quota(cpu=4), parent="other")]),
    "a cohort's quota adds to its queues'": (
        5,
        [member("a", quota(cpu=3)), member("cohort", quota(cpu=2), parent="", cohort=True)],
    ),
    "a cohort's borrowing limit comes on top of its queues' quota": (
        4,
        [
            member("a", quota(cpu=3)),
            member("cohort", quota(cpu=0, limit={"cpu": 1}), parent="all", cohort=True),
            member("b", quota(cpu=9), parent="all"),
        ],
    ),
    "without a pool only the nodes bound a queue": (10, [queue("a", quota(cpu=3)), queue("b", quota(cpu=4))]),
    "or its limit": (6, [queue("a", quota(cpu=3, limit={"cpu": 6}))]),
    "or its parent's limit": (2, [queue("a", parent="p"), queue("p", quota(limit={"cpu": 2}))]),
    "or what another queue keeps": (7, [queue("a"), queue("b", quota(cpu=4, lendable={"cpu": 1}))]),
    "a quota of pods counts replicas": (2, [member("a", quota(cpu=9, pods=2))]),
}


@pytest.mark.parametrize(("cpu", "queues"), ROOM.values(), ids=ROOM)
def test_how_much_a_queue_may_use(cpu, queues):
    bench = Bench(node(cpu=10), *queues)
    bench.submit(*flood("a"))
    assert cpu_of(bench, "a") == [cpu]


def test_queues_share_by_weight():
    bench = Bench(node(cpu=12), queue("a"), queue("b", weight=2))
    bench.submit(*flood("a"), *flood("b"))
    assert cpu_of(bench, "a", "b") == [4, 8]


def test_shares_are_of_each_queues_dominant_resource():
    # The example of Ghodsi et al., "Dominant Resource Fairness": each ends up with two thirds.
    bench = Bench(node(cpu=9, memory="18Gi"), queue("a"), queue("b"))
    bench.submit(*flood("a", cpu=1, memory="4Gi"), *flood("b", cpu=3, memory="1Gi"))
    assert (bench.view("a").running, bench.view("b").running) == (3, 2)


def test_a_department_gets_no_more_for_having_more_teams():
    teams = [queue("a", parent="big"), queue("b", parent="big"), queue("c", parent="small")]
    bench = Bench(node(cpu=12), queue("big"), queue("small"), *teams)
    bench.submit(*flood("a"), *flood("b"), *flood("c"))
    assert cpu_of(bench, "a", "b", "c", "big") == [3, 3, 6, 6]


def test_freed_room_goes_to_the_queue_that_has_the_least():
    bench = Bench(node(cpu=6), *(queue(name, reclaimable=False) for name in "abc"))
    bench.submit(*flood("a"), *flood("b"), *flood("c"))
    bench.finish("c-0", "c-1", "b-0")
    assert cpu_of(bench, "a", "b", "c") == [2, 2, 2]


def test_a_job_that_need_not_borrow_goes_before_one_that_must():
    bench = Bench(node(cpu=100), member("a", quota(cpu=2)), member("b", quota(cpu=2)))
    bench.submit(job("borrows").needs(cpu=3).in_queue("a").priority(9), job("owns").needs(cpu=2).in_queue("b"))
    assert (bench.running, bench.evicted) == ({"owns"}, [])


def test_a_queue_of_higher_priority_is_served_first():
    bench = Bench(node(cpu=4), queue("a"), queue("b", priority=1, reclaimable=False))
    bench.submit(*flood("a"), *flood("b"))
    assert cpu_of(bench, "a", "b") == [0, 4]


def test_within_a_queue_jobs_go_by_priority_and_then_by_age():
    bench = Bench(node(cpu=1))
    bench.submit(*(job(name).needs(cpu=1).priority(n) for name, n in zip("abcd", (0, 5, 0, 5), strict=True)))
    assert [bench.scheduler.standing(name).position for name in "dac"] == [1, 2, 3]
    for name in "bdac":
        assert bench.running == {name}
        bench.finish(name)


def test_a_joint_job_does_not_jump_one_queue_on_its_turn_in_another():
    bench = Bench(node(cpu=1), node(domain="bob", cpu=1), queue("default", priority=9))
    bench.submit(job("bobs").needs(cpu=1, at="bob"), job("joint").needs(cpu=1).needs(cpu=1, at="bob"))
    assert bench.running == {"bobs"}


@pytest.mark.parametrize(("strict", "running"), [(False, {"first", "small"}), (True, {"first"})])
def test_only_a_strict_queue_holds_small_jobs_behind_a_big_one(strict, running):
    bench = Bench(node(cpu=4), queue("default", strict_order=strict))
    bench.submit(job("first").needs(cpu=2), job("big").needs(cpu=4), job("small").needs(cpu=1))
    assert bench.running == running
    bench.finish("big")
    assert bench.running == {"first", "small"}


@pytest.mark.parametrize(
    "hopeless", [job("x").needs(cpu=5), job("x").needs().on(a="b"), job("x").needs().needs(at="bob")]
)
def test_a_job_that_fits_nowhere_blocks_nobody_even_in_a_strict_queue(hopeless):
    bench = Bench(node(cpu=4), queue("default", strict_order=True))
    bench.submit(hopeless.priority(9), job("whole").needs(cpu=4))
    assert (bench.running, bench.evicted) == ({"whole"}, [])


@pytest.mark.parametrize(
    "holder",
    [
        lambda state: queue("a", parent="p", state=state),
        lambda state: queue("p", state=state),
        lambda state: QueueAlias("alice", "mine", "a", state=state),
    ],
    ids=["queue", "parent", "alias"],
)
@pytest.mark.parametrize(("state", "left"), [(QueueState.HELD, {"old"}), (QueueState.DRAINING, set())])
def test_a_held_queue_starts_nothing_and_a_draining_one_also_empties(holder, state, left):
    bench = Bench(node(cpu=4), queue("p"), queue("a", parent="p"), holder(QueueState.OPEN))
    bench.submit(job("old").needs(cpu=1).in_queue("a", alias="mine"))
    bench.apply(holder(state))
    bench.submit(job("new").needs(cpu=1).in_queue("a", alias="mine"))
    bench.settle()
    assert (bench.running, bench.why("new").code) == (left, Code.QUEUE_HELD)
    bench.apply(holder(QueueState.OPEN))
    assert bench.running == {"old", "new"}


def test_a_queue_takes_only_its_namespaces():
    bench = Bench(node(cpu=4), queue("default", namespaces=(Requirement(NAMESPACE_LABEL, "In", ("ml",)),)))
    bench.submit(job("in").needs(cpu=1).having(namespace="ml"), job("out").needs(cpu=1))
    assert bench.running == {"in"}
    assert bench.why("out").message == "queue default at alice takes no jobs from namespace default"


def test_a_job_waits_for_its_missing_queue_and_flavor():
    bench = Bench(node(cpu=4))
    bench.submit(job("early").needs(cpu=1).in_queue("a"))
    assert bench.why("early").message == "queue a at alice does not exist"
    bench.apply(member("a", quota("x", cpu=1)))
    assert bench.why("early").message == "queue a at alice has quota in flavor x, which does not exist"
    bench.apply(Flavor("alice", "x"))
    assert bench.running == {"early"}


def test_flavors_are_tried_in_order_for_each_group_of_resources():
    bench = Bench(
        node("s", labels={"kind": "spot"}, cpu=9, licence=9),
        node("d", labels={"kind": "demand"}, cpu=9, licence=9),
        *(Flavor("alice", kind, {"kind": kind}) for kind in ("spot", "demand")),
        Flavor("alice", "seats"),
        member("a", quota("spot", cpu=1), quota("demand", cpu=1), quota("seats", licence=5)),
    )
    bench.submit(*flood("a", 3, cpu=1, licence=1))
    assert (bench.nodes_of("a-0"), bench.nodes_of("a-1"), bench.why("a-2").code) == (["s"], ["d"], Code.QUOTA)
    assert bench.view("a").used_by_flavor == {"demand": {"cpu": 1}, "spot": {"cpu": 1}, "seats": {"licence": 2}}


def test_a_tainted_flavor_is_for_jobs_that_tolerate_it():
    flavors = (Flavor("alice", "spot", taints=(Taint("spot"),)), Flavor("alice", "demand"))
    bench = Bench(node(cpu=9), *flavors, member("default", quota("spot", cpu=4), quota("demand", cpu=4)))
    bench.submit(job("careful").needs(cpu=1), job("thrifty").needs(cpu=2).tolerating("spot"))
    assert bench.view("default").used_by_flavor == {"demand": {"cpu": 1}, "spot": {"cpu": 2}}


def test_lowering_a_quota_evicts_nothing_and_admits_nothing_until_usage_is_below_it():
    bench = Bench(node(cpu=9), member("a", quota(cpu=3)))
    bench.submit(*flood("a", 4))
    bench.apply(member("a", quota(cpu=2)))
    bench.finish("a-0")
    assert (bench.running, bench.evicted) == ({"a-1", "a-2"}, [])
    bench.finish("a-1")
    assert bench.running == {"a-2", "a-3"}


def test_a_view_shows_what_is_borrowed():
    bench = Bench(node(cpu=9), member("a", quota(cpu=2, limit={"cpu": 3})), member("b", quota(cpu=4)))
    bench.submit(*flood("a", 5))
    view = bench.view("a")
    assert (view.guaranteed, view.limit, view.borrowed) == ({"cpu": 2}, {"cpu": 3}, {"cpu": 1})
    assert (view.used, view.running, view.waiting) == ({"cpu": 3, "memory": 0}, 3, 2)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (queue("top", parent="leaf"), "own ancestor: top -> leaf -> top"),
        (queue("new", parent="new"), "own ancestor"),
        (member("new", parent="top"), "cannot be in one tree"),
        (queue("top", parent="level-30"), "more than 32 levels"),
    ],
)
def test_a_definition_that_breaks_the_tree_is_refused(bad, words):
    chain = [queue(f"level-{n}", parent=f"level-{n - 1}" if n else "") for n in range(31)]
    bench = Bench(queue("top"), queue("leaf", parent="top"), *chain)
    with pytest.raises(HanseError, match=words):
        bench.scheduler.check_definition(bad)


def test_one_large_job_ending_starts_small_ones_in_every_queue():
    bench = Bench(
        node(cpu=3), queue("big", reclaimable=False), *(queue(name, reclaims=Victims.NEVER) for name in "abc")
    )
    bench.submit(job("large").needs(cpu=3).in_queue("big"))
    bench.submit(*(job(name).needs(cpu=1).in_queue(name) for name in "abc"), job("next").needs(cpu=3).in_queue("big"))
    bench.finish("large")
    assert bench.running == {"a", "b", "c"}


def test_a_joint_job_that_another_domain_holds_up_for_good_stops_blocking_a_strict_queue():
    bench = Bench(node(cpu=4), node(domain="bob", cpu=4), queue("default", strict_order=True))
    bench.submit(job("at-bob").needs(cpu=4, at="bob"))
    bench.submit(job("joint").needs(cpu=1).needs(cpu=1, at="bob"), job("behind").needs(cpu=1))
    assert bench.why("behind").code is Code.BEHIND
    bench.apply(queue("default", domain="bob", state=QueueState.HELD))
    assert bench.running == {"at-bob", "behind"}
