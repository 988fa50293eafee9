import csv

import pyarrow as pa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hanse.tables.survey import describe_output
from hanse.tables.writer import WRITTEN, write_csv
from tests.tables.files import read


def batch(rows, width):
    return pa.RecordBatch.from_arrays(
        [pa.array([row[i] for row in rows], pa.string()) for i in range(width)], ["x"] * width
    )


def test_only_what_needs_quotes_gets_them(tmp_path):
    rows = [["007", None], [" a;b ", ""], ["=1+1", 'x"y'], ["张,", "a\nb"]]
    assert write_csv(tmp_path / "t", ["id", "v"], [batch(rows, 2).slice(0, 1), batch(rows, 2).slice(1)]) == 4
    assert (tmp_path / "t").read_bytes().decode() == 'id,v\n007,\n a;b ,""\n=1+1,"x""y"\n"张,","a\nb"\n'


def test_no_rows_give_a_header(tmp_path):
    assert write_csv(tmp_path / "t", ["id", "v"], [batch([], 2)]) == 0
    assert (tmp_path / "t").read_bytes() == b"id,v\n"


def test_a_lone_column_is_not_taken_for_several_when_it_is_added_elsewhere(tmp_path):
    rows = [["a;1"], ["b;2"], [""]]
    write_csv(tmp_path / "t", ["x;y"], [batch(rows, 1)])
    assert read(tmp_path / "t") == [["x;y"], *rows]


TEXT = st.text("a1名 ,;\t\"'\r\n\\\0\x1a\ufeff", max_size=4)
NAME = TEXT.filter(lambda name: name.strip() and "\0" not in name)


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data(), names=st.lists(NAME, min_size=1, max_size=3, unique=True))
def test_what_is_written_is_read_back_exactly(tmp_path, data, names):
    row = st.lists(st.none() | TEXT, min_size=len(names), max_size=len(names)) | st.just(names)
    rows = data.draw(st.lists(row, max_size=5))
    write_csv(tmp_path / "t", names, [batch(rows, len(names))])
    assert describe_output(tmp_path / "t") == (WRITTEN, names)
    assert read(tmp_path / "t", WRITTEN) == [names, *rows]
    with (tmp_path / "t").open(newline="", encoding="utf-8") as file:
        assert [line or [""] for line in csv.reader(file)] == [names, *([cell or "" for cell in r] for r in rows)]
