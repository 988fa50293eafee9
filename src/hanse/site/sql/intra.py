"""SCQL's `/intra/` routes in the broker's own terms. Each gives the fields of its answer besides the status."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from hanse.apps.sql.query import GROUP_THRESHOLD, Grant, Level, SqlColumn, SqlTable, SqlView, Unsupported
from hanse.dialects.kuscia import protojson
from hanse.dialects.scql import messages as m
from hanse.dialects.scql.codes import Code
from hanse.model.calls import Caller
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import check_loose_name
from hanse.model.people import Role
from hanse.site.sql import shares
from hanse.site.sql.queries import RESULT_SECONDS, Planned
from hanse.site.sql.records import Charter, Project, Ticket

if TYPE_CHECKING:
    from hanse.site.sql.broker import Broker

Json = dict[str, Any]

_START_SECONDS, _START_SECONDS_SUBMITTED, _LONGEST_START = 60, 3600, 86_400
_LONGEST_RESULT = 365 * 86_400
_CREATE_VIEW = re.compile(r"\s*create\s+view\s+\S+\s+as\s", re.IGNORECASE)
_UNUSED = (
    *m.Tuning.__struct_fields__[1:],
    *("reveal_group_mark", "reveal_group_count", "enable_session_logger_separation", "psi_type"),
)


@dataclass
class Visit:
    broker: "Broker"
    caller: Caller
    notes: list[str] = field(default_factory=list)  # for the status's message
    code: Code = Code.OK

    async def project(self, id: str) -> Project:
        self.notes += await self.broker.projects.refresh(id)
        return self.broker.projects.get(id)

    def record(self, action: str, subject: str, detail: str = "") -> None:
        self.broker.site.audit.record(self.caller.person, f"sql.{action}", subject, detail)


# Projects and members


async def _create_project(visit: Visit, request: m.CreateProject) -> Json:
    conf = request.conf
    charter = Charter(
        uid=secrets.token_hex(16),
        id=request.project_id or f"p{secrets.token_hex(8)}",
        creator=visit.broker.site.domain,
        created_at=datetime.now(UTC),
        name=request.name,
        description=request.description,
        group_threshold=conf.group_by_threshold or GROUP_THRESHOLD,  # as in SCQL, 0 is the default
        result_seconds=_seconds("conf.session_expire_seconds", conf.session_expire_seconds, _LONGEST_RESULT),
        conf=msgspec.json.encode(protojson.write(conf)).decode(),
    )
    visit.broker.projects.create(charter)
    visit.record("project.create", charter.id, f"group threshold {charter.group_threshold}")
    visit.notes += [*_protocol_note(charter), *_unused("conf", conf)]
    return {"project_id": charter.id}


def _conf(charter: Charter) -> m.ProjectConfig:
    """A partner wrote it, and the charter's own fields are what counts."""
    try:
        conf = protojson.read(protojson.parse(charter.conf.encode()), m.ProjectConfig, [])
    except HanseError:
        conf = m.ProjectConfig()
    return msgspec.structs.replace(conf, session_expire_seconds=charter.result_seconds)


def _protocol_note(charter: Charter) -> list[str]:
    asked = _conf(charter).spu_runtime_cfg.protocol
    if asked in (m.ProtocolKind.PROT_INVALID, m.ProtocolKind.CHEETAH):
        return []
    return [f"project {charter.id} asks for {asked.name}, and runs on CHEETAH, which needs no dealer or third party"]


def _unused(path: str, config: m.Tuning) -> list[str]:
    return [
        f"{path}.{name}: ignored, as hanse's engine has no such setting" for name in _UNUSED if getattr(config, name, 0)
    ]


def _seconds(path: str, value: int, most: int) -> int:
    if not 0 <= value <= most:
        raise invalid(f"{path} must be from 0 to {most}")
    return value


def _described(charter: Charter, members: Iterable[str], archived: bool = False) -> Json:
    return {
        "project_id": charter.id,
        "name": charter.name,
        "description": charter.description,
        "conf": protojson.write(_conf(charter)) | {"group_by_threshold": str(charter.group_threshold)},
        "creator": charter.creator,
        "members": list(members),
        "created_at": charter.created_at,
        "archived": archived,
    }


async def _refreshed(visit: Visit, ids: tuple[str, ...]) -> list[Project]:
    known = [project.charter.id for project in visit.broker.projects.all()]
    return await asyncio.gather(*(visit.project(id) for id in known if not ids or id in ids))


