"""The parts of the Kubernetes runtime that need no cluster."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hanse.agent.contained.command import ImageCommand
from hanse.agent.runtimes.kubernetes import pod_status, pods
from hanse.agent.runtimes.kubernetes.api import ApiError
from hanse.agent.runtimes.kubernetes.capacity import capacity_of, room_of
from hanse.agent.runtimes.kubernetes.template import read_template
from hanse.agent.runtimes.kubernetes.transcript import Transcript
from hanse.home.nodes import parse_node
from hanse.model.apps import Probe, Program
from hanse.model.errors import HanseError
from hanse.model.nodes import Placement, Requirement, Toleration
from hanse.model.reasons import Code
from hanse.model.settings import PodPolicy
from hanse.site.policy.pods import check_pod

LINES = [
    ("00.5", b"a\n"),
    ("01", b"b\n"),
    ("01", b"\n"),
    ("00.9", b"late\n"),
    ("02.25", b"x" * 50 + b"\n"),
    ("03", b"z"),
]
STREAM = b"".join(f"2027-01-01T00:00:{time}Z ".encode() + text for time, text in LINES)


class Written(bytearray):
    write = bytearray.extend


@settings(max_examples=60)
@given(st.lists(st.integers(0, len(STREAM)), max_size=4), st.integers(1, 80))
def test_a_log_is_copied_once_wherever_its_stream_is_cut(tmp_path_factory, cuts, size):
    written, mark = Written(), tmp_path_factory.mktemp("log") / "mark"
    for cut in (*cuts, len(STREAM)):
        transcript = Transcript(written, mark)
        for at in range(0, cut, size):
            transcript.feed(STREAM[at : min(at + size, cut)])
    assert written == b"".join(text for _, text in LINES)


def test_a_kubelet_s_complaint_is_not_taken_for_output(tmp_path):
    written = Written()
    Transcript(written, tmp_path / "mark").feed(
        b"2027-01-01T00:00:00Z a\nrpc error: code = NotFound desc = not found\n"
    )
    assert written == b"a\n"


def machine(ready="True", **spec):
    status = {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110", "nvidia.com/gpu": "1"}}
    return room_of({"spec": spec, "status": status | {"conditions": [{"type": "Ready", "status": ready}]}})


def test_capacity_is_that_of_the_ready_machines_within_the_quota():
    machines = [machine(), machine(), machine("Unknown"), machine(unschedulable=True)]
    quotas = [
        {"metadata": {"name": "team"}, "spec": {"hard": {"limits.memory": "1Gi", "cpu": "100", "pods": "5"}}},
        {"metadata": {"name": "urgent"}, "spec": {"hard": {"cpu": "1"}, "scopes": ["Terminating"]}},
    ]
    found = capacity_of(machines, quotas, {})
    assert found.amounts == {"cpu": 8000, "memory": 2**30, "nvidia.com/gpu": 2}
    assert (found.sources["cpu"], found.sources["memory"]) == ("the cluster's 2 nodes", 'ResourceQuota "team"')
    assert found.limited == {"memory"}
    assert capacity_of(None, quotas, {"memory": 5}).amounts.items() >= {"cpu": 100_000, "memory": 5}.items()


def built(program, template=None, **fields):
    command = ImageCommand("j-0-1.1", (), {"HANSE_JOB": "j"}, "", "", "", program=program, hostname="j-0", **fields)
    pattern = pods.PodDefaults("agent", "hanse", template or {}, {"hanse/runtime"})
    return pods.pod(pattern, command, {"memory"})


def test_a_plain_command_asks_for_what_was_reserved_and_leaves_unknown_labels_to_the_cluster():
    selector = (Requirement("hanse/runtime", "In", ("kubernetes",)), Requirement("disk", "Exists"))
    spec = built(
        Program(("echo", "$(HOME)"), image="tools", env={"KEY": "secret"}),
        resources={"cpu": 1500, "memory": 1024, "nvidia.com/gpu": 2},
        placement=Placement((selector,), (Toleration("gpu"),)),
    )["spec"]
    (main,) = spec["containers"]
    assert main["command"] == ["echo", "$$(HOME)"]
    assert main["resources"]["requests"]["cpu"] == "1500m"
    assert main["resources"]["limits"] == {"memory": "1024", "nvidia.com/gpu": "2"}
    assert "secret" not in [variable.get("value") for variable in main["env"]]
    (term,) = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert [each["key"] for each in term["matchExpressions"]] == ["disk"]
    assert spec["tolerations"] == [{"key": "gpu", "effect": "", "operator": "Exists"}]
    assert spec["automountServiceAccountToken"] is False


def test_a_probe_keeps_the_time_limit_that_it_was_given():
    (main,) = built(Program(image="tools", readiness=Probe(port="80", timeout=25)))["spec"]["containers"]
    assert main["readinessProbe"]["timeoutSeconds"] == 25


def test_a_node_s_template_wins_and_a_job_cannot_claim_another_s_labels(tmp_path):
    text = "\ufeffmetadata:\r\n  labels: {team: 7}\r\nspec:\r\n  containers: [{securityContext: {runAsUser: 9}}]\r\n"
    (tmp_path / "pod.yaml").write_bytes(text.encode())
    own = {"containers": [{"name": "c", "securityContext": {"runAsUser": 0, "runAsGroup": 3}}]}
    kept = json.dumps({"metadata": {"labels": {"team": "x", pods.ATTEMPT: "other"}}, "spec": own})
    pod = built(Program(image="tools", pod=kept), read_template(tmp_path / "pod.yaml"))
    assert pod["spec"]["containers"][0]["securityContext"] == {"runAsUser": 9, "runAsGroup": 3}
    assert pod["metadata"]["labels"]["team"] == "7"
    assert pod["metadata"]["labels"][pods.ATTEMPT] != "other"
    (tmp_path / "pod.yaml").write_text("spce: {}")
    with pytest.raises(HanseError, match='did you mean "spec"'):
        read_template(tmp_path / "pod.yaml")


@pytest.mark.parametrize(
    ("status", "said", "code"),
    [
        (0, "All connection attempts failed", Code.CLUSTER_UNREACHABLE),
        (401, "Unauthorized", Code.PERMISSION),
        (500, 'Internal error occurred: failed calling webhook "mpod.kb.io": connection refused', Code.POD_SETUP),
        (400, 'admission webhook "policy.example.com" denied the request: no latest tags', Code.ADMISSION),
        (403, 'pods "p" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true', Code.ADMISSION),
        (403, 'pods "p" is forbidden: failed quota: team: must specify limits.cpu for: main', Code.ADMISSION),
        (404, 'namespaces "jobs" not found', Code.POD_SETUP),
    ],
)
def test_only_a_refusal_that_cannot_pass_fails_a_job(status, said, code):
    reason = pod_status.of_refusal(ApiError(status, said), "create its pod")
    assert reason.code is code
    assert said.rpartition(": ")[2] in reason.message


@pytest.mark.parametrize(
    ("reason", "message", "is_its_own_fault"),
    [
        ("Evicted", "The node was low on resource: memory.", False),
        ("OutOfcpu", "Pod was rejected: Node didn't have enough resource: cpu", False),
        ("Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 1Mi.", True),
        ("Evicted", 'Usage of EmptyDir volume "cache" exceeds the limit "1Mi".', True),
        ("DeadlineExceeded", "Pod was active on the node longer than the specified deadline", True),
    ],
)
def test_a_kubelet_s_eviction_is_free_unless_it_would_happen_again(reason, message, is_its_own_fault):
    pod = {"metadata": {"name": "p"}, "spec": {}, "status": {"phase": "Failed", "reason": reason, "message": message}}
    assert (pod_status.removal(pod, []) is None) == (pod_status.failure(pod, None) is not None) == is_its_own_fault


@pytest.mark.parametrize(
    ("spec", "consent"),
    [
        ({"hostPID": True}, {"allow": ("hostNamespaces",)}),
        ({"containers": [{"livenessProbe": {"httpGet": {"host": "localhost"}}}]}, {"allow": ("hostNamespaces",)}),
        ({"initContainers": [{"securityContext": {"privileged": True}}]}, {"allow": ("privileged",)}),
        ({"containers": [{"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}]}, {"allow": ("capabilities",)}),
        ({"containers": [{"ports": [{"hostPort": 80}]}]}, {"allow": ("hostPorts",)}),
        ({"securityContext": {"seccompProfile": {"type": "Unconfined"}}}, {"allow": ("unconfined",)}),
        ({"volumes": [{"name": "v", "nfs": {}}]}, {"allow": ("anyVolume",)}),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/data/../etc"}}]}, {"host_paths": ("/etc/",)}),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/database"}}]}, {"host_paths": ("/",)}),
        ({"serviceAccountName": "admin"}, {"service_accounts": ("admin",)}),
    ],
)
def test_what_reaches_beyond_a_pod_needs_the_site_s_consent(spec, consent):
    with pytest.raises(HanseError, match=f"pods.{next(iter(consent))}"):
        check_pod(json.dumps({"spec": spec}), PodPolicy(host_paths=("/data",)), "alice")
    check_pod(json.dumps({"spec": spec}), PodPolicy(**consent), "alice")


def test_a_busy_kubelet_is_an_obstacle_only_if_it_stays_so():
    pod = {"metadata": {"name": "p"}, "spec": {"nodeName": "node"}}
    event = {"reason": "FailedMount", "message": "MountVolume.SetUp failed: failed to sync secret cache: timed out"}
    assert pod_status.obstacle(pod, [event | {"count": 1}]) is None
    assert pod_status.obstacle(pod, [event | {"count": 5}]).code is Code.POD_SETUP


def test_a_kill_for_a_probe_names_it():
    said = "Liveness probe failed: HTTP probe failed with statuscode: 500", "Container main failed liveness probe"
    events = [{"message": text} for text in said]
    assert pod_status.failed_probe(events[:1]) is None
    assert pod_status.failed_probe(events).message == (
        'container "main" failed its liveness probe: HTTP probe failed with statuscode: 500'
    )


def test_no_pod_gets_another_replica_s_secret():
    sources = [{"secret": {"name": "hanse-0123456789ab"}}]
    with pytest.raises(HanseError, match="belong to hanse"):
        check_pod(json.dumps({"spec": {"volumes": [{"projected": {"sources": sources}}]}}), PodPolicy(), "alice")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n:runtime=k8s", "use one of process, container, kubernetes"),
        ("n:namespace=jobs", "namespace is a setting of runtime=kubernetes"),
        ("n:runtime=kubernetes,port=many", "port"),
        ("n:runtime=kubernetes,gang-timeout=soon", "is not a duration"),
        ("n:runtime=container,pull=sometimes", "sometimes"),
    ],
)
def test_a_node_s_bad_setting_is_named(text, words):
    with pytest.raises(HanseError, match=words):
        parse_node("alice", text, None, None)
