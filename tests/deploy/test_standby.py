"""Two hubs on one PostgreSQL database, with a site that knows both."""

import itertools
import json
import shutil
import threading

import httpx
import pytest

from tests.cluster import until
from tests.deployment import Deployment
from tests.e2e import serving
from tests.e2e.jobs import gated, started, starts
from tests.e2e.peers import Organisation, agreed, linked, together
from tests.store.postgres import LEADERS, ask

pytestmark = pytest.mark.postgres


@pytest.fixture
def world(tmp_path):
    with Deployment(tmp_path) as deployment:
        yield deployment


def stands_by(hub, times=1):
    until(lambda: hub.log().count("standby: another hub leads") >= times, 120)


def pair(world, url):
    """The leader, its standby, and a site."""
    first = world.hub("--store", url)
    second = world.server("hub", "hub").start("--listen", "127.0.0.1:0", "--store", url, wait=False)
    stands_by(second)
    other = f"http://127.0.0.1:{second.port}"
    client = json.loads((first.home / "client.json").read_text())
    (second.home / "client.json").write_text(json.dumps({**client, "url": other}))
    return first, second, world.site(first, "alice", "--hub", first.url, "--hub", other, "--cpu", "64")


def submit(site, name, script):
    """Whether it was acknowledged."""
    body = {"name": name, "command": ["sh", "-c", script], "cpu": "100m"}
    return site.http("POST", "/hanse/v1/jobs", json=body).is_success


