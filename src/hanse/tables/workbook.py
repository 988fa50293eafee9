"""Streams the rows of one sheet of an xlsx workbook as text."""

import re
import warnings
import zipfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa
from openpyxl.styles.numbers import is_datetime

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Layout
from hanse.tables.headers import SAMPLE_ROWS, Row, find_header, fold, is_blank, read_header, trim
from hanse.tables.packing import BLOCK_BYTES, check_growth
from hanse.tables.text import value_as_text

SHARED_BYTES = 256 * 2**20  # the parts other than sheets, which are held in memory
_SHEET_ROWS = 2**20  # Excel's own limit
_BATCH_CELLS = 200_000
_FORMULA = re.compile(rb"<(\w+:)?f[ >]")
_NOTES = re.compile(r"read ?me|notes?|info|about|instructions|cover|legend|(填表|使用)?说明|备注")
_MASK = re.compile(r'(0(?:[-0 \\"]*0)?)(?:;@)?')
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f])_")


class Workbook:
    def __init__(self, path: Path, layout: Layout, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        with _damage_named():
            self._has_formulas = self._inspect()
        with self._opened() as book:
            self._sheet = self._choose(book, layout.sheet)
            first = layout.header_line or 1
            rows = list(islice((row for row in self._cells(book, None) if row.line >= first), SAMPLE_ROWS))
        if not rows and not layout.header_line:
            raise invalid("is empty: it has not even a header")
        width = max((len(row.cells) for row in rows), default=0)
        rows = [Row(row.line, [*row.cells, *[None] * (width - len(row.cells))]) for row in rows]
        line = find_header(rows) if layout.header_line is None else layout.header_line
        self.header = read_header(rows, line)
        self.layout = Layout(format="xlsx", header_line=line, sheet=self._sheet)

    def _inspect(self) -> bool:
        """Refuses a bomb before any XML is parsed, and tells whether a sheet has formulas."""
        with zipfile.ZipFile(self._path) as archive:
            parts = archive.infolist()
            check_growth(self._path.stat().st_size, sum(part.file_size for part in parts))
            sheets = [part for part in parts if "worksheets/" in part.filename]
            if sum(p.file_size for p in parts if p not in sheets and p.filename.endswith(".xml")) > SHARED_BYTES:
                raise HanseError(Problem.TOO_LARGE, f"has over {SHARED_BYTES >> 20} MiB of text; save it as CSV")
            for part in sheets:
                with archive.open(part) as xml:
                    tail = b""
                    while block := xml.read(BLOCK_BYTES):
                        if _FORMULA.search(tail + block):
                            return True
                        tail = block[-16:]
        return False

    @contextmanager
    def _opened(self, formulas: bool = False) -> Iterator[Any]:
        # A file object, since openpyxl judges a path by its extension.
        with self._path.open("rb") as file, _damage_named():
            # Its warnings are about styles, or repeat the value of a cell that it then marks as an error.
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
            with closing(book):
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # some programs state too small a range, which would cut rows off
                yield book

    def _choose(self, book: Any, wanted: str | None) -> str:
        titles: list[str] = [sheet.title for sheet in book.worksheets]
        if wanted is not None:
            for title in sorted(titles, key=lambda title: title != wanted):
                if fold(title) == fold(wanted):
                    return title
            raise invalid(f'has no sheet "{wanted}" (it has: {", ".join(titles[:20])})')
        filled = [
            sheet
            for sheet in book.worksheets
            if any(cell is not None for row in islice(sheet.values, _SHEET_ROWS) for cell in row)
        ]
        shown = [sheet.title for sheet in filled if sheet.sheet_state == "visible"] or [s.title for s in filled]
        tables = [title for title in shown if not _NOTES.fullmatch(fold(title))]
        if len(shown) > len(tables) == 1:
            self._warn(f"sheet {tables[0]} is read, since the others are named like notes; --sheet chooses another")
            return str(tables[0])
        if len(shown) > 1:
            raise invalid(f"has {len(shown)} sheets ({', '.join(shown[:20])}); choose one with --sheet")
        return str((shown or titles)[0])

    def _cells(self, book: Any, formulas: Any) -> Generator[Row]:
        """The rows that are not blank."""
        written = formulas[self._sheet].iter_rows() if formulas else None
        for line, cells in enumerate(book[self._sheet].iter_rows(), 1):
            if line > _SHEET_ROWS:
                raise HanseError(Problem.TOO_LARGE, f"has more than {_SHEET_ROWS:,} rows in a sheet; save it as CSV")
            for cell, source in zip(cells, next(written), strict=True) if written else ():
                if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                    raise invalid(
                        f"has a formula in cell {source.coordinate} whose result was never saved; "
                        "open it in a spreadsheet program and save it again"
                    )
            texts = [self._text(cell) for cell in cells]
            if not is_blank(texts):
                yield Row(line, texts)

    def _text(self, cell: Any) -> str | None:
        value = cell.value
        if cell.data_type == "e":
            self._warn(
                f"column {cell.column_letter} has errors such as #N/A, or numbers wrongly formatted as dates; "
                "they are read as the error's text"
            )
        if isinstance(value, str):
            return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value) if "_x00" in value else value
        if isinstance(value, datetime) and value.time() == time() and is_datetime(cell.number_format) == "date":
            value = value.date()
        text = value_as_text(value)
        if text and isinstance(value, int | float) and text.isdigit():
            if len(text) > 15:
                self._warn(
                    f"column {cell.column_letter} holds numbers of over 15 digits, of which a spreadsheet keeps 15; "
                    "if they are ids, their last digits are lost: export them again as text"
                )
            return _as_shown(text, cell.number_format or "")
        return text

    def read(self, wanted: Sequence[int]) -> Iterator[list[pa.Array]]:
        rows = self._rows()
        while batch := list(islice(rows, max(1, _BATCH_CELLS // len(self.header.places)))):
            yield [pa.array([row[i] for row in batch], pa.string()) for i in wanted]

    def _rows(self) -> Iterator[list[str | None]]:
        if self._has_formulas:
            with self._opened() as book, self._opened(formulas=True) as formulas:
                yield from self._below_header(self._cells(book, formulas))
        else:
            with self._opened() as book:
                yield from self._below_header(self._cells(book, None))

    def _below_header(self, rows: Iterator[Row]) -> Iterator[list[str | None]]:
        places = self.header.places
        named = set(places)
        names = [self.header.cells[i] for i in places]
        for line, cells in rows:
            if line <= self.header.line:
                continue
            if stray := [i for i, cell in enumerate(cells) if cell and i not in named and trim(cell)]:
                raise invalid(f"has a value in line {line}, column {stray[0] + 1}, where its header has no name")
            row = [cells[i] if i < len(cells) else None for i in places]
            if len(row) > 1 and all(trim(cell) == name for cell, name in zip(row, names, strict=True)):
                self._warn("the header comes again further down, and is skipped there")
            else:
                yield row


def _as_shown(digits: str, number_format: str) -> str:
    """A sheet shows 7 as 007, or a social security number as 012-34-5678, and so does the CSV that it saves."""
    if not (found := _MASK.fullmatch(number_format)):
        return digits
    mask = re.sub(r'[\\"]', "", found[1])
    digits = digits.zfill(mask.count("0"))
    extra = len(digits) - mask.count("0")
    return digits[:extra] + mask.replace("0", "{}").format(*digits[extra:])


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except (HanseError, MemoryError):
        raise
    except Exception:  # openpyxl lets through whatever its XML and zip parsers raise, with values in the text
        raise invalid("cannot be read as an xlsx workbook: it is damaged or something else; save it again") from None
