"""What `hanse up` does by default on a host with bubblewrap and cgroups."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.cluster import Cluster, unique, until
from tests.e2e import test_serving as serving
from tests.e2e.kuscia_client import Kuscia, script_app, task

pytestmark = pytest.mark.sandbox
EXAMPLE = Path(__file__).parents[2] / "examples/kuscia"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"HANSE_BWRAP": "", "HANSE_CGROUP": "", "HANSE_ENGINES": str(tmp_path_factory.mktemp("engines"))}
    nodes = ("--node", "one:cpu=2,memory=4Gi", "--node", "two:cpu=2,memory=4Gi")
    running = Cluster(tmp_path_factory.mktemp("home"), *nodes, env=env)
    for domain in ("alice", "bob"):
        (running.home / "domains" / domain / "policy.toml").write_text('[sandbox]\nrequire = ["sandbox", "limits"]\n')
        running.hanse("data", "add", f"{domain}-people", EXAMPLE / f"{domain}.csv", "--domain", domain)
    yield running
    running.close()


def run_jointly(cluster, script, app=None):
    app = app or script_app(unique("script"))
    Kuscia(cluster).ok("appimage/create", **app)
    name = Kuscia(cluster, "alice").submit(task(app["name"], "a", script, at="alice bob"))
    return cluster.reach(name), cluster.hanse("logs", name).stdout


def test_psi_and_the_example_app_run_sandboxed(cluster, tmp_path):
    for domain, ids in (("alice", range(10, 60)), ("bob", range(40, 99))):
        (tmp_path / "ids.csv").write_text("".join(f"{id}\n" for id in ("id", *ids)))
        cluster.hanse("data", "add", "ids", tmp_path / "ids.csv", "--domain", domain)
    cluster.hanse("psi", "alice/ids:id", "bob/ids:id", "--output", "both")
    assert sorted(cluster.hanse("data", "show", "both").stdout.split()[1:]) == [str(id) for id in range(40, 60)]

    for manifest in ("mean.appimage.yaml", "mean.job.yaml"):
        cluster.hanse("apply", "-f", EXAMPLE / manifest)
    cluster.reach("mean-age", "Succeeded")
    assert (cluster.data("bob") / "mean-age.csv").read_text() == "mean\n42.0\n"


def test_a_joint_job_finds_no_key_token_or_table_and_an_own_job_runs_as_before(cluster):
    secrets = [cluster.home / "client.json", cluster.home / "domains/alice/site.db", cluster.data("alice")]
    look = "".join(f"[ -e {path} ] && echo found; " for path in secrets) + "echo done"
    job, output = run_jointly(cluster, look)
    assert (job["phase"], output.split()) == ("Succeeded", ["done"])
    assert cluster.hanse("run", "--", "sh", "-c", look).stdout.split() == ["found"] * 3 + ["done"]


def test_replicas_on_two_nodes_of_a_domain_reach_each_other(cluster):
    app = script_app(unique("pair"), ({"name": "p", "scope": "Domain"},), replicas=2)
    app["deploy_templates"][0]["containers"][0]["resources"] = {"requests": {"cpu": "1500m"}}
    script = """"$HANSE_PYTHON" -S -c '
import json, os, socket
cluster = json.loads(os.environ["TASK_CLUSTER_DEFINE"])
server = socket.create_server(("127.0.0.1", int(os.environ["HANSE_PORT_P"])))
other = cluster["parties"][cluster["selfPartyIdx"]]["services"][0]["endpoints"][1 - cluster["selfEndpointIdx"]]
call = socket.create_connection(other.split(":"))
call.sendall(os.environ["HANSE_NODE"].encode())
print(server.accept()[0].recv(3).decode(), "to", os.environ["HANSE_NODE"])'"""
    job, output = run_jointly(cluster, script, app)
    assert job["phase"] == "Succeeded", job
    assert sorted(line.partition("] ")[2] for line in output.splitlines()) == ["one to two", "two to one"]


