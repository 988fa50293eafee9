"""A site's audit log: one JSON line for each entry, each holding the hash of the one before."""

import codecs
import fcntl
import hashlib
import itertools
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from hanse.model.audit import SITE, AuditPage, Entry, Verification
from hanse.model.errors import HanseError
from hanse.model.reasons import one_line
from hanse.store.shelf import Shelf

FILE = "audit.jsonl"

_BLOCK = 2**16
_BACKLOG = 10_000  # entries that wait in memory while the disk is full
_decode = msgspec.json.Decoder(Entry).decode
_log = logging.getLogger(__name__)


class Head(NamedTuple):
    number: int = 0
    hash: str = "0" * 64


class Audit:
    """`anchor` keeps the head apart from the file, so that a log which has lost its end shows it."""

    def __init__(self, folder: Path, anchor: Shelf[Head] | None = None) -> None:
        self._path = folder / FILE
        self._anchor = anchor
        self._lock = threading.Lock()
        self._head = (anchor and anchor.get("head")) or Head()
        self._size = -1  # of the file as this process left it
        self._backlog: deque[Entry] = deque()
        self._lost = 0

    def record(
        self, who: str, action: str, subject: str = "", detail: str = "", *, refused: bool = False, durable: bool = True
    ) -> None:
        """Never raises. An entry that is not `durable` outlives the process, but perhaps not a power cut."""
        texts = (one_line(text) for text in (who, action, subject))
        entry = Entry(0, datetime.now(UTC), next(texts), next(texts), next(texts), _printable(detail), refused, "")
        with self._lock:
            if len(self._backlog) < _BACKLOG:
                self._backlog.append(entry)
            else:
                self._lost += 1
            try:
                self._flush(durable)
            except OSError as error:
                if len(self._backlog) == 1:
                    _log.error("the audit log cannot be written, so its entries wait in memory: %s", error)
                return
            if durable and self._anchor:
                with suppress(HanseError):
                    self._anchor.put("head", self._head)

    def _flush(self, durable: bool) -> None:
        descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # a local command writes here too
            if (size := os.fstat(descriptor).st_size) != self._size:
                size = self._catch_up(descriptor, size)
            entries, head, lines = list(self._backlog), self._head, bytearray()
            if self._lost:
                detail = f"{self._lost} entries were lost while the log could not be written"
                entries.append(Entry(0, datetime.now(UTC), SITE, "audit.gap", "", detail, False, ""))
            for entry in entries:
                entry = replace(entry, number=head.number + 1, previous=head.hash)
                head = Head(entry.number, _hash(entry))
                lines += msgspec.json.encode(replace(entry, hash=head.hash)) + b"\n"
            if os.write(descriptor, lines) < len(lines):
                os.ftruncate(descriptor, size)
                raise OSError("the disk is full")
            self._head, self._size, self._lost = head, size + len(lines), 0
            self._backlog.clear()
            if durable:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def _catch_up(self, descriptor: int, size: int) -> int:
        """Returns the file's size. The head never moves back, so entries that were cut off leave a gap for good."""
        lines = _backwards(descriptor, size)
        if torn := next(lines):  # a crash in the middle of a write
            os.ftruncate(descriptor, size := size - len(torn))
        if (last := next(filter(None, map(_entry, lines)), None)) and last.number > self._head.number:
            self._head = Head(last.number, last.hash)
        return size

    def page(self, limit: int, before: int | None, wanted: Callable[[Entry], bool]) -> AuditPage:
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            return AuditPage((), None)
        with file:
            entries = filter(None, map(_entry, _backwards(file.fileno(), os.fstat(file.fileno()).st_size)))
            matching = (entry for entry in entries if (before is None or entry.number < before) and wanted(entry))
            found = tuple(itertools.islice(matching, limit + 1))
        return AuditPage(found[:limit], found[limit - 1].number if found[limit:] else None)

    def verify(self, noted: str = "") -> Verification:
        """`noted` is a head from an earlier day. It shows a log that was written again from its start."""
        known = self._head
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            whole = itertools.takewhile(lambda line: line.endswith(b"\n"), file)  # the last may be being written
            return _verified(whole, known, noted)
        return _verified((), known, noted)


def verify_copy(path: Path, noted: str) -> Verification:
    with path.open("rb") as file:
        first = file.readline(_BLOCK).removeprefix(codecs.BOM_UTF8)
        lines = itertools.chain([first], iter(lambda: file.readline(_BLOCK), b""))
        found = _verified(filter(bytes.strip, lines), Head(), noted)
    return found if found.entries or found.fault else replace(found, fault="the file has no entry")


def _verified(lines: Iterable[bytes], known: Head, noted: str) -> Verification:
    head = Head()
    for line in lines:
        if fault := _fault(line, head, known):
            return Verification(*head, fault)
        head = Head(head.number + 1, _decode(line).hash)
        noted = "" if noted == head.hash else noted
    if head.number < known.number:
        return Verification(*head, f"the log ends at entry {head.number}, but it had {known.number}")
    return Verification(*head, f"no entry has the hash {noted[:64]}" if noted else None)


def _fault(line: bytes, head: Head, known: Head) -> str | None:
    number = head.number + 1
    if (entry := _entry(line)) is None:
        return f"line {number} is not an entry"
    if entry.number != number:
        return f"entry {number} is missing: entry {entry.number} stands in its place"
    if entry.hash != _hash(entry) or msgspec.json.encode(entry) != line.rstrip(b"\r\n"):
        return f"entry {number} was changed"
    if entry.previous != head.hash:
        return f"entry {number} does not follow from the one before it"
    if number == known.number and entry.hash != known.hash:
        return f"the entries up to {number} are not the ones that the site wrote"
    return None


def _hash(entry: Entry) -> str:
    return hashlib.sha256(msgspec.json.encode(replace(entry, hash=""))).hexdigest()


def _entry(line: bytes) -> Entry | None:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeError):
        return None


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:2000]) if not text.isprintable() else text[:2000]


def _backwards(descriptor: int, end: int) -> Iterator[bytes]:
    """The lines from last to first. The first that it gives is what follows the last line break."""
    rest = b""
    while end > 0:
        start = max(0, end - _BLOCK)
        rest, *lines = (os.pread(descriptor, end - start, start) + rest).split(b"\n")
        yield from reversed(lines)
        end = start
    yield rest
