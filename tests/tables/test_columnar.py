from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from hanse.model.tables import Layout
from hanse.tables.reader import open_table
from hanse.tables.survey import survey
from tests.tables.files import read, refusal

WRITERS = {"parquet": pyarrow.parquet.write_table, "orc": pyarrow.orc.write_table}

IN_BOTH = [
    (pa.string(), ["007", "", None, " NA"], ["007", "", None, " NA"]),
    (pa.int64(), [110101199003074514, None, -1], ["110101199003074514", None, "-1"]),
    (pa.float64(), [1.0, 13800138000.0, 0.1, 1e-7], ["1", "13800138000", "0.1", "0.0000001"]),
    (pa.float64(), [float("nan"), -0.0, float("-inf"), None, 1e300], [None, "0", "-inf", None, "1e+300"]),
    (pa.float32(), [0.1, 2.0], ["0.1", "2"]),
    (pa.decimal128(30, 2), [Decimal("1101011990030745141.50")], ["1101011990030745141.50"]),
    (pa.decimal128(12, 10), [Decimal("1E-8"), None], ["0.0000000100", None]),
    (pa.bool_(), [True, False], ["true", "false"]),
    (pa.date32(), [date(2024, 1, 31)], ["2024-01-31"]),
    (pa.timestamp("ns"), [datetime(2024, 1, 30, 10, 0), None], ["2024-01-30 10:00:00", None]),
    (pa.timestamp("us"), [datetime(2024, 1, 30, 10, 0, 0, 500000)], ["2024-01-30 10:00:00.5"]),
    (pa.timestamp("ms", "Asia/Shanghai"), [datetime(2024, 1, 30, 10, 0, tzinfo=UTC)], ["2024-01-30 10:00:00Z"]),
    (pa.binary(), ["张".encode(), b"\xff\x01"], ["张", "\\xff01"]),
    (pa.list_(pa.int32()), [[1, 2], None], ["[1,2]", None]),
    (pa.struct({"a": pa.string()}), [{"a": "é"}], ['{"a":"é"}']),
]
IN_PARQUET = [
    (pa.uint64(), [2**64 - 1], ["18446744073709551615"]),
    (pa.dictionary(pa.int8(), pa.string()), ["a", None, "a"], ["a", None, "a"]),
    (pa.large_string(), ["a", ""], ["a", ""]),
    (pa.time64("us"), [time(10, 0)], ["10:00:00"]),
    (pa.duration("ns"), [1_500_000_001, -90 * 10**9, None], ["00:00:01.500000001", "-00:01:30", None]),
    (pa.list_(pa.duration("ms")), [[100 * 3_600_000 + 500]], ['["100:00:00.5"]']),
    (pa.null(), [None], [None]),
]


@pytest.mark.parametrize(
    ("format", "kind", "values", "texts"),
    [("parquet", *case) for case in IN_BOTH + IN_PARQUET] + [("orc", *case) for case in IN_BOTH],
    ids=lambda value: str(value)[:20],
)
def test_typed_values_become_faithful_text(tmp_path, format, kind, values, texts):
    WRITERS[format](pa.table({"x": pa.array(values, kind)}), tmp_path / "t")
    assert read(tmp_path / "t") == [["x"], *([text] for text in texts)]


@pytest.mark.parametrize("format", WRITERS)
def test_the_content_decides_when_the_name_and_the_record_say_csv(tmp_path, format):
    WRITERS[format](pa.table({" id ": ["1"]}), tmp_path / "out.csv")
    table = open_table(tmp_path / "out.csv", Layout(format="csv"))
    assert (table.layout.format, table.columns) == (format, ["id"])


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("last", ["c", "a.b"])
def test_columns_come_in_the_order_asked_for(tmp_path, format, last):
    WRITERS[format](pa.table({"a": ["1"], "b": ["2"], last: ["3"]}), tmp_path / "t")
    (batch,) = open_table(tmp_path / "t").batches([last, "a"])
    assert list(batch.to_pydict().items()) == [(last, ["3"]), ("a", ["1"])]


def test_every_row_group_is_read_in_order(tmp_path):
    pyarrow.parquet.write_table(pa.table({"id": range(25)}), tmp_path / "t", row_group_size=4)
    assert read(tmp_path / "t")[1:] == [[str(i)] for i in range(25)]


def test_long_ids_kept_as_floats_get_a_warning(tmp_path):
    pyarrow.parquet.write_table(pa.table({"id": [float(110101199003074514)]}), tmp_path / "t")
    assert "too large to be exact" in survey(tmp_path / "t", Layout()).warnings[0]


@pytest.mark.parametrize("store_schema", [False, True])
def test_a_long_value_that_is_repeated_comes_in_small_batches(tmp_path, store_schema):
    column = pa.DictionaryArray.from_arrays([0] * 50_000, ["x" * 20_000])
    pyarrow.parquet.write_table(pa.table({"note": column}), tmp_path / "t", store_schema=store_schema)
    assert next(open_table(tmp_path / "t").batches()).nbytes < 64 * 2**20


@pytest.mark.parametrize("column", [pa.nulls(2**21, pa.int8()), pa.array(["x" * 1000] * 3000)], ids=["rows", "text"])
def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, column):
    monkeypatch.setattr("hanse.tables.columnar.TEXT_BYTES", 0)
    pyarrow.orc.write_table(
        pa.table({"x": column}), tmp_path / "t", compression="zlib", dictionary_key_size_threshold=1
    )
    assert "unpacks to more than 1,000 times its size" in refusal(tmp_path / "t")


def test_a_file_without_rows_has_its_header(tmp_path):
    pyarrow.parquet.write_table(pa.table({"id": pa.array([], pa.string())}), tmp_path / "t")
    assert read(tmp_path / "t") == [["id"]]
