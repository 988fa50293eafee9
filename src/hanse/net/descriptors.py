"""The process's limit on open files."""

import resource
from contextlib import suppress

_WANTED = 16_384


def allow_many_files() -> int:
    """Returns the limit. Each connection, port and replica takes a descriptor, and systems start with 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        # RLIM_INFINITY is -1 on Linux.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard % 2**64, _WANTED)), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
