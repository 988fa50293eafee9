"""Reading a log while the keeper writes and rotates it."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from hanse.agent.logs import Cursor
from hanse.agent.runtimes.keeper.output import Output

pieces = st.lists(st.text("ab\n", max_size=10).map(str.encode), max_size=12)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(pieces)
def test_a_reader_that_keeps_up_misses_and_repeats_nothing(written):
    with tempfile.TemporaryDirectory() as folder:
        output, cursor, seen = Output(f"{folder}/log", 20), Cursor(Path(folder, "log")), b""
        for piece in written:
            output.write(piece)
            seen += b"".join(cursor.read())
        output.close()
    assert seen == b"".join(written)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(pieces, st.integers(0, 8))
def test_the_tail_is_the_last_lines_across_both_halves(written, wanted):
    with tempfile.TemporaryDirectory() as folder:
        output, cursor = Output(f"{folder}/log", 20), Cursor(Path(folder, "log"))
        output.write(b"".join(written))
        output.close()
        lines = b"".join(Cursor(Path(folder, "log")).read()).splitlines(keepends=True)
        expected = lines[-wanted:] if wanted else []
        assert cursor.keep_last(wanted) == len(expected)
        assert b"".join(cursor.read()) == b"".join(expected)


def test_a_reader_that_fell_behind_gets_all_that_is_kept(tmp_path):
    output, cursor = Output(f"{tmp_path}/log", 20), Cursor(tmp_path / "log")
    output.write(b"old")
    assert list(cursor.read()) == [b"old"]
    for number in range(6):
        output.write(b"%d" % number * 20)
        assert b"".join(cursor.read()) == b"".join(Cursor(tmp_path / "log").read())
    output.close()


def test_a_log_keeps_its_bound_however_often_another_agent_takes_it_over(tmp_path):
    for letter in b"abcde":
        output = Output(f"{tmp_path}/log", 20)
        output.write(bytes([letter]) * 7)
        output.close()
    assert b"".join(Cursor(tmp_path / "log").read()) == b"c" + b"d" * 7 + b"e" * 7
