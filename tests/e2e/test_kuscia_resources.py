"""The calls that the `kuscia` package lacks, over HTTP, and the manifests of domains, routes, tables and sources."""

import json

import httpx
import pytest
import yaml

from tests.cluster import Cluster, unique
from tests.e2e.kuscia_client import Kuscia, script_app, task, wait_for

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("home"), "--cpu", "8")
    Kuscia(running).ok("appimage/create", **script_app("script"))
    yield running
    running.close()


@pytest.fixture
def alice(world):
    return Kuscia(world, "alice")


def test_an_app_with_an_ignored_field_of_the_wrong_shape_is_listed_with_the_others(world, alice, tmp_path):
    container = {"command": ["true"], "envFrom": {"configMapRef": {"name": "settings"}}}
    spec = {"image": {"name": "tools"}, "deployTemplates": [{"spec": {"containers": [container]}}]}
    app = {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": "AppImage", "metadata": {"name": "odd"}, "spec": spec}
    (tmp_path / "app.json").write_text(json.dumps(app))
    world.hanse("apply", "-f", tmp_path / "app.json")
    listed = {each["name"]: each for each in alice.ok("appimage/list", page_size=100)["appimage_list"]}
    assert "script" in listed
    assert listed["odd"]["deploy_templates"][0]["containers"][0]["command"] == ["true"]


def test_apps_are_listed_updated_and_deleted(alice):
    names = [unique("app") for _ in range(3)]
    for name in names:
        alice.ok("appimage/create", **script_app(name))
    seen, token = [], ""
    while token or not seen:
        page = alice.ok("appimage/list", page_size=2, page_token=token)
        seen, token = seen + [each["name"] for each in page["appimage_list"]], page["next_page_token"]
    assert seen == sorted({*seen, *names, "script"})

    alice.ok("appimage/update", name=names[0], image={"name": "busybox", "tag": "2"})
    changed, other = alice.ok("appimage/batchQuery", names=names[:2])
    assert (changed["image"]["tag"], changed["deploy_templates"]) == ("2", other["deploy_templates"])
    alice.reaches(alice.submit(task(names[0], "main", "true")), "Succeeded")
    assert alice.refusal("appimage/update", name="script", image={"name": "x"})[0] == 11102
    alice.ok("appimage/delete", name=names[0])
    assert alice.refusal("appimage/batchQuery", names=names)[0] == 13105


def test_a_source_follows_its_config(alice, world, tmp_path):
    key = {"domain_id": "alice", "datasource_id": unique("source")}
    assert "create it first" in alice.refusal("domaindatasource/create", **key, type="localfs", info_key="place")[1]
    alice.ok("config/create", data=[{"key": "place", "value": json.dumps({"path": str(tmp_path / "a")})}])
    alice.ok("domaindatasource/create", **key, type="localfs", info_key="place")
    alice.ok("config/update", data=[{"key": "place", "value": json.dumps({"path": str(tmp_path)})}])
    (tmp_path / "t.csv").write_text("id\n7\n")
    alice.ok("domaindata/create", **key, domaindata_id="followed", type="table", relative_uri="t.csv")
    assert world.hanse("data", "show", "followed").stdout.split() == ["id", "7"]

    answer = alice.post("config/update", data=[{"key": "place", "value": '{"path": ["hush"]}'}])["status"]["message"]
    assert "stays as it was" in answer
    assert "hush" not in answer
    alice.ok("config/delete", keys=["place"])
    assert alice.ok("config/batchQuery", keys=["place"]) == []
    assert alice.refusal("config/create", data=[{"key": "big", "value": "x" * 2**21}])[0] == 11100


def test_secrets_and_logs_are_not_for_the_hub_nor_secrets_for_a_viewer(world):
    hub = Kuscia(world)
    assert hub.refusal("config/query", key="k")[0] == 11105
    assert hub.refusal("log/task/query", task_id="t")[0] == 11105
    assert hub.refusal("domaindata/deleteDataAndRaw", domain_id="alice", domaindata_id="t")[0] == 11105
    token = world.native("PUT", "tokens/vera", json={"role": "viewer"})["token"]
    for path, body in [("config/query", {"key": "k"}), ("certificate/generate", {"common_name": "c"})]:
        answer = world.http("POST", f"/api/v1/{path}", "alice", json=body, headers={"Token": token})
        assert answer.json()["status"]["code"] == 11102


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"type": "odps", "info": {"odps": {"project": "p"}}}, '"odps" is not supported'),
        ({"type": "oss", "info": {"localfs": {"path": "/x"}}}, "info.oss: is required"),
        ({"type": "localfs", "info": {"localfs": {"path": "/"}}}, "overlaps hanse's own"),
        ({"type": "mysql", "info": {"database": {"endpoint": "127.0.0.1?a=b", "database": "d"}}}, "option 'a'"),
    ],
)
def test_a_bad_source_is_refused(alice, fields, said):
    assert said in alice.refusal("domaindatasource/create", domain_id="alice", **fields)[1]


