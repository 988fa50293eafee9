"""A child process that turns a table into Arrow's messages, or those into a table.

Apps write what it parses, so no fault or appetite of Arrow's may be the agent's. It refuses by printing one line to
standard error, which never quotes a value.
"""

import struct
import sys
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hanse.agent.datamesh import archives
from hanse.agent.datamesh.transfers import REFUSED, Transfer
from hanse.model.errors import HanseError, invalid
from hanse.model.tables import Column
from hanse.tables.packing import identify
from hanse.tables.reader import OpenTable, open_table
from hanse.tables.text import column_as_text
from hanse.tables.writer import write_csv

_MESSAGE_BYTES = 2**20  # gRPC's clients take 4 MiB unless told otherwise
_RAW = pa.schema([pa.field("data", pa.binary(), nullable=False)])
_NULLS = ("NULL", "null")  # as Kuscia reads CSV
_TYPES = {
    **{f"{sign}int{bits}": pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "int": pa.int64(),
    "uint": pa.uint64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "float": pa.float64(),
    "date32": pa.date32(),
    "date64": pa.date64(),
    "date": pa.date32(),
    "datetime": pa.date64(),
    "time32": pa.time32("s"),
    "time64": pa.time64("us"),
    "timestamp": pa.timestamp("s"),
    "duration": pa.duration("s"),
    "bool": pa.bool_(),
    "str": pa.string(),
    "string": pa.string(),
    **dict.fromkeys(("large_string", "large_str", "large_utf8"), pa.large_string()),
    "binary": pa.binary(),
}


def _schema(transfer: Transfer, table: OpenTable | None) -> pa.Schema:
    declared = {column.name: column for column in transfer.columns}
    if not declared and table:
        declared = {name: Column(name) for name in table.columns}
    fields = []
    for name in transfer.wanted or declared:
        if name not in declared:
            raise invalid(f'has no column "{name[:80]}"')
        if (kind := _TYPES.get(declared[name].type.lower() or "str")) is None:
            raise invalid(f'gives column "{name}" the type "{declared[name].type[:40]}", which Flight does not have')
        fields.append(pa.field(name, kind, declared[name].nullable))
    return pa.schema(fields)


def _typed(text: pa.Array, field: pa.Field, verbatim: bool) -> pa.Array:
    kind = field.type
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_binary(kind)
    if not is_text:
        text = pc.ascii_trim_whitespace(text)
    if not (is_text and verbatim):
        text = pc.if_else(pc.is_in(text, pa.array(_NULLS if is_text else (*_NULLS, ""))), None, text)
    try:
        if pa.types.is_time(kind):
            text = pc.binary_join_element_wise("1970-01-01 ", text, "").cast(pa.timestamp(kind.unit))
        elif pa.types.is_date64(kind):
            text = text.cast(pa.timestamp("ms")).cast(pa.int64())
        elif pa.types.is_duration(kind):
            text = text.cast(pa.int64())
        return text.cast(kind)
    except pa.ArrowInvalid:
        raise invalid(f'has a value in column "{field.name}" that is no {kind}') from None


def _rows(transfer: Transfer) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    table = open_table(transfer.path, transfer.layout)
    schema = _schema(transfer, table)
    names = [table.column(name) for name in schema.names]

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in table.batches(names):
            columns = [_typed(*pair, table.layout.verbatim) for pair in zip(batch.columns, schema, strict=True)]
            yield from _in_parts(pa.RecordBatch.from_arrays(columns, schema=schema))

    return schema, batches()


def _in_parts(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if batch.nbytes <= _MESSAGE_BYTES or batch.num_rows == 1:
        yield batch
    else:
        yield from _in_parts(batch.slice(0, batch.num_rows // 2))
        yield from _in_parts(batch.slice(batch.num_rows // 2))


def _bytes(path: str) -> Iterator[pa.RecordBatch]:
    with Path(path).open("rb") as file:
        while block := file.read(_MESSAGE_BYTES):
            yield pa.RecordBatch.from_arrays([pa.array([block])], schema=_RAW)


def _send(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Flight carries each message's header and body apart."""

    def send(serialised: pa.Buffer) -> None:
        message = pa.ipc.read_message(serialised)
        parts = message.metadata, message.body or b""
        sys.stdout.buffer.writelines([struct.pack("<II", *map(len, parts)), *parts])

    send(schema.serialize())
    for batch in batches:
        send(batch.serialize())


def _received(reader: pa.ipc.RecordBatchStreamReader) -> Iterator[pa.RecordBatch]:
    for batch in reader:
        batch.validate(full=True)
        yield batch


def _store_rows(path: str) -> None:
    reader = pa.ipc.open_stream(sys.stdin.buffer)
    names: Sequence[str] = reader.schema.names
    if not names or len(set(names)) < len(names):
        raise invalid("needs one column or more, each with a name of its own")
    texts = (pa.RecordBatch.from_arrays(list(map(column_as_text, b.columns)), names) for b in _received(reader))
    write_csv(path, names, texts)
    spelt = {kind: name for name, kind in reversed(_TYPES.items())}
    sys.stdout.buffer.write(msgspec.json.encode([Column(f.name, spelt.get(f.type, "str")) for f in reader.schema]))


def _store_bytes(path: str) -> None:
    reader = pa.ipc.open_stream(sys.stdin.buffer)
    if not all(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) for kind in reader.schema.types):
        raise invalid("is sent as RAW, so its column must be binary")
    with Path(path).open("wb") as file:
        for batch in _received(reader):
            file.writelines(block for column in batch.columns for block in column.to_pylist() if block)


def _make_plain(transfer: Transfer) -> None:
    """Writes nothing if the file is plain CSV already, or beyond the reader: the app may know better."""
    try:
        table = open_table(transfer.path, transfer.layout)
    except HanseError:
        return
    found = table.layout
    plain = (found.format, found.separator, found.header_line, found.quoting) == ("csv", ",", 1, "double")
    if not plain or found.encoding not in ("utf-8", "ascii") or identify(Path(transfer.path))[1]:
        write_csv(transfer.target, table.columns, table.batches())


def _carry_out(transfer: Transfer) -> None:
    match transfer.verb:
        case "schema":
            table = None if transfer.columns else open_table(transfer.path, transfer.layout)
            sys.stdout.buffer.write(_schema(transfer, table).with_metadata({"type": transfer.kind}).serialize())
        case "send-rows":
            _send(*_rows(transfer))
        case "send-bytes":
            _send(_RAW, _bytes(transfer.path))
        case "store-rows":
            _store_rows(transfer.target)
        case "store-bytes":
            _store_bytes(transfer.target)
        case "make-plain":
            _make_plain(transfer)
        case "unpack":
            archives.unpack(Path(transfer.path), Path(transfer.target))


def main() -> None:
    try:
        _carry_out(msgspec.json.decode(sys.stdin.buffer.readline(), type=Transfer))
        sys.stdout.buffer.flush()
        return
    except HanseError as error:
        fault = error.message
    except OSError as error:
        fault = f"cannot be passed on: {(error.strerror or 'its stream is damaged').lower()}"
    except (pa.ArrowException, tarfile.TarError, EOFError):
        fault = "is damaged, or not in the form that was named"
    print(fault, file=sys.stderr)
    sys.exit(REFUSED)


if __name__ == "__main__":
    main()
