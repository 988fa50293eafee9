"""A receiver's output: its matched rows in key order, then the unmatched rows that the join keeps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from hanse.apps.failures import Failure
from hanse.apps.psi.plan import Join
from hanse.apps.psi.reorder import reorder
from hanse.apps.psi.setup import PsiSetup
from hanse.apps.workspace import Workspace
from hanse.model.errors import HanseError
from hanse.tables.reader import OpenTable
from hanse.tables.writer import write_csv

ROWS_OF_A_KEY = 10_000_000
MOST_ROWS = 2**32


@dataclass(frozen=True)
class Matches:
    keys: int
    repeated: bool  # whether the table `repeats` has any
    row_counts: Mapping[str, int]  # of the parties that empty rows stand for


def write_result(setup: PsiSetup, work: Workspace, table: OpenTable, matches: Matches) -> int:
    """Returns the number of rows."""
    try:
        sections = _sections(setup, work, matches)
        written = sum(size for size, _ in sections)
        if not written and setup.plan.fail_if_empty:
            raise Failure("the result is empty, and allow_empty_result is false", "set allow_empty_result to true")
        write_csv(setup.outputs[setup.plan.output], table.columns, _rows(work, table, sections))
    except HanseError as error:
        raise Failure(f"table {setup.table.name} {error}") from None
    return written


def _sections(setup: PsiSetup, work: Workspace, matches: Matches) -> list[tuple[int, str | None]]:
    """Each section's size, and SQL for which row goes to which place in it. None stands for empty rows."""
    sections: list[tuple[int, str | None]] = []
    if setup.plan.join != Join.DIFFERENCE:
        if matches.repeated:
            sections.append(_combinations(setup, work))
        else:
            matched = "SELECT n, row_number() OVER (ORDER BY key) AS place FROM matched"
            sections.append((matches.keys, matched))
    for party in setup.plan.keeping_unmatched(setup.parties):
        if party == setup.me:
            unmatched = "FROM rows ANTI JOIN matched USING (digest)"
            places = f"SELECT n, row_number() OVER (ORDER BY key NULLS LAST, n) AS place {unmatched}"
            sections.append((work.number(f"SELECT count(*) {unmatched}"), places))
        elif party in matches.row_counts:
            extra = work.number(f"SELECT sum(copies - 1) FROM repeats WHERE party = {setup.parties.index(party)}")
            sections.append((max(matches.row_counts[party] - matches.keys - extra, 0), None))
    return sections


def _combinations(setup: PsiSetup, work: Workspace) -> tuple[int, str]:
    """A key's rows count through the parties' copies like the digits of a number, the last party's fastest."""
    position = setup.parties.index(setup.me)
    work.run(
        "CREATE TABLE combined AS SELECT digest, product(copies) AS size, "
        f"coalesce(product(copies) FILTER (party > {position}), 1) AS stride FROM repeats GROUP BY digest"
    )
    largest, total = work.numbers(
        "SELECT least(max(size), 1e18), least(sum(coalesce(size, 1)), 1e18) "
        "FROM matched LEFT JOIN combined USING (digest)"
    )
    if largest > ROWS_OF_A_KEY or total > MOST_ROWS:
        # A failure may be shown to a party that is no receiver, so the numbers go only to the log.
        print(f"joining the duplicates would give {total:,} rows, {largest:,} of them for one key", flush=True)
        raise Failure(
            f"joining the duplicates would give over {ROWS_OF_A_KEY:,} rows for one key, or {MOST_ROWS:,} in all",
            "remove placeholder keys such as N/A, or use --duplicates distinct",
        )
    work.run(
        "CREATE TABLE blocks AS SELECT digest, copies, size, stride, "
        "(sum(size) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING))::BIGINT - size AS start FROM ("
        " SELECT digest, key, copies, coalesce(size, 1)::BIGINT AS size, coalesce(stride, 1)::BIGINT AS stride"
        " FROM matched LEFT JOIN combined USING (digest))"
    )
    return total, (
        "SELECT n, start + (turn // stride * copies + copy) * stride + turn % stride AS place FROM ("
        " SELECT n, copy, start, stride, copies, unnest(range(size // copies)) AS turn FROM ("
        "  SELECT n, start, stride, copies, size, row_number() OVER (PARTITION BY digest ORDER BY n) - 1 AS copy"
        "  FROM rows JOIN blocks USING (digest)))"
    )


def _rows(work: Workspace, table: OpenTable, sections: list[tuple[int, str | None]]) -> Iterator[pa.RecordBatch]:
    for size, places in sections:
        if places is None:
            step = max(2**20 // len(table.columns), 1)
            for start in range(0, size, step):
                nothing = pa.nulls(min(step, size - start), pa.string())
                yield pa.record_batch([nothing] * len(table.columns), names=table.columns)
        elif size:
            moves = work.batches(f"SELECT n, place FROM ({places}) ORDER BY n")
            yield from reorder(table.batches(), moves, work.new_path(".arrow"))
