"""What an agent must remember of an attempt across its own restart: a file of JSON lines.

It is not synced. Only a power cut loses it, and that also ends the replicas, whose claims the runtime did sync.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from hanse.model.errors import HanseError, Problem
from hanse.model.orders import LinkBroken, Place, Published, Refused, Route, Start, Work
from hanse.model.record import Record

VERSION = 1


class Version(Record, frozen=True, tag=True):
    number: int


class Opened(Record, frozen=True, tag=True):
    """It was admitted, and its tables are staged."""

    work: Work
    is_sandboxed: bool = False


class Reserved(Record, frozen=True, tag=True):
    place: Place


class Began(Record, frozen=True, tag=True):
    start: Start


class Target(Record, frozen=True):
    """A port of a replica in another domain."""

    node: str
    party: int
    index: int
    port: str


class Forwarded(Record, frozen=True, tag=True):
    target: Target
    route: Route
    port: int


class InUse(Record, frozen=True, tag=True):
    """The domains to which tunnels are open from now on."""

    domains: tuple[str, ...]


Entry = Opened | Reserved | Began | Forwarded | InUse | Refused | LinkBroken | Published

_decoder: msgspec.json.Decoder[Version | Entry] = msgspec.json.Decoder(Version | Entry)
_encoder = msgspec.json.Encoder()


class Ledger:
    def __init__(self, path: str) -> None:
        self.path = path
        self._last_note: tuple[int, int] | None = None  # where it begins and ends, while nothing follows it

    def read(self) -> list[Entry]:
        entries: list[Entry] = []
        for line in Path(self.path).read_bytes().split(b"\n"):
            try:
                entry = _decoder.decode(line)
            except msgspec.DecodeError:  # cut short by a full disk, and so never acted on
                continue
            if not isinstance(entry, Version):
                entries.append(entry)
            elif entry.number != VERSION:
                message = f"{self.path} has version {entry.number}; this hanse reads version {VERSION}"
                raise HanseError(Problem.CONFLICT, message)
        owners = {entry.work.attempt for entry in entries if isinstance(entry, Opened)}
        owners |= {entry.attempt for entry in entries if isinstance(entry, Refused | Published)}
        if owners - {Path(self.path).name}:
            Path(self.path).write_bytes(b"")  # after a power cut, a file that was used before may have its old lines
            return []
        return entries

    def append(self, *entries: Entry) -> None:
        """Raises OSError."""
        self._last_note = None
        file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            head = b"\n" if os.fstat(file).st_size else _encoder.encode_lines([Version(VERSION)])
            data = head + _encoder.encode_lines(entries)
            while data:
                data = data[os.write(file, data) :]
        finally:
            os.close(file)

    def try_append(self, entry: Entry) -> None:
        """For what must be reported even when the disk is full."""
        with suppress(OSError):
            self.append(entry)

    def note(self, entry: InUse) -> None:
        """Written over the one before it, since a service may open and close tunnels for years."""
        line = b"\n" + _encoder.encode(entry)
        with suppress(OSError):
            file = os.open(self.path, os.O_WRONLY)
            try:
                start, end = self._last_note or (size := os.fstat(file).st_size, size)
                self._last_note = start, max(end, start + len(line))
                os.pwrite(file, line.ljust(end - start), start)
            finally:
                os.close(file)
