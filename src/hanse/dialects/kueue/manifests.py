"""Kueue's kinds, and the status of its queues."""

import copy

from hanse.dialects.kinds import Json, Kind, Manifest
from hanse.dialects.kubernetes.conditions import condition
from hanse.dialects.kubernetes.placement import read_taint, read_tolerations
from hanse.dialects.kubernetes.quantities import spell
from hanse.dialects.kueue.queues import translate_cluster_queue, translate_cohort, translate_local_queue
from hanse.dialects.metadata import read_labels
from hanse.model.calls import Defined
from hanse.model.queues import Flavor, PriorityClass, Queue, QueueAlias, QueueState
from hanse.model.resources import as_numbers
from hanse.model.views import QueueView


def _flavor(manifest: Manifest) -> Flavor:
    spec = manifest.spec
    spec.warn("topologyName", "hanse knows no topology of nodes")
    taints = tuple(map(read_taint, spec.sections("nodeTaints")))
    return Flavor(manifest.domain, manifest.name, read_labels(spec, "nodeLabels"), taints, read_tolerations(spec))


def _priority_class(manifest: Manifest) -> PriorityClass:
    manifest.root.text("description")
    manifest.root.require("value")
    return PriorityClass(manifest.domain, manifest.name, manifest.root.integer("value", 0, least=-(2**31)))


def _status(defined: Defined, admitted: int, pending: int) -> Json:
    assert isinstance(defined.definition, Queue | QueueAlias)
    match defined.definition.state:
        case QueueState.OPEN:
            active = True
        case QueueState.CLOSED | QueueState.HELD | QueueState.DRAINING:
            active = False
    return {
        "conditions": [condition("Active", active, defined.created_at, "Ready" if active else "Stopped")],
        "pendingWorkloads": pending,
        "reservingWorkloads": admitted,
        "admittedWorkloads": admitted,
    }


def _show_local_queue(document: Json, defined: Defined, view: QueueView | None) -> None:
    status = document["status"] = _status(defined, *defined.usage)
    if view is None:
        status["conditions"] = [condition("Active", False, defined.created_at, "ClusterQueueDoesNotExist")]


def _show_cluster_queue(document: Json, defined: Defined, view: QueueView | None) -> None:
    assert isinstance(defined.definition, Queue)
    if view is None:
        return
    usage = [
        {
            "name": quota.flavor,
            "resources": [
                {"name": name, "total": spell(name, used), "borrowed": spell(name, max(0, used - nominal))}
                for name, nominal in as_numbers(quota.guaranteed).items()
                for used in [view.used_by_flavor.get(quota.flavor, {}).get(name, 0)]
            ],
        }
        for quota in defined.definition.quotas
    ]
    document["status"] = _status(defined, view.running, view.waiting) | {
        "flavorsReservation": usage,
        "flavorsUsage": copy.deepcopy(usage),  # or YAML would print an alias
    }


_GROUP, _VERSIONS = "kueue.x-k8s.io", ("v1beta2", "v1beta1")

KINDS = (
    Kind(_GROUP, "ResourceFlavor", _VERSIONS, _flavor),
    Kind(_GROUP, "ClusterQueue", _VERSIONS, translate_cluster_queue, show_definition=_show_cluster_queue),
    Kind(_GROUP, "LocalQueue", _VERSIONS, translate_local_queue, show_definition=_show_local_queue),
    Kind(_GROUP, "Cohort", _VERSIONS, translate_cohort),
    Kind(_GROUP, "WorkloadPriorityClass", _VERSIONS, _priority_class),
)
