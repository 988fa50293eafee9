import json

import pytest

from hanse.model.jobs import Action, Rule, Trigger
from tests.dialects.builders import given_to, only_task, record, refusal, training_job, warned_paths


def test_pytorch_rendezvous():
    assert given_to(training_job("PyTorchJob", {"worker": 2, "Master": 1}, nprocPerNode="4"), "worker", 1).env == {
        "HOSTNAME": "job-worker-1",
        "PYTHONUNBUFFERED": "1",
        "MASTER_ADDR": "10.0.0.0",
        "MASTER_PORT": "7000",
        "WORLD_SIZE": "12",
        "RANK": "2",
        "PET_MASTER_ADDR": "10.0.0.0",
        "PET_MASTER_PORT": "7000",
        "PET_NNODES": "3",
        "PET_NODE_RANK": "2",
        "PET_NPROC_PER_NODE": "4",
    }


def test_elastic_pytorch_meets_at_worker_0_and_starts_with_its_minimum():
    policy = {"minReplicas": 2, "maxReplicas": 4, "maxRestarts": 0, "rdzvConf": [{"key": "timeout", "value": 9}]}
    document = training_job("PyTorchJob", {"Worker": 3}, elasticPolicy=policy)
    assert only_task(document).parties[0].minimum == 2
    assert {name: value for name, value in given_to(document, "worker", 2).env.items() if "PET_" in name} == {
        "PET_NNODES": "2:4",
        "PET_NPROC_PER_NODE": "auto",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_ENDPOINT": "10.0.0.0:7000",
        "PET_RDZV_CONF": "timeout=9",
        "PET_MAX_RESTARTS": "0",
    }


def test_tf_config():
    def config(**spec):
        return json.loads(given_to(training_job("TFJob", {"PS": 1, "Worker": 2}, **spec), "worker", 1).env["TF_CONFIG"])

    assert config() == {
        "cluster": {"ps": ["10.0.0.0:7000"], "worker": ["10.0.1.0:7010", "10.0.1.1:7011"]},
        "task": {"type": "worker", "index": 1},
        "environment": "cloud",
    }
    assert config(enableDynamicWorker=True)["cluster"] == {"ps": ["10.0.0.0:7000"], "worker": {"1": "10.0.1.1:7011"}}
    assert "TF_CONFIG" not in given_to(training_job("TFJob", {"Worker": 1}), "worker").env


def test_xgboost_and_jax_variables():
    boost = {
        "MASTER_PORT": "7000",
        "RANK": "2",
        "WORLD_SIZE": "3",
        "WORKER_ADDRS": "10.0.1.0,10.0.1.1",
        "WORKER_PORT": "7011",
    }
    assert boost.items() <= given_to(training_job("XGBoostJob", {"Master": 1, "Worker": 2}), "worker", 1).env.items()
    jax = {"COORDINATOR_ADDRESS": "10.0.0.0", "COORDINATOR_PORT": "7000", "NUM_PROCESSES": "2", "PROCESS_ID": "1"}
    assert jax.items() <= given_to(training_job("JAXJob", {"Worker": 2}), "worker", 1).env.items()


@pytest.mark.parametrize(
    ("replicas", "spec", "role", "rule"),
    [
        ({"Chief": 1, "Worker": 2}, {}, "chief", Rule(Trigger.ROLE_SUCCEEDED, Action.SUCCEED)),
        ({"PS": 1, "Worker": 2}, {}, "worker", Rule(Trigger.SUCCEEDED, Action.SUCCEED, indexes=(0,))),
        (
            {"PS": 1, "Worker": 2},
            {"successPolicy": "AllWorkers"},
            "worker",
            Rule(Trigger.ROLE_SUCCEEDED, Action.SUCCEED),
        ),
    ],
)
def test_who_decides_that_a_tf_job_has_succeeded(replicas, spec, role, rule):
    parties = only_task(training_job("TFJob", replicas, **spec)).parties
    assert [(p.role, r) for p in parties for r in p.rules if r.action is Action.SUCCEED] == [(role, rule)]


def test_the_run_policy():
    scheduling = {"queue": "gpu", "priorityClass": "high"}
    policy = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": 9,
        "ttlSecondsAfterFinished": 3,
        "schedulingPolicy": scheduling,
    }
    job = record(training_job("JAXJob", {"Worker": 2}, runPolicy=policy | {"suspend": True}))
    (task,) = job.tasks
    assert (job.suspended, job.ttl, job.priority_class) == (True, 3, "high")
    assert (task.retries, task.deadline, task.parties[0].queue) == (0, 9, "gpu")


def test_the_schedule_timeout_does_not_fail_a_job_that_waits_for_room():
    document = training_job("JAXJob", {"Worker": 2}, runPolicy={"schedulingPolicy": {"scheduleTimeoutSeconds": 7}})
    assert record(document).tasks[0].start_timeout is None
    assert "spec.runPolicy.schedulingPolicy.scheduleTimeoutSeconds" in warned_paths(document)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (training_job("PyTorchJob", {"Master": 2}), "Master.replicas: is 2, but must be at most 1"),
        (training_job("PyTorchJob", {"Master": 1, "Workers": 2}), 'did you mean "Worker"?'),
        (training_job("PyTorchJob", {"Master": 1}, elasticPolicy={"minReplicas": 1}), "needs Worker replicas"),
        (training_job("TFJob", {"Chief": 1, "Master": 1}), "not both"),
        (training_job("XGBoostJob", {"Worker": 1}), "spec.xgbReplicaSpecs.Master: is required"),
        (training_job("JAXJob", {"Worker": 1}) | {"kind": "MPIJob"}, '"MPIJob" is not supported'),
    ],
)
def test_refusals(document, message):
    assert message in refusal(document)
