"""A column that no party sees: how values of each type become shares, and come back."""

import hashlib
import struct
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import pyarrow as pa

from hanse.apps.failures import Failure, broken_protocol
from hanse.apps.sql.engine.clear import ARROW_TYPES, overflow
from hanse.apps.sql.engine.ring import Ring, Shares, joined, split
from hanse.apps.sql.query import Type
from hanse.apps.sql.steps import Form, Share

FRACTION = 48  # bits after the point of a float
WHOLE = 53  # and before it
RANGE = {Type.BOOL: 1, Type.INT: 63, Type.FLOAT: WHOLE + FRACTION, Type.STRING: 120, Type.DATETIME: 63}
SMALLEST_FACTOR = 2.0**-24  # below it, too few bits are left to multiply or divide by
MOST_SHARED_ROWS = 4_000_000

_WORD = 15  # bytes of text
_MOST_WORDS = 70
# UTF-8 has no byte 255. With one added to each, zero can pad, and a prefix sorts first.
_UP, _DOWN = bytes([*range(1, 256), 0]), bytes([255, *range(255)])


@dataclass(frozen=True)
class Secret:
    type: Type
    words: list[Shares]  # one, except for text. Beneath a null they hold anything within `bits`
    valid: Shares | None  # bits that say which are not null. None: all
    bits: int  # no word's magnitude is above 2^bits. Both parties know it, since it follows from the plan

    @property
    def data(self) -> Shares:
        return self.words[0]

    def __len__(self) -> int:
        return len(self.words[0])


def validity(ring: Ring, secret: Secret) -> Shares:
    return ring.constant(1, len(secret)) if secret.valid is None else secret.valid


def cleaned(ring: Ring, secret: Secret) -> Secret:
    """With zeros beneath its nulls."""
    return secret if secret.valid is None else replace(secret, words=ring.select_each(secret.valid, secret.words))


def widened(secrets: list[Secret]) -> list[Secret]:
    count = max(len(secret.words) for secret in secrets)
    return [replace(s, words=s.words + [[0] * len(s)] * (count - len(s.words))) for s in secrets]


def concatenate(ring: Ring, parts: list[Secret]) -> Secret:
    words = [joined(columns) for columns in zip(*(part.words for part in widened(parts)), strict=True)]
    valid = None if all(part.valid is None for part in parts) else joined([validity(ring, part) for part in parts])
    return Secret(parts[0].type, words, valid, max(part.bits for part in parts))


def take(ring: Ring, secret: Secret, index: list[int | None]) -> Secret:
    def picked(column: Shares) -> Shares:
        return [0 if row is None else column[row] for row in index]

    valid = None if secret.valid is None and None not in index else picked(validity(ring, secret))
    return replace(secret, words=[picked(word) for word in secret.words], valid=valid)


def hidden_overflow() -> Failure:
    failure = overflow(" for secure computation, which holds 64-bit integers and fractions below 9e15")
    return Failure(failure.message, "scale the numbers down")


def tiny_factor() -> Failure:
    return Failure(
        f"underflow: secure computation cannot multiply or divide by a number as small as {SMALLEST_FACTOR:.0e}",
        "scale the numbers up, or ROUND them",
    )


def share(ring: Ring, step: Share, column: pa.Array | None, rows: int) -> Secret:
    """`column` is None at the party that does not have it. Whether it has nulls stays hidden."""
    type = step.source.type
    text = type == Type.STRING and step.form == "value"
    bits = step.bits or {"code": rows.bit_length(), "exact order": 63}.get(step.form, RANGE[type])
    nullable = step.nullable or step.form == "reciprocal"
    if column is None:
        count = ring.link.receive_number(_MOST_WORDS) if text else 4 if step.form == "reciprocal" else 1
        return Secret(step.out.type, [[0] * rows] * max(count, 1), [0] * rows if nullable else None, bits)
    values = (column.cast(pa.int64()) if type in (Type.DATETIME, Type.BOOL) else column).to_pylist()
    if step.form == "reciprocal":
        values = [value or None for value in values]
    words = _text_words(values) if text else _number_words(values, type, step.form)
    if text:
        ring.link.send_number(len(words))
    return Secret(step.out.type, words, [int(value is not None) for value in values] if nullable else None, bits)


def _text_words(values: list[str | None]) -> list[Shares]:
    encoded = [(value or "").encode().translate(_UP) for value in values]
    count = max(-(-max(map(len, encoded), default=0) // _WORD), 1)
    if count > _MOST_WORDS:
        raise Failure(f"secure computation takes text of at most {_MOST_WORDS * _WORD:,} bytes", "shorten it with LEFT")
    starts = range(0, count * _WORD, _WORD)
    return [[int.from_bytes(value[at : at + _WORD].ljust(_WORD, b"\0")) for value in encoded] for at in starts]


def _number_words(values: list[Any], type: Type, form: Form) -> list[Shares]:
    if form == "digest":
        return [[int.from_bytes(hashlib.sha256((value or "").encode()).digest()[:_WORD]) for value in values]]
    if form == "exact order":  # the bits of a positive double count up as it does
        magnitudes = struct.unpack(f"{len(values)}q", struct.pack(f"{len(values)}d", *(abs(v or 0) for v in values)))
        return [[-size if value and value < 0 else size for value, size in zip(values, magnitudes, strict=True)]]
    if type != Type.FLOAT:
        return [[value or 0 for value in values]]
    if form != "value" and any(0 < abs(value) < SMALLEST_FACTOR for value in values if value):
        raise tiny_factor()
    if form == "reciprocal":  # in four words, the most significant first, with three of them after the point
        wide = [round(2 ** (3 * FRACTION) / Fraction(value)) if value else 0 for value in values]
        low = ([number >> place * FRACTION & (2**FRACTION - 1) for number in wide] for place in (2, 1, 0))
        return [[number >> 3 * FRACTION for number in wide], *low]
    if any(abs(value) >= 2**WHOLE for value in values if value):
        raise hidden_overflow()
    return [[_fixed(value) if value else 0 for value in values]]


def _fixed(value: float) -> int:
    """Nothing is rounded to zero, so that a sign is always right."""
    return round(value * 2**FRACTION) or (1 if value > 0 else -1)


def reveal(ring: Ring, secret: Secret, receiving: bool) -> pa.Array | None:
    columns = [*cleaned(ring, secret).words, validity(ring, secret)]
    opened = ring.open_to(receiving, joined(columns))
    if not receiving:
        return None
    *words, valid = split(opened, len(columns))
    values: list[Any] = words[0]
    if secret.type == Type.STRING:
        try:
            texts = (b"".join(word.to_bytes(_WORD) for word in row) for row in zip(*words, strict=True))
            values = [text.rstrip(b"\0").translate(_DOWN).decode() for text in texts]
        except (UnicodeError, OverflowError):
            raise broken_protocol(ring.link.other, "shares that add up to no text") from None
    elif secret.type == Type.FLOAT:
        values = [_float(value) for value in values]
    elif not all(-(2**63) <= value < 2**63 for value in values):
        raise overflow()
    column = [value if known else None for value, known in zip(values, valid, strict=True)]
    plain = pa.int64() if secret.type in (Type.BOOL, Type.DATETIME) else ARROW_TYPES[secret.type]
    return pa.array(column, plain).cast(ARROW_TYPES[secret.type])


def _float(fixed: int) -> float:
    """0.1 comes back as 0.1."""
    value = fixed / (1 << FRACTION)
    short = round(value, 13)
    return short if short and _fixed(short) == fixed else value
