"""The example in examples/pytorch, with real torch.distributed."""

import re
import sys
from pathlib import Path

import pytest
import yaml

from tests.cluster import until
from tests.dialects.builders import saved

pytestmark = pytest.mark.torch

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE, ENVIRONMENT = ROOT / "examples" / "pytorch", ROOT / ".cache" / "torch"


@pytest.fixture
def trainers(own_cluster):
    assert (ENVIRONMENT / "bin" / "torchrun").exists(), "run scripts/real/torch.sh first"
    return own_cluster("--domains", "alice", "--cpu", "3", "--image", f"trainer={ENVIRONMENT}")


def training(name, program, epochs):
    """`epochs` is a file, which is read at every start."""
    document = yaml.safe_load((EXAMPLE / "job.yaml").read_text())
    document["metadata"]["name"] = name
    main = document["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0]  # the workers' too
    main["command"] = ["sh", "-c", f'exec {program} -m train --epochs="`cat "$0"`"', str(epochs)]
    env = {"PYTHONPATH": str(EXAMPLE), "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    main["env"] = [{"name": name, "value": value} for name, value in env.items()]
    return document


def output(cluster, name):
    return cluster.http("GET", f"/hanse/v1/jobs/{name}/logs", "alice").text


def final_losses(cluster, name):
    cluster.hanse("wait", name, "--timeout", 240, timeout=250)
    found = re.findall(r"rank (\d) of 3 ends with loss ([\d.]+)", output(cluster, name))
    return {int(rank): float(loss) for rank, loss in found}


@pytest.mark.timeout(600)
def test_a_preempted_training_resumes_from_its_checkpoint_and_ends_as_an_undisturbed_one_does(trainers, tmp_path):
    epochs = tmp_path / "epochs"
    epochs.write_text("1000000")  # so that the preemption is sure to find it training
    trainers.native("POST", "apply", content=saved(training("train", "python", epochs)))
    until(lambda: "saved epoch 1\n" in output(trainers, "train") or trainers.job("train")["finished_at"], 180)

    priority, urgent = yaml.safe_load_all((EXAMPLE / "urgent.yaml").read_text())
    urgent["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", "600"]
    trainers.native("POST", "apply", content=saved(priority, urgent))
    trainers.reach("urgent", "Running")
    assert trainers.job("train")["phase"] == "Queued"
    reached = int(re.findall(r"saved epoch (\d+)", output(trainers, "train"))[-1])
    epochs.write_text(str(reached + 20))
    trainers.native("DELETE", "jobs/urgent")

    losses, job = final_losses(trainers, "train"), trainers.job("train")
    assert (job["preemptions"], job["retries"]) == (1, 0)
    resumed = [int(epoch) for epoch in re.findall(r"resumes after epoch (\d+)", output(trainers, "train"))]
    assert resumed in ([reached] * 3, [reached + 1] * 3)  # it may have been stopped between saving and saying so
    assert losses[0] < 0.01

    # This one goes through torchrun, which takes its settings from the PET_ variables.
    calm = training("calm", "torchrun", epochs)
    calm["spec"]["nprocPerNode"] = "1"
    trainers.native("POST", "apply", content=saved(calm))
    assert final_losses(trainers, "calm") == pytest.approx(dict.fromkeys(range(3), losses[0]), rel=0.01)
