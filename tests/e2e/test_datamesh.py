"""What a task sees through DataMesh, and what becomes of what it writes."""

import base64
import datetime
import json
import random
from pathlib import Path

import grpc
import pyarrow as pa
import pytest
import yaml
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from kuscia.proto.api.v1alpha1.datamesh import domaindata_pb2, domaindatagrant_pb2, domaindatagrant_pb2_grpc
from kuscia.proto.api.v1alpha1.datamesh import flightdm_pb2 as commands
from kuscia.proto.api.v1alpha1.kusciaapi import health_pb2, health_pb2_grpc
from pyarrow import flight

from tests.cluster import Cluster, unique, until
from tests.e2e.datamesh_client import RAW, Client, Running, command
from tests.e2e.kuscia_client import Kuscia, script_app, task, wait_for

pytestmark = pytest.mark.long

TYPES = {"id": "str", "age": "int", "score": "float", "member": "bool", "born": "date"}
PEOPLE = "id;age;score;member;born;extra\n007;41;1.5;true;1980-02-29;a\nZoë;NULL;;false;;b\n"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("home"), "--domains", "alice,bob")
    for domain, name in (("alice", "people"), ("alice", "secret"), ("bob", "orders"), ("bob", "private")):
        register(running, domain, name, PEOPLE.encode("utf-16"), TYPES)
    yield running
    running.close()


def register(cluster, domain, name, content, types):
    (cluster.data(domain) / "in").mkdir(exist_ok=True)
    (cluster.data(domain) / f"in/{name}.csv").write_bytes(content)
    columns = [{"name": name, "type": kind} for name, kind in types.items()]
    table = {"domain_id": domain, "domaindata_id": name, "type": "table", "relative_uri": f"in/{name}.csv"}
    Kuscia(cluster, domain).ok("domaindata/create", **table, columns=columns)


def stored(cluster, name, domain="alice"):
    return Kuscia(cluster, domain).ok("domaindata/query", data={"domain_id": domain, "domaindata_id": name})


def test_a_task_sees_its_inputs_and_its_partners_descriptions_and_nothing_else(cluster, tmp_path):
    running = Running(cluster, tmp_path, ["people", "orders"])
    alice = running.client()

    for name, author in (("people", "alice"), ("orders", "bob")):
        data = alice.data("Query", name).data
        assert (data.author, data.type, data.relative_uri) == (author, "table", f"in/{name}.csv")
        assert {column.name: column.type for column in data.columns} == TYPES
    for name in ("secret", "private", "none"):
        status = alice.data("Query", name).status
        assert (status.code, status.message) == (12201, f'table "{name}" is none of this task\'s inputs or outputs')
        with pytest.raises(pa.ArrowKeyError):
            alice.read(name)
    with pytest.raises(flight.FlightUnauthorizedError, match="stay at bob"):
        alice.read("orders")
    with alice.flight() as client, pytest.raises(pa.ArrowKeyError):  # a ticket that it made itself
        client.do_get(
            flight.Ticket(command(commands.CommandDomainDataQuery(domaindata_id="secret")).command)
        ).read_all()
    for verb in ("Create", "Update", "Delete"):
        assert "is not an output of this task" in alice.data(verb, "people").status.message
    with pytest.raises(flight.FlightUnauthorizedError):
        alice.write("people", pa.table({"id": ["x"]}))
    with alice.channel() as channel:
        grant = domaindatagrant_pb2.CreateDomainDataGrantRequest(domaindata_id="people", grant_domain="bob")
        stub = domaindatagrant_pb2_grpc.DomainDataGrantServiceStub(channel)
        assert stub.CreateDomainDataGrant(grant, timeout=60).status.code == 12400

    source = alice.source().data
    root = Path(source.info.localfs.path)
    assert (source.type, source.access_directly) == ("localfs", True)
    assert [str(path.relative_to(root)) for path in root.rglob("*.csv")] == ["in/people.csv"]
    assert (root / "in/people.csv").read_text() == PEOPLE.replace(";", ",")
    running.finish()
    until(lambda: not root.exists() and not list(cluster.home.glob("domains/alice/nodes/*/meshes/*")))


def test_only_the_tasks_own_certificate_opens_its_datamesh(cluster, tmp_path):
    first, second = (Running(cluster, tmp_path, ["people"], at="alice") for _ in range(2))
    own, other = first.client(), second.client()
    assert own.data("Query", "people").status.code == 0
    for key, certificate in ((other.key, other.certificate), (None, None)):
        own.key, own.certificate = key, certificate
        with pytest.raises(grpc.RpcError) as refused:
            own.data("Query", "people")
        assert refused.value.code() is grpc.StatusCode.UNAVAILABLE
    first.finish()
    second.finish()