def test_a_file_that_two_tables_share_is_not_deleted(alice, world):
    (file := world.data("alice") / "both.csv").write_text("id\n1\n")
    for name in ("one", "two"):
        alice.ok("domaindata/create", domain_id="alice", domaindata_id=name, type="table", relative_uri=file.name)
    assert alice.refusal("domaindata/deleteDataAndRaw", domain_id="alice", domaindata_id="one")[0] == 11501
    alice.ok("domaindata/delete", domain_id="alice", domaindata_id="two")
    assert file.exists()
    alice.ok("domaindata/deleteDataAndRaw", domain_id="alice", domaindata_id="one")
    assert not file.exists()


def test_a_log_is_followed_to_the_end_of_its_job(alice, tmp_path):
    task_id = unique("task")
    alice.submit(task("script", "main", f"echo één; {wait_for(tmp_path / 'go')}; printf 'two\\nend'", task_id=task_id))
    options = {"headers": {"Token": alice.token}, "json": {"task_id": task_id, "follow": True}, "trust_env": False}
    with httpx.stream("POST", f"{alice.url}/api/v1/log/task/query", timeout=60, **options) as response:
        parts = (json.loads(line)["log"] for line in response.iter_lines())
        assert next(parts) == "één"
        assert alice.post("log/node/query", task_id=task_id, domain="alice")["node_name"] == "node-1"
        (tmp_path / "go").touch()
        assert "\n".join(parts) == "two\nend"
    assert alice.refusal("log/task/query", task_id=task_id, replica_idx=1)[0] == 13200
    assert alice.refusal("log/node/query", task_id="nothing")[0] == 13201


