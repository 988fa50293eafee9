"""Reads a party's keys into its workspace.

`rows` has every row that takes part: its number `n` from 0, its `key` to sort by, the key's salted `digest`, and
a random `luck` to shuffle by. `keys` has each key once, with the `n` of its first row and how many `copies` take part.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from hanse.apps.failures import Failure
from hanse.apps.psi.keys import key_of
from hanse.apps.psi.plan import Duplicates, Side
from hanse.apps.psi.setup import PsiSetup
from hanse.apps.workspace import Workspace, digest_of
from hanse.model.errors import HanseError
from hanse.tables.mangling import Mangling
from hanse.tables.reader import OpenTable, open_table

_INSERT_BYTES = 8 * 2**20
_SORTED_LETTERS = 256


@dataclass(frozen=True)
class Counts:
    read: int
    empty: int  # rows with no key
    keys: int  # distinct
    dropped: int  # rows that repeat a key, under the policy `distinct`

    @property
    def repeats(self) -> int:
        """Rows that repeat a key and take part."""
        return self.read - self.empty - self.keys - self.dropped


def load_rows(setup: PsiSetup, work: Workspace, salt: bytes) -> tuple[OpenTable, Counts]:
    name, side = setup.table.name, setup.side(setup.me)
    work.run("CREATE TABLE rows (n BIGINT, key VARCHAR, digest BLOB, luck UBIGINT)")
    digest = digest_of(f"'{salt.hex()}' || key")
    # Sorting by whole keys would need memory in proportion to their length. Every party has the same digests.
    insert = (
        f"INSERT INTO rows SELECT n, if(length(key) > {_SORTED_LETTERS}, "
        f"left(key, {_SORTED_LETTERS}) || hex(digest), key), digest, luck "
        f"FROM (SELECT *, {digest} AS digest FROM arriving)"
    )
    read = 0
    try:
        table = open_table(Path(setup.table.path or ""), setup.table.layout)
        for keys in _keys(setup, table, _columns(name, side, table)):
            luck = pa.Array.from_buffers(pa.uint64(), len(keys), [None, pa.py_buffer(os.urandom(8 * len(keys)))])
            arriving = pa.table({"n": pa.arange(read, read + len(keys)), "key": keys, "luck": luck})
            work.run_on(arriving, insert)
            read += len(keys)
    except HanseError as error:
        raise Failure(f"table {name} {error}", "mend the file or its layout, and add the table again") from None
    keyed, distinct = work.numbers("SELECT count(digest), count(DISTINCT digest) FROM rows")
    dropped = 0
    if keyed > distinct:
        work.run(
            "CREATE TABLE repeated AS SELECT digest, min(n) AS first, count(*) AS copies "
            "FROM rows WHERE digest IS NOT NULL GROUP BY digest HAVING count(*) > 1"
        )
        if side.duplicates == Duplicates.REFUSE:
            raise _refusal(name, side, work)
        if side.duplicates == Duplicates.DISTINCT:
            dropped = work.number("DELETE FROM rows USING repeated r WHERE rows.digest = r.digest AND n > r.first")
    if keyed - dropped == distinct:
        work.run("CREATE VIEW keys AS SELECT *, 1::BIGINT AS copies FROM rows WHERE digest IS NOT NULL")
    else:
        work.run(
            "CREATE VIEW keys AS SELECT rows.*, coalesce(copies, 1) AS copies "
            "FROM rows LEFT JOIN repeated USING (digest) WHERE rows.digest IS NOT NULL AND n = coalesce(first, n)"
        )
    return table, Counts(read, read - keyed, distinct, dropped)


def _columns(name: str, side: Side, table: OpenTable) -> list[str]:
    advice = f"change {side.keys_setting or f'the key of {name}'}, then submit the job again"
    try:
        columns = [table.column(key) for key in side.keys]
    except HanseError as error:
        raise Failure(f"table {name} {error}", advice) from None
    if twice := [column for column in columns if columns.count(column) > 1]:
        raise Failure(f'the key of table {name} has the column "{twice[0]}" twice', advice)
    return columns


def _keys(setup: PsiSetup, table: OpenTable, columns: list[str]) -> Iterator[pa.ChunkedArray]:
    """In portions large enough to be worth a statement."""
    gathered, size, mangling = [], 0, Mangling(keys=True)
    for batch in table.batches(columns):
        mangling.see(batch)
        gathered.append(key_of([batch.column(column) for column in columns], setup.plan.normalisation))
        size += gathered[-1].nbytes
        if size >= _INSERT_BYTES:
            yield pa.chunked_array(gathered)
            gathered, size = [], 0
    if gathered:
        yield pa.chunked_array(gathered)
    table.warnings[:0] = mangling.warnings()  # they mean lost matches, and a long note is cut


def _refusal(name: str, side: Side, work: Workspace) -> Failure:
    keys = work.number("SELECT count(*) FROM repeated")
    first, second = work.numbers(
        "SELECT first + 1, n + 1 FROM rows JOIN repeated USING (digest) WHERE n > first ORDER BY n LIMIT 1"
    )
    policy = "--duplicates distinct (the first row of each key) or --duplicates join (every combination)"
    if side.duplicates_setting:
        advice = f"remove the repeats, or set {side.duplicates_setting} to true"
    else:
        advice = f"remove the repeats, or run `hanse psi` with {policy}"
    return Failure(
        f"table {name} has {keys:,} duplicate key{'s' if keys > 1 else ''} (first in data rows {first:,} and "
        f"{second:,}), and the --duplicates policy is refuse",
        advice,
    )
