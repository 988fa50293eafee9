"""The closed parts of an audit log: files that never change again, and are compressed."""

import fcntl
import gzip
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

from hanse.model.errors import invalid

FOLDER = "audit"
LINE_BYTES = 2**16  # far above any entry's, so that a damaged file is not read whole

_NAME = re.compile(r"(\d{12})-(\d{4}-\d\d-\d\d)\.jsonl(\.gz)?")


class Segment(NamedTuple):
    last: int  # the number of its last entry
    closed_on: date  # in UTC
    folder: Path

    @property
    def plain(self) -> Path:
        return self.folder / f"{self.last:012}-{self.closed_on}.jsonl"

    @property
    def compressed(self) -> Path:
        return self.plain.with_suffix(".jsonl.gz")

    def lines(self) -> Iterator[bytes]:
        """Raises HanseError."""
        path = self.plain if self.plain.exists() else self.compressed
        try:
            with path.open("rb") if path == self.plain else gzip.open(path) as file:
                yield from iter(lambda: file.readline(LINE_BYTES), b"")
        except (OSError, EOFError, zlib.error) as error:
            raise invalid(f"{FOLDER}/{path.name} cannot be read: {error}") from None

    def compress(self) -> None:
        """The plain file counts for as long as it exists, so a crash at any point loses nothing."""
        if not self.plain.exists():
            return
        try:
            self.compressed.touch(0o600)
            with self.plain.open("rb") as source, self.compressed.open("wb") as file:
                with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=6) as target:
                    shutil.copyfileobj(source, target)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            self.compressed.unlink(missing_ok=True)  # a full disk needs the room
            raise
        sync(self.folder)
        self.plain.unlink()

    def remove(self) -> None:
        for path in (self.compressed, self.plain):
            path.unlink(missing_ok=True)


def segments_of(site: Path) -> list[Segment]:
    """Oldest first."""
    found = set()
    for path in (site / FOLDER).glob("*"):
        if name := _NAME.fullmatch(path.name):
            with suppress(ValueError):
                found.add(Segment(int(name[1]), date.fromisoformat(name[2]), path.parent))
    return sorted(found)


@contextmanager
def held_still(site: Path) -> Iterator[None]:
    """Meanwhile no segment of the site in that folder is closed, compressed or removed. Entries are still appended."""
    with _opened(site) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield


@contextmanager
def rearranging(site: Path) -> Iterator[None]:
    """Raises BlockingIOError while a reader holds the segments still."""
    with _opened(site) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def sync(folder: Path) -> None:
    with _opened(folder) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
