"""`hanse hub`, `site` and `agent` open each release's homes and backups, and all in them still reads and works."""

import json
import re
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hanse import __version__
from hanse.hub.leadership import Leadership
from hanse.store.formats import HEADS
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf
from tests.cluster import until
from tests.deployment import Deployment
from tests.e2e.webhooks import receiving
from tests.store.record_deployment import QUERY, SOURCE
from tests.store.record_release import DEPLOYMENTS
from tests.store.recording import WEBHOOK
from tests.store.test_releases import assert_covers, restored

pytestmark = pytest.mark.long
releases = pytest.mark.parametrize("release", sorted(DEPLOYMENTS.iterdir()), ids=lambda path: path.name)
# Each dials only those of the rows before its own.
ORDER = (
    {"hub": "hub"},
    {"carols-hub": "hub", "alice": "site", "bob": "site"},
    {"carol": "site", "gpu-1": "agent"},
)
FREE_PORT = ("--listen", "127.0.0.1:0")


class Revival:
    """Starts servers on copies of the recorded homes, with today's addresses in place of the recorded ones."""

    def __init__(self, release, world, closed_port, renamed):
        self.read = json.loads((release / "read.json").read_text())
        self.servers, self.stored = {}, {}
        self._release, self._world, self._closed_port, self._renamed = release, world, closed_port, renamed
        self._ports = {}

    def start(self, roles):
        for name, role in roles.items():
            (lists := self._world.folder / f"{name}-shelves").mkdir()
            hook = {"SHELF_LISTS": str(lists), "PYTHONPATH": str(Path(__file__).parent / "shelf_listing")}
            self.servers[name] = server = self._world.server(role, name, env=hook)
            self._unpack(server)
            server.start(*(() if role == "agent" else FREE_PORT), wait=False)
        for name in roles:
            self.servers[name].wait_ready()
            if name in self.read["ports"]:
                self._ports[self.read["ports"][name]] = self.servers[name].port

    def _unpack(self, server):
        recorded = self._release / server.name
        for path in filter(Path.is_file, recorded.rglob("*")):
            target = server.home / path.relative_to(recorded)
            target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if path.suffix == ".sql":
                target = restored(self.of_today(path.read_text()), target.with_suffix(""))
                self.stored[server.name] = shelves_of(target, server.role)
            elif path.suffix == ".json":
                target.write_text(self.of_today(path.read_text()))
            else:
                target.write_bytes(path.read_bytes())
            target.chmod(0o600)

    def of_today(self, text):
        """An address of a server that is not up leads nowhere, and so not to another test's."""

        def port(found):
            return str(self._ports.get(int(found[0]), self._closed_port))

        for old, new in self._renamed.items():
            text = text.replace(old, new)
        return re.sub(r"(?<=127\.0\.0\.1:)[1-9]\d*", port, text)


def shelves_of(store, role):
    """Nothing for an older format, whose records a migration may rewrite."""
    shelves = {}
    with closing(sqlite3.connect(store)) as connection:
        if connection.execute("SELECT version_num FROM alembic_version").fetchone() == (HEADS[role],):
            for shelf, key, body in connection.execute("SELECT shelf, key, body FROM records"):
                shelves.setdefault(shelf, {})[key] = json.loads(body)
    return shelves


def test_this_release_is_recorded():
    assert (DEPLOYMENTS / __version__).is_dir(), "run python -m tests.store.record_release"


