"""Writes tables as RFC 4180 CSV in UTF-8, with LF line ends. Null is an empty field, and the empty string is ""."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from hanse.model.tables import Layout

# With this layout the reader gives back exactly what was written, rows of nulls included.
WRITTEN = Layout(format="csv", encoding="utf-8", separator=",", header_line=1, quoting="double", verbatim=True)

_SPECIAL = '",\r\n'
# A header or a lone column has no commas to show what the separator is, so there the other usual ones are quoted.
_MISLEADING = _SPECIAL + ";\t|\x01'\ufeff\x1a"


def write_csv(path: Path | str, columns: Sequence[str], batches: Iterable[pa.RecordBatch]) -> int:
    """Writes batches of string columns, in the order of `columns`, and returns the number of rows."""
    rows = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in batches:
            rows += batch.num_rows
            yield batch

    with Path(path).open("wb") as file:
        file.writelines(csv_blocks(columns, counted()))
    return rows


def csv_blocks(columns: Sequence[str], batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    yield _lines([pa.array([name], pa.string()) for name in columns], _MISLEADING)
    width = len(columns)
    for batch in batches:
        if batch.num_columns != width:
            raise ValueError(f"a batch has {batch.num_columns} columns, but the header has {width}")
        if batch.num_rows:
            yield _lines(batch.columns, _SPECIAL if width > 1 else _MISLEADING)


def _lines(columns: Sequence[pa.Array], special: str) -> bytes:
    return joined([_quoted(column.cast(pa.string()), special) for column in columns], ",")


def joined(fields: Sequence[pa.Array], separator: str) -> bytes:
    """A line for each row of fields that are already quoted."""
    last = pc.binary_join_element_wise(fields[-1], "\n", "", null_handling="replace")
    return _content(pc.binary_join_element_wise(*fields[:-1], last, separator, null_handling="replace"))


def _content(column: pa.Array) -> bytes:
    """All values, end to end."""
    _, offsets, data = column.buffers()
    ends = memoryview(offsets).cast("B").cast("i")
    return bytes(data[ends[column.offset] : ends[column.offset + len(column)]]) if data else b""


def _quoted(column: pa.Array, special: str) -> pa.Array:
    needed = pc.equal(pc.binary_length(column), 0)
    content = _content(column)
    if any(character.encode() in content for character in special):
        needed = pc.or_(needed, pc.match_substring_regex(column, f"[{special}]"))
    if not needed.true_count:
        return column
    return pc.if_else(
        needed, pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', ""), column
    )
