"""The one reader of tables: any supported file in, batches of text out.

Its refusals and warnings name lines and columns but never a value, since they may reach a partner. A refusal reads
on from the table's name: f"table {name} {error}".
"""

import os
import stat
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Layout
from hanse.tables.columnar import ColumnarFile
from hanse.tables.delimited import DelimitedFile
from hanse.tables.headers import Header, fold
from hanse.tables.packing import Packing, blocks, identify

_MAX_WARNINGS = 20


class _File(Protocol):
    layout: Layout
    header: Header

    def read(self, wanted: Sequence[int]) -> Iterator[list[pa.Array]]: ...


class OpenTable:
    """Opening reads the start. A fault further down is raised by `batches`, which may also add to `warnings`."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.warnings: list[str] = []
        self._path = path
        self._version = _version(path)
        self._file = self._open(layout)
        self.layout: Layout = self._file.layout
        self.columns: list[str] = list(self._file.header.names)
        self.warnings += self._file.header.warnings

    def _open(self, layout: Layout) -> _File:
        if layout.header_line is not None and layout.header_line < 0:
            raise invalid(f"cannot have its header in line {layout.header_line}; lines count from 1, and 0 means none")
        # The content decides. SecretFlow calls its ORC files CSV, in their names and in what it registers.
        format, packing = identify(self._path)
        if layout.format not in (None, "csv", format):
            raise invalid(f"is {'text' if format == 'csv' else format}, not {layout.format}; leave --format out")
        if format == "csv":
            return DelimitedFile(self._path, packing, layout, self._warn)
        path = self._unpack(packing) if packing else self._path
        if format == "xlsx":
            from hanse.tables.workbook import Workbook

            return Workbook(path, layout, self._warn)
        return ColumnarFile(path, format, self._warn)

    def _unpack(self, packing: Packing) -> Path:
        """These formats are read from their end, so they need a real file."""
        handle, name = tempfile.mkstemp(prefix="hanse-table-")
        weakref.finalize(self, os.unlink, name)
        with os.fdopen(handle, "wb") as file:
            file.writelines(blocks(self._path, packing))
        return Path(name)

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(warning)

    def column(self, wanted: str) -> str:
        """The column of this name, or else the only one that differs from it in case or padding."""
        if wanted in self.columns:
            return wanted
        header = self._file.header
        alike = [
            name
            for name, place in zip(header.names, header.places, strict=True)
            if fold(wanted) in (fold(name), fold(header.cells[place]))
        ]
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise invalid(f'has several columns called "{wanted}"; choose one of: {_listed(alike)}')
        if header.doubtful:
            raise invalid(
                f'has no column "{wanted}" (its columns are left out here, since line {header.line} may be data; '
                "its owner sees them with `hanse data show`)"
            )
        raise invalid(f'has no column "{wanted}" (it has: {_listed(self.columns)})')

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The same rows in the same order each time, whichever columns are asked for. No batch is empty."""
        names = self.columns if columns is None else [self.column(name) for name in columns]
        position = {name: i for i, name in enumerate(self.columns)}
        self._check_unchanged()
        for arrays in self._file.read([position[name] for name in names] or [0]):
            self._check_unchanged()  # each time, since a caller may stop before the end
            if len(arrays[0]):
                batch = pa.RecordBatch.from_arrays(arrays, names or self.columns[:1])
                yield batch if names else batch.select([])
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        if _version(self._path) != self._version:
            raise HanseError(Problem.CONFLICT, "changed while it was being read; try again when it is complete")


def open_table(path: Path | str, layout: Layout = Layout()) -> OpenTable:  # noqa: B008 (it is frozen)
    try:
        return OpenTable(Path(path), layout)
    except PermissionError:
        raise HanseError(Problem.FORBIDDEN, "cannot be read: permission denied") from None


def _version(path: Path) -> tuple[int, int, int]:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise HanseError(Problem.NOT_FOUND, "has no file") from None
    if not stat.S_ISREG(status.st_mode):
        raise invalid("is a folder, not a file" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
    return status.st_ino, status.st_size, status.st_mtime_ns


def _listed(names: Sequence[str]) -> str:
    shown = ["".join(c if c.isprintable() else " " for c in name[:40]) for name in names[:12]]
    return ", ".join(shown) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
