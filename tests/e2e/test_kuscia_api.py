"""What KusciaAPI takes, answers and refuses, and for whom."""

import base64
import csv
import json

import pytest

from tests.cluster import unique
from tests.e2e.kuscia_client import Kuscia, job, script_app, task


@pytest.fixture(scope="module")
def alice(cluster):
    return Kuscia(cluster, "alice")


@pytest.fixture(scope="module")
def bob(cluster):
    return Kuscia(cluster, "bob")


@pytest.fixture(scope="module")
def hub(cluster):
    return Kuscia(cluster)


@pytest.fixture(scope="module")
def app(hub):
    hub.ok("appimage/create", **script_app(name := unique("script")))
    return name


def shape(value: object, path: str = "") -> set[tuple[str, type]]:
    if isinstance(value, dict):
        return {(path, dict)}.union(*(shape(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {(path, list)}.union(*(shape(item, f"{path}[]") for item in value))
    return {(path, type(value))}


def register(cluster, domain: str, name: str, text: str) -> None:
    (cluster.data(domain) / f"{name}.csv").write_text(text)
    Kuscia(cluster, domain).ok(
        "domaindata/create", domain_id=domain, domaindata_id=name, type="table", relative_uri=f"{name}.csv"
    )


def test_the_reported_psi_request_succeeds_unchanged(cluster, shared, alice, bob):
    register(cluster, "alice", "alice-table", "id1,age\n" + "".join(f"u{n},{n % 90}\n" for n in range(0, 60, 2)))
    register(cluster, "bob", "bob-table", "id2,city\n" + "".join(f"u{n},c{n}\n" for n in range(57, -1, -3)))
    request = (shared / "cases/psi-job.request.json").read_bytes()

    created = alice.send("job/create", request).json()

    assert created == {
        "status": {"code": 0, "message": "success", "details": []},
        "data": {"job_id": "job-alice-bob-003"},
    }
    status = bob.reaches("job-alice-bob-003", "Succeeded")
    ours, theirs = (
        list(csv.reader((cluster.data(domain) / "psi-output.csv").read_text().splitlines()))
        for domain in ("alice", "bob")
    )
    assert (ours[0], theirs[0]) == (["id1", "age"], ["id2", "city"])
    assert sorted(ours[1:]) == sorted([f"u{n}", str(n % 90)] for n in range(0, 60, 6))
    assert theirs[1:] == [[key, f"c{key[1:]}"] for key, _ in ours[1:]]

    answer = alice.post("job/query", job_id="job-alice-bob-003")
    reported = json.loads((shared / "cases/psi-job.query-response.json").read_text())
    assert shape(reported) <= shape(answer)
    assert answer["data"]["tasks"][0]["task_input_config"] == reported["data"]["tasks"][0]["task_input_config"]
    for field in ("stage_status_list", "approve_status_list"):
        assert status[field] == reported["data"]["status"][field]
    for party, theirs in zip(
        status["tasks"][0]["parties"], reported["data"]["status"]["tasks"][0]["parties"], strict=True
    ):
        assert (party["state"], party["err_msg"]) == ("Succeeded", "")
        names = [{each["endpoint"].partition(":")[0] for each in side["endpoints"]} for side in (party, theirs)]
        assert names[0] == names[1]
    assert status["err_msg"] == status["tasks"][0]["err_msg"] == ""
    assert "FOURQ" in answer["data"]["custom_fields"]["hanse/note"].upper()


def test_a_failed_psi_names_its_first_cause_and_party_everywhere(cluster, shared, alice):
    ours, theirs = unique("ours"), unique("theirs")
    register(cluster, "alice", ours, "id,age\n1,2\n")
    register(cluster, "bob", theirs, "id2\n1\n")
    text = (shared / "cases/psi-job.request.json").read_text()
    request = json.loads(
        text.replace("alice-table", ours).replace("bob-table", theirs).replace("psi-output", unique("o"))
    )

    status = alice.reaches(alice.submit(request["tasks"][0] | {"task_id": ""}), "Failed")

    (failed,) = status["tasks"]
    at_alice, at_bob = failed["parties"]
    assert status["err_msg"] == failed["err_msg"] == at_alice["err_msg"]
    assert "alice" in status["err_msg"]
    assert 'no column "id1"' in status["err_msg"]
    assert len(status["err_msg"]) < 500
    assert "alice" in at_bob["err_msg"]


def test_a_bad_job_is_refused_by_name_and_nothing_is_stored(alice, hub, app):
    cycle = task(app, "a", dependencies=["b"]), task(app, "b", dependencies=["a"])
    component = {"sf_node_eval_param": {"domain": "ml.train", "name": "sgb_train", "version": "1.0.0"}}
    for tasks, words in [
        (cycle, "cycle"),
        ([task(app, "a", at="alice mallory")], "mallory"),
        ([task("no-such-app", "a")], "no-such-app"),
        ([task(app, "a", config={"sf_input_ids": ["no-such-table"]})], "no-such-table"),
        ([task("secretflow-image", "a", at="alice bob", config=component)], "sgb_train"),
        (
            [task(app, "a", parties=[{"domain_id": "alice", "resources": {"cpu": "lots"}}])],
            "tasks[0].parties[0].resources.cpu",
        ),
        ([task(app, "")], "tasks[0].alias: is required"),
        ([], "tasks: is required"),
    ]:
        request = job(*tasks)
        code, message = alice.refusal("job/create", **request)
        assert code in (11100, 11201), message
        assert words in message
        assert hub.refusal("job/query", job_id=request["job_id"])[0] == 11202
        alice.submit(task(app, "a"), job_id=request["job_id"])


def test_a_broken_or_oversized_body_is_refused_and_nothing_is_stored(alice, hub, app):
    request = job(task(app, "a"))
    broken = alice.send("job/create", json.dumps(request).encode()[:-1])
    assert (broken.status_code, broken.json()["status"]["code"]) == (200, 11101)
    assert "not valid JSON" in broken.json()["status"]["message"]

    oversized = alice.send("job/create", json.dumps(request).encode() + b" " * 2**22)
    assert (oversized.status_code, oversized.json()["status"]["code"]) == (413, 11100)
    assert "4 MiB" in oversized.json()["status"]["message"]
    assert hub.refusal("job/query", job_id=request["job_id"])[0] == 11202


def test_a_job_id_is_used_once_until_the_job_is_deleted(alice, app):
    request = job(task(app, "first"))
    alice.ok("job/create", **request)
    for again in (request, request | {"tasks": [task(app, "second")]}):
        code, message = alice.refusal("job/create", **again)
        assert code == 11201
        assert request["job_id"] in message
    assert alice.ok("job/query", job_id=request["job_id"])["tasks"][0]["alias"] == "first"

    alice.reaches(request["job_id"], "Succeeded")
    alice.ok("job/delete", job_id=request["job_id"])
    assert alice.refusal("job/delete", job_id=request["job_id"])[0] == 11204
    alice.ok("job/create", **request)


def test_a_query_echoes_the_request_and_what_was_not_honoured_is_said(hub, app):
    party = {
        "domain_id": "bob",
        "role": "any",
        "resources": {"cpu": "20m", "memory": "", "bandwidth": "5"},
        "bandwidth_limits": [{"destination_id": "alice", "limit_kbps": "64"}],
    }
    sent = task(app, "a", parties=[party], scheduleConfig={"taskTimeoutSeconds": "90"}, priorty=1)
    request = job(sent, initiator="bob", custom_fields={"team": "risk"})
    body = b"\xef\xbb\xbf" + json.dumps(request).encode()

    status = hub.send("job/create", body, {"Content-Type": "application/x-www-form-urlencoded"}).json()["status"]

    assert status["code"] == 0, status
    for path in ("priorty", "parties[0].bandwidth_limits[0].destination_id", "parties[0].resources.bandwidth"):
        assert f"warning: tasks[0].{path}: " in status["message"]
    data = hub.ok("job/query", job_id=request["job_id"])
    assert (data["initiator"], data["max_parallelism"], data["custom_fields"]) == ("bob", 1, {"team": "risk"})
    assert data["tasks"][0]["parties"] == [party]
    assert list(data["tasks"][0]["schedule_config"].values()) == [90, 30, 30]
    assert data["tasks"][0]["task_id"] == data["status"]["tasks"][0]["task_id"] != ""
    (batch,) = hub.ok("job/status/batchQuery", job_ids=[request["job_id"]])["jobs"]
    assert batch["job_id"] == request["job_id"]
    assert hub.refusal("job/status/batchQuery", job_ids=[request["job_id"], "no-such-job"])[0] == 11203


def test_every_route_but_health_needs_that_servers_token(cluster, alice, bob, hub):
    for server in (alice, hub):
        assert cluster.http("POST", "/healthZ", server.domain, headers={"Token": ""}).json()["data"] == {"ready": True}
        for token in ("", "wrong"):
            assert server.send("domain/query", b'{"domain_id": "alice"}', {"Token": token}).status_code == 401
    assert alice.send("domain/query", b'{"domain_id": "alice"}', {"Token": bob.token}).status_code == 401


def test_a_domains_token_acts_for_that_domain_only(alice, bob, app):
    assert alice.refusal("job/create", **job(task(app, "a", at="alice bob"), initiator="bob"))[0] == 11102
    table = {"domain_id": "bob", "domaindata_id": unique("table")}
    assert alice.refusal("domaindata/create", **table, type="table", relative_uri="t.csv")[0] == 11102
    assert bob.refusal("domaindata/query", data=table)[0] == 11506
    assert alice.refusal("domaindata/list", data={"domain_id": "bob"})[0] == 11102

    private = bob.submit(task(app, "a", at="bob"))
    for verb, code in (("query", 11202), ("stop", 11205), ("cancel", 11209), ("delete", 11204)):
        assert alice.refusal(f"job/{verb}", job_id=private)[0] == code
    bob.reaches(private, "Succeeded")


def test_a_table_is_registered_updated_and_found_at_its_site_and_through_the_hub(bob, hub):
    vendor, column = unique("vendor"), {"name": "id", "type": "str", "comment": "key", "not_nullable": True}
    fields = {"domain_id": "bob", "type": "model", "relative_uri": "/models/My Model.bin"}
    made = hub.ok("domaindata/create", **fields, vendor=vendor, columns=[column], file_format=2)["domaindata_id"]
    bob.ok("domaindata/create", **fields, domaindata_id=made, attributes={"a": "b"})

    key = {"domain_id": "bob", "domaindata_id": made}
    data = bob.ok("domaindata/query", data=key)
    assert data == key | {
        "name": "My Model.bin",
        "type": "model",
        "relative_uri": "models/My Model.bin",
        "datasource_id": "default-data-source",
        "attributes": {"a": "b"},
        "partition": None,
        "columns": [column],
        "vendor": vendor,
        "status": "Available",
        "author": "bob",
        "file_format": "BINARY",
    }
    wanted = {"domain_id": "bob", "domaindata_vendor": vendor}
    assert hub.ok("domaindata/list", data=wanted)["domaindata_list"] == [data]
    assert hub.ok("domaindata/list", data=wanted | {"domaindata_type": "table"})["domaindata_list"] == []
    assert hub.ok("domaindata/batchQuery", data=[key | {"domaindata_id": "none"}, key])["domaindata_list"] == [data]
    assert bob.refusal("domaindata/create", **fields | {"relative_uri": "../../client.json"})[0] == 11100


def test_a_domain_shows_its_nodes_to_itself_and_its_certificate_to_partners(alice, bob):
    own, partner = (asker.ok("domain/query", domain_id="alice") for asker in (alice, bob))
    assert [node["status"] for node in own["node_statuses"]] == ["Ready"]
    assert base64.b64decode(own["cert"]).startswith(b"-----BEGIN CERTIFICATE-----")
    assert (partner["role"], partner["cert"], partner["node_statuses"]) == ("partner", own["cert"], [])
    assert alice.refusal("domain/query", domain_id="mallory")[0] == 11305


def test_an_app_is_created_once_and_read_back(alice):
    request = script_app(unique("app"), ({"name": "p", "protocol": "GRPC", "scope": "Cluster"},), replicas=2)
    assert alice.post("appimage/create", **request) == {"status": {"code": 0, "message": "success", "details": []}}
    assert alice.refusal("appimage/create", **request)[0] == 13106

    data = alice.ok("appimage/query", name=request["name"])
    assert shape(json.loads(json.dumps(request))) <= shape(data)
    assert (data["config_templates"], data["deploy_templates"][0]["replicas"]) == (request["config_templates"], 2)
    assert alice.ok("appimage/query", name="secretflow-image")["deploy_templates"][0]["containers"][0]["ports"]
    assert alice.refusal("appimage/query", name="no-such-app")[0] == 13105

    code, message = alice.refusal("appimage/create", **request | {"config_templates": {"run.sh": "{{end}}"}})
    assert code == 11100
    assert message.startswith("config_templates.run.sh: line 1 of the template has the action '{{end}}'")
