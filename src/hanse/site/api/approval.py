"""The routes that show a job's terms and the policy, and those for grants."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, InNamespace, NoQuery, job_name, json_response, read_json, read_query
from hanse.model.approvals import GetTerms
from hanse.model.grants import DeleteGrant, Grant, ListGrants, PutGrant
from hanse.model.people import Role
from hanse.site.people.session import guarded, session_of
from hanse.site.policy.file import PolicyFile


class ReplaceQuery(NoQuery, frozen=True):
    replace: bool = False


class GrantsQuery(NoQuery, frozen=True):
    author: str = ""


def approval_routes(policy: PolicyFile) -> list[Route]:
    @guarded(Role.ADMIN, "policy.show", audited=False)
    async def show_policy(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response({"policy": msgspec.structs.asdict(policy.current), "fault": policy.fault or None})

    return [
        Route(f"{PREFIX}/policy", show_policy),
        Route(f"{PREFIX}/jobs/{{name}}/terms", _terms),
        Route(f"{PREFIX}/grants", _list_grants),
        Route(f"{PREFIX}/grants", _put_grant, methods=["POST"]),
        Route(f"{PREFIX}/grants/{{name}}", _delete_grant, methods=["DELETE"]),
    ]


async def _terms(request: Request) -> Response:
    read_query(request, InNamespace)
    return json_response(await session_of(request).call(GetTerms(job_name(request))))


async def _list_grants(request: Request) -> Response:
    return json_response(
        {"grants": await session_of(request).call(ListGrants(read_query(request, GrantsQuery).author))}
    )


async def _put_grant(request: Request) -> Response:
    call = PutGrant(await read_json(request, Grant), read_query(request, ReplaceQuery).replace)
    return json_response(await session_of(request).call(call), 201)


async def _delete_grant(request: Request) -> Response:
    read_query(request, NoQuery)
    await session_of(request).call(DeleteGrant(request.path_params["name"]))
    return Response(status_code=204)
