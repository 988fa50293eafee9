"""Jobs on a real cluster: alice runs pods, with only the shipped RBAC, and bob runs processes."""

import json
import socket
import ssl
import struct

import pytest

from tests.agent.runtimes.kubernetes.rig import JOBS, NODE_IP, ROOT, kubernetes
from tests.agent.runtimes.suite import SLOW, Suite, apply, cause, ended, job, logs, shell, succeeded, why
from tests.cluster import Cluster, until
from tests.dialects.builders import task, template, volcano_job

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(400)]

GATE = "kueue.x-k8s.io/admission"


@pytest.fixture(scope="module")
def kube():
    with kubernetes() as running:
        yield running


@pytest.fixture(scope="module")
def up(kube, tmp_path_factory):
    # More cpu than the cluster has, as where other tenants share it, or where it has many small machines.
    node = kube.node("cpu=2000", "gang-timeout=2s")
    running = Cluster(tmp_path_factory.mktemp("home"), "--node", node, "--lost-after", "10m")
    yield running
    running.close()


def still_says_after_deletion(up, name, words):
    up.native("DELETE", f"jobs/{name}")
    told = until(lambda: (found := why(up, name))["phase"] in ("Cancelled", "Failed") and found, SLOW)
    assert told["deleted_at"]
    assert words in told["reason"]["message"]


class TestPods(Suite):
    """Its PSI has alice in pods and bob in processes."""


def test_a_volcano_gang_whose_replicas_talk_to_each_other(up):
    serve = "for port in 4710 4711; do echo hello from $(hostname) | nc -l -p $port; done"
    names = "[ $VC_TASK_INDEX = 0 ] && host=$(cat /etc/volcano/server.host) || host=gang-server-0.gang"
    names += "; until echo I am $VC_TASK_INDEX | nc $host 471$VC_TASK_INDEX; do sleep 0.2; done"
    tasks = task("server", 1, template(shell(serve))), task("client", 2, template(shell(names)))
    (applied,) = apply(up, volcano_job(*tasks, name="gang", minAvailable=3, plugins={"svc": [], "env": []}))
    assert not applied["warnings"]
    succeeded(up, "gang")
    text = logs(up, "gang")
    assert text.count("hello from gang-server-0") >= 2
    assert "I am 0" in text
    assert "I am 1" in text


def test_the_pod_template_is_honoured(up, kube):
    kube.call("POST", "secrets", {"metadata": {"name": "keys"}, "stringData": {"word": "sesame"}})
    kube.call("POST", "configmaps", {"metadata": {"name": "tuning"}, "data": {"rate": "0.25"}})
    shared = {"name": "shared", "mountPath": "/shared"}
    main = shell(
        "echo $(id -u) $WORD $(cat /tuning/rate) $(cat /shared/note) $HANSE_JOB",
        env=[{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "word"}}}],
        volumeMounts=[shared, {"name": "tuning", "mountPath": "/tuning"}],
        securityContext={"runAsUser": 1234},
        resources={"limits": {"example.com/gpu": 1}},
    )
    first = shell("echo prepared | tee /shared/note", "first", volumeMounts=[shared])
    volumes = [{"name": "shared", "emptyDir": {}}, {"name": "tuning", "configMap": {"name": "tuning"}}]
    selector = {"kubernetes.io/hostname": "node"}
    (applied,) = apply(up, job("whole", main, initContainers=[first], volumes=volumes, nodeSelector=selector))
    assert not applied["warnings"]
    succeeded(up, "whole")
    assert sorted(logs(up, "whole").splitlines()) == ["1234 sesame 0.25 prepared whole", "prepared"]


def test_the_cluster_s_reasons_become_the_job_s_and_outlive_it(up):
    # containerd can miss the kill of a container's first process, as the two events race.
    hungry = shell("echo growing; tail /dev/zero; sleep 2; exit 137", resources={"limits": {"memory": "32Mi"}})
    missing = {"name": "absent", "secret": {"secretName": "absent"}}
    apply(
        up,
        job("too-big", shell("true", resources={"requests": {"cpu": 1000}})),
        job("no-image", shell("true") | {"image": "localhost/missing:1"}),
        job("no-secret", shell("true", volumeMounts=[{"name": "absent", "mountPath": "/a"}]), volumes=[missing]),
        job("hungry", hungry),
    )
    for name, code, words in (
        ("too-big", "Unschedulable", "0/1 nodes are available: 1 Insufficient cpu"),
        ("no-image", "ImageUnavailable", 'cannot pull image "localhost/missing:1"'),
        ("no-secret", "PodSetupFailed", 'secret "absent" not found'),
        ("hungry", "OutOfMemory", "memory limit of 32Mi"),
    ):
        cause(up, name, code, words)
        if name == "hungry":
            assert logs(up, name).startswith("growing\n")
            assert "[kubernetes] Normal Scheduled" in logs(up, name)
        else:
            assert up.job(name)["phase"] == "Queued"
        still_says_after_deletion(up, name, words)


