"""The steps of Kuscia's SCQL tutorial, in order, against `hanse up --kuscia`."""

import csv
import json
import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.e2e.sql_project import OPEN, QUERY, TA, TB, controls, rows_of
from tests.e2e.test_up_kuscia import ok

pytestmark = pytest.mark.long


def deployment(domain):
    spec = {
        "initiator": domain,
        "inputConfig": "",
        "parties": [{"appImageRef": "scql", "domainID": domain, "role": "broker"}],
    }
    metadata = {"name": "scql", "namespace": "cross-domain", "labels": {"kuscia.secretflow/app-type": "scql"}}
    return {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": "KusciaDeployment", "metadata": metadata, "spec": spec}


def test_it_runs_from_the_data_source_to_the_result(own_cluster, shared):
    world = own_cluster("--kuscia", "--kuscia-ports", "0,0", "--cpu", "2", "--memory", "4Gi")
    folder, owners = world.home / "var" / "storage" / "data", (("alice", "ta", TA), ("bob", "tb", TB))

    def intra(domain, route, **body):
        headers = {"host": f"scql-broker-intra.{domain}.svc", "kuscia-source": domain}
        url = f"{world.client['domains']['alice']['ingress']}/intra/{route}"
        content = json.dumps(body) if body else None
        answer = httpx.post(url, content=content, headers=headers, trust_env=False, verify=False, timeout=120).json()
        assert answer["status"]["code"] == 0, answer
        return answer

    for domain, _, types in owners:
        place = {"domain_id": domain, "datasource_id": "scql-demo-local-datasource"}
        info = {"localfs": {"path": str(folder)}}
        ok(world, "domaindatasource/create", **place, type="localfs", name="Demo", info=info, access_directly=True)
        columns = [{"name": name, "type": "str" if name == "ID" else "int"} for name in types]
        table = {"domaindata_id": f"scql-{domain}-table", "relative_uri": f"scql-{domain}.csv", "columns": columns}
        ok(world, "domaindata/create", **place, **table, name=f"{domain}001", type="table")
        for manifest in ((shared / "cases/scql.appimage.yaml").read_text(), json.dumps(deployment(domain))):
            applied = world.hanse("--domain", domain, "apply", "-f", "-", input=manifest)
            assert "each site has a SQL broker built in" in applied.stdout + applied.stderr

    demo = {"project_id": "demo"}
    intra(
        "alice",
        "project/create",
        **demo,
        name="demo",
        conf={"spu_runtime_cfg": {"protocol": "SEMI2K", "field": "FM64"}},
    )
    assert intra("alice", "project/list")["projects"][0]["project_id"] == "demo"
    intra("alice", "member/invite", **demo, invitee="bob")
    assert intra("alice", "invitation/list")["invitations"][0]["status"] == "UNDECIDED"
    intra("bob", "invitation/process", invitation_id=1, respond=0)
    for domain, table, types in owners:
        columns = [{"name": name, "dtype": dtype} for name, dtype in types.items()]
        declared = {"table_name": table, "ref_table": f"scql-{domain}-table", "db_type": "csvdb", "columns": columns}
        intra(domain, "table/create", **demo, **declared)
        for party in ("alice", "bob"):
            intra(domain, "ccl/grant", **demo, column_control_list=controls(table, party, OPEN))
    assert len(intra("alice", "ccl/show", **demo, tables=["ta"], dest_parties=["alice"])["column_control_list"]) == 4
    intra("alice", "ccl/revoke", **demo, column_control_list=controls("ta", "alice", OPEN))
    found = rows_of(intra("alice", "query", **demo, query=QUERY + ";"))

    with closing(sqlite3.connect(":memory:")) as database:
        for domain, table, types in owners:
            database.execute(f"CREATE TABLE {table} ({', '.join(f'{name} NUMERIC' for name in types)})")
            _, *rows = csv.reader((folder / f"scql-{domain}.csv").read_text().splitlines())
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(types))})", rows)
        assert found == [pytest.approx(row, rel=0, abs=1e-6) for row in sorted(database.execute(QUERY))]
    assert len(found) == 3
    assert [job["phase"] for job in world.native("GET", "jobs")["jobs"]] == ["Succeeded"]
