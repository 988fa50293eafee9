"""Whether labels meet a selector, and tolerations a taint."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from hanse.model.jobs import Party
from hanse.model.nodes import RUNTIME_LABEL, Node, Placement, Requirement, Taint, Toleration

Selector = tuple[tuple[Requirement, ...], ...]

_IN_A_POD = Requirement(RUNTIME_LABEL, "In", ("kubernetes",))


def placement_of(party: Party) -> Placement:
    if party.program.host_dir:
        return replace(party.placement, on_host=True)
    if not party.program.needs_pod:
        return party.placement
    return replace(party.placement, selector=tuple((_IN_A_POD, *group) for group in party.placement.selector or ((),)))


def ours_to_judge(selector: Selector, node: Node) -> Selector:
    """A Kubernetes node stands for many machines, so the labels that it does not declare are left to its cluster."""
    if node.runtime != "kubernetes":
        return selector
    return tuple(tuple(each for each in group if each.key in node.labels) for group in selector)


def meets(labels: Mapping[str, str], requirement: Requirement) -> bool:
    value = labels.get(requirement.key)
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt":
            try:
                have, bound = int(value or ""), int(requirement.values[0])
            except (ValueError, IndexError):
                return False
            return have > bound if requirement.operator == "Gt" else have < bound


def selects(selector: tuple[tuple[Requirement, ...], ...], labels: Mapping[str, str]) -> bool:
    return not selector or any(all(meets(labels, requirement) for requirement in group) for group in selector)


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [
        taint
        for taint in taints
        if not any(
            t.key in ("", taint.key) and t.value in (None, taint.value) and t.effect in (None, taint.effect)
            for t in tolerations
        )
    ]


def barring(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    return next((taint for taint in untolerated(taints, tolerations) if taint.effect != "PreferNoSchedule"), None)


def describe_taint(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"


def describe_selector(selector: tuple[tuple[Requirement, ...], ...]) -> str:
    return " or ".join(", ".join(map(_describe, group)) for group in selector)


def _describe(requirement: Requirement) -> str:
    key, values = requirement.key, "|".join(requirement.values)
    sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<", "Exists": "", "DoesNotExist": ""}[requirement.operator]
    return f"no {key}" if requirement.operator == "DoesNotExist" else f"{key}{sign}{values}"
