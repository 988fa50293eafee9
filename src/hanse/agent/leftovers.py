"""What still runs out of an agent's folder when no agent does."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from hanse.agent.folders import Folders
from hanse.agent.runtimes.keeper import LOCK, groups, journal
from hanse.agent.runtimes.keeper.trees import LinuxTrees, PosixTrees, end_survivors
from hanse.net.files import is_locked


def running_replicas(folder: Path) -> int:
    keeper = Folders(folder).keeper
    return len(_unfinished(keeper)) if _is_kept(keeper) else 0


def keeper_pid(folder: Path) -> int | None:
    keeper = Folders(folder).keeper
    return journal.read(keeper)[1].get("keeper") if _is_kept(keeper) else None


def end_all(folder: Path) -> None:
    """Kills the keeper and every replica. The next agent in this folder reports them as lost."""
    folders = Folders(folder)
    deadline = time.monotonic() + 10
    while _is_kept(folders.keeper) and time.monotonic() < deadline:
        if pid := keeper_pid(folder):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
    end_survivors(LinuxTrees() if LinuxTrees.marks_fit() else PosixTrees(), _unfinished(folders.keeper))
    groups.remove(group for entry in _unfinished(folders.keeper) for group in entry.get("cgroups", ()))
    for link in Path("/tmp").glob("hanse-*"):
        with suppress(OSError):
            if link.readlink() == folders.scratch:
                link.unlink()


def _unfinished(keeper: Path) -> list[journal.Entry]:
    return [entry for entry in journal.read(keeper)[0].values() if "ended_at" not in entry]


def _is_kept(keeper: Path) -> bool:
    return is_locked(keeper / LOCK)
