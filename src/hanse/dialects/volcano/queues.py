"""Translates and shows a Volcano Queue."""

import math

from hanse.dialects.fields import Fields
from hanse.dialects.kinds import Json, Manifest, present
from hanse.dialects.kubernetes.quantities import read_amounts, spell_all
from hanse.dialects.kubernetes.shapes import shape
from hanse.model.calls import Defined
from hanse.model.names import check_name
from hanse.model.queues import Queue, QueueState, Quota
from hanse.model.resources import describe
from hanse.model.views import QueueView

_ROOT = "root"
_PATH, _WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"
_GROUPS = shape("preferredDuringSchedulingIgnoredDuringExecution requiredDuringSchedulingIgnoredDuringExecution")


def translate_queue(manifest: Manifest) -> Queue:
    spec = manifest.spec
    spec.warn("type", "all queues are of one type", unless=["kube"])
    spec.warn("extendClusters", "a queue's jobs run in its own domain", shape=shape("name weight capacity"))
    groups = shape(nodeGroupAffinity=_GROUPS, nodeGroupAntiAffinity=_GROUPS)
    spec.warn("affinity", "tie a queue to nodes with a ResourceFlavor and a ClusterQueue", shape=groups)
    parent, weight = spec.text("parent"), float(spec.integer("weight", 1, least=1, most=65_535))
    if _PATH in manifest.annotations or _WEIGHTS in manifest.annotations:
        spec.warn("parent", f"the annotation {_PATH} places this queue")
        spec.warn("weight", f"the annotation {_WEIGHTS} weighs this queue", unless=[1])
        parent, weight = _hierarchy(manifest, manifest.metadata.section("annotations"))
    status = manifest.root.raw("status")  # Volcano lets a queue be created closed
    closed = isinstance(status, dict) and status.get("state") in ("Closed", "Closing")
    return Queue(
        manifest.domain,
        manifest.name,
        parent=parent,
        quotas=_quotas(spec),
        weight=weight,
        priority=spec.integer("priority", 0),
        state=QueueState.CLOSED if closed else QueueState.OPEN,
        strict_order=spec.choice("dequeueStrategy", ("fifo", "traverse")) == "fifo",
        reclaimable=spec.flag("reclaimable", True),
    )


def show_queue(document: Json, defined: Defined, view: QueueView | None) -> None:
    assert isinstance(defined.definition, Queue)
    running, waiting = (view.running, view.waiting) if view else (0, 0)
    match defined.definition.state:
        case QueueState.OPEN | QueueState.HELD | QueueState.DRAINING:  # Volcano's word says only that it takes jobs
            state = "Open"
        case QueueState.CLOSED:
            state = "Closing" if running or waiting else "Closed"
    document["status"] = present(
        state=state,
        allocated=view and spell_all(view.used),
        running=running,
        pending=waiting,
    )


def _quotas(spec: Fields) -> tuple[Quota, ...]:
    """`deserved` is lent while it is idle; `guarantee` is the part of it that never is."""
    kept = read_amounts(spec.section("guarantee"), "resource")
    deserved, limit = kept | read_amounts(spec, "deserved"), read_amounts(spec, "capability")
    for key, bound, smaller, other in (
        ("deserved", deserved, kept, "guarantees"),
        ("capability", limit, deserved, "deserves"),
    ):
        for name, amount in smaller.items():
            if bound.get(name, amount) < amount:
                raise spec.section(key).error(name, f"is less than the {describe(name, amount)} that the queue {other}")
    lendable = {name: deserved[name] - amount for name, amount in kept.items()}
    return (Quota("", deserved, limit, lendable),) if deserved or limit else ()


def _hierarchy(manifest: Manifest, annotations: Fields) -> tuple[str, float]:
    """Each inner step of the path becomes a parent named for the path so far, such as `root.eng`."""
    steps = annotations.text(_PATH).split("/")
    try:
        weights = [float(weight) for weight in annotations.text(_WEIGHTS).split("/")]
    except ValueError:
        weights = []
    if len(weights) != len(steps) or not all(0 < weight < math.inf for weight in weights):
        raise annotations.error(_WEIGHTS, f"needs a positive number for each of the {len(steps)} steps of {_PATH}")
    if steps[0] != _ROOT:
        steps, weights = [_ROOT, *steps], [1, *weights]
    parent = ""
    for depth in range(1, len(steps) - 1):
        with annotations.about(_PATH):
            name = check_name("the path", ".".join(steps[: depth + 1]))
        manifest.implied.append(Queue(manifest.domain, name, parent, cohort=True, weight=weights[depth]))
        parent = name
    return parent, weights[-1]
