"""Every call that the `kuscia` package knows, at a site and at the hub."""

import base64
import json
import time

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tests.cluster import Cluster, unique, until
from tests.deployment import Deployment
from tests.e2e.kuscia_client import Kuscia, job, script_app, task
from tests.e2e.kuscia_grpc import Stubs

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("home"), "--approve", "manual", "--cpu", "8")
    Kuscia(running).ok("appimage/create", **script_app("script"))
    yield running
    running.close()


@pytest.fixture(scope="module")
def at(world):
    sites = world.client["domains"]
    with Stubs(world.client) as hub, Stubs(sites["alice"]) as alice, Stubs(sites["bob"]) as bob:
        yield {"hub": hub, "alice": alice, "bob": bob}


@pytest.fixture(params=["alice", "hub"])
def api(request, at):
    return at[request.param]


def submit(api, sh, at="alice"):
    body = job(task("script", "main", sh, at), custom_fields={"team": "red"})
    return api.ok("CreateJob", **json.loads(json.dumps(body))).job_id


def reach(api, job_id, state):
    return until(lambda: (status := api.ok("QueryJob", job_id=job_id).status).state == state and status)


def test_health_needs_no_token_and_all_else_does(world):
    with Stubs({**world.client, "token": ""}) as stranger, Stubs({**world.client, "token": "wrong"}) as guesser:
        assert stranger.ok("healthZ").ready
        for caller in (stranger, guesser):
            for attempt in (lambda c: c.call("QueryJob", job_id="x"), lambda c: next(c.call("WatchJob"))):
                with pytest.raises(grpc.RpcError) as raised:
                    attempt(caller)
                assert raised.value.code() is grpc.StatusCode.UNAUTHENTICATED


def test_a_joint_job_is_approved_watched_and_deleted(api, at):
    stream = api.call("WatchJob")
    job_id = submit(api, "true", "alice bob")
    events = (event for event in stream if event.object.job_id == job_id)
    first = next(events)
    assert (first.type, first.object.status.state) == (0, "AwaitingApproval")
    assert at["bob"].ok("ApproveJob", job_id=job_id, result="APPROVE_RESULT_ACCEPT").job_id == job_id
    assert next(event for event in events if event.object.status.state == "Succeeded").type == 1

    found = api.ok("QueryJob", job_id=job_id)
    assert (found.initiator, found.custom_fields["team"], found.tasks[0].app_image) == ("alice", "red", "script")
    assert [(p.domain_id, p.state) for p in found.status.tasks[0].parties] == [
        ("alice", "Succeeded"),
        ("bob", "Succeeded"),
    ]
    assert [each.status.state for each in api.ok("BatchQueryJobStatus", job_ids=[job_id]).jobs] == ["Succeeded"]
    assert api.ok("DeleteJob", job_id=job_id).job_id == job_id
    assert any(event.type == 2 for event in events)
    stream.cancel()
    assert api.code("QueryJob", job_id=job_id) == 11202


def test_a_watch_ends_at_its_timeout_and_refuses_a_bad_one(api):
    assert all(event.type != 3 for event in api.call("WatchJob", timeout_seconds=1))
    with pytest.raises(grpc.RpcError) as raised:
        next(api.call("WatchJob", timeout_seconds=-1))
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_a_job_is_steered(api, at):
    job_id = submit(api, "exec sleep 600")
    reach(api, job_id, "Running")
    assert api.code("RestartJob", job_id=job_id) == 11211
    for call, state in [("Suspend", "Suspended"), ("Restart", "Running"), ("Stop", "Failed"), ("Restart", "Running")]:
        assert api.ok(f"{call}Job", job_id=job_id, reason="a test").job_id == job_id
        reach(api, job_id, state)
    api.ok("CancelJob", job_id=job_id)
    reach(api, job_id, "Cancelled")

    job_id = submit(api, "true", "alice bob")
    at["bob"].ok("ApproveJob", job_id=job_id, result="APPROVE_RESULT_REJECT", reason="not today")
    assert "not today" in reach(api, job_id, "ApprovalReject").err_msg


def table(api, **fields):
    name = unique("table")
    given = {"domain_id": "alice", "type": "table", "relative_uri": f"{name}.csv", **fields}
    assert api.ok("CreateDomainData", domaindata_id=name, **given).domaindata_id == name
    return {"domain_id": "alice", "domaindata_id": name}


