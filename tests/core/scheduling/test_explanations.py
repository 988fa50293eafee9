"""What a waiting or evicted job is told."""

import pytest

from hanse.model.nodes import Taint
from hanse.model.reasons import Code
from tests.core.scheduling.builders import Bench, job, member, node, queue, quota


def test_a_shortage_names_the_resource_the_best_node_and_who_holds_it():
    bench = Bench(node("node-a", cpu=4, memory="9Gi"), node("node-b", cpu=8, memory="9Gi"))
    bench.submit(job("other").needs(cpu=4), job("etl-3").needs(cpu=4), job("etl-4").needs(cpu=1.5))
    bench.submit(*(job(f"train-{n}").needs(cpu=4, memory="1Gi") for n in range(6, 11)))
    standing = bench.scheduler.standing("train-7")
    assert (standing.queue, standing.position, standing.of) == ("default", 2, 5)
    assert standing.reason.message == "needs 4 cpu on one node; the most free is 2.5, on alice/node-b"
    assert standing.reason.detail == "held by etl-3 (4 cpu), etl-4 (1.5 cpu)"
    bench.finish("etl-4", "train-6")
    assert bench.why("train-8").detail == "held by etl-3 (4 cpu), train-7 (4 cpu)"


WAITS = {
    "own limit": (
        [queue("default", quota(limit={"cpu": 3}))],
        job("j").needs(cpu=2),
        Code.QUOTA,
        "needs 2 cpu; queue default at alice has a limit of 3, of which 2 in use",
    ),
    "cohort": (
        [member("default", quota(cpu=2)), member("b", quota(cpu=3, lendable={"cpu": 1}))],
        job("j").needs(cpu=2),
        Code.QUOTA,
        "needs 2 cpu; cohort cohort at alice has a quota of 5, of which 2 in use, and 2 kept for other queues",
    ),
    "gang": (
        [],
        job("j").needs(4, cpu=1),
        Code.INSUFFICIENT_RESOURCES,
        "needs 4 replicas of 1 cpu at once; alice has room for 2",
    ),
    "too big for any node": (
        [],
        job("j").needs(cpu=1, memory="64Gi"),
        Code.NEVER_FITS,
        "needs 64 GiB memory on one node; the largest has 8 GiB, on alice/n",
    ),
    "too many": (
        [],
        job("j").needs(3, cpu=2),
        Code.NEVER_FITS,
        "needs 3 replicas of 2 cpu at once; alice has room for 2, even when idle",
    ),
    "a resource that no node has": (
        [],
        job("j").needs(gpu=1),
        Code.NEVER_FITS,
        "needs 1 gpu; no node of alice that it may use has any",
    ),
    "never together": (
        [node("g", cpu=1, gpu=1)],
        job("j").needs(cpu=2, gpu=1),
        Code.NEVER_FITS,
        "needs 2 cpu and 1 gpu on one node; no node has all of that, and alice/g has 1 cpu",
    ),
    "over the quota": (
        [member("default", quota(cpu=2), parent="")],
        job("j").needs(cpu=3),
        Code.NEVER_FITS,
        "needs 3 cpu; queue default at alice has a quota of 2",
    ),
    "no quota for a resource": (
        [member("default", quota(cpu=4))],
        job("j").needs(memory="1Gi"),
        Code.NEVER_FITS,
        "needs 1 GiB memory; queue default at alice has no quota for it",
    ),
    "selector and taint": (
        [node("t", labels={"disk": "ssd"}, taints=(Taint("db"),), cpu=1)],
        job("j").needs(cpu=1).on(disk="ssd"),
        Code.NO_MATCHING_NODE,
        "no node of alice matches: 1 node without disk=ssd; 1 node with the taint db:NoSchedule",
    ),
    "no agent": ([], job("j").needs(cpu=1).needs(cpu=1, at="bob"), Code.NO_AGENT, "bob has no agent"),
}


@pytest.mark.parametrize(("things", "waiter", "code", "message"), WAITS.values(), ids=WAITS)
def test_why_it_waits(things, waiter, code, message):
    bench = Bench(node(cpu=4, memory="8Gi"), *things)
    bench.submit(job("holder").needs(cpu=2), waiter)
    assert (bench.why("j").code, bench.why("j").message) == (code, message)


@pytest.mark.parametrize(
    ("state", "code"), [("offline", Code.NO_AGENT), ("lost", Code.NO_AGENT), ("drained", Code.NO_MATCHING_NODE)]
)
def test_a_node_that_cannot_be_used_is_named_with_its_state(state, code):
    bench = Bench(node(cpu=1))
    bench.scheduler.set_node(node(domain="bob", cpu=1), False, state)
    bench.submit(job("j").needs(cpu=1).needs(cpu=1, at="bob"))
    reason = bench.why("j")
    assert (reason.code, reason.party, reason.message.rpartition(": ")[2]) == (code, "bob", f"bob/n is {state}")


def test_a_joint_job_stands_in_the_queue_of_the_domain_that_is_short():
    bench = Bench(node(cpu=1), node(domain="bob", cpu=1), queue("guests", domain="bob"))
    bench.submit(job("secret").needs(cpu=1, at="bob").in_queue("guests"))
    bench.submit(job("joint").needs(cpu=1).needs(cpu=1, at="bob").in_queue("guests"))
    standing = bench.scheduler.standing("joint")
    assert (standing.queue, standing.reason.detail) == ("guests", "held by secret (1 cpu)")
    assert "secret" not in repr(standing.reason.seen_by("alice"))


def test_victim_and_preemptor_are_told_of_each_other():
    bench = Bench(node(cpu=1))
    bench.submit(job("low").needs(cpu=1))
    (evict,) = bench.submit(job("urgent-1").needs(cpu=1).priority(9))
    assert evict.reason.message == "preempted by urgent-1, which has priority 9 against 0 in queue default"
    assert (bench.why("urgent-1").code, bench.why("urgent-1").detail) == (Code.PREEMPTING, "it preempted low")


def test_a_preemptors_name_stays_in_its_domain():
    bench = Bench(node(cpu=1), node(domain="bob", cpu=1))
    bench.submit(job("joint").needs(cpu=1).needs(cpu=1, at="bob"))
    (evict,) = bench.submit(job("urgent-1").needs(cpu=1, at="bob").priority(9))
    assert evict.reason.seen_by("bob").detail == "preempted by urgent-1"
    assert "urgent-1" not in repr(evict.reason.seen_by("alice"))


@pytest.mark.parametrize(("nodes", "code"), [(2, Code.NEVER_FITS), (80, Code.INSUFFICIENT_RESOURCES)])
def test_a_gang_is_said_never_to_fit_only_if_the_search_has_shown_it(nodes, code):
    bench = Bench(*(node(f"n{n}", cpu=10) for n in range(nodes)))
    bench.submit(job("tight").needs(nodes - 1, cpu=6).needs(3, cpu="4500m"), job("behind").needs(cpu=1))
    assert (bench.why("tight").code, bench.running) == (code, {"behind"})
