"""Which keys a site accepts for its partners."""

import pytest

from hanse.model.calls import SiteAddress
from hanse.model.errors import HanseError
from hanse.model.routes import DomainRoute, Standing
from hanse.net.keys import Root, fingerprint
from hanse.site.partners.pins import Partners
from hanse.store.site import SiteStore


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    owners = {"true": "bob", "other": "bob", "carol": "carol"}
    return {name: Root.open(tmp_path_factory.mktemp(name), owner).certificate for name, owner in owners.items()}


@pytest.fixture
def store():
    return SiteStore(None)


def test_nothing_passes_until_the_fingerprint_is_confirmed(store, keys):
    partners = Partners("alice", store, lambda: False)
    with pytest.raises(HanseError, match="alice has not confirmed the root key of bob"):
        partners.check_root("bob", keys["true"])
    assert (partners.view("bob").standing, partners.root("bob")) == (Standing.UNCONFIRMED, "")
    partners.confirm("bob", fingerprint(keys["true"]), None)
    again = Partners("alice", store, lambda: True)
    with pytest.raises(HanseError, match="not the one that alice knows"):
        again.check_root("bob", keys["other"])
    again.check_root("bob", keys["true"])
    assert again.root("bob") == keys["true"]


def test_a_new_key_needs_confirming_again_and_cuts_the_old_ones_streams(store, keys):
    store.shelf("roots", str).put("bob", keys["true"])  # as earlier releases pinned it
    partners, cut = Partners("alice", store, lambda: True), []
    partners.on_cut.append(cut.append)
    assert partners.view("bob").standing is Standing.FIRST_SEEN
    with pytest.raises(HanseError, match="hanse partner confirm bob"):
        partners.check_root("bob", keys["other"])
    view = partners.view("bob")
    assert (view.standing, view.offered) == (Standing.CHANGED, fingerprint(keys["other"]))
    partners.confirm("bob", view.offered, SiteAddress(keys["other"]))
    partners.check_root("bob", keys["other"])
    with pytest.raises(HanseError):
        partners.check_root("bob", keys["true"])
    assert cut == ["bob"]


def test_a_second_certificate_or_another_domains_is_no_root(store, keys):
    partners = Partners("alice", store, lambda: True)
    partners.check_root("bob", keys["true"])
    for forged in (keys["true"] + keys["other"], keys["carol"], "", "text"):
        with pytest.raises(HanseError, match="not one certificate"):
            partners.check_root("bob", forged)
    assert partners.root("bob") == keys["true"]


def test_a_removed_partner_is_not_pinned_again_at_first_sight(store, keys):
    partners = Partners("alice", store, lambda: True)
    partners.check_root("bob", keys["true"])
    partners.put_route(DomainRoute("alice", "bob", relayed=True))
    partners.remove("bob")
    again = Partners("alice", store, lambda: True)
    assert again.routes() == ()
    for refused in (lambda: again.check_root("bob", keys["true"]), lambda: again.passage("bob", "alice")):
        with pytest.raises(HanseError, match="has removed its partner bob"):
            refused()


@pytest.mark.parametrize(
    ("route", "words"),
    [
        (DomainRoute("bob", "carol"), "only the routes that begin or end there"),
        (DomainRoute("alice", "alice"), "this domain itself"),
        (DomainRoute("alice", "../bob"), "may hold only"),
        (DomainRoute("alice", "bob", "bob.example:443"), "must be https://"),
        (DomainRoute("alice", "bob", "https://bob.example", relayed=True), "not both"),
    ],
)
def test_a_bad_route_is_refused(store, route, words):
    with pytest.raises(HanseError, match=words):
        Partners("alice", store, lambda: True).put_route(route)
