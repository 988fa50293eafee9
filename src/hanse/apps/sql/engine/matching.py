"""Joins and IN across parties, by private set intersection of the digests of keys."""

import hashlib
import os
import struct
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hanse.apps.engines.dh import DiffieHellman
from hanse.apps.engines.spu import Spu
from hanse.apps.failures import broken_protocol
from hanse.apps.sql.engine.clear import MOST_ROWS, random_order, too_many_rows
from hanse.apps.sql.engine.link import Link
from hanse.apps.sql.steps import Membership
from hanse.apps.workspace import CHUNK, DIGEST, Workspace

_WORTH_SPU = 3000  # keys. With fewer, the built-in PSI is done before spu has started
_MOST_PLANES = MOST_ROWS.bit_length()
_HAS_NULL, _HAS_ROWS = b"null", b"rows"  # no key is encoded like these


@dataclass
class _Keyed:
    rows: dict[bytes, list[int]]  # by key, in a random order
    nulls: list[int]  # the rows that have a null in their key


def _keyed(columns: Sequence[pa.Array]) -> _Keyed:
    order = random_order(len(columns[0]))
    keyed, encode = _Keyed({}, []), msgspec.msgpack.Encoder().encode
    for row, *key in zip(order.to_pylist(), *(_plain(column.take(order)) for column in columns), strict=True):
        (keyed.nulls if None in key else keyed.rows.setdefault(encode(key), [])).append(row)
    return keyed


def _plain(column: pa.Array) -> list[object]:
    if pa.types.is_floating(column.type):
        column = pc.add(column, 0.0)  # -0.0 equals 0.0
    return list((column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).to_pylist())


class Matcher:
    def __init__(self, link: Link, work: Workspace, spu: Spu | None) -> None:
        """`spu` is None unless both parties have it."""
        self._link, self._work, self._spu = link, work, spu

    def match(self, columns: Sequence[pa.Array], left: bool, outer: bool) -> pa.Array:
        """This party's row for each row of the join, or null where an outer join has none.

        Both list the matches in the order of their digests, which is random and new for each join.
        """
        link, keyed, salt = self._link, _keyed(columns), self._salt()
        rows = {_digest(salt, key): found for key, found in keyed.rows.items()}
        common = self._intersect(rows, receiving=left)
        if left:
            link.send(b"".join(matched := sorted(common)))
        else:
            matched = list(_pieces(link.receive()))
            if not all(digest in rows for digest in matched):
                raise broken_protocol(link.other, "matches that are none")
        counts = struct.Struct(f"!{len(matched)}I")
        theirs = counts.unpack(link.swap(counts.pack(*(len(rows[digest]) for digest in matched))))
        if sum(len(rows[digest]) * count for digest, count in zip(matched, theirs, strict=True)) > MOST_ROWS:
            raise too_many_rows("the join")
        index: list[int | None] = []
        for digest, count in zip(matched, theirs, strict=True):
            index += [row for row in rows[digest] for _ in range(count)] if left else rows[digest] * count
        if outer and left:
            alone = pa.array(
                [*keyed.nulls, *(r for d, found in rows.items() if d not in common for r in found)], pa.int64()
            )
            link.send_number(len(alone))
            index += alone.take(random_order(len(alone))).to_pylist()
        elif outer:
            index += [None] * link.receive_number(MOST_ROWS)
        return pa.array(index, pa.int64())

    def ask(self, columns: Sequence[pa.Array], answer: Membership) -> pa.Array:
        """A count is asked for one binary digit at a time, so the other party learns nothing of which keys match."""
        keyed, salt = _keyed(columns), self._salt()
        planes = self._link.receive_number(_MOST_PLANES)
        asked = {_digest(salt, key, plane): (key, plane) for key in keyed.rows for plane in range(planes)}
        marks = [_digest(salt, mark) for mark in (_HAS_NULL, _HAS_ROWS) if answer == "in"]
        common = self._intersect([*asked, *marks], receiving=True)
        counts = [0] * len(columns[0])
        for key, plane in (asked[digest] for digest in common if digest in asked):
            for row in keyed.rows[key]:
                counts[row] += 1 << plane
        if answer == "count":
            return pa.array(counts, pa.int64())
        has_null, has_rows = (mark in common for mark in marks) if marks else (False, False)
        found = [True if count else None if has_null else False for count in counts]
        for row in keyed.nulls if has_rows else ():
            found[row] = None
        return pa.array(found, pa.bool_())

    def offer(self, columns: Sequence[pa.Array], answer: Membership) -> None:
        keyed, salt = _keyed(columns), self._salt()
        counts = {key: len(rows) if answer == "count" else 1 for key, rows in keyed.rows.items()}
        planes = max(counts.values(), default=1).bit_length()
        self._link.send_number(planes)
        digests = [_digest(salt, key, n) for key, count in counts.items() for n in range(planes) if count >> n & 1]
        if answer == "in":
            digests += [
                _digest(salt, mark) for mark, has in ((_HAS_NULL, keyed.nulls), (_HAS_ROWS, len(columns[0]))) if has
            ]
        self._intersect(digests, receiving=False)

    def _salt(self) -> bytes:
        own = os.urandom(16)
        return b"".join(sorted([own, self._link.swap(own)]))

    def _intersect(self, digests: Collection[bytes], receiving: bool) -> set[bytes]:
        """Empty for the party that is not receiving."""
        link = self._link
        link.send_number(len(digests))
        theirs = link.receive_number(MOST_ROWS * _MOST_PLANES)
        if not (digests and theirs):
            return set()
        shuffled = pa.array(list(digests), pa.binary()).take(random_order(len(digests))).to_pylist()
        own = self._work.save(DIGEST, (b"".join(shuffled[at : at + CHUNK]) for at in range(0, len(shuffled), CHUNK)))
        if self._spu and max(own.count, theirs) >= _WORTH_SPU:
            found = self._spu.intersect("rr22", own, receiving)
        else:
            sizes = [(link.me, own.count), (link.other, theirs)]
            leader_first = dict(sizes if receiving else reversed(sizes))
            found = DiffieHellman(link.me, leader_first, link.mesh, self._work, lambda _: None).intersect(own)
        return {digest for chunk in found.chunks() for digest in _pieces(chunk)} if found else set()


def _digest(salt: bytes, key: bytes, plane: int = 0) -> bytes:
    return hashlib.sha256(b"%b%c%b" % (salt, plane, key)).digest()[:DIGEST]


def _pieces(data: bytes) -> Iterator[bytes]:
    return (data[at : at + DIGEST] for at in range(0, len(data), DIGEST))
