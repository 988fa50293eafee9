import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster import is_running, until
from tests.e2e.jobs import gated, started, starts, submit, why

SMALL = (
    "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: small}, spec: {capability: {cpu: 3}}}"
)


def used(cluster, queue):
    return cluster.native("GET", f"queues/{queue}")["used"]["cpu"]


@pytest.mark.long
def test_deleting_at_any_moment_frees_exactly_what_a_job_held(own_cluster):
    cluster = own_cluster("--domains", "alice", "--cpu", "16")
    cluster.hanse("apply", "-f", "-", input=SMALL)
    readings, phases, done = set(), set(), threading.Event()

    def churn(seed):
        rng, alive = random.Random(seed), []
        for number in range(500):
            command = rng.choice((["true"], ["true"], ["sleep", "0.02"], ["sleep", "60"]))
            alive.append(
                submit(cluster, "", name=f"c{seed}-{number}", command=command, cpu=rng.choice((1, 2)), queue="small")
            )
            while len(alive) > (rng.randrange(4) if number < 499 else 0):
                name = alive.pop(rng.randrange(len(alive)))
                phases.add(cluster.native("DELETE", f"jobs/{name}")["phase"])

    def meter():
        while not done.wait(0.01):
            readings.add(used(cluster, "small"))

    with ThreadPoolExecutor(5) as pool:
        metering = pool.submit(meter)
        try:
            list(pool.map(churn, range(4)))
        finally:
            done.set()
        metering.result()
    assert max(readings) == 3
    assert {"Cancelled", "Running", "Succeeded"} <= phases  # it was deleted waiting, running and finished
    until(lambda: used(cluster, "small") == 0)
    assert cluster.json("get", "jobs") == []
    timeline = why(cluster, submit(cluster, "true", cpu=3, queue="small"))["timeline"]
    assert timeline[1] == timeline[0] | {"text": "placed on alice/node-1"}  # in the commit that accepted it


def test_a_victim_queues_again_for_free_and_both_sides_say_who_preempted_whom(own_cluster, tmp_path):
    cluster = own_cluster("--domains", "alice", "--cpu", "2")
    low, high = tmp_path / "low", tmp_path / "high"
    submit(cluster, gated(low), name="patient", cpu=2, ttl=0)
    [pid] = started(low)
    submit(cluster, gated(high), name="urgent", cpu=2, priority=10)
    started(high)
    assert not is_running(pid)
    job = cluster.job("patient")
    assert (job["phase"], job["preemptions"], job["expires_at"]) == ("Queued", 1, None)
    told = cluster.hanse("why", "patient").stdout
    assert "in queue default (1st of 1)" in told
    assert "preempted by urgent" in told
    assert "preempted patient" in cluster.hanse("why", "urgent").stdout
    low.touch()
    high.touch()
    job = cluster.native("GET", "jobs/patient/wait")
    assert (job["phase"], job["retries"], len(starts(low))) == ("Succeeded", 0, 2)


def test_devices_are_handed_out_by_id_and_draining_moves_work(own_cluster, tmp_path):
    nodes = ("--node", "a:nvidia.com/gpu=2", "--node", "b:devices.nvidia.com/gpu=4+7,taint.spot=true")
    cluster, gate = own_cluster("--domains", "alice", *nodes), tmp_path / "gate"
    script = f"echo $CUDA_VISIBLE_DEVICES >> {tmp_path}/ids; {gated(gate)}"
    name = submit(cluster, script, replicas=2, resources={"nvidia.com/gpu": 1}, tolerations=["spot"])
    started(gate, 2)
    first = {replica["node"] for replica in cluster.job(name)["tasks"][0]["parties"][0]["replicas"]}
    cluster.hanse("drain", first.pop().removeprefix("alice/"))
    started(gate, 4)
    assert sorted((tmp_path / "ids").read_text().split()) == ["0", "1", "4", "7"]
    gate.touch()
    assert cluster.reach(name, "Succeeded")["retries"] == 0


def test_a_queue_in_use_stays_and_an_unknown_one_is_refused(cluster):
    cluster.hanse("apply", "-f", "-", input=SMALL.replace("small", "in-use"))
    name = submit(cluster, "true", queue="in-use", suspended=True)
    assert name in cluster.hanse("delete", "queue", "in-use", check=False).stderr
    cluster.hanse("delete", "job", name)
    cluster.hanse("delete", "queue", "in-use")
    assert "no queue 'in-use'" in cluster.hanse("run", "--queue", "in-use", "--", "true", check=False).stderr
