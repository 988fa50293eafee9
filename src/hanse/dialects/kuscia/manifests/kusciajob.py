"""The KusciaJob manifest."""

from msgspec.structs import replace

from hanse.dialects.fields import INT32, Fields
from hanse.dialects.kinds import Json, Manifest, present
from hanse.dialects.kubernetes.containers import read_resources
from hanse.dialects.kuscia.contract import KUSCIA_CONTRACT
from hanse.dialects.kuscia.manifests.names import NAMESPACE
from hanse.dialects.kuscia.secretflow import app_for, declare_tables
from hanse.dialects.kuscia.status import note, status_detail
from hanse.model import limits
from hanse.model.apps import AppRef
from hanse.model.calls import JobDetail
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.names import DEFAULT
from hanse.model.resources import Resources

BANDWIDTH = "kuscia.io/bandwidth"
DEFAULT_START_TIMEOUT = 300

_PROTOCOL_LABEL = "kuscia.secretflow/interconn-protocol-type"
_NO_BANDWIDTH = "hanse reserves no bandwidth; bandwidthLimits limits it"


def translate(manifest: Manifest) -> JobSpec:
    if manifest.namespace not in (NAMESPACE, DEFAULT):
        manifest.metadata.note("namespace", "ignored: all Kuscia jobs share one namespace")
    if manifest.labels.get(_PROTOCOL_LABEL, "kuscia") != "kuscia":
        raise manifest.metadata.section("labels").error(_PROTOCOL_LABEL, "BFIA interconnection is not supported")
    spec = manifest.spec
    spec.require("initiator", "tasks")
    spec.text("flowID")  # only says where the job came from
    sections = spec.sections("tasks")
    if len(sections) > limits.TASKS:
        raise spec.error("tasks", f"has {len(sections)} tasks; the limit is {limits.TASKS}")
    tasks = tuple(_task(section) for section in sections)
    _check_dependencies(tasks, sections)
    return JobSpec(
        name=manifest.name,
        initiator=spec.text("initiator"),
        tasks=tasks,
        max_parallelism=spec.integer("maxParallelism", 1, least=1, most=limits.TASKS),
        fail_fast=spec.choice("scheduleMode", ("Strict", "BestEffort"), "Strict") == "Strict",
        labels=manifest.labels,
    )


def show(document: Json, job: JobDetail) -> None:
    status = status_detail(job)
    document["metadata"]["namespace"] = NAMESPACE
    for shown, task in zip(document["spec"]["tasks"], status.tasks, strict=True):
        shown["taskID"] = task.task_id
    document["status"] = present(
        phase=status.state,
        reason=job.view.reason and job.view.reason.code.value,
        message=status.err_msg or note(job.view),
        approveStatus={each.domain_id: each.state for each in status.approve_status_list},
        stageStatus={each.domain_id: each.state for each in status.stage_status_list},
        taskStatus={task.task_id: task.state for task in status.tasks},
        startTime=status.start_time,
        completionTime=status.end_time,
    )


def without_bandwidth(resources: Resources, owner: Fields) -> Resources:
    """No node declares any, so a job that asked for it would wait for ever."""
    if BANDWIDTH in resources:
        amounts = owner.section("resources")
        amounts.section("limits" if amounts.section("limits").has(BANDWIDTH) else "requests").note(
            BANDWIDTH, f"ignored: {_NO_BANDWIDTH}"
        )
    return {name: amount for name, amount in resources.items() if name != BANDWIDTH}


def _task(fields: Fields) -> Task:
    fields.require("alias", "appImage", "parties")
    app = app_for(fields.text("appImage"), fields.text("taskInputConfig"))
    parties = fields.sections("parties")
    domains = {party.text("domainID") for party in parties}
    task = Task(
        name=fields.text("alias"),
        parties=tuple(_party(party, app, domains) for party in parties),
        public_id=fields.text("taskID"),
        after=tuple(dict.fromkeys(fields.texts("dependencies"))),
        config=fields.text("taskInputConfig"),
        contracts=(KUSCIA_CONTRACT,),
        priority=fields.integer("priority", 0, least=-INT32 - 1),
        tolerable=fields.flag("tolerable"),
    )
    task = replace(task, start_timeout=_start_timeout(fields.section("scheduleConfig"), task))
    with fields.about("taskInputConfig"):
        return declare_tables(task)


def _party(fields: Fields, app: AppRef, domains: set[str]) -> Party:
    fields.require("domainID")
    bandwidth: dict[str, int] = {}
    for limit in fields.sections("bandwidthLimits"):
        limit.require("destinationID", "limitKBps")
        destination = limit.text("destinationID")
        rate = min(limit.integer("limitKBps", 1, least=1, most=2**64 - 1), 2**63 - 1)
        if destination == fields.text("domainID") or destination not in domains:
            limit.note("destinationID", f'ignored: "{destination[:63]}" is not another party of this task')
        else:
            bandwidth[destination] = min(rate, bandwidth.get(destination, rate))
    resources = without_bandwidth(read_resources(fields), fields)
    return Party(fields.text("domainID"), fields.text("role"), app, resources=resources, bandwidth=bandwidth)


def _start_timeout(config: Fields, task: Task) -> float | None:
    if config.integer("minReservedMembers", len(task.parties), least=1) < len(task.parties):
        config.note("minReservedMembers", "ignored: a task starts, and succeeds, at all its parties or at none")
    if config.integer("resourceReservedSeconds"):
        config.note("resourceReservedSeconds", "ignored: room is taken at all parties at once, so none is held idle")
    if config.integer("retryIntervalSeconds"):
        config.note("retryIntervalSeconds", "ignored: a waiting task starts as soon as there is room")
    return (config.integer("lifecycleSeconds") or DEFAULT_START_TIMEOUT) if config.given else None


def _check_dependencies(tasks: tuple[Task, ...], sections: list[Fields]) -> None:
    """Only the commonest mistake. The graph itself is checked as any job's is."""
    aliases = {task.name for task in tasks}
    alias_of = {task.public_id: task.name for task in tasks if task.public_id and task.public_id not in aliases}
    for task, fields in zip(tasks, sections, strict=True):
        for name in task.after:
            if name in alias_of:
                raise fields.error("dependencies", f'"{name}" is a task id; use its alias, "{alias_of[name]}"')
