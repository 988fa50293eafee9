"""The root keys that a site has pinned, and its routes. Whatever the hub says, nothing passes under another key."""

import hmac
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from hanse.model.calls import SiteAddress
from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.model.names import check_name
from hanse.model.record import Record
from hanse.model.routes import DomainRoute, PartnerView, Standing
from hanse.net.addresses import check_url
from hanse.net.keys import fingerprint, owner_of
from hanse.net.traffic import carried
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

_DIGEST = re.compile(r"[0-9a-f]{64}")


class _Partner(Record, frozen=True):
    confirmed: str = ""  # the fingerprint that a person gave
    removed: bool = False
    revoked: bool = False  # its last key was, so the next is never pinned at first sight
    since: datetime | None = None
    shown: SiteAddress | None = None  # the hub's last word


class Partners:
    def __init__(self, domain: str, store: SiteStore, pins_first_seen: Callable[[], bool]) -> None:
        self.domain = domain
        # Each is told a domain with which nothing may pass any more: it was removed, or has a new key.
        self.on_cut: list[Callable[[str], None]] = []
        self.on_removal: list[Callable[[str], object]] = []
        self._store = store
        self._pins_first_seen = pins_first_seen
        self._root_shelf: Shelf[str] = store.shelf("roots", str)
        self._partner_shelf: Shelf[_Partner] = store.shelf("partners", _Partner)
        self._route_shelf: Shelf[DomainRoute] = store.shelf("routes", DomainRoute)
        self._roots = dict(self._root_shelf.items())
        self._partners = dict(self._partner_shelf.items())
        self._routes = dict(self._route_shelf.items())

    # Keys

    def root(self, domain: str) -> str:
        """The pinned certificate, or nothing."""
        return self._roots.get(domain, "")

    def check_root(self, domain: str, root: str) -> None:
        """Raises FORBIDDEN unless `root` holds the key that is pinned or confirmed, or may be pinned now."""
        partner, pinned = self._partner(domain), self.root(domain)
        if pinned == root and root:
            return
        if partner.removed:
            raise self._removed(domain)
        offered = _digest_of(domain, root)
        expected = partner.confirmed or (pinned and _digest_of(domain, pinned))
        if hmac.compare_digest(offered, expected) or (not expected and not partner.revoked and self._pins_first_seen()):
            self._keep(domain, replace(partner, since=partner.since or datetime.now(UTC)), root)
            return
        self.saw(domain, replace(partner.shown or SiteAddress(root), root=root))
        advice = f"its admin runs `hanse partner confirm {domain} FINGERPRINT`, with the fingerprint from {domain}"
        if expected:
            message = f"the root key of {domain} is not the one that {self.domain} knows; if it was replaced, {advice}"
        else:
            message = f"{self.domain} has not confirmed the root key of {domain}; {advice}"
        raise forbidden(message)

    def confirm(self, domain: str, given: str, shown: SiteAddress | None) -> None:
        """The partner need not be there yet. If the hub shows its key now, the fingerprint must be that key's."""
        self.check_name(domain)
        digest = re.sub(r"[\s:]", "", given.strip().lower().removeprefix("sha256:"))
        if not _DIGEST.fullmatch(digest):
            raise invalid("a fingerprint has 64 hex digits; `hanse partner fingerprint` prints a domain's own")
        pinned = self.root(domain)
        known = [root for root in (pinned, shown and shown.root) if root]
        root = next((root for root in known if _digest_of(domain, root) == digest), "")
        if shown and not root:
            raise HanseError(
                Problem.CONFLICT,
                f"that is not the fingerprint of the key that the hub shows for {domain}, so nothing was changed; "
                f"if {domain} gave it to you and it is typed right, someone poses as {domain}",
            )
        self._keep(domain, _Partner(digest, since=datetime.now(UTC), shown=shown), root)
        if pinned and pinned != root:
            self._cut(domain)

    def remove(self, domain: str) -> None:
        """Its key and routes go, and only `confirm` brings it back."""
        self.check_name(domain)
        gone = [key for key, route in self._routes.items() if domain in (route.source, route.destination)]
        self._keep(domain, _Partner(removed=True, since=datetime.now(UTC)), "", gone)
        self._cut(domain)
        for listener in self.on_removal:
            listener(domain)

    def distrust(self, domain: str) -> None:
        """Its key goes. Its routes stay, for when its next key is confirmed."""
        self._keep(domain, _Partner(revoked=True, since=datetime.now(UTC)), "")
        self._cut(domain)

    def saw(self, domain: str, address: SiteAddress) -> None:
        """Notes what the hub says, which pins nothing."""
        _digest_of(domain, address.root)
        partner = self._partner(domain)
        if partner.shown != address:
            self._partners[domain] = partner = replace(partner, shown=address)
            with suppress(HanseError):  # the disk may be full, and the hub can say it again
                self._partner_shelf.put(domain, partner)

    def address(self, domain: str) -> SiteAddress | None:
        return self._partner(domain).shown

    def views(self) -> tuple[PartnerView, ...]:
        return tuple(map(self.view, sorted({*self._roots, *self._partners})))

    def view(self, domain: str) -> PartnerView:
        partner, pinned = self._partner(domain), self.root(domain)
        known = fingerprint(pinned) if pinned else partner.confirmed
        shown = fingerprint(partner.shown.root) if partner.shown else ""
        offered = shown if shown != known else ""
        if partner.removed:
            standing = Standing.REMOVED
        elif not known:
            standing = Standing.UNCONFIRMED
        elif offered:
            standing = Standing.CHANGED
        else:
            standing = Standing.CONFIRMED if partner.confirmed else Standing.FIRST_SEEN
        gateway = partner.shown.gateway if partner.shown else ""
        sent, received = carried(self.domain, domain), carried(domain, self.domain)
        met = bool(pinned or shown)
        return PartnerView(domain, standing, known, offered, gateway, partner.since, sent, received, met)

    # Routes

    def routes(self) -> tuple[DomainRoute, ...]:
        return tuple(route for _, route in sorted(self._routes.items()))

    def put_route(self, route: DomainRoute) -> None:
        partner = self._other_end(route.source, route.destination)
        if route.gateway:
            check_url("the gateway", route.gateway)
        if route.gateway and route.relayed:
            raise invalid("a route has a gateway or is relayed, not both")
        if self._partner(partner).removed:
            raise self._removed(partner)
        self._route_shelf.put(key := f"{route.source}/{route.destination}", route)
        self._routes[key] = route
        if route.closed:
            self._cut(partner)

    def passage(self, source: str, destination: str) -> DomainRoute:
        """Raises FORBIDDEN if `source` may open no stream to `destination`."""
        partner = self._other_end(source, destination)
        if self._partner(partner).removed:
            raise self._removed(partner)
        route = self._routes.get(f"{source}/{destination}") or DomainRoute(source, destination)
        if route.closed:
            raise forbidden(f"{self.domain} has closed the route from {source} to {destination}")
        return route

    def _other_end(self, source: str, destination: str) -> str:
        if self.domain not in (source, destination):
            raise forbidden(f"{self.domain} keeps only the routes that begin or end there")
        return self.check_name(destination if source == self.domain else source)

    def check_name(self, domain: str) -> str:
        if domain == self.domain:
            raise invalid(f"{domain} is this domain itself, not a partner")
        return check_name("the partner", domain, 63)

    def _partner(self, domain: str) -> _Partner:
        return self._partners.get(domain) or _Partner()

    def _removed(self, domain: str) -> HanseError:
        return forbidden(f"{self.domain} has removed its partner {domain}")

    def _cut(self, domain: str) -> None:
        for listener in self.on_cut:
            listener(domain)

    def _keep(self, domain: str, partner: _Partner, root: str, routes_gone: list[str] | None = None) -> None:
        with self._store.transaction() as connection:
            self._root_shelf.write(connection, {domain: root or None})
            self._partner_shelf.write(connection, {domain: partner})
            self._route_shelf.write(connection, dict.fromkeys(routes_gone or ()))
        self._partners[domain] = partner
        self._roots.pop(domain, None)
        if root:
            self._roots[domain] = root
        for key in routes_gone or ():
            del self._routes[key]


def _digest_of(domain: str, root: str) -> str:
    # TLS would trust every certificate in the text, while a fingerprint is of the first alone.
    try:
        if root.count("-----BEGIN") == 1 and owner_of(root) == domain:
            return fingerprint(root)
    except (HanseError, ValueError):
        pass
    raise forbidden(f"what the hub shows as the root of {domain[:63]} is not one certificate of it")
