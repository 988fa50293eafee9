"""Translates ClusterQueue, Cohort and LocalQueue."""

from hanse.dialects.fields import Fields, suggestion
from hanse.dialects.kinds import Manifest
from hanse.dialects.kubernetes.placement import read_label_selector
from hanse.dialects.kubernetes.quantities import read_amount
from hanse.dialects.kubernetes.shapes import shape
from hanse.model.names import check_name
from hanse.model.nodes import Requirement
from hanse.model.queues import NAMESPACE_LABEL, Queue, QueueAlias, QueueState, Quota, Victims
from hanse.model.resources import CPU

_STATES = {"None": QueueState.OPEN, "Hold": QueueState.HELD, "HoldAndDrain": QueueState.DRAINING}
_NO_CHECKS = "no controller would pass a job, and admitting it unchecked would defeat the check"


def translate_cluster_queue(manifest: Manifest) -> Queue:
    spec, old = manifest.spec, manifest.version == "v1beta1"
    parent = _parent(manifest, "cohort" if old else "cohortName")
    if old:
        spec.refuse("admissionChecks", _NO_CHECKS)
    else:
        migration = shape(migration=shape("mode", constraints=shape("lastAcceptableFlavorName")))
        spec.warn("concurrentAdmissionPolicy", "a job keeps the flavor that it starts in", shape=migration)
    spec.section("admissionChecksStrategy").refuse("admissionChecks", _NO_CHECKS, shape=shape("name onFlavors"))
    scope = spec.section("admissionScope")
    scope.choice("admissionMode", ("UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"))
    scope.warn("admissionMode", "past usage does not order a queue's jobs", unless=["NoAdmissionFairSharing"])
    _read_fungibility(spec.section("flavorFungibility"), old)

    preemption = spec.section("preemption")
    within = preemption.choice("withinClusterQueue", (Victims.NEVER, Victims.LOWER, Victims.LOWER_OR_NEWER), "Never")
    reclaims = preemption.choice("reclaimWithinCohort", (Victims.NEVER, Victims.LOWER, Victims.ANY), "Never")
    borrowing = preemption.section("borrowWithinCohort")
    to_borrow = borrowing.choice("policy", ("Never", "LowerPriority")) == "LowerPriority"
    if to_borrow and reclaims == "Never":
        raise borrowing.error("policy", "must be Never while reclaimWithinCohort is Never")
    return Queue(
        manifest.domain,
        manifest.name,
        parent,
        quotas=_quotas(spec, bool(parent)),
        pooled=True,
        weight=_weight(spec),
        state=_STATES[spec.choice("stopPolicy", _STATES, "None")],
        strict_order=spec.choice("queueingStrategy", ("StrictFIFO", "BestEffortFIFO")) == "StrictFIFO",
        preempts=Victims(within),
        reclaims=Victims(reclaims),
        preempts_to_borrow=to_borrow,
        preempts_to_borrow_up_to=borrowing.integer("maxPriorityThreshold", least=-(2**31)),
        namespaces=_namespaces(spec),
    )


def translate_cohort(manifest: Manifest) -> Queue:
    parent = _parent(manifest, "parentName")
    quotas = _quotas(manifest.spec, bool(parent))
    return Queue(
        manifest.domain, manifest.name, parent, cohort=True, quotas=quotas, pooled=True, weight=_weight(manifest.spec)
    )


def translate_local_queue(manifest: Manifest) -> QueueAlias:
    spec = manifest.spec
    spec.require("clusterQueue")
    if _weight(spec) != 1:
        spec.warn("fairSharing", "only a ClusterQueue or a Cohort has a weight")
    state = _STATES[spec.choice("stopPolicy", _STATES, "None")]
    return QueueAlias(manifest.domain, manifest.name, spec.text("clusterQueue"), manifest.namespace, state)


