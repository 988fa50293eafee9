"""A shared hub across real networks: firewalls, nginx with a path prefix, and an HTTP proxy."""

import asyncio
import json
import re
import socket
import sys
from pathlib import Path

import pytest

from hanse.net.hops import trace
from tests.cluster import is_running, until
from tests.deploy.work import allow, faults, hold_together, hops, intersect, submit_together
from tests.deployment import Deployment
from tests.e2e.jobs import gated, started, starts

pytestmark = pytest.mark.network


def documented_location():
    """The manual's own nginx configuration."""
    manual = (Path(__file__).parents[2] / "docs" / "deploy.md").read_text()
    return re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]


def misconfigured_locations():
    right = documented_location()
    return "".join(
        wrong.replace("/hanse/", f"/{prefix}/", 1)
        for prefix, wrong in {
            "unstripped": right.replace("7443/", "7443"),
            "no-upgrade": re.sub("proxy_set_header.*", "", right),
            "no-upstream": right.replace("7443", "7440"),
        }.items()
    )


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The hub is behind nginx. Neither site accepts a connection, and bob gets out only through a proxy."""
    with Deployment(tmp_path_factory.mktemp("networks")) as world:
        centre, proxy, at_alice, at_bob = (world.host() for _ in range(4))
        centre.firewall(open_ports=[443])
        at_alice.firewall()
        at_bob.firewall(may_dial=[proxy])
        world.front = world.nginx(centre, documented_location() + misconfigured_locations())
        flags = ("--listen", "127.0.0.1:7443", "--url", f"{world.front}/hanse", "--lost-after", "12s")
        world.centre = world.hub(*flags, host=centre)
        world.proxy_url = world.proxy(proxy)
        world.alice = world.site(world.centre, "alice", host=at_alice, wait=False)
        world.bob = world.site(world.centre, "bob", host=at_bob, env={"HTTPS_PROXY": world.proxy_url})
        world.introduce(world.alice.wait_ready(), world.bob)
        yield world


def can_dial(source, address, port):
    with source.host.call(socket.socket) as probe:
        probe.settimeout(1)
        return probe.connect_ex((address, port)) == 0


def test_psi_crosses_nginx_and_a_proxy_between_sites_that_accept_no_connection(world):
    alice, bob = world.alice, world.bob
    assert not can_dial(world.centre, alice.host.address, alice.port)
    assert not can_dial(world.centre, bob.host.address, bob.port)
    assert not can_dial(bob, world.centre.host.address, 443)
    intersect(alice, bob)


@pytest.mark.parametrize(
    ("prefix", "advice"),
    [
        ("unstripped", "strip its path prefix"),
        ("no-upgrade", "Upgrade and Connection"),
        ("no-upstream", "cannot reach hanse"),
        ("misspelt", "compare the URL's prefix"),
    ],
)
def test_doctor_names_what_is_wrong_with_nginx(world, prefix, advice, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")  # this process, unlike the servers, has the environment of whoever runs it
    findings = world.alice.host.call(lambda: asyncio.run(trace(f"{world.front}/{prefix}", world.centre.fingerprint)))
    assert [(f.hop, f.health) for f in findings[-2:]] == [("TLS", "ok"), ("route", "broken")]
    assert advice in findings[-1].next


def test_doctor_follows_the_proxy_and_names_it_when_it_refuses(world):
    bob = world.bob
    checkup = bob.json("doctor", "alice")
    assert "leads to" in hops(checkup, "the hub")["proxy"]["detail"]
    assert "secret" not in json.dumps(checkup)
    assert hops(checkup, "partner alice")["route"]["detail"] == "relayed"

    bob.stop()
    try:
        for proxy, hop in ((world.proxy_url.replace("secret", "wrong"), "proxy"), ("", "TCP")):
            bob.env["HTTPS_PROXY"] = proxy
            checkup = json.loads(bob.hanse("doctor", "-o", "json", check=False).stdout)
            assert [fault["hop"] for fault in faults(checkup)] == [hop, "process"]
    finally:
        bob.env["HTTPS_PROXY"] = world.proxy_url
        bob.start()


def settled(world, name):
    """Both sides tell the same end, and neither holds anything for the job."""
    alice, bob = world.alice, world.bob
    job = alice.reach(name)
    seen = until(lambda: (answer := bob.http("GET", f"/hanse/v1/jobs/{name}")).is_success and answer.json())
    assert (seen["phase"], seen["finished_at"]) == (job["phase"], job["finished_at"])
    for site in (alice, bob):
        until(lambda site=site: site.native("GET", "nodes/node-1")["state"] == "Ready")
        until(lambda site=site: not any(site.native("GET", "queues/default")["used"].values()))
    return job


@pytest.mark.parametrize("stage", ["submission", "start", "end"])
def test_a_job_rides_out_a_short_cut(world, tmp_path, stage):
    alice, bob, gate = world.alice, world.bob, tmp_path / "gate"
    app = allow(gated(gate), alice, bob)
    if stage == "submission":
        with bob.host.unplugged():
            name = submit_together(app, alice, bob)
            assert alice.job(name)["reason"]["code"] == "NotDelivered"
    elif stage == "start":
        alice.native("POST", "nodes/node-1/drain")
        alice.reach(name := submit_together(app, alice, bob), "Queued")
        with bob.host.unplugged():
            alice.native("POST", "nodes/node-1/undrain")
            assert alice.job(name)["phase"] in ("Starting", "Queued")
            assert not starts(gate)  # alice starts nothing alone
    else:
        name = submit_together(app, alice, bob)
        pids = started(gate, 2)
        alice.reach(name, "Running")
        with bob.host.unplugged():
            gate.touch()
            until(lambda: not any(map(is_running, pids)))
    gate.touch()
    job = settled(world, name)
    # On a machine that stalls, a short cut is a long one.
    assert job["phase"] == "Succeeded" or job["reason"]["code"] == "NodeLost", job
    assert len(starts(gate)) == 2 or job["phase"] == "Failed"


def test_a_long_cut_fails_the_job_and_leaves_nothing_running(world):
    name, pids = hold_together(world.alice, world.bob)
    with world.bob.host.unplugged():
        reason = world.alice.reach(name, "Failed")["reason"]
        assert (reason["code"], reason["party"]) == ("NodeLost", "bob")
    settled(world, name)
    until(lambda: not any(map(is_running, pids.values())))


MEET = """
import os, socket, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    print("met", socket.create_server(address).accept()[1][0])
else:
    print("met", address[0], flush=True)  # first, since the master's end ends the job
    while socket.socket().connect_ex(address):
        time.sleep(0.05)
