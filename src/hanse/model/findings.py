"""What `hanse doctor` finds."""

from enum import StrEnum

from hanse.model.calls import Call
from hanse.model.record import Record


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"  # it works, but less well or less safely than it could
    BROKEN = "broken"


class Finding(Record, frozen=True, omit_defaults=False):
    hop: str
    health: Health
    detail: str
    next: str = ""


class Section(Record, frozen=True, omit_defaults=False):
    """The hops of one path end with the first that is broken."""

    title: str
    findings: tuple[Finding, ...]


class Checkup(Record, frozen=True, omit_defaults=False):
    sections: tuple[Section, ...]


class Examine(Call[Checkup], frozen=True):
    """Answered by the server that is asked, from its own machine and with its own proxy."""

    name: str = ""  # the one other domain to test; else all


def ok(hop: str, detail: str) -> Finding:
    return Finding(hop, Health.OK, detail)


def warning(hop: str, detail: str, next: str = "") -> Finding:
    return Finding(hop, Health.WARNING, detail, next)


def broken(hop: str, detail: str, next: str = "") -> Finding:
    return Finding(hop, Health.BROKEN, detail, next)


def is_whole(findings: tuple[Finding, ...]) -> bool:
    return all(finding.health is not Health.BROKEN for finding in findings)
