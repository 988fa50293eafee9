"""The bytes between two parties: a greeting with versions, then frames of a kind, a length and a body."""

import socket
import struct
from enum import IntEnum

from hanse.apps.failures import Failure, broken_protocol

# The oldest and newest protocol that this release speaks. The greeting's layout never changes.
VERSIONS = (1, 1)
LONGEST_BODY = 2**20

_MAGIC = b"hanse-psi\n"  # for SQL too
_GREETING = struct.Struct("!HHH")
_HEAD = struct.Struct("!BI")


class Kind(IntEnum):
    MESSAGE = 1  # JSON
    RECORDS = 2  # a run of fixed-width values
    BEAT = 3
    DONE = 4  # the sender's last frame
    FAILED = 5  # likewise; the body names the party that failed first, and nothing else


def greeting(position: int) -> bytes:
    return _MAGIC + _GREETING.pack(*VERSIONS, position)


def read_greeting(connection: socket.socket, other: str) -> int:
    """The position of the other party. Raises EOFError if it hangs up first."""
    for expected in _MAGIC:  # one at a time, so that a short wrong answer is not waited out
        if _read(connection, 1)[0] != expected:
            raise broken_protocol(other, "a greeting that is not hanse's")
    oldest, newest, position = _GREETING.unpack(_read(connection, _GREETING.size))
    if oldest > VERSIONS[1] or newest < VERSIONS[0]:
        raise Failure(
            f"{other} speaks versions {oldest} to {newest} of the protocol, "
            f"and this party {VERSIONS[0]} to {VERSIONS[1]}",
            "upgrade hanse where it is older",
        )
    return int(position)


def write_frame(connection: socket.socket, kind: Kind, body: bytes = b"") -> None:
    # Not sendall: its timeout is for the whole, and a slow link is not a stalled one.
    rest = memoryview(_HEAD.pack(kind, len(body)) + body)
    while rest:
        rest = rest[connection.send(rest) :]


def read_frame(connection: socket.socket, other: str) -> tuple[Kind, bytes]:
    number, length = _HEAD.unpack(_read(connection, _HEAD.size))
    try:
        kind = Kind(number)
    except ValueError:
        raise broken_protocol(other, f"a frame of unknown kind {number}") from None
    if length > LONGEST_BODY:
        raise broken_protocol(other, f"a frame of {length:,} bytes, over the limit of {LONGEST_BODY:,}")
    return kind, _read(connection, length)


def _read(connection: socket.socket, length: int) -> bytes:
    pieces = []
    while length:
        pieces.append(connection.recv(length))
        if not pieces[-1]:
            raise EOFError
        length -= len(pieces[-1])
    return b"".join(pieces)
