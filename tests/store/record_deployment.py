"""Records the homes of `hanse hub`, `hanse site` and `hanse agent`, with one of each kind of record, and two backups.

alice and bob share a hub, and alice has a further agent. carol has a hub of her own, which peers with theirs.
"""

import gzip
import json
import re
from datetime import date, timedelta
from unittest import mock

from hanse.model import limits
from hanse.net import keys
from hanse.site.audit.log import Audit
from tests.cluster import until
from tests.deployment import Deployment
from tests.e2e import serving
from tests.store.recording import DEFINITIONS, FOR_EVER, WEBHOOK, keep

SOURCE = "/a-folder-of-bob"  # a test puts a folder of its own here
QUERY = "SELECT ta.id FROM ta JOIN tb ON ta.id = tb.id"
POLICY = """version = 1
highest_priority = 10

[[allow]]
apps = ["psi", "sql"]
initiators = ["alice", "bob", "carol"]
tables = ["*"]
"""
_CENTURY = 100 * 365 * 86_400
_LOOPBACK = ("--listen", "127.0.0.1:0")
_ROOM = ("--cpu", "4", "--memory", "8Gi")


def record_deployment(scratch, release):
    source = scratch / "source"
    source.mkdir()
    with Deployment(scratch) as world:
        servers = _set_up(world)
        secrets = _furnish(servers, source)
        read = secrets | {"answers": {name: _read_back(server) for name, server in servers.items()}}
        read["ports"] = {name: server.port for name, server in servers.items() if server.role != "agent"}
        read["audit"] = {n: s.native("GET", "audit/verify")["head"] for n, s in servers.items() if s.role == "site"}
        release.mkdir(parents=True)
        for name in ("hub", "alice"):
            servers[name].hanse("backup", backup := release / f"{name}.tar.gz")
            assert str(scratch).encode() not in gzip.decompress(backup.read_bytes())
    _prolong(servers["gpu-1"].home / "domains/alice/identity.pem", servers["alice"].folder)
    with mock.patch.object(limits, "AUDIT_SEGMENT_BYTES", 1):
        Audit(servers["bob"].folder).tidy(None, date.today())
    for name, server in servers.items():
        keep(server.home, release / name, {str(source): SOURCE})
    text = json.dumps(read, indent=1)
    assert str(scratch) not in text
    (release / "read.json").write_text(text + "\n")


def _timeless():
    """For readers whose clock is years behind, or ahead."""
    return mock.patch.multiple(keys, _CLOCK_SKEW=timedelta(days=3650), _ROOT_SECONDS=_CENTURY)


def _with_keys(server, owners):
    server.home.mkdir(mode=0o700)
    for folder, owner in owners.items():
        (server.home / folder).mkdir(parents=True)
        with _timeless():
            keys.Root.open(server.home / folder, owner)
    return server


def _prolong(identity, site_folder):
    """An agent whose certificate has expired must join again, as it should."""
    key, certificate = keys.read_private_key(identity), keys.x509.load_pem_x509_certificate(identity.read_bytes())
    membership = keys.membership_of(certificate.public_bytes(keys.serialization.Encoding.DER))
    with _timeless():
        root = keys.Root.open(site_folder, "alice", _CENTURY)
        identity.write_bytes(keys.private_pem(key) + root.certify("gpu-1", key.public_key(), membership=membership))


def _set_up(world):
    def hub(name, *flags):
        server = _with_keys(world.server("hub", name), {"hub": keys.HUB, "tls": "@https"})
        return server.start(*_LOOPBACK, "--keep-finished", FOR_EVER, "--keep-deleted", FOR_EVER, *flags)

    def site(hub, name):
        server = _with_keys(world.server("site", name), {f"domains/{name}": name})
        (server.folder / "policy.toml").write_text(POLICY)
        return server.start("--join", hub.hanse("domain", "create", name).stdout.strip(), *_LOOPBACK, *_ROOM)

    shared, carols = hub("hub", "--tls", "mutual"), hub("carols-hub", "--tls", "on")
    alice, bob, carol = site(shared, "alice"), site(shared, "bob"), site(carols, "carol")
    carols.hanse("peer", "accept", shared.hanse("peer", "invite", "carol").stdout.strip())
    until(lambda: "carol" in {domain["name"] for domain in shared.native("GET", "domains")["domains"]})
    world.introduce(alice, bob, carol)
    agent = world.agent(alice, "gpu-1", "--offer", "nvidia.com/gpu=1,label.zone=a")
    return {server.name: server for server in (shared, carols, alice, bob, carol, agent)}


