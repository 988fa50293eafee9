"""One server to a home: its lock, and the files that say which processes run there."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from hanse.model.errors import HanseError, Problem, invalid
from hanse.net.files import write_atomically


def lock_home(home: Path, server: str) -> BinaryIO:
    """The children hold it too, so a new start waits for those of a supervisor that was killed."""
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        for folder in ("run", "domains"):
            (home / folder).mkdir(exist_ok=True, mode=0o700)
        lock = (home / "run" / "lock").open("ab")
    except OSError as error:
        raise invalid(f"{home} cannot be used as a home folder: {error.strerror}") from error
    deadline = time.monotonic() + 3
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        except BlockingIOError:
            if time.monotonic() > deadline:
                lock.close()
                raise HanseError(Problem.CONFLICT, f"hanse {server} is already running in {home}") from None
            time.sleep(0.05)


@contextlib.contextmanager
def occupying(home: Path, server: str) -> Iterator[None]:
    """Holds the home's lock, and says in `run/SERVER.pid` which process does."""
    with lock_home(home, server):
        write_pid(home / "run" / f"{server}.pid", os.getpid())
        try:
            yield
        finally:
            (home / "run" / f"{server}.pid").unlink(missing_ok=True)


def write_pid(path: Path, pid: int) -> None:
    try:
        write_atomically(path, b"%d\n" % pid)
    except OSError:  # On a full disk the old file can still be written over, and a stale id must not stay in it.
        with contextlib.suppress(OSError), path.open("r+b") as file:
            file.write(b"%d\n" % pid)
            file.truncate()