def test_a_quota_bounds_the_capacity_and_holds_a_pod_back_until_it_has_room(up, kube):
    with kube.having("resourcequotas", "team", {"hard": {"pods": "0", "requests.memory": "1Gi"}}):
        until(lambda: up.native("GET", "nodes/pods")["capacity"]["memory"] == 2**30)
        until(lambda: kube.call("GET", "resourcequotas/team")["status"].get("used"))
        small, large = ({"requests": {"memory": size}} for size in ("16Mi", "2Gi"))
        apply(up, *(job(n, shell("true", resources=r)) for n, r in (("a", small), ("b", small), ("large", large))))
        assert 'ResourceQuota "team"' in cause(up, "large", "NeverFits")
        still_says_after_deletion(up, "large", 'ResourceQuota "team"')
        for name in "ab":
            cause(up, name, "ResourceQuotaExceeded", "exceeded quota: team, requested: pods=1")
        still_says_after_deletion(up, "a", "exceeded quota: team")
    succeeded(up, "b")


def test_a_pod_reaches_beyond_itself_only_as_the_site_s_policy_allows(up, tmp_path):
    (tmp_path / "note").write_text("from the host\n")
    reader = shell("cat /host/note", volumeMounts=[{"name": "host", "mountPath": "/host"}])
    volumes = [{"name": "host", "hostPath": {"path": str(tmp_path)}}]
    apply(up, job("refused", reader, volumes=volumes))
    assert "pods.host_paths" in cause(up, "refused", "NotAllowed")
    (up.home / "domains" / "alice" / "policy.toml").write_text(f'[pods]\nhost_paths = ["{tmp_path}"]\n')
    apply(up, job("allowed", reader, volumes=volumes))
    succeeded(up, "allowed")
    assert logs(up, "allowed") == "from the host\n"


def test_a_missing_permission_is_named_and_an_admission_rule_fails_the_job(up, kube):
    role = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{JOBS}/roles/hanse-agent"
    verbs = ["get", "list", "watch", "delete"]
    kube.call("PATCH", role, [{"op": "replace", "path": "/rules/0/verbs", "value": verbs}])
    try:
        until(lambda: not may_create_pods(kube))
        apply(up, job("forbidden", shell("true")))
        assert 'cannot create resource "pods"' in cause(up, "forbidden", "PermissionDenied")
        still_says_after_deletion(up, "forbidden", 'cannot create resource "pods"')
    finally:
        kube.grant()
    apply(up, job("denied", shell("true"), runtimeClassName="gvisor"))
    assert 'RuntimeClass "gvisor" not found' in cause(up, "denied", "AdmissionDenied")
    assert ended(up, "denied")["phase"] == "Failed"


def may_create_pods(kube):
    asked = {"namespace": JOBS, "verb": "create", "resource": "pods"}
    review = {"spec": {"user": "system:serviceaccount:hanse:hanse-agent", "resourceAttributes": asked}}
    return kube.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def lift_gate(kube, name, besides=None):
    (pod,) = until(lambda: [p["metadata"]["name"] for p in kube.pods(name) if p["metadata"]["name"] != besides], SLOW)
    kube.call("PATCH", f"pods/{pod}", [{"op": "remove", "path": "/spec/schedulingGates"}])
    return pod


