import json

import pytest

from hanse.dialects.volcano.status import go_duration
from hanse.model.jobs import Action, Rule, Trigger
from tests.dialects.builders import given_to, manifest, only_task, record, refusal, task, volcano_job, warned_paths


def policy(event, action, **fields):
    return {"event": event, "action": action, **fields}


@pytest.mark.parametrize(
    ("tasks", "gang", "minima", "must_succeed"),
    [
        ([task("a", 2), task("b", 3)], None, [2, 3], [2, 3]),
        ([task("a", 2), task("b", 3)], 3, [2, 1], [None, None]),
        ([task("a", 4, minAvailable=1), task("b", 4, minAvailable=2)], None, [1, 2], [1, 2]),
        ([task("a", 4, minAvailable=1), task("b", 4, minAvailable=2)], 5, [3, 2], [1, 2]),
        ([task("late", 2, dependsOn={"name": ["early"]}), task("early", 1)], 1, [0, 1], [None, None]),
    ],
)
def test_the_gangs_minimum_is_shared_among_the_tasks(tasks, gang, minima, must_succeed):
    found = only_task(volcano_job(*tasks, minAvailable=gang))
    assert [party.minimum for party in found.parties] == minima
    assert [party.min_succeeded for party in found.parties] == must_succeed
    assert found.min_succeeded == sum(minima)


def test_a_tasks_policies_come_before_the_jobs_and_the_pods_restart_policy_last():
    own = task("a", policies=[{"exitCode": 3, "action": "TerminateJob"}])
    assert only_task(volcano_job(own, policies=[policy("PodFailed", "RestartTask")])).parties[0].rules == (
        Rule(Trigger.FAILED, Action.FAIL, (3,)),
        Rule(Trigger.FAILED, Action.RESTART_ROLE),
        Rule(Trigger.FAILED, Action.CARRY_ON),
    )


def test_times():
    job = record(
        volcano_job(
            policies=[policy("PodPending", "AbortJob", timeout="1m30s")],
            runningEstimate="2h",
            ttlSecondsAfterFinished=0,
        )
    )
    assert (job.tasks[0].start_timeout, job.tasks[0].expected_seconds, job.tasks[0].deadline, job.ttl) == (
        90,
        7200,
        None,
        0,
    )


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (volcano_job(minAvailable=2), "spec.minAvailable: is 2, but the tasks have 1 replicas"),
        (volcano_job(task("a", minAvailable=2)), "spec.tasks[0].minAvailable: is 2"),
        (volcano_job(task("a", None)), "none has any replicas"),
        (volcano_job(task("first"), task("b", dependsOn={"name": ["frist"]})), 'did you mean "first"?'),
        (volcano_job(task("a", dependsOn={"name": ["b"]}), task("b", dependsOn={"name": ["a"]})), "a -> b -> a"),
        (volcano_job(policies=[policy("PodFailed", "AbortJob", exitCode=1)]), "either an event or an exitCode"),
        (volcano_job(policies=[policy("PodFailed", "AbortJob")] * 2), "already covers PodFailed"),
        (volcano_job(policies=[policy("*", "AbortJob"), policy("PodFailed", "RestartJob")]), "cannot stand beside"),
        (volcano_job(plugins={"pytorch": []}), 'no task "master"'),
        (volcano_job(plugins={"svc": ["--inject-host-env"]}), 'did you mean "--inject-hosts-env"?'),
    ],
)
def test_refusals(document, message):
    assert message in refusal(document)


def test_plugins_and_policies_that_do_nothing_here_are_named():
    document = volcano_job(plugins={"ssh": [], "mpi": None, "ray": []}, policies=[policy("Unknown", "AbortJob")])
    assert warned_paths(document) == ["spec.plugins.ssh", "spec.plugins.mpi", "spec.plugins.ray", "spec.policies[0]"]


def test_the_env_and_svc_plugins():
    setup = given_to(volcano_job(task("ps"), task("big-worker", 2), plugins={"env": [], "svc": []}), "big-worker", 1)
    assert setup.env == {
        "HOSTNAME": "job-big-worker-1",
        "VC_TASK_INDEX": "1",
        "VK_TASK_INDEX": "1",
        "VC_PS_HOSTS": "10.0.0.0",
        "VC_PS_NUM": "1",
        "VC_BIG_WORKER_HOSTS": "10.0.1.0,10.0.1.1",
        "VC_BIG_WORKER_NUM": "2",
    }
    assert setup.files["/etc/volcano/big_worker.host"] == "10.0.1.0\n10.0.1.1"


def test_the_pytorch_plugin_starts_all_ranks_together():
    document = volcano_job(
        task("w", 2), task("boss"), minAvailable=1, plugins={"pytorch": ["--master", "boss", "-worker=w"]}
    )
    assert [party.minimum for party in only_task(document).parties] == [2, 1]
    expected = {"MASTER_ADDR": "10.0.1.0", "MASTER_PORT": "7010", "WORLD_SIZE": "3", "RANK": "2"}
    assert expected.items() <= given_to(document, "w", 1).env.items()


def test_the_tensorflow_plugin():
    document = volcano_job(task("ps"), task("w", 2), plugins={"tensorflow": ["--worker=w"]})
    assert json.loads(given_to(document, "w", 1).env["TF_CONFIG"]) == {
        "cluster": {"ps": ["10.0.0.0:7000"], "worker": ["10.0.1.0:7010", "10.0.1.1:7011"]},
        "task": {"type": "worker", "index": 1},
    }


def test_a_flow_cannot_patch_a_template():
    flows = [{"name": "a", "patch": {"jobSpec": {"maxRetry": 1}}}]
    document = manifest("flow.volcano.sh/v1alpha1", "JobFlow", "flow", {"flows": flows})
    assert "spec.flows[0].patch.jobSpec: cannot be honoured" in refusal(document)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (0.25, "250ms"), (1.5, "1.5s"), (59.9996, "1m0s"), (3600.001, "1h0m0.001s")]
)
def test_durations_are_spelt_as_go_does(seconds, text):
    assert go_duration(seconds) == text