def _furnish(servers, source):
    """Returns the secrets that are shown only once."""
    hub, alice, bob, carol = (servers[name] for name in ("hub", "alice", "bob", "carol"))
    alice.hanse("apply", "-f", "-", input=DEFINITIONS)
    for site in (alice, bob, carol):
        site.hanse("data", "add", "ids", "-", input="id\n1\n2\n")
    bob.hanse("source", "add", "share", source)
    bob.hanse("grant", "add", "ids", "--to", "alice", "--uses", "5", "--component", "psi")
    bob.hanse("partner", "route", "alice", "--relayed")
    _kuscia(alice, "config/create", data=[{"key": "colour", "value": "blue"}])
    _kuscia(alice, "route/create", authentication_type="None", source="alice", destination="bob")

    alice.hanse("psi", "alice/ids:id", "bob/ids:id", "--output", "both")  # by bob's grant
    tables = (f"{name}/ids:id" for name in ("alice", "bob", "carol"))
    joint = alice.hanse("psi", *tables, "--output", "all", "--detach").stdout.strip()
    for site in (bob, carol):
        until(lambda site=site: site.hanse("approve", joint, check=False).returncode == 0)
    for site in (alice, carol):
        site.reach(joint, "Succeeded")
    alice.hanse("run", "--name", "far", "--selector", "zone=a", "--folder", "", "-e", "PATH=/bin", "--", "echo", "hi")
    alice.native("POST", "jobs", json={"name": "bad", "command": ["sh", "-c", "echo KeyError: age; exit 3"]})
    alice.reach("bad", "Failed")
    alice.native("POST", "jobs", json={"name": "held", "command": ["true"], "queue": "mine", "suspended": True})
    for site, line in (
        (alice, "create gone"),
        (alice, "archive gone"),
        (alice, "create demo --invite bob --invite carol"),
        (bob, "accept demo"),
        (alice, "table ta id:string --from ids --project demo"),
        (bob, "table tb id:string --from ids"),
        (alice, "grant bob after-join ta.id --project demo"),
        (bob, "grant alice after-join tb.id"),
    ):
        site.hanse("sql", *line.split())
    query = alice.hanse("sql", "query", "--detach", "--project", "demo", QUERY).stdout.strip()
    alice.reach(query, "Succeeded")

    sleeper = {
        "name": "main",
        "command": ["sleep", "600"],
        "ports": [{"name": "api", "scope": "Domain"}],
        "readinessProbe": {"exec": {"command": ["true"]}},
    }
    spec = {"image": {"name": "none"}, "deployTemplates": [{"name": "t", "spec": {"containers": [sleeper]}}]}
    for manifest in (serving.manifest("AppImage", "model", spec), serving.deployment("scorer", "v1", 1, ["alice"])):
        alice.hanse("apply", "-f", "-", input=manifest)
    until(lambda: alice.native("GET", "services/scorer")["state"] == "Available")

    def secret(server, *arguments):
        return server.hanse(*arguments).stdout.strip()

    for name in ("dave", "erin"):  # dave has not joined yet, and erin is gone
        hub.hanse("domain", "create", name, "--expires", "30d")
    hub.hanse("domain", "remove", "erin")
    hub.hanse("peer", "invite", "frank")
    alice.hanse("node", "invite", "gpu-2")
    tokens = {person: secret(alice, "token", "create", person, "--role", "submitter") for person in ("dana", "eve")}
    alice.hanse("token", "revoke", "eve")
    return {"tokens": tokens, "webhook_secret": secret(bob, "webhook", "add", "chat", WEBHOOK, "--on", "finished")}


def _kuscia(site, route, **body):
    status = site.http("POST", f"/api/v1/{route}", json=body).json()["status"]
    assert status["code"] == 0, status


def _read_back(server):
    """What a later release must answer too, by path. It leaves out what follows the machine or the clock."""
    if server.role == "agent":
        return {}
    paths = ["priorityclasses", "flavors", "templates"]
    if server.role == "site":
        paths += ["policy", "tokens", "tables/ids", "tables/ids/content", "tables/all/content", "grants"]
    for job in server.native("GET", "jobs")["jobs"]:
        if job["finished_at"] and not re.match("sql-", job["name"]):  # a query's job goes when its result expires
            paths.append(f"jobs/{job['name']}")
            if server.role == "site":
                paths.append(f"jobs/{job['name']}/logs")
    answers = {path: server.http("GET", f"/hanse/v1/{path}").raise_for_status() for path in paths}
    return {path: got.text if path.endswith(("/logs", "/content")) else got.json() for path, got in answers.items()}
