"""Three organisations on hosts of their own. Alice's hub is behind nginx, and bob accepts no connection."""

import pytest

from tests.deployment import Deployment
from tests.e2e import peers
from tests.e2e.peers import Organisation, linked, together

pytestmark = pytest.mark.network

_LOCATION = """
    location /partners/hanse/ {{
        proxy_pass https://{listen}/;
        proxy_http_version 1.1;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection upgrade;
    }}
"""


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("peering")) as world:
        hosts = [world.host() for _ in range(3)]

        def behind_nginx(listen):
            return world.nginx(hosts[0], _LOCATION.format(listen=listen)) + "/partners/hanse"

        alice, bob, carol = together(
            lambda: Organisation(world, "alice", host=hosts[0], url=behind_nginx),
            lambda: Organisation(world, "bob", host=hosts[1]),
            lambda: Organisation(world, "carol", host=hosts[2]),
        )
        hosts[0].firewall(open_ports=[443])
        hosts[1].firewall()
        hosts[2].firewall(open_ports=[carol.hub.port])
        bob.accept(alice), carol.accept(alice), bob.accept(carol)
        linked(alice, bob, carol)
        world.introduce(alice.site, bob.site, carol.site)
        yield alice, bob, carol


def test_psi_among_three_hubs_led_by_the_one_that_accepts_no_connection(three):
    alice, bob, carol = three
    linked(*three)
    assert peers.finish_psi(peers.start_psi(bob, carol, alice), bob, carol, alice) == [80, 80, 80]


def test_both_agree_after_a_cut_at_any_stage_and_the_third_hub_sees_none_of_it(three):
    alice, bob, carol = three
    linked(*three)
    before = carol.hub.native("GET", "jobs")
    peers.cut_at_every_stage(alice, bob, bob.host.unplugged)
    assert carol.hub.native("GET", "jobs") == before


def test_a_start_that_is_cut_short_is_withdrawn_everywhere(three):
    alice, bob, _ = three
    linked(*three)
    peers.cut_while_starting(alice, bob, bob.host.unplugged)
