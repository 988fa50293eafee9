"""An agent in a process and folder of its own: tables, logs and reasons pass through the site, and keys renew."""

import hashlib
import random
import ssl
import subprocess
import time

import httpx
import pytest

from hanse.net.keys import Identity
from tests.cluster import HANSE, is_running, unique, until
from tests.deploy.work import add_table, intersect
from tests.deployment import Deployment
from tests.e2e.datamesh_client import Running
from tests.e2e.jobs import gated, python, started, starts

pytestmark = pytest.mark.long
LIFETIME = 30


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """All of alice's work lands on her node `far`. The certificates of the hub and of bob last 30 s."""
    with Deployment(tmp_path_factory.mktemp("agents")) as world:
        brief = ("--tls", "on", "--certificate-lifetime", f"{LIFETIME}s")
        world.centre = world.hub(*brief, "--lost-after", "5m")
        world.bob = world.site(world.centre, "bob", *brief, wait=False)
        world.alice = world.site(world.centre, "alice", "--tls", "mutual")
        world.introduce(world.alice, world.bob.wait_ready())
        world.born_at = time.time()
        world.far = world.agent(world.alice, "far", "--offer", "label.zone=b")
        world.alice.native("POST", "nodes/node-1/drain")
        yield world


def run(site, script):
    return site.native("POST", "jobs", json={"command": ["sh", "-c", script], "name": unique("job")})["name"]


def test_its_logs_are_read_at_the_site_whole_and_by_their_tail(world):
    name = run(world.alice, "seq 500000")
    job = world.alice.reach(name, "Succeeded")
    assert job["tasks"][0]["parties"][0]["replicas"][0]["node"].endswith("far")
    assert world.alice.hanse("logs", name).stdout.split() == [str(n) for n in range(1, 500_001)]
    assert world.alice.hanse("logs", name, "--tail", "2").stdout == "499999\n500000\n"