def test_a_manifests_memory_limit_is_enforced_and_named(cluster):
    container = {"name": "m", "image": "x", "command": [sys.executable, "-c", "held = b'x' * 2**29"]}
    pod = {"restartPolicy": "Never", "containers": [container | {"resources": {"limits": {"memory": "100Mi"}}}]}
    spec = {"backoffLimit": 0, "template": {"spec": pod}}
    manifest = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "greedy"}, "spec": spec}
    assert "not enforced" not in cluster.hanse("apply", "-f", "-", input=json.dumps(manifest)).stderr
    assert cluster.reach("greedy", "Failed")["reason"]["code"] == "OutOfMemory"
    assert "more memory than its limit" in cluster.hanse("why", "greedy").stdout


def test_one_command_makes_an_image_that_a_sandboxed_app_runs_in(cluster, tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "trainer-1-py3-none-any.whl", "w") as archive:
        archive.writestr("trainer.py", "print('trained')")
        archive.writestr("trainer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: trainer\nVersion: 1\n")
        archive.writestr("trainer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("trainer-1.dist-info/RECORD", "")
    cluster.hanse("image", "create", "team/trainer", "--no-index", wheel)
    failed = cluster.hanse("image", "create", "team/trainer", "--python", tmp_path / "none", check=False)
    assert failed.returncode
    assert "no usable Python" in failed.stderr
    folder = cluster.hanse("image", "list").stdout.split()[-1]
    assert subprocess.check_output([f"{folder}/bin/python", "-m", "trainer"]) == b"trained\n"

    app = script_app(unique("trainer")) | {"image": {"name": "team/trainer", "tag": "2"}}
    assert run_jointly(cluster, "python -m trainer", app)[1] == "trained\n"

    cluster.hanse("image", "delete", "team/trainer")
    assert not Path(folder).exists()
    assert "has no image" in cluster.hanse("image", "delete", "team/trainer", check=False).stderr


def test_a_sandboxed_service_answers_through_the_ingress_while_its_probes_run_side_by_side(cluster):
    app = json.loads(serving.app())
    container = app["spec"]["deployTemplates"][0]["spec"]["containers"][0]
    # Each passes only if the other runs meanwhile.
    for probe, own, other in (("readinessProbe", "r", "l"), ("livenessProbe", "l", "r")):
        script = f"touch /tmp/{own}; until [ -e /tmp/{other} ]; do sleep 0.05; done"
        container[probe] = {"exec": {"command": ["sh", "-c", script]}, "timeoutSeconds": 100, "failureThreshold": 1}
    cluster.hanse("apply", "-f", "-", input=json.dumps(app))
    serving.apply(cluster, serving.deployment("model", "v1", 1))
    try:
        assert [party["restarts"] for party in serving.settled(cluster, "model")["parties"]] == [0, 0]
        answer = serving.ask(cluster, "model-api.alice.svc").json()
        assert (answer["partner"]["domain"], answer["pid"]) == ("bob", 2)  # the second process of its sandbox
    finally:
        cluster.hanse("delete", "service", "model")
    until(lambda: serving.used(cluster) == serving.used(cluster, "bob") == 0)


def test_a_sandboxed_app_finds_datamesh_by_name(cluster):
    Kuscia(cluster).ok("appimage/create", **script_app(app := unique("script")))
    script = """"$HANSE_PYTHON" -c '
import grpc, os
from kuscia.proto.api.v1alpha1.datamesh import domaindata_pb2, domaindata_pb2_grpc
files = (open(os.environ[n + "_FILE"], "rb").read() for n in ("TRUSTED_CA", "CLIENT_PRIVATE_KEY", "CLIENT_CERT"))
channel = grpc.secure_channel("datamesh:8071", grpc.ssl_channel_credentials(*files))
request = domaindata_pb2.QueryDomainDataRequest(domaindata_id="bob-people")
print("author", domaindata_pb2_grpc.DomainDataServiceStub(channel).QueryDomainData(request).data.author)'"""
    name = Kuscia(cluster, "alice").submit(task(app, "a", script, "alice bob", {"sf_input_ids": ["bob-people"]}))
    cluster.reach(name, "Succeeded")
    assert "author bob\n" in cluster.hanse("logs", name).stdout
