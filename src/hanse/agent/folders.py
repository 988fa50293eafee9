"""Where an agent keeps things on disk, and how it removes them without ever following a link."""

# Every replica passes here, and `os` is several times faster than `Path`.
# ruff: noqa: PTH102, PTH208

import logging
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hanse.agent.spares import SpareFiles, SpareFolders
from hanse.model.orders import Start, job_of

log = logging.getLogger(__name__)

ATTEMPT = re.compile(r"\w{1,64}-\d{1,9}-\d{1,18}", re.ASCII)
JOB_ID = re.compile(r"\w{1,64}", re.ASCII)
_LOG = re.compile(r"(\w+-(\d+)-(\d+))\.(\d+)\.(\d+)-(\d+)\.log", re.ASCII)
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class LogFile(NamedTuple):
    """Sorts in the order in which its replicas ran."""

    task: int
    attempt_number: int
    serial: int
    party: int
    replica: int
    key: str
    path: Path


def key_of(attempt: str, serial: int) -> str:
    """Names one start of one replica for good, in its runtime and on disk."""
    return f"{attempt}.{serial}"


def attempt_of(key: str) -> str:
    return key.rpartition(".")[0]


def serial_of(key: str) -> int:
    return int(key.rpartition(".")[2])


class Folders:
    def __init__(self, root: Path, home: Path | None = None) -> None:
        self.root = root.absolute()
        self.home = home or self.root  # holds keys and tables, so no confined replica may see it
        self.keeper = self.root / "keeper"
        self.ledgers = self.root / "attempts"
        self.jobs = self.root / "jobs"
        self._marks = self.root / "released"
        self.scratch = self.root / "tmp"
        self.spares = SpareFolders(f"{self.root}/spare-")
        self.spare_ledgers = SpareFiles(f"{self.root}/spare-ledger-")
        self._blank = f"{self.root}/blank"

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.ledgers, self.jobs, self._marks, self.scratch):
            folder.mkdir(mode=0o700, exist_ok=True)

    def job(self, job_id: str) -> str:
        return f"{self.jobs}/{job_id}"

    def shared(self, job_id: str) -> str:
        return f"{self.jobs}/{job_id}/shared"

    def ledger(self, attempt: str) -> str:
        return f"{self.ledgers}/{attempt}"

    def released(self, attempt: str) -> str:
        """The mark of a job's very first attempt lies outside its folder, so that an empty folder can go."""
        job_id = job_of(attempt)
        return self._first_mark(job_id) if attempt == f"{job_id}-0-1" else f"{self.job(job_id)}/{attempt}.released"

    def _first_mark(self, job_id: str) -> str:
        return f"{self._marks}/{job_id}"

    def job_ids(self) -> tuple[str, ...]:
        """Of the jobs that have left anything here."""
        return tuple(filter(JOB_ID.fullmatch, {*os.listdir(self.jobs), *os.listdir(self._marks)}))

    def forget(self, job_id: str) -> None:
        remove(self.job(job_id))
        remove(self._first_mark(job_id))

    def mark_released(self, attempt: str) -> None:
        """Puts a mark in the place of its ledger. Marks are links to one empty file, so they take no room."""
        with suppress(OSError):  # the job got no folder, or the disk is full
            try:
                os.link(self._blank, self.released(attempt))
            except OSError:  # also when the file has all the links that it can have, or the disk knows none
                os.close(os.open(self.released(attempt), os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
                remove(self._blank)
                os.link(self.released(attempt), self._blank)
        try:
            self.spare_ledgers.take_back(self.ledger(attempt))
        except OSError:
            remove(self.ledger(attempt))

    def tables(self, attempt: str) -> Path:
        return Path(self.job(job_of(attempt)), f"{attempt}.tables")

    def replica(self, key: str) -> str:
        return f"{self.job(job_of(key))}/{key}"

    def last_words(self, key: str) -> str:
        return f"{self.replica(key)}.last"

    def log(self, key: str, start: Start) -> str:
        return f"{self.replica(key)}.{start.party}-{start.index}.log"

    def logs(self, job_id: str) -> Iterator[LogFile]:
        with suppress(FileNotFoundError):
            yield from filter(None, map(log_file, Path(self.job(job_id)).iterdir()))


def log_file(path: Path) -> LogFile | None:
    if not (found := _LOG.fullmatch(path.name)):
        return None
    task, number, serial, party, index = map(int, found.groups()[1:])
    return LogFile(task, number, serial, party, index, key_of(found[1], serial), path)


def make(folder: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(folder)


def read_end(path: str, most: int) -> tuple[bytes, float]:
    """The last bytes and the time of a file. An app may have put a link or a pipe there, which counts as empty."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b"", 0
    try:
        facts = os.fstat(file)
        if not stat.S_ISREG(facts.st_mode):
            return b"", 0
        return os.pread(file, min(most, facts.st_size), max(0, facts.st_size - most)), facts.st_mtime
    finally:
        os.close(file)


def remove(path: str | Path) -> None:
    """Removes a file or tree, however deep or read-only. It needs no free space."""
    path = Path(path)
    try:
        parent = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        _remove_from(parent, path.name)
    except FileNotFoundError:
        pass
    except OSError as error:
        log.warning("cannot remove %s: %s", path, error)


def _remove_from(folder: int, name: str) -> None:
    """Closes `folder`. It holds one descriptor at a time, and checks that `..` leads back to where it came from."""
    above: list[tuple[os.stat_result, str, list[str]]] = []
    names = [name]
    try:
        while names or above:
            if not names:
                expected, name, names = above.pop()
                folder = _enter(folder, "..")
                if not os.path.samestat(os.fstat(folder), expected):
                    raise OSError("it was moved meanwhile")
                with suppress(FileNotFoundError):  # another thread may be removing a part of the same tree
                    os.rmdir(name, dir_fd=folder)
                continue
            name = names.pop()
            with suppress(FileNotFoundError):
                mode = os.lstat(name, dir_fd=folder).st_mode
                if not stat.S_ISDIR(mode):
                    os.unlink(name, dir_fd=folder)
                    continue
                if mode & stat.S_IRWXU != stat.S_IRWXU:
                    _unlock(folder, name)
                here = os.fstat(folder)
                folder = _enter(folder, name)
                above.append((here, name, names))
                names = os.listdir(folder)
    finally:
        os.close(folder)


def _unlock(folder: int, name: str) -> None:
    try:
        os.chmod(name, stat.S_IRWXU, dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # glibc before 2.32; or it has just become a link
        if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            os.chmod(name, stat.S_IRWXU, dir_fd=folder)


def _enter(folder: int, name: str) -> int:
    inner = os.open(name, _FOLDER, dir_fd=folder)
    os.close(folder)
    return inner
