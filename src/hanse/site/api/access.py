"""The site's routes for tokens, grants, its policy and its audit log."""

import asyncio
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, InNamespace, NoQuery, job_name, json_response, read_json, read_query
from hanse.model.audit import Entry
from hanse.model.consents import GetTerms
from hanse.model.grants import DeleteGrant, Grant, ListGrants, PutGrant
from hanse.model.people import Me, Role
from hanse.site.audit import Audit
from hanse.site.people.session import guarded, session_of
from hanse.site.people.tokens import Tokens
from hanse.site.policy.file import PolicyFile


class NewToken(Struct, frozen=True, forbid_unknown_fields=True):
    role: Role
    seconds: Annotated[float, Meta(gt=0, le=100 * 365 * 86_400)] | None = None  # until it expires
    replace: bool = False


class _Replacing(NoQuery, frozen=True):
    replace: bool = False


class _Authored(NoQuery, frozen=True):
    author: str = ""


class _Search(NoQuery, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    before: Annotated[int, Meta(ge=0)] | None = None
    who: str = ""
    action: str = ""  # "job.approve", or "job" for all of its verbs
    subject: str = ""
    refused: bool = False

    def finds(self, entry: Entry) -> bool:
        return (
            self.who in ("", entry.who)
            and self.action in ("", entry.action, entry.action.partition(".")[0])
            and self.subject in ("", entry.subject)
            and (entry.refused or not self.refused)
        )


class _Noted(NoQuery, frozen=True):
    head: str = ""


def access_routes(people: Tokens, audit: Audit, policy: PolicyFile) -> list[Route]:
    @guarded(Role.ADMIN, "token.list", audited=False)
    async def list_tokens(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response({"tokens": people.all()})

    @guarded(Role.ADMIN, "token.create", audited=False)
    async def create_token(request: Request) -> Response:
        read_query(request, NoQuery)
        new = await read_json(request, NewToken)
        issued = people.issue(request.path_params["name"], new.role, new.seconds, new.replace)
        until = f", until {issued.expires_at:%F %T} UTC" if issued.expires_at else ""
        session_of(request).record("token.create", issued.name, f"role {issued.role}{until}")
        return json_response(issued, 201, {"Cache-Control": "no-store"})

    @guarded(Role.ADMIN, "token.revoke")
    async def revoke_token(request: Request) -> Response:
        read_query(request, NoQuery)
        people.revoke(request.path_params["name"])
        return Response(status_code=204)

    @guarded(Role.ADMIN, "policy.show", audited=False)
    async def show_policy(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response({"policy": msgspec.structs.asdict(policy.current), "fault": policy.fault or None})

    @guarded(Role.ADMIN, "audit.read", audited=False)
    async def read_audit(request: Request) -> Response:
        search = read_query(request, _Search)
        return json_response(await asyncio.to_thread(audit.page, search.limit, search.before, search.finds))

    @guarded(Role.ADMIN, "audit.verify", audited=False)
    async def verify_audit(request: Request) -> Response:
        return json_response(await asyncio.to_thread(audit.verify, read_query(request, _Noted).head))

    return [
        Route(f"{PREFIX}/me", _me),
        Route(f"{PREFIX}/jobs/{{name}}/terms", _terms),
        Route(f"{PREFIX}/tokens", list_tokens),
        Route(f"{PREFIX}/tokens/{{name}}", create_token, methods=["PUT"]),
        Route(f"{PREFIX}/tokens/{{name}}", revoke_token, methods=["DELETE"]),
        Route(f"{PREFIX}/grants", _list_grants),
        Route(f"{PREFIX}/grants", _put_grant, methods=["POST"]),
        Route(f"{PREFIX}/grants/{{name}}", _delete_grant, methods=["DELETE"]),
        Route(f"{PREFIX}/policy", show_policy),
        Route(f"{PREFIX}/audit", read_audit),
        Route(f"{PREFIX}/audit/verify", verify_audit),
    ]


async def _me(request: Request) -> Response:
    read_query(request, NoQuery)
    caller = session_of(request).caller
    return json_response(Me(caller.domain or "", caller.person, caller.role))


async def _terms(request: Request) -> Response:
    read_query(request, InNamespace)
    return json_response(await session_of(request).call(GetTerms(job_name(request))))


async def _list_grants(request: Request) -> Response:
    return json_response({"grants": await session_of(request).call(ListGrants(read_query(request, _Authored).author))})


async def _put_grant(request: Request) -> Response:
    call = PutGrant(await read_json(request, Grant), read_query(request, _Replacing).replace)
    return json_response(await session_of(request).call(call), 201)


async def _delete_grant(request: Request) -> Response:
    read_query(request, NoQuery)
    await session_of(request).call(DeleteGrant(request.path_params["name"]))
    return Response(status_code=204)
