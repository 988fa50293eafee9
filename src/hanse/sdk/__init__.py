"""The Python SDK. `hanse` itself exports these names."""

from hanse.model.calls import Applied
from hanse.model.errors import HanseError, Problem
from hanse.model.graphs import Step
from hanse.model.reasons import Reason
from hanse.model.tables import TableView
from hanse.model.views import JobView, Phase, Why
from hanse.sdk.blocking import Client, Job
from hanse.sdk.client import AsyncClient
from hanse.sdk.failures import HanseWarning, JobFailed, WaitTimeout
from hanse.sdk.jobs import AsyncJob, Event

__all__ = [
    "Applied",
    "AsyncClient",
    "AsyncJob",
    "Client",
    "Event",
    "HanseError",
    "HanseWarning",
    "Job",
    "JobFailed",
    "JobView",
    "Phase",
    "Problem",
    "Reason",
    "Step",
    "TableView",
    "WaitTimeout",
    "Why",
]

# Tracebacks show these, and people copy what they see into their imports.
for _raised in (HanseError, HanseWarning, JobFailed, WaitTimeout):
    _raised.__module__ = "hanse"
