"""Reads a table from end to end, to say what it holds or why it cannot be read."""

from pathlib import Path

from hanse.model.errors import HanseError
from hanse.model.tables import Findings, Layout
from hanse.tables.headers import fold
from hanse.tables.mangling import Mangling
from hanse.tables.reader import open_table
from hanse.tables.sniffing import SEPARATORS
from hanse.tables.writer import WRITTEN

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計"})


def survey(path: Path, layout: Layout) -> Findings:
    table = open_table(path, layout)
    mangling, rows, last = Mangling(), 0, None
    for batch in table.batches():
        mangling.see(batch)
        rows, last = rows + batch.num_rows, batch.column(0)[-1].as_py()
    warnings = [*table.warnings, *mangling.warnings()[:20]]
    if fold(last or "").rstrip(":") in _TOTALS:
        warnings.append("the last row looks like a sum of the others, and is kept; remove it if it is not data")
    return Findings(table.layout, tuple(table.columns), rows, tuple(warnings))


def describe_output(path: Path) -> tuple[Layout, list[str]] | None:
    """The layout and columns of what an app wrote, or None if it is not a table.

    Plain CSV is taken as it is: guessing could go wrong, and rows of nulls keep two parties' results aligned.
    """
    for layout in (WRITTEN, Layout()):
        try:
            table = open_table(path, layout)
            if table.layout.verbatim:
                if len(table.columns) == 1 and _has_other_separator(path):
                    continue
                for _ in table.batches([]):
                    pass
            return table.layout, table.columns
        except HanseError:
            continue
    return None


def _has_other_separator(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(4096)
    return not header.startswith(b'"') and any(mark.encode() in header for mark in (*SEPARATORS, "\0"))
