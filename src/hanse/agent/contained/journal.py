"""What is known of each pod or container, kept across the agent's restarts. It also admits one agent at a time."""

import fcntl
import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from hanse.agent.contained.command import ImageCommand
from hanse.agent.runtimes.runtime import State
from hanse.model.errors import HanseError, Problem
from hanse.net.files import write_atomically

log = logging.getLogger(__name__)

_VERSION = 1


class Entry(msgspec.Struct):
    state: State
    command: ImageCommand | None = None  # None: it was stopped before it was started
    uid: str = ""  # of its pod or container, once that has been seen. It is never made again
    grace: float | None = None  # set once it is told to stop
    is_dropped: bool = False
    version: int = _VERSION


class _Versioned(msgspec.Struct):
    version: int


def keep_position(file: Path, text: str) -> None:
    """In place, since it changes with every line of a log. If the disk is full, some lines may be copied twice."""
    with suppress(OSError):
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, text.ljust(48).encode())
        finally:
            os.close(descriptor)


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "replicas"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock: BinaryIO = (folder / "lock").open("ab")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise HanseError(Problem.UNAVAILABLE, f"another agent is using {folder}") from None
        self.opened_at = time.time()

    def mark(self, first: str) -> str:
        """What labels this node's pods or containers for good. If the folder is lost, `first` finds them again."""
        if not (file := self._folder.parent / "mark").exists():
            write_atomically(file, first.encode())
        return file.read_text()

    def close(self) -> None:
        self._lock.close()

    def read(self) -> list[Entry]:
        entries = []
        for path in self._folder.glob("[!.]*.json"):
            content = path.read_bytes()
            if (version := msgspec.json.decode(content, type=_Versioned).version) != _VERSION:
                raise HanseError(Problem.CONFLICT, f"{path} has version {version}; this hanse reads version {_VERSION}")
            entries.append(msgspec.json.decode(content, type=Entry))
        return entries

    def write(self, entry: Entry) -> None:
        """Raises OSError."""
        write_atomically(self._folder / f"{entry.state.key}.json", msgspec.json.encode(entry))

    def try_write(self, entry: Entry) -> None:
        """For what must be reported even when the disk is full."""
        try:
            self.write(entry)
        except OSError as error:
            log.warning("cannot record what became of %s: %s", entry.state.key, error)

    def remove(self, key: str) -> None:
        (self._folder / f"{key}.json").unlink(missing_ok=True)
