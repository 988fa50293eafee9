"""What monitoring reads and sets: metrics, and webhooks."""

from datetime import datetime
from typing import ClassVar, Literal

from hanse.model.calls import Call
from hanse.model.people import Role
from hanse.model.record import Record

WebhookEvent = Literal["needs-approval", "finished"]


class Sample(Record, frozen=True):
    labels: dict[str, str]
    value: float
    suffix: str = ""  # after the metric's name, such as "_bucket"


class Metric(Record, frozen=True):
    name: str
    type: Literal["gauge", "counter", "histogram"]
    help: str
    samples: tuple[Sample, ...]


class Measure(Call[tuple[Metric, ...]], frozen=True):
    """The hub's metrics. A domain gets its own samples alone."""

    needs: ClassVar[Role] = Role.VIEWER


class WebhookView(Record, frozen=True, omit_defaults=False):
    name: str
    url: str  # without its path and query, which often hold a secret
    events: tuple[WebhookEvent, ...]
    created_at: datetime
    delivered_at: datetime | None  # the last time, since the site started
    problem: str  # why the last try failed
    secret: str | None = None  # only in the answer that creates it
