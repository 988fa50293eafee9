"""A party's scratch space: a DuckDB that spills to disk, and files of fixed-width records to feed it."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

# Bytes. The odds that two of twenty million keys share a digest are below one in 10^14, and spu is slower with more.
DIGEST = 12
CHUNK = 2048  # records
_MEMORY = "300MiB"
_THREADS = 2  # each needs its own share of that memory


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def digest_of(text: str) -> str:
    """SQL for the digest of an expression."""
    return f"unhex(left(sha256({text}), {2 * DIGEST}))"


@dataclass(frozen=True)
class Records:
    """A CSV file with one column, `id`, of `width` bytes in hexadecimal. Nothing in it can need quoting."""

    path: Path
    width: int
    count: int

    def chunks(self, size: int = CHUNK) -> Iterator[bytes]:
        with self.path.open(encoding="ascii") as file:
            file.readline()
            while lines := file.read(size * (2 * self.width + 1)):
                yield bytes.fromhex(lines)

    @property
    def sql(self) -> str:
        # DuckDB takes a path for a pattern, and a bracket makes one character stand for itself.
        pattern = "".join(f"[{letter}]" if letter in "*?[" else letter for letter in str(self.path))
        return (
            f"read_csv({_literal(pattern)}, header = true, auto_detect = false, columns = {{'id': 'VARCHAR'}}, "
            "hive_partitioning = false, buffer_size = 4194304)"
        )


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._numbers = itertools.count()
        self._connections: list[duckdb.DuckDBPyConnection] = []
        self._db = self.connect(_MEMORY, _THREADS)
        self._db.execute("SET preserve_insertion_order = false")

    def connect(self, memory: str, threads: int) -> duckdb.DuckDBPyConnection:
        """A new DuckDB, which spills here, fetches no extension, and is interrupted and closed with the workspace."""
        connection = duckdb.connect(
            config={
                "memory_limit": memory,
                "threads": min(cores(), threads),
                "temp_directory": str(self.new_path("-spilt")),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
            }
        )
        self._connections.append(connection)
        return connection.execute("SET enable_progress_bar = false")

    def new_path(self, suffix: str = "") -> Path:
        return self.folder / f"{next(self._numbers)}{suffix}"

    def run(self, sql: str) -> None:
        self._db.execute(sql)

    def numbers(self, sql: str) -> tuple[int, ...]:
        """The query's one row, with 0 for null."""
        return tuple(int(value or 0) for value in self._db.execute(sql).fetchall()[0])

    def number(self, sql: str) -> int:
        return self.numbers(sql)[0]

    def run_on(self, arriving: pa.Table, sql: str) -> None:
        """The SQL sees the table as `arriving`."""
        self._db.register("arriving", arriving.__arrow_c_stream__())
        self._db.execute(sql)
        self._db.unregister("arriving")

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        """No other query may run until the last is taken."""
        yield from pa.RecordBatchReader.from_stream(self._db.sql(sql))

    def export(self, width: int, sql: str) -> Records:
        """From a query with one column, `id`."""
        path = self.new_path(".csv")
        return Records(path, width, self.number(f"COPY ({sql}) TO {_literal(str(path))} (HEADER, FORMAT csv)"))

    def save(self, width: int, chunks: Iterable[bytes]) -> Records:
        path, count = self.new_path(".csv"), 0
        with path.open("w", encoding="ascii") as file:
            file.write("id\n")
            for chunk in chunks:
                file.write(chunk.hex("\n", width) + "\n")
                count += len(chunk) // width
        return Records(path, width, count)

    def interrupt(self) -> None:
        for connection in self._connections:
            connection.interrupt()

    def close(self) -> None:
        for connection in self._connections:
            connection.close()


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