@pytest.fixture(scope="module", params=sorted(DEPLOYMENTS.iterdir()), ids=lambda path: path.name)
def revived(request, tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    with receiving() as receiver, socket.socket() as closed, Deployment(tmp_path_factory.mktemp("homes")) as world:
        closed.bind(("127.0.0.1", 0))
        hook = receiver.url.replace("127.0.0.1", "localhost")  # so that its port is not taken for a recorded one
        revival = Revival(request.param, world, closed.getsockname()[1], {WEBHOOK: hook, SOURCE: str(source)})
        for roles in ORDER:
            revival.start(roles)
        for name, answers in revival.read["answers"].items():
            assert_answers(revival.servers[name], answers)
        revival.receiver = receiver
        yield revival


def assert_answers(server, answers):
    for path, then in answers.items():
        answer = server.http("GET", f"/hanse/v1/{path}")
        if path == "jobs/far/logs":  # they are on the agent's machine
            until(lambda path=path, then=then: server.http("GET", f"/hanse/v1/{path}").text == then)
        else:
            assert answer.is_success, f"{server.name} {path}: {answer.text}"
            assert_covers(answer.text if isinstance(then, str) else answer.json(), then)


def test_no_shelf_and_no_field_of_a_stored_record_is_passed_over(revived):
    """msgspec skips a field that it does not know, so a renamed one would silently take its default."""
    for name, shelves in revived.stored.items():
        if revived.servers[name].role == "site":
            assert "demo" in revived.servers[name].hanse("sql", "projects").stdout  # the broker opens at its first use
        lists = Path(revived.servers[name].env["SHELF_LISTS"])
        for shelf, records in shelves.items():
            assert (lists / shelf).exists(), f"{name} no longer opens the shelf {shelf}"
            assert_covers(json.loads((lists / shelf).read_text()), records)


def test_old_tokens_and_keys_hold(revived):
    hub, alice, bob = (revived.servers[name] for name in ("hub", "alice", "bob"))

    def status(person):
        return alice.http("GET", "/hanse/v1/jobs", headers={"Token": revived.read["tokens"][person]}).status_code

    assert [status("dana"), status("eve")] == [200, 401]
    pinned = {partner["name"]: partner["fingerprint"] for partner in alice.native("GET", "partners")["partners"]}
    assert {name: revived.servers[name].fingerprint for name in ("bob", "carol")}.items() <= pinned.items()
    assert {"alice", "bob", "dave"} <= {domain["name"] for domain in hub.native("GET", "domains")["domains"]}
    assert alice.native("GET", "services/scorer/manifest")["spec"]["inputConfig"] == "v1"
    assert alice.job("held")["phase"] == "Suspended"
    assert "blue" in alice.http("POST", "/api/v1/config/query", json={"key": "colour"}).text
    bob.hanse("data", "add", "away", "-", "--source", "share", input="id\n1\n")
    for site in (alice, bob):
        assert site.native("GET", "audit/verify", params={"head": revived.read["audit"][site.name]})["fault"] is None


def test_work_carries_on_at_the_agent_under_the_grant_and_across_the_peers(revived):
    alice, bob, carol = (revived.servers[name] for name in ("alice", "bob", "carol"))

    def intersect(other):
        tables = [{"domain": domain, "table": "ids", "keys": ["id"]} for domain in ("alice", other)]
        return alice.native("POST", "psi", json={"tables": tables, "output": f"with-{other}"})["name"]

    alice.native("POST", "jobs", json={"name": "again", "command": ["true"], "resources": {"nvidia.com/gpu": 1}})
    granted, peered = intersect("bob"), intersect("carol")
    until(lambda: carol.http("POST", f"/hanse/v1/jobs/{peered}/approve").is_success)
    for name in ("again", granted, peered):
        alice.reach(name, "Succeeded")
    until(lambda: ("finished", granted, "Succeeded") in revived.receiver.events(revived.read["webhook_secret"]))
    assert bob.http("GET", "/hanse/v1/tables/with-bob/content").text.split() == ["id", "1", "2"]
    assert "ta.id" in alice.hanse("sql", "explain", "--project", "demo", QUERY).stdout


@releases
def test_its_backups_are_restored_and_read_as_they_did(release, tmp_path):
    read = json.loads((release / "read.json").read_text())
    with Deployment(tmp_path) as world:
        hub, alice = world.server("hub", "hub"), world.server("site", "alice")
        for server in (hub, alice):
            server.hanse("restore", release / f"{server.name}.tar.gz")
        alice.start(*FREE_PORT, "--hub", hub.start(*FREE_PORT).url)
        for server in (hub, alice):
            answers = read["answers"][server.name]
            assert_answers(server, {path: then for path, then in answers.items() if not path.endswith("/logs")})
        assert alice.native("GET", "audit/verify", params={"head": read["audit"]["alice"]})["fault"] is None
        alice.reach(alice.native("POST", "jobs", json={"command": ["true"]})["name"], "Succeeded")


@releases
def test_the_keys_that_a_hub_keeps_in_postgresql_are_taken_over(release, tmp_path):
    """Only such a hub has this record, so it is spelt out here."""
    roots = {folder: (release / "hub" / folder / "root.pem").read_text() for folder in ("hub", "tls")}
    with closing(HubStore(tmp_path / "hub.db")) as store:
        Shelf(store, "identity", dict).put("hub", {"roots": roots, "token_hash": "ab" * 32})
        assert Leadership(tmp_path, store, "").token_hash == "ab" * 32
    assert {folder: (tmp_path / folder / "root.pem").read_text() for folder in roots} == roots
