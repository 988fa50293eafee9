"""The keeper's memory on disk: which replicas were ever claimed, and how they ended.

Each line is JSON. One with a `key` is that replica's latest state, `drop` forgets replicas, and any other holds
facts about the keeper. The file is padded with zeros ahead of its last line, so that exits find room on a full disk.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Required, TypedDict

from hanse.agent.runtimes.keeper import JOURNAL, VERSION

_ROOM_FOR_AN_EXIT = 2048
_UNLOGGED_CHARS = 1000
_GROWTH = 256 * 1024
_SMALL = 2**20
_sync = getattr(os, "fdatasync", os.fsync)
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Entry(TypedDict, total=False):
    """The fields of `runtime.State`, and what finds the replica's processes again."""

    key: Required[str]
    mark: int
    pid: int
    started_at: float
    stopped_at: float
    spoke_first: bool
    ended_at: float
    status: int
    signal: int
    out_of_memory: bool
    near_out_of_memory: bool
    over_limit: bool
    cgroups: list[str]
    errno: int
    lost: str
    unlogged: str


def line(value: object) -> bytes:
    return _encode(value).encode() + b"\n"


def read(folder: Path) -> tuple[dict[str, Entry], dict[str, Any], int]:
    """The replicas, the keeper's facts, and the length of the part that is whole."""
    entries: dict[str, Entry] = {}
    facts: dict[str, Any] = {}
    length = 0
    try:
        content = (folder / JOURNAL).read_bytes()
    except FileNotFoundError:
        content = b""
    for text in content.partition(b"\0")[0].split(b"\n")[:-1]:
        length += len(text) + 1
        try:
            value = json.loads(text)
        except ValueError:
            continue
        if value.get("version", VERSION) != VERSION:
            raise ValueError(f"{folder / JOURNAL} has version {value['version']}; this hanse reads version {VERSION}")
        if "key" in value:
            entries[value["key"]] = value
        elif "drop" in value:
            for key in value["drop"]:
                entries.pop(key, None)
        else:
            facts.update(value)
    return entries, facts, length


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.entries, self.facts, self._length = read(folder)
        self._file = os.open(folder / JOURNAL, os.O_RDWR | os.O_CREAT, 0o600)
        self._size = os.fstat(self._file).st_size
        self._compact_at = _SMALL
        self._unwritten = bytearray()
        self.note(version=VERSION)
        if not self._compact():
            with suppress(OSError):  # after a power cut, stray lines may lie beyond the gap
                os.pwrite(self._file, bytes(self._size - self._length), self._length)

    @property
    def behind(self) -> bool:
        return bool(self._unwritten)

    def put(self, entry: Entry) -> bytes:
        self.entries[entry["key"]] = entry
        text = line(entry)
        unlogged = entry.get("unlogged")
        self._unwritten += line({**entry, "unlogged": unlogged[-_UNLOGGED_CHARS:]}) if unlogged else text
        return text

    def drop(self, keys: list[str]) -> None:
        for key in keys:
            del self.entries[key]
        self._unwritten += line({"drop": keys})

    def note(self, **facts: object) -> None:
        self.facts.update(facts)
        self._unwritten += line(facts)

    def claim(self, entries: list[Entry], running: int) -> None:
        """Makes the claims durable with one sync, and keeps room for every exit. Raises OSError."""
        for entry in entries:
            self.put(entry)
        needed = self._length + len(self._unwritten) + (running + len(entries)) * _ROOM_FOR_AN_EXIT
        while self._size < needed:
            self._size += os.pwrite(self._file, bytes(needed - self._size + _GROWTH), self._size)
        self._write()
        _sync(self._file)

    def flush(self) -> None:
        """What the disk does not take now is tried again the next time."""
        with suppress(OSError):
            self._write()
        if self._length > self._compact_at:
            self._compact()

    def _write(self) -> None:
        while self._unwritten:
            written = os.pwrite(self._file, self._unwritten, self._length)
            del self._unwritten[:written]
            self._length += written
            self._size = max(self._size, self._length)

    def _compact(self) -> bool:
        content = line(self.facts) + b"".join(map(line, self.entries.values()))
        padding = bytes(sum("ended_at" not in entry for entry in self.entries.values()) * _ROOM_FOR_AN_EXIT)
        fresh = self._folder / f"{JOURNAL}.new"
        try:
            with fresh.open("wb") as file:
                file.write(content + padding)
                file.flush()
                _sync(file.fileno())
                replacement = os.dup(file.fileno())
            fresh.replace(self._folder / JOURNAL)
        except OSError:
            with suppress(OSError):
                fresh.unlink()
            self._compact_at = self._length + _SMALL
            return False
        os.close(self._file)
        self._file, self._length, self._size = replacement, len(content), len(content) + len(padding)
        self._compact_at = _SMALL + 4 * len(content)
        self._unwritten.clear()
        with suppress(OSError):
            folder = os.open(self._folder, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
        return True
