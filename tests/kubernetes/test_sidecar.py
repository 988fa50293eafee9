"""A sidecar and the agent's hatch, without a pod between them."""

import asyncio
import json
import stat

import pytest

from hanse.agent.contained.command import ImageCommand, Tables, Wires
from hanse.agent.contained.hatch import Hatch
from hanse.agent.contained.sidecar import Sidecar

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
