"""Finds every process of a replica, also those that left its session or lost their parent.

Each replica has a random mark that its descendants inherit. Unlike a pid, a mark is never used again.
"""

import os
import re
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hanse.agent.runtimes.keeper.journal import Entry

MARK_VARIABLE = "HANSE_TREE"
_MARK = re.compile(MARK_VARIABLE.encode() + rb"=(\d+)")
# Linux inherits this limit but has not enforced it since 2.4.25. So it carries a mark that `env -i` cannot shed.
_RLIMIT_LOCKS = 10
_PR_SET_CHILD_SUBREAPER = 36


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    mark: int | None
    began: float | None = None


def new_mark() -> int:
    return 2**60 + int.from_bytes(os.urandom(7))


class PosixTrees:
    """Reads the mark from the environment that `ps` shows."""

    def mark_next_child(self, mark: int) -> None:
        pass

    def may_have_strays(self, children: Collection[int]) -> bool:
        """False only if every process of ours certainly descends from a living one of `children`."""
        return True

    def members(self, entries: Iterable[Entry], *, ours: bool) -> dict[str, list[int]]:
        """The living processes of each. Unless this keeper spawned them (`ours`), a pid alone proves nothing."""
        processes = [process for process in self._processes() if process.pid != os.getpid()]
        by_pid = {process.pid: process for process in processes}
        kin: dict[tuple[str, int | None], list[Process]] = {}
        for process in processes:
            for relation in (("parent", process.parent), ("session", process.session), ("mark", process.mark)):
                kin.setdefault(relation, []).append(process)
        found = {}
        for entry in entries:
            pending = list(kin.get(("mark", entry["mark"]), ()))
            if "pid" in entry and (ours or _is_still(by_pid.get(entry["pid"]), entry)):
                pending += kin.get(("session", entry["pid"]), ())
            pids, sessions = set(), set()
            while pending:
                process = pending.pop()
                if process.pid not in pids:
                    pids.add(process.pid)
                    pending += kin.get(("parent", process.pid), ())
                    if process.session not in sessions:  # nobody can join a session from outside it
                        sessions.add(process.session)
                        pending += kin["session", process.session]
            found[entry["key"]] = sorted(pids)
        return found

    def _processes(self) -> list[Process]:
        columns = ("-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "etime=", "-o", "command=")
        try:
            listing = subprocess.run(["ps", "axeww", *columns], capture_output=True, check=False).stdout
        except OSError:
            return []
        now, processes = time.time(), []
        for row in listing.splitlines():
            with suppress(OSError, ValueError):
                pid, parent, state, age, command = row.split(maxsplit=4)
                if not state.startswith(b"Z"):
                    marks = _MARK.findall(command)
                    mark = int(marks[-1]) if marks else None
                    processes.append(Process(int(pid), int(parent), os.getsid(int(pid)), mark, now - _seconds(age)))
        return processes


class LinuxTrees(PosixTrees):
    """Orphans become the keeper's children, so one small read tells that a replica left nothing behind."""

    @classmethod
    def if_possible(cls) -> "LinuxTrees | None":
        """Makes the calling process the reaper of its orphans."""
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            if cls.marks_fit() and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0:
                return cls()
        return None

    @staticmethod
    def marks_fit() -> bool:
        return sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY

    def mark_next_child(self, mark: int) -> None:
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))

    def may_have_strays(self, children: Collection[int]) -> bool:
        try:
            with open(f"/proc/self/task/{os.getpid()}/children", "rb", buffering=0) as file:  # noqa: PTH123
                return any(int(pid) not in children for pid in file.read().split())
        except OSError:
            return True

    def _processes(self) -> list[Process]:
        processes = []
        for folder in Path("/proc").iterdir():
            if folder.name.isdigit():
                with suppress(OSError, ValueError):
                    fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
                    # A leader whose other threads live on also shows as a zombie.
                    if fields[0] != b"Z" or int(fields[17]) > 1:
                        processes.append(Process(int(folder.name), int(fields[1]), int(fields[3]), _mark_of(folder)))
        return processes


def _mark_of(folder: Path) -> int | None:
    if sys.platform == "linux":
        with suppress(PermissionError):
            if (limit := resource.prlimit(int(folder.name), _RLIMIT_LOCKS)[0]) != resource.RLIM_INFINITY:
                return limit
            if found := _MARK.search((folder / "environ").read_bytes()):
                return int(found[1])
    return None


def _is_still(process: Process | None, entry: Entry) -> bool:
    return process is not None and process.began is not None and abs(process.began - entry["started_at"]) < 2


def _seconds(age: bytes) -> int:
    """From `[[dd-]hh:]mm:ss`."""
    parts = reversed(re.split(rb"[-:]", age))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86_400), strict=False))


def send(pids: Iterable[int], number: int) -> int:
    """Returns how many of them could be signalled."""
    reached = 0
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
            reached += 1
    return reached


def end_survivors(trees: PosixTrees, entries: list[Entry]) -> None:
    """Kills what a dead keeper's replicas left running, and waits until it is gone."""
    deadline = time.monotonic() + 10
    while entries and time.monotonic() < deadline:
        if not sum(send(pids, signal.SIGKILL) for pids in trees.members(entries, ours=False).values()):
            return
        time.sleep(0.005)
