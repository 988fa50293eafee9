"""Arithmetic on vectors of additive shares modulo 2^128. Sums are local; all else rests on four operations of spu.

A party shares its own value by keeping it whole while the other takes zero. That shows nothing, since spu's protocols
hide any shares that they are given, and a share is sent only to a party that is to learn the sum.
"""

from collections.abc import Sequence
from itertools import chain
from operator import add, sub
from typing import Protocol

from hanse.apps.sql.engine.link import Link

Shares = list[int]  # not reduced, until they are sent

WIDEST = 124  # bits of magnitude that leave room for a difference and its sign

_MODULUS = 2**128


class Primitives(Protocol):
    """`width` is the bytes of the ring to work in, which the result is in too."""

    def select(self, bits: Shares, values: Shares) -> Shares: ...
    def multiply(self, left: Shares, right: Shares) -> Shares: ...
    def negative(self, values: Shares, width: int) -> Shares: ...
    def zero(self, values: Shares, width: int) -> Shares: ...


def pack(values: Shares, width: int = 16) -> bytes:
    mask = (1 << 8 * width) - 1
    return b"".join([(value & mask).to_bytes(width, "little") for value in values])


def unpack(data: bytes, width: int = 16) -> Shares:
    read = int.from_bytes
    return [read(data[at : at + width], "little") for at in range(0, len(data), width)]


def plus(left: Shares, right: Shares) -> Shares:
    return list(map(add, left, right))


def minus(left: Shares, right: Shares) -> Shares:
    return list(map(sub, left, right))


def times(values: Shares, factor: int) -> Shares:
    return [value * factor for value in values]


def joined(columns: Sequence[Shares]) -> Shares:
    return list(chain.from_iterable(columns))


def split(values: Shares, parts: int) -> list[Shares]:
    size = len(values) // parts if parts else 0
    return [values[part * size : (part + 1) * size] for part in range(parts)]


class Ring:
    """A bit is a share of 0 or 1. `bits` bounds a magnitude: it is at most 2^bits."""

    def __init__(self, link: Link, primitives: Primitives) -> None:
        self.link, self._primitives = link, primitives
        self.first = link.first

    def public(self, values: Sequence[int]) -> Shares:
        return list(values) if self.first else [0] * len(values)

    def constant(self, value: int, count: int) -> Shares:
        return [value * self.first] * count

    def offset(self, values: Shares, amount: int) -> Shares:
        return [value + amount for value in values] if self.first else values

    def invert(self, bits: Shares) -> Shares:
        return [self.first - bit for bit in bits]

    def select(self, bits: Shares, values: Shares) -> Shares:
        """The value where the bit is set, and else 0. Of two bits, it is their AND."""
        return self._primitives.select(bits, values)

    def select_each(self, bits: Shares, columns: Sequence[Shares]) -> list[Shares]:
        return split(self.select(bits * len(columns), joined(columns)), len(columns))

    def choose(self, bits: Shares, then: Sequence[Shares], otherwise: Sequence[Shares]) -> list[Shares]:
        changes = self.select_each(bits, [minus(a, b) for a, b in zip(then, otherwise, strict=True)])
        return [plus(b, change) for b, change in zip(otherwise, changes, strict=True)]

    def every(self, columns: Sequence[Shares]) -> Shares:
        result = columns[0]
        for column in columns[1:]:
            result = self.select(result, column)
        return result

    def either(self, left: Shares, right: Shares) -> Shares:
        return minus(plus(left, right), self.select(left, right))

    def multiply(self, *pairs: tuple[Shares, Shares]) -> list[Shares]:
        left, right = (joined([pair[side] for pair in pairs]) for side in (0, 1))
        return split(self._primitives.multiply(left, right), len(pairs))

    def negative(self, values: Shares, bits: int) -> Shares:
        if bits > 62:
            return self._primitives.negative(values, 16)
        return self.select(self._primitives.negative(values, 8), self.constant(1, len(values)))

    def zero(self, values: Shares, bits: int) -> Shares:
        if bits > 62:
            return self._primitives.zero(values, 16)
        return self.select(self._primitives.zero(values, 8), self.constant(1, len(values)))

    def equal(self, left: Sequence[Shares], right: Sequence[Shares], bits: int) -> Shares:
        return self.every(split(self.zero(minus(joined(left), joined(right)), bits + 1), len(left)))

    def less(self, left: Sequence[Shares], right: Sequence[Shares], bits: int) -> Shares:
        """Word by word, the first deciding."""
        differences = [minus(a, b) for a, b in zip(left, right, strict=True)]
        below = split(self.negative(joined(differences), bits + 1), len(left))
        same = split(self.zero(joined(differences[:-1]), bits + 1), len(left) - 1)
        result = below.pop()
        while below:
            result = plus(below.pop(), self.select(same.pop(), result))
        return result

    def shift(self, values: Shares, places: int) -> Shares:
        """Divides by 2^places, rounding down, and exactly. (spu's own truncation may be one out.)

        Each party shifts its share. What is left to add is the carry out of the low bits, and to take away, the
        wrap around the modulus. A value without its top bit wraps just when either share has that bit.
        """
        own = [value % _MODULUS for value in self.offset(values, 2**126)]
        tops, nothing = [value >> 127 for value in own], [0] * len(own)
        wraps = self.either(*((tops, nothing) if self.first else (nothing, tops)))
        low = self.offset([value & ((1 << places) - 1) for value in own], -(1 << places))
        carries = self.invert(self.negative(low, places))
        parts = zip(own, carries, wraps, strict=True)
        return self.offset(
            [(v >> places) + carry - (wrap << 128 - places) for v, carry, wrap in parts], -(1 << 126 - places)
        )

    def open_bits(self, bits: Shares) -> list[int]:
        """To both parties."""
        own = bytes([bit & 1 for bit in bits])
        return [a ^ b for a, b in zip(own, self.link.swap(own), strict=True)]

    def any(self, bits: Shares) -> bool:
        """Tells both parties whether some bit is set, but not which or how many."""
        return not self.open_bits(self.zero([sum(bits)], 62))[0]

    def open_to(self, receiving: bool, values: Shares) -> list[int]:
        if not receiving:
            self.link.send(pack(values))
            return []
        totals = plus(values, unpack(self.link.receive(16 * len(values))))
        return [(total + 2**127) % _MODULUS - 2**127 for total in totals]