def test_killing_the_leader_under_load_loses_no_acknowledged_job_and_runs_none_twice(world, postgres_url, tmp_path):
    first, second, alice = pair(world, postgres_url)
    assert submit(alice, "long", gated(tmp_path / "gate"))
    started(tmp_path / "gate")
    acknowledged, numbers, enough = [], itertools.count(), threading.Event()

    def load():
        while not enough.is_set():
            name = f"job-{next(numbers)}"
            if submit(alice, name, f"echo {name} >> {tmp_path}/ran"):
                acknowledged.append(name)
            else:
                enough.wait(0.1)

    threads = [threading.Thread(target=load) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        until(lambda: len(acknowledged) >= 40)
        first.kill()
        second.wait_ready()
        so_far = len(acknowledged)
        until(lambda: len(acknowledged) >= so_far + 20)
    finally:
        enough.set()
        for thread in threads:
            thread.join()

    assert second.fingerprint == first.fingerprint
    (tmp_path / "gate").touch()
    for name in ("long", *acknowledged):
        alice.reach(name, "Succeeded")
    ran = (tmp_path / "ran").read_text().split()
    assert len(ran) == len(set(ran))
    assert set(acknowledged) <= set(ran)
    assert len(starts(tmp_path / "gate")) == 1


def test_a_frozen_leader_is_fenced_and_stands_by_and_a_reset_token_counts_at_both(world, postgres_url):
    first, second, alice = pair(world, postgres_url)
    with first.frozen():
        second.wait_ready()
        until(lambda: second.native("GET", "nodes")["nodes"][0]["state"] == "Ready")
    stands_by(first)
    with pytest.raises(httpx.ConnectError):
        first.http("GET", "/hanse/v1/jobs")
    until(lambda: submit(alice, "after", "true") or alice.http("GET", "/hanse/v1/jobs/after").is_success)
    alice.reach("after", "Succeeded")

    before = json.loads((second.home / "hub.json").read_text())["token_hash"]
    second.hanse("token", "reset")
    until(lambda: json.loads((second.home / "hub.json").read_text())["token_hash"] != before)
    token = json.loads((second.home / "client.json").read_text())["token"]
    second.stop()
    until(lambda: first.log().count("ready: ") >= 2, 120)
    assert first.http("GET", "/hanse/v1/jobs").status_code == 401
    assert first.http("GET", "/hanse/v1/jobs/after", headers={"Token": token}).json()["phase"] == "Succeeded"


def test_a_hub_moves_to_postgresql_and_back_while_a_job_runs(world, postgres_url, tmp_path):
    hub = world.hub()
    alice = world.site(hub, "alice")
    assert submit(alice, "long", gated(tmp_path / "gate"))
    alice.reach("long", "Running")
    hub.stop()
    refused = hub.hanse("hub", "--store", postgres_url, check=False)
    assert "would start without them" in refused.stderr

    def move(*flags):
        hub.hanse("backup", file := tmp_path / f"move-{len(flags)}.tar.gz")
        hub.stop()
        shutil.rmtree(hub.home)
        hub.hanse("restore", file, "--carry-on", *flags)
        assert (hub.home / "hub/hub.db").exists() != bool(flags)
        hub.start()
        until(lambda: hub.native("GET", "nodes")["nodes"][0]["state"] == "Ready")

    move("--store", postgres_url)
    ask(postgres_url, LEADERS.replace("SELECT pid", "SELECT pg_terminate_backend(pid)"))  # as a restart of it would
    until(lambda: "starts over" in hub.log() and "ready: " in hub.log().rpartition("starts over")[2], 120)
    assert hub.native("GET", "jobs/long")["phase"] == "Running"
    move()
    (tmp_path / "gate").touch()
    assert hub.reach("long", "Succeeded")["retries"] == 0
    assert len(starts(tmp_path / "gate")) == 1


def test_a_backup_made_at_a_standby_is_of_the_same_hub(world, postgres_url, tmp_path):
    first = world.hub("--store", postgres_url)
    second = world.server("hub", "hub").start("--listen", "127.0.0.1:0", "--store", postgres_url, wait=False)
    stands_by(second)

    def authority(hub):
        asked = {"common_name": "x", "key_type": "PKCS#8"}
        answer = hub.http("POST", "/api/v1/certificate/generate", json=asked, headers={"Token": first.entry["token"]})
        return answer.json()["cert_chain"][-1]

    before = authority(first)
    assert "would start without them" in first.hanse("hub", "--store", "", check=False).stderr
    second.hanse("backup", tmp_path / "hub.tar.gz")
    restored = world.server("hub", "hub")
    restored.hanse("restore", tmp_path / "hub.tar.gz")
    restored.start("--listen", "127.0.0.1:0")
    (restored.home / "client.json").write_text(json.dumps({**first.entry, "url": restored.url}))
    assert restored.fingerprint == first.fingerprint
    assert authority(restored) == before


def test_a_peer_s_hub_is_restored_into_postgresql_and_catches_up(world, postgres_url, tmp_path):
    both = alice, bob = together(lambda: Organisation(world, "alice"), lambda: Organisation(world, "bob"))
    for each in both:
        each.hub.stop()
        each.hub.start("--lost-after", "10m")
    until(lambda: all(each.site.http("GET", "/hanse/v1/jobs").is_success for each in both), 120)
    bob.accept(alice)
    linked(*both)
    world.introduce(alice.site, bob.site)
    for each in both:
        each.site.native("POST", "apply", content=serving.app())
    alice.site.native("POST", "apply", content=serving.deployment("scorer", "v1", 1))
    bob.approve("scorer")
    bob.approve(ended := alice.submit(bob))
    bob.act("suspend", ended)
    bob.site.reach(ended, "Suspended")

    bob.hub.hanse("backup", tmp_path / "hub.tar.gz")
    bob.act("resume", ended)
    bob.act("suspend", "scorer")
    bob.site.reach("scorer", "Suspended")
    bob.act("resume", "scorer")
    alice.site.reach("scorer", "Running")
    alice.open_gate(ended), bob.open_gate(ended)
    assert agreed(ended, *both)["phase"] == "Succeeded"
    ran = bob.starts(ended)
    bob.hub.stop()
    shutil.rmtree(bob.hub.home)
    bob.hub.hanse("restore", tmp_path / "hub.tar.gz", "--store", postgres_url)
    bob.hub.start()

    until(lambda: bob.has(ended), 120)
    assert agreed(ended, *both)["phase"] == "Succeeded"
    assert bob.starts(ended) == ran
    assert "restored from a backup" in alice.site.reach("scorer", "Suspended")["reason"]["message"]
    bob.site.reach("scorer", "Suspended")
    bob.act("resume", "scorer")
    until(lambda: all(each.site.native("GET", "services/scorer")["reason"] is None for each in both), 120)
    assert [job["name"] for job in bob.hub.native("GET", f"jobs?search={ended}&phase=Succeeded")["jobs"]] == [ended]
