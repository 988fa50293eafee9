"""A task of flytekitplugins-kfpytorch as a PyTorchJob. Its template comes as protobuf's JSON."""

import copy
import re
from dataclasses import dataclass, field

from hanse.dialects.flyte.manifests import literally
from hanse.dialects.kinds import Json
from hanse.model.errors import invalid
from hanse.model.names import DEFAULT

_PLACE = re.compile(r"\{\{\s*\.(\w+)\s*\}\}")
_RESOURCES = {"CPU": "cpu", "MEMORY": "memory", "GPU": "nvidia.com/gpu", "EPHEMERAL_STORAGE": "ephemeral-storage"}
_RESTARTS = {"RESTART_POLICY_ON_FAILURE": "OnFailure", "RESTART_POLICY_ALWAYS": "Always"}
_CLEANING = {"CLEANPOD_POLICY_RUNNING": "Running", "CLEANPOD_POLICY_ALL": "All"}
_ELASTIC = {"nprocPerNode": "nProcPerNode"}


@dataclass
class Attempt:
    """What Flyte says of one run of a task."""

    name: str  # of its job
    prefix: str  # where its inputs and outputs are
    namespace: str = DEFAULT
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    service_account: str = ""


def pytorch_job(template: Json, attempt: Attempt, warnings: list[str]) -> Json:
    if secrets := template.get("securityContext", {}).get("secrets"):
        name = "/".join(filter(None, (secrets[0].get("group"), secrets[0].get("key"))))
        raise invalid(f"the task asks for the secret {name}, and only Flyte's own pods get Flyte's secrets")
    warnings += [f"extended resource {name}: ignored" for name in template.get("extendedResources", {})]
    if name := template.get("metadata", {}).get("podTemplateName"):
        raise invalid(f"the task names the pod template {name}, which only Flyte's cluster has; give pod_template")
    custom = template.get("custom", {})
    spec: Json = {"pytorchReplicaSpecs": {}, "runPolicy": _run_policy(custom.get("runPolicy", {}))}
    workers = _flat(custom.get("workerReplicas", {"replicas": custom.get("workers", 0)}))
    if elastic := custom.get("elasticConfig"):
        spec["elasticPolicy"] = {_ELASTIC.get(key, key): _whole(value) for key, value in elastic.items()}
    else:
        master = _flat(custom.get("masterReplicas", {})) | {"replicas": 1}
        spec["pytorchReplicaSpecs"]["Master"] = _replicas(master, template, attempt)
    if workers.get("replicas"):
        spec["pytorchReplicaSpecs"]["Worker"] = _replicas(workers, template, attempt)
    metadata = {"name": attempt.name, "namespace": attempt.namespace, "labels": attempt.labels}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": metadata | {"annotations": attempt.annotations},
        "spec": spec,
    }


def _whole(value: object) -> object:
    """A protobuf Struct has only floats."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _flat(replicas: Json) -> Json:
    return replicas | dict(replicas.get("common", {}))


def _run_policy(given: Json) -> Json:
    policy = {key: _whole(value) for key, value in given.items()}
    return policy | {"cleanPodPolicy": _CLEANING.get(given.get("cleanPodPolicy", ""), "None")}


def _replicas(given: Json, template: Json, attempt: Attempt) -> Json:
    pod, main = _pod(template)
    main["name"] = "pytorch"
    main["image"] = given.get("image") or main.get("image", "")
    if resources := _resources(given.get("resources", {})):
        main["resources"] = resources
    line = [_placed(word, attempt.prefix) for word in (*(main.get("command") or ()), *(main.pop("args", None) or ()))]
    main["command"] = line
    # Without the last, flytekit ends with status 0 when the task has raised, and hanse would call that a success.
    variables = {**attempt.variables, "FLYTE_FAIL_ON_ERROR": "true"}
    own = [each for each in main.get("env") or () if each["name"] not in variables]
    main["env"] = own + [{"name": name, "value": literally(value)} for name, value in variables.items()]
    if attempt.service_account not in ("", "default"):
        pod["spec"].setdefault("serviceAccountName", attempt.service_account)
    restart = _RESTARTS.get(given.get("restartPolicy", ""), "Never")
    return {"replicas": _whole(given["replicas"]), "restartPolicy": restart, "template": pod}


def _pod(template: Json) -> tuple[Json, Json]:
    """With its primary container."""
    if container := template.get("container"):
        main = {key: container[key] for key in ("image", "command", "args") if key in container}
        main["env"] = [{"name": each["key"], "value": each.get("value", "")} for each in container.get("env", ())]
        main["resources"] = _resources(container.get("resources", {}))
        return {"spec": {"containers": [main]}}, main
    given = template.get("k8sPod", {})
    spec = _integers(copy.deepcopy(given.get("podSpec", {})))
    primary = given.get("primaryContainerName") or template.get("config", {}).get("primary_container_name")
    for main in spec.get("containers", ()):
        if main.get("name") == primary:
            return {"metadata": given.get("metadata", {}), "spec": spec}, main
    raise invalid("the task has no primary container")


def _integers(value: Json) -> Json:
    def convert(item: object) -> object:
        if isinstance(item, dict):
            return _integers(item)
        return list(map(convert, item)) if isinstance(item, list) else _whole(item)

    return {key: convert(item) for key, item in value.items()}


def _resources(given: Json) -> Json:
    sides = {side: given.get(side, ()) for side in ("requests", "limits")}
    for entry in (entry for entries in sides.values() for entry in entries):
        if entry.get("name") not in _RESOURCES:
            raise invalid(f"the task asks for the resource {entry.get('name')}, which is not known")
    return {side: {_RESOURCES[e["name"]]: e["value"] for e in entries} for side, entries in sides.items() if entries}


def _placed(word: str, prefix: str) -> str:
    """Flyte fills these in for a container, and leaves them for a pod."""
    places = {
        "input": f"{prefix}/inputs.pb",
        "outputprefix": prefix,
        "rawoutputdataprefix": f"{prefix}/raw_output",
        "checkpointoutputprefix": f"{prefix}/checkpoint_output",
        "prevcheckpointprefix": '""',
    }
    return _PLACE.sub(lambda found: literally(places.get(found[1].lower(), found[0])), word)
