"""Join strings and keys: used, expired, replaced and revoked ones are refused, and a domain survives a lost key."""

import time

import pytest
from msgspec.structs import replace

from hanse.net.joining import Join
from tests.cluster import is_running, unique, until
from tests.deploy.work import add_table, hold_together, intersect
from tests.deployment import Deployment

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("credentials")) as world:
        world.centre = world.hub()
        world.alice = world.site(world.centre, "alice", direct=True)
        yield world


def refusal(world, role, join):
    done = world.server(role, "stranger").hanse(
        role, "--join", join, *["--listen", "127.0.0.1:0"] * (role == "site"), check=False
    )
    assert done.returncode == 1, done.stderr
    return done.stderr


def invitation(server, path, **asked):
    return server.native("POST", path, json=asked)["join"]


def state(world, domain):
    return world.centre.native("GET", f"domains/{domain}")["state"]


def test_a_join_string_works_once_and_may_be_given_again_at_every_start(world):
    name = unique("once")
    join = world.centre.hanse("domain", "create", name).stdout
    assert state(world, name) == "Invited"
    site = world.site(world.centre, name, join=join)
    assert "has been used, by another key" in refusal(world, "site", join)
    site.stop()
    site.start("--join", join).stop()
    assert state(world, name) == "Joined"
    kept = b"".join(path.read_bytes() for path in (*site.home.glob("*.json"), *world.centre.home.glob("hub/hub.db*")))
    assert Join.parse(join).token.encode() not in kept


def test_an_expired_or_replaced_join_string_is_refused(world):
    name = unique("late")
    expired = invitation(world.centre, "domains", name=name, expires_in=0.01)
    until(lambda: state(world, name) == "Expired")
    assert "has expired" in refusal(world, "site", expired)
    replaced, revoked = (invitation(world.centre, f"domains/{name}/invite") for _ in range(2))
    assert "is not valid" in refusal(world, "site", replaced)
    world.centre.native("POST", f"domains/{name}/revoke")
    assert "is not valid" in refusal(world, "site", revoked)
    assert state(world, name) == "Revoked"


def test_the_token_is_not_sent_to_a_hub_with_another_fingerprint(world):
    name = unique("misled")
    join = Join.parse(invitation(world.centre, "domains", name=name))
    assert "the token was not sent" in refusal(world, "site", replace(join, fingerprint="0" * 64).text())
    assert state(world, name) == "Invited"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "domains", {"name": "alice"}, 409, "already exists"),
        ("POST", "domains", {"name": "Not a name"}, 400, "may hold only"),
        ("POST", "domains", {"name": "hub"}, 400, "cannot be called"),
        ("POST", "domains", {"name": "forever", "expires_in": 1e300}, 400, "at most 366 days"),
        ("POST", "domains/alice/invite", {}, 409, "revoke alice` comes first"),
        ("POST", "domains/nobody/invite", {}, 404, "no domain"),
        ("DELETE", "domains/nobody", None, 404, "no domain"),
    ],
)
def test_the_hub_says_what_is_wrong_with_a_request(world, method, path, body, status, words):
    answer = world.centre.http(method, f"/hanse/v1/{path}", json=body)
    assert (answer.status_code, words in answer.text) == (status, True), answer.text


def test_a_domain_whose_key_is_lost_keeps_its_name_and_tables_once_its_partner_confirms(world):
    hub, alice, name = world.centre, world.alice, unique("careless")
    site = world.site(hub, name)
    world.introduce(alice, site)
    add_table(site, "old", [1, 2])
    job, pids = hold_together(alice, site)

    hub.hanse("domain", "revoke", name)
    assert not hub.native("GET", f"domains/{name}")["connected"]
    assert alice.reach(job, "Failed")["reason"]["code"] == "DomainRevoked"
    until(lambda: not any(map(is_running, pids.values())))
    until(lambda: "it was revoked or removed" in site.log())
    until(lambda: any(entry["action"] == "partner.revoke" for entry in audit(alice)))

    site.stop()
    old_fingerprint, old_key = site.fingerprint, (site.folder / "root.pem").read_bytes()
    (site.folder / "root.pem").unlink()
    assert "is missing: restore it" in site.hanse("site", check=False).stderr
    (site.folder / "root.pem").write_bytes(old_key)  # a revoked key that is still there is put aside
    site.start("--join", hub.hanse("domain", "invite", name).stdout)
    assert site.fingerprint != old_fingerprint
    assert site.hanse("data", "show", "old").stdout.split() == ["id,note", f"1,{name}", f"2,{name}"]
    assert "has not confirmed" in alice.http("POST", f"/hanse/v1/partners/{name}/check", json={}).text
    world.introduce(alice, site)
    intersect(alice, site)
    site.stop()


def audit(site):
    return site.native("GET", "audit")["entries"]


def test_a_domain_is_removed_without_its_help(world):
    hub, alice, name = world.centre, world.alice, unique("leaver")
    site = world.site(hub, name)
    world.introduce(alice, site)
    add_table(alice, name, [1])
    alice.hanse("grant", "add", name, "--to", name)
    assert name in alice.http("GET", "/hanse/v1/grants").text
    job, pids = hold_together(alice, site)
    with site.frozen():
        hub.hanse("delete", "domain", name)
        reason = alice.reach(job, "Failed")["reason"]
    assert (reason["code"], reason["party"]) == ("DomainRemoved", name)
    until(lambda: not is_running(pids["alice"]))
    until(lambda: all(name not in hub.http("GET", f"/hanse/v1/{kind}").text for kind in ("domains", "nodes", "queues")))
    until(lambda: name not in alice.http("GET", "/hanse/v1/grants").text)
    until(lambda: ("partner.remove", name) in [(entry["action"], entry["subject"]) for entry in audit(alice)])
    assert "would see its jobs" in hub.hanse("domain", "create", name, check=False).stderr
    assert "was removed" in alice.hanse("restart", job, check=False).stderr
    site.stop()


def test_an_agent_s_join_string_works_once_and_a_revoked_agent_is_shut_out(world):
    alice, node = world.alice, unique("extra")
    expired = alice.native("POST", f"nodes/{node}/invite", json={"expires_in": 0.01})["join"]
    ends_at = time.time() + 0.01
    until(lambda: time.time() > ends_at)
    assert "has expired" in refusal(world, "agent", expired)
    join = alice.hanse("node", "invite", node).stdout
    first = world.agent(alice, node, join=join)
    assert "has been used, by another key" in refusal(world, "agent", join)

    alice.hanse("node", "revoke", node)
    assert alice.native("GET", f"nodes/{node}")["state"] == "Lost"
    for whom in ("the hub", "its site"):
        until(lambda whom=whom: any(whom in line and "was revoked" in line for line in first.log().splitlines()))
    assert "is not valid" in refusal(world, "agent", join)

    # The name can be given to another machine, and that does not let the first one back in.
    first.stop()
    world.agent(alice, node).stop()
    earlier = len(first.log())
    first.start(wait=False)
    until(lambda: first.log()[earlier:].count("was revoked") >= 2)
    assert alice.native("GET", f"nodes/{node}")["state"] != "Ready"
    first.stop()
