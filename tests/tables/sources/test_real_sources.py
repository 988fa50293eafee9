import http.server
import socket
import threading
import uuid

import pyarrow as pa
import pytest
from msgspec.structs import replace

from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import Output
from hanse.model.tables import Credentials, Layout, Source, Table
from hanse.tables import packing
from hanse.tables.writer import csv_blocks
from tests.site.shelves import Shelves
from tests.tables.files import read
from tests.tables.sources.servers import servers  # noqa: F401

pytestmark = pytest.mark.sources

DATABASES = ["postgresql", "mysql"]
in_databases = pytest.mark.parametrize("kind", DATABASES)
everywhere = pytest.mark.parametrize("kind", [*DATABASES, "s3"])


@pytest.fixture
def server(servers, kind):  # noqa: F811
    return servers(kind)


@pytest.fixture
def site(tmp_path, server):
    site = Shelves(tmp_path)
    site.catalogue.sources.add(server.source, server.credentials, replace=False)
    return site


@pytest.fixture
def uri():
    return f"t{uuid.uuid4().hex[:12]}"


def put_by_owner(server, uri):
    if server.source.kind == "s3":
        server.run("put_object", Key=f"team/{uri}", Body=b"id\nmine\n")
    else:
        server.run(f"CREATE TABLE {uri} AS SELECT 'mine' AS id")


def contents(server):
    if server.source.kind == "s3":
        return {entry["Key"].removeprefix("team/") for entry in server.run("list_objects_v2")["Contents"]}
    query = "SELECT table_name FROM information_schema.tables WHERE table_schema IN ('public', 'db')"
    return {name for (name,) in server.run(query)}


def as_csv(header, *rows):
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    return b"".join(csv_blocks(header, [pa.RecordBatch.from_arrays(columns, header)]))


@everywhere
@pytest.mark.parametrize("header", [["id"], ["姓名", 'a"b`c', "100% (x) {0}; --", "%s"]])
def test_an_output_is_read_back_exactly_and_in_order(site, kind, uri, header):
    values = ["007", None, "", " a ", "\\.", "\\N", "NULL", "a\r\nb\t\\", "'); DROP TABLE x; --", '"', "张😀%s"]
    rows = [[value] * len(header) for value in [*values, *map(str, range(3000, 0, -1))]]
    site.publish("out", as_csv(header, *rows), uri=uri, source=kind)
    assert site.rows("out") == [header, *rows]
    assert [column.name for column in site.catalogue.get("out").columns] == header


@everywhere
def test_a_rerun_replaces_and_deleting_removes(site, server, kind, uri):
    before = contents(server)
    site.publish("out", "id\n1\n", uri=uri, source=kind)
    staged = site.stage("out")
    site.publish("out", "id,x\n2,b\n", uri=uri, source=kind)
    assert (read(*staged), site.rows("out")) == ([["id"], ["1"]], [["id", "x"], ["2", "b"]])
    assert contents(server) == before | {uri}
    assert site.delete("out")
    assert contents(server) == before


@everywhere
def test_the_owners_table_is_read_but_never_overwritten_or_removed(site, server, kind, uri):
    put_by_owner(server, uri)
    with pytest.raises(HanseError, match="hanse did not put it there"):
        site.review([], [Output("alice", "out", uri, kind)])
    with pytest.raises(HanseError, match="hanse did not put it there"):
        site.catalogue.sources.storage(kind).store(uri, site.file("id\n1\n"), Layout(), replace=False)
    site.add("t", uri=uri, source=kind)
    assert site.rows("t") == [["id"], ["mine"]]
    assert not site.delete("t")
    assert uri in contents(server)


@everywhere
def test_a_file_is_uploaded_into_the_source(site, kind, uri):
    site.add(uri, "名单 2024 年\n\nid;名\n007;张三\n".encode("gb18030"), source=kind)
    assert site.rows(uri) == [["id", "名"], ["007", "张三"]]
    assert site.files() == []


@everywhere
def test_a_missing_table_is_named(site, kind, uri):
    site.catalogue.put(Table("alice", "t", uri, kind))
    with pytest.raises(HanseError, match=f'"{uri}" is not in source {kind}'):
        site.stage("t")


@everywhere
def test_wrong_credentials_are_refused_and_not_repeated(site, server):
    with pytest.raises(HanseError) as refused:
        site.catalogue.sources.add(server.source, replace(server.credentials, password="hunter2"), replace=True)
    assert refused.value.problem is Problem.FORBIDDEN
    assert "hunter2" not in str(refused.value)
    assert server.credentials.user not in str(refused.value)
    site.catalogue.sources.storage(server.source.name).check()


@everywhere
def test_credentials_are_only_in_files_that_their_owner_alone_can_read(site):
    holders = [path for path in site.folder.rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()]
    assert holders
    assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}


@pytest.mark.parametrize("kind", [*DATABASES, "s3"])
def test_a_server_that_is_down_is_named(tmp_path, kind):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        at = f"127.0.0.1:{closed.getsockname()[1]}"
        source = (
            Source("s", kind, "s3://bucket", f"http://{at}") if kind == "s3" else Source("s", kind, f"{kind}://{at}/db")
        )
        with pytest.raises(HanseError, match="source s cannot be reached"):
            Shelves(tmp_path).catalogue.sources.add(source, Credentials("ann", "hunter2"), replace=False)