async def _list_projects(visit: Visit, request: m.ListProjects) -> Json:
    return {"projects": [_described(p.charter, p.members, p.archived) for p in await _refreshed(visit, request.ids)]}


async def _check_status(visit: Visit, request: m.CheckStatus) -> Json:
    for id in request.project_ids:
        visit.broker.projects.get(id)
    found = {project.charter.id: shares.clashes(project) for project in await _refreshed(visit, request.project_ids)}
    conflicts = {id: {"items": [{"message": text} for text in each.values()]} for id, each in found.items() if each}
    visit.code = Code.PROJECT_CONFLICT if conflicts else Code.INTERNAL if visit.notes else Code.OK
    return {"conflicts": conflicts}


async def _archive(visit: Visit, request: m.EndProject) -> Json:
    visit.broker.projects.archive(request.project_id)
    visit.record("project.archive", request.project_id, request.comment[:1000])
    return {}


async def _delete(visit: Visit, request: m.EndProject) -> Json:
    await visit.project(request.project_id)
    visit.broker.projects.delete(request.project_id)
    visit.record("project.delete", request.project_id, request.comment[:1000])
    return {}


async def _invite(visit: Visit, request: m.InviteMember) -> Json:
    if request.method is not m.InvitationMethod.PUSH:
        raise Unsupported("the invitation method PULL")
    await visit.broker.invitations.invite(request.project_id, request.invitee, request.postscript)
    visit.record("member.invite", request.project_id, request.invitee)
    return {"invitation_code": ""}


async def _list_invitations(visit: Visit, request: m.ListInvitations) -> Json:
    return {
        "invitations": [
            {
                "invitation_id": str(each.number),
                "project": _described(each.charter, each.members),
                "inviter": each.charter.creator,
                "invitee": each.invitee,
                "postscript": each.postscript,
                "status": each.decision,
            }
            for each in visit.broker.invitations.all()
            if request.inviter in ("", each.charter.creator)
            and (request.status is None or request.status.name == each.decision)
        ]
    }


async def _respond(visit: Visit, request: m.ProcessInvitation) -> Json:
    accepts = request.respond is m.InvitationRespond.ACCEPT
    charter = (await visit.broker.invitations.respond(request.invitation_id, accepts)).charter
    detail = f"of {charter.creator}, group threshold {charter.group_threshold} {request.respond_comment[:1000]}"
    visit.record("invitation.accept" if accepts else "invitation.decline", charter.id, detail.rstrip())
    visit.notes += _protocol_note(charter) if accepts else []
    return {}


# Tables, views and grants


async def _create_table(visit: Visit, request: m.CreateTable) -> Json:
    await visit.project(request.project_id)
    columns = tuple(SqlColumn(column.name, column.dtype) for column in request.columns)
    table = SqlTable(request.table_name, visit.broker.site.domain, request.ref_table, columns)
    visit.broker.projects.add_table(request.project_id, table)
    visit.record("table.create", f"{request.project_id}.{table.name}", f"from {table.source}")
    return {}


async def _create_view(visit: Visit, request: m.CreateView) -> Json:
    project, text = await visit.project(request.project_id), shares.check_text(request.query)
    text = text[head.end() :] if (head := _CREATE_VIEW.match(text)) else text

    def check() -> None:
        from hanse.apps.sql.planner import check_view

        check_view(shares.query_of(project, text, visit.broker.site.domain, 0))

    await asyncio.to_thread(check)
    visit.broker.projects.add_view(request.project_id, SqlView(request.view_name, text))
    visit.record("view.create", f"{request.project_id}.{request.view_name}", text[:2000])
    return {}


async def _drop(visit: Visit, request: m.DropTable | m.DropView) -> Json:
    kind, name = ("table", request.table_name) if isinstance(request, m.DropTable) else ("view", request.view_name)
    visit.broker.projects.drop(request.project_id, kind, name)
    visit.record(f"{kind}.drop", f"{request.project_id}.{name}")
    return {}


def _is_named(name: str, names: Iterable[str]) -> bool:
    return not names or name.casefold() in (each.casefold() for each in names)


def _meta(name: str, owner: str, source: str = "", columns: Iterable[SqlColumn] = (), text: str = "") -> Json:
    return {
        "table_name": name,
        "ref_table": source,
        "db_type": "csvdb" if source else "",
        "table_owner": owner,
        "columns": [{"name": column.name, "dtype": column.type} for column in columns],
        "select_string": text,
    }


