import os
import random
import signal
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import httpx
import pytest

from tests.cluster import is_running, until
from tests.e2e.jobs import gated, start_psi, started, starts, submit, why


@pytest.mark.parametrize("victims", [("hub",), ("alice",), ("hub", "alice")])
def test_replicas_outlive_a_crash_and_an_exit_during_it_is_reported_truly(own_cluster, tmp_path, victims):
    cluster = own_cluster("--domains", "alice")
    long, short = tmp_path / "long", tmp_path / "short"
    survivor, leaver = submit(cluster, gated(long)), submit(cluster, gated(short, "exit 9"))
    before = [cluster.reach(name, "Running") for name in (survivor, leaver)]
    [pid], [short_pid] = started(long), started(short)
    with cluster.outage(*victims):
        opened = datetime.now(UTC)
        short.touch()
        until(lambda: not is_running(short_pid))
        time.sleep(0.5)  # so that the time of the exit differs from the time of the report
        resumed = datetime.now(UTC)
    job = cluster.reach(leaver, "Failed")
    assert opened < datetime.fromisoformat(job["finished_at"]) < resumed
    assert "status 9" in job["reason"]["message"]
    assert is_running(pid)
    long.touch()
    job = cluster.reach(survivor, "Succeeded")
    assert (job["started_at"], job["retries"], starts(long)) == (before[0]["started_at"], 0, [pid])


def test_a_job_that_ended_in_time_has_not_missed_its_deadline_because_the_hub_was_away(own_cluster, tmp_path):
    cluster, gate = own_cluster("--domains", "alice"), tmp_path / "gate"
    name = submit(cluster, gated(gate), deadline=4)
    began = datetime.fromisoformat(cluster.reach(name, "Running")["started_at"])
    with cluster.outage("hub"):
        gate.touch()
        until(lambda: (datetime.now(UTC) - began).total_seconds() > 4)
    cluster.reach(name, "Succeeded")


def test_no_restart_changes_a_finished_job_or_admits_it_again(own_cluster, tmp_path):
    cluster, gate = own_cluster("--domains", "alice"), tmp_path / "gate"
    gate.touch()
    names = [submit(cluster, gated(gate, then), ttl="1h") for then in ("sleep 0.1", "exit 3")]

    def seen():
        return [
            (cluster.reach(name), why(cluster, name), cluster.kuscia("job/query", {"job_id": name})) for name in names
        ]

    before = seen()
    cluster.kill("hub", "alice")
    assert seen() == before
    cluster.stop()
    cluster.start("--keep-finished", "1d")
    assert seen() == before
    assert cluster.json("get", "queue", "default")["used"]["cpu"] == 0
    assert len(starts(gate)) == 2


def test_a_psi_runs_on_while_the_hub_restarts_and_gives_one_result(own_cluster):
    cluster = own_cluster()
    for domain, ids in (("alice", range(9000)), ("bob", range(6000, 15_000))):
        cluster.hanse("data", "add", "ids", "-", "--domain", domain, input="id\n" + "".join(f"k{n}\n" for n in ids))
    name = start_psi(cluster)
    cluster.reach(name, "Running")
    cluster.kill("hub")
    assert cluster.reach(name, "Succeeded")["retries"] == 0
    assert sorted(cluster.hanse("data", "show", "both").stdout.split()[1:]) == sorted(
        f"k{n}" for n in range(6000, 9000)
    )
    assert [moment["text"] for moment in why(cluster, name)["timeline"]].count("started") == 1


def test_a_silent_node_is_lost_its_work_retried_and_its_stale_replicas_ended(own_cluster, tmp_path):
    cluster = own_cluster("--domains", "alice", "--lost-after", "3s")
    retried, given_up = tmp_path / "retried", tmp_path / "given-up"
    names = submit(cluster, gated(retried), retries=1, back_off=0), submit(cluster, gated(given_up))
    stale = started(retried) + started(given_up)
    with cluster.frozen("alice"):
        reason = cluster.reach(names[1], "Failed", domain=None)["reason"]
        assert (reason["code"], reason["party"]) == ("NodeLost", "alice")
        assert cluster.job(names[0], None)["reason"]["code"] == "NoAgent"
        assert cluster.native("GET", "nodes/node-1?domain=alice", None)["state"] == "Lost"
        assert all(map(is_running, stale))
    until(lambda: not any(map(is_running, stale)))
    started(retried, 2)
    retried.touch()
    assert cluster.reach(names[0], "Succeeded")["retries"] == 1
    assert cluster.job(names[1])["reason"] == reason


@pytest.mark.long
def test_every_acknowledged_job_runs_once_through_twenty_kills(own_cluster, tmp_path):
    cluster, rng = own_cluster("--cpu", "4", "--lost-after", "5m"), random.Random(20)
    runs, acknowledged, turn = tmp_path / "runs", {}, threading.Semaphore(0)

    def submit_all():
        for number in range(500):
            turn.acquire()
            name, domain, status = f"short-{number}", ("alice", "bob")[number % 2], 3 * (number % 5 == 0)
            body = {
                "name": name,
                "command": ["sh", "-c", f"echo {name} >> {runs}; sleep 0.0{number % 7}; exit {status}"],
            }
            while name not in acknowledged:
                try:
                    # 409: an earlier try was stored, and its answer was lost.
                    if cluster.http("POST", "/hanse/v1/jobs", domain, json=body).status_code in (201, 409):
                        acknowledged[name] = status
                except httpx.TransportError:
                    pass

    submitter = threading.Thread(target=submit_all, daemon=True)
    submitter.start()
    for kill in range(20):
        turn.release(25)
        target = 25 * kill + rng.randrange(1, 25)
        until(lambda target=target: len(acknowledged) >= target)
        cluster.kill(*rng.choice([["hub"], ["hub"], ["alice"], ["bob"], ["hub", "alice"], ["hub", "alice", "bob"]]))
    submitter.join()
    for name, status in acknowledged.items():
        job = until(lambda name=name: (j := cluster.native("GET", f"jobs/{name}/wait", None))["finished_at"] and j)
        assert (job["phase"], job["retries"]) == ("Failed" if status else "Succeeded", 0), job
        assert job["tasks"][0]["parties"][0]["replicas"][0]["exit_status"] == status
    assert Counter(runs.read_text().split()) == dict.fromkeys(acknowledged, 1)
    assert len(acknowledged) == 500


def test_killing_the_supervisor_leaves_no_server_and_loses_no_job(own_cluster, tmp_path):
    cluster, gate = own_cluster("--domains", "alice"), tmp_path / "gate"
    name = submit(cluster, gated(gate))
    started(gate)
    servers = [cluster.pid("hub"), cluster.pid("alice")]
    with cluster.process:
        os.kill(cluster.process.pid, signal.SIGKILL)
    cluster.start()
    assert not any(map(is_running, servers))
    gate.touch()
    cluster.reach(name, "Succeeded")
    assert len(starts(gate)) == 1
