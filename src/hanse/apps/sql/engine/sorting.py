"""Sorts shared rows without showing their order, and what follows from that: ranks, and IN.

The rows are shuffled, and their keys made distinct. Then quicksort may open its comparisons, since they are those of
a random order (Hamada et al., "Practically Efficient Multi-party Sorting Protocols from Comparison Sort Algorithms",
2012).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hanse.apps.sql.engine.arithmetic import within
from hanse.apps.sql.engine.permuting import Shuffle, inverse
from hanse.apps.sql.engine.ring import WIDEST, Ring, Shares, joined, minus, plus, times
from hanse.apps.sql.engine.secrets import Secret, cleaned, concatenate, validity
from hanse.apps.sql.query import Type

Columns = list[Shares]
Combine = Callable[[Columns, Columns], Columns]


@dataclass(frozen=True)
class Digit:
    """A part of a key, from 0 to below 2^bits."""

    shares: Shares
    bits: int


def digits(ring: Ring, secret: Secret, descending: bool = False, nulls_first: bool = True) -> list[Digit]:
    secret = cleaned(ring, within(ring, secret, WIDEST - 2))
    sign = -1 if descending else 1
    found = [Digit(ring.offset(times(word, sign), 2**secret.bits), secret.bits + 2) for word in secret.words]
    if secret.valid is None:
        return found
    return [Digit(secret.valid if nulls_first else ring.invert(secret.valid), 1), *found]


def packed(key: Sequence[Digit]) -> list[Digit]:
    words: list[Digit] = []
    for digit in key:
        if words and words[-1].bits + digit.bits <= WIDEST:
            last = words.pop()
            digit = Digit(plus(times(last.shares, 1 << digit.bits), digit.shares), last.bits + digit.bits)
        words.append(digit)
    return words


class Sorted:
    """By several keys in turn. `payload` moves along."""

    def __init__(self, ring: Ring, count: int, keys: Sequence[Sequence[Digit]], payload: Sequence[Shares] = ()) -> None:
        self._ring, self._count, self._shuffle = ring, count, Shuffle(ring, count)
        words = [packed(key) for key in (*keys, [Digit(ring.public(range(count)), count.bit_length())])]
        moved = iter(self._shuffle.apply([*(digit.shares for key in words for digit in key), *payload]))
        words = [[Digit(next(moved), digit.bits) for digit in key] for key in words]
        self._order = self._quicksort(packed([digit for key in words for digit in key]))
        self._keys = [[Digit(self._arranged(digit.shares), digit.bits) for digit in key] for key in words]
        self.payload = [self._arranged(column) for column in moved]

    def _arranged(self, column: Shares) -> Shares:
        return [column[row] for row in self._order]

    def _quicksort(self, key: list[Digit]) -> list[int]:
        ring, bits = self._ring, max(digit.bits for digit in key)
        runs = [list(range(self._count))]
        while pairs := [(row, run[0]) for run in runs for row in run[1:]]:
            rows, pivots = ([[digit.shares[pair[side]] for pair in pairs] for digit in key] for side in (0, 1))
            below = dict(zip((row for row, _ in pairs), ring.open_bits(ring.less(rows, pivots, bits)), strict=True))
            parts = (([r for r in run[1:] if below[r]], run[:1], [r for r in run[1:] if not below[r]]) for run in runs)
            runs = [run for three in parts for run in three if run]
        return [row for run in runs for row in run]

    def starts(self, place: int) -> Shares:
        """Bits for the rows where the key in this place differs from the row before."""
        ring, key = self._ring, self._keys[place]
        if not key or self._count < 2:
            return ring.public([row == 0 for row in range(self._count)])
        same = ring.equal([d.shares[1:] for d in key], [d.shares[:-1] for d in key], max(d.bits for d in key))
        return ring.constant(1, 1) + ring.invert(same)

    def restore(self, columns: Sequence[Shares]) -> Columns:
        """From the sorted order to the first."""
        places = inverse(self._order)
        return self._shuffle.undo([[column[place] for place in places] for column in columns])


def ends(ring: Ring, starts: Shares) -> Shares:
    return starts[1:] + ring.constant(1, min(len(starts), 1))


def added(left: Columns, right: Columns) -> Columns:
    return [plus(a, b) for a, b in zip(left, right, strict=True)]


def running(ring: Ring, columns: Columns, starts: Shares, combine: Combine = added) -> Columns:
    """Combines each row with all before it, back to the last start. In about 2n steps and 2 log n rounds."""
    count = len(starts)
    if count < 2:
        return columns

    def after(before: Columns, first: int) -> Columns:
        own = [column[first::2] for column in columns]
        return ring.choose(starts[first::2], own, combine([column[: len(own[0])] for column in before], own))

    pairs = after([column[::2] for column in columns], 1)
    odd = running(ring, pairs, ring.either(starts[: count - 1 : 2], starts[1::2]), combine)
    result = [list(column) for column in columns]
    for column, at_odd, at_even in zip(result, odd, after(odd, 2), strict=True):
        column[1::2], column[2::2] = at_odd, at_even
    return result


def ranks(ring: Ring, count: int, partition: list[Digit], order: list[Digit], functions: Sequence[str]) -> list[Secret]:
    rows, ones = Sorted(ring, count, [partition, order]), ring.constant(1, count)
    starts = rows.starts(0)
    found = {"row_number": running(ring, [ones], starts)[0]}
    if not {"rank", "dense_rank"}.isdisjoint(functions):
        ties = ring.either(starts, rows.starts(1))
        found["rank"] = plus(minus(found["row_number"], running(ring, [ones], ties)[0]), ones)
        found["dense_rank"] = running(ring, [ties], starts)[0]
    if "partition size" in functions:
        from_the_end = running(ring, [ones], ends(ring, starts)[::-1])[0][::-1]
        found["partition size"] = minus(plus(found["row_number"], from_the_end), ones)
    restored = rows.restore([found[function] for function in functions])
    return [Secret(Type.INT, [column], None, count.bit_length()) for column in restored]


def among(ring: Ring, keys: list[Secret], others: list[Secret], live: Shares | None, with_nulls: bool) -> Secret:
    """Sorted together, with the others first among equals, a row is found if its run has had one of the others."""
    count, other_count = len(keys[0]), len(others[0])
    total = count + other_count
    live = ring.constant(1, other_count) if live is None else live
    usable = ring.every([live, *(validity(ring, other) for other in others)])
    key = [digit for pair in zip(keys, others, strict=True) for digit in digits(ring, concatenate(ring, list(pair)))]
    side = Digit(ring.public([1] * count + [0] * other_count), 1)
    rows = Sorted(ring, total, [key, [side]], [joined([[0] * count, usable])])
    (matches,) = rows.restore(running(ring, rows.payload, rows.starts(0)))
    found = ring.invert(ring.zero(matches[:count], total.bit_length()))
    if not with_nulls:
        return Secret(Type.BOOL, [found], None, 1)
    empty, no_nulls = ring.zero([sum(live), sum(live) - sum(usable)], total.bit_length())
    absent = ring.either([empty] * count, ring.select([no_nulls] * count, validity(ring, keys[0])))
    return Secret(Type.BOOL, [found], ring.either(found, absent), 1)
