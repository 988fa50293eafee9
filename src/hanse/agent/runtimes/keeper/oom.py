"""Tells an out-of-memory kill from any other SIGKILL, by the kernel's count of them."""

import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

SAMPLE_EVERY = 2  # seconds, while replicas run: an old kill of something else must not count as evidence
_FRESH = 15  # seconds; a large victim takes a while to die


class OomKills:
    def __init__(self, counter: str, look: bool) -> None:
        self._file: int | None = None
        self._count = 0
        self._seen_at: deque[float] = deque(maxlen=1000)
        for candidate in [counter] if counter else _counters() if look else []:
            with suppress(OSError):
                if b"oom_kill " in Path(candidate).read_bytes():
                    self._file = os.open(candidate, os.O_RDONLY)
                    break
        self.sample()
        self._seen_at.clear()

    def sample(self) -> None:
        if self._file is not None:
            with suppress(OSError, ValueError, IndexError):
                count = int(os.pread(self._file, 16_384, 0).partition(b"oom_kill ")[2].split(maxsplit=1)[0])
                self._seen_at.extend([time.monotonic()] * min(count - self._count, 1000))
                self._count = count

    def any(self, since: float) -> bool:
        """Whether a kill was counted just now and after `since`, and has explained no death yet."""
        self.sample()
        return bool(self._seen_at) and self._seen_at[-1] > max(since, time.monotonic() - _FRESH)

    def take(self, since: float) -> bool:
        """Each kill explains one death."""
        if self.any(since):
            self._seen_at.pop()
            return True
        return False


def _counters() -> list[str]:
    """The narrowest first: our own cgroup in either version, then the whole host."""
    found = []
    with suppress(OSError):
        for entry in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = entry.split(":", 2)
            if "memory" in controllers.split(","):
                found.append(f"/sys/fs/cgroup/memory{group}/memory.oom_control")
            elif not controllers:
                found.append(f"/sys/fs/cgroup{group}/memory.events")
    return [*found, "/proc/vmstat"]
