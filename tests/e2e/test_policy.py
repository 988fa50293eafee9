"""Real sites that trust neither their hub nor each other, and a hub that lies to one of them."""

import json
from pathlib import Path

import pytest

from tests.cluster import unique, until
from tests.deployment import Deployment, Server

pytestmark = pytest.mark.long

POLICY = """
approves = false
spare_starts = 0

[[allow]]
apps = ["psi"]
initiators = ["alice"]
tables = ["ids", "granted-*"]
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("policy")) as deployment:
        hub = deployment.hub(env={"PYTHONPATH": str(Path(__file__).with_name("lying_hub"))})
        alice, bob = deployment.sites(hub, "alice", "bob")
        deployment.introduce(alice, bob)
        (bob.folder / "policy.toml").write_text(POLICY)
        for site, table, ids in (
            (alice, "ids", "123"),
            (bob, "ids", "234"),
            (bob, "payroll", "12"),
            (bob, "granted-not", "1"),
        ):
            add(site, table, ids)
        yield hub, alice, bob


def add(site, table, ids):
    site.native("PUT", f"tables/{table}/content", content="id,note\n" + "".join(f"{id},n{id}\n" for id in ids))
    return table


def psi(alice, name, table="ids", key="id", **more):
    tables = [{"domain": "alice", "table": "ids", "keys": [key]}, {"domain": "bob", "table": table, "keys": ["id"]}]
    return alice.http("POST", "/hanse/v1/psi", json={"name": name, "tables": tables, "output": f"{name}-out", **more})


def pending(alice, name, *arguments, **more):
    assert (answer := psi(alice, name, *arguments, **more)).is_success, answer.text
    until(lambda: alice.job(name)["approvals"] == {"alice": "Approved", "bob": "Pending"})
    return name


def logged(site, subject, **query):
    return site.native("GET", "audit", params={"subject": subject, **query})["entries"][::-1]


def assert_refused(bob, name, words):
    reason = bob.reach(name, "Failed")["reason"]
    assert (reason["code"], reason["party"]) == ("NotAllowed", "bob")
    assert words in reason["message"]
    assert any(words in entry["detail"] and entry["who"] == "@hub" for entry in logged(bob, name, refused=True))
    assert bob.http("GET", f"/hanse/v1/tables/{name}-out").status_code == 404


def test_a_person_reviews_and_approves_and_both_sides_keep_the_signatures(world, tmp_path):
    _, alice, bob = world
    name = pending(alice, unique("honest"))
    bob.hanse("token", "create", "berta", "--role", "admin", "--client-file", tmp_path / "berta.json")
    berta = Server("site", tmp_path / "home", bob.host, "bob")
    berta.home.mkdir()
    (tmp_path / "berta.json").rename(berta.home / "client.json")
    shown = berta.hanse("review", name).stdout
    assert "reads   ids, columns id, note; compares id" in shown
    assert f"result  {name}-out at alice" in shown
    assert "signed by alice\n" in shown
    assert "review it again" in berta.hanse("approve", name, "--digest", "0" * 64, check=False).stderr
    berta.hanse("approve", name, "--digest", shown.split()[-1])
    alice.reach(name, "Succeeded")
    assert berta.http("GET", f"/hanse/v1/tables/{name}-out/content").text == "id,note\n2,n2\n3,n3\n"
    done = [(entry["who"], entry["action"]) for entry in berta.json("audit", "--subject", name) if not entry["refused"]]
    assert done[:2] == [("site:alice", "run.signed"), ("berta", "run.approve")]
    assert ("berta", "run.start") in done
    assert [(e["who"], e["action"]) for e in logged(bob, f"{name}-out")] == [("berta", "table.read")]
    until(lambda: [it["domain"] for it in alice.native("GET", f"jobs/{name}/terms")["signatures"]] == ["alice", "bob"])
    assert "entries are sound" in berta.hanse("audit", "verify").stdout


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        ("other-app", 'bob has not allowed this app "psi"'),
        ("other-config", "it has been changed since"),
        ("other-table.payroll", 'does not allow app "psi" on table "payroll" for alice'),
        ("other-table.granted-not", "it has been changed since"),
    ],
)
def test_an_order_that_differs_from_what_was_approved_is_refused(world, lie, words):
    _, alice, bob = world
    bob.native("POST", f"jobs/{pending(alice, lie)}/approve")
    assert_refused(bob, lie, words)


@pytest.mark.parametrize(("lie", "words"), [("other-party", "a replica of alice on bob/"), ("twice", "to run again")])
def test_an_agent_runs_only_its_own_domains_part_and_only_once(world, lie, words):
    _, alice, bob = world
    bob.native("POST", f"jobs/{pending(alice, lie)}/approve")
    reason = bob.reach(lie, "Failed")["reason"]
    assert (reason["code"], reason["party"], words in reason["message"]) == ("NotAllowed", "bob", True)


def test_a_job_that_the_hub_changed_is_not_offered_for_approval(world):
    _, alice, bob = world
    assert psi(alice, "other-spec").is_success
    assert_refused(bob, "other-spec", "not the one that alice signed")


@pytest.mark.parametrize(("table", "words"), [("ids", "nobody at bob has approved"), ("payroll", 'on table "payroll"')])
def test_a_hub_cannot_approve_for_a_site(world, table, words):
    _, alice, bob = world
    name = unique("unasked")
    assert psi(alice, name, table).is_success
    assert_refused(bob, name, words)


def test_an_approval_cannot_be_used_for_a_later_run(world):
    _, alice, bob = world
    bob.native("POST", f"jobs/{pending(alice, 'same-run', key='misspelt')}/approve")
    assert alice.reach("same-run", "Failed")["reason"]["party"] == "alice"
    alice.native("POST", "jobs/same-run/restart")
    assert_refused(bob, "same-run", "has used the 1 starts that bob approved")


def test_the_operator_cannot_act_for_a_domain(world):
    hub, alice, bob = world
    name = pending(alice, unique("waiting"))
    assert "does not let the hub's operator approve" in hub.http("POST", f"/hanse/v1/jobs/{name}/approve").text
    listing = hub.http("POST", "/api/v1/domaindata/list", json={"data": {"domain_id": "bob"}})
    assert "payroll" not in listing.text
    tables = [{"domain": domain, "table": "ids", "keys": ["id"]} for domain in ("alice", "bob")]
    forged = hub.http("POST", "/hanse/v1/psi?domain=alice", json={"tables": tables, "output": "forged"})
    assert "nobody at alice has submitted this job" in forged.text
    hub.native("POST", "jobs?domain=bob", json={"name": "forged", "command": ["true"]})
    assert_refused(bob, "forged", "nobody at bob has submitted this job")
    bob.native("POST", f"jobs/{name}/reject")


def test_a_domain_runs_and_restarts_its_own_command(world, tmp_path):
    _, _, bob = world
    bob.native("POST", "jobs", json={"name": "own", "command": ["test", "-e", str(tmp_path / "mended")]})
    assert bob.reach("own", "Failed")["reason"]["code"] == "ExitStatus"
    (tmp_path / "mended").touch()
    bob.native("POST", "jobs/own/restart")
    assert bob.reach("own", "Succeeded")["run"] == 2


def test_a_table_outside_the_rules_is_refused_at_submission_whether_or_not_it_exists(world):
    _, alice, _ = world
    answers = [psi(alice, "nosy", table) for table in ("payroll", "unheard")]
    assert [answer.status_code for answer in answers] == [403, 403]
    assert answers[0].text.replace("payroll", "unheard") == answers[1].text


def test_a_grant_approves_as_many_runs_as_it_says(world):
    _, alice, bob = world
    table = add(bob, unique("granted"), "39")
    bob.hanse("grant", "add", table, "--to", "alice", "--uses", "1", "--component", "psi", "--expires", "1d")
    name = unique("granted")
    assert psi(alice, name, table).is_success
    alice.reach(name, "Succeeded")
    assert [(e["who"]) for e in logged(bob, name, action="run.approve")] == ["@grants"]
    (seen,) = alice.json("grant", "list", "--from", "bob")
    assert (seen["state"], [use["job"] for use in seen["latest_uses"]]) == ("UsedUp", [name])
    bob.native("POST", f"jobs/{pending(alice, unique('granted'), table)}/reject")
    bob.native("DELETE", f"tables/{table}")
    assert bob.native("GET", "grants") == {"grants": []}


@pytest.mark.parametrize("lost_file", [False, True])
def test_a_lost_admin_token_is_reset_on_the_servers_machine(world, lost_file):
    for server, path in ((world[0], "/hanse/v1/domains"), (world[1], "/hanse/v1/tokens")):
        document = json.loads((server.home / "client.json").read_text())
        old = document["domains"].get(server.name, document)["token"]
        if lost_file:
            (server.home / "client.json").unlink()
        server.hanse("token", "reset")
        assert server.http("GET", path).status_code == 200
        assert server.http("GET", path, headers={"Token": old}).status_code == 401
    assert logged(world[1], "admin")[-1]["action"] == "token.reset"
    assert world[1].native("GET", "audit/verify")["fault"] is None
