"""KusciaAPI's methods for routes. Whatever a route asks for, its traffic is TLS 1.3 between the two domains' keys."""

import asyncio
import json
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from hanse.dialects.kuscia import protojson
from hanse.dialects.kuscia.messages import routes as messages
from hanse.dialects.kuscia.messages.routes import CreateRouteRequest, Route, RouteKey, RouteStatus, RouteStatuses
from hanse.dialects.kuscia.methods.method import Coded, Method, require
from hanse.model.calls import CheckRoute, ListDomains, ListRoutes, PutRoute, Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.people import Role
from hanse.model.reasons import one_line
from hanse.model.record import Origin
from hanse.model.routes import DomainRoute

_REQUEST = "CreateDomainRouteRequest"  # the kind of a route's origin
_CHECK_SECONDS = 30


async def create(service: Service, request: CreateRouteRequest, warnings: list[str]) -> messages.RouteName:
    route = record(request, warnings)
    if RouteKey(route.source, route.destination) in await open_routes(service):
        raise HanseError(Problem.EXISTS, f"there is a route from {route.source} to {route.destination} already")
    await put(service, route)
    return messages.RouteName(route.name)


async def put(service: Service, route: DomainRoute) -> None:
    if service.caller.operator:  # a site may keep a route to a partner that has yet to join
        known = {domain.name for domain in await service.call(ListDomains())}
        if missing := [end for end in (route.source, route.destination) if end not in known]:
            raise Coded(11305, Problem.NOT_FOUND, f'there is no domain "{missing[0]}"')
    await service.call(PutRoute(route))


def record(request: CreateRouteRequest, warnings: list[str]) -> DomainRoute:
    for name in ("source", "destination", "authentication_type"):
        require(name, getattr(request, name))
    if request.authentication_type not in ("Token", "MTLS", "None"):
        raise invalid("authentication_type: must be Token, MTLS or None")
    if request.transit:
        if request.transit.transit_method not in ("THIRD-DOMAIN", "REVERSE-TUNNEL"):
            raise invalid("transit.transit_method: must be THIRD-DOMAIN or REVERSE-TUNNEL")
        warnings.append("transit: the hub relays this route, and sees only ciphertext")
    if request.body_encryption and request.body_encryption.algorithm not in ("", "AES"):
        raise invalid("body_encryption.algorithm: only AES can be honoured, since a route is TLS 1.3 from end to end")
    keys = request.token_config or messages.TokenConfig()
    if keys.source_public_key or keys.destination_public_key:
        warnings.append("token_config: its keys are ignored: each domain proves itself with its root key")
    if keys.rolling_update_period:
        warnings.append("token_config.rolling_update_period: ignored: every connection has keys of its own")
    if request.mtls_config and request.mtls_config != messages.MTLSConfig():
        warnings.append("mtls_config: ignored and not kept: each domain proves itself with its root key")
    kept = json.dumps(protojson.write_populated(replace(request, header=None, mtls_config=None)))
    gateway = "" if request.transit else _gateway(request.endpoint)
    relayed = request.transit is not None
    return DomainRoute(request.source, request.destination, gateway, relayed, origin=Origin(_REQUEST, "v1alpha1", kept))


def _gateway(endpoint: messages.RouteEndpoint | None) -> str:
    """Without a host, the one that the destination announces."""
    if not endpoint or not endpoint.host:
        return ""
    if "/" in endpoint.host or endpoint.host.count(":") == 1:
        raise invalid("endpoint.host: must be a name or an address alone; its port, TLS and path go in endpoint.ports")
    require("endpoint.ports", endpoint.ports)
    for position, each in enumerate(endpoint.ports):
        if not 0 < each.port < 2**16:
            raise invalid(f"endpoint.ports[{position}].port: must be from 1 to 65535")
        if each.protocol.upper() not in ("", "HTTP", "HTTPS", "GRPC", "GRPCS"):
            raise invalid(f"endpoint.ports[{position}].protocol: must be HTTP, HTTPS, GRPC or GRPCS")
    port = min(endpoint.ports, key=lambda each: each.protocol.upper().startswith("GRPC"))
    scheme = "https" if port.isTLS or port.protocol.upper().endswith("S") else "http"
    host = f"[{endpoint.host.strip('[]')}]" if ":" in endpoint.host else endpoint.host
    return f"{scheme}://{host}:{port.port}/{port.path_prefix.strip('/')}".removesuffix("/")