async def _list_tables(visit: Visit, request: m.ListNamed) -> Json:
    found = (
        table for _, share in sorted((await visit.project(request.project_id)).shares.items()) for table in share.tables
    )
    return {"tables": [_meta(t.name, t.owner, t.source, t.columns) for t in found if _is_named(t.name, request.names)]}


async def _list_views(visit: Visit, request: m.ListNamed) -> Json:
    project = await visit.project(request.project_id)
    found = ((owner, view) for owner, share in sorted(project.shares.items()) for view in share.views)
    return {"views": [_meta(v.name, owner, text=v.text) for owner, v in found if _is_named(v.name, request.names)]}


def _grants(request: m.ChangeCcl) -> list[Grant]:
    controls = request.column_control_list
    return [Grant(c.col.table_name, c.col.column_name, c.party_code, Level(c.constraint.value)) for c in controls]


async def _grant(visit: Visit, request: m.ChangeCcl) -> Json:
    await visit.project(request.project_id)
    visit.broker.projects.grant(request.project_id, grants := _grants(request))
    visit.record(
        "grant", request.project_id, "; ".join(f"{g.table}.{g.column} {g.party} {g.level.name}" for g in grants)
    )
    return {}


async def _revoke(visit: Visit, request: m.ChangeCcl) -> Json:
    visit.broker.projects.revoke(request.project_id, grants := _grants(request))
    visit.record("revoke", request.project_id, "; ".join(f"{g.table}.{g.column} {g.party}" for g in grants))
    return {}


async def _show_grants(visit: Visit, request: m.ShowCcl) -> Json:
    project, here = await visit.project(request.project_id), visit.broker.site.domain
    wanted = set(request.dest_parties)
    return {
        "column_control_list": [
            {"col": {"column_name": g.column, "table_name": g.table}, "party_code": g.party, "constraint": g.level.name}
            for _, share in sorted(project.shares.items())
            for g in share.grants
            if _is_named(g.table, request.tables)
            and (not wanted or {g.party, "self" if g.party == here else "others"} & wanted)
        ]
    }


# Queries


async def _planned(visit: Visit, request: m.Query) -> Planned:
    config = request.job_config
    if config.time_zone.upper() not in ("", "UTC", "Z", "+00:00", "-00:00"):
        raise Unsupported(f"the time zone {config.time_zone[:40]!r}", "times are in UTC")
    planned = await visit.broker.queries.plan(request.project_id, request.query)
    notes = _protocol_note(visit.broker.projects.get(request.project_id).charter) if planned.plan.needs_spu else []
    notes += _unused("job_config", config)
    notes += [
        "debug_opts.enable_psi_detail_log: ignored, as no key is logged"
    ] * request.debug_opts.enable_psi_detail_log
    return planned._replace(notes=(*planned.notes, *notes))


async def _started(visit: Visit, request: m.Query, patience: int) -> Ticket:
    config, charter = request.job_config, visit.broker.projects.get(request.project_id).charter
    kept = _seconds("job_config.session_expire_seconds", config.session_expire_seconds, _LONGEST_RESULT)
    kept = kept or charter.result_seconds or RESULT_SECONDS
    start = _seconds("job_config.start_timeout_seconds", config.start_timeout_seconds, _LONGEST_START)
    id = request.job_id and check_loose_name("job_id", request.job_id)
    planned = await _planned(visit, request)
    return await visit.broker.queries.submit(planned, visit.caller, id, start or min(patience, kept), kept)


def _outcome(notes: Iterable[str], seconds: float = 0, columns: object = ()) -> Json:
    warnings = [{"reason": note} for note in notes]
    return {"result": {"affected_rows": "0", "warnings": warnings, "cost_time_s": seconds, "out_columns": columns}}


async def _result(visit: Visit, ticket: Ticket) -> Json:
    table = await visit.broker.queries.result(ticket, visit.caller)

    def encoded() -> msgspec.Raw:
        from hanse.dialects.scql.tensors import tensors

        return msgspec.Raw(msgspec.json.encode(tensors(table)))

    return _outcome(ticket.notes, (ticket.ended_at or 0) - ticket.accepted_at, await asyncio.to_thread(encoded))


