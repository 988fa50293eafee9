"""Amounts of cpu, memory and any other resource, and durations, as people write and read them."""

import math
import re
from decimal import Decimal

from hanse.model import limits
from hanse.model.errors import invalid

CPU = "cpu"
MEMORY = "memory"
GPU = "nvidia.com/gpu"

# cpu in thousandths of a core, every other resource in whole units (memory in bytes).
Resources = dict[str, int]

_SUFFIXES = {
    "": Decimal(1),
    **{s: Decimal(1000) ** -n for n, s in enumerate("mun", 1)},
    **{s: Decimal(1000) ** n for n, s in enumerate("kMGTPE", 1)},
    **{f"{s}i": Decimal(1024) ** n for n, s in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(r"\+?((?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:[eE][-+]?\d{1,2})?)([A-Za-z]{0,2})", re.ASCII)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_SPAN = r"(\d{1,12}(?:\.\d{1,9})?)(ms|s|m|h|d)"


def parse_quantity(resource: str, quantity: str | float) -> int:
    """Reads a Kubernetes quantity (`500m`, `1.5`, `8Gi`), rounding up as Kubernetes does."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match or match[2] not in _SUFFIXES:
        example = "2 or 500m" if resource == CPU else "512Mi or 8Gi" if resource == MEMORY else "2"
        raise invalid(f"{resource} {str(quantity)[:40]!r} is not a quantity such as {example}")
    amount = math.ceil(Decimal(match[1]) * _SUFFIXES[match[2]] * (1000 if resource == CPU else 1))
    if amount >= 2**63:
        raise invalid(f"{resource} {quantity!r} is too large")
    return amount


def as_numbers(resources: Resources) -> dict[str, float]:
    """For JSON: cpu in cores."""
    return {name: amount / 1000 if name == CPU else amount for name, amount in resources.items()}


def describe(resource: str, amount: int) -> str:
    """`2.5 cpu`, `8 GiB memory`, `2 nvidia.com/gpu`."""
    return f"{describe_amount(resource, amount)} {resource}"


def describe_amount(resource: str, amount: int) -> str:
    if resource == CPU:
        return _trimmed(amount / 1000, 3)
    if resource in (MEMORY, "ephemeral-storage"):
        for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
            if amount >= 2**power:
                return f"{_trimmed(amount / 2**power, 2)} {unit}"
        return f"{amount} B"
    return str(amount)


def parse_duration(what: str, text: str | float) -> float:
    """Seconds from `90`, `1.5s`, `10m`, `1h30m` or `7d`."""
    spelt = str(text).strip()
    spelt += "s" if spelt.replace(".", "", 1).isdigit() else ""
    if len(spelt) > 64 or not re.fullmatch(f"(?:{_SPAN})+", spelt, re.ASCII):
        raise invalid(f"{what} {str(text)[:40]!r} is not a duration such as 90s, 10m or 7d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, spelt))
    if seconds > limits.SECONDS:
        raise invalid(f"{what} {text!r} is over the limit of 100 years")
    return seconds


def describe_duration(seconds: float) -> str:
    for least, size, unit in ((2 * 86_400, 86_400, "days"), (2 * 3600, 3600, "h"), (120, 60, "min")):
        if seconds >= least:
            return f"{_trimmed(seconds / size, 1)} {unit}"
    return f"{_trimmed(max(seconds, 0), 0 if seconds >= 10 else 1 if seconds >= 0.1 else 3)} s"


def _trimmed(number: float, places: int) -> str:
    text = f"{number:.{places}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
