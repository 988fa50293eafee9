"""KusciaAPI's methods for jobs."""

import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from hanse.dialects.kinds import Json, present
from hanse.dialects.kuscia.manifests.kusciajob import BANDWIDTH, DEFAULT_START_TIMEOUT
from hanse.dialects.kuscia.messages import jobs as messages
from hanse.dialects.kuscia.messages.jobs import ApproveResult, JobId, JobStatuses, WatchJobEvent
from hanse.dialects.kuscia.methods.as_manifest import translate_request
from hanse.dialects.kuscia.methods.method import Method, require, require_each
from hanse.dialects.kuscia.methods.watch import watch
from hanse.dialects.kuscia.protojson import as_refusal
from hanse.dialects.kuscia.status import job_status, note, status_detail
from hanse.model.calls import ActOnJob, GetJob, Service, Verb
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.views import FINAL, Phase

_CUSTOM_FIELD = "kuscia.job.custom-fields/"  # Kuscia keeps them as labels
_NOTE_FIELD = "hanse/note"  # no caller's own field can have a slash
_DEFAULT_INTERVAL = 30
_RENAMES = {
    "metadata.name": "job_id",
    f"metadata.labels.{_CUSTOM_FIELD}": "custom_fields.",
    f"limits.{BANDWIDTH}": "bandwidth",
    "resources.limits": "resources",
    "limitKBps": "limit_kbps",
    "lifecycleSeconds": "task_timeout_seconds",
    "retryIntervalSeconds": "resource_reallocation_interval_seconds",
}
# The phases in which a command has nothing left to do, and so succeeds.
_ALREADY = {Verb.STOP: FINAL, Verb.CANCEL: frozenset({Phase.CANCELLED})}


async def create(service: Service, request: messages.CreateJobRequest, warnings: list[str]) -> JobId:
    metadata = {"name": request.job_id, "labels": {_CUSTOM_FIELD + k: v for k, v in request.custom_fields.items()}}
    spec = {
        "initiator": request.initiator,
        "scheduleMode": "BestEffort",
        "maxParallelism": max(request.max_parallelism, 1),
        "tasks": [_task_manifest(task) for task in request.tasks],
    }
    applied = await service.call(translate_request("KusciaJob", metadata, spec, _RENAMES, warnings))
    warnings.extend(applied.warnings)
    return JobId(request.job_id)


async def query(service: Service, request: messages.JobRequest, warnings: list[str]) -> messages.Job:
    require("job_id", request.job_id)
    job = await service.call(GetJob(request.job_id))
    spec, ids = job.spec, {task.name: task.id for task in job.view.tasks}
    fields = {k.removeprefix(_CUSTOM_FIELD): v for k, v in spec.labels.items() if k.startswith(_CUSTOM_FIELD)}
    written = _tasks_as_written(spec)
    return messages.Job(
        job_id=spec.full_name,
        initiator=spec.initiator,
        max_parallelism=spec.max_parallelism or len(spec.tasks),
        tasks=tuple(_task_config(task, ids[task.name], written.get(task.name, {})) for task in spec.tasks),
        status=status_detail(job),
        custom_fields=fields | present(**{_NOTE_FIELD: note(job.view)}),
    )


async def query_statuses(
    service: Service, request: messages.BatchQueryJobStatusRequest, warnings: list[str]
) -> JobStatuses:
    require_each("job_ids", request.job_ids)
    found = {job_id: job_status(await service.call(GetJob(job_id))) for job_id in dict.fromkeys(request.job_ids)}
    return JobStatuses(tuple(found[job_id] for job_id in request.job_ids))


async def act(verb: Verb, service: Service, request: messages.JobRequest, warnings: list[str]) -> JobId:
    require("job_id", request.job_id)
    reason = request.reason if isinstance(request, messages.JobStageRequest) else ""
    try:
        await service.call(ActOnJob(request.job_id, verb, reason))
    except HanseError as error:
        if error.problem is not Problem.CONFLICT or verb not in _ALREADY:
            raise
        if (await service.call(GetJob(request.job_id))).view.phase not in _ALREADY[verb]:
            raise
    return JobId(request.job_id)


async def approve(service: Service, request: messages.ApproveJobRequest, warnings: list[str]) -> JobId:
    asked = messages.JobStageRequest(job_id=request.job_id, reason=request.reason)
    match request.result:
        case ApproveResult.APPROVE_RESULT_ACCEPT:
            return await act(Verb.APPROVE, service, asked, warnings)
        case ApproveResult.APPROVE_RESULT_REJECT:
            return await act(Verb.REJECT, service, asked, warnings)
        case ApproveResult.APPROVE_RESULT_UNKNOWN:
            raise invalid("result: must be APPROVE_RESULT_ACCEPT (1) or APPROVE_RESULT_REJECT (2)")