def test_tables(api, world):
    vendor = unique("vendor")
    key = table(api, vendor=vendor, columns=[{"name": "id", "type": "str"}], attributes={"rows": "1"})
    file = world.data("alice") / f"{key['domaindata_id']}.csv"
    file.write_text("id\n1\n")
    api.ok("UpdateDomainData", **key, name="people", file_format="CSV")
    found = api.ok("QueryDomainData", data=key)
    assert (found.name, found.author, found.file_format, found.relative_uri) == ("people", "alice", 1, file.name)
    assert ([column.name for column in found.columns], dict(found.attributes)) == (["id"], {"rows": "1"})
    assert list(api.ok("BatchQueryDomainData", data=[key]).domaindata_list) == [found]
    assert list(api.ok("ListDomainData", data={"domain_id": "alice", "domaindata_vendor": vendor}).domaindata_list) == [
        found
    ]
    api.ok("DeleteDomainData", **key)
    assert file.exists()
    gone = [
        api.code("QueryDomainData", data=key),
        api.code("UpdateDomainData", **key),
        api.code("DeleteDomainData", **key),
    ]
    assert gone == [11506] * 3


def test_sources(api):
    key = {"domain_id": "alice", "datasource_id": unique("source")}
    database = {"endpoint": "127.0.0.1:1", "database": "shop"}
    source = {**key, "type": "mysql", "info": {"database": {**database, "user": "ann", "password": "hush"}}}
    assert api.ok("CreateDomainDataSource", **source, name="Shop").datasource_id == key["datasource_id"]
    assert api.code("CreateDomainDataSource", **source) == 11805
    api.ok("UpdateDomainDataSource", **key, access_directly=True)
    found = api.ok("QueryDomainDataSource", **key)
    assert (found.name, found.type, found.access_directly, found.info.database.database) == (
        "Shop",
        "mysql",
        True,
        "shop",
    )
    assert b"hush" not in found.SerializeToString()
    assert list(api.ok("BatchQueryDomainDataSource", data=[key]).datasource_list) == [found]
    listed = api.ok("ListDomainDataSource", domain_id="alice").datasource_list
    assert listed[0].datasource_id == "default-data-source"
    assert found in listed

    # What was read can be written back, but the password does not follow the source to another server.
    api.ok("UpdateDomainDataSource", **key, info={"database": database})
    assert (
        api.code("UpdateDomainDataSource", **key, info={"database": {**database, "endpoint": "127.0.0.1:2"}}) == 11100
    )

    held = table(api, datasource_id=key["datasource_id"])
    assert api.code("DeleteDomainDataSource", **key) == 11804
    api.ok("DeleteDomainData", **held)
    api.ok("DeleteDomainDataSource", **key)
    assert api.code("QueryDomainDataSource", **key) == 11806


def test_grants(api, at):
    data, expiry = table(api), (int(time.time()) + 3600) * 10**9
    grant = {**data, "grant_domain": "bob", "description": {"why": "a study"}}
    name = api.ok("CreateDomainDataGrant", **grant).domaindatagrant_id
    key = {"domain_id": "alice", "domaindatagrant_id": name}
    assert api.code("CreateDomainDataGrant", **grant, domaindatagrant_id=name) == 11704
    assert api.code("CreateDomainDataGrant", **grant | {"domaindata_id": "nothing"}) == 11100
    limit = {"use_count": 2, "expiration_time": expiry, "components": ["psi"]}
    api.ok("UpdateDomainDataGrant", **grant, domaindatagrant_id=name, limit=limit)
    found = api.ok("QueryDomainDataGrant", **key)
    assert (found.status.phase, found.data.author, found.data.description["why"]) == ("Ready", "alice", "a study")
    assert (found.data.limit.use_count, found.data.limit.expiration_time) == (2, expiry)
    assert list(api.ok("BatchQueryDomainDataGrant", data=[key])) == [found]
    assert (
        found in api.ok("ListDomainDataGrant", data={"domain_id": "alice", "grant_domain": "bob"}).domaindatagrant_list
    )
    assert not api.ok("ListDomainDataGrant", data={"domain_id": "alice", "grant_domain": "eve"}).domaindatagrant_list
    assert at["bob"].code("DeleteDomainDataGrant", **key) == 11102
    api.ok("DeleteDomainDataGrant", **key)
    assert api.code("QueryDomainDataGrant", **key) == 11705


@pytest.mark.parametrize("server", ["alice", "hub"])
def test_routes(server, own_cluster):
    world = own_cluster()
    with Stubs(world.client["domains"].get(server, world.client)) as api:
        check_routes(api, world)


