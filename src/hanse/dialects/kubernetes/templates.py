"""What is kept of a pod template for the Kubernetes runtime."""

import json
from typing import Any

from hanse.dialects.kubernetes.variables import is_upstream_label

# hanse decides these itself. Left in, they would name a scheduler or a class that the cluster may not have.
_OURS = (
    *("priority", "priorityClassName", "preemptionPolicy", "schedulerName", "schedulingGroup", "workloadRef"),
    *("restartPolicy", "overhead"),
)


def kept_template(template: dict[str, Any], main: str) -> str:
    """`template` has been checked. Its container `main` comes first."""
    template = _without_nulls(template)
    spec = {key: value for key, value in template["spec"].items() if key not in _OURS}
    spec["containers"].sort(key=lambda container: container["name"] != main)
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        if "env" in container:  # the `pod` contract gives those that are dropped here
            container["env"] = [each for each in container["env"] if not is_upstream_label(_field_path(each))]
    metadata = {key: value for key, value in template.get("metadata", {}).items() if key in ("labels", "annotations")}
    if "labels" in metadata:  # they name hanse's queues, which a Kueue in the cluster would not know
        metadata["labels"] = {k: v for k, v in metadata["labels"].items() if not k.startswith("kueue.x-k8s.io/")}
    return json.dumps({"metadata": metadata, "spec": spec}, separators=(",", ":"), sort_keys=True)


def _field_path(variable: dict[str, Any]) -> str:
    source = variable.get("valueFrom")
    reference = source.get("fieldRef") if isinstance(source, dict) else None
    return str(reference.get("fieldPath", "")) if isinstance(reference, dict) else ""


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(inner) for inner in value] if isinstance(value, list) else value
