"""Reads a table from end to end, to say what it holds or why it cannot be read."""

from pathlib import Path

from hanse.model.tables import Findings, Layout
from hanse.tables.headers import fold
from hanse.tables.mangling import Mangling
from hanse.tables.reader import open_table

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
