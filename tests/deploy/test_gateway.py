"""A site's gateway port, and what a partner needs before it is let in."""

import httpx
import pytest

from tests.deploy.work import intersect
from tests.deployment import HERE, Deployment

pytestmark = pytest.mark.long


def test_the_gateway_port_serves_confirmed_partners_and_no_api(tmp_path):
    with Deployment(tmp_path) as world:
        hub, address = world.hub(), HERE.listen()
        alice = world.site(hub, "alice", wait=False)
        bob = world.site(hub, "bob", "--gateway", f"http://{address}", "--gateway-listen", address)
        alice.wait_ready().hanse("partner", "confirm", "bob", bob.fingerprint)
        assert (
            "bob has not confirmed the root key of alice" in alice.hanse("partner", "check", "bob", check=False).stderr
        )
        world.introduce(alice, bob)
        assert alice.native("POST", "partners/bob/check")["way"] == "direct"
        assert bob.native("POST", "partners/alice/check")["way"] == "relayed"
        intersect(alice, bob)
        headers = {"Token": bob.entry["token"]}
        assert httpx.get(f"http://{address}/hanse/v1/jobs", headers=headers, trust_env=False).status_code == 404
