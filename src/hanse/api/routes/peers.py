"""The routes by which hubs become peers, and cease to be."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_json, read_query, service_of
from hanse.api.routes.membership import Lifetime
from hanse.model.peers import AcceptPeer, InvitePeer, ListPeers, RemovePeer


class Acceptance(Struct, frozen=True, forbid_unknown_fields=True):
    invitation: str


async def _list(request: Request) -> Response:
    read_query(request, NoQuery)
    return json_response(await service_of(request).call(ListPeers()))


async def _invite(request: Request) -> Response:
    read_query(request, NoQuery)
    call = InvitePeer(request.path_params["name"], (await read_json(request, Lifetime)).expires_in)
    return json_response(await service_of(request).call(call), 201, {"Cache-Control": "no-store"})


async def _accept(request: Request) -> Response:
    read_query(request, NoQuery)
    call = AcceptPeer((await read_json(request, Acceptance)).invitation)
    return json_response(await service_of(request).call(call), 201)


async def _remove(request: Request) -> Response:
    read_query(request, NoQuery)
    await service_of(request).call(RemovePeer(request.path_params["name"]))
    return Response(status_code=204)


SITE_ROUTES = [Route(f"{PREFIX}/peers", _list, methods=["GET"])]
HUB_ROUTES = [
    *SITE_ROUTES,
    Route(f"{PREFIX}/peers", _accept, methods=["POST"]),
    Route(f"{PREFIX}/peers/{{name}}/invite", _invite, methods=["POST"]),
    Route(f"{PREFIX}/peers/{{name}}", _remove, methods=["DELETE"]),
]
