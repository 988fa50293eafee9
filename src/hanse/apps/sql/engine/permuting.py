"""Moves shared rows in an order that only one party knows, or that neither does.

The rows pass through a Beneš network, whose switches are set by bits that one party shares (Mohassel and Sadeghian,
"How to Hide Circuits in MPC", 2013). When each party does that in turn with a random order of its own, neither knows
the outcome.
"""

from collections.abc import Sequence

from hanse.apps.sql.engine.clear import random_order
from hanse.apps.sql.engine.ring import Ring, Shares


def permute(ring: Ring, columns: Sequence[Shares], order: Sequence[int] | None) -> list[Shares]:
    """Row `order[n]` becomes row n. The party that does not know the order passes None."""
    count = len(columns[0])
    if count < 2:
        return list(columns)
    size = 1 << (count - 1).bit_length()
    strides = [1 << level for level in range(size.bit_length() - 1)]
    layers = [] if order is None else _route([*order, *range(count, size)], strides)
    rows = [column + [0] * (size - count) for column in columns]
    for layer, stride in enumerate([*strides, *reversed(strides)]):
        lows = [row for row in range(size) if not row & stride]
        crossed = [layers[layer][row] for row in lows] if layers else [0] * len(lows)
        changes = ring.select_each(crossed, [[column[row + stride] - column[row] for row in lows] for column in rows])
        for column, column_changes in zip(rows, changes, strict=True):
            for row, change in zip(lows, column_changes, strict=True):
                column[row] += change
                column[row + stride] -= change
    return [column[:count] for column in rows]


def _route(order: list[int], strides: list[int]) -> list[bytearray]:
    """For each layer, which rows change places with the row that is one stride on."""
    size = len(order)
    inward, outward = [], []
    for stride in strides:
        target = inverse(order)
        entering, leaving, inner = bytearray(size), bytearray(size), [-1] * size
        for start in range(size):
            # The two rows of a switch must take different halves, on the way in and on the way out.
            out = start
            while inner[out & ~stride] < 0:
                source = order[out]
                inner[out & ~stride] = source & ~stride
                leaving[out & ~stride], entering[source & ~stride] = bool(out & stride), bool(source & stride)
                partner = target[source ^ stride]
                inner[partner | stride] = source | stride
                out = partner ^ stride
        inward.append(entering)
        outward.append(leaving)
        order = inner
    return [*inward, *reversed(outward)]


def inverse(order: Sequence[int]) -> list[int]:
    result = [0] * len(order)
    for place, row in enumerate(order):
        result[row] = place
    return result


class Shuffle:
    def __init__(self, ring: Ring, count: int) -> None:
        self._ring = ring
        self._own: list[int] = random_order(count).to_pylist()

    def apply(self, columns: Sequence[Shares]) -> list[Shares]:
        return self._in_turn(columns, self._own, self._ring.first)

    def undo(self, columns: Sequence[Shares]) -> list[Shares]:
        return self._in_turn(columns, inverse(self._own), not self._ring.first)

    def _in_turn(self, columns: Sequence[Shares], order: list[int], begin: bool) -> list[Shares]:
        columns = permute(self._ring, columns, order if begin else None)
        return permute(self._ring, columns, None if begin else order)
