"""A site's audit log: one JSON line for each entry, each holding the hash of the one before.

Entries are appended to `audit.jsonl`, which in time becomes a closed segment. The chain runs through them all.
"""

import asyncio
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
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple, NoReturn

import msgspec
from msgspec.structs import replace

from hanse.model import limits
from hanse.model.audit import SITE, AuditPage, Entry, Verification
from hanse.model.errors import HanseError
from hanse.model.reasons import one_line
from hanse.site.audit.segments import FOLDER, LINE_BYTES, Segment, held_still, rearranging, segments_of, sync
from hanse.store.shelf import Shelf

FILE = "audit.jsonl"

_BLOCK = 2**16
_BACKLOG = 10_000  # entries that wait in memory while the disk is full
_TIDY_SECONDS = 60
_TRIM = "audit.trim"
_decode = msgspec.json.Decoder(Entry).decode
_log = logging.getLogger(__name__)


class Head(NamedTuple):
    number: int = 0
    hash: str = "0" * 64


class Audit:
    """`anchor` keeps the head apart from the file, so that a log which has lost its end shows it."""

    def __init__(self, folder: Path, anchor: Shelf[Head] | None = None) -> None:
        self._folder = folder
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
        descriptor, size = self._open()
        try:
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

    def _open(self) -> tuple[int, int]:
        """The open file's descriptor, locked, and its size."""
        while True:
            descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)  # a local command writes here too
                if (status := os.fstat(descriptor)).st_size == self._size:
                    return descriptor, self._size
                with suppress(FileNotFoundError):  # the site may have closed it while that command waited
                    if os.path.samestat(status, self._path.stat()):
                        return descriptor, self._catch_up(descriptor, status.st_size)
            except BaseException:
                os.close(descriptor)
                raise
            os.close(descriptor)

    def _catch_up(self, descriptor: int, size: int) -> int:
        """Returns the file's size. The head never moves back, so entries that were cut off leave a gap for good."""
        lines = _backwards(descriptor, size)
        if torn := next(lines):  # a crash in the middle of a write
            os.ftruncate(descriptor, size := size - len(torn))
        last = next(filter(None, map(_entry, lines)), None) or self._last_closed()
        if last and last.number > self._head.number:
            self._head = Head(last.number, last.hash)
        return size

    def _last_closed(self) -> Entry | None:
        for segment in segments_of(self._folder)[-1:]:
            if segment.last > self._head.number:
                with suppress(HanseError):  # verifying names the damage
                    return _entry(b"".join(deque(segment.lines(), 1)))
        return None

    async def keep_tidy(self, days: Callable[[], int | None]) -> NoReturn:
        """Apart from appending, which so costs nothing more."""
        while True:
            try:
                await asyncio.to_thread(self.tidy, days(), datetime.now(UTC).date())
            except BlockingIOError:
                await asyncio.sleep(1)  # the log is being read or backed up, perhaps at this second of each minute
                continue
            except (OSError, HanseError) as error:
                _log.warning("the audit log cannot be tidied: %s", error)
            await asyncio.sleep(_TIDY_SECONDS)

    def tidy(self, days: int | None, today: date) -> None:
        """Closes the open file if it is due, compresses what is closed, and removes what is older than `days`."""
        with rearranging(self._folder):
            if self._is_due(days, today):
                self._close(today)
            segments = segments_of(self._folder)
            while days and segments and (today - segments[0].closed_on).days > days:
                # Told first, and from the oldest on, so that what is left always accounts for its own beginning.
                old = segments.pop(0)
                with self._lock:
                    self._note(_TRIM, str(old.last), f"removed {old.compressed.name}, since audit_days is {days}")
                old.remove()
            for segment in segments:
                segment.compress()

    def _is_due(self, days: int | None, today: date) -> bool:
        """Under a retention also each day, or a quiet site's entries would never grow old enough."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            if os.fstat(file.fileno()).st_size >= limits.AUDIT_SEGMENT_BYTES:
                return True
            return bool(days and (first := _entry(file.readline(LINE_BYTES))) and first.at.date() < today)
        return False

    def _close(self, today: date) -> None:
        (self._folder / FOLDER).mkdir(mode=0o700, exist_ok=True)
        with self._lock:
            descriptor, _ = self._open()
            try:
                os.fsync(descriptor)
                segment = Segment(self._head.number, today, self._folder / FOLDER)
                if any(earlier.last == segment.last for earlier in segments_of(self._folder)):
                    raise FileExistsError(f"a segment ends at entry {segment.last} already; run `hanse audit verify`")
                self._path.rename(segment.plain)
                self._size = -1
            finally:
                os.close(descriptor)
            sync(segment.folder)
            self._note(
                "audit.close", str(segment.last), f"the entries before this one end in {segment.compressed.name}"
            )
        sync(self._folder)

    def _note(self, action: str, subject: str, detail: str) -> None:
        """Under the lock. Raises OSError unless the entry is durable."""
        self._backlog.append(Entry(0, datetime.now(UTC), SITE, action, subject, detail, False, ""))
        try:
            self._flush(durable=True)
        except OSError:
            if self._backlog:  # or the log would later tell of a removal that never happened
                self._backlog.pop()
            raise

    def page(self, limit: int, before: int | None, wanted: Callable[[Entry], bool]) -> AuditPage:
        def matching(lines: Iterable[bytes]) -> Iterator[Entry]:
            entries = filter(None, map(_entry, lines))
            return (entry for entry in entries if (before is None or entry.number < before) and wanted(entry))

        found: list[Entry] = []
        with held_still(self._folder):
            with suppress(FileNotFoundError), self._path.open("rb") as file:
                newest = matching(_backwards(file.fileno(), os.fstat(file.fileno()).st_size))
                found += itertools.islice(newest, limit + 1)
            segments = segments_of(self._folder)
            while segments and len(found) <= limit:
                segment = segments.pop()
                if before is None or not segments or segments[-1].last + 1 < before:
                    found += reversed(deque(matching(segment.lines()), limit + 1 - len(found)))
        return AuditPage(tuple(found[:limit]), found[limit - 1].number if found[limit:] else None)

    def verify(self, noted: str = "") -> Verification:
        """`noted` is a head from an earlier day. It shows a log that was written again from its start."""
        known = self._head
        with held_still(self._folder):
            with suppress(FileNotFoundError), self._path.open("rb") as file:
                whole = itertools.takewhile(lambda line: line.endswith(b"\n"), file)  # the last may be being written
                return _verified(self._folder, whole, known, noted)
            return _verified(self._folder, (), known, noted)


def verify_copy(path: Path, noted: str) -> Verification:
    """Of an `audit.jsonl`, with the folder of segments that lies beside it."""
    with path.open("rb") as file, held_still(path.parent):
        first = file.readline(LINE_BYTES).removeprefix(codecs.BOM_UTF8)
        lines = itertools.chain([first], iter(lambda: file.readline(LINE_BYTES), b""))
        found = _verified(path.parent, filter(bytes.strip, lines), Head(), noted)
    return found if found.entries or found.fault else replace(found, fault="the file has no entry")


def _verified(folder: Path, newest: Iterable[bytes], known: Head, noted: str) -> Verification:
    """A log may begin after entry 1 only if one of its own entries tells of that removal."""
    start = head = Head()
    accounted = False

    def result(fault: str | None) -> Verification:
        return Verification(head.number - start.number, head.hash, fault, start.number + 1)

    try:
        for line in itertools.chain(*(segment.lines() for segment in segments_of(folder)), newest):
            entry = _entry(line)
            if head == Head() and entry and entry.number > 1:
                start = head = Head(entry.number - 1, entry.previous)
                noted = "" if noted == head.hash else noted
            if entry is None:
                return result(f"line {head.number + 1} is not an entry")
            if fault := _fault(entry, line, head, known):
                return result(fault)
            head = Head(entry.number, entry.hash)
            accounted |= (entry.who, entry.action, entry.subject) == (SITE, _TRIM, str(start.number))
            noted = "" if noted == head.hash else noted
    except HanseError as error:
        return result(error.message)
    if start.number and not accounted:
        return result(f"entry {start.number} and all before it are missing, and the log does not say why")
    if head.number < known.number:
        return result(f"the log ends at entry {head.number}, but it had {known.number}")
    trimmed = f"; those before {start.number + 1} were removed under audit_days" if start.number else ""
    return result(f"no entry has the hash {noted[:64]}{trimmed}" if noted else None)


def _fault(entry: Entry, line: bytes, head: Head, known: Head) -> str | None:
    number = head.number + 1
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
