"""Answering the calls about a site's partners and routes."""

from contextlib import suppress
from typing import Any

from hanse.model import calls
from hanse.model.audit import HUB
from hanse.model.calls import Call, SiteAddress
from hanse.model.errors import HanseError, forbidden, invalid
from hanse.net.keys import fingerprint
from hanse.site.audit.log import Audit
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
HUB_CALLS = (calls.FindSite, calls.OpenRelay, calls.CheckRoute, calls.ListRoutes, calls.PutRoute)
_MOST_CHECKED = 32 * 2**20


class PartnerCalls:
    def __init__(self, own: SiteAddress, partners: Partners, exchange: Exchange, hub: Hub, audit: Audit) -> None:
        self._own = own
        self._partners = partners
        self._exchange = exchange
        self._hub = hub
        self._audit = audit

    async def answer_hub(self, call: Call[Any], trusted: bool) -> object:
        """One of HUB_CALLS. Those about routes are its operator's, and need a policy that trusts the hub."""
        if isinstance(call, calls.FindSite):
            return self._own
        if isinstance(call, calls.OpenRelay):
            return await self._exchange.pick_up(call)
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
                return await self._exchange.check(call.name, call.size)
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
