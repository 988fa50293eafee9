"""What a dialect provides for each kind of manifest, and what it is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from hanse.dialects.fields import Fields
from hanse.model.calls import Defined, JobDetail, Service
from hanse.model.definitions import Definition
from hanse.model.jobs import JobSpec
from hanse.model.views import QueueView

Json = dict[str, Any]
Outcome = Literal["created", "configured", "unchanged"]


@dataclass(frozen=True)
class Manifest:
    """One document whose apiVersion, kind, metadata and status have been read."""

    root: Fields
    domain: str  # who applies it
    version: str  # "v1" of "batch/v1"
    name: str  # the prefix, if it has generateName
    namespace: str
    labels: dict[str, str]
    annotations: dict[str, str]
    outer: tuple[Fields, ...] = ()  # for a job template: the metadata of what holds it
    implied: list[Definition] = field(default_factory=list)  # a translator adds what must be defined first

    @property
    def is_template(self) -> bool:
        return bool(self.outer)

    @property
    def metadata(self) -> Fields:
        return self.root.section("metadata")

    @property
    def spec(self) -> Fields:
        return self.root.section("spec")


@dataclass(frozen=True)
class Act:
    """A manifest that takes several calls to apply, such as a look before a change. It may add warnings."""

    run: Callable[[Service, list[str]], Awaitable[Outcome]]
    create: Callable[[Service, list[str]], Awaitable[Outcome]] | None = None  # as `run`, but refuses what exists


@dataclass(frozen=True)
class Kind:
    """`show_job` and `show_definition` are given the kept document, and add its `status` and whatever else changed."""

    group: str
    name: str
    versions: tuple[str, ...]
    translate: Callable[[Manifest], JobSpec | Definition | Act]  # the caller adds the origin, and checks the result
    show_job: Callable[[Json, JobDetail], None] | None = None
    show_definition: Callable[[Json, Defined, QueueView | None], None] | None = None
    reapplies: bool = True  # else a job whose name is taken is refused, even if it is the same


def timestamp(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if moment else None


def present(**fields: object) -> Json:
    """Without empty and zero values, as Kubernetes writes a status."""
    return {name: value for name, value in fields.items() if value}