"""


def two_machine_job():
    """Each replica takes more than half a node."""
    container = {
        "name": "pytorch",
        "image": "none",
        "command": [sys.executable, "-c", MEET],
        "resources": {"requests": {"cpu": 5}},
    }
    role = {"replicas": 1, "template": {"spec": {"containers": [container]}}}
    spec = {"pytorchReplicaSpecs": {"Master": role, "Worker": role}}
    return {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "pair"}, "spec": spec}


def test_an_agent_on_another_machine_works_with_its_site_s_and_through_its_own_gateway(world):
    alice, machine = world.alice, world.host()
    carol = world.site(world.centre, "carol", host=world.host())
    world.introduce(alice, carol)
    assert carol.url.startswith("https://")
    listen = machine.listen()
    world.agent(carol, "far", "--listen", listen, "--gateway", f"https://{listen}", host=machine)
    carol.hanse("apply", "-f", "-", input=json.dumps(two_machine_job()))
    carol.reach("pair", "Succeeded")
    assert sorted(re.findall(r"met (\S+)", carol.hanse("logs", "pair").stdout)) == sorted(
        [carol.host.address, machine.address]
    )
    carol.native("POST", "nodes/node-1/drain")
    intersect(alice, carol)
    assert "table.fetch" in carol.hanse("audit").stdout
