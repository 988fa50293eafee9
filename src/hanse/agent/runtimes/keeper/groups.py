"""A replica's cgroups: made before it starts, joined by its first process, and removed after its last."""

import errno
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_SWAP = ("memory.swap.max", "memory.memsw.limit_in_bytes")  # only where the kernel accounts for swap


def name(parent: str, mark: int) -> str:
    return f"{parent}/hanse-{mark}"


def make(group: str, settings: dict[str, str]) -> None:
    Path(group).mkdir()
    for file, value in settings.items():
        if file in _SWAP and not Path(group, file).exists():
            continue
        try:
            Path(group, file).write_text(value)
        except OSError as error:
            # Version 1 refuses a quota above the parent's, which then is the limit.
            if (file, error.errno) != ("cpu.cfs_quota_us", errno.EINVAL):
                raise


def join(groups: Iterable[str]) -> None:
    for group in groups:
        Path(group, "cgroup.procs").write_text(str(os.getpid()))


def was_short_of_memory(groups: Iterable[str]) -> bool:
    for group in groups:
        for file in ("memory.events", "memory.oom_control"):
            with suppress(OSError, ValueError, IndexError):
                return int(Path(group, file).read_text().partition("oom_kill ")[2].split()[0]) > 0
    return False


def remove(groups: Iterable[str]) -> None:
    """A group stays busy for a moment after its last process has died."""
    for group in groups:
        for _ in range(100):
            try:
                Path(group).rmdir()
            except OSError as error:
                if error.errno == errno.EBUSY:
                    time.sleep(0.005)
                    continue
            break
