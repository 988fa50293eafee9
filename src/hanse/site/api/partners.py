"""The routes for a site's partners, and for the ways to them."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_json, read_query, service_of
from hanse.model import calls
from hanse.model.errors import HanseError, Problem
from hanse.model.routes import DomainRoute


class Confirmation(Struct, frozen=True, forbid_unknown_fields=True):
    fingerprint: str


class CheckSize(Struct, frozen=True, forbid_unknown_fields=True):
    size: int = 0


class RouteSetting(Struct, frozen=True, forbid_unknown_fields=True):
    gateway: str = ""
    relayed: bool = False
    closed: bool = False


class RouteView(Struct):
    name: str
    source: str
    destination: str
    gateway: str
    relayed: bool
    closed: bool


async def _list_partners(request: Request) -> Response:
    read_query(request, NoQuery)
    return json_response(await service_of(request).call(calls.ListPartners()))


async def _get_partner(request: Request) -> Response:
    read_query(request, NoQuery)
    name = request.path_params["name"]
    for view in (await service_of(request).call(calls.ListPartners())).partners:
        if view.name == name:
            return json_response(view)
    raise HanseError(Problem.NOT_FOUND, f"this site has not met a partner {name[:63]!r}")


async def _confirm(request: Request) -> Response:
    read_query(request, NoQuery)
    call = calls.ConfirmPartner(request.path_params["name"], (await read_json(request, Confirmation)).fingerprint)
    return json_response(await service_of(request).call(call))


async def _remove(request: Request) -> Response:
    read_query(request, NoQuery)
    await service_of(request).call(calls.RemovePartner(request.path_params["name"]))
    return Response(status_code=204)


async def _check(request: Request) -> Response:
    read_query(request, NoQuery)
    call = calls.CheckRoute(request.path_params["name"], (await read_json(request, CheckSize)).size)
    return json_response(await service_of(request).call(call))


def _shown(route: DomainRoute) -> RouteView:
    return RouteView(route.name, route.source, route.destination, route.gateway, route.relayed, route.closed)


async def _list_routes(request: Request) -> Response:
    read_query(request, NoQuery)
    return json_response({"routes": list(map(_shown, await service_of(request).call(calls.ListRoutes())))})


async def _put_route(request: Request) -> Response:
    read_query(request, NoQuery)
    given, ends = await read_json(request, RouteSetting), request.path_params
    route = DomainRoute(ends["source"], ends["destination"], given.gateway, given.relayed, given.closed)
    await service_of(request).call(calls.PutRoute(route))
    return json_response(_shown(route))


ROUTES = [
    Route(f"{PREFIX}/partners", _list_partners),
    Route(f"{PREFIX}/partners/{{name}}", _get_partner),
    Route(f"{PREFIX}/partners/{{name}}", _confirm, methods=["PUT"]),
    Route(f"{PREFIX}/partners/{{name}}", _remove, methods=["DELETE"]),
    Route(f"{PREFIX}/partners/{{name}}/check", _check, methods=["POST"]),
    Route(f"{PREFIX}/routes", _list_routes),
    Route(f"{PREFIX}/routes/{{source}}/{{destination}}", _put_route, methods=["PUT"]),
]
