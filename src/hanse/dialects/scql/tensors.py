"""A result's columns as SCQL's tensors."""

import math
from typing import Any

import pyarrow as pa

_LISTS = ("int32_data", "int64_data", "float_data", "double_data", "bool_data", "string_data")


def tensors(table: pa.Table) -> list[dict[str, Any]]:
    return [_tensor(name, column) for name, column in zip(table.column_names, table.columns, strict=True)]


def _tensor(name: str, column: pa.ChunkedArray) -> dict[str, Any]:
    values, kind = column.to_pylist(), column.type
    data: list[Any]
    if pa.types.is_boolean(kind):
        element, place, data = "BOOL", "bool_data", [bool(value) for value in values]
    elif pa.types.is_integer(kind):
        element, place, data = "INT64", "int64_data", [str(value or 0) for value in values]
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        element, place, data = "FLOAT64", "double_data", [_double(float(value or 0)) for value in values]
    else:
        element, place = "DATETIME" if pa.types.is_temporal(kind) else "STRING", "string_data"
        data = ["" if value is None else str(value) for value in values]
    return {
        "name": name,
        "shape": {"dim": [{"dim_value": str(len(values))}, {"dim_value": "1"}]},
        "elem_type": element,
        "option": "VALUE",
        "annotation": {"status": "TENSORSTATUS_UNKNOWN"},
        **{each: data if each == place else [] for each in _LISTS},
        "data_validity": [value is not None for value in values] if column.null_count else [],
        "ref_num": 0,
    }


def _double(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