def check_routes(api, world):
    ends, port = (
        {"source": "alice", "destination": "bob"},
        int(world.client["domains"]["bob"]["url"].rpartition(":")[2]),
    )
    endpoint = {"host": "127.0.0.1", "ports": [{"name": "http", "port": port, "protocol": "HTTP"}]}
    route = {**ends, "authentication_type": "MTLS", "endpoint": endpoint}
    created = api.call("CreateDomainRoute", **route, mtls_config={"source_client_private_key": "hush"})
    assert (created.status.code, created.data.name) == (0, "alice-bob")
    assert "mtls_config: ignored" in created.status.message
    assert api.code("CreateDomainRoute", **route) == 11405
    found = api.ok("QueryDomainRoute", **ends)
    assert (found.endpoint.ports[0].port, found.status.status, found.status.reason) == (port, "Succeeded", "")
    assert not found.HasField("mtls_config")
    (status,) = api.ok("BatchQueryDomainRouteStatus", route_keys=[ends]).routes
    assert (status.name, status.source, status.status.status) == ("alice-bob", "alice", "Succeeded")
    api.ok("DeleteDomainRoute", **ends)
    assert api.code("QueryDomainRoute", **ends) == 11404
    assert "closed" in world.hanse("partner", "check", "bob", check=False).stderr
    api.ok("CreateDomainRoute", **route)
    assert api.ok("QueryDomainRoute", **ends).status.status == "Succeeded"


def test_a_service_is_created_updated_and_deleted(api, world):
    name, app = unique("service"), script_app(unique("idle"))
    app["config_templates"]["run.sh"] = "exec sleep 600"
    Kuscia(world).ok("appimage/create", **app)
    party = {"domain_id": "alice", "app_image": app["name"], "replicas": 1}

    def available(replicas):
        status = api.ok("BatchQueryServingStatus", serving_ids=[name]).servings[0].status
        return status.state == "Available" and status.party_statuses[0].available_replicas == replicas

    api.ok("CreateServing", serving_id=name, initiator="alice", serving_input_config="one", parties=[party])
    until(lambda: available(1))
    api.ok("UpdateServing", serving_id=name, serving_input_config="two", parties=[party | {"replicas": 2}])
    until(lambda: available(2))
    found = api.ok("QueryServing", serving_id=name)
    assert (found.serving_input_config, found.initiator, found.parties[0].replicas) == ("two", "alice", 2)
    api.ok("DeleteServing", serving_id=name)
    until(lambda: api.code("QueryServing", serving_id=name) == 11601)


def test_certificates(api):
    made = api.ok("GenerateKeyCerts", common_name="app", organization="alice", country="DE", duration_sec=600)
    key = base64.b64decode(made.key)
    certificate, authority = (x509.load_pem_x509_certificate(base64.b64decode(each)) for each in made.cert_chain)
    certificate.verify_directly_issued_by(authority)
    assert key.startswith(b"-----BEGIN RSA PRIVATE KEY")
    assert load_pem_private_key(key, None).public_key() == certificate.public_key()
    assert certificate.subject.rfc4514_string() == "CN=app,O=alice,C=DE"
    assert made.cert_chain[1] != api.ok("QueryDomain", domain_id="alice").cert  # else it could pose as an agent
    assert api.code("GenerateKeyCerts", common_name="app", country="Germany") == 11100


def test_a_domain_joins_with_its_deploy_token_and_is_confirmed_by_its_certificate(tmp_path):
    def entry(server, *path):
        found = json.loads((server.home / "client.json").read_text())
        return found["domains"][path[0]] if path else found

    with Deployment(tmp_path) as deployment:
        hub = deployment.hub()
        site = deployment.site(hub, "alice")
        with Stubs(entry(hub)) as operator, Stubs(entry(site, "alice")) as alice:
            operator.ok("CreateDomain", domain_id="carol")
            assert operator.code("CreateDomain", domain_id="carol") == 11306
            operator.ok("UpdateDomain", domain_id="carol")
            (token,) = operator.ok("QueryDomain", domain_id="carol").deploy_token_statuses
            assert token.state == "unused"
            assert not alice.ok("QueryDomain", domain_id="carol").deploy_token_statuses
            deployment.site(hub, "carol", join=token.token)
            carol = operator.ok("QueryDomain", domain_id="carol")
            assert [(each.token, each.state) for each in carol.deploy_token_statuses] == [("", "used")]
            both = operator.ok("BatchQueryDomain", domain_ids=["alice", "carol"]).domains
            assert [(d.domain_id, d.node_statuses[0].status) for d in both] == [("alice", "Ready"), ("carol", "Ready")]

            # These sites do not trust the hub.
            assert operator.code("ListDomainDataSource", domain_id="carol") == 11102
            assert alice.code("CreateDomain", domain_id="dave") == 11104
            assert alice.code("CreateDomain", domain_id="carol", role="partner", cert=both[0].cert) == 11100
            alice.ok("CreateDomain", domain_id="carol", role="partner", cert=carol.cert)
            assert site.native("GET", "partners/carol")["standing"] == "Confirmed"
            alice.ok("DeleteDomain", domain_id="carol")
            assert alice.code("QueryDomain", domain_id="carol") == 11305
            operator.ok("DeleteDomain", domain_id="carol")
            assert operator.code("QueryDomain", domain_id="carol") == 11305
