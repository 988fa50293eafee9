"""The pages on deploying and peering work as they are written."""

import pytest

from tests.deployment import Deployment
from tests.docs.machines import Machines
from tests.docs.pages import ROOT, blocks

pytestmark = [pytest.mark.network, pytest.mark.timeout(600)]


def steps(page, language="sh"):
    return [block.text for block in blocks(ROOT / "docs" / page) if block.language == language and not block.excuse]


def test_deploying_with_a_shared_hub(tmp_path):
    with Deployment(tmp_path) as world:
        machines = Machines(
            world, {"operator": ["hub.example.org"], "alice": ["site.alice.example"], "bob": [], "gpu-1": []}
        )
        machines.hosts["bob"].firewall()
        for text in steps("deploy.md"):
            machines.follow(text)
        machines.here = "bob"
        assert len(machines.run("hanse data show shared").splitlines()) > 1


def test_peering(tmp_path):
    with Deployment(tmp_path) as world:
        machines = Machines(world, {"laptop": [], "alice": ["hub.alice.example"], "bob": []})
        machines.hosts["bob"].firewall()
        *setting_up, removing = steps("peering.md")
        (joint_job,) = (text for text in steps("deploy.md") if "hanse psi" in text)
        for text in (*setting_up, joint_job, removing):
            machines.follow(text)
        assert "bob" not in machines.run("hanse peer list")