def _watch(service: Service, request: messages.WatchJobRequest, warnings: list[str]) -> AsyncIterator[WatchJobEvent]:
    if warnings:  # its events have no status to carry them
        raise invalid(as_refusal(warnings[0]))
    return watch(service, request)


def _command(verb: Verb, failed: int, wrong_state: int = 0) -> Method[Any]:
    request = messages.JobRequest if verb is Verb.DELETE else messages.JobStageRequest
    codes = {Problem.CONFLICT: wrong_state or failed}
    return Method(f"JobService/{verb.title()}Job", request, JobId, partial(act, verb), failed, codes)


METHODS: dict[str, Method[Any]] = {
    "job/create": Method("JobService/CreateJob", messages.CreateJobRequest, JobId, create, 11201),
    "job/query": Method("JobService/QueryJob", messages.JobRequest, messages.Job, query, 11202),
    "job/status/batchQuery": Method(
        "JobService/BatchQueryJobStatus", messages.BatchQueryJobStatusRequest, JobStatuses, query_statuses, 11203
    ),
    "job/delete": _command(Verb.DELETE, 11204),
    "job/stop": _command(Verb.STOP, 11205),
    "job/approve": Method("JobService/ApproveJob", messages.ApproveJobRequest, JobId, approve, 11206),
    "job/suspend": _command(Verb.SUSPEND, 11207, 11210),
    "job/restart": _command(Verb.RESTART, 11208, 11211),
    "job/cancel": _command(Verb.CANCEL, 11209),
    "job/watch": Method(
        "JobService/WatchJob", messages.WatchJobRequest, WatchJobEvent, _watch, 11202, streams=True, bare=True
    ),
}


# From a request to a manifest


def _task_manifest(task: messages.Task) -> Json:
    manifest = present(
        alias=task.alias,
        taskID=task.task_id,
        appImage=task.app_image,
        parties=[_party_manifest(party) for party in task.parties],
        dependencies=task.dependencies,
        taskInputConfig=task.task_input_config,
        priority=task.priority,
        tolerable=task.tolerable,
    )
    if config := task.schedule_config:
        manifest["scheduleConfig"] = present(
            lifecycleSeconds=max(config.task_timeout_seconds, 0),
            resourceReservedSeconds=max(config.resource_reserved_seconds, 0),
            retryIntervalSeconds=max(config.resource_reallocation_interval_seconds, 0),
        )
    return manifest


def _party_manifest(party: messages.Party) -> Json:
    asked = party.resources or messages.JobResource()
    amounts = present(cpu=asked.cpu, memory=asked.memory, **{BANDWIDTH: asked.bandwidth})
    return present(
        domainID=party.domain_id,
        role=party.role,
        resources=present(limits=amounts),
        bandwidthLimits=[
            {"destinationID": b.destination_id, "limitKBps": b.limit_kbps} for b in party.bandwidth_limits
        ],
    )


# From a job to an answer


def _tasks_as_written(spec: JobSpec) -> dict[str, Json]:
    """By alias. They hold what the spec has no place for. Jobs of other dialects have none."""
    if not spec.origin or spec.origin.kind != "KusciaJob":
        return {}
    return {task["alias"]: task for task in json.loads(spec.origin.document)["spec"]["tasks"]}


def _task_config(task: Task, task_id: str, written: Json) -> messages.TaskConfig:
    app, config = task.parties[0].app, written.get("scheduleConfig")
    parties = written.get("parties") or [{}] * len(task.parties)
    return messages.TaskConfig(
        app_image=app.name if app else "",
        parties=tuple(_party_config(*pair) for pair in zip(task.parties, parties, strict=True)),
        alias=task.name,
        task_id=task_id,
        dependencies=task.after,
        task_input_config=task.config,
        priority=task.priority,
        schedule_config=None if config is None else _schedule_config(config),
    )


def _schedule_config(written: Json) -> messages.ScheduleConfig:
    return messages.ScheduleConfig(
        int(written.get("lifecycleSeconds") or DEFAULT_START_TIMEOUT),
        int(written.get("resourceReservedSeconds") or _DEFAULT_INTERVAL),
        int(written.get("retryIntervalSeconds") or _DEFAULT_INTERVAL),
    )


def _party_config(party: Party, written: Json) -> messages.Party:
    resources = written.get("resources") or {}
    amounts = (resources.get("limits") or {}) | (resources.get("requests") or {})
    asked = messages.JobResource(*(str(amounts.get(name) or "") for name in ("cpu", "memory", BANDWIDTH)))
    limits = written.get("bandwidthLimits") or ()
    return messages.Party(
        party.domain,
        party.role,
        asked if amounts else None,
        tuple(messages.BandwidthLimit(limit["destinationID"], int(limit["limitKBps"])) for limit in limits),
    )