async def delete(service: Service, request: messages.DeleteRouteRequest, warnings: list[str]) -> None:
    """Domains need no route to reach each other, so a deleted one is kept as closed."""
    route = _between(await open_routes(service), RouteKey(request.source, request.destination))
    await service.call(PutRoute(DomainRoute(route.source, route.destination, closed=True)))


async def query(service: Service, request: messages.QueryRouteRequest, warnings: list[str]) -> Route:
    return await describe(service, _between(await open_routes(service), RouteKey(request.source, request.destination)))


async def query_statuses(
    service: Service, request: messages.BatchQueryRouteRequest, warnings: list[str]
) -> RouteStatuses:
    require("route_keys", request.route_keys)
    known = await open_routes(service)
    routes = {key: _between(known, key) for key in request.route_keys}
    statuses = await asyncio.gather(*(_status(service, route) for route in routes.values()))
    pairs = zip(routes.values(), statuses, strict=True)
    return RouteStatuses(tuple(messages.NamedRouteStatus(r.name, r.destination, r.source, s) for r, s in pairs))


_CODES = {Problem.NOT_FOUND: 11404, Problem.EXISTS: 11405}
METHODS: dict[str, Method[Any]] = {
    "route/create": Method(
        "DomainRouteService/CreateDomainRoute", CreateRouteRequest, messages.RouteName, create, 11400, _CODES
    ),
    "route/query": Method(
        "DomainRouteService/QueryDomainRoute", messages.QueryRouteRequest, Route, query, 11401, _CODES
    ),
    "route/status/batchQuery": Method(
        "DomainRouteService/BatchQueryDomainRouteStatus",
        messages.BatchQueryRouteRequest,
        RouteStatuses,
        query_statuses,
        11402,
        _CODES,
    ),
    "route/delete": Method(
        "DomainRouteService/DeleteDomainRoute", messages.DeleteRouteRequest, None, delete, 11403, _CODES
    ),
}


async def open_routes(service: Service) -> dict[RouteKey, DomainRoute]:
    return {RouteKey(r.source, r.destination): r for r in await service.call(ListRoutes()) if not r.closed}


def _between(known: dict[RouteKey, DomainRoute], key: RouteKey) -> DomainRoute:
    require("source", key.source)
    require("destination", key.destination)
    if key not in known:
        raise HanseError(Problem.NOT_FOUND, f"there is no route from {key.source} to {key.destination}")
    return known[key]


async def describe(service: Service, route: DomainRoute) -> Route:
    if route.origin and route.origin.kind == _REQUEST:
        written = protojson.read(json.loads(route.origin.document), Route, [])
    else:
        transit = messages.Transit("REVERSE-TUNNEL") if route.relayed else None
        written = Route("", "MTLS", route.destination, _endpoint(route.gateway), route.source, transit=transit)
    return replace(written, name=route.name, status=await _status(service, route))


def _endpoint(gateway: str) -> messages.RouteEndpoint | None:
    url = urlsplit(gateway)
    if not url.hostname:
        return None
    tls = url.scheme in ("https", "wss")
    port = messages.EndpointPort("http", url.port or (443 if tls else 80), "HTTP", tls, url.path)
    return messages.RouteEndpoint(url.hostname, (port,))


async def _status(service: Service, route: DomainRoute) -> RouteStatus:
    """By trying it. The destination's site can only try the way back."""
    caller = service.caller
    if not caller.role.covers(Role.SUBMITTER):
        return RouteStatus("Unknown", f"trying a route needs the role {Role.SUBMITTER}")
    backwards = not caller.operator and caller.domain == route.destination
    call = CheckRoute(route.source) if backwards else CheckRoute(route.destination, source=route.source)
    try:
        async with asyncio.timeout(_CHECK_SECONDS):
            check = await service.call(call)
    except TimeoutError:
        return RouteStatus("Failed", f"{call.name} did not answer within {_CHECK_SECONDS} s")
    except HanseError as error:
        return RouteStatus("Failed", one_line(error.message))
    return RouteStatus("Succeeded", check.detour and one_line(f"relayed by the hub: {check.detour}"))
