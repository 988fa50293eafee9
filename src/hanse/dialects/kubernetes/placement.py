"""Reads selectors, affinity, taints and tolerations."""

from typing import Any, cast, get_args

from hanse.dialects.fields import Fields
from hanse.dialects.kubernetes import shapes
from hanse.dialects.metadata import read_labels
from hanse.model.nodes import Effect, Placement, Requirement, Taint, Toleration

_HOSTNAME = "kubernetes.io/hostname"
_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


def read_placement(pod: Fields) -> Placement:
    always = _equalities(pod, "nodeSelector")
    if node := pod.text("nodeName"):
        always += (Requirement(_HOSTNAME, "In", (node,)),)
    affinity = pod.section("affinity")
    nodes = affinity.section("nodeAffinity")
    required = nodes.section("requiredDuringSchedulingIgnoredDuringExecution")
    if required.given:
        required.require("nodeSelectorTerms")
    groups = tuple(always + _term(term) for term in required.sections("nodeSelectorTerms", 64))
    nodes.warn(
        "preferredDuringSchedulingIgnoredDuringExecution",
        "only required node affinity steers placement",
        shape=shapes.NODE_PREFERENCE,
    )
    spread = None
    for owner, key, names, apart in (
        (affinity, "podAffinity", shapes.POD_AFFINITY, False),
        (affinity, "podAntiAffinity", shapes.POD_AFFINITY, True),
        (pod, "topologySpreadConstraints", shapes.SPREAD, True),
    ):
        if owner.asks(key, shape=names):
            spread = apart
            how = "spread over the nodes" if apart else "packed onto few nodes"
            owner.note(key, f"not guaranteed: its terms are ignored, and replicas are {how} as room allows")
    return Placement(groups or ((always,) if always else ()), read_tolerations(pod), spread)


def read_label_selector(selector: Fields) -> tuple[Requirement, ...]:
    expressions = selector.sections("matchExpressions")
    return _equalities(selector, "matchLabels") + tuple(_requirement(each, _SET_OPERATORS) for each in expressions)


def read_tolerations(owner: Fields) -> tuple[Toleration, ...]:
    found = []
    for each in owner.sections("tolerations"):
        key, value = each.text("key"), each.text("value")
        exists = each.choice("operator", ("Equal", "Exists"), "Equal") == "Exists"
        if exists and value:
            raise each.error("value", "must be empty when the operator is Exists")
        if not exists and not key:
            raise each.error("operator", "must be Exists when there is no key")
        each.warn("tolerationSeconds", "a taint never evicts a running replica")
        found.append(Toleration(key, None if exists else value, _effect(each) or None))
    return tuple(found)


def read_taint(taint: Fields) -> Taint:
    taint.require("key", "effect")
    taint.accept("timeAdded")
    return Taint(taint.text("key"), taint.text("value"), _effect(taint))


def _effect(owner: Fields) -> Effect:
    return cast(Effect, owner.choice("effect", get_args(Effect)))


def _equalities(owner: Fields, key: str) -> tuple[Requirement, ...]:
    return tuple(Requirement(name, "In", (value,)) for name, value in read_labels(owner, key).items())


def _term(term: Fields) -> tuple[Requirement, ...]:
    found = [_requirement(each, (*_SET_OPERATORS, "Gt", "Lt")) for each in term.sections("matchExpressions")]
    for each in term.sections("matchFields"):
        each.choice("key", ("metadata.name",))
        by_name = _requirement(each, ("In", "NotIn"))
        found.append(Requirement(_HOSTNAME, by_name.operator, by_name.values))
    if not found:
        raise term.error("", "is empty, so it matches no node")
    return tuple(found)


def _requirement(fields: Fields, operators: tuple[str, ...]) -> Requirement:
    fields.require("key", "operator")
    operator, values = fields.choice("operator", operators), fields.texts("values")
    if operator in ("In", "NotIn"):
        fields.require("values")
    elif operator in ("Gt", "Lt"):
        if len(values) != 1 or not values[0].removeprefix("-").isdecimal() or len(values[0]) > 19:
            raise fields.error("values", f"must be one whole number when the operator is {operator}")
    elif values:
        raise fields.error("values", f"must be empty when the operator is {operator}")
    return Requirement(fields.text("key"), cast(Any, operator), values)
