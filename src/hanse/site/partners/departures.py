"""What a site does when the hub says that a partner was removed, or its key revoked.

The hub is believed, since this can only take trust away: no other key is pinned until an admin confirms one.
"""

from hanse.model.audit import HUB
from hanse.model.membership import DropPartner
from hanse.site.audit.log import Audit
from hanse.site.partners.pins import Partners
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore


class Departures:
    def __init__(self, store: SiteStore, partners: Partners, audit: Audit) -> None:
        self._heard: Shelf[DropPartner] = store.shelf("departures", DropPartner)
        self._partners = partners
        self._audit = audit

    def hear(self, news: DropPartner) -> None:
        """The hub says it again on every link, which must not undo what an admin has decided since."""
        domain, partners = self._partners.check_name(news.domain), self._partners
        if self._heard.get(domain) == news:
            return
        known = partners.view(domain).fingerprint
        if news.removed and (known in news.fingerprints or not known):
            partners.remove(domain)
            self._audit.record(HUB, "partner.remove", domain, "the hub's operator removed it")
        elif known in news.fingerprints:
            partners.distrust(domain)
            self._audit.record(HUB, "partner.revoke", domain, f"the hub's operator revoked its key {known}")
        self._heard.put(domain, news)
