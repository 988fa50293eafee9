"""Two organisations, each with a hub of its own, on loopback. Bob's hub dials alice's over a wire that can be cut."""

import json

import pytest

from tests.cluster import is_running, unique, until
from tests.deployment import Deployment
from tests.e2e import peers, serving
from tests.e2e.peers import Organisation, Wire, agreed, linked, together

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    wire = Wire()
    with Deployment(tmp_path_factory.mktemp("peering")) as world:
        alice, bob = together(lambda: Organisation(world, "alice", url=wire.to), lambda: Organisation(world, "bob"))
        yield world, wire, alice, bob
    wire.close()


@pytest.fixture
def peered(pair):
    world, _, alice, bob = pair
    if alice.state_of(bob) in (None, "Invited", "Expired") or bob.state_of(alice) is None:
        bob.accept(alice)
    linked(alice, bob)
    world.introduce(alice.site, bob.site)
    return alice, bob


def test_a_job_is_approved_queued_and_reserved_at_each_hub_and_nothing_else_is_shared(peered):
    alice, bob = peered
    private = bob.fill()
    name = alice.submit(bob, cpu="2")
    assert bob.waits(name, "NotApproved")["party"] == alice.waits(name, "NotApproved")["party"] == "bob"
    alice.hub.hanse("approve", name, check=False)  # her operator has no say for bob
    assert alice.site.job(name)["approvals"]["bob"] == "Pending"
    bob.approve(name)
    assert private in bob.waits(name, "InsufficientResources")["detail"]
    assert alice.waits(name, "InsufficientResources")["party"] == "bob"
    for server in (alice.site, alice.hub):
        told = [server.native("GET", path) for path in ("jobs", "nodes", "queues", f"jobs/{name}/why")]
        assert private not in str(told)
        assert '"bob"' not in server.http("GET", "/hanse/v1/nodes").text
    assert not alice.starts(name)
    bob.act("cancel", private)
    bob.site.reach(name, "Running")
    assert alice.used == bob.used == 2
    alice.open_gate(name), bob.open_gate(name)
    assert agreed(name, alice, bob)["phase"] == "Succeeded"
    assert alice.has_table(name)
    assert bob.has_table(name)


def test_either_side_steers_a_job(peered):
    alice, bob = peered
    rejected, name = alice.submit(bob), alice.submit(bob)
    bob.act("reject", rejected)
    assert agreed(rejected, alice, bob)["phase"] == "Rejected"
    bob.approve(name)
    bob.site.reach(name, "Running")
    until(lambda: bob.starts(name))
    assert "only a Failed or Suspended job" in bob.site.http("POST", f"/hanse/v1/jobs/{name}/restart").text
    bob.act("suspend", name)
    alice.site.reach(name, "Suspended")
    alice.act("resume", name)
    until(lambda: len(bob.starts(name)) == 2)
    bob.site.reach(name, "Running")
    bob.act("stop", name)
    assert agreed(name, alice, bob)["reason"]["message"].startswith("stopped by bob")
    bob.act("restart", name)
    until(lambda: alice.site.job(name)["run"] == 2)
    alice.open_gate(name), bob.open_gate(name)
    alice.approve(name)
    until(lambda: bob.site.job(name)["run"] == 2)
    assert agreed(name, alice, bob)["phase"] == "Succeeded"
    bob.site.native("DELETE", f"jobs/{name}")
    until(lambda: not alice.has(name) and not bob.has(name))


def test_each_hub_says_what_its_own_apps_and_names_are(peered):
    alice, bob = peered
    alice.define(app := unique("app"))
    assert "bob has no app" in alice.submit(bob, app=app, check=False)["message"]
    bob.define(app, "raise KeyError('age')")
    bob.approve(name := alice.submit(bob, app=app))
    assert agreed(name, alice, bob)["reason"]["party"] == "bob"
    assert "KeyError" in bob.site.job(name)["reason"]["message"]
    assert "KeyError" not in str(alice.why(name))
    bob.act("cancel", taken := bob.fill())
    alice.submit(bob, name=taken)
    assert "is taken at bob" in alice.site.reach(taken)["reason"]["message"]
    assert bob.site.reach(taken)["initiator"] == "bob"


