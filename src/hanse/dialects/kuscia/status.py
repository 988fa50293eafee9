"""The state of a job or a service in Kuscia's words."""

import re
from collections.abc import Iterator
from datetime import datetime

from hanse.dialects import kinds
from hanse.dialects.kuscia.endpoints import endpoint_name, served_ports
from hanse.dialects.kuscia.messages import jobs as messages
from hanse.model.calls import JobDetail
from hanse.model.jobs import Party, Task
from hanse.model.reasons import Code, Reason
from hanse.model.services import Availability
from hanse.model.views import Approval, JobView, PartyView, Phase, TaskView

_LONGEST_MESSAGE = 499
# Of a domain's roles in one task, the one whose state comes first speaks for the domain.
_TELLING_STATES = ("Failed", "Running", "Pending", "Succeeded")


def job_state(phase: Phase, midway: bool) -> str:
    """Between two tasks or two attempts a job of Kuscia's stays Running, and only the task is Pending."""
    match phase:
        case Phase.QUEUED | Phase.STARTING:
            return "Running" if midway else "Pending"
        case Phase.REJECTED:
            return "ApprovalReject"
        case (
            Phase.AWAITING_APPROVAL | Phase.RUNNING | Phase.SUSPENDED | Phase.SUCCEEDED | Phase.FAILED | Phase.CANCELLED
        ):
            return phase.value


def task_state(phase: Phase, had_turn: bool) -> str:
    """Kuscia's tasks and parties have four states. One whose turn never came stays Pending."""
    match phase:
        case Phase.AWAITING_APPROVAL | Phase.QUEUED | Phase.STARTING | Phase.SUSPENDED | Phase.REJECTED:
            return "Pending"
        case Phase.CANCELLED:
            return "Failed" if had_turn else "Pending"
        case Phase.RUNNING | Phase.SUCCEEDED | Phase.FAILED:
            return phase.value


def approval_state(approval: Approval) -> str | None:
    """Kuscia lists only the domains that have answered."""
    match approval:
        case Approval.APPROVED:
            return "JobAccepted"
        case Approval.REJECTED:
            return "JobRejected"
        case Approval.PENDING | Approval.UNDELIVERED:
            return None


def serving_state(state: Availability) -> str:
    match state:
        case Availability.PROGRESSING:
            return "Progressing"
        case Availability.PARTIAL:
            return "PartialAvailable"
        case Availability.AVAILABLE:
            return "Available"
        case Availability.FAILED:
            return "Failed"


def sentence(reason: Reason | None) -> str:
    """The reason as an `err_msg`, which always names the party. Clients take any text there for trouble."""
    if reason is None or reason.code is Code.NOTE:
        return ""
    named = not reason.party or re.search(rf"(?<![\w.-]){re.escape(reason.party)}(?![\w-])", reason.message)
    return (reason.message if named else f"{reason.party}: {reason.message}")[:_LONGEST_MESSAGE]


def note(view: JobView) -> str:
    """What its apps said when they succeeded, such as which engine ran."""
    if len({each.message for each in view.notes}) == 1:
        return view.notes[0].message
    return " | ".join(dict.fromkeys(f"{each.party}: {each.message}" for each in view.notes))


def timestamp(moment: datetime | None) -> str:
    return kinds.timestamp(moment) or ""


def job_status(job: JobDetail) -> messages.JobStatus:
    return messages.JobStatus(job.spec.full_name, status_detail(job))


def status_detail(job: JobDetail) -> messages.JobStatusDetail:
    view = job.view
    tasks = {task.name: task for task in job.spec.tasks}
    delivered = [domain for domain, approval in view.approvals.items() if approval is not Approval.UNDELIVERED]
    answers = {domain: approval_state(approval) for domain, approval in view.approvals.items()}
    midway = view.started_at is not None or any(task.phase in (Phase.SUCCEEDED, Phase.FAILED) for task in view.tasks)
    return messages.JobStatusDetail(
        state=job_state(view.phase, midway),
        err_msg=sentence(view.reason),
        create_time=timestamp(view.created_at),
        start_time=timestamp(view.started_at),
        end_time=timestamp(view.finished_at),
        tasks=tuple(_task_status(task, tasks[task.name]) for task in view.tasks),
        stage_status_list=tuple(messages.DomainState(domain, _stage(view)) for domain in delivered),
        approve_status_list=tuple(messages.DomainState(domain, state) for domain, state in answers.items() if state),
    )


def _stage(view: JobView) -> str:
    """The last command that took effect."""
    match view.phase:
        case Phase.CANCELLED:
            stage = "Cancel"
        case Phase.SUSPENDED:
            stage = "Suspend"
        case Phase.FAILED if view.reason and view.reason.code is Code.STOPPED:
            stage = "Stop"
        case (
            Phase.AWAITING_APPROVAL
            | Phase.QUEUED
            | Phase.STARTING
            | Phase.RUNNING
            | Phase.SUCCEEDED
            | Phase.FAILED
            | Phase.REJECTED
        ):
            stage = "Restart" if view.earlier_runs else "Create"
    return f"Job{stage}StageSucceeded"


def _task_status(view: TaskView, task: Task) -> messages.TaskStatus:
    return messages.TaskStatus(
        task_id=view.id,
        alias=view.name,
        state=task_state(view.phase, view.ready_at is not None),
        err_msg=sentence(view.reason),
        create_time=timestamp(view.ready_at),
        start_time=timestamp(view.started_at),
        end_time=timestamp(view.finished_at),
        progress=view.progress,
        parties=tuple(_party_status(domain, view, task) for domain in task.domains),
    )


def _party_status(domain: str, view: TaskView, task: Task) -> messages.PartyStatus:
    roles = [(seen, party) for seen, party in zip(view.parties, task.parties, strict=True) if party.domain == domain]

    def state(party: PartyView) -> str:
        return task_state(party.phase, view.ready_at is not None)

    def telling(party: PartyView) -> tuple[int, bool]:
        return _TELLING_STATES.index(state(party)), party.reason is None or party.reason.code is Code.PEER_FAILED

    speaker = min((seen for seen, _ in roles), key=telling)
    return messages.PartyStatus(
        domain_id=domain,
        state=state(speaker),
        err_msg=sentence(speaker.reason),
        endpoints=tuple(endpoint for seen, party in roles for endpoint in _endpoints(view.id, seen, party)),
    )


def _endpoints(task_id: str, view: PartyView, party: Party) -> Iterator[messages.JobPartyEndpoint]:
    for replica in view.replicas:
        for port in served_ports(party):
            name = endpoint_name(task_id, party, replica.index, port, replica.ports.get(port.name, 0))
            yield messages.JobPartyEndpoint(port.name, port.scope.value, name)
