"""A site's partners and routes as a whole: the calls about them, and their part of the native API."""

from contextlib import suppress
from typing import Any

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_json, read_query, service_of
from hanse.model import calls
from hanse.model.audit import HUB
from hanse.model.calls import Call, SiteAddress
from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.model.routes import DomainRoute, PartnerView
from hanse.net.keys import Identity, fingerprint
from hanse.site.audit import Audit
from hanse.site.partners.exchange import Exchange
from hanse.site.partners.pins import Partners
from hanse.site.uplink import Hub

CALLS = (
    calls.ListPartners,
    calls.ConfirmPartner,
    calls.RemovePartner,
    calls.CheckRoute,
    calls.ListRoutes,
    calls.PutRoute,
)
_OPERATOR_CALLS = (calls.CheckRoute, calls.ListRoutes, calls.PutRoute)
HUB_CALLS = (calls.FindSite, calls.OpenRelay, *_OPERATOR_CALLS)
_MOST_CHECKED = 32 * 2**20


class PartnerCalls:
    def __init__(self, own: SiteAddress, identity: Identity, partners: Partners, hub: Hub, audit: Audit) -> None:
        self._audit = audit
        self.exchange = Exchange(identity, partners, hub)
        self.routes: list[BaseRoute] = [*self.exchange.routes, *_ROUTES]
        self._own = own
        self._partners = partners
        self._hub = hub

    async def answer_hub(self, call: Call[Any], trusted: bool) -> object:
        """One of HUB_CALLS."""
        if not isinstance(call, _OPERATOR_CALLS):
            return await self.exchange.pick_up(call) if isinstance(call, calls.OpenRelay) else self._own
        refusal = "" if trusted else f"the policy of {self._partners.domain} lets only its own people manage its routes"
        if isinstance(call, calls.PutRoute):
            self._audit.record(HUB, "route.put", call.name, refusal, refused=not trusted)
        if refusal:
            raise forbidden(refusal)
        return await self.answer(call)

    async def answer(self, call: Call[Any]) -> object:
        """One of CALLS, from the domain's own people."""
        partners = self._partners
        match call:
            case calls.ConfirmPartner():
                partners.confirm(call.name, call.fingerprint, await self._look_up(partners.check_name(call.name)))
                return partners.view(call.name)
            case calls.RemovePartner():
                partners.remove(call.name)
                return None
            case calls.CheckRoute():
                if not 0 <= call.size <= _MOST_CHECKED:
                    raise invalid(f"a check sends from 0 to {_MOST_CHECKED} bytes")
                return await self.exchange.check(call.name, call.size)
            case calls.ListRoutes():
                return partners.routes()
            case calls.PutRoute():
                partners.put_route(call.route)
                return None
            case _:
                return calls.PartnerList(fingerprint(self._own.root), self._own.gateway, partners.views())

    async def _look_up(self, domain: str) -> SiteAddress | None:
        with suppress(HanseError):
            return await self._hub.call(calls.FindSite(domain))
        return None


class _Confirmation(Struct, frozen=True, forbid_unknown_fields=True):
    fingerprint: str


class _Check(Struct, frozen=True, forbid_unknown_fields=True):
    size: int = 0


class _Setting(Struct, frozen=True, forbid_unknown_fields=True):
    gateway: str = ""
    relayed: bool = False
    closed: bool = False


async def _list_partners(request: Request) -> Response:
    read_query(request, NoQuery)
    return json_response(await service_of(request).call(calls.ListPartners()))


async def _partner(request: Request) -> Response:
    read_query(request, NoQuery)
    name, service = request.path_params["name"], service_of(request)
    if request.method == "DELETE":
        await service.call(calls.RemovePartner(name))
        return Response(status_code=204)
    view: PartnerView | None
    if request.method == "PUT":
        view = await service.call(calls.ConfirmPartner(name, (await read_json(request, _Confirmation)).fingerprint))
    else:
        view = next((p for p in (await service.call(calls.ListPartners())).partners if p.name == name), None)
    if view is None:
        raise HanseError(Problem.NOT_FOUND, f"this site has not met a partner {name[:63]!r}")
    return json_response(view)


async def _check(request: Request) -> Response:
    read_query(request, NoQuery)
    call = calls.CheckRoute(request.path_params["name"], (await read_json(request, _Check)).size)
    return json_response(await service_of(request).call(call))


def _shown(route: DomainRoute) -> dict[str, object]:
    return {name: getattr(route, name) for name in ("name", "source", "destination", *_Setting.__struct_fields__)}


async def _list_routes(request: Request) -> Response:
    read_query(request, NoQuery)
    return json_response({"routes": list(map(_shown, await service_of(request).call(calls.ListRoutes())))})


async def _put_route(request: Request) -> Response:
    read_query(request, NoQuery)
    given, ends = await read_json(request, _Setting), request.path_params
    route = DomainRoute(ends["source"], ends["destination"], given.gateway, given.relayed, given.closed)
    await service_of(request).call(calls.PutRoute(route))
    return json_response(_shown(route))


_ROUTES = [
    Route(f"{PREFIX}/partners", _list_partners),
    Route(f"{PREFIX}/partners/{{name}}", _partner, methods=["GET", "PUT", "DELETE"]),
    Route(f"{PREFIX}/partners/{{name}}/check", _check, methods=["POST"]),
    Route(f"{PREFIX}/routes", _list_routes),
    Route(f"{PREFIX}/routes/{{source}}/{{destination}}", _put_route, methods=["PUT"]),
]
