"""`hanse up --kuscia`, used with curl and gRPC as Kuscia's tutorials do."""

import json
import subprocess

import grpc
import pytest

from tests.cluster import HANSE, Cluster, until
from tests.e2e.kuscia_client import job, script_app, task
from tests.e2e.kuscia_grpc import Stubs

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("home"), "--kuscia", "--kuscia-ports", "0,0", "--cpu", "4")
    yield running
    running.close()


def curl(world, path, body, *, certificate=True, token=None):
    certs, url = world.home / "var" / "certs", world.client["kuscia"]["url"].replace("127.0.0.1", "localhost")
    command = ["curl", "-sS", "--noproxy", "*", "-X", "POST", f"{url}/api/v1/{path}", "--cacert", certs / "ca.crt"]
    command += ["--header", f"Token: {token or (certs / 'token').read_text()}", "-d", json.dumps(body)]
    if certificate:
        command += ["--cert", certs / "kusciaapi-server.crt", "--key", certs / "kusciaapi-server.key"]
    printed = subprocess.run(command, capture_output=True, check=True, timeout=90).stdout
    answers = [json.loads(line) for line in printed.splitlines()]
    return answers if path in ("job/watch", "log/task/query") else answers[0]


def ok(world, path, /, **body):
    answer = curl(world, path, body)
    assert answer["status"]["code"] == 0, answer
    return answer.get("data")


def finish(world, body):
    ok(world, "job/create", **body)
    assert world.reach(body["job_id"])["phase"] == "Succeeded"


def test_the_tutorials_psi_runs_on_the_sample_tables(world, shared):
    body = json.loads((shared / "cases" / "psi-job.request.json").read_text())
    finish(world, body)
    output = json.loads(body["tasks"][0]["task_input_config"])["sf_output_ids"][0]
    assert len(world.hanse("data", "show", output).stdout.splitlines()) == 1 + 900
    assert world.json("get", "ddg", "-n", "bob")[0]["spec"]["grantDomain"] == "alice"
    assert [route["status"]["conditions"][0]["status"] for route in world.json("get", "cdr")] == ["True", "True"]


def test_calls_reach_the_site_that_they_are_about(world):
    file = world.data("bob") / "spare.csv"
    file.write_text("id\n1\n")
    ok(world, "domaindata/create", domain_id="bob", domaindata_id="spare", type="table", relative_uri=file.name)
    ok(world, "domaindata/deleteDataAndRaw", domain_id="bob", domaindata_id="spare")
    assert not file.exists()

    answer = curl(world, "config/create", {"data": [{"key": "k", "value": "v"}], "dta": 1})
    assert answer["status"]["message"].startswith("success; warning: dta: unknown field")
    assert world.kuscia("config/query", {"key": "k"}, "alice")["value"] == "v"
    assert curl(world, "config/query", {"key": "k"}, token=world.client["domains"]["bob"]["token"])["value"] == ""

    ok(world, "appimage/create", **script_app("script"))
    finish(world, body := job(task("script", "main", "echo hello", task_id="greeting")))
    assert [each["log"] for each in curl(world, "log/task/query", {"task_id": "greeting"})] == ["hello"]
    until(lambda: body["job_id"] in str(curl(world, "job/watch", {"timeout_seconds": 1})))


def test_it_takes_both_a_certificate_and_a_token(world):
    assert "mutual TLS" in curl(world, "domain/query", {"domain_id": "bob"}, certificate=False)["error"]["message"]
    assert curl(world, "domain/query", {"domain_id": "bob"}, token="wrong")["error"]["code"] == "Unauthenticated"

    names = ("ca.crt", "kusciaapi-client.key", "kusciaapi-client.crt")
    authority, *own = ((world.home / "var" / "certs" / name).read_bytes() for name in names)
    door = {**world.client["kuscia"], "token": world.client["token"]}
    with Stubs(door, grpc.ssl_channel_credentials(authority, *own)) as api:
        assert (
            api.ok("QueryDomainData", data={"domain_id": "bob", "domaindata_id": "bob-table"}).columns[0].name == "id2"
        )
    with Stubs(door, grpc.ssl_channel_credentials(authority)) as api, pytest.raises(grpc.RpcError):
        api.call("QueryDomain", domain_id="bob")


def test_the_ingress_asks_for_no_token(world):
    url = world.client["domains"]["alice"]["ingress"]
    command = ["curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", "-H", "Host: no.alice.svc", url]
    assert subprocess.run(command, capture_output=True, text=True, timeout=60).stdout == "404"


def test_a_taken_port_is_named(world, tmp_path):
    port = world.client["kuscia"]["url"].rpartition(":")[2]
    command = [HANSE, "up", "--home", tmp_path, "--kuscia", "--kuscia-ports", f"{port},0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert f"port {port} cannot be used" in done.stderr
    assert "--kuscia-ports" in done.stderr


def test_a_restart_keeps_the_files_and_adds_no_sample_again(own_cluster):
    world = own_cluster("--kuscia", "--kuscia-ports", "0,0")
    certificate = (world.home / "var" / "certs" / "ca.crt").read_text()
    ok(world, "domaindata/deleteDataAndRaw", domain_id="bob", domaindata_id="bob-table")
    world.stop()
    world.start()
    assert (world.home / "var" / "certs" / "ca.crt").read_text() == certificate
    assert ok(world, "domaindata/list", data={"domain_id": "bob"})["domaindata_list"] == []
    world.kill("hub")
    until(lambda: curl(world, "domain/query", {"domain_id": "bob"})["status"]["code"] == 0)


def test_grpc_has_the_mutual_tls_of_a_servers_own_port(tmp_path):
    command = [HANSE, "up", "--home", tmp_path, "--domains", "alice", "--tls", "mutual"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b"ready")
            site = json.loads((tmp_path / "client.json").read_text())["domains"]["alice"]
            authority, *own = (
                (tmp_path / "tls" / name).read_bytes() for name in ("ca.crt", "client.key", "client.crt")
            )
            with Stubs(site, grpc.ssl_channel_credentials(authority, *own)) as api:
                assert api.ok("QueryDomain", domain_id="alice").node_statuses[0].status == "Ready"
            with Stubs(site, grpc.ssl_channel_credentials(authority)) as api, pytest.raises(grpc.RpcError):
                api.call("QueryDomain", domain_id="alice")
        finally:
            process.terminate()
