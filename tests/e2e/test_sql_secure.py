"""SCQL's tutorial query under its restrictive grants, between relayed sites that distrust their hubs."""

import pytest

from tests.apps.parties import installed_engines
from tests.cluster import until
from tests.deployment import Deployment
from tests.e2e.sql_project import QUERY, RESTRICTIVE, Intra, csv_of, plainly, rows_of, set_up

pytestmark = pytest.mark.spu

POLICY = '[[allow]]\napps = ["sql"]\ninitiators = ["alice"]\n'


@pytest.mark.parametrize("peer_to_peer", [False, True])
def test_the_tutorial_query_equals_sqlites_answer(tmp_path, peer_to_peer):
    with Deployment(tmp_path) as world:
        first = world.hub()
        second = world.hub(name="second") if peer_to_peer else first
        sites = [
            world.site(hub, domain, "--approve", "manual", wait=False, env={"HANSE_ENGINES": str(installed_engines())})
            for hub, domain in ((first, "alice"), (second, "bob"))
        ]
        for site, table in zip(sites, ("ta", "tb"), strict=True):
            site.wait_ready().hanse("data", "add", f"people-{table}", "-", input=csv_of(table))
        if peer_to_peer:
            second.hanse("peer", "accept", "-", input=first.hanse("peer", "invite", "bob").stdout)
            until(lambda: all(hub.native("GET", "peers")["peers"][0]["state"] == "Linked" for hub in (first, second)))
        world.introduce(*sites)
        (sites[1].folder / "policy.toml").write_text(POLICY)
        alice, bob = (Intra(site.name, site.entry) for site in sites)

        answer = alice("query", project_id=set_up(alice, bob, RESTRICTIVE), query=QUERY)

        assert rows_of(answer) == plainly(QUERY + " HAVING COUNT(*) >= 4")
        assert any("runs on CHEETAH" in warning["reason"] for warning in answer["result"]["warnings"])
        for hub in (first, second):
            stored = b"".join(path.read_bytes() for path in (hub.home / "hub").glob("hub.db*"))
            assert b"sql-" in stored
            assert b"order_amount" not in stored
