"""Puts a table's rows in a new order, in bounded memory whatever their number and width."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

RUN_BYTES = 32 * 2**20
_PIECES = 128  # of a run. The merge holds about one piece of each


def reorder(rows: Iterable[pa.RecordBatch], moves: Iterable[pa.RecordBatch], scratch: Path) -> Iterator[pa.RecordBatch]:
    """`moves` has the columns `n` (a row, in rising order) and `place` (where a copy of it goes)."""
    for table in _merged(_runs(_placed(rows, moves)), scratch):
        yield from table.remove_column(0).to_batches(max_chunksize=2**16)


def _placed(rows: Iterable[pa.RecordBatch], moves: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows that are wanted, with their places as a first column."""
    batches, start, end = iter(rows), 0, 0
    for move in moves:
        while len(move):
            while move["n"][0].as_py() >= end:
                batch = next(batches)
                start, end = end, end + len(batch)
                # A long row may be wanted a great many times.
                longest = sum(pc.max(pc.binary_length(column)).as_py() or 0 for column in batch.columns)
                step = max(RUN_BYTES // (longest + 8 * batch.num_columns), 1)
            head = move[: min(step, len(batch) * 2)]
            head = head[: pc.sum(pc.less(head["n"], end)).as_py()]
            yield batch.take(pc.subtract(head["n"], start)).add_column(0, "", head["place"])
            move = move[len(head) :]


def _runs(placed: Iterable[pa.RecordBatch]) -> Iterator[tuple[pa.Table, bool]]:
    """Sorted portions, and whether more follow."""
    gathered: list[pa.RecordBatch] = []
    size = 0
    for batch in placed:
        if size >= RUN_BYTES:
            yield _sorted(gathered), True
            gathered, size = [], 0
        gathered.append(batch)
        size += batch.nbytes
    if gathered:
        yield _sorted(gathered), False


def _merged(runs: Iterator[tuple[pa.Table, bool]], scratch: Path) -> Iterator[pa.Table]:
    run, more = next(runs, (None, False))
    if run is None:
        return
    if not more:
        yield run
        return
    firsts: list[tuple[int, int]] = []  # each piece's first place, and its number in the file
    with pa.ipc.new_file(str(scratch), run.schema) as writer:
        while run is not None:
            for piece in run.to_batches(max_chunksize=len(run) // _PIECES + 1):
                firsts.append((piece[0][0].as_py(), len(firsts)))
                writer.write_batch(piece)
            run, _ = next(runs, (None, False))
    with pa.OSFile(str(scratch)) as file:
        pieces = pa.ipc.open_file(file)
        held, fresh = [], 0
        for (_, number), (unread, _) in pairwise([*sorted(firsts), (2**62, 0)]):
            held.append(pieces.get_batch(number))
            fresh += held[-1].nbytes
            if fresh >= RUN_BYTES or unread == 2**62:
                # No piece still on disk has a place before `unread`.
                table = _sorted(held)
                ready = pc.sum(pc.less(table[0], unread)).as_py()
                yield table[:ready]
                held, fresh = table[ready:].to_batches(), 0


def _sorted(batches: list[pa.RecordBatch]) -> pa.Table:
    table = pa.Table.from_batches(batches).combine_chunks()
    return table.take(pc.sort_indices(table[0]))
