"""Text for people: messages, colour and aligned tables. Whatever users or apps wrote stays plain text."""

import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TextIO

import click


def plain(text: str) -> str:
    """Without the characters that steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def paint(text: str, colour: str | None, *, err: bool = False) -> str:
    if colour and is_terminal(sys.stderr if err else sys.stdout) and not os.environ.get("NO_COLOR"):
        return click.style(text, fg=colour)
    return text


def tell(message: str) -> None:
    """A remark beside the result, so it goes to stderr."""
    click.echo(_lines(message), err=True)


def warn(message: str) -> None:
    click.echo(f"{paint('warning:', 'yellow', err=True)} {_lines(message)}", err=True)


def complain(message: str) -> None:
    click.echo(f"{paint('error:', 'red', err=True)} {_lines(message)}", err=True)


def _lines(message: str) -> str:
    return "\n".join(map(plain, message.split("\n")))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    GrowingTable(header, {}).add(rows)


class GrowingTable:
    """Rows that come over time, under one header. A column widens when it must."""

    def __init__(self, header: Sequence[str], least_widths: Mapping[str, int]) -> None:
        self._unprinted = [list(header)]
        self._widths = [least_widths.get(title, 0) for title in header]

    def add(self, rows: Iterable[Sequence[object]]) -> None:
        """An empty cell shows as "-", so that the columns can be counted."""
        cells = [*self._unprinted, *([plain(str(cell)) or "-" for cell in row] for row in rows)]
        widths = [max(least, *(_width(row[column]) for row in cells)) for column, least in enumerate(self._widths)]
        padded = (
            (text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)) for row in cells
        )
        click.echo("\n".join("  ".join(row).rstrip() for row in padded))
        self._unprinted, self._widths = [], widths


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def local_time(moment: datetime | None) -> str:
    return f"{moment.astimezone():%F %T}" if moment else ""