def test_flight_reads_typed_rows_chosen_columns_and_raw_bytes(cluster, tmp_path):
    register(cluster, "alice", "broken", b"age\nforty-one\n", {"age": "int"})
    running = Running(cluster, tmp_path, ["people", "broken"], at="alice")
    alice = running.client()

    rows = alice.read("people")
    assert rows.to_pylist() == [
        {"id": "007", "age": 41, "score": 1.5, "member": True, "born": datetime.date(1980, 2, 29)},
        {"id": "Zoë", "age": None, "score": None, "member": False, "born": None},
    ]
    assert alice.read("people", columns=["age", "id"]) == rows.select(["age", "id"])
    assert b"".join(alice.read("people", content_type=RAW)["data"].to_pylist()) == PEOPLE.encode("utf-16")
    with alice.flight() as client:
        schema = client.get_schema(command(commands.CommandGetDomainDataSchema(domaindata_id="people"))).schema
        query = domaindata_pb2.QueryDomainDataRequest(domaindata_id="people").SerializeToString()
        (result,) = client.do_action(flight.Action("ActionQueryDomainDataRequest", query))
    assert schema.equals(rows.schema)
    assert domaindata_pb2.QueryDomainDataResponse.FromString(result.body.to_pybytes()).data.author == "alice"
    with pytest.raises(pa.ArrowInvalid, match='a value in column "age" that is no int64') as refused:
        alice.read("broken")
    assert "forty" not in str(refused.value)
    with pytest.raises(pa.ArrowInvalid, match="partition_spec"):
        alice.read("people", partition_spec="day=1")
    running.finish()


def test_what_is_written_in_any_way_becomes_a_table_only_on_success_and_outlasts_the_agent(cluster, tmp_path):
    outputs = {name: f"out/{name}" for name in ("rows", "blob", "direct", "model", "report", "dropped")}
    running = Running(cluster, tmp_path, ["people"], outputs, at="alice")
    alice, blob = running.client(), random.Random(3).randbytes(5 * 2**20)
    rows = pa.table({"n": range(300_000), "text": ['a,"b"\n', None, "", "NULL"] * 75_000})

    alice.write("rows", rows)
    assert alice.data("Create", "blob", type="model", relative_uri="out/blob").status.code == 0
    alice.write("blob", pa.table({"data": [blob[:9], blob[9:]]}), content_type=RAW)
    root = Path(alice.source().data.info.localfs.path)
    (root / "out/direct").write_text("k\n1\n")
    (root / "out/model/deep").mkdir(parents=True)
    (root / "out/model/deep/weights").write_text("0.5")
    (root / "out/model/link").symlink_to(tmp_path)
    alice.data("Create", "direct", type="table", vendor="mine", columns=[{"name": "k", "type": "int"}])
    alice.data("Create", "report", type="report", attributes={"dist_data": "{}"})
    alice.data("Update", "report", name="Findings")
    alice.data("Create", "dropped", type="report")
    alice.data("Delete", "dropped")
    assert "as the place of output" in alice.data("Create", "direct", relative_uri="in/secret.csv").status.message
    assert not (cluster.data("alice") / "out").exists()

    cluster.kill("alice")
    until(lambda: answers(alice))
    assert alice.data("Query", "report").data.name == "Findings"
    running.finish()

    assert (cluster.data("alice") / "out/blob").read_bytes() == blob
    described = {name: stored(cluster, name) for name in ("blob", "direct", "report")}
    assert [table["type"] for table in described.values()] == ["model", "table", "report"]
    assert (described["direct"]["vendor"], described["direct"]["columns"][0]["type"]) == ("mine", "int")
    assert described["report"]["attributes"] == {"dist_data": "{}"}
    assert not (cluster.data("alice") / "out/dropped").exists()

    later = Running(cluster, tmp_path, ["rows", "model"], at="alice")
    assert later.client().read("rows") == rows
    model = Path(later.client().source().data.info.localfs.path, "out/model")
    assert ([path.name for path in model.iterdir()], (model / "deep/weights").read_text()) == (["deep"], "0.5")
    later.finish()


def answers(client):
    try:
        return client.data("Query", "people").status.code == 0
    except grpc.RpcError:
        return False


