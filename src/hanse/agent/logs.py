"""Reads replicas' logs while they are written and rotated."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from hanse.agent.runtimes.keeper.output import OLDER

_CHUNK = 256 * 1024
_FINGERPRINT = 64


class Cursor:
    """A position in one log. It holds no descriptor between reads, since a job may have thousands of logs."""

    def __init__(self, path: Path, position: tuple[int | None, int, bytes] = (None, 0, b"")) -> None:
        self._path = path
        self._inode, self._offset, self._behind = position  # the last: the bytes just before the offset

    @property
    def position(self) -> tuple[int | None, int, bytes]:
        return self._inode, self._offset, self._behind

    def read(self) -> Iterator[bytes]:
        """What was written since the last call. What has been rotated away meanwhile is skipped."""
        with ExitStack() as stack:
            halves = self._open(stack)
            known = [self._is_current(*half) for half in halves]
            for number in range(known.index(True) if any(known) else 0, len(halves)):
                file, facts = halves[number]
                if not known[number]:
                    self._inode, self._offset, self._behind = facts.st_ino, 0, b""
                file.seek(self._offset)
                while chunk := file.read(min(_CHUNK, facts.st_size - self._offset)):
                    self._offset += len(chunk)
                    self._behind = chunk[-_FINGERPRINT:]
                    yield chunk

    def _is_current(self, file: BinaryIO, facts: os.stat_result) -> bool:
        """A later half can get the inode of one that was rotated away."""
        size = len(self._behind)
        same = facts.st_ino == self._inode and facts.st_size >= self._offset
        return same and os.pread(file.fileno(), size, self._offset - size) == self._behind

    def keep_last(self, lines: int) -> int:
        """Before the first read, skips all but the last `lines` lines. Returns how many of them this log has."""
        found, at_end = 0, True
        with ExitStack() as stack:
            for file, facts in reversed(self._open(stack)):
                self._inode, self._offset = facts.st_ino, facts.st_size
                if not lines:
                    return 0
                while self._offset:
                    end, self._offset = self._offset, max(0, self._offset - _CHUNK)
                    file.seek(self._offset)
                    chunk = file.read(end - self._offset)
                    at, at_end = len(chunk) - at_end, False  # the last byte ends a line, and begins none
                    while (at := chunk.rfind(b"\n", 0, at)) >= 0:
                        if (found := found + 1) == lines:
                            self._offset += at + 1
                            return found
        return found + (not at_end)

    def _open(self, stack: ExitStack) -> list[tuple[BinaryIO, os.stat_result]]:
        """The older half first. It is opened last, so a rotation in between shows one file twice and hides none."""
        halves: dict[int, tuple[BinaryIO, os.stat_result]] = {}
        for path in (f"{self._path}", f"{self._path}{OLDER}"):
            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                file = stack.enter_context(os.fdopen(descriptor, "rb", buffering=0))
                facts = os.fstat(descriptor)
                halves[facts.st_ino] = file, facts
        return list(reversed(halves.values()))
