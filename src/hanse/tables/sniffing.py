"""Finds the separator, the quoting and the header line from the start of a text file."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from hanse.model.errors import HanseError, invalid
from hanse.model.tables import Layout
from hanse.tables.headers import SAMPLE_ROWS, Row, extent, find_header, is_blank
from hanse.tables.syntax import NO_SEPARATOR, Quoting, Syntax

SEPARATORS = (",", ";", "\t", "|", "\x01")
_WORDS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space", "\x01": "ctrl-a"}
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


@dataclass(frozen=True)
class Reading:
    """One way to read the sample."""

    syntax: Syntax
    rows: list[Row]  # those that are not blank
    header_line: int


def spell(separator: str) -> str:
    return _WORDS.get(separator, separator if separator == NO_SEPARATOR else repr(separator))


def separator_named(text: str) -> str:
    named = {word: separator for separator, word in _WORDS.items()} | {"\\t": "\t"}
    separator = named.get(text, text)
    if not 0 < len(separator) <= 8 or re.search(r'["\r\n\0\ud800-\udfff]', separator):
        raise invalid(f"cannot be split at {text!r}; --separator takes a character, tab, space or none")
    return separator


def sniff(sample: str, layout: Layout) -> Reading:
    separator = None if layout.separator is None else separator_named(layout.separator)
    if not layout.verbatim and layout.header_line != 1 and (hint := _EXCEL_HINT.match(sample)):
        separator, sample = separator or hint[1], sample[hint.end() :]
    if not sample.strip():
        raise invalid("is empty: it has not even a header")
    if layout.format is None and re.match(
        r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*<(\?xml|!doctype|html|table)', sample, re.I
    ):
        raise invalid("is JSON, XML or HTML, not a table; save it as CSV, or pass --format csv if it is CSV")
    if separator is not None:
        return _reading(*_tokens(sample, separator, layout), layout)

    readings, refusals = [], []
    for candidate in SEPARATORS:
        if candidate not in sample:
            continue
        syntax, rows = _tokens(sample, candidate, layout)
        if not _splits(rows, layout):
            continue
        try:
            readings.append(_reading(syntax, rows, layout))
        except HanseError as refusal:
            refusals.append(refusal)
    if not readings:
        if refusals:
            raise refusals[0]
        return _reading(*_tokens(sample, ",", layout), layout)
    return _widened(_best(readings), sample, layout)


def _tokens(sample: str, separator: str, layout: Layout) -> tuple[Syntax, list[Row]]:
    def read(quoting: Quoting) -> tuple[Syntax, list[Row]]:
        syntax = Syntax(separator, quoting)
        text, line = sample, 1
        if layout.header_line and layout.header_line > 1:  # a title may hold anything, even an unclosed quote
            *titles, text = re.split(r"\r\n|\r|\n", sample, maxsplit=min(layout.header_line - 1, len(sample)))
            line += len(titles)
        rows = (row for row in syntax.rows(text, line, lenient=True) if not row.cells or not is_blank(row.cells))
        return syntax, list(islice(rows, SAMPLE_ROWS))

    if layout.quoting:
        return read(layout.quoting)
    syntax, rows = read("double")
    if _broken(rows) and '\\"' in sample and not _broken((escaped := read("backslash"))[1]):
        return escaped
    if '"' not in sample[:200] and any(_in_single_quotes(row) for row in rows[:1]):
        return read("single")
    return syntax, rows


def _broken(rows: list[Row]) -> int:
    return sum(1 for row in rows[:-1] if not row.cells)  # the sample may end inside the last


def _in_single_quotes(row: Row) -> bool:
    return bool(row.cells) and all(re.fullmatch(r" *'.*' *", cell or "") for cell in row.cells)


def _splits(rows: list[Row], layout: Layout) -> bool:
    """Whether this separator splits the first line, or most lines."""
    if not rows:
        return False
    if layout.header_line or len(rows[0].cells) > 1:
        return len(rows[0].cells) > 1
    return sum(len(row.cells) > 1 for row in rows) > len(rows) / 2


def _reading(syntax: Syntax, rows: list[Row], layout: Layout) -> Reading:
    whole = [row for row in rows if row.cells]
    line = layout.header_line
    if rows and not rows[0].cells and (line is not None or not whole):
        raise syntax.broken_quote(rows[0].line)
    if not whole and not line:
        raise invalid("is empty: it has not even a header")
    if line is None:
        try:
            line = find_header(whole)
        except HanseError:
            if broken := [row.line for row in rows[:2] if not row.cells]:
                raise syntax.broken_quote(broken[0]) from None
            raise
        if not rows[0].cells and line == whole[0].line == rows[0].line + 1:  # it may be the header that is broken
            raise syntax.broken_quote(rows[0].line)
    return Reading(syntax, rows, line)


def _merit(reading: Reading) -> tuple[bool, bool, int, float]:
    table = [row for row in reading.rows if row.line >= reading.header_line]
    width = len(table[0].cells) if reading.header_line else Counter(len(r.cells) for r in table).most_common(1)[0][0]
    needed = extent(table[0].cells)
    fit = sum(needed <= len(row.cells) and extent(row.cells) <= width for row in table) / len(table)
    return fit == 1, fit >= 0.5, len(table) - len(reading.rows), fit


def _best(readings: list[Reading]) -> Reading:
    top = max(map(_merit, readings))
    tied = {reading.syntax.separator: reading for reading in readings if _merit(reading) == top}
    for separator in ("\x01", "\t"):  # nobody types these into a cell
        if separator in tied:
            return tied[separator]
    if len(tied) == 2 and "," in tied:
        other = next(reading for separator, reading in tied.items() if separator != ",")
        cells = [cell for row in other.rows for cell in row.cells if cell]
        if not any(re.search(r"(?<!\d),(?! )|,(?![\d ])", cell) for cell in cells):  # only "1,5" and "Doe, Jo"
            return other
    if len(tied) > 1:
        first, second = (spell(separator) for separator in list(tied)[:2])
        raise invalid(f"splits equally well at each {first} and at each {second}; choose with --separator")
    return next(iter(tied.values()))


def _widened(reading: Reading, sample: str, layout: Layout) -> Reading:
    """Takes ", " for the separator, or "||" or "|@|", if the header and every row have it throughout."""
    found = reading.syntax.separator
    table = [row for row in reading.rows if row.line >= reading.header_line and row.cells]
    names = table[0].cells
    if len(names) < 2:
        return reading
    lines = re.split(r"\r\n|\r|\n", sample)[table[0].line - 1 : table[-1].line]
    unquoted = re.sub(r'"[^"]*"', " ", "\n".join(lines))
    spaced = f"{found} " in re.sub(r'"[^"]*"', "", lines[0])
    wider = None
    if found != "\t" and spaced and not re.search(rf"[{found}][^ {found}\n]", unquoted):
        wider = found + " "
    elif found == "|" and len(names) % 2 and names[1] in (None, "@", "#", "+", "~", "^", "$"):
        fillers = {cell for row in table for cell in row.cells[1::2]}
        wider = f"|{names[1] or ''}|" if len(fillers) == 1 else None
    return Reading(*_tokens(sample, wider, layout), reading.header_line) if wider else reading
