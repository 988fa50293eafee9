"""Small manifests, and what comes of translating them."""

from typing import Any

import pytest
import yaml

from hanse.dialects.contracts import set_up
from hanse.dialects.manifests import translate
from hanse.model.calls import SubmitJob
from hanse.model.errors import HanseError
from hanse.model.wiring import ReplicaAddress, Wiring


def container(name="main", command=("true",), **fields):
    return {"name": name, "image": "tools", "command": list(command), **fields}


def shell(script, name="main", **fields):
    return container(name, ("sh", "-c", script), **fields)


def template(*containers, **spec):
    return {"spec": {"containers": list(containers or [container()]), "restartPolicy": "Never", **spec}}


def manifest(api_version, kind, name, spec, metadata=None):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, "spec": spec}


def batch_job(pod=None, name="job", metadata=None, **spec):
    return manifest("batch/v1", "Job", name, {"template": pod or template(), **spec}, metadata)


def task(name, replicas=1, pod=None, **fields):
    return {"name": name, "replicas": replicas, "template": pod or template(), **fields}


def volcano_job(*tasks, name="job", kind="Job", **spec):
    group = "batch" if kind == "Job" else "flow"
    return manifest(f"{group}.volcano.sh/v1alpha1", kind, name, {"tasks": list(tasks or [task("work")]), **spec})


_TRAINERS = {
    "PyTorchJob": ("pytorchReplicaSpecs", "pytorch"),
    "TFJob": ("tfReplicaSpecs", "tensorflow"),
    "XGBoostJob": ("xgbReplicaSpecs", "xgboost"),
    "JAXJob": ("jaxReplicaSpecs", "jax"),
}


def training_job(kind, replicas, script="true", restart=None, name="job", **spec):
    key, main = _TRAINERS[kind]
    specs = {
        role: {"replicas": count, "restartPolicy": restart, "template": {"spec": {"containers": [shell(script, main)]}}}
        for role, count in replicas.items()
    }
    return manifest("kubeflow.org/v1", kind, name, {key: specs, **spec})


def kueue(kind, name, version="v1beta2", metadata=None, **spec):
    return manifest(f"kueue.x-k8s.io/{version}", kind, name, spec, metadata)


def group(flavor="any", **quotas):
    """`cpu=2`, or `cpu={"nominalQuota": 2, ...}`."""
    resources = [{"name": n, **(q if isinstance(q, dict) else {"nominalQuota": q})} for n, q in quotas.items()]
    return {"coveredResources": list(quotas), "flavors": [{"name": flavor, "resources": resources}]}


def saved(*documents) -> bytes:
    return yaml.safe_dump_all(documents, sort_keys=False).encode()


def record(document) -> Any:
    call = translate(saved(document), "alice")[-1].call
    return call.spec if isinstance(call, SubmitJob) else call.definition


def only_task(document):
    (found,) = record(document).tasks
    return found


def warnings(document) -> list[str]:
    """Without their lines."""
    return [warning.split(": ", 1)[1] for warning in translate(saved(document), "alice")[-1].warnings]


def warned_paths(document) -> list[str]:
    return [warning.partition(": ")[0] for warning in warnings(document)]


def refusal(document) -> str:
    with pytest.raises(HanseError) as caught:
        translate(document if isinstance(document, bytes) else saved(document), "alice")
    return caught.value.message


def given_to(document, role, index=0):
    """What a replica is given, if replica i of party p is at 10.0.p.i and its ports are 7000 + 10p + i."""
    whole = only_task(document)
    addresses = tuple(
        {
            i: ReplicaAddress(f"10.0.{p}.{i}", {port.name: 7000 + 10 * p + i for port in party.program.ports})
            for i in range(party.replicas)
        }
        for p, party in enumerate(whole.parties)
    )
    party = [each.role for each in whole.parties].index(role)
    wiring = Wiring(
        "job", "default", whole, party, index, addresses[party][index].ports, addresses, {"HANSE_NODE": "node-a"}
    )
    return set_up(wiring)