def _parent(manifest: Manifest, key: str) -> str:
    name = manifest.spec.text(key)
    if name == manifest.name:
        raise manifest.spec.error(key, "queues and cohorts share one set of names, so it cannot be the queue's own")
    with manifest.spec.about(key):
        return name and check_name("the name", name)


def _weight(spec: Fields) -> float:
    sharing = spec.section("fairSharing")
    return read_amount(sharing, "weight", CPU) / 1000 if sharing.text("weight") else 1


def _namespaces(spec: Fields) -> tuple[Requirement, ...] | None:
    selector = spec.section("namespaceSelector")
    if not selector.given:
        spec.note("namespaceSelector", "is left out, so as in Kueue no job is admitted; {} admits every namespace")
        return None
    requirements = read_label_selector(selector)
    for key in sorted({each.key for each in requirements} - {NAMESPACE_LABEL}):
        selector.note("", f"no namespace has the label {key}; their only label is {NAMESPACE_LABEL}")
    if any(each.key != NAMESPACE_LABEL and each.operator in ("NotIn", "DoesNotExist") for each in requirements):
        raise selector.error("", f"cannot be honoured: it would shut out no namespace; select on {NAMESPACE_LABEL}")
    return requirements


def _read_fungibility(fungibility: Fields, old: bool) -> None:
    why = "a job takes the first flavor with room, borrowed or not, and preempts only if none has any"
    for key, former, usual in (
        ("whenCanBorrow", "Borrow", "MayStopSearch"),
        ("whenCanPreempt", "Preempt", "TryNextFlavor"),
    ):
        fungibility.choice(key, ("MayStopSearch", "TryNextFlavor", *([former] if old else [])))
        fungibility.warn(key, why, unless=[usual, "Borrow"])
    fungibility.choice("preference", ("BorrowingOverPreemption", "PreemptionOverBorrowing"))
    fungibility.warn("preference", why, unless=["BorrowingOverPreemption"])


def _quotas(spec: Fields, has_parent: bool) -> tuple[Quota, ...]:
    quotas: list[Quota] = []
    grouped: set[str] = set()
    for group in spec.sections("resourceGroups", 16):
        group.require("coveredResources", "flavors")
        covered = group.texts("coveredResources")
        for name in covered:
            if name in grouped:
                raise group.error("coveredResources", f"{name} is covered twice")
            grouped.add(name)
        for flavor in group.sections("flavors", 64):
            quota = _quota(flavor, covered, has_parent)
            if any(other.flavor == quota.flavor for other in quotas):
                raise flavor.error("name", f'the flavor "{quota.flavor}" is listed twice')
            quotas.append(quota)
    return tuple(quotas)


def _quota(flavor: Fields, covered: tuple[str, ...], has_parent: bool) -> Quota:
    flavor.require("name", "resources")
    with flavor.about("name"):
        quota = Quota(check_name("the name", flavor.text("name")), {}, {}, {})
    for resource in flavor.sections("resources", 64):
        resource.require("name", "nominalQuota")
        name = resource.text("name")
        if name not in covered:
            raise resource.error("name", f'"{name[:60]}" is not in coveredResources; {suggestion(name, covered)}')
        if name in quota.guaranteed:
            raise resource.error("name", f"{name} is listed twice")
        nominal = quota.guaranteed[name] = read_amount(resource, "nominalQuota", name)
        for key in ("borrowingLimit", "lendingLimit"):
            if resource.text(key) and not has_parent:
                raise resource.error(key, "needs a cohort to borrow from or lend to")
        if resource.has("borrowingLimit"):
            quota.limit[name] = nominal + read_amount(resource, "borrowingLimit", name)
        if resource.has("lendingLimit"):
            quota.lendable[name] = read_amount(resource, "lendingLimit", name)
            if quota.lendable[name] > nominal:
                raise resource.error("lendingLimit", "is more than nominalQuota")
    if missing := [name for name in covered if name not in quota.guaranteed]:
        raise flavor.error("resources", f"has no quota for {', '.join(missing)}, which the group covers")
    return quota
