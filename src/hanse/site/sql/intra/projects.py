"""The routes for projects and their members."""

import asyncio
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from hanse.apps.sql.query import GROUP_THRESHOLD, Unsupported
from hanse.dialects.kuscia import protojson
from hanse.dialects.scql import messages as m
from hanse.dialects.scql.codes import Code
from hanse.site.sql import shares
from hanse.site.sql.intra.settings import LONGEST_RESULT, check_seconds, ignored, project_conf, protocol_notes
from hanse.site.sql.intra.visit import Json, Visit
from hanse.site.sql.records import Charter, Project


async def create_project(visit: Visit, request: m.CreateProject) -> Json:
    conf = request.conf
    charter = Charter(
        uid=secrets.token_hex(16),
        id=request.project_id or f"p{secrets.token_hex(8)}",
        creator=visit.broker.site.domain,
        created_at=datetime.now(UTC),
        name=request.name,
        description=request.description,
        group_threshold=conf.group_by_threshold or GROUP_THRESHOLD,  # as in SCQL, 0 is the default
        result_seconds=check_seconds("conf.session_expire_seconds", conf.session_expire_seconds, LONGEST_RESULT),
        conf=msgspec.json.encode(protojson.write(conf)).decode(),
    )
    visit.broker.projects.create(charter)
    visit.record("project.create", charter.id, f"group threshold {charter.group_threshold}")
    visit.notes += [*protocol_notes(charter), *ignored("conf", conf)]
    return {"project_id": charter.id}


def _described(charter: Charter, members: Iterable[str], archived: bool = False) -> Json:
    return {
        "project_id": charter.id,
        "name": charter.name,
        "description": charter.description,
        "conf": protojson.write(project_conf(charter)) | {"group_by_threshold": str(charter.group_threshold)},
        "creator": charter.creator,
        "members": list(members),
        "created_at": charter.created_at,
        "archived": archived,
    }


async def _refreshed(visit: Visit, ids: tuple[str, ...]) -> list[Project]:
    known = [project.charter.id for project in visit.broker.projects.all()]
    return await asyncio.gather(*(visit.project(id) for id in known if not ids or id in ids))


async def list_projects(visit: Visit, request: m.ListProjects) -> Json:
    return {"projects": [_described(p.charter, p.members, p.archived) for p in await _refreshed(visit, request.ids)]}


async def check_status(visit: Visit, request: m.CheckStatus) -> Json:
    for id in request.project_ids:
        visit.broker.projects.get(id)
    found = {project.charter.id: shares.clashes(project) for project in await _refreshed(visit, request.project_ids)}
    conflicts = {id: {"items": [{"message": text} for text in each.values()]} for id, each in found.items() if each}
    visit.code = Code.PROJECT_CONFLICT if conflicts else Code.INTERNAL if visit.notes else Code.OK
    return {"conflicts": conflicts}


async def archive(visit: Visit, request: m.EndProject) -> Json:
    visit.broker.projects.archive(request.project_id)
    visit.record("project.archive", request.project_id, request.comment[:1000])
    return {}


async def delete(visit: Visit, request: m.EndProject) -> Json:
    await visit.project(request.project_id)
    visit.broker.projects.delete(request.project_id)
    visit.record("project.delete", request.project_id, request.comment[:1000])
    return {}


async def invite(visit: Visit, request: m.InviteMember) -> Json:
    if request.method is not m.InvitationMethod.PUSH:
        raise Unsupported("the invitation method PULL")
    await visit.broker.invitations.invite(request.project_id, request.invitee, request.postscript)
    visit.record("member.invite", request.project_id, request.invitee)
    return {"invitation_code": ""}


async def list_invitations(visit: Visit, request: m.ListInvitations) -> Json:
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


async def respond(visit: Visit, request: m.ProcessInvitation) -> Json:
    accepts = request.respond is m.InvitationRespond.ACCEPT
    charter = (await visit.broker.invitations.respond(request.invitation_id, accepts)).charter
    detail = f"of {charter.creator}, group threshold {charter.group_threshold} {request.respond_comment[:1000]}"
    visit.record("invitation.accept" if accepts else "invitation.decline", charter.id, detail.rstrip())
    visit.notes += protocol_notes(charter) if accepts else []
    return {}