def test_a_job_and_its_followed_log_outlive_the_agent(world, tmp_path):
    alice, gate = world.alice, tmp_path / "gate"
    name = run(alice, "echo before; " + gated(gate, "echo after"))
    started(gate)
    with subprocess.Popen([HANSE, "logs", "-f", name], env=alice.env, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert follower.stdout.readline() == "before\n"
            world.far.kill()
            until(lambda: "node far, which keeps it" in alice.http("GET", f"/hanse/v1/jobs/{name}/logs").text)
            world.far.start()
            until(lambda: alice.http("GET", f"/hanse/v1/jobs/{name}/logs").text == "before\n")
            gate.touch()
            assert follower.stdout.read() == "after\n"
        finally:
            follower.kill()
    assert alice.reach(name, "Succeeded")["retries"] == 0
    assert len(starts(gate)) == 1


def test_an_app_s_own_words_reach_the_site_and_not_the_hub(world):
    name = run(world.alice, "echo 'ValueError: row 7 holds a secret' >&2; exit 3")
    world.alice.reach(name, "Failed")
    until(lambda: "row 7 holds a secret" in world.alice.job(name)["reason"]["message"])
    assert "secret" not in world.centre.job(name)["reason"]["message"]


def test_what_the_agent_itself_refuses_is_in_the_sites_audit_log(world):
    (policy := world.alice.folder / "policy.toml").write_text('[sandbox]\njobs = "none"\n')
    try:
        job = {"command": ["true"], "image": "secretflow-lite", "name": (name := unique("job"))}
        world.alice.native("POST", "jobs", json=job)
        reason = world.alice.reach(name, "Failed")["reason"]
    finally:
        policy.write_text("version = 1\n")
    [entry] = until(lambda: world.alice.native("GET", f"audit?refused=true&subject={name}")["entries"])
    assert (reason["code"], entry["who"], entry["action"]) == ("NotAllowed", "node far", "run.start")
    assert "SecretFlow runs code for anyone" in entry["detail"]


def test_a_table_of_many_parts_goes_to_the_agent_and_its_result_comes_back(world, tmp_path):
    alice, bob, noise = world.alice, world.bob, random.Random(1)
    rows = [f"{id},{noise.randbytes(1500).hex()}" for id in range(1200)]
    (tmp_path / "wide.csv").write_text("\n".join(["id,blob", *rows, ""]))
    (tmp_path / "ids.csv").write_text("\n".join(["id", *map(str, range(100, 1300)), ""]))
    alice.hanse("data", "add", "wide", tmp_path / "wide.csv")
    bob.hanse("data", "add", "wide", tmp_path / "ids.csv")
    alice.hanse("psi", "alice/wide:id", "bob/wide:id", "--output", "wide-both")

    def digest(lines):
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()

    assert digest(alice.hanse("data", "show", "wide-both").stdout.splitlines()[1:]) == digest(rows[100:])
    assert not list((alice.folder / "transit").iterdir())


def test_an_output_waits_for_a_site_that_is_away(world, tmp_path):
    alice, gate = world.alice, tmp_path / "gate"
    write = """import json, os
path = json.load(open(os.environ["HANSE_TABLES"]))["outputs"][0]["path"]
open(path, "w").write("id,n\\n1,2\\n")"""
    step = {"name": "write", "command": ["sh", "-c", gated(gate, python(write))], "outputs": ["late"]}
    name = alice.native("POST", "graph", json={"name": unique("job"), "steps": [step]})["name"]
    (pid,) = started(gate)
    alice.kill()
    gate.touch()
    until(lambda: not is_running(pid))
    alice.start()
    alice.reach(name, "Succeeded")
    assert alice.hanse("data", "show", "late").stdout.split() == ["id,n", "1,2"]


def certificate_at(server):
    return ssl.get_server_certificate(("127.0.0.1", server.port), timeout=60)


def test_keys_and_certificates_renew_while_a_job_runs(world, tmp_path):
    """By its end the hub's and bob's first certificates have expired, and new links must still open."""
    bob, gate = world.bob, tmp_path / "gate"
    extra = world.agent(bob, "brief", "--cpu", "0")
    identity = extra.home / "domains" / "bob" / "identity.pem"
    name, first_key, first_port = run(bob, gated(gate)), identity.read_bytes(), certificate_at(world.centre)
    started(gate)
    until(lambda: identity.read_bytes().partition(b"-----END")[0] != first_key.partition(b"-----END")[0])
    assert Identity("bob", "brief", identity.read_bytes()).expires_at > Identity("bob", "brief", first_key).expires_at
    extra.stop()
    until(lambda: certificate_at(world.centre) != first_port)
    until(lambda: time.time() > world.born_at + LIFETIME)
    intersect(world.alice, bob)
    gate.touch()
    assert bob.reach(name, "Succeeded")["retries"] == 0
    assert len(starts(gate)) == 1


def test_mutual_tls_wants_a_certificate_as_well_as_the_token(world):
    alice = world.alice
    trust = ssl.create_default_context(cafile=alice.home / "tls" / "ca.crt")
    with httpx.Client(verify=trust, trust_env=False, timeout=60) as stranger:
        answer = stranger.get(f"{alice.url}/hanse/v1/jobs", headers={"Token": alice.entry["token"]})
    assert (answer.status_code, "client certificate" in answer.text) == (403, True)
    assert alice.json("get", "node", "far")["labels"]["zone"] == "b"


def test_its_datamesh_has_the_sites_tables_and_the_partners_descriptions(world, tmp_path):
    alice, bob = world.alice, world.bob
    for site in (alice, bob):
        add_table(site, f"{site.name}-ids", [1, 2])
    running = Running(alice, tmp_path, ["alice-ids", "bob-ids"], {"copied": "copied.csv"}, sites=(alice, bob))
    client = running.client()
    assert client.env["HANSE_NODE"] == "far"
    assert [column.name for column in client.data("Query", "bob-ids").data.columns] == ["id", "note"]
    client.write("copied", client.read("alice-ids"))
    running.finish()
    assert alice.hanse("data", "show", "copied").stdout == "id,note\n1,alice\n2,alice\n"
