"""The named things, besides jobs, that users apply and the hub keeps."""

from typing import Literal

from hanse.model.apps import App
from hanse.model.jobs import JobSpec
from hanse.model.names import DEFAULT
from hanse.model.queues import Flavor, PriorityClass, Queue, QueueAlias
from hanse.model.record import Origin, Record


class Template(Record, frozen=True, tag=True):
    """A job of one task that other jobs' tasks are made from."""

    domain: str
    name: str
    job: JobSpec
    namespace: str = DEFAULT
    origin: Origin | None = None


class Schedule(Record, frozen=True, tag=True):
    """Submits a job by the calendar, named after itself and the minute."""

    domain: str
    name: str
    cron: str  # five fields
    job: JobSpec
    namespace: str = DEFAULT
    time_zone: str = "UTC"
    overlap: Literal["Allow", "Forbid", "Replace"] = "Allow"
    suspended: bool = False
    latest_start: float | None = None  # a turn that is later than this many seconds is skipped
    keep_succeeded: int = 3
    keep_failed: int = 1
    origin: Origin | None = None


Definition = App | Queue | QueueAlias | Flavor | PriorityClass | Template | Schedule
Kind = Literal["app", "queue", "queuealias", "flavor", "priorityclass", "template", "schedule"]

KINDS: dict[type, Kind] = {
    App: "app",
    Queue: "queue",
    QueueAlias: "queuealias",
    Flavor: "flavor",
    PriorityClass: "priorityclass",
    Template: "template",
    Schedule: "schedule",
}
