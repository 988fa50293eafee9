"""`hanse doctor` names the hop that is broken."""

import asyncio
import json
import socket

import pytest

from hanse.net.hops import clock, trace
from tests.cluster import until
from tests.deploy.work import faults, hops
from tests.deployment import Deployment

WHOLE_WAY = ["name", "TCP", "proxy", "TLS", "route", "clock", "identity", "round trip", "throughput"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Bob announces a gateway that refuses every connection, and has not confirmed carol."""
    with Deployment(tmp_path_factory.mktemp("doctor")) as world, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        world.deaf = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        world.centre = world.hub("--tls", "on")
        world.alice = world.site(world.centre, "alice", direct=True, wait=False)
        world.carol = world.site(world.centre, "carol", "--hub", world.deaf, "--hub", world.centre.url, wait=False)
        world.bob = world.site(world.centre, "bob", "--gateway", world.deaf)
        world.introduce(world.alice.wait_ready(), world.bob)
        world.carol.wait_ready().native("PUT", "partners/bob", json={"fingerprint": world.bob.fingerprint})
        yield world


def examine(server, name=""):
    return server.native("POST", "doctor", json={"name": name})


@pytest.mark.long
def test_a_healthy_site_shows_its_disk_what_it_enforces_and_every_hop(world):
    checkup = world.bob.json("doctor", "alice")
    assert list(hops(checkup, "this machine")) == ["disk", "disk use", "sandbox", "limits"]
    assert list(hops(checkup, "the hub")) == WHOLE_WAY
    assert {finding["health"] for finding in hops(checkup, "the hub").values()} == {"ok"}
    assert hops(checkup, "partner alice")["route"]["detail"] == "direct"
    assert "MB/s" in hops(checkup, "partner alice")["throughput"]["detail"]
    assert world.bob.hanse("doctor").stdout.endswith("nothing is broken\n")


@pytest.mark.long
def test_a_dead_gateway_or_spare_hub_is_a_warning_that_names_its_hop(world):
    checkup = examine(world.alice, "bob")
    assert not faults(checkup)
    assert hops(checkup, "the gateway of bob")["TCP"]["health"] == "warning"
    assert hops(checkup, "partner bob")["route"]["detail"].startswith("relayed")
    checkup = examine(world.carol, "carol")
    assert not faults(checkup)
    assert hops(checkup, f"the hub at {world.deaf}")["TCP"]["health"] == "warning"


@pytest.mark.long
@pytest.mark.parametrize(
    ("at", "name", "hop", "words"),
    [
        ("alice", "carol", "identity", "alice has not confirmed"),
        ("carol", "bob", "identity", "bob has not confirmed"),
        ("alice", "nobody", "name", "nobody"),
    ],
)
def test_a_partner_that_cannot_be_reached_is_blamed_at_the_right_hop(world, at, name, hop, words):
    done = getattr(world, at).hanse("doctor", name, check=False)
    verdict = done.stdout.splitlines()[-1]
    assert done.returncode == 1
    assert verdict.startswith(f"broken: partner {name}: {hop}: "), done.stdout
    assert words in verdict


@pytest.mark.long
def test_it_answers_for_an_agent_a_stopped_site_and_the_hub(world):
    site = world.site(world.centre, "dave")
    agent = world.agent(site, "far")
    checkup = agent.json("doctor")
    assert list(hops(checkup, "the site")) == list(hops(checkup, "the hub")) == WHOLE_WAY
    site.native("POST", "nodes/far/revoke")
    found = faults(json.loads(agent.hanse("doctor", "-o", "json", check=False).stdout))
    assert [(f["hop"], f["detail"]) for f in found] == [("identity", "this key was revoked")] * 2
    agent.stop()

    site.stop()
    checkup = json.loads(site.hanse("doctor", "-o", "json", check=False).stdout)
    assert [fault["hop"] for fault in faults(checkup)] == ["process"]
    assert list(hops(checkup, "the hub")) == WHOLE_WAY
    until(lambda: [fault["hop"] for fault in faults(examine(world.centre, "dave"))] == ["dave"])


@pytest.mark.long
def test_a_peer_that_is_away_is_named_at_the_hub_and_at_the_site(world):
    other = world.hub(name="other")
    erin = world.site(other, "erin")
    invitation = other.hanse("peer", "invite", "alice").stdout.strip()
    world.centre.hanse("peer", "accept", invitation)
    world.introduce(world.alice, erin)
    until(lambda: not faults(examine(world.alice, "erin")))
    assert not faults(examine(world.centre, "erin"))
    erin.stop()
    other.stop()
    try:
        until(lambda: [fault["hop"] for fault in faults(examine(world.centre, "erin"))] == ["TCP", "link"])
        assert [fault["hop"] for fault in faults(examine(world.alice, "erin"))] == ["peer"]
    finally:
        world.centre.native("DELETE", "peers/erin")


@pytest.mark.long
def test_the_wrong_scheme_or_key_is_named(world):
    def last(url, fingerprint):
        finding = asyncio.run(trace(url, fingerprint))[-1]
        return finding.hop, finding.health

    hub, alice = world.centre, world.alice
    assert last(hub.url.replace("https", "http"), hub.fingerprint) == ("route", "broken")
    assert last(alice.url.replace("http", "https"), alice.fingerprint) == ("TLS", "broken")
    assert last(hub.url, alice.fingerprint) == ("identity", "broken")
    assert last(hub.url, hub.fingerprint) == ("identity", "ok")


@pytest.mark.parametrize(
    ("theirs", "health", "words"),
    [
        (1050, "ok", "agrees"),
        (1400, "warning", "ahead of"),
        (700, "warning", "behind"),
        (100_000, "broken", "ahead of"),
    ],
)
def test_a_slow_answer_is_not_taken_for_a_wrong_clock(theirs, health, words):
    finding = clock(theirs, asked_at=1000, heard_at=1100)
    assert (finding.health, words in finding.detail) == (health, True)
