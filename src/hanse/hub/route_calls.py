"""The operator's calls about routes. Sites keep the records, and follow the operator only if they trust the hub."""

from collections.abc import Collection

from hanse.hub.links import Links
from hanse.model.calls import Caller, CheckRoute, ListRoutes, PutRoute
from hanse.model.errors import HanseError, Problem
from hanse.model.routes import DomainRoute


async def pass_on(
    call: PutRoute | ListRoutes | CheckRoute, caller: Caller, links: Links, domains: Collection[str]
) -> object:
    match call:
        case PutRoute():
            # One end may be a peer's domain, which keeps its own record.
            ends = [end for end in dict.fromkeys((call.route.source, call.route.destination)) if end in domains]
            for site in [links.site(end) for end in ends or [call.route.source]]:
                await site.call(call)
            return None
        case CheckRoute():
            return await links.site(call.source or caller.domain or "").call(call)
        case ListRoutes():
            found: dict[tuple[str, str], DomainRoute] = {}
            for domain in [caller.domain] if caller.domain else sorted(links.sites):
                try:
                    routes = await links.site(domain).call(call)
                except HanseError as error:
                    if caller.domain or error.problem is not Problem.FORBIDDEN:
                        raise
                    continue
                for route in routes:
                    if route.source == domain or (route.source, route.destination) not in found:
                        found[route.source, route.destination] = route
            return tuple(route for _, route in sorted(found.items()))