@in_databases
def test_a_fault_halfway_leaves_the_earlier_table_and_nothing_else(site, server, kind, uri, monkeypatch):
    site.publish("out", "id\n1\n", uri=uri, source=kind)
    before = contents(server)
    monkeypatch.setattr(packing, "BLOCK_BYTES", 1024)
    broken = site.file("id,x\n" + "1,a\n" * 2000 + "2\n")
    with pytest.raises(HanseError, match="line 2002"):
        site.catalogue.sources.storage(kind).store(uri, broken, Layout(), replace=True)
    assert (site.rows("out"), contents(server)) == ([["id"], ["1"]], before)


@in_databases
@pytest.mark.parametrize("name", ["information_schema.tables", "pg_authid", "x; DROP TABLE y", 'a"b`c%s'])
def test_a_name_is_one_table_of_the_source_and_never_sql(site, server, kind, name):
    site.catalogue.put(Table("alice", "t", name, kind))
    with pytest.raises(HanseError, match="is not in source"):
        site.stage("t")
    site.delete("t")
    site.publish("out", "id\n1\n", uri=name, source=kind)
    assert (site.rows("out"), name in contents(server)) == ([["id"], ["1"]], True)
    site.delete("out")


TYPED = {
    "postgresql": [
        ("bigint", "110101199003074514", "110101199003074514"),
        ("float8", "1e15", "1000000000000000"),
        ("float8", "'NaN'", None),
        ("real", "0.1", "0.1"),
        ("numeric(5,2)", "1.5", "1.50"),
        ("boolean", "true", "true"),
        ("char(5)", "'007'", "007"),
        ("date", "'2024-01-31'", "2024-01-31"),
        ("timestamp(3)", "'2024-01-31 10:00:00.500'", "2024-01-31 10:00:00.5"),
        ("timestamptz", "'2024-01-31 18:00:00+08'", "2024-01-31 10:00:00Z"),
        ("bytea", "'\\xff01'", "\\xff01"),
        ("float8[]", "'{1,2}'", "{1,2}"),
    ],
    "mysql": [
        ("bigint", "110101199003074514", "110101199003074514"),
        ("int(3) zerofill", "7", "007"),
        ("double", "1e15", "1000000000000000"),
        ("float", "0.1", "0.1"),
        ("float", "13800138", "13800138"),
        ("decimal(5,2)", "1.5", "1.50"),
        ("bit(4)", "5", "5"),
        ("char(5)", "'007'", "007"),
        ("varchar(5) character set gbk", "'张三'", "张三"),
        ("date", "'2024-01-31'", "2024-01-31"),
        ("datetime(3)", "'2024-01-31 10:00:00.500'", "2024-01-31 10:00:00.5"),
        ("timestamp null", "'2024-01-31 18:00:00'", "2024-01-31 10:00:00Z"),
        ("blob", "x'ff01'", "\\xff01"),
    ],
}


@in_databases
def test_typed_values_are_spelled_as_in_files(site, server, kind, uri):
    types, literals, texts = zip(*TYPED[kind], strict=True)
    server.run(f"CREATE TABLE {uri} ({', '.join(f'c{i} {name}' for i, name in enumerate(types))})")
    server.run(f"INSERT INTO {uri} VALUES ({', '.join(literals)}), ({', '.join(['NULL'] * len(types))})")
    site.add("t", uri=uri, source=kind)
    assert site.rows("t")[1:] == [list(texts), [None] * len(types)]


@in_databases
def test_tls_checks_the_certificate_unless_told_not_to(site, server):
    def add(**tls):
        site.catalogue.sources.add(replace(server.source, **tls), server.credentials, replace=True)

    with pytest.raises(HanseError, match="certificate is not trusted"):
        add(tls="verify")
    add(ca_file=str(server.certificate))
    add(tls="require")


@pytest.mark.parametrize("kind", ["s3"])
def test_no_key_leaves_the_prefix(site):
    with pytest.raises(HanseError, match="would leave source s3"):
        site.add("t", uri="../outside.csv", source="s3")


@pytest.mark.parametrize("kind", ["s3"])
def test_a_large_output_goes_up_in_parts(site, uri):
    content = b"id\n" + b"".join(b"%099d\n" % i for i in range(200_000))
    site.publish("out", content, uri=uri, source="s3")
    assert site.stage("out")[0].read_bytes() == content


@pytest.mark.parametrize("kind", ["s3"])
def test_credentials_of_the_machine_or_its_cloud_are_never_used(site, server, monkeypatch):
    asked = []

    class Metadata(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_PUT = do_GET

    def add_without_keys():
        with pytest.raises(HanseError, match="refused its credentials"):
            site.catalogue.sources.add(server.source, Credentials(), replace=True)

    with http.server.HTTPServer(("127.0.0.1", 0), Metadata) as metadata:
        threading.Thread(target=metadata.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", f"http://127.0.0.1:{metadata.server_port}")
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED", raising=False)
        monkeypatch.setenv("AWS_DEFAULTS_MODE", "auto")
        add_without_keys()
        monkeypatch.setenv("AWS_PROFILE", "not-there")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.credentials.user)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.credentials.password)
        add_without_keys()
        metadata.shutdown()
    assert asked == []
