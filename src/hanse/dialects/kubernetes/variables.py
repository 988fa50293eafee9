"""Reads a container's environment, the downward API included."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from hanse.dialects.fields import Fields, suggestion
from hanse.dialects.kubernetes.containers import Container
from hanse.dialects.kubernetes.quantities import read_amount, read_amounts
from hanse.dialects.kubernetes.shapes import shape
from hanse.model.resources import CPU

_KEYED = re.compile(r"metadata\.(labels|annotations)\['(.+)'\]")
# What only the agent knows, by the names that the `pod` contract uses.
_LATE_FIELDS = {
    "metadata.name": "pod",
    "metadata.uid": "uid",
    "spec.nodeName": "node",
    **dict.fromkeys(("status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs"), "host"),
}
# Labels and annotations that upstream's controllers put on pods.
_LATE_KEYS = {
    "batch.kubernetes.io/job-completion-index": "index",
    "volcano.sh/task-index": "index",
    "training.kubeflow.org/replica-index": "index",
    "volcano.sh/task-spec": "role",
    "training.kubeflow.org/replica-type": "role",
    "job-name": "job",
    "batch.kubernetes.io/job-name": "job",
    "volcano.sh/job-name": "job",
    "training.kubeflow.org/job-name": "job",
}


@dataclass(frozen=True)
class PodFacts:
    """What a pod can learn about itself from its template alone."""

    fields: dict[str, str]  # by fieldPath
    labels: dict[str, str]
    annotations: dict[str, str]
    containers: Mapping[str, Container]


def read_variables(container: Container, facts: PodFacts) -> tuple[dict[str, str], dict[str, str]]:
    """The variables whose values are known now, and for the others the name of their source."""
    known: dict[str, str] = {}
    late: dict[str, str] = {}
    reference = shape("name optional")
    sources = shape("prefix", configMapRef=reference, secretRef=reference)
    container.fields.warn(
        "envFrom", "there are no ConfigMaps or Secrets, so these variables are not set", shape=sources
    )
    for variable in container.fields.sections("env"):
        variable.require("name")
        name, value, source = variable.text("name"), variable.text("value"), variable.section("valueFrom")
        if "=" in name or not (name.isascii() and name.isprintable()):
            raise variable.error("name", 'must be printable ASCII without "="')
        known.pop(name, None)
        late.pop(name, None)
        if not source.given:
            known[name] = value
            continue
        if value or len(source.names()) != 1:
            raise variable.error("valueFrom", "needs exactly one source, and no `value` beside it")
        for key in ("secretKeyRef", "configMapKeyRef", "fileKeyRef"):
            why = f"there are no ConfigMaps, Secrets or volumes, so {name} is not set"
            source.warn(key, why, shape=shape("key optional " + ("path volumeName" if key == "fileKeyRef" else "name")))
        if source.section("resourceFieldRef").given:
            known[name] = _resource(source.section("resourceFieldRef"), container, facts)
        if source.section("fieldRef").given:
            text, is_late = _field(source.section("fieldRef"), facts)
            (late if is_late else known)[name] = text
    return known, late


def is_upstream_label(path: str) -> bool:
    """Whether a fieldPath names something that only an upstream controller puts on its pods."""
    keyed = _KEYED.fullmatch(path)
    return keyed is not None and keyed[2] in _LATE_KEYS


def _field(reference: Fields, facts: PodFacts) -> tuple[str, bool]:
    reference.require("fieldPath")
    reference.choice("apiVersion", ("v1",))
    path = reference.text("fieldPath")
    if path in _LATE_FIELDS:
        return _LATE_FIELDS[path], True
    if path in facts.fields:
        return facts.fields[path], False
    if keyed := _KEYED.fullmatch(path):
        if keyed[2] in _LATE_KEYS:
            return _LATE_KEYS[keyed[2]], True
        values = facts.labels if keyed[1] == "labels" else facts.annotations
        if keyed[2] not in values:
            reference.note("fieldPath", f"the pod template has no {keyed[2]}, so the variable is empty")
        return values.get(keyed[2], "").replace("$", "$$"), False
    raise reference.error(
        "fieldPath", f'"{path[:60]}" is not known; {suggestion(path, [*_LATE_FIELDS, *facts.fields])}'
    )


def _resource(reference: Fields, own: Container, facts: PodFacts) -> str:
    reference.require("resource")
    name = reference.text("containerName") or own.name
    if name not in facts.containers:
        raise reference.error("containerName", f'the pod has no container "{name}"')
    bound, _, resource = reference.text("resource").partition(".")
    if bound not in ("requests", "limits") or not resource:
        raise reference.error("resource", "must be like requests.cpu or limits.memory")
    container = facts.containers[name]
    amounts = container.resources
    if bound == "limits":
        limits = read_amounts(container.fields.section("resources"), "limits")
        if resource not in limits:
            reference.note("resource", "the container has no such limit, so its request is given")
        amounts = amounts | limits
    divisor = read_amount(reference, "divisor", resource) if reference.text("divisor") else 0
    return str(math.ceil(amounts.get(resource, 0) / (divisor or (1000 if resource == CPU else 1))))
