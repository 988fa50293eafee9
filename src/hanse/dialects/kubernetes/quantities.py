"""Reads quantities from fields, and spells them for a status."""

from hanse.dialects.fields import Fields
from hanse.model.resources import CPU, Resources, parse_quantity

_RESOURCES = 64


def read_amounts(owner: Fields, key: str) -> Resources:
    """A mapping from resource to quantity."""
    section = owner.section(key)
    if len(section.names()) > _RESOURCES:
        raise owner.error(key, f"names {len(section.names())} resources; the limit is {_RESOURCES}")
    return {name: read_amount(section, name, name) for name in section.names()}


def read_amount(owner: Fields, key: str, resource: str) -> int:
    with owner.about(key):
        return parse_quantity(resource, owner.text(key))


def spell(resource: str, number: float) -> str:
    """From a view's number, in which cpu is in cores."""
    if resource == CPU:
        milli = round(number * 1000)
        return f"{milli}m" if milli % 1000 else str(milli // 1000)
    for power, suffix in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
        if number and not int(number) % 2**power:
            return f"{int(number) >> power}{suffix}"
    return str(int(number))


def spell_all(numbers: dict[str, float]) -> dict[str, str]:
    return {resource: spell(resource, number) for resource, number in numbers.items()}
