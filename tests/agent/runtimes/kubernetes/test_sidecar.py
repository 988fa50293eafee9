"""A sidecar and the agent's end of it, without a pod between them."""

import asyncio
import json
import stat
from contextlib import closing

import pytest

from hanse.agent.contained.command import ImageCommand, SidecarSpec, Tables
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.contained.sidecar import Sidecar
from hanse.agent.contained.sidecar_server import SidecarServer
from hanse.agent.runtimes.kubernetes import supervisor
from hanse.agent.runtimes.kubernetes.pods import PodDefaults
from hanse.agent.runtimes.runtime import State
from hanse.model.reasons import Code
from tests.agent.runtimes.kubernetes.test_api import scripted

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_inputs_arrive_in_a_folder_where_any_user_can_write_outputs(tmp_path):
    (tmp_path / "rows.csv").write_text("id\n1\n")
    (pod := tmp_path / "pod").mkdir()
    spec = SidecarSpec(tables=Tables({"input-0/rows.csv": str(tmp_path / "rows.csv")}, manifest="{}"))
    command = ImageCommand("j-0-1.1", (), {}, "", "", "", sidecar=spec)
    server = SidecarServer.on_port(tmp_path, "127.0.0.1", 0, "127.0.0.1")
    server.expect(command.key, spec, lambda: None).let_start("")
    serving = asyncio.create_task(server.serve())
    try:
        await Sidecar(json.loads(server.plan(command, str(pod)))).prepare()
    finally:
        serving.cancel()
        await asyncio.wait([serving])
    assert (pod / "tables/input-0/rows.csv").read_text() == "id\n1\n"
    assert stat.S_IMODE((pod / "tables").stat().st_mode) == 0o777


async def test_a_replica_whose_sidecar_never_hands_over_its_outputs_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "_SIDECAR_RETURNS_WITHIN", 0)
    paths = (str(tmp_path / name) for name in ("folder", "log", "last-words"))
    command = ImageCommand("j-0-1.1", (), {}, *paths, hostname="j-0", sidecar=SidecarSpec())
    statuses = [{"name": "main", "state": {"terminated": {"exitCode": 0, "finishedAt": "2027-01-01T00:00:00Z"}}}]
    pod = {"metadata": {"name": "p", "uid": "u"}, "spec": {}, "status": {"containerStatuses": statuses}}
    server, entry = SidecarServer.on_port(tmp_path, "127.0.0.1", 0, "127.0.0.1"), Entry(State(command.key), command)
    async with scripted(tmp_path, (200, {})) as (api, _):
        with closing(server), closing(Journal(tmp_path)) as journal:
            context = supervisor.PodContext(
                api, PodDefaults("a", "hanse", {}, ()), server, journal, False, lambda _: None
            )
            pod_supervisor = supervisor.PodSupervisor(entry, context, is_new=True)
            pod_supervisor.saw(pod, exists=True)
            await pod_supervisor.run()
    assert entry.state.failure.code is Code.REPLICA_LOST
    assert "cannot reach the agent" in entry.state.failure.message
