"""Bounds what a job that starts again and again leaves in its folder on this node."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from hanse.agent.folders import ATTEMPT, Folders, LogFile, remove
from hanse.agent.runtimes.keeper.output import OLDER
from hanse.model import limits

_OF_ATTEMPT = re.compile(rf"({ATTEMPT.pattern})\.(\w+)(?:\.last|\.new)?", re.ASCII)  # anything but a log


class Retention:
    def __init__(self, folders: Folders, attempt: str, running: Collection[int]) -> None:
        """`running` is kept up to date by the attempt."""
        self.superseded: set[int] = set()  # serials whose folders are no longer wanted
        self._folders = folders
        self._attempt = attempt
        self._running = running
        self._is_busy = self._is_due = False

    async def trim(self) -> None:
        """However many replicas restart at once, one pass is under way and one waits."""
        self._is_due = True
        while self._is_due and not self._is_busy:
            superseded, self.superseded, self._is_due, self._is_busy = self.superseded, set(), False, True
            try:
                await asyncio.to_thread(trim, self._folders, self._attempt, superseded, set(self._running))
            finally:
                self._is_busy = False


def trim(folders: Folders, attempt: str, superseded: Collection[int], running: Collection[int]) -> None:
    job_id, task, number = attempt.split("-")
    with suppress(FileNotFoundError):
        for path in Path(folders.job(job_id)).iterdir():
            if found := _OF_ATTEMPT.fullmatch(path.name):
                _, its_task, its_number = found[1].split("-")
                old = its_task == task and int(its_number) <= int(number) - limits.STARTS_KEPT
                if old or (found[1] == attempt and found[2].isdigit() and int(found[2]) in superseded):
                    remove(path)
    starts: dict[tuple[int, int], list[LogFile]] = defaultdict(list)
    for file in sorted(folders.logs(job_id), reverse=True):
        if file.task == int(task) and not (file.attempt_number == int(number) and file.serial in running):
            starts[file.party, file.replica].append(file)
    for newest_first in starts.values():
        _trim_logs(newest_first)


def _trim_logs(newest_first: list[LogFile]) -> None:
    """The newest always stays, however old: an index that has succeeded never runs again."""
    size = 0
    for later, file in enumerate(newest_first):
        halves = (file.path, Path(f"{file.path}{OLDER}"))
        size += sum(map(_size, halves))
        if later >= limits.STARTS_KEPT or (later and size > limits.LOG_BYTES):
            for half in halves:
                remove(half)


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except OSError:
        return 0
