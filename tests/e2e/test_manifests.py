"""Manifests of every dialect, run by a real cluster. Replicas leave their traces in the test's folder."""

import json

import pytest
import yaml

from tests.cluster import unique, until
from tests.dialects.builders import (
    batch_job,
    container,
    group,
    kueue,
    manifest,
    saved,
    shell,
    task,
    template,
    training_job,
    volcano_job,
)

FOREVER = "exec sleep 600"


class Bench:
    """Applies documents as alice, and removes their jobs afterwards."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.names = []

    def apply(self, *documents):
        applied = self.cluster.native("POST", "apply", content=saved(*documents))["applied"]
        self.names += [each["name"] for each in applied if each["kind"].endswith(("Job", "JobFlow"))]
        return applied[-1]

    def start(self, document):
        document["metadata"]["name"] = unique("manifest")
        return self.apply(document)["name"]

    def script(self, text):
        return f"cd '{self.folder}' && {{ {text}; }}"

    def pod(self, text, **fields):
        return template(shell(self.script(text), **fields))

    def lines(self, name="trace"):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def status(self, name):
        return self.cluster.native("GET", f"jobs/{name}/manifest")["status"]

    def is_gone(self, name):
        return self.cluster.http("GET", f"/hanse/v1/jobs/{name}", "alice").status_code == 404

    def small_queue(self):
        """Room for one replica of `needing_room`; returns the labels of an ordinary job and an urgent one."""
        name = unique("small")
        self.apply(
            kueue("ResourceFlavor", name),
            kueue(
                "ClusterQueue",
                name,
                namespaceSelector={},
                preemption={"withinClusterQueue": "LowerPriority"},
                resourceGroups=[group(name, cpu="10m")],
            ),
            kueue("LocalQueue", name, clusterQueue=name),
            {
                "apiVersion": "kueue.x-k8s.io/v1beta1",
                "kind": "WorkloadPriorityClass",
                "metadata": {"name": name},
                "value": 100,
            },
        )
        ordinary = {"kueue.x-k8s.io/queue-name": name}
        return ordinary, ordinary | {"kueue.x-k8s.io/priority-class": name}

    def needing_room(self, text, name="main"):
        return self.pod(text, name=name, resources={"requests": {"cpu": "10m"}})


@pytest.fixture
def bench(cluster, tmp_path):
    made = Bench(cluster, tmp_path)
    yield made
    for name in made.names:
        cluster.http("DELETE", f"/hanse/v1/jobs/{name}", "alice")


def when(condition):
    return f"until {condition}; do sleep 0.05; done"


# Kubernetes


def test_an_indexed_job_runs_each_index_once_and_never_more_than_its_parallelism(cluster, bench):
    script = (
        "i=$JOB_COMPLETION_INDEX; echo +$i >> trace; "
        + when("[ $i != 0 ] || grep -qx -- -4 trace")
        + "; echo -$i >> trace"
    )
    name = bench.start(batch_job(bench.pod(script), completionMode="Indexed", completions=5, parallelism=2))
    cluster.reach(name, "Succeeded")
    assert [line for line in bench.lines() if line != "+0"] == ["+1", "-1", "+2", "-2", "+3", "-3", "+4", "-4", "-0"]
    shown = yaml.safe_load(cluster.hanse("get", "job", name, "-o", "yaml").stdout)
    assert (shown["kind"], shown["status"]["succeeded"], shown["status"]["completedIndexes"]) == ("Job", 5, "0-4")
    assert shown["status"]["conditions"][-1]["type"] == "Complete"


def test_the_status_says_which_indexes_succeeded_and_which_failed(cluster, bench):
    pod = bench.pod("[ $JOB_COMPLETION_INDEX != 3 ]")
    name = bench.start(batch_job(pod, completionMode="Indexed", completions=6, parallelism=6, backoffLimitPerIndex=0))
    cluster.reach(name, "Failed")
    status = bench.status(name)
    assert (status["completedIndexes"], status["failedIndexes"]) == ("0-2,4,5", "3")


def test_a_later_job_of_equal_priority_takes_no_pod_from_a_parallel_job(cluster, bench):
    queue = unique("queue")
    bench.apply(manifest("scheduling.volcano.sh/v1beta1", "Queue", queue, {"capability": {"cpu": "20m"}}))
    pod, where = bench.needing_room(FOREVER), {"annotations": {"scheduling.volcano.sh/queue-name": queue}}
    cluster.reach(bench.start(batch_job(pod, metadata=where, parallelism=2)), "Running")
    assert cluster.job(bench.start(batch_job(pod, metadata=where)))["reason"]["code"] == "QuotaExceeded"


def test_a_job_fails_at_its_backoff_limit_with_the_apps_own_cause(cluster, bench):
    pod = bench.pod("echo run >> trace; echo 'no such bucket' > $HANSE_TERMINATION_LOG; exit 1")
    name = bench.start(batch_job(pod, backoffLimit=1))
    cluster.reach(name, "Failed")
    status = bench.status(name)
    assert (len(bench.lines()), status["failed"], status["conditions"][-1]["reason"]) == (2, 2, "BackoffLimitExceeded")
    assert "no such bucket" in status["conditions"][-1]["message"]


def test_a_job_fails_at_its_active_deadline(cluster, bench):
    name = bench.start(batch_job(bench.pod(FOREVER), activeDeadlineSeconds=1))
    cluster.reach(name, "Failed")
    assert bench.status(name)["conditions"][-1]["reason"] == "DeadlineExceeded"


def test_applying_again_suspends_and_resumes_and_refuses_any_other_change(cluster, bench):
    pod, name = bench.pod("echo run >> trace; " + when("[ -e go ]")), unique("manifest")

    def outcome(suspend):
        return bench.apply(batch_job(pod, name, suspend=suspend))["outcome"]

    assert [outcome(True), outcome(True), cluster.job(name)["phase"]] == ["created", "unchanged", "Suspended"]
    assert outcome(False) == "resumed"
    until(bench.lines)
    assert outcome(True) == "suspended"
    cluster.reach(name, "Suspended")
    assert bench.status(name)["conditions"][-1]["reason"] == "JobSuspended"
    changed = cluster.http("POST", "/hanse/v1/apply", "alice", content=saved(batch_job(pod, name, parallelism=2)))
    assert changed.status_code == 409
    (bench.folder / "go").touch()
    assert outcome(None) == "resumed"
    assert (cluster.reach(name, "Succeeded")["retries"], bench.lines()) == (0, ["run", "run"])


def test_what_get_shows_can_be_applied_again(cluster, bench):
    name = bench.start(batch_job())
    cluster.reach(name, "Succeeded")
    assert bench.apply(cluster.native("GET", f"jobs/{name}/manifest"))["outcome"] == "unchanged"


def test_a_generated_name_in_a_namespace_reaches_every_container(cluster, bench):
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "SAY", "value": "I am $(POD)"},
    ]
    pod = template(
        shell(bench.script("echo $(SAY) >> trace"), env=env),
        initContainers=[shell(bench.script("echo $(SAY) first >> trace"), "init", env=env)],
    )
    name = bench.apply(batch_job(pod, metadata={"name": None, "generateName": "made-", "namespace": "team"}))["name"]
    cluster.hanse("wait", name)
    own = name.removeprefix("team/")
    assert own.startswith("made-")
    assert bench.lines() == [f"I am {own}-0 first", f"I am {own}-0"]


# Volcano


def test_min_success_ends_a_job_early(cluster, bench):
    pod = bench.pod(f"[ $VC_TASK_INDEX -lt 2 ] || {FOREVER}")
    name = bench.start(volcano_job(task("try", 3, pod), minSuccess=2, plugins={"env": []}))
    job = cluster.reach(name, "Succeeded")
    status = bench.status(name)
    assert (status["state"]["phase"], status["succeeded"], status["minAvailable"]) == ("Completed", 2, 3)
    assert job["running_seconds"] > 0
    assert bench.status(name)["runningDuration"] == status["runningDuration"]


@pytest.mark.parametrize(("gang", "phase"), [(1, "Succeeded"), (2, "Failed")])
def test_without_policies_min_available_replicas_must_succeed(cluster, bench, gang, phase):
    name = bench.start(volcano_job(task("try", 2, bench.pod("exit $HANSE_REPLICA")), minAvailable=gang))
    assert cluster.reach(name, phase)["retries"] == 0


def test_a_task_starts_when_the_task_that_it_depends_on_is_ready_and_can_complete_the_job(cluster, bench):
    probe = {"exec": {"command": ["test", "-e", str(bench.folder / "ready")]}}
    server = task("server", pod=bench.pod(f"echo server >> trace; {FOREVER}", readinessProbe=probe))
    client = task(
        "client",
        pod=bench.pod("cat /etc/volcano/server.host >> trace"),
        dependsOn={"name": ["server"]},
        policies=[{"event": "TaskCompleted", "action": "CompleteJob"}],
    )
    name = bench.start(volcano_job(client, server, plugins={"svc": []}))
    until(bench.lines)
    assert bench.status(name)["taskStatusCount"] == {
        "client": {"phase": {"Pending": 1}},
        "server": {"phase": {"Running": 1}},
    }
    (bench.folder / "ready").touch()
    cluster.reach(name, "Succeeded")
    assert bench.lines() == ["server", "127.0.0.1"]


@pytest.mark.parametrize(("action", "calm_runs"), [("RestartJob", 2), ("RestartPod", 1)])
def test_a_policy_restarts_what_it_names_until_max_retry(cluster, bench, action, calm_runs):
    wait = when(f"[ $(grep -c . calm) -ge {'$(grep -c . trace)' if action == 'RestartJob' else 1} ]")
    tasks = (
        task("calm", pod=bench.pod(f"echo run >> calm; {FOREVER}")),
        task("wild", pod=bench.pod(f"touch calm; echo run >> trace; {wait}; exit 1")),
    )
    name = bench.start(volcano_job(*tasks, maxRetry=1, policies=[{"event": "PodFailed", "action": action}]))
    cluster.reach(name, "Failed")
    assert (len(bench.lines()), len(bench.lines("calm")), bench.status(name)["retryCount"]) == (2, calm_runs, 1)


@pytest.mark.parametrize(("code", "phase"), [(3, "Terminated"), (4, "Aborted")])
def test_an_exit_code_picks_its_policy(cluster, bench, code, phase):
    policies = [{"exitCode": 3, "action": "TerminateJob"}, {"event": "PodFailed", "action": "AbortJob"}]
    name = bench.start(
        volcano_job(task("a", pod=bench.pod(f"exit {code}")), task("b", pod=bench.pod(FOREVER)), policies=policies)
    )
    job = cluster.reach(name, "Failed")
    state = bench.status(name)["state"]
    assert (state["phase"], state["message"]) == (phase, job["reason"]["message"])


def test_an_aborted_job_is_collected_after_its_ttl(cluster, bench):
    policies = [{"event": "PodFailed", "action": "AbortJob"}]
    name = bench.start(volcano_job(task("a", pod=bench.pod("exit 1")), policies=policies, ttlSecondsAfterFinished=1))
    until(lambda: bench.is_gone(name))
    assert cluster.native("GET", f"jobs/{name}/why")["phase"] == "Failed"


def test_a_flow_runs_its_templates_in_order(cluster, bench):
    first, left, right, last = (unique("step") for _ in range(4))
    bench.apply(
        *(
            volcano_job(task("work", pod=bench.pod(f"echo {step} >> trace")), name=step, kind="JobTemplate")
            for step in (first, left, right, last)
        )
    )
    after = {last: [left, right], left: [first], right: [first], first: []}
    flows = [{"name": step, "dependsOn": {"targets": targets}} for step, targets in after.items()]
    name = bench.start(manifest("flow.volcano.sh/v1alpha1", "JobFlow", "", {"flows": flows}))
    cluster.reach(name, "Succeeded")
    assert bench.lines() in ([first, left, right, last], [first, right, left, last])
    status = bench.status(name)
    assert (status["state"]["phase"], len(status["completedJobs"])) == ("Succeed", 4)


def test_a_volcano_queue_holds_jobs_to_its_capability(cluster, bench):
    queue = unique("queue")
    bench.apply(
        manifest("scheduling.volcano.sh/v1beta1", "Queue", queue, {"parent": "root", "capability": {"cpu": "10m"}})
    )
    first, second = (
        bench.start(volcano_job(task("a", pod=bench.needing_room(FOREVER)), queue=queue)) for _ in range(2)
    )
    cluster.reach(first, "Running")
    assert bench.status(second)["state"]["reason"] == "QuotaExceeded"
    status = cluster.native("GET", f"queues/{queue}/manifest")["status"]
    assert (status["allocated"]["cpu"], status["running"], status["pending"]) == ("10m", 1, 1)


# Kueue


def test_a_cluster_queue_admits_a_job_when_its_quota_is_free(cluster, bench):
    labels, _ = bench.small_queue()
    pod = bench.needing_room(when("[ -e go ]"))
    first, second = (bench.start(batch_job(pod, metadata={"labels": labels})) for _ in range(2))
    queue = cluster.reach(first, "Running")["queue"]
    assert cluster.job(second)["reason"]["code"] == "QuotaExceeded"
    status = cluster.native("GET", f"queues/{queue}/manifest")["status"]
    assert (status["admittedWorkloads"], status["pendingWorkloads"]) == (1, 1)
    assert status["flavorsUsage"] == [{"name": queue, "resources": [{"name": "cpu", "total": "10m", "borrowed": "0"}]}]
    local = cluster.native("GET", f"queuealiases/{queue}/manifest")["status"]
    assert (local["admittedWorkloads"], local["pendingWorkloads"], local["conditions"][0]["status"]) == (1, 1, "True")
    (bench.folder / "go").touch()
    cluster.reach(second, "Succeeded")


def test_a_local_queue_without_its_cluster_queue_is_not_active(cluster, bench):
    name = bench.apply(kueue("LocalQueue", unique("orphan"), clusterQueue="nowhere"))["name"]
    (active,) = cluster.native("GET", f"queuealiases/{name}/manifest")["status"]["conditions"]
    assert (active["status"], active["reason"]) == ("False", "ClusterQueueDoesNotExist")


def test_a_job_without_a_label_goes_to_its_namespaces_local_queue_named_default(cluster, bench):
    (queue,), where = bench.small_queue()[0].values(), {"namespace": unique("team")}
    job = batch_job(bench.needing_room("true"), metadata=where)
    name = bench.apply(job, kueue("LocalQueue", "default", metadata=where, clusterQueue=queue))["name"]
    assert cluster.json("get", "job", name)["queue"] == queue


# Kubeflow


def pytorch_job(bench, script, restart=None, **policy):
    return training_job("PyTorchJob", {"Master": 1, "Worker": 1}, bench.script(script), restart, runPolicy=policy)


@pytest.mark.parametrize(("status", "runs"), [(137, 2), (1, 1)])
def test_a_worker_is_retried_up_to_the_backoff_limit_and_only_for_a_retryable_exit_code(cluster, bench, status, runs):
    script = f"[ $RANK = 1 ] || {FOREVER}; echo run >> trace; exit {status}"
    name = bench.start(pytorch_job(bench, script, "ExitCode", backoffLimit=1))
    job = cluster.reach(name, "Failed")
    last = bench.status(name)["conditions"][-1]
    assert (len(bench.lines()), last["reason"], last["message"]) == (runs, "PyTorchJobFailed", job["reason"]["message"])


def test_a_training_gang_restarts_as_one(cluster, bench):
    meet = "echo $RANK >> $HANSE_ATTEMPT; " + when("[ $(grep -c . $HANSE_ATTEMPT) = 2 ]")
    script = f"[ -e failed ] && again=1; {meet}; [ $again ] && exit; [ $RANK = 1 ] || {FOREVER}; touch failed; exit 1"
    name = bench.start(pytorch_job(bench, script))
    assert cluster.reach(name, "Succeeded")["retries"] == 1
    assert [sorted(bench.lines(path.name)) for path in bench.folder.glob("*-*")] == [["0", "1"]] * 2


def test_a_worker_may_finish_after_the_master_has_decided_the_job(cluster, bench):
    name = bench.start(pytorch_job(bench, "[ $RANK = 0 ] || { " + when("[ -e go ]") + "; }; echo $RANK >> trace"))
    until(lambda: bench.status(name)["replicaStatuses"]["Master"].get("succeeded"))
    (bench.folder / "go").touch()
    cluster.reach(name, "Succeeded")
    assert bench.lines() == ["0", "1"]


def test_a_preempted_job_with_a_ttl_frees_its_room_resumes_and_is_collected_only_at_its_end(cluster, bench):
    ordinary, urgent = bench.small_queue()
    victim = training_job("PyTorchJob", {"Master": 1}, runPolicy={"ttlSecondsAfterFinished": 0, "backoffLimit": 0})
    victim["spec"]["pytorchReplicaSpecs"]["Master"]["template"] = bench.needing_room(
        "echo run >> trace; " + when("[ -e go ]"), "pytorch"
    )
    victim["metadata"]["labels"] = ordinary
    name = bench.start(victim)
    until(bench.lines)
    cluster.reach(bench.start(batch_job(bench.needing_room(when("[ -e go ]")), metadata={"labels": urgent})), "Running")
    job, status = cluster.job(name), bench.status(name)
    assert (job["phase"], job["preemptions"], job["expires_at"]) == ("Queued", 1, None)
    assert (status["replicaStatuses"], status["conditions"][-1]["type"]) == ({"Master": {}}, "Created")
    (bench.folder / "go").touch()
    until(lambda: bench.is_gone(name))
    assert (cluster.native("GET", f"jobs/{name}/why")["phase"], bench.lines()) == ("Succeeded", ["run", "run"])


def test_a_tf_job_succeeds_with_worker_0_and_every_replica_is_told_the_same_cluster(cluster, bench):
    first = "[ $HOSTNAME = $HANSE_JOB-worker-0 ]"
    script = f'echo "$TF_CONFIG" >> trace; {first} || {FOREVER}; ' + when("[ $(grep -c . trace) = 3 ]")
    document = training_job(
        "TFJob", {"PS": 1, "Worker": 2}, bench.script(script), runPolicy={"cleanPodPolicy": "Running"}
    )
    cluster.reach(bench.start(document), "Succeeded")
    one, *others = (json.loads(line)["cluster"] for line in bench.lines())
    assert others == [one, one]
    assert len({*one["ps"], *one["worker"]}) == 3


def test_an_image_without_a_command_fails_by_name(cluster, bench):
    name = bench.start(batch_job(template(container(command=[]))))
    assert 'image "tools"' in cluster.reach(name, "Failed")["reason"]["message"]


# The calendar. Its schedule is applied before the first test, so that the minute passes while the others run.


@pytest.fixture(scope="module", autouse=True)
def cron_job(cluster):
    name, job = unique("cron"), batch_job(template(shell(FOREVER)))
    spec = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job["spec"]}}
    cluster.native("POST", "apply", content=saved(manifest("batch/v1", "CronJob", name, spec)))
    yield name, job["spec"]["template"]
    cluster.native("DELETE", f"schedules/{name}")
    for made in cluster.native("GET", "jobs")["jobs"]:
        if made["name"].startswith(f"{name}-"):
            cluster.native("DELETE", f"jobs/{made['name']}")


def test_a_cron_job_submits_its_job_at_the_next_minute(cluster, cron_job):
    name, pod = cron_job
    (made,) = until(lambda: cluster.native("GET", f"schedules/{name}/manifest")["status"].get("active"), 120)
    cluster.reach(made["name"], "Running")
    shown = cluster.native("GET", f"jobs/{made['name']}/manifest")
    assert (shown["kind"], shown["spec"]["template"], shown["status"]["active"]) == ("Job", pod, 1)
