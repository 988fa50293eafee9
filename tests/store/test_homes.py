"""`hanse up` opens the home folder of each release, and all that was in it still reads and works."""

import json
import re
import socket
from contextlib import closing
from datetime import UTC, datetime

import pytest

from hanse import __version__
from tests.cluster import Cluster, until
from tests.e2e.jobs import act, submit
from tests.e2e.webhooks import receiving
from tests.store.record_release import HOMES
from tests.store.recording import WEBHOOK
from tests.store.test_releases import assert_covers, restored

pytestmark = pytest.mark.long


def unpack(recorded, home, webhook, closed_port):
    """The stores' addresses are of another day: they now lead nowhere, and so not to another test's server."""
    for path in filter(lambda path: path.is_file(), recorded.rglob("*")):
        target, text = home / path.relative_to(recorded), path.read_text()
        target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if path.suffix == ".sql":
            text = re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{closed_port}", text).replace(WEBHOOK, webhook)
            restored(text, target := target.with_suffix(""))
        else:
            target.write_text(text)
        target.chmod(0o600)


def test_this_release_is_recorded():
    assert (HOMES / __version__).is_dir(), "run python -m tests.store.record_release"


@pytest.mark.parametrize("release", sorted(HOMES.iterdir()), ids=lambda path: path.name)
def test_its_home_opens_whole_and_carries_on(release, tmp_path):
    read = json.loads((release / "read.json").read_text())
    with receiving() as receiver, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        unpack(release / "home", tmp_path / "home", receiver.url, closed.getsockname()[1])
        with closing(Cluster(tmp_path / "home", env={"no_proxy": "*"})) as cluster:
            assert_reads_as_it_did(cluster, read)
            assert_old_secrets_hold(cluster, read, json.loads((release / "home/client.json").read_text()))
            assert_work_carries_on(cluster)
            name = submit(cluster, "true", domain="bob")
            until(lambda: ("finished", name, "Succeeded") in receiver.events(read["webhook_secret"]))
            for domain, head in read["audit"].items():
                cluster.hanse("audit", "verify", "--head", head, "--domain", domain)


def assert_reads_as_it_did(cluster, read):
    for question, then in read["answers"].items():
        domain, path = question.split()
        answer = cluster.http("GET", f"/hanse/v1/{path}", domain).raise_for_status()
        assert_covers(answer.text if isinstance(then, str) else answer.json(), then)
    for domain, shown in read["sql"].items():
        assert set(shown.split()) <= set(cluster.hanse("sql", "show", "--domain", domain).stdout.split())
    for domain, other in (("alice", "bob"), ("bob", "alice")):
        known = cluster.native("GET", "partners", domain)
        assert known["fingerprint"] == read["fingerprints"][domain]
        assert [partner["fingerprint"] for partner in known["partners"]] == [read["fingerprints"][other]]
    assert cluster.native("GET", "services/scorer/manifest")["spec"]["inputConfig"] == "v1"


def assert_old_secrets_hold(cluster, read, client):
    def status(token, domain):
        return cluster.http("GET", "/hanse/v1/jobs", domain, headers={"Token": token}).status_code

    assert status(client["token"], None) == status(client["domains"]["bob"]["token"], "bob") == 200
    assert [status(read["tokens"][person], "alice") for person in ("dana", "erin")] == [200, 401]


def assert_work_carries_on(cluster):
    assert cluster.reach("running", "Failed")["reason"]["code"] == "ReplicaLost"
    assert cluster.job("held")["phase"] == "Suspended"
    (waiting,) = cluster.native("GET", "jobs?phase=AwaitingApproval")["jobs"]
    act(cluster, "approve", waiting["name"], "bob")
    cluster.reach(waiting["name"], "Succeeded")

    def service():
        return cluster.native("GET", "services/scorer")

    # The hub's time never goes back, so on a clock that is behind the recording no back-off ends.
    if datetime.fromisoformat(service()["created_at"]) < datetime.now(UTC):
        until(lambda: service()["parties"][0]["restarts"])
        until(lambda: service()["state"] == "Available")
