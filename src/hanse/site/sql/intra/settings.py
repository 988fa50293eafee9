"""SCQL's settings of a project or a query: their bounds, and notes on those that hanse does not follow."""

import msgspec

from hanse.dialects.kuscia import protojson
from hanse.dialects.scql import messages as m
from hanse.model.errors import HanseError, invalid
from hanse.site.sql.records import Charter

LONGEST_RESULT = 365 * 86_400
_UNUSED = (
    *m.Tuning.__struct_fields__[1:],
    *("reveal_group_mark", "reveal_group_count", "enable_session_logger_separation", "psi_type"),
)


def project_conf(charter: Charter) -> m.ProjectConfig:
    """A partner wrote it, and the charter's own fields are what counts."""
    try:
        conf = protojson.read(protojson.parse(charter.conf.encode()), m.ProjectConfig, [])
    except HanseError:
        conf = m.ProjectConfig()
    return msgspec.structs.replace(conf, session_expire_seconds=charter.result_seconds)


def protocol_notes(charter: Charter) -> list[str]:
    asked = project_conf(charter).spu_runtime_cfg.protocol
    if asked in (m.ProtocolKind.PROT_INVALID, m.ProtocolKind.CHEETAH):
        return []
    return [f"project {charter.id} asks for {asked.name}, and runs on CHEETAH, which needs no dealer or third party"]


def ignored(path: str, config: m.Tuning) -> list[str]:
    return [
        f"{path}.{name}: ignored, as hanse's engine has no such setting" for name in _UNUSED if getattr(config, name, 0)
    ]


def check_seconds(path: str, value: int, most: int) -> int:
    if not 0 <= value <= most:
        raise invalid(f"{path} must be from 0 to {most}")
    return value
