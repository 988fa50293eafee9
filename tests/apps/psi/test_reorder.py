import random

import pyarrow as pa
import pytest

from hanse.apps.psi import reorder


@pytest.mark.parametrize(("run_bytes", "spills"), [(2**20, False), (20_000, True), (2_000, True)])
def test_rows_arrive_in_the_wanted_order_however_little_memory_there_is(tmp_path, monkeypatch, run_bytes, spills):
    monkeypatch.setattr(reorder, "RUN_BYTES", run_bytes)
    chance = random.Random(run_bytes)
    values = [chance.choice([None, "", "x" * 100 + str(row), str(row)]) for row in range(1000)]
    wanted = chance.choices([*range(300), *range(700, 990)], k=2000)
    moves = pa.table({"n": wanted, "place": range(len(wanted))}).sort_by("n").to_batches(333)

    batches = list(reorder.reorder(pa.table({"v": values}).to_batches(97), moves, tmp_path / "runs"))

    assert pa.Table.from_batches(batches).to_pydict() == {"v": [values[row] for row in wanted]}
    assert (tmp_path / "runs").exists() == spills
