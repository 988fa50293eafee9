"""What needs no real container engine."""

import asyncio
from types import SimpleNamespace

import pytest

from hanse.agent.contained.command import ImageCommand
from hanse.agent.folders import Folders
from hanse.agent.refusals import Refusal
from hanse.agent.runtimes.container.launcher import ContainerLauncher
from hanse.agent.runtimes.container.runtime import ContainerRuntime
from hanse.model.confinement import Confinement
from hanse.model.jobs import Party
from hanse.model.nodes import Node
from hanse.model.orders import Start
from hanse.model.reasons import Code
from tests.agent.rig import Policy, sh, until, work_of

pytestmark = pytest.mark.anyio


async def test_an_answer_that_cannot_be_read_fails_one_replica_and_not_the_agent(tmp_path):
    (engine := tmp_path / "engine").write_text('#!/bin/sh\n[ "$2" != inspect ] || echo no JSON\n')
    engine.chmod(0o755)
    node = Node("alice", "n", {}, runtime="container", options={"engine": str(engine)})
    runtime, states = ContainerRuntime(node, tmp_path / "containers", "root"), []
    await runtime.recover(states.append)
    watching = asyncio.create_task(runtime.watch())
    runtime.start([ImageCommand("j-0-1.1", (), {}, *(str(tmp_path / name) for name in ("folder", "log", "last")))])
    await until(lambda: states or watching.done())
    assert not watching.done()
    assert states[-1].failure.code is Code.INTERNAL
    watching.cancel()
    await asyncio.wait([watching])


def test_a_policy_that_confines_all_jobs_keeps_the_home_and_unlisted_folders_out_of_containers(tmp_path):
    policy, folders = Policy(), Folders(tmp_path / "shown/home/node", tmp_path / "shown/home")
    policy.confinement = Confinement("all", writable=(str(tmp_path / "shown"),))
    progress = SimpleNamespace(port=1, url=str)
    launcher = ContainerLauncher(Node("alice", "n", {}), folders, policy, progress, "hanse")
    folders.create()
    for name in ("shown/project", "other"):
        (tmp_path / name).mkdir()
    (tmp_path / "shown/link").symlink_to(folders.home)

    def mounted(name):
        work = work_of(Party("alice", program=sh("true", host_dir=str(tmp_path / name))))
        return [mount.source for mount in launcher.command(work, Start(0, 0, 0), {}, ()).mounts]

    assert str(tmp_path / "shown/project") in mounted("shown/project")
    for name in ("shown", "shown/home", "shown/home/node", "shown/link", "other"):
        with pytest.raises(Refusal, match="it is to run in the folder"):
            mounted(name)
