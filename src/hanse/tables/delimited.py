"""Streams the rows of a CSV or TSV file."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial, reduce
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Layout
from hanse.tables import charsets
from hanse.tables.headers import Row, extent, is_blank, read_header, trim
from hanse.tables.packing import Packing, blocks
from hanse.tables.sniffing import sniff
from hanse.tables.syntax import NO_SEPARATOR

ROW_BYTES = 16 * 2**20
_SAMPLE_BYTES = 2**20
_MARK = "\ufeff".encode()
_LINE_END = re.compile(rb"\r\n|\r|\n")


class DelimitedFile:
    def __init__(self, path: Path, packing: Packing | None, layout: Layout, warn: Callable[[str], None]) -> None:
        self._blocks = partial(blocks, path, packing)
        self._warn = warn
        self._encoding = self._find_encoding(layout)
        reading = sniff(self._sample(layout), layout)
        self._syntax = reading.syntax
        rows = [row if row.cells else Row(row.line, ["?"]) for row in reading.rows]
        self.header = read_header(rows, reading.header_line, layout.verbatim)
        self.layout = Layout(
            format="csv",
            encoding=self._encoding,
            separator=self._syntax.separator,
            header_line=reading.header_line,
            quoting=self._syntax.quoting,
            short_rows=layout.short_rows,
            verbatim=layout.verbatim,
        )
        self._first_line = reading.header_line or rows[0].line
        self._needed = self.header.places[-1] + 1
        widths = Counter(len(row.cells) for row in rows if row.line > reading.header_line)
        # Rows may end in separators that the header lacks, or the other way round.
        self._width = max(self._needed, widths.most_common(1)[0][0] if widths else 0)

    def _find_encoding(self, layout: Layout) -> str:
        if layout.encoding is None:
            return charsets.detect(self._blocks, self._warn)
        encoding = charsets.canonical(layout.encoding)
        with closing(self._blocks()) as stream:
            declared = charsets.declared(next(stream, b""))
        if declared and declared.startswith(encoding):  # "utf-16" leaves the byte order open
            return declared
        if declared and not layout.verbatim:
            raise invalid(f"is marked as {declared}, not {encoding}; leave --encoding out")
        return encoding

    def _sample(self, layout: Layout) -> str:
        data = b""
        with closing(charsets.as_utf8(self._blocks, self._encoding)) as stream:
            for block in stream:
                data += block
                if len(data) > _SAMPLE_BYTES and (ends := _LINE_END.search(data, _SAMPLE_BYTES)):
                    data = data[: ends.end()]
                    break
                if len(data) > ROW_BYTES + _SAMPLE_BYTES:
                    _check_text(data, 1)
                    raise _too_long(charsets.count_lines(data) + 1)
        if not layout.verbatim:
            _check_text(data, 1)
        return data.decode().removesuffix("\x1a")

    def read(self, wanted: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The columns at these positions among `header.names`. Every field of every row is checked all the same."""
        for line, data, plain in self._chunks():
            columns = self._parse_quickly(data) if plain else None
            if columns is None:
                columns = self._parse_exactly(data, line)
            if not self.layout.verbatim:
                if self._syntax.has_quotes(data) and data.count(b"\n") > len(columns[0]):
                    self._check_swallowed(columns)
                columns = self._without_filler(columns)
            yield [columns[i] for i in wanted]

    def _raw_blocks(self) -> Iterator[bytes]:
        for block in self._blocks():
            if not self._encoding.startswith("utf"):
                lines = [line for line in block[-4096:].splitlines()[1:-1] if not line.isascii()]
                if len(lines) >= 5 and charsets.mostly_utf8(lines):
                    self._warn(f"part of it looks like UTF-8, not {self._encoding}; were two files joined?")
            yield block

    def _chunks(self) -> Iterator[tuple[int, bytes, bool]]:
        """Whole rows from the header on, with the number of their first line and whether pyarrow may parse them."""
        syntax, line, rest, header_ahead = self._syntax, 1, b"", bool(self.header.line)
        for block in chain(charsets.as_utf8(self._raw_blocks, self._encoding), [b""]):
            data = rest + block
            if not block:
                data = data if self.layout.verbatim else data.removesuffix(b"\x1a")  # the end-of-file mark of DOS
                if data and not data.endswith(b"\n"):
                    data += b"\n"
            # A final CR waits, since an LF may follow it.
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            data, rest = data[:end], data[end:]
            start = 0
            while line < self._first_line and (skipped := _LINE_END.search(data, start)):
                start, line = skipped.end(), line + 1
            data = data[start:]
            if not self.layout.verbatim:
                _check_text(data, line)
                if _MARK[:1] in data:  # each of several joined files may begin with a byte order mark
                    data = data.removeprefix(_MARK).replace(b"\n" + _MARK, b"\n")
            plain = not syntax.has_quotes(data) or syntax.is_plain(data)
            if not plain:
                end = syntax.whole_rows(data)
                if end < len(data) and not (block and syntax.ends_in_quotes(data[end:])):
                    raise syntax.broken_quote(line + charsets.count_lines(data[:end]))
                data, rest = data[:end], data[end:] + rest
                plain = syntax.is_plain(data)
            if data and header_ahead:
                end = syntax.first_row(data)
                data, line, header_ahead = data[end:], line + charsets.count_lines(data[:end]), False
            if data:
                yield line, data, plain
                line += charsets.count_lines(data)
            if len(rest) > ROW_BYTES:
                raise syntax.broken_quote(line) if b"\n" in rest else _too_long(line)

    def _parse_quickly(self, data: bytes) -> list[pa.Array] | None:
        """None if a row is irregular: the exact parser then reads it, or says what is wrong with it."""
        syntax, separator = self._syntax, self._syntax.separator
        if data.startswith(_MARK):  # which pyarrow would drop
            return None
        if syntax.spaced:
            data, separator = data.replace(separator.encode(), separator[0].encode()), separator[0]
        if len(separator.encode()) > 1:
            if b"\x1f" in data:
                return None
            data, separator = data if separator == NO_SEPARATOR else data.replace(separator.encode(), b"\x1f"), "\x1f"
        names = [str(i) for i in range(self._width)]
        escaped = syntax.quoting == "backslash" and syntax.has_quotes(data)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=syntax.quote or False,
                    escape_char="\\" if escaped else False,
                    newlines_in_values=True,
                    ignore_empty_lines=not self._empty_line_is_a_row,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        unnamed = set(range(self._width)) - set(self.header.places)
        if any(pc.any(pc.invert(_blank(columns[i]))).as_py() for i in unnamed):
            return None
        return [columns[i] for i in self.header.places]

    @property
    def _empty_line_is_a_row(self) -> bool:
        return self.layout.verbatim and self._width == 1

    def _parse_exactly(self, data: bytes, line: int) -> list[pa.Array]:
        places, needed = self.header.places, self._needed
        unnamed = sorted(set(range(needed)) - set(places))
        rows = []
        for row in self._syntax.rows(data.decode(), line):
            cells = row.cells
            if len(cells) < needed:
                if is_blank(cells):
                    continue
                if not self.layout.short_rows:
                    raise self._ragged(row)
                cells = [*cells, *[None] * (needed - len(cells))]
            elif len(cells) > needed and not is_blank(cells[needed:]):
                raise self._ragged(row)
            if filled := [i for i in unnamed if trim(cells[i])]:
                raise invalid(f"has a value in line {row.line}, field {filled[0] + 1}, where its header has no name")
            rows.append(cells)
        return [pa.array([cells[i] for cells in rows], pa.string()) for i in places]

    def _ragged(self, row: Row) -> HanseError:
        count = len(row.cells) if len(row.cells) < self._needed else extent(row.cells)
        if count < self._needed:
            fix = "mend or remove that line, or pass --short-rows if rows may end early"
        elif self._needed == 1:
            fix = "pass --separator none if each line is one value, or --header-line N if the header comes later"
        else:
            fix = "put a value that holds the separator in quotes, or check --separator and --header-line"
        fields = "1 field" if count == 1 else f"{count} fields"
        return invalid(f"has {fields} in line {row.line}, but {self._needed} in its header; {fix}")

    def _check_swallowed(self, columns: list[pa.Array]) -> None:
        """Two stray quotes in one column are sound CSV, yet make one value of all the rows between them."""
        for name, column in zip(self.header.names, columns, strict=True):
            breaks = pc.count_substring(column, "\n")
            separators = pc.count_substring(column, self._syntax.separator)
            if pc.and_(pc.greater(breaks, 0), pc.equal(separators, pc.multiply(breaks, self._width - 1))).true_count:
                self._warn(
                    f'column "{name}" has a quoted value of several lines that look like rows; '
                    "if its quotes are ordinary characters, pass --quoting none"
                )

    def _without_filler(self, columns: list[pa.Array]) -> list[pa.Array]:
        """Drops blank rows, and the header where it comes again because files were joined."""
        drop = _in_every_column(columns, lambda i: _blank(columns[i]))
        if drop is not None and len(columns) == 1:  # there, "" is how a row with an empty value is written
            drop = pc.and_(drop, pc.not_equal(columns[0], "").fill_null(True))
        if self.header.line:
            names = [self.header.cells[place] for place in self.header.places]
            again = _in_every_column(columns, lambda i: _equals(columns[i], names[i]))
            if again is not None and len(columns) == 1:
                self._warn("a row equals the header, and is kept as a value; remove it if files were joined")
            elif again is not None:
                self._warn("the header comes again further down, and is skipped there")
                drop = again if drop is None else pc.or_(drop, again)
        return columns if drop is None else [column.filter(pc.invert(drop)) for column in columns]


def _in_every_column(columns: list[pa.Array], test: Callable[[int], pa.Array]) -> pa.Array | None:
    """The rows in which every column passes, or None. Nearly always the first column settles it."""
    masks = []
    for i in range(len(columns)):
        masks.append(test(i))
        if not masks[-1].true_count:
            return None
    mask = reduce(pc.and_, masks)
    return mask if mask.true_count else None


def _blank(column: pa.Array) -> pa.Array:
    return pc.or_(pc.utf8_is_space(column), pc.equal(pc.binary_length(column), 0)).fill_null(True)


def _equals(column: pa.Array, name: str) -> pa.Array:
    return pc.equal(pc.utf8_trim(column, " \t").fill_null(""), name)


def _check_text(data: bytes, line: int) -> None:
    if (at := data.find(b"\0")) >= 0:
        raise charsets.zero_byte(line + charsets.count_lines(data[:at]))


def _too_long(line: int) -> HanseError:
    return HanseError(Problem.TOO_LARGE, f"has more than {ROW_BYTES >> 20} MiB in line {line}, the limit for a row")
