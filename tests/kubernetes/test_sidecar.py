"""A sidecar and the agent's hatch, without a pod between them."""

import asyncio
import json
import stat
from contextlib import closing

import pytest

from hanse.agent.contained.command import ImageCommand, Tables, Wires
from hanse.agent.contained.hatch import Hatch
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.contained.sidecar import Sidecar
from hanse.agent.runtimes.kubernetes import tender
from hanse.agent.runtimes.kubernetes.pods import Pattern
from hanse.agent.runtimes.runtime import State
from hanse.model.reasons import Code
from tests.kubernetes.test_api import scripted

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_inputs_arrive_in_a_folder_where_any_user_can_write_outputs(tmp_path):
    (tmp_path / "rows.csv").write_text("id\n1\n")
    (pod := tmp_path / "pod").mkdir()
    wires = Wires(tables=Tables({"input-0/rows.csv": str(tmp_path / "rows.csv")}, manifest="{}"))
    command = ImageCommand("j-0-1.1", (), {}, "", "", "", wires=wires)
    hatch = Hatch.on_port(tmp_path, "127.0.0.1", 0, "127.0.0.1")
    hatch.welcome(command.key, wires, lambda: None).order(hosts="")
    serving = asyncio.create_task(hatch.serve())
    try:
        await Sidecar(json.loads(hatch.plan(command, str(pod)))).prepare()
    finally:
        serving.cancel()
        await asyncio.wait([serving])
    assert (pod / "tables/input-0/rows.csv").read_text() == "id\n1\n"
    assert stat.S_IMODE((pod / "tables").stat().st_mode) == 0o777


async def test_a_replica_whose_sidecar_never_hands_over_its_outputs_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(tender, "_SIDECAR_RETURNS_WITHIN", 0)
    paths = (str(tmp_path / name) for name in ("folder", "log", "last-words"))
    command = ImageCommand("j-0-1.1", (), {}, *paths, hostname="j-0", wires=Wires())
    statuses = [{"name": "main", "state": {"terminated": {"exitCode": 0, "finishedAt": "2027-01-01T00:00:00Z"}}}]
    pod = {"metadata": {"name": "p", "uid": "u"}, "spec": {}, "status": {"containerStatuses": statuses}}
    hatch, entry = Hatch.on_port(tmp_path, "127.0.0.1", 0, "127.0.0.1"), Entry(State(command.key), command)
    async with scripted(tmp_path, (200, {})) as (api, _):
        with closing(hatch), closing(Journal(tmp_path)) as journal:
            namespace = tender.Namespace(api, Pattern("a", "hanse", {}, ()), hatch, journal, False, lambda _: None)
            keeper = tender.Tender(entry, namespace, is_new=True)
            keeper.saw(pod, exists=True)
            await keeper.run()
    assert entry.state.failure.code is Code.REPLICA_LOST
    assert "cannot reach the agent" in entry.state.failure.message
