"""Records what this release stores, and what users read from it: python -m tests.store.record_release

`releases/` has the stores of each pair of formats. For each release, `homes/` has a home of `hanse up`, and
`deployments/` the homes of hubs, sites and an agent, with backups. This adds those that are missing. A released
recording is never changed. Its keys and tokens were made for it, and guard nothing.
"""

import json
import tempfile
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from unittest import mock

from hanse import __version__
from hanse.net import keys
from hanse.store.formats import HEADS
from tests.cluster import Cluster, until
from tests.e2e import serving
from tests.e2e.jobs import act, start_psi, submit
from tests.store.record_deployment import record_deployment
from tests.store.recording import DEFINITIONS, FOR_EVER, WEBHOOK, dump, keep

RELEASES = Path(__file__).parent / "releases"
HOMES = Path(__file__).parent / "homes"
DEPLOYMENTS = Path(__file__).parent / "deployments"
POLICY = """version = 1
approval_days = 3650
highest_priority = 10

[[allow]]
apps = ["psi", "sql"]
initiators = ["alice", "bob"]
tables = ["*"]
"""
SQL = [
    "alice create demo --invite bob",
    "bob accept demo",
    "alice table ta id:string --from ids",
    "bob table tb id:string --from ids",
    "alice grant bob after-join ta.id",
    "bob grant alice after-join tb.id",
]


def live_a_little(cluster):
    cluster.hanse("apply", "-f", "-", "--domain", "alice", input=DEFINITIONS)
    for domain in ("alice", "bob"):
        cluster.hanse("data", "add", "ids", "-", "--domain", domain, input="id\n1\n2\n")
    matched, _unapproved = start_psi(cluster), start_psi(cluster)
    act(cluster, "approve", matched, "bob")
    cluster.reach(matched, "Succeeded")
    cluster.reach(submit(cluster, "echo KeyError: age; exit 3", name="twice", retries=1, back_off=0), "Failed")
    act(cluster, "restart", "twice")
    cluster.reach("twice", "Failed")
    submit(cluster, "true", name="held", suspended=True, queue="mine", priority_class="high")
    submit(cluster, "true", name="huge", cpu=4096)
    cluster.reach(submit(cluster, "sleep 600", name="running"), "Running")
    cluster.native("DELETE", f"jobs/{submit(cluster, 'true', name='gone', cpu=4096)}")


@contextmanager
def lived_in(home, *flags):
    cluster = Cluster(home, "--approve", "manual", "--app-errors", "keep", "--cpu", "4", "--memory", "8Gi", *flags)
    with closing(cluster):
        live_a_little(cluster)
        yield cluster


def record_stores(home, release):
    with lived_in(home) as cluster:
        read = {
            "jobs": cluster.native("GET", "jobs")["jobs"],
            "gone": cluster.native("GET", "jobs/gone/why"),
            "tables": [table["name"] for table in cluster.json("get", "tables")],
        }
    release.mkdir(parents=True)
    (release / "hub.sql").write_text(dump(home / "hub/hub.db"))
    (release / "site.sql").write_text(dump(home / "domains/alice/site.db"))
    (release / "read.json").write_text(json.dumps(read, indent=1) + "\n")


def furnish(cluster):
    """Returns the secrets that are shown only once."""
    cluster.hanse("grant", "add", "both", "--to", "alice", "--uses", "5", "--component", "psi", "--domain", "bob")
    for line in SQL:
        domain, *arguments = line.split()
        cluster.hanse("--domain", domain, "sql", *arguments)
    sleeper = {
        "name": "main",
        "command": ["sleep", "600"],
        "ports": [{"name": "api", "scope": "Domain"}],
        "readinessProbe": {"exec": {"command": ["true"]}},
    }
    spec = {"image": {"name": "none"}, "deployTemplates": [{"name": "t", "spec": {"containers": [sleeper]}}]}
    for manifest in (serving.manifest("AppImage", "model", spec), serving.deployment("scorer", "v1", 1, ["alice"])):
        cluster.hanse("apply", "-f", "-", "--domain", "alice", input=manifest)
    until(lambda: cluster.native("GET", "services/scorer")["state"] == "Available")
    tokens = {
        person: cluster.hanse("token", "create", person, "--role", "submitter").stdout.strip()
        for person in ("dana", "erin")
    }
    cluster.hanse("token", "revoke", "erin")
    hook = cluster.hanse("webhook", "add", "chat", WEBHOOK, "--on", "finished", "--domain", "bob")
    return {"tokens": tokens, "webhook_secret": hook.stdout.strip()}


def read_back(cluster):
    """What a later release must answer too, by `DOMAIN PATH`. It leaves out what follows the machine or the clock."""

    def ask(path, domain="alice"):
        return cluster.native("GET", path, domain)

    answers = {}
    for domain in ("alice", "bob"):
        for path in ("policy", "tokens", "tables", "grants"):
            answers[f"{domain} {path}"] = ask(path, domain)
        answers[f"{domain} tables/both/content"] = cluster.http("GET", "/hanse/v1/tables/both/content", domain).text
    for job in ask("jobs")["jobs"]:
        if job["finished_at"]:
            path = f"jobs/{job['name']}"
            answers[f"alice {path}"] = job
            answers[f"alice {path}/logs"] = cluster.http("GET", f"/hanse/v1/{path}/logs", "alice").text
    for path in ("jobs/gone/why", "priorityclasses", "flavors", "templates"):
        answers[f"alice {path}"] = ask(path)
    return answers


def record_home(home, release):
    home.mkdir(mode=0o700, exist_ok=True)
    owners = {"hub": keys.HUB, "domains/alice": "alice", "domains/bob": "bob"}
    for folder, owner in owners.items():
        (home / folder).mkdir(parents=True)
        with mock.patch.object(keys, "_CLOCK_SKEW", timedelta(days=3650)):  # for a reader whose clock is behind
            keys.Root.open(home / folder, owner)
        if owner != keys.HUB:
            (home / folder / "policy.toml").write_text(POLICY)
    with lived_in(home, "--keep-finished", FOR_EVER, "--keep-deleted", FOR_EVER) as cluster:
        read = furnish(cluster) | {
            "answers": read_back(cluster),
            "sql": {domain: cluster.hanse("sql", "show", "--domain", domain).stdout for domain in ("alice", "bob")},
            "audit": {domain: cluster.native("GET", "audit/verify", domain)["head"] for domain in ("alice", "bob")},
            "fingerprints": {d: cluster.native("GET", "partners", d)["fingerprint"] for d in ("alice", "bob")},
        }
    keep(home, release / "home")
    (release / "read.json").write_text(json.dumps(read, indent=1) + "\n")


if __name__ == "__main__":
    for record, release in (
        (record_stores, RELEASES / f"hub-{HEADS['hub']}-site-{HEADS['site']}"),
        (record_home, HOMES / __version__),
        (record_deployment, DEPLOYMENTS / __version__),
    ):
        if not release.exists():
            with tempfile.TemporaryDirectory() as scratch:
                (folder := Path(scratch, "recording")).mkdir()
                record(folder, release)
