"""Columns in the clear: reading them from a table, and SQL on them."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from hanse.apps.failures import Failure
from hanse.apps.sql.language.operators import OVERFLOW, SEVERAL_ROWS
from hanse.apps.sql.query import Type
from hanse.apps.workspace import Workspace
from hanse.model.errors import HanseError
from hanse.model.tables import StagedInput
from hanse.tables.reader import open_table

ARROW_TYPES = {
    Type.BOOL: pa.bool_(),
    Type.INT: pa.int64(),
    Type.FLOAT: pa.float64(),
    Type.STRING: pa.large_string(),
    Type.DATETIME: pa.timestamp("us"),
}
MOST_ROWS = 20_000_000  # of a table or any result on the way. They are all in memory

_MEMORY = "600MiB"
_THREADS = 4
_NULLS = pa.array(["", "NULL", "null", "\\N", "NaN", "nan"])  # in a column that is not text
_ZONED = r"\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)$"


def overflow(where: str = "") -> Failure:
    return Failure(
        f"overflow: a number in the query is out of range{where}", "scale the numbers down, or use CAST(... AS DOUBLE)"
    )


def too_many_rows(what: str, most: int = MOST_ROWS) -> Failure:
    return Failure(f"{what} has over {most:,} rows", "filter first, or join on keys that repeat less")


def random_order(count: int) -> pa.Array:
    noise = pa.Array.from_buffers(pa.uint64(), count, [None, pa.py_buffer(os.urandom(8 * count))])
    return pc.sort_indices(noise).cast(pa.int64())


def load(table: StagedInput, names: Sequence[str], types: Sequence[Type]) -> tuple[int, list[pa.Array]]:
    assert table.path
    rows = 0
    pieces: list[list[pa.Array]] = [[] for _ in names]
    try:
        opened = open_table(table.path, table.layout)
        for batch in opened.batches(names):
            for piece, text, name, type in zip(pieces, batch.columns, names, types, strict=True):
                piece.append(_typed(text, type, table.name, name, rows))
            rows += batch.num_rows
            if rows > MOST_ROWS:
                raise too_many_rows(f"table {table.name}")
    except HanseError as error:
        raise Failure(f"table {table.name} {error}") from None
    for warning in opened.warnings:
        print(f"warning: table {table.name}: {warning}", flush=True)
    return rows, [pa.chunked_array(p, ARROW_TYPES[t]).combine_chunks() for p, t in zip(pieces, types, strict=True)]


def _typed(text: pa.Array, type: Type, table: str, column: str, rows_before: int) -> pa.Array:
    if (converted := _converted(text, type)) is not None:
        return converted
    good, bad = 0, len(text)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if _converted(text[good:middle], type) is None else (middle, bad)
    # The failure is shown to the other party, so the place goes only to the log.
    print(f'table {table}, row {rows_before + bad:,}: the value of "{column}" is not of type {type}', flush=True)
    raise Failure(
        f'table {table} has a value in column "{column}" that is not of type {type}',
        "its owner finds the row in the job's log; correct it, or declare the column with another type",
    )


def _converted(text: pa.Array, type: Type) -> pa.Array | None:
    """Stricter than DuckDB, which would round 1.5 to an int and drop a time's zone."""
    if type == Type.STRING:
        return text.cast(ARROW_TYPES[type])
    nothing = pa.scalar(None, pa.string())
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(text, _NULLS), nothing, text)
    try:
        if type == Type.INT:
            if pc.match_substring(text, "x", ignore_case=True).true_count:
                return None
            text = pc.replace_substring_regex(text, r"^\+?(-?\d+)(\.0*)?$", r"\1")
            text = pc.replace_substring_regex(pc.replace_substring_regex(text, "(?i)^true$", "1"), "(?i)^false$", "0")
        if type == Type.DATETIME:
            zoned = pc.match_substring_regex(text, _ZONED)
            in_utc = pc.if_else(zoned, text, nothing).cast(pa.timestamp("us", "UTC")).cast(ARROW_TYPES[type])
            return pc.coalesce(in_utc, pc.if_else(zoned, nothing, text).cast(ARROW_TYPES[type]))
        values = text.cast(ARROW_TYPES[type])
    except pa.ArrowInvalid:
        return None
    return None if type == Type.FLOAT and pc.is_finite(values).false_count else values


class Database:
    def __init__(self, work: Workspace) -> None:
        self._db = work.connect(_MEMORY, _THREADS).execute("SET TimeZone = 'UTC'; SET enable_external_access = false")

    def run(
        self, sql: str, sources: Sequence[tuple[int, Mapping[str, pa.Array]]], types: Sequence[Type]
    ) -> tuple[int, list[pa.Array]]:
        """Each source is a number of rows and its columns, and so is the result."""
        for number, (rows, columns) in enumerate(sources):
            table = pa.table({"n": pa.arange(0, rows), **columns})
            self._db.register(f"t{number}", table.__arrow_c_stream__())
        try:
            reader = pa.RecordBatchReader.from_stream(self._db.sql(sql))
            batches, rows = [], 0
            for batch in reader:
                batches.append(batch)
                if (rows := rows + batch.num_rows) > MOST_ROWS:
                    raise too_many_rows("a step of the query")
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise _failure(error) from None
        finally:
            for number in range(len(sources)):
                self._db.unregister(f"t{number}")
        result = pa.Table.from_batches(batches, reader.schema)
        try:  # a sum of integers comes with 128 bits
            found = [result.column(n).cast(ARROW_TYPES[type]).combine_chunks() for n, type in enumerate(types)]
        except pa.ArrowInvalid:
            raise overflow() from None
        for times in (column for column, type in zip(found, types, strict=True) if type == Type.DATETIME):
            if pc.or_(pc.less(times, datetime.min), pc.greater(times, datetime.max)).true_count:
                raise Failure("overflow: a date in the query is outside the years 1 to 9999")
        return rows, found


def _failure(error: Exception) -> Exception:
    """DuckDB's own words quote values, so they go only to this party's log."""
    said = str(error)
    if SEVERAL_ROWS in said:
        return Failure("a subquery that stands for one value gave several rows", "use IN, or an aggregate such as MAX")
    if OVERFLOW in said or "Out of Range" in said or "out of range" in said or "Overflow" in said:
        return overflow()
    if "Out of Memory" in said:
        return MemoryError()
    if "Conversion Error" in said or "Invalid Input Error" in said:
        print(said, flush=True)
        return Failure("a CAST or a function met a value that it cannot take", "its owner finds it in the job's log")
    return error
