"""What each release stored opens whole, and reads as it did."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime

import msgspec
import pytest

from hanse.core.views import job_view
from hanse.core.why import explain
from hanse.hub.domains import Domains
from hanse.hub.ledger import Ledger, Timing
from hanse.model.definitions import KINDS
from hanse.model.record import digest
from hanse.site.agents.withheld import Withheld
from hanse.site.tables.catalogue import Catalogue
from hanse.store.database import copy_store
from hanse.store.formats import HEADS
from hanse.store.hub import HubStore
from hanse.store.site import SiteStore
from hanse.store.sqlite import SqliteFile
from tests.store.record_release import RELEASES

# These follow the clock or the nodes' links while a job is unfinished.
MOVING = ("running_seconds", "reason", "tasks")


def restored(script, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def assert_covers(now, then):
    """Later releases may add fields."""
    if isinstance(then, dict):
        for key in then:
            assert_covers(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_covers(*pair)
    else:
        assert now == then


def test_todays_formats_are_recorded():
    assert (RELEASES / f"hub-{HEADS['hub']}-site-{HEADS['site']}").is_dir()


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_its_stores_open_whole(release, tmp_path, backend):
    read = json.loads((release / "read.json").read_text())
    now = datetime.fromisoformat(read["gone"]["deleted_at"]).timestamp()
    with closing(backend()) as target:
        copy_store(SqliteFile(restored((release / "hub.sql").read_text(), tmp_path / "hub.db"), "hub"), target, "hub")
    hub = HubStore(None, backend())
    site = SiteStore(restored((release / "site.sql").read_text(), tmp_path / "site.db"))
    ledger = Ledger(hub, Timing(), now)

    def as_json(view):
        return msgspec.json.decode(msgspec.json.encode(Withheld(site).restore(view)))

    for job in read["jobs"]:
        lasting = {key: value for key, value in job.items() if job["finished_at"] or key not in MOVING}
        assert_covers(as_json(job_view(ledger.world, ledger.find(job["name"], "alice"), "alice", now)), lasting)
    assert_covers(
        as_json(explain(ledger.world, ledger.find("gone", "alice", deleted=True), "alice", now)), read["gone"]
    )
    assert ledger.world.scheduler.node_used("alice/node-1") == {"cpu": 100}
    assert all(ledger.registry.all(kind) for kind in KINDS.values())
    assert all(Domains(hub).root(domain) for domain in ("alice", "bob"))
    assert [table.name for table in Catalogue("alice", tmp_path / "data", site).all()] == read["tables"]
    app = msgspec.structs.replace(ledger.registry.find("app", "alice", "own"), origin=None)
    assert site.shelf("apps", type(app)).get(digest(app)) == app  # a new digest would disallow every app
