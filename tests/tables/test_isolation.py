import subprocess
import sys

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from hanse.model.errors import HanseError, Problem
from hanse.model.tables import Layout
from hanse.tables.isolation import survey_safely
from hanse.tables.survey import survey
from tests.tables.files import saved, workbook


def test_findings_and_refusals_come_back_from_the_child(tmp_path):
    path = saved(tmp_path, workbook(March=[["Customers"], [], ["id", "x"], [1, 2]], April=[["id"], [2]]))
    assert survey_safely(path, Layout(sheet="March")) == survey(path, Layout(sheet="March"))
    with pytest.raises(HanseError, match="has 2 sheets") as refused:
        survey_safely(path, Layout())
    assert refused.value.problem is Problem.INVALID


def test_a_small_file_that_needs_too_much_memory_is_refused(tmp_path):
    values = pa.chunked_array([pa.array(["x" * 2**20] * 10)] * 25)
    options = {"dictionary_key_size_threshold": 1, "compression": "zlib", "batch_size": 10}
    pyarrow.orc.write_table(pa.table({"x": values}), tmp_path / "t", **options)
    # From a new process, since a child starts with the peak of this one.
    script = (
        "import sys, pathlib; from hanse.tables import isolation as i; i.MEMORY_BYTES = 200 * 2**20\n"
        "i.survey_safely(pathlib.Path(sys.argv[1]), i.Layout())"
    )
    ended = subprocess.run([sys.executable, "-c", script, tmp_path / "t"], capture_output=True, text=True)
    assert "needs over 200 MiB of memory to be read" in ended.stderr