def test_a_service_spans_the_hubs_is_approved_for_each_revision_and_answers_from_a_further_machine(pair, peered):
    alice, bob = peered
    agent = pair[0].agent(alice.site, "far")
    alice.site.native("POST", "nodes/node-1/drain", json={})
    for each in peered:
        each.site.native("POST", "apply", content=serving.app())
    entry = json.loads((alice.site.home / "client.json").read_text())["domains"]["alice"]
    headers, body = {"Host": "scorer-api.alice.svc", "Token": entry["token"]}, b"x" * 3_000_000

    def answers_with(config):
        """The site hears of a new replica a moment after the hub."""
        answer = serving.HTTP.post(entry["ingress"], headers=headers, content=body)
        told = json.loads(answer.content.removesuffix(body)) if answer.is_success else None
        return told and told["config"] == told["partner"]["config"] == config and answer.content.endswith(body)

    try:
        for config in ("v1", "v2"):
            alice.site.native("POST", "apply", content=serving.deployment("scorer", config, 1))
            bob.approve("scorer")
            until(lambda: all(each.site.native("GET", "services/scorer")["reason"] is None for each in peered), 120)
            until(lambda config=config: answers_with(config))
        assert "alice/far" in str(alice.site.job("scorer")["tasks"])
    finally:
        bob.site.native("DELETE", "services/scorer")
        until(lambda: alice.used == bob.used == 0)
        agent.stop()
        alice.site.native("POST", "nodes/node-1/undrain", json={})


def test_a_job_outlives_the_death_of_both_hubs(peered):
    alice, bob = peered
    bob.approve(name := alice.submit(bob))
    until(lambda: alice.starts(name) and bob.starts(name))
    bob.site.reach(name, "Running")
    alice.hub.kill(), bob.hub.kill()
    alice.open_gate(name), bob.open_gate(name)
    until(lambda: not is_running(alice.starts(name)[0]) and not is_running(bob.starts(name)[0]))
    together(*(lambda hub=each.hub: hub.start("--lost-after", "100s") for each in peered))
    try:
        assert agreed(name, alice, bob)["phase"] == "Succeeded"
        assert len(alice.starts(name)) == len(bob.starts(name)) == 1
    finally:
        alice.hub.stop(), bob.hub.stop()
        together(*(lambda hub=each.hub: hub.start("--lost-after", f"{peers.LEASE}s") for each in peered))


def test_both_agree_after_a_cut_at_any_stage(pair, peered):
    peers.cut_at_every_stage(*peered, pair[1].cut)


def test_a_removed_peer_ends_its_jobs_at_both_and_an_invitation_works_once(pair, peered):
    world, _, alice, bob = pair
    led, followed = alice.submit(bob), bob.submit(alice)
    bob.approve(led)
    until(lambda: bob.starts(led))
    alice.hub.hanse("peer", "remove", "bob")
    for each in peered:
        assert [each.site.reach(name)["reason"]["code"] for name in (led, followed)] == ["PeerRemoved"] * 2
        until(lambda each=each: each.used == 0 and not is_running(bob.starts(led)[0]))
    until(lambda: alice.site.native("GET", "partners/bob")["standing"] == "Removed")
    assert "no domain" in alice.submit(bob, check=False)["message"]
    assert bob.state_of(alice) is None

    def refusal(hub, invitation):
        response = hub.http("POST", "/hanse/v1/peers", json={"invitation": invitation})
        assert not response.is_success
        return response.text

    def invite(domain, **terms):
        return alice.hub.native("POST", f"peers/{domain}/invite", json=terms)["join"]

    assert "has expired" in refusal(bob.hub, invite("bob", expires_in=1e-6))
    assert "has the domain carol" in refusal(bob.hub, invite("carol"))
    replaced, invitation = invite("bob"), alice.hub.hanse("peer", "invite", "bob").stdout
    assert "replaced or withdrawn" in refusal(bob.hub, replaced)
    assert "damaged" in refusal(bob.hub, invitation[:-9])
    assert "the other hub's operator" in refusal(alice.hub, invitation)
    assert "peer alice added" in bob.hub.hanse("peer", "accept", "-", input=invitation).stdout
    stranger = world.hub(name="stranger")
    stranger.native("POST", "domains", json={"name": "bob"})
    assert "has been used" in refusal(stranger, invitation)
    assert "with another key" in refusal(stranger, invite("bob"))
    stranger.stop()
    linked(alice, bob)
    assert "Linked" in bob.site.hanse("peer", "list").stdout

    world.introduce(alice.site, bob.site)
    bob.hub.native("DELETE", "peers/alice")
    until(lambda: alice.site.native("GET", "partners/bob")["standing"] == "Removed")