async def _query(visit: Visit, request: m.Query) -> Json:
    queries = visit.broker.queries
    if request.dry_run:
        await queries.agree(planned := await _planned(visit, request))
        return _outcome(planned.notes)
    ticket, is_wanted = await _started(visit, request, _START_SECONDS), False
    try:
        return await _result(visit, await queries.ended(ticket))
    except HanseError as error:
        is_wanted = error.problem is Problem.TOO_LARGE  # its caller has been told where the result is
        raise
    finally:
        if not is_wanted:
            queries.abandon(ticket)


async def _submit(visit: Visit, request: m.Query) -> Json:
    if request.dry_run:
        raise invalid("dry_run is for /intra/query, not for /intra/query/submit")
    ticket = await _started(visit, request, _START_SECONDS_SUBMITTED)
    visit.notes += ticket.notes
    return {"job_id": ticket.id}


async def _fetch(visit: Visit, request: m.OfJob) -> Json:
    ticket = visit.broker.queries.find(request.job_id)
    if ticket.ended_at:
        return await _result(visit, ticket)
    summary = await visit.broker.queries.progress(ticket)
    visit.code, visit.notes = Code.NOT_READY, [f"the result is not ready: {summary}"]
    return {"job_status": {"summary": summary, "progress": None}}


async def _cancel(visit: Visit, request: m.OfJob) -> Json:
    ticket = visit.broker.queries.find(request.job_id)
    await visit.broker.queries.cancel(ticket, visit.caller)
    visit.record("cancel", ticket.job)
    return {}


async def _explain(visit: Visit, request: m.Query) -> Json:
    planned = await _planned(visit, request)
    from hanse.apps.sql.explain import explain

    text = explain(planned.plan)
    visit.notes += [text, *(note for note in planned.notes if note not in text)]
    label = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\l")
    return {"explain": {"exe_graph_dot": f'digraph G {{\n  plan [shape=box label="{label}\\l"]\n}}\n'}}


async def _engine_callback(visit: Visit, request: Any) -> Json:
    raise Unsupported("the engine's callback", "hanse's engine leaves its result at the site")


class Method(NamedTuple):
    request: type[Any]
    answer: Callable[[Visit, Any], Awaitable[Json]]
    needs: Role
    unset: Json = {}  # the answer's other fields, as they are when nothing is set


METHODS = {
    "project/create": Method(m.CreateProject, _create_project, Role.ADMIN, {"project_id": ""}),
    "project/list": Method(m.ListProjects, _list_projects, Role.VIEWER, {"projects": ()}),
    "project/archive": Method(m.EndProject, _archive, Role.ADMIN),
    "project/delete": Method(m.EndProject, _delete, Role.ADMIN),
    "status/check_and_update": Method(m.CheckStatus, _check_status, Role.VIEWER, {"conflicts": {}}),
    "member/invite": Method(m.InviteMember, _invite, Role.ADMIN, {"invitation_code": ""}),
    "invitation/list": Method(m.ListInvitations, _list_invitations, Role.VIEWER, {"invitations": ()}),
    "invitation/process": Method(m.ProcessInvitation, _respond, Role.ADMIN),
    "table/create": Method(m.CreateTable, _create_table, Role.ADMIN),
    "table/list": Method(m.ListNamed, _list_tables, Role.VIEWER, {"tables": ()}),
    "table/drop": Method(m.DropTable, _drop, Role.ADMIN),
    "view/create": Method(m.CreateView, _create_view, Role.SUBMITTER),
    "view/list": Method(m.ListNamed, _list_views, Role.VIEWER, {"views": ()}),
    "view/drop": Method(m.DropView, _drop, Role.SUBMITTER),
    "ccl/grant": Method(m.ChangeCcl, _grant, Role.ADMIN),
    "ccl/revoke": Method(m.ChangeCcl, _revoke, Role.ADMIN),
    "ccl/show": Method(m.ShowCcl, _show_grants, Role.VIEWER, {"column_control_list": ()}),
    "query": Method(m.Query, _query, Role.SUBMITTER, {"result": None}),
    "query/submit": Method(m.Query, _submit, Role.SUBMITTER, {"job_id": ""}),
    "query/fetch": Method(m.OfJob, _fetch, Role.SUBMITTER, {"result": None, "job_status": None}),
    "query/cancel": Method(m.OfJob, _cancel, Role.SUBMITTER),
    "query/explain": Method(m.Query, _explain, Role.SUBMITTER, {"explain": None}),
    "cb/engine": Method(m.OfJob, _engine_callback, Role.ADMIN),
}
