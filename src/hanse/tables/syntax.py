"""The grammar of delimited text: where rows end, and what their fields hold."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from hanse.model.errors import HanseError, invalid
from hanse.tables.headers import Row

Quoting = Literal["double", "single", "backslash", "none"]

NO_SEPARATOR = "none"
_LINE_END = re.compile(r"\r\n|\r|\n")
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")


class Syntax:
    """RFC 4180, and what people do besides: spaces around a quoted field, and quotes inside an unquoted one.

    pyarrow is far quicker, but accepts broken quotes in silence. So it gets only text that `is_plain`.
    """

    def __init__(self, separator: str, quoting: Quoting) -> None:
        self.separator = separator
        self.quoting = quoting
        self.quote = {"double": '"', "backslash": '"', "single": "'", "none": ""}[quoting]
        self.spaced = len(separator) == 2 and separator[1] == " "  # as in "a, b", where the space is optional
        self._between = (
            "(?!)"
            if separator == NO_SEPARATOR
            else re.escape(separator[0]) + " ?"
            if self.spaced
            else re.escape(separator)
        )
        self._split = re.compile(self._between).split
        q = self.quote
        self._inside = r'(?:[^"\\]++|\\[\s\S])*+' if quoting == "backslash" else f"(?:[^{q}]++|{q}{q})*+"
        self._spaces = "" if separator.startswith(" ") else " *+"
        if separator.isascii() and (len(separator) == 1 or self.spaced):
            self._bare = rf"[^{re.escape(separator[0])}\r\n]*+"
        else:
            self._bare = rf"(?:(?!{self._between})[^\r\n])*+"

    @cached_property
    def _field(self) -> re.Pattern[str]:
        q, spaces = self.quote, self._spaces
        return re.compile(
            rf"(?:{spaces}{q}({self._inside}){q}{spaces}|(?!{spaces}{q})({self._bare}))"
            rf"(?:({self._between})|\r\n|\r|\n|\Z)"
        )

    @cached_property
    def _any_field(self) -> str:
        q, spaces = self.quote, self._spaces
        return f"(?>{spaces}{q}{self._inside}{q}{spaces}|(?!{spaces}{q}){self._bare})" if q else self._bare

    @cached_property
    def _row(self) -> str:
        return rf"{self._any_field}(?:{self._between}{self._any_field})*+(?:\r\n|\r|\n)"

    def has_quotes(self, data: bytes) -> bool:
        return bool(self.quote) and self.quote.encode() in data

    def is_plain(self, data: bytes) -> bool:
        """Whether these are whole rows, quoted so that pyarrow reads them as `rows` does."""
        if len(self.separator.encode()) != 1:
            return False
        q, s = self.quote, f"\\x{ord(self.separator):02x}"
        if self.quoting == "backslash":  # pyarrow would also unescape outside quotes, and any letter
            quoted, bare = r'"(?:[^"\\]|\\["\\])*"', rf'[^"\\{s}\r\n]*'
        else:
            pad = "" if self.separator == " " else " *"
            quoted, bare = f"{q}(?:[^{q}]|{q}{q})*{q}", rf"{pad}(?:[^{q} {s}\r\n][^{s}\r\n]*)?"
        pattern = rf"\A(?:(?:{quoted}|{bare})[{s}\r\n])*\z"
        return bool(pc.match_substring_regex(pa.array([data], pa.large_binary()), pattern)[0].as_py())

    def first_row(self, data: bytes) -> int:
        """How many bytes the first row has."""
        match = re.match(self._row.encode(), data)
        return match.end() if match else 0

    def whole_rows(self, data: bytes) -> int:
        """How many bytes at the start are well-formed rows."""
        match = re.match(f"(?:{self._row})*+".encode(), data)
        return match.end() if match else 0

    def ends_in_quotes(self, data: bytes) -> bool:
        """Whether this is one row that is well-formed so far, and stops inside a quoted field."""
        pattern = rf"(?:{self._any_field}{self._between})*+{self._spaces}{self.quote}{self._inside}\Z"
        return bool(re.match(pattern.encode(), data))

    def rows(self, text: str, line: int, lenient: bool = False) -> Iterator[Row]:
        """An unquoted empty field is null. If `lenient`, a line with broken quotes is a row without cells."""
        at = 0
        while at < len(text):
            physical = _REST_OF_LINE.match(text, at)
            assert physical
            if not self.quote or self.quote not in physical[0]:
                yield Row(line, [cell or None for cell in self._split(physical[0].rstrip("\r\n"))])
                at, line = physical.end(), line + 1
            elif parsed := self._quoted_row(text, at):
                yield Row(line, parsed[0])
                at, line = parsed[1], line + len(_LINE_END.findall(text, at, parsed[1]))
            elif lenient:
                yield Row(line, ())
                at, line = physical.end(), line + 1
            else:
                raise self.broken_quote(line)

    def _quoted_row(self, text: str, at: int) -> tuple[list[str | None], int] | None:
        cells: list[str | None] = []
        while match := self._field.match(text, at):
            quoted, bare, separator = match.groups()
            if quoted is None:
                cells.append(bare or None)
            elif self.quoting == "backslash":
                cells.append(re.sub(r'\\(["\\])', r"\1", quoted))
            else:
                cells.append(quoted.replace(self.quote * 2, self.quote))
            at = match.end()
            if separator is None:
                return cells, at
        return None

    def broken_quote(self, line: int) -> HanseError:
        return invalid(
            f"has a quote in line {line} that is not closed at the end of its field; mend that line, or pass "
            '--quoting none if quotes are ordinary characters here, or --quoting backslash if they are written \\"'
        )
