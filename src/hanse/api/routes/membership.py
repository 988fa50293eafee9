"""The routes that invite, revoke and remove domains and agents."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_json, read_query, service_of
from hanse.model.calls import Call
from hanse.model.membership import (
    INVITATION_SECONDS,
    Invitation,
    InviteAgent,
    InviteDomain,
    RemoveDomain,
    RevokeAgent,
    RevokeDomain,
)


class Lifetime(Struct, frozen=True, forbid_unknown_fields=True):
    expires_in: float = INVITATION_SECONDS


class NewDomain(Lifetime, frozen=True, kw_only=True):
    name: str


async def _invite(request: Request, call: Call[Invitation]) -> Response:
    read_query(request, NoQuery)
    return json_response(await service_of(request).call(call), 201, {"Cache-Control": "no-store"})


async def _end(request: Request, call: Call[None]) -> Response:
    read_query(request, NoQuery)
    await service_of(request).call(call)
    return Response(status_code=204)


async def _create_domain(request: Request) -> Response:
    asked = await read_json(request, NewDomain)
    return await _invite(request, InviteDomain(asked.name, lifetime=asked.expires_in))


async def _invite_domain(request: Request) -> Response:
    terms = await read_json(request, Lifetime)
    return await _invite(request, InviteDomain(request.path_params["name"], new=False, lifetime=terms.expires_in))


async def _revoke_domain(request: Request) -> Response:
    return await _end(request, RevokeDomain(request.path_params["name"]))


async def _remove_domain(request: Request) -> Response:
    return await _end(request, RemoveDomain(request.path_params["name"]))


async def _invite_agent(request: Request) -> Response:
    terms = await read_json(request, Lifetime)
    return await _invite(request, InviteAgent(request.path_params["name"], terms.expires_in))


async def _revoke_agent(request: Request) -> Response:
    return await _end(request, RevokeAgent(request.path_params["name"]))


HUB_ROUTES = [
    Route(f"{PREFIX}/domains", _create_domain, methods=["POST"]),
    Route(f"{PREFIX}/domains/{{name}}/invite", _invite_domain, methods=["POST"]),
    Route(f"{PREFIX}/domains/{{name}}/revoke", _revoke_domain, methods=["POST"]),
    Route(f"{PREFIX}/domains/{{name}}", _remove_domain, methods=["DELETE"]),
]
SITE_ROUTES = [
    Route(f"{PREFIX}/nodes/{{name}}/invite", _invite_agent, methods=["POST"]),
    Route(f"{PREFIX}/nodes/{{name}}/revoke", _revoke_agent, methods=["POST"]),
]