def test_a_gate_and_an_eviction_make_a_job_wait_and_spend_no_retry(up, kube):
    # It takes the eviction's SIGTERM for the end of its work, and that must not count as success.
    script = (
        "trap 'echo leaving; exit 0' TERM; echo run $HANSE_ATTEMPT; case $HANSE_ATTEMPT in *-1) sleep 600 & wait;; esac"
    )
    apply(up, job("guest", shell(script), schedulingGates=[{"name": GATE}]))
    assert GATE in cause(up, "guest", "SchedulingGated")
    assert up.job("guest")["phase"] == "Queued"
    first = lift_gate(kube, "guest")
    until(lambda: "run" in logs(up, "guest") and up.job("guest")["phase"] == "Running", SLOW)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first}}
    kube.call("POST", f"pods/{first}/eviction", eviction)
    cause(up, "guest", "SchedulingGated")
    assert up.job("guest")["phase"] == "Queued"
    (evicted,) = [moment for moment in why(up, "guest")["timeline"] if moment["text"] == "evicted"]
    assert "EvictionByEvictionAPI" in evicted["reason"]["message"]
    lift_gate(kube, "guest", besides=first)
    succeeded(up, "guest")


def test_a_gang_that_is_placed_in_part_never_starts_and_is_released(up, kube):
    fits, never = shell("echo ran"), shell("echo ran", resources={"requests": {"cpu": 1000}})
    apply(up, volcano_job(task("small", 1, template(fits)), task("large", 1, template(never)), name="half"))
    first = until(lambda: {pod["metadata"]["name"] for pod in kube.pods("half")})

    def release():
        reasons = (moment["reason"] for moment in why(up, "half")["timeline"] if moment["reason"])
        return next((reason["message"] for reason in reasons if reason["code"] == "StartAborted"), None)

    assert "only 1 of its 2 pods had a place" in until(release, SLOW)
    assert "Insufficient cpu" in release()
    until(lambda: first.isdisjoint(pod["metadata"]["name"] for pod in kube.pods("half")), SLOW)
    assert "ran\n" not in logs(up, "half")
    assert (up.job("half")["retries"], up.job("half")["finished_at"]) == (0, None)
    up.native("DELETE", "jobs/half")


def counter(name):
    """It counts aloud, until the test lets it finish."""
    script = "n=0; until [ -e /tmp/done ]; do echo $((n+=1)); sleep 0.05; done; echo last $n"
    return job(name, shell(script))


def finish(kube, name):
    (pod,) = kube.pods(name)
    kube.kubectl("exec", "-n", JOBS, pod["metadata"]["name"], "--", "touch", "/tmp/done")
    until(lambda: kube.pods(name)[0]["status"]["phase"] == "Succeeded", SLOW)


def ran_once_and_lost_no_line(up, kube, name):
    succeeded(up, name)
    *numbers, last = logs(up, name).splitlines()
    assert numbers == [str(n + 1) for n in range(int(last.removeprefix("last ")))]
    placed = [event for event in kube.items("events") if event["reason"] == "Scheduled"]
    assert sum(event["involvedObject"]["name"].startswith(f"{name}-") for event in placed) == 1


def test_neither_a_killed_agent_nor_a_cut_api_server_loses_a_line_or_repeats_a_pod(up, kube):
    apply(up, counter("early"), counter("late"))
    until(lambda: all(logs(up, name) for name in ("early", "late")), SLOW)
    with up.outage("alice"):
        finish(kube, "early")
    until(lambda: up.hanse("get", "job", "early", check=False).returncode == 0)
    ran_once_and_lost_no_line(up, kube, "early")
    assert up.job("late")["phase"] == "Running"
    with kube.way.cut():
        finish(kube, "late")
        apply(up, job("meanwhile", shell("echo last 0")))
        cause(up, "meanwhile", "ClusterUnreachable", "does not answer")
        assert up.job("late")["phase"] == "Running"
    ran_once_and_lost_no_line(up, kube, "late")
    ran_once_and_lost_no_line(up, kube, "meanwhile")


def test_the_agent_s_port_gives_nothing_without_a_replica_s_token(up):
    folder = up.home / "domains" / "alice" / "nodes" / "pods" / "kubernetes"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    address = NODE_IP, json.loads((folder / "hatch.json").read_text())["port"]
    with context.wrap_socket(socket.create_connection(address, 60)) as stranger:
        greeting = json.dumps({"version": 1, "key": "a-0-1.1", "token": "0" * 64, "wants": "prepare"}).encode()
        stranger.sendall(struct.pack("!I", len(greeting)) + greeting)
        assert b"its token is not that of a running replica" in stranger.recv(1000)


def test_the_shipped_manifests_are_valid(kube):
    assert kube.kubectl("apply", "--dry-run=server", "-f", ROOT / "deploy").count("statefulset") == 3


def test_nothing_is_left_behind(up, kube):
    until(lambda: not kube.leftovers(), SLOW)