def test_a_link_is_never_published_as_an_output(cluster, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/stolen").write_text("a\n1\n")
    running = Running(cluster, tmp_path, outputs={"stolen": "sub/stolen"}, at="alice")
    root = Path(running.client().source().data.info.localfs.path)
    (root / "sub").rmdir()
    (root / "sub").symlink_to(tmp_path / "elsewhere")
    assert running.finish("Failed")["reason"]["code"] == "OutputFailed"
    assert (tmp_path / "elsewhere/stolen").exists()


def test_a_template_reads_only_the_configs_that_the_policy_allows(cluster):
    alice, policy = Kuscia(cluster, "alice"), cluster.home / "domains/alice/policy.toml"
    configs = {"db_password": 'p"w', "limits": '{"rows": 7}', "other": "x"}
    alice.ok("config/create", data=[{"key": key, "value": value} for key, value in configs.items()])
    app = script_app(name := unique("reader"))
    app["config_templates"]["config.json"] = '["{{.db_password}}", {{{.limits.rows}}}, "{{.unset}}"]'
    alice.ok("appimage/create", **app)
    script = "cat config.json; env | grep -c 'p\"w' || true"

    policy.write_text(f'[configs]\n"{name}" = ["limits"]\nanother = ["*"]\n')
    reason = cluster.reach(alice.submit(task(name, "a", script)), "Failed")["reason"]
    assert reason["code"] == "NotAllowed"
    assert f'does not let app "{name}" read the config "db_password"' in reason["message"]

    policy.write_text(f'[configs]\n"{name}" = ["limits", "db_*"]\n')
    cluster.reach(job := alice.submit(task(name, "a", script)), "Succeeded")
    assert cluster.hanse("logs", job).stdout == '["p\\"w", 7, ""]0\n'
    assert "config.read" in cluster.hanse("audit").stdout


def test_both_of_scqls_templates_render_completely_with_the_tasks_own_key_and_token(cluster, shared, tmp_path):
    cluster.hanse("apply", "-f", shared / "cases/scql.appimage.yaml")
    app = yaml.safe_load((shared / "cases/scql.appimage.yaml").read_text())
    app["metadata"]["name"], app["spec"]["image"]["name"] = "scql-shown", "shown"
    for template in app["spec"]["deployTemplates"]:  # SCQL's programs are not here, so each shows its file instead
        (container,) = template["spec"]["containers"]
        file, out = container["configVolumeMounts"][0]["mountPath"], tmp_path / template["role"]
        container["command"] = ["sh", "-c", f"cp {file} {out}.new; mv {out}.new {out}; {wait_for(tmp_path / 'done')}"]
        container.pop("readinessProbe", None)
        container.pop("resources", None)
    cluster.hanse("apply", "-f", "-", input=json.dumps(app))
    parties = [{"domain_id": "alice", "role": "broker"}, {"domain_id": "bob", "role": "engine"}]
    name = Kuscia(cluster, "alice").submit(task("scql-shown", "a", parties=parties))
    until(lambda: (tmp_path / "broker").exists() and (tmp_path / "engine").exists())

    texts = [(tmp_path / role).read_text() for role in ("broker", "engine")]
    broker = yaml.safe_load(texts[0])
    flags = dict(line.split("=", 1) for line in texts[1].splitlines() if line.startswith("--"))
    assert "{{" not in "".join(texts)
    assert all(leaves(broker) - {False})
    assert all(flags.values())
    assert Path(flags["--kuscia_datamesh_client_key_path"]).is_file()
    assert Path(broker["inter_server"]["cert_file"]).is_file()
    assert load_pem_private_key(base64.b64decode(broker["private_key_data"]), None).key_size == 2048

    api = broker["discovery"]["kuscia"]
    files = {"TRUSTED_CA_FILE": api["cacert"], "CLIENT_CERT_FILE": api["cert"], "CLIENT_PRIVATE_KEY_FILE": api["key"]}
    with Client(files | {"HANSE_DATAMESH": api["endpoint"]}).channel() as channel:
        health = health_pb2_grpc.HealthServiceStub(channel).healthZ
        assert health(health_pb2.HealthRequest(), metadata=[("token", api["token"])], timeout=60).data.ready
        with pytest.raises(grpc.RpcError, match="not this task's"):
            health(health_pb2.HealthRequest(), metadata=[("token", "wrong")], timeout=60)
    assert cluster.http("GET", "/hanse/v1/jobs", "alice", headers={"Token": api["token"]}).status_code == 401
    (tmp_path / "done").touch()
    cluster.reach(name, "Succeeded")


def leaves(value):
    return {leaf for each in value.values() for leaf in leaves(each)} if isinstance(value, dict) else {value}
