"""The conditions of a Kubernetes-style status."""

from datetime import datetime

from hanse.dialects.kinds import Json, present, timestamp
from hanse.model.services import ServiceView
from hanse.model.views import JobView


def condition(kind: str, holds: bool, at: datetime | None, reason: str, message: str = "") -> Json:
    return present(type=kind, status=str(holds), reason=reason, message=message, lastTransitionTime=timestamp(at))


def cause(view: JobView | ServiceView) -> tuple[str, str]:
    """The code and message of why it waits or ended; both empty while it runs and after success."""
    return (view.reason.code.value, view.reason.message) if view.reason else ("", "")


def last_change(view: JobView) -> datetime:
    return view.finished_at or view.started_at or view.created_at
