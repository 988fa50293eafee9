"""Streams the rows of a Parquet or ORC file as text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Layout
from hanse.tables.headers import Header, check_width, name_columns, trim
from hanse.tables.text import column_as_text

_BATCH_ROWS = 65_536
_BATCH_CELLS = 2**20
_BATCH_BYTES = 32 * 2**20
_TRIAL_ROWS = 16
# Its text may be the larger of these two. Runs and dictionaries shrink a real table far more than gzip does.
TEXT_BYTES = 8 * 2**30
_TEXT_RATIO = 1000


class ColumnarFile:
    def __init__(self, path: Path, format: Literal["parquet", "orc"], warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        self.layout = Layout(format=format)
        with self._opened() as file:
            if format == "parquet":
                from pyarrow.parquet import ParquetFile

                parquet = ParquetFile(file)
                self._stored: list[str] = parquet.schema_arrow.names
                rows = parquet.metadata.num_rows
            else:
                from pyarrow.orc import ORCFile

                orc = ORCFile(file)
                self._stored, rows = orc.schema.names, orc.nrows
        if not self._stored:
            raise invalid("has no columns")
        check_width(len(self._stored))
        self._most_text = max(TEXT_BYTES, _TEXT_RATIO * path.stat().st_size)
        self._check_text(rows * len(self._stored))  # a separator for each cell
        cells, places = tuple(map(trim, self._stored)), tuple(range(len(self._stored)))
        names, repeated, warnings = name_columns(cells, places)
        self.header = Header(0, cells, names, places, repeated, warnings)

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        with self._path.open("rb") as file:
            try:
                yield file
            except MemoryError:  # Arrow's is also an ArrowException
                raise
            except (pa.ArrowException, OSError, ValueError, OverflowError):
                # Arrow's own message may hold a value.
                what = "Parquet" if self.layout.format == "parquet" else "ORC"
                raise invalid(f"cannot be read as {what}: it is damaged or cut short; export it again") from None

    def read(self, wanted: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self._stored[i] for i in wanted]
        # Both libraries select by name, and take a dot for a path into a struct.
        by_name = len(set(self._stored)) == len(self._stored) and all(n and "." not in n for n in self._stored)
        size = 0
        with self._opened() as file:
            for batch in self._batches(file, list(dict.fromkeys(names)) if by_name else None):
                columns = [batch.column(key) for key in (names if by_name else wanted)]
                for i, column in zip(wanted, columns, strict=True):
                    self._check_precision(self.header.names[i], column)
                texts = [column_as_text(column) for column in columns]
                size += sum(pc.sum(pc.binary_length(text)).as_py() or 0 for text in texts)
                self._check_text(size)
                yield texts

    def _check_text(self, size: int) -> None:
        if size > self._most_text:
            fault = f"unpacks to more than {_TEXT_RATIO:,} times its size; if it really is a table, add it as CSV"
            raise HanseError(Problem.TOO_LARGE, fault)

    def _batches(self, file: pa.NativeFile, names: list[str] | None) -> Iterator[pa.RecordBatch]:
        rows = max(1, min(_BATCH_ROWS, _BATCH_CELLS // len(names or self._stored)))
        if self.layout.format == "parquet":
            from pyarrow.parquet import ParquetFile

            parquet = ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
            for number in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(number)
                # The stored size counts a long value once, however often it is repeated. A few rows show more.
                trial = next(parquet.iter_batches(_TRIAL_ROWS, [number], names, use_threads=False), None)
                if not trial:
                    continue
                row_bytes = max(1, group.total_byte_size // max(1, group.num_rows), _text_bytes(trial) // len(trial))
                fitting = max(1, _BATCH_BYTES // row_bytes)
                yield from parquet.iter_batches(min(rows, fitting), [number], names, use_threads=False)
        else:
            from pyarrow.orc import ORCFile

            orc = ORCFile(file)
            for number in range(orc.nstripes):
                stripe = orc.read_stripe(number, names)
                yield from (stripe.slice(start, rows) for start in range(0, stripe.num_rows, rows))

    def _check_precision(self, name: str, column: pa.Array) -> None:
        if pa.types.is_float64(column.type) or pa.types.is_float32(column.type):
            exact = 2.0**53 if pa.types.is_float64(column.type) else 2.0**24
            if pc.and_(pc.greater(pc.abs(column), exact), pc.is_finite(column)).true_count:
                self._warn(
                    f'column "{name}" holds floating-point numbers too large to be exact; '
                    "if they are ids, their last digits are lost: export them again as text"
                )


def _text_bytes(batch: pa.RecordBatch) -> int:
    return sum((c.dictionary_decode() if pa.types.is_dictionary(c.type) else c).nbytes for c in batch.columns)
