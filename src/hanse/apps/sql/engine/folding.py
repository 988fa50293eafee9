"""COUNT, SUM, MIN and MAX of shared columns: over all rows, by one party's groups, or by keys that nobody sees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from hanse.apps.sql.engine.arithmetic import within
from hanse.apps.sql.engine.permuting import Shuffle, permute
from hanse.apps.sql.engine.ring import WIDEST, Ring, Shares
from hanse.apps.sql.engine.secrets import Secret, cleaned, validity
from hanse.apps.sql.engine.sorting import Columns, Combine, Digit, Sorted, added, digits, ends, packed, running
from hanse.apps.sql.query import Type


class Folding:
    """One aggregate: the columns that it starts from, how two rows become one, and what the last row means."""

    def __init__(self, ring: Ring, function: str, argument: Secret) -> None:
        self._ring, self._function = ring, function
        self._count_bits = len(argument).bit_length()
        if function != "count":
            argument = cleaned(ring, within(ring, argument, WIDEST - (self._count_bits if function == "sum" else 2)))
        self._argument = argument
        self.columns = [validity(ring, argument), *(argument.words if function != "count" else ())]
        self.adds = function in ("count", "sum")
        self.combine: Combine = added if self.adds else self._better

    def _better(self, left: Columns, right: Columns) -> Columns:
        def key(row: Columns) -> list[Digit]:
            words = digits(self._ring, replace(self._argument, words=row[1:], valid=None), self._function == "min")
            return packed([Digit(row[0], 1), *words])

        a, b = key(left), key(right)
        worse = self._ring.less([d.shares for d in a], [d.shares for d in b], max(d.bits for d in a))
        return self._ring.choose(worse, right, left)

    def result(self, columns: Columns) -> Secret:
        ring, (count, *words) = self._ring, columns
        if self._function == "count":
            return Secret(Type.INT, [count], None, self._count_bits)
        if self._function == "sum":
            some = ring.invert(ring.zero(count, self._count_bits))
            return Secret(self._argument.type, words, some, self._argument.bits + self._count_bits)
        return replace(self._argument, words=words, valid=count)


def fold_all(folding: Folding) -> Secret:
    columns = folding.columns
    if folding.adds or not columns[0]:
        return folding.result([[sum(column)] for column in columns])
    while half := len(columns[0]) // 2:
        best = folding.combine([c[:half] for c in columns], [c[half : 2 * half] for c in columns])
        columns = [new + old[2 * half :] for new, old in zip(best, columns, strict=True)]
    return folding.result(columns)


def fold_known_groups(ring: Ring, folding: Folding, count: int, groups: list[int | None] | None) -> Secret:
    """One party has `groups`, with None for a row that is in none. No group is empty."""
    rows = len(folding.columns[0])
    if not count or (folding.adds and count <= 2 * rows.bit_length()):  # then a pass for each group is the cheaper
        totals: Columns = [[] for _ in folding.columns]
        for wanted in range(count):
            inside = [0] * rows if groups is None else [int(group == wanted) for group in groups]
            for total, column in zip(totals, ring.select_each(inside, folding.columns), strict=True):
                total.append(sum(column))
        return folding.result(totals)
    order, starts, lasts_first = None, [0] * rows, None
    if groups is not None:
        numbers = [count if group is None else group for group in groups]
        order = sorted(range(rows), key=numbers.__getitem__)
        starts = [int(not place or numbers[row] != numbers[order[place - 1]]) for place, row in enumerate(order)]
        lasts_first = sorted(range(rows), key=lambda place: place + 1 < rows and not starts[place + 1])
    scanned = running(ring, permute(ring, folding.columns, order), starts, folding.combine)
    return folding.result([column[:count] for column in permute(ring, scanned, lasts_first)])


def fold_hidden_groups(
    ring: Ring, keys: list[Secret], live: Shares | None, carried: list[Secret], foldings: list[Folding], threshold: int
) -> tuple[int, list[Secret]]:
    """The number of groups that are large enough, then the carried keys and the totals, in an order nobody knows."""
    count = len(keys[0])
    live = ring.constant(1, count) if live is None else live
    key = [Digit(live, 1), *(digit for secret in keys for digit in digits(ring, secret))]
    blocks = [[live], *([validity(ring, secret), *secret.words] for secret in carried), *(f.columns for f in foldings)]
    rows = Sorted(ring, count, [key], [column for block in blocks for column in block])
    starts, blocks = rows.starts(0), _in_blocks(rows.payload, blocks)
    (sizes,) = running(ring, blocks[0], starts)
    large = ring.invert(ring.negative(ring.offset(sizes, -min(threshold, count + 1)), count.bit_length() + 1))
    blocks[0] = [ring.select(ends(ring, starts), large)]
    for place, folding in enumerate(foldings, 1 + len(carried)):
        blocks[place] = running(ring, blocks[place], starts, folding.combine)
    shuffled = Shuffle(ring, count).apply([column for block in blocks for column in block])
    kept = [row for row, bit in enumerate(ring.open_bits(shuffled[0])) if bit]
    blocks = _in_blocks([[column[row] for row in kept] for column in shuffled], blocks)
    readers: list[Callable[[Columns], Secret]] = [partial(_refilled, secret) for secret in carried]
    readers += [folding.result for folding in foldings]
    return len(kept), [read(block) for read, block in zip(readers, blocks[1:], strict=True)]


def _refilled(secret: Secret, columns: Columns) -> Secret:
    return replace(secret, valid=columns[0], words=columns[1:])


def _in_blocks(columns: Columns, like: Sequence[Columns]) -> list[Columns]:
    rest = iter(columns)
    return [[next(rest) for _ in block] for block in like]
