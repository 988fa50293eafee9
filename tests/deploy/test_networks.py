"""A shared hub across real networks: firewalls, nginx with a path prefix, and an HTTP proxy."""

import re
import socket
from pathlib import Path

import pytest

from tests.deploy.work import intersect
from tests.deployment import Deployment

pytestmark = pytest.mark.network


def documented_location(upstream):
    """The manual's own nginx configuration."""
    manual = (Path(__file__).parents[2] / "docs" / "deploy.md").read_text()
    return re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1].replace("127.0.0.1:7443", upstream)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The hub is behind nginx. Neither site accepts a connection, and bob gets out only through a proxy."""
    with Deployment(tmp_path_factory.mktemp("networks")) as world:
        centre, proxy, at_alice, at_bob = (world.host() for _ in range(4))
        centre.firewall(open_ports=[443])
        at_alice.firewall()
        at_bob.firewall(may_dial=[proxy])
        url = world.nginx(centre, documented_location("127.0.0.1:7443")) + "/hanse"
        world.centre = world.hub("--listen", "127.0.0.1:7443", "--url", url, host=centre)
        world.proxy_url = world.proxy(proxy)
        world.alice = world.site(world.centre, "alice", host=at_alice, wait=False)
        world.bob = world.site(world.centre, "bob", host=at_bob, env={"HTTPS_PROXY": world.proxy_url})
        world.introduce(world.alice.wait_ready(), world.bob)
        yield world


def can_dial(source, address, port):
    with source.host.call(socket.socket) as probe:
        probe.settimeout(1)
        return probe.connect_ex((address, port)) == 0


def test_psi_crosses_nginx_and_a_proxy_between_sites_that_accept_no_connection(world):
    alice, bob = world.alice, world.bob
    assert not can_dial(world.centre, alice.host.address, alice.port)
    assert not can_dial(world.centre, bob.host.address, bob.port)
    assert not can_dial(bob, world.centre.host.address, 443)
    intersect(alice, bob)
