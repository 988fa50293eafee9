"""The status of a Volcano Job or JobFlow."""

from collections.abc import Sequence

from hanse.dialects.kinds import Json, present, timestamp
from hanse.dialects.kubernetes.conditions import cause, last_change
from hanse.dialects.volcano.policies import EVENTS
from hanse.model.calls import JobDetail
from hanse.model.jobs import Trigger
from hanse.model.reasons import Code, Reason
from hanse.model.views import FINAL, JobView, Phase, TaskView

_ENDINGS = {"AbortJob": "Aborted", "TerminateJob": "Terminated"}


def show_job(document: Json, detail: JobDetail) -> None:
    view, task = detail.view, detail.view.tasks[0]
    phase = _phase(view.phase, view.reason, view.retries)
    if phase == "Failed":
        phase = _ending(document["spec"], view) or phase
    counts = {
        party.role: present(
            Pending=0 if view.phase in FINAL else max(0, spec.indexes - party.active - party.succeeded - failed),
            Running=party.active,
            Succeeded=party.succeeded,
            Failed=failed,
        )
        for party, spec in zip(task.parties, detail.spec.tasks[0].parties, strict=True)
        for failed in [sum(replica.phase is Phase.FAILED for replica in party.replicas)]
    }
    code, message = cause(view)
    at = timestamp(last_change(view))
    document["status"] = present(
        state=present(phase=phase, reason=code, message=message, lastTransitionTime=at),
        conditions=[{"status": phase, "lastTransitionTime": at}],
        minAvailable=sum(party.minimum or 0 for party in detail.spec.tasks[0].parties),
        **{
            name.lower(): sum(count.get(name, 0) for count in counts.values())
            for name in ("Pending", "Running", "Succeeded", "Failed")
        },
        retryCount=view.retries,
        runningDuration=view.started_at and go_duration(view.running_seconds),
        taskStatusCount={role: {"phase": count} for role, count in counts.items()},
    )


def show_flow(document: Json, detail: JobDetail) -> None:
    view = detail.view
    match view.phase:
        case Phase.AWAITING_APPROVAL | Phase.QUEUED | Phase.STARTING | Phase.SUSPENDED:
            phase = "Running" if view.started_at and view.phase is not Phase.SUSPENDED else "Pending"
        case Phase.RUNNING:
            phase = "Running"
        case Phase.SUCCEEDED:
            phase = "Succeed"
        case Phase.FAILED | Phase.CANCELLED | Phase.REJECTED:
            phase = "Failed"
    # Volcano makes a step's job only once its targets have completed.
    begun = [task for task in view.tasks if task.ready_at or task.started_at]
    jobs = [_step(f"{detail.spec.name}-{task.name}", task) for task in begun]
    code, message = cause(view)
    document["status"] = present(
        state=present(phase=phase, reason=code, message=message),
        jobStatusList=jobs,
        pendingJobs=_named(jobs, "Pending", "Restarting", "Aborted"),
        runningJobs=_named(jobs, "Running"),
        completedJobs=_named(jobs, "Completed"),
        failedJobs=_named(jobs, "Failed"),
        terminatedJobs=_named(jobs, "Terminated"),
    )


def go_duration(seconds: float) -> str:
    """As Go prints it, to the millisecond."""
    hours, rest = divmod(round(seconds * 1000), 3_600_000)
    minutes, rest = divmod(rest, 60_000)
    if not hours and not minutes and 0 < rest < 1000:
        return f"{rest}ms"
    return (f"{hours}h" if hours else "") + (f"{minutes}m" if hours or minutes else "") + f"{rest / 1000:g}s"


def _step(name: str, task: TaskView) -> Json:
    return present(
        name=name,
        state=_phase(task.phase, task.reason, task.retries),
        startTimestamp=timestamp(task.started_at),
        endTimestamp=timestamp(task.finished_at),
        restartCount=task.retries,
    )


def _named(jobs: Sequence[Json], *states: str) -> list[str]:
    return [job["name"] for job in jobs if job["state"] in states]


def _phase(phase: Phase, reason: Reason | None, retries: int) -> str:
    code = reason.code if reason else None
    match phase:
        case Phase.AWAITING_APPROVAL | Phase.QUEUED | Phase.STARTING:
            return "Restarting" if retries and code is Code.BACK_OFF else "Pending"
        case Phase.RUNNING:
            return "Running"
        case Phase.SUSPENDED:
            return "Aborted"  # what `vcctl job suspend` gives
        case Phase.SUCCEEDED:
            return "Completed"
        case Phase.FAILED:
            return "Terminated" if code is Code.STOPPED else "Failed"
        case Phase.CANCELLED | Phase.REJECTED:
            return "Terminated"


def _ending(spec: Json, view: JobView) -> str | None:
    """AbortJob and TerminateJob both fail a job, so the document's own policies say which of them it was."""
    code = view.reason.code if view.reason else None
    exits = [
        (replica.finished_at or view.created_at, party.role, replica.exit_status)
        for party in view.tasks[0].parties
        for replica in party.replicas
        if replica.phase is Phase.FAILED
    ]
    role, status = None, None
    if code is Code.DEADLINE:
        return None
    if code is Code.START_TIMEOUT:
        events = {"PodPending"}
    elif code in (Code.NODE_LOST, Code.REPLICA_LOST, Code.PREEMPTED, Code.DRAINED, Code.EVICTED, Code.LINK_BROKEN):
        events = {name for name, triggers in EVENTS.items() if Trigger.EVICTED in triggers}
    elif exits:
        _, role, status = min(exits, key=lambda each: each[0])
        events = {"*", "PodFailed", *(["TaskFailed"] if view.retries else [])}
    else:
        events = {"*", "PodEvicted", "TaskCompleted"} if code is Code.POLICY else set()
    owners = [task for n, task in enumerate(spec["tasks"]) if role in (None, task.get("name") or f"default{n}")]
    for policy in (policy for owner in (*owners, spec) for policy in owner.get("policies") or ()):
        if events.intersection([policy.get("event"), *(policy.get("events") or ())]) or (
            status and policy.get("exitCode") == status
        ):
            return _ENDINGS.get(policy["action"])
    return None
