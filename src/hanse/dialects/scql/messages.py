"""The requests of the `/intra/` routes. They are read by protobuf's rules for JSON."""

from enum import IntEnum

from hanse.dialects.kuscia.messages.base import Message, Request
from hanse.net.protobuf import Int32, Int64, UInt64

Constraint = IntEnum(
    "Constraint",
    "UNKNOWN PLAINTEXT ENCRYPTED_ONLY PLAINTEXT_AFTER_JOIN PLAINTEXT_AFTER_GROUP_BY PLAINTEXT_AFTER_COMPARE "
    "PLAINTEXT_AFTER_AGGREGATE PLAINTEXT_AS_JOIN_PAYLOAD REVEAL_RANK",
    start=0,
)
ProtocolKind = IntEnum("ProtocolKind", "PROT_INVALID REF2K SEMI2K ABY3 CHEETAH SECURENN", start=0)
FieldType = IntEnum("FieldType", "FT_INVALID FM32 FM64 FM128", start=0)
PsiType = IntEnum("PsiType", "AUTO ECDH OPRF RR22", start=0)
InvitationStatus = IntEnum("InvitationStatus", "UNDECIDED ACCEPTED DECLINED INVALID", start=0)
InvitationRespond = IntEnum("InvitationRespond", "ACCEPT DECLINE", start=0)
InvitationMethod = IntEnum("InvitationMethod", "PUSH PULL", start=0)


class RuntimeConfig(Message, frozen=True):
    protocol: ProtocolKind = ProtocolKind.PROT_INVALID
    field: FieldType = FieldType.FT_INVALID


class Tuning(Message, frozen=True):
    session_expire_seconds: Int64 = 0
    psi_curve_type: Int32 = 0
    http_max_payload_size: Int64 = 0
    link_recv_timeout_sec: Int64 = 0
    link_throttle_window_size: Int64 = 0
    link_chunked_send_parallel_size: Int64 = 0


class ProjectConfig(Tuning, frozen=True):
    spu_runtime_cfg: RuntimeConfig = RuntimeConfig()
    group_by_threshold: UInt64 | None = None
    reveal_group_mark: bool = False
    reveal_group_count: bool = False


class JobConfig(Tuning, frozen=True):
    time_zone: str = ""
    enable_session_logger_separation: bool = False
    psi_type: PsiType = PsiType.AUTO
    start_timeout_seconds: Int64 = 0  # hanse's own


class DebugOptions(Message, frozen=True):
    enable_psi_detail_log: bool = False


class InProject(Request, frozen=True):
    project_id: str = ""


class Query(InProject, frozen=True):
    query: str = ""
    debug_opts: DebugOptions = DebugOptions()
    dry_run: bool = False
    job_config: JobConfig = JobConfig()
    job_id: str = ""


class OfJob(Request, frozen=True):
    job_id: str = ""


class CreateProject(InProject, frozen=True):
    name: str = ""
    description: str = ""
    conf: ProjectConfig = ProjectConfig()


class ListProjects(Request, frozen=True):
    ids: tuple[str, ...] = ()


class EndProject(InProject, frozen=True):
    comment: str = ""


class CheckStatus(Request, frozen=True):
    project_ids: tuple[str, ...] = ()


class InviteMember(InProject, frozen=True):
    invitee: str = ""
    postscript: str = ""
    method: InvitationMethod = InvitationMethod.PUSH


class ListInvitations(Request, frozen=True):
    status: InvitationStatus | None = None
    inviter: str = ""


class ProcessInvitation(Request, frozen=True):
    invitation_id: UInt64 = 0
    respond: InvitationRespond = InvitationRespond.ACCEPT
    respond_comment: str = ""


class ColumnDesc(Message, frozen=True):
    name: str = ""
    dtype: str = ""


class DropTable(InProject, frozen=True):
    table_name: str = ""


class CreateTable(DropTable, frozen=True):
    ref_table: str = ""
    db_type: str = ""  # the site's catalogue knows where a table is
    columns: tuple[ColumnDesc, ...] = ()


class DropView(InProject, frozen=True):
    view_name: str = ""


class CreateView(DropView, frozen=True):
    query: str = ""


class ListNamed(InProject, frozen=True):
    names: tuple[str, ...] = ()


class ColumnDef(Message, frozen=True):
    column_name: str = ""
    table_name: str = ""


class ColumnControl(Message, frozen=True):
    col: ColumnDef = ColumnDef()
    party_code: str = ""
    constraint: Constraint = Constraint.UNKNOWN


class ChangeCcl(InProject, frozen=True):
    column_control_list: tuple[ColumnControl, ...] = ()


class ShowCcl(InProject, frozen=True):
    tables: tuple[str, ...] = ()
    dest_parties: tuple[str, ...] = ()
