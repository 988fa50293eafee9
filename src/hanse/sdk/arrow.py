"""Tables between Arrow and the forms in which the API carries them."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import csv, parquet

from hanse.model.errors import invalid

_BLOCK_BYTES = 2**26  # a row must fit in one


def from_csv(content: bytes, types: Mapping[str, Any]) -> pa.Table:
    """Every column is text unless `types` says otherwise, since guessing would turn the id 007 into 7."""
    reading = csv.ReadOptions(block_size=min(len(content) + 1, _BLOCK_BYTES))
    parsing = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    names = csv.open_csv(io.BytesIO(content), reading, parsing).schema.names
    nulls = {"null_values": [""], "strings_can_be_null": True, "quoted_strings_can_be_null": False}
    converting = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), **nulls)
    table = csv.read_csv(io.BytesIO(content), reading, parsing, converting)
    for name, kind in types.items():
        if name not in names:
            raise invalid(f"types: there is no column {name!r} (there are: {', '.join(names)})")
        try:
            table = table.set_column(names.index(name), name, table[name].cast(kind))
        except TypeError:
            raise invalid(f'types: {kind!r} is not an Arrow type, such as "int64" or pyarrow.float64()') from None
        except (pa.ArrowException, ValueError) as error:
            raise invalid(f"types: column {name!r} cannot be read as {kind}: {error}") from None
    return table


def to_parquet(data: object) -> bytes:
    """From rows, or whatever `pyarrow.table` takes. A DataFrame's index is kept only if it has a name."""
    index = getattr(getattr(data, "index", None), "names", None)
    try:
        table = pa.table(_columns(data)) if index is None else pa.Table.from_pandas(data, preserve_index=any(index))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise invalid(f"that is neither a path nor a table: {error}") from None
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink)
    return bytes(sink.getvalue())


def _columns(data: object) -> object:
    """Arrow's own reading of rows would drop every column that the first one lacks."""
    if not (isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data)):
        return data
    return {name: [row.get(name) for row in data] for name in dict.fromkeys(name for row in data for name in row)}


def from_tensors(tensors: Sequence[Mapping[str, Any]]) -> pa.Table:
    return pa.table([_column(tensor) for tensor in tensors], names=[tensor["name"] for tensor in tensors])


def _column(tensor: Mapping[str, Any]) -> pa.Array:
    place, read, kind = {
        "BOOL": ("bool_data", bool, pa.bool_()),
        "INT64": ("int64_data", int, pa.int64()),
        "FLOAT64": ("double_data", float, pa.float64()),
    }.get(tensor["elem_type"], ("string_data", str, pa.string()))
    values, valid = tensor[place], tensor["data_validity"] or [True] * len(tensor[place])
    column = pa.array([read(value) if given else None for value, given in zip(values, valid, strict=True)], kind)
    if tensor["elem_type"] == "DATETIME":
        try:
            return column.cast(pa.timestamp("us"))
        except pa.ArrowInvalid:  # a time of day, or one with a zone
            return column
    return column
