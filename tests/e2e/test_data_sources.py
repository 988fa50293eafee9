"""A private set intersection from real sources into others."""

import json

import pyarrow as pa
import pytest

from tests.cluster import files_holding
from tests.e2e.datamesh_client import Running
from tests.tables.sources.servers import servers  # noqa: F401

pytestmark = pytest.mark.sources


def test_a_psi_reads_two_databases_and_writes_to_a_bucket_and_a_database(servers, own_cluster, shared, tmp_path):  # noqa: F811
    postgresql, mysql, s3 = map(servers, ("postgresql", "mysql", "s3"))
    first = 110101199003074514
    postgresql.run(f"CREATE TABLE people AS SELECT {first} + n AS id1, n FROM generate_series(1, 300) n")
    mysql.run(f"CREATE TABLE buyers AS SELECT CONCAT({first} + seq) AS id2, '张' AS name FROM seq_201_to_500")
    cluster = own_cluster()

    def add_source(domain, server, *options, **how):
        source = server.source
        arguments = (source.name, source.url, "--user", server.credentials.user, "--domain", domain, *options)
        cluster.hanse("source", "add", *arguments, **how)

    (tmp_path / "secret").write_bytes(f"\ufeff{postgresql.credentials.password}\r\n".encode())
    add_source("alice", postgresql, "--password-file", tmp_path / "secret")
    add_source("alice", s3, "--endpoint", s3.source.endpoint, "--password-file", "-", input=s3.credentials.password)
    cluster.env["HANSE_SOURCE_PASSWORD"] = mysql.credentials.password
    add_source("bob", mysql)
    add_source("bob", postgresql)
    cluster.hanse("data", "add", "alice-table", "--source", "postgresql", "--uri", "people")
    cluster.hanse("data", "add", "bob-table", "--source", "mysql", "--uri", "buyers", "--domain", "bob")

    request = json.loads((shared / "cases/psi-job.request.json").read_text())
    config = json.loads(request["tasks"][0]["task_input_config"])
    config["sf_datasource_config"] = {"alice": {"id": "s3"}, "bob": {"id": "postgresql"}}
    request["tasks"][0]["task_input_config"] = json.dumps(config)
    assert cluster.kuscia("job/create", request)["status"]["code"] == 0
    cluster.reach(request["job_id"], "Succeeded")

    header, *at_alice = s3.run("get_object", Key="team/psi-output.csv")["Body"].read().decode().splitlines()
    at_bob = postgresql.run('SELECT id2, name FROM "psi-output.csv"')
    assert (header, sorted(at_alice)) == ("id1,n", [f"{first + n},{n}" for n in range(201, 301)])
    assert at_bob == [(line.split(",")[0], "张") for line in at_alice]

    shown = cluster.hanse("source", "list").stdout + cluster.hanse("source", "list", "-o", "json").stdout
    assert s3.source.endpoint in shown
    assert "s3cr3t" not in shown
    holders = files_holding(cluster.home, "s3cr3t")
    assert {path.relative_to(cluster.home).parts[0] for path in holders} == {"domains"}
    assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}


def test_flight_reads_and_writes_every_kind_of_source(servers, own_cluster, tmp_path):  # noqa: F811
    cluster, rows = own_cluster("--domains", "alice"), pa.table({"id": ["007", "张", None], "n": [1, None, 3]})
    for server in map(servers, ("postgresql", "mysql", "s3")):
        source, (user, password) = server.source, (server.credentials.user, server.credentials.password)
        options = ("--user", user, "--password-file", "-", *(["--endpoint", source.endpoint] * bool(source.endpoint)))
        cluster.hanse("source", "add", source.name, source.url, *options, input=password)
        name, report = f"flown_{source.kind}", f"report_{source.kind}"

        writing = Running(cluster, tmp_path, outputs={name: name, report: report}, at="alice", source=source.name)
        told = writing.client().source(source.name)
        assert (told.data.type, told.data.access_directly) == (source.kind.replace("s3", "oss"), False)
        assert password.encode() not in told.SerializeToString()
        writing.client().write(name, rows)
        writing.client().data("Create", report, type="report")
        writing.finish()

        assert cluster.native("GET", f"tables/{name}")["source"] == source.name
        reading = Running(cluster, tmp_path, [name], at="alice")
        assert reading.client().read(name) == rows
        reading.finish()
