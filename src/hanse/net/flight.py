"""The messages of Arrow Flight, in the order of their fields' numbers."""

from typing import Annotated

from msgspec import Struct

from hanse.net.protobuf import Int32, Int64, number

SERVICE = "/arrow.flight.protocol.FlightService"


class Packed(Struct, frozen=True):
    """Protobuf's `Any`, in which a command travels."""

    type_url: str = ""
    value: bytes = b""


class Descriptor(Struct, frozen=True):
    type: Int32 = 0
    cmd: bytes = b""
    path: tuple[str, ...] = ()


class Ticket(Struct, frozen=True):
    ticket: bytes = b""


class Location(Struct, frozen=True):
    uri: str = ""


class Endpoint(Struct, frozen=True):
    ticket: Ticket | None = None
    location: tuple[Location, ...] = ()


class Info(Struct, frozen=True):
    schema: bytes = b""
    flight_descriptor: Descriptor | None = None
    endpoint: tuple[Endpoint, ...] = ()
    total_records: Int64 = 0
    total_bytes: Int64 = 0


class Data(Struct, frozen=True):
    flight_descriptor: Descriptor | None = None
    data_header: bytes = b""
    app_metadata: bytes = b""
    data_body: Annotated[bytes, number(1000)] = b""


class Action(Struct, frozen=True):
    type: str = ""
    body: bytes = b""


class Result(Struct, frozen=True):
    """Of an action, of GetSchema and of DoPut, which have the same shape."""

    body: bytes = b""