def manifest(kind, name, namespace="", /, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def apply(world, *documents, check=True):
    return world.hanse("apply", "-f", "-", input=yaml.safe_dump_all(documents), check=check)


def test_manifests_apply_and_come_back_so_that_they_apply_again(world, tmp_path):
    limit = {"useCount": 3, "expirationTime": "2200-01-31T00:00:00Z", "flowID": "study"}
    table = {"name": "t", "type": "table", "relativeURI": "t.csv", "dataSource": "disk", "fileFormat": "csv"}
    ends = {"source": "alice", "destination": "bob", "authenticationType": "Token"}
    documents = [
        manifest("Domain", "dora"),
        manifest(
            "DomainDataSource", "disk", "bob", name="Disk", type="localfs", uri=str(tmp_path), accessDirectly=True
        ),
        manifest("DomainData", "orders", "bob", **table, author="bob", columns=[{"name": "id", "notNullable": True}]),
        manifest("DomainDataGrant", "to-alice", "bob", domainDataID="orders", grantDomain="alice", limit=limit),
        manifest("ClusterDomainRoute", "alice-bob", **ends, transit={"transitMethod": "REVERSE-TUNNEL"}),
        manifest("ClusterDomainRoute", "dora-bob", **ends | {"source": "dora"}),
    ]
    assert [line.split()[-1] for line in apply(world, *documents).stdout.splitlines()] == ["created"] * 5 + [
        "configured"
    ]
    shown = []
    for document in documents:
        place = ["-n", "bob"] * ("namespace" in document["metadata"])
        printed = world.hanse("get", document["kind"], document["metadata"]["name"], *place, "-o", "yaml").stdout
        shown.append(yaml.safe_load(printed))
        assert {key: shown[-1]["spec"][key] for key in document["spec"]} == document["spec"]
    assert "has not joined" in Kuscia(world).refusal("domaindata/list", data={"domain_id": "dora"})[1]
    assert shown[0]["status"]["deployTokenStatuses"][0]["state"] == "unused"
    assert [each["status"]["conditions"][0]["status"] for each in shown[-2:]] == ["True", "False"]
    assert [line.split()[-1] for line in apply(world, *shown[:5]).stdout.splitlines()] == ["unchanged"] * 5

    documents[3]["spec"]["limit"]["useCount"] = 4
    assert apply(world, documents[3]).stdout == "DomainDataGrant bob/to-alice configured\n"
    assert "to-alice" in world.hanse("get", "ddg", "--domain", "bob").stdout
    world.hanse("delete", "ddg", "to-alice", "-n", "bob")
    assert "orders" in world.hanse("get", "domaindata", "-n", "bob").stdout
    assert world.hanse("delete", "domaindata", "orders", "-n", "bob").stdout == "table orders deleted\n"
    world.hanse("delete", "cdr", "dora-bob")
    assert [each["metadata"]["name"] for each in world.json("get", "cdr")] == ["alice-bob"]
    assert world.json("get", "domaindatagrants", "-n", "bob") == []


def test_a_table_applied_again_loses_the_columns_and_attributes_that_its_manifest_has_lost(world, alice):
    name, table = unique("shrunk"), {"type": "table", "relativeURI": "shrunk.csv"}
    apply(world, manifest("DomainData", name, "alice", **table, columns=[{"name": "id"}], attributes={"a": "b"}))
    alice.ok("domaindata/update", domain_id="alice", domaindata_id=name, name="Shrunk")
    kept = alice.ok("domaindata/query", data={"domain_id": "alice", "domaindata_id": name})
    assert (len(kept["columns"]), kept["attributes"]) == (1, {"a": "b"})
    assert apply(world, manifest("DomainData", name, "alice", **table)).stdout.endswith("configured\n")
    left = alice.ok("domaindata/query", data={"domain_id": "alice", "domaindata_id": name})
    assert not left.get("columns")
    assert not left.get("attributes")


def test_a_grant_to_a_domain_that_does_not_exist_is_made_with_a_warning(world):
    apply(world, manifest("DomainData", name := unique("granted"), "alice", type="table", relativeURI="granted.csv"))
    assert not world.hanse("grant", "add", name, "--to", "bob").stderr
    assert 'there is no domain "bbo"' in world.hanse("grant", "add", name, "--to", "bbo").stderr
    world.hanse("delete", "table", name)  # and its grants with it


ENDS = {"source": "alice", "destination": "bob", "authenticationType": "Token"}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (manifest("Domain", "x", interConnProtocols=["bfia"]), "BFIA"),
        (manifest("Domain", "x", resourceQuota={"podMaxCount": 1}), "spec.resourceQuota: cannot be honoured"),
        (manifest("ClusterDomainRoute", "alice-bob", **ENDS, sourceWhiteIPList=["127.0.0.1"]), "sourceWhiteIPList"),
        (manifest("ClusterDomainRoute", "alice-bob", **ENDS, endpoint={"host": "127.0.0.1:1"}), "endpoint.host"),
        (manifest("DomainData", "x", type="table", relativeUri="x"), 'did you mean "relativeURI"'),
        (
            manifest("DomainDataGrant", "x", domainDataID="t", grantDomain="bob", limit={"grantMode": ["metadata"]}),
            "grantMode",
        ),
        (manifest("DomainDataSource", "x", type="mysql", data={"encryptedInfo": "abc"}), "only Kuscia's key opens it"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(world, document, said):
    assert said in apply(world, document, check=False).stderr
