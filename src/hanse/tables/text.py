"""Turns typed values into text, the same way for every format, so that equal keys are equal strings."""

import json
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc


def value_as_text(value: object) -> str | None:
    match value:
        case None | str():
            return value
        case bool():
            return "true" if value else "false"
        case float():
            return _float_as_text(repr(value))
        case Decimal():
            return None if value.is_nan() else format(value, "f")
        case datetime() if value.tzinfo:
            return f"{value_as_text(value.astimezone(UTC).replace(tzinfo=None))}Z"
        case datetime() | time():
            text = str(value)
            return text.rstrip("0") if value.microsecond and not value.tzinfo else text
        case date():
            return value.isoformat()
        case timedelta():
            return _duration_as_text(value // timedelta(microseconds=1), 6)
        case bytes() | memoryview():
            try:
                text = bytes(value).decode()
            except UnicodeDecodeError:
                text = "\0"
            return "\\x" + value.hex() if "\0" in text else text
        case list() | tuple() | dict():
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=value_as_text)
        case _:
            return str(value)


def _duration_as_text(ticks: int, places: int) -> str:
    """A tick is 10^-places seconds."""
    seconds, fraction = divmod(abs(ticks), 10**places)
    text = f"{'-' * (ticks < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:0{places}}".rstrip("0") if fraction else text


def _float_as_text(shortest: str) -> str | None:
    """pandas turns a column of ids with one gap into floats, so 1.0 is "1" and 1e+15 is written out."""
    number = float(shortest)
    if math.isnan(number):
        return None  # like null, it equals nothing
    if math.isinf(number):
        return "inf" if number > 0 else "-inf"
    if number == 0:
        return "0"
    if 1e-20 < abs(number) < 1e30:
        return format(Decimal(shortest).normalize(), "f")
    return format(Decimal(shortest), "e")


def column_as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return column_as_text(column.dictionary).take(column.indices)
    if pa.types.is_floating(kind):
        text = pc.cast(column.cast(pa.float32()) if pa.types.is_float16(kind) else column, pa.string())
        odd = pc.match_substring_regex(text, "[en]|^-0$").fill_null(False)
        spelled = [_float_as_text(shortest) for shortest in text.filter(odd).to_pylist()]
        return pc.replace_with_mask(text, odd, pa.array(spelled, pa.string())) if spelled else text
    if pa.types.is_duration(kind):  # pandas writes nanoseconds, which a timedelta cannot hold
        places, ticks = {"s": 0, "ms": 3, "us": 6, "ns": 9}[kind.unit], column.cast(pa.int64()).to_pylist()
        return pa.array([None if tick is None else _duration_as_text(tick, places) for tick in ticks], pa.string())
    if pa.types.is_decimal(kind):
        text = pc.cast(column, pa.string())
        if not pc.match_substring(text, "E").true_count:
            return text
    elif pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        zoned = pa.types.is_timestamp(kind) and kind.tz is not None
        text = pc.cast(column.cast(pa.timestamp(kind.unit)) if zoned else column, pa.string())
        if kind.unit != "s":
            text = pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
        return pc.binary_join_element_wise(text, "Z", "") if zoned else text
    elif any(test(kind) for test in _CAST_FAITHFULLY):
        text = pc.cast(column, pa.string())
        text.validate(full=True)  # a file can claim UTF-8 for any bytes
        return text
    return pa.array([value_as_text(value) for value in column.to_pylist()], pa.string())


_CAST_FAITHFULLY = (
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_integer,
    pa.types.is_boolean,
    pa.types.is_date,
    pa.types.is_null,
)
