import os
import subprocess

import pytest

from hanse.model.apps import Probe
from hanse.model.nodes import Placement, Requirement, Toleration
from tests.dialects.builders import batch_job, container, given_to, only_task, refusal, shell, template, warned_paths

POD = "spec.template.spec"


def party(pod):
    return only_task(batch_job(pod)).parties[0]


def run(pod):
    program = party(pod).program
    env = {"PATH": os.environ["PATH"], **program.env}
    return subprocess.run([*program.command, *program.args], env=env, capture_output=True, text=True, check=False)


def asking(name, cpu, **fields):
    return container(name, resources={"requests": {"cpu": cpu}}, **fields)


def test_a_request_defaults_to_its_limit():
    resources = {"requests": {"cpu": "500m"}, "limits": {"cpu": 2, "memory": "1Gi", "nvidia.com/gpu": 1}}
    assert party(template(container(resources=resources))).resources == {
        "cpu": 500,
        "memory": 2**30,
        "nvidia.com/gpu": 1,
    }


def test_a_replicas_limit_is_the_sum_of_its_containers_if_each_has_one():
    first = container("first", resources={"limits": {"cpu": 1, "memory": "1Gi"}})
    second = container("second", resources={"limits": {"memory": "2Gi"}})
    assert party(template(first, second)).program.limits == {"memory": 3 * 2**30}


@pytest.mark.parametrize(
    ("inits", "cpu"),
    [([], 3), ([asking("init", 4)], 4), ([asking("side", 2, restartPolicy="Always"), asking("init", 4)], 6)],
)
def test_a_pod_reserves_the_most_that_runs_at_once(inits, cpu):
    assert party(template(asking("a", 1), asking("b", 2), initContainers=inits)).resources == {"cpu": cpu * 1000}


def test_init_containers_run_in_order_with_their_own_variables_and_no_word_is_read_as_shell():
    greeting = [{"name": "WHO", "value": "it's; `me`"}, {"name": "LINE", "value": "hello $(WHO)"}]
    inits = [container("one", ["echo", "$(LINE)"], env=greeting), shell('echo "two $WHO"', "two", env=greeting)]
    assert run(template(shell('echo "main $WHO"'), initContainers=inits)).stdout.splitlines() == [
        "hello it's; `me`",
        "two it's; `me`",
        "main ",
    ]


def test_a_failed_init_container_fails_the_pod_before_it_starts():
    result = run(template(shell("echo main"), initContainers=[shell("exit 7", "init")]))
    assert (result.returncode, result.stdout) == (7, "")


def test_containers_run_together_and_any_failure_fails_the_pod(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    result = run(template(shell(f"cat {tmp_path}/pipe"), shell(f"echo met > {tmp_path}/pipe; exit 5", "other")))
    assert (result.returncode, result.stdout) == (5, "met\n")


def test_variables_that_double_each_other_are_refused():
    env = [{"name": f"V{n + 1}", "value": f"$(V{n})$(V{n})"} for n in range(60)]
    assert "env: its $(NAME) references expand" in refusal(
        batch_job(template(initContainers=[container("i", env=env)]))
    )


def test_the_downward_api():
    def field(name, path):
        return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}

    env = [
        field("NS", "metadata.namespace"),
        field("TEAM", "metadata.labels['team']"),
        field("POD", "metadata.name"),
        field("IP", "status.podIP"),
        field("NODE", "spec.nodeName"),
        field("INDEX", "metadata.annotations['batch.kubernetes.io/job-completion-index']"),
        {"name": "MB", "valueFrom": {"resourceFieldRef": {"resource": "requests.memory", "divisor": "1Mi"}}},
    ]
    pod = template(container(env=env, resources={"requests": {"memory": "1Gi"}})) | {
        "metadata": {"labels": {"team": "a"}}
    }
    assert party(pod).program.env == {"NS": "default", "TEAM": "a", "MB": "1024"}
    assert given_to(batch_job(pod, parallelism=2), "", 1).env == {
        "HOSTNAME": "job-1",
        "POD": "job-1",
        "IP": "10.0.0.1",
        "NODE": "node-a",
        "INDEX": "1",
    }


def test_the_node_selector_holds_in_each_affinity_term():
    terms = [
        {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["8"]}]},
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["big"]}]},
    ]
    pod = template(
        nodeSelector={"zone": "a"},
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        tolerations=[{"operator": "Exists"}, {"key": "spot", "effect": "NoSchedule"}],
    )
    zone = Requirement("zone", "In", ("a",))
    assert party(pod).placement == Placement(
        ((zone, Requirement("cores", "Gt", ("8",))), (zone, Requirement("kubernetes.io/hostname", "In", ("big",)))),
        (Toleration(), Toleration("spot", "", "NoSchedule")),
    )


def test_a_probe_finds_its_port_by_name():
    main = container(
        ports=[{"name": "web", "containerPort": 8080}],
        readinessProbe={"httpGet": {"port": "web", "path": "ready"}, "initialDelaySeconds": 3},
    )
    assert party(template(main)).program.readiness == Probe(port="8080", http_path="/ready", delay=3)


@pytest.mark.parametrize(
    "context",
    [
        {"runAsUser": 1000},
        {"runAsNonRoot": True},
        {"readOnlyRootFilesystem": True},
        {"allowPrivilegeEscalation": False},
        {"capabilities": {"drop": ["ALL"]}},
        {"seccompProfile": {"type": "RuntimeDefault"}},
        {"seLinuxOptions": {"level": "s0"}},
    ],
    ids=lambda context: next(iter(context)),
)
def test_what_would_confine_a_replica_is_refused(context):
    key = next(iter(context))
    assert f"{POD}.securityContext.{key}" in refusal(batch_job(template(securityContext=context)))
    init = container("init", securityContext=context)
    assert f"{POD}.initContainers[0].securityContext.{key}" in refusal(batch_job(template(initContainers=[init])))


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        (template(runtimeClassName="gvisor"), "runtimeClassName: cannot be honoured"),
        (template(hostUsers=False), "hostUsers: cannot be honoured"),
        (
            template(
                container(volumeMounts=[{"name": "v", "mountPath": "/data", "readOnly": True}]),
                volumes=[{"name": "v", "hostPath": {"path": "/data"}}],
            ),
            "readOnly: cannot be honoured",
        ),
        (template(container(volumeMounts=[{"name": "v", "mountPath": "/v"}])), 'no volume "v"'),
        (template(container(), container()), 'two containers are named "main"'),
        (template(initContainers=[container("init", [])]), "initContainers[0].command: is required"),
        (template(container(resources={"requests": {"memroy": "1Gi"}})), 'did you mean "memory"?'),
        (template(container(resources={"requests": {"memory": "1GB"}})), "requests.memory: memory '1GB' is not"),
        (template(container(resources={"requests": {"cpu": 2}, "limits": {"cpu": 1}})), "more than its limit"),
    ],
)
def test_refusals(pod, message):
    assert message in refusal(batch_job(pod))


def test_what_is_not_honoured_is_warned_about_by_path():
    main = container(
        securityContext={"privileged": True, "runAsNonRoot": False},
        env=[{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
        lifecycle={"preStop": {"sleep": {"seconds": 1}}},
        resources={"limits": {"ephemeral-storage": "1Gi"}},
    )
    assert warned_paths(batch_job(template(main, hostname="h"))) == [
        f"{POD}.containers[0].securityContext.privileged",
        f"{POD}.containers[0].env[0].valueFrom.secretKeyRef",
        f"{POD}.containers[0].lifecycle",
        f"{POD}.containers[0].resources.limits",
        f"{POD}.hostname",
    ]
