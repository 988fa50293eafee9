"""A job's phase as Flyte's."""

from typing import Literal

from hanse.model.reasons import Code
from hanse.model.views import Phase, Why

FlytePhase = Literal["QUEUED", "INITIALIZING", "RUNNING", "SUCCEEDED", "FAILED", "RETRYABLE_FAILED", "ABORTED"]

# Not the task's fault, so Flyte may spend one of its retries.
_ACCIDENTS = frozenset({Code.NODE_LOST, Code.REPLICA_LOST, Code.LINK_BROKEN, Code.PEER_UNREACHABLE, Code.DISK_FULL})


def phase_of(why: Why) -> FlytePhase:
    match why.phase:
        case Phase.AWAITING_APPROVAL | Phase.QUEUED | Phase.SUSPENDED:
            return "QUEUED"
        case Phase.STARTING:
            return "INITIALIZING"
        case Phase.RUNNING:
            return "RUNNING"
        case Phase.SUCCEEDED:
            return "SUCCEEDED"
        case Phase.FAILED:
            return "RETRYABLE_FAILED" if why.reason and why.reason.code in _ACCIDENTS else "FAILED"
        case Phase.REJECTED:
            return "FAILED"
        case Phase.CANCELLED:
            return "ABORTED"
