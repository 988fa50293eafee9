"""Finds the header among the first rows of a text file or sheet, and names the columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hanse.model.errors import HanseError, Problem, invalid

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 50

_PADDING = re.compile(r"^[\s\ufeff\u200b]+|(?<![\s\ufeff\u200b])[\s\ufeff\u200b]+$")
_NUMBER_OR_DATE = re.compile(r"[-+($€£¥]{0,2}\d[-\d.,:/ +TZEe]*[%)Xx]?")
_MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
# How columns that identify something are usually called.
_LABEL = re.compile(
    r"(?i:(.{1,30}[ _.-])?(u?u?id|key|name|number|code|e-?mail|phone|mobile|ssn|mrn|iban|account)[ _]?\d?)"
    r"|\w{1,30}[a-z](Id|ID)|\w{0,6}(姓名|名称|编号|号码|账号|卡号|证号|手机号|电话)"
)
_ONE_WORD = re.compile(r"[!-~]*")
_YEAR = re.compile(r"(19|20)\d\d")


class Row(NamedTuple):
    line: int
    cells: Sequence[str | None]


@dataclass(frozen=True)
class Header:
    line: int  # 0 if there is none
    cells: tuple[str, ...]  # as written, trimmed
    names: tuple[str, ...]  # of the columns that are kept
    places: tuple[int, ...]  # where each of those is in a row
    repeated: frozenset[str]  # names that it has more than once
    warnings: tuple[str, ...]
    doubtful: bool = False  # nothing in it shows that it is not a row of data


def trim(text: str | None) -> str:
    return _PADDING.sub("", text or "")


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", trim(name)).casefold()


def is_blank(cells: Sequence[str | None]) -> bool:
    return not any(cell and not cell.isspace() for cell in cells)


def extent(cells: Sequence[str | None]) -> int:
    """How many cells there are up to the last that holds something."""
    return next((i + 1 for i in reversed(range(len(cells))) if (cells[i] or "").strip()), 0)


def find_header(rows: Sequence[Row]) -> int:
    """The header's line among the first rows that are not blank. A guess that could lose a row is refused."""
    body = rows[min(len(rows) // 2, _MAX_TITLE_ROWS) :]
    width = Counter(len(row.cells) for row in reversed(body)).most_common(1)[0][0]
    body = [row for row in body if len(row.cells) == width]
    reach = sorted(extent(row.cells) for row in body)[len(body) * 3 // 4]
    filled = sorted(_filled(row) for row in body)[len(body) // 2]
    front = rows[: _MAX_TITLE_ROWS + 1]
    wide = [i for i, row in enumerate(front) if _spans(row, reach, filled) and not _is_comment(row)]
    at = wide[0] if wide else 0
    if _has_data(rows[at]) or (_filled(rows[at]) == 1 and " " in trim(rows[at].cells[0])):
        # A title as wide as the table: "Exported,2024-01-31", a blank line, then the header.
        later = (i for i in wide[1:5] if rows[i].line > rows[i - 1].line + 1)
        at = next((i for i in later if _heads(rows[i], rows[i + 1 :])), at)
    if _could_be_title(rows[at]):
        at = next((i for i in wide[:10] if i > at and _is_labelled(rows[i]) and _stands_out(rows, i)), at)
    if at and _is_comment(rows[at - 1]) and _spans(rows[at - 1], reach, filled) and _has_data(rows[at]):
        at -= 1  # no comment after all: "# of items,price"
    header, below = rows[at], rows[at + 1 :]
    if at and not _titles_are_plain(rows[:at], header, below):
        raise invalid(
            f"has {extent(rows[0].cells)} filled field(s) in line {rows[0].line} and {extent(header.cells)} in line "
            f"{header.line}, so its header is unclear; name it with --header-line N"
            + (" (for a single column, pass --separator none)" if len(rows[0].cells) == 1 else "")
        )
    if _looks_like_data(header, below):
        raise invalid(
            f"seems to have no header: line {header.line} looks like data; "
            f"pass --header-line 0 if it is data, or --header-line {header.line} if it names the columns"
        )
    return header.line


def _filled(row: Row) -> int:
    return sum(1 for cell in row.cells if trim(cell))


def _spans(row: Row, reach: int, filled: int) -> bool:
    if extent(row.cells) >= reach:
        return _filled(row) >= min(2, filled) or (reach == 2 and not trim(row.cells[0]))  # pandas leaves one unnamed
    return len(row.cells) >= reach and _filled(row) >= max(2, reach - 1) and not _has_data(row)


def _is_comment(row: Row) -> bool:
    return (row.cells[0] or "").startswith(("# ", "## ", "// ")) and len(trim(row.cells[0])) > 2


def _is_value(cell: str | None) -> bool:
    return trim(cell).lower() not in _MISSING


def _is_data(cell: str | None) -> bool:
    text = trim(cell)[:100]
    return bool(_NUMBER_OR_DATE.fullmatch(text) or re.search(r"\w@\w.*\.\w|\d{3}", text))


def _has_data(row: Row) -> bool:
    return any(_NUMBER_OR_DATE.fullmatch(trim(cell)) for cell in row.cells)


def _data_below(place: int, below: Sequence[Row]) -> bool:
    cells = [row.cells[place] for row in below[:20] if place < len(row.cells) and _is_value(row.cells[place])]
    return sum(map(_is_data, cells)) > 0.7 * len(cells)


def _heads(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has a word above a column of numbers, dates or ids."""
    return any(_is_value(cell) and not _is_data(cell) and _data_below(i, below) for i, cell in enumerate(row.cells))


def _is_labelled(row: Row) -> bool:
    return any(_LABEL.fullmatch(trim(cell)) for cell in row.cells) and not _has_data(row)


def _could_be_title(row: Row) -> bool:
    """Though it is as wide as the table: "Made on May 1, 2024", "Account:;DE12", or captions of groups."""
    cells = [trim(cell) for cell in row.cells]
    if any(map(_LABEL.fullmatch, cells)):
        return False
    if len(cells) == 1:
        return _has_data(row) or not _ONE_WORD.fullmatch(cells[0])
    return _has_data(row) or cells[0].endswith((":", "：")) or 2 * _filled(row) <= len(cells)


def _stands_out(rows: Sequence[Row], at: int) -> bool:
    """Whether this row begins a block after a gap, or has a usual name above a column of ids."""
    if at + 1 < len(rows) and rows[at - 1].line + 1 < rows[at].line == rows[at + 1].line - 1:
        return True
    return any(
        _LABEL.fullmatch(trim(cell)) and not _is_data(cell) and _data_below(i, rows[at + 1 :])
        for i, cell in enumerate(rows[at].cells)
    )


def _titles_are_plain(titles: Sequence[Row], header: Row, below: Sequence[Row]) -> bool:
    if all(map(_is_comment, titles)):
        return True
    set_off = header.line > titles[-1].line + 1
    labelled = _is_labelled(header) and not any(map(_is_labelled, titles))
    if labelled or (_heads(header, below) and not _has_data(header)):
        # Unless the row above is as likely a header, one that leaves columns unnamed.
        last = titles[-1]
        return set_off or _has_data(last) or _filled(last) <= max(1, _filled(header) // 2)
    padded = all(len(title.cells) >= len(header.cells) > 2 for title in titles)
    prose = any((cell or "").startswith(" ") for cell in header.cells[1:])  # more likely "Doe, Jo" in a lone column
    sentence = len(trim(titles[0].cells[0]).split()) > 2 and not prose
    return all(_filled(title) == 1 for title in titles) and (set_off or padded or sentence)


def _looks_like_data(row: Row, below: Sequence[Row]) -> bool:
    if _heads(row, below):
        return False
    cells = {i: trim(cell) for i, cell in enumerate(row.cells) if _is_data(cell)}
    years = [int(cell) for cell in cells.values() if _YEAR.fullmatch(cell)]
    if len(years) == len(cells) > 1 and abs(years[0] - years[1]) == 1:
        return False
    for place, cell in cells.items():
        under = [trim(other.cells[place]) for other in below[:20] if place < len(other.cells)]
        plain = _NUMBER_OR_DATE.fullmatch(cell) or "@" in cell
        # "sales_2023" is a name; "u0001" above "u0002" is not.
        if _data_below(place, below) and (plain or any(len(c) == len(cell) and not c.isdigit() for c in under)):
            return True
    return False


def read_header(rows: Sequence[Row], line: int, verbatim: bool = False) -> Header:
    """The columns that `line` names. `rows` are the first rows that are not blank."""
    below = [row for row in rows if row.line > line]
    written = next((row.cells for row in rows if row.line == line), None)
    if line == 0:
        written = [f"column{i + 1}" for i in range(max(extent(row.cells) for row in rows))]
    if written is None:
        raise invalid(f"has no header in line {line}, which is blank or past the end; check --header-line")
    cells = tuple((cell or "") if verbatim else trim(cell) for cell in written)
    check_width(len(cells))
    places = tuple(
        i for i, cell in enumerate(cells) if cell or any(i < len(row.cells) and trim(row.cells[i]) for row in below)
    )
    if not places:
        raise invalid("is empty: it has not even a header")
    names, repeated, warnings = name_columns([cells[i] for i in places], places)
    if skipped := [row.line for row in rows if row.line < line]:
        lines = f"line {skipped[0]} is" if len(skipped) == 1 else f"lines {skipped[0]} to {skipped[-1]} are"
        warnings = (f"{lines} skipped as a title; the header is line {line}", *warnings)
    row = Row(line, written)
    doubtful = bool(line) and not (verbatim or _is_labelled(row) or _heads(row, below))
    return Header(line, cells, names, places, repeated, warnings, doubtful)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise HanseError(Problem.TOO_LARGE, f"has {columns:,} columns; the limit is {MAX_COLUMNS:,}")


def name_columns(
    written: Sequence[str], places: Sequence[int]
) -> tuple[tuple[str, ...], frozenset[str], tuple[str, ...]]:
    """Names that are all different and not empty, the ones that were repeated, and warnings about both."""
    repeated = frozenset(name for name, count in Counter(written).items() if name and count > 1)
    taken = set(written) - repeated
    names: list[str] = []
    unnamed: list[int] = []
    renamed: list[int] = []
    for name, place in zip(written, places, strict=True):
        if name and name not in repeated:
            names.append(name)
            continue
        (renamed if name else unnamed).append(place + 1)
        fresh = f"{name}_{place + 1}" if name else f"column{place + 1}"
        while fresh in taken:
            fresh += "_"
        taken.add(fresh)
        names.append(fresh)
    warnings = []
    if unnamed:
        warnings.append(f'column(s) {_listed(unnamed)} have no name, and are called like "column{unnamed[0]}"')
    if renamed:
        warnings.append(f"columns {_listed(renamed)} share names, so each has its number added to its name")
    return tuple(names), repeated, tuple(warnings)


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:8])) + (", …" if len(numbers) > 8 else "")
