"""Builders of table files, and reading one back as lists."""

import io
from pathlib import Path

import openpyxl
import pytest

from hanse.model.errors import HanseError
from hanse.model.tables import Layout
from hanse.tables.reader import open_table


def saved(folder: Path, content: bytes | str, name: str = "table.csv") -> Path:
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path: Path, layout: Layout | None = None, **overrides) -> list[list[str | None]]:
    """The header, then the rows."""
    table = open_table(path, layout or Layout(**overrides))
    columns = ([column.to_pylist() for column in batch.columns] for batch in table.batches())
    return [table.columns, *(list(row) for batch in columns for row in zip(*batch, strict=True))]


def refusal(path: Path, **overrides) -> str:
    with pytest.raises(HanseError) as refused:
        read(path, **overrides)
    return str(refused.value)


def workbook(formats: dict[str, str] | None = None, hidden: str = "", **sheets: list[list[object]]) -> bytes:
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
