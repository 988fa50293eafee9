"""KusciaAPI's messages for jobs."""

from enum import IntEnum

from hanse.dialects.kuscia.messages.base import Message, Request
from hanse.net.protobuf import Int32, Int64, UInt64


class JobResource(Message, frozen=True):
    cpu: str = ""
    memory: str = ""
    bandwidth: str = ""


class BandwidthLimit(Message, frozen=True):
    destination_id: str = ""
    limit_kbps: UInt64 = 0


class Party(Message, frozen=True):
    domain_id: str = ""
    role: str = ""
    resources: JobResource | None = None
    bandwidth_limits: tuple[BandwidthLimit, ...] = ()


class ScheduleConfig(Message, frozen=True):
    task_timeout_seconds: Int32 = 0
    resource_reserved_seconds: Int32 = 0
    resource_reallocation_interval_seconds: Int32 = 0


class TaskConfig(Message, frozen=True):
    app_image: str = ""
    parties: tuple[Party, ...] = ()
    alias: str = ""
    task_id: str = ""
    dependencies: tuple[str, ...] = ()
    task_input_config: str = ""
    priority: Int32 = 0
    schedule_config: ScheduleConfig | None = None


class Task(TaskConfig, frozen=True):
    tolerable: bool = False


class CreateJobRequest(Request, frozen=True):
    job_id: str = ""
    initiator: str = ""
    max_parallelism: Int32 = 0
    tasks: tuple[Task, ...] = ()
    custom_fields: dict[str, str] = {}


class JobRequest(Request, frozen=True):
    job_id: str = ""


class JobStageRequest(JobRequest, frozen=True):
    reason: str = ""


class ApproveResult(IntEnum):
    APPROVE_RESULT_UNKNOWN = 0
    APPROVE_RESULT_ACCEPT = 1
    APPROVE_RESULT_REJECT = 2


class ApproveJobRequest(Message, frozen=True):
    job_id: str = ""
    result: ApproveResult = ApproveResult.APPROVE_RESULT_UNKNOWN
    reason: str = ""


class BatchQueryJobStatusRequest(Request, frozen=True):
    job_ids: tuple[str, ...] = ()


class WatchJobRequest(Request, frozen=True):
    timeout_seconds: Int64 = 0


class JobId(Message, frozen=True):
    job_id: str = ""


class JobPartyEndpoint(Message, frozen=True):
    port_name: str = ""
    scope: str = ""
    endpoint: str = ""


class PartyStatus(Message, frozen=True):
    domain_id: str = ""
    state: str = ""
    err_msg: str = ""
    endpoints: tuple[JobPartyEndpoint, ...] = ()


class TaskStatus(Message, frozen=True):
    task_id: str = ""
    state: str = ""
    err_msg: str = ""
    create_time: str = ""
    start_time: str = ""
    end_time: str = ""
    parties: tuple[PartyStatus, ...] = ()
    alias: str = ""
    progress: float = 0


class DomainState(Message, frozen=True):
    domain_id: str = ""
    state: str = ""


class JobStatusDetail(Message, frozen=True):
    state: str = ""
    err_msg: str = ""
    create_time: str = ""
    start_time: str = ""
    end_time: str = ""
    tasks: tuple[TaskStatus, ...] = ()
    stage_status_list: tuple[DomainState, ...] = ()
    approve_status_list: tuple[DomainState, ...] = ()


class Job(Message, frozen=True):
    job_id: str = ""
    initiator: str = ""
    max_parallelism: Int32 = 0
    tasks: tuple[TaskConfig, ...] = ()
    status: JobStatusDetail | None = None
    custom_fields: dict[str, str] = {}


class JobStatus(Message, frozen=True):
    job_id: str = ""
    status: JobStatusDetail | None = None


class JobStatuses(Message, frozen=True):
    jobs: tuple[JobStatus, ...] = ()


class EventType(IntEnum):
    ADDED = 0
    MODIFIED = 1
    DELETED = 2
    ERROR = 3
    HEARTBEAT = 4


class WatchJobEvent(Message, frozen=True):
    type: EventType = EventType.ADDED
    object: JobStatus | None = None
