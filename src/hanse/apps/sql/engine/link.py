"""The connection to the other party, for numbers, bytes and columns."""

from collections.abc import Sequence

import pyarrow as pa

from hanse.apps.failures import broken_protocol
from hanse.apps.links.frames import LONGEST_BODY
from hanse.apps.links.mesh import Mesh

_LONGEST = 2**34  # bytes


class Link:
    """Sending never waits for the other party to receive, so both may send first."""

    def __init__(self, mesh: Mesh, me: str, other: str, first: bool) -> None:
        self.mesh, self.me, self.other, self.first = mesh, me, other, first

    def send_number(self, value: int) -> None:
        self.mesh.tell_number(self.other, value)

    def receive_number(self, most: int) -> int:
        return self.mesh.hear_number(self.other, most)

    def send(self, data: bytes) -> None:
        chunks = (data[at : at + LONGEST_BODY] for at in range(0, len(data), LONGEST_BODY))
        self.mesh.send_records(self.other, len(data), chunks)

    def receive(self, length: int | None = None) -> bytes:
        least, most = (0, _LONGEST) if length is None else (length, length)
        return b"".join(self.mesh.receive_records(self.other, 1, least, most)[1])

    def swap(self, data: bytes) -> bytes:
        self.send(data)
        return self.receive(len(data))

    def send_columns(self, columns: Sequence[pa.Array]) -> None:
        table, sink = (
            pa.table([_scrubbed(column) for column in columns], names=[""] * len(columns)),
            pa.BufferOutputStream(),
        )
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        self.send(sink.getvalue().to_pybytes())

    def receive_columns(self, types: Sequence[pa.DataType], rows: int) -> list[pa.Array]:
        try:
            table = pa.ipc.open_stream(self.receive()).read_all()
            table.validate(full=True)
        except (pa.ArrowException, OSError):
            raise broken_protocol(self.other, "columns that cannot be read") from None
        if table.schema.types != list(types) or table.num_rows != rows:
            raise broken_protocol(self.other, "other columns than the plan has")
        return [column.combine_chunks() for column in table.columns]


def _scrubbed(column: pa.Array) -> pa.Array:
    """Arrow's buffers may hold anything beneath a null and past their end, such as a value that a CASE left out."""
    exact = column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
    return pa.array(exact.to_pylist(), exact.type).cast(column.type)
