"""Empty folders and files that one attempt leaves to the next.

Most short jobs write to none of their folders. Kept, those would take 16 KB a job until it is collected. Made and
removed each time, they are slow on a disk that trims freed blocks, and on ext4 without a journal, where each new
inode is sought past all that were freed lately.
"""

# Every replica passes here, and `os` is several times faster than `Path`.
# ruff: noqa: PTH102, PTH104, PTH106, PTH108

import os
import stat
import sys
from contextlib import suppress

_MOST = 256


class _Spares:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._count = 0  # those of an earlier agent are not trusted, and are renamed over

    def _hand_out(self, path: str) -> bool:
        """False if there is no spare, or something is at `path` already."""
        if self._count and not os.access(path, os.F_OK):
            self._count -= 1
            with suppress(OSError):
                os.rename(f"{self._prefix}{self._count}", path)
                return True
        return False


class SpareFolders(_Spares):
    def make(self, folder: str) -> None:
        if not self._hand_out(folder):
            with suppress(FileExistsError):
                os.mkdir(folder, 0o700)

    def take_back(self, folder: str) -> None:
        """Raises OSError unless it is empty. One that was changed is not used again."""
        if self._count < _MOST and _is_as_new(folder):
            os.rename(folder, f"{self._prefix}{self._count}")
            self._count += 1
        else:
            os.rmdir(folder)


class SpareFiles(_Spares):
    """For files that only the agent writes."""

    def offer(self, path: str) -> None:
        """Puts an empty file at `path`, if there is a spare and nothing is there."""
        self._hand_out(path)

    def take_back(self, path: str) -> None:
        """Raises OSError."""
        if self._count == _MOST:
            os.unlink(path)
            return
        os.rename(path, spare := f"{self._prefix}{self._count}")
        # Not `truncate`: after that, ext4 would write the file out at its next close.
        os.close(os.open(spare, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW))
        self._count += 1


def _is_as_new(folder: str) -> bool:
    """An attribute may be a default ACL, through which one replica could open the next one's files to others."""
    if sys.platform != "linux" or os.lstat(folder).st_mode != stat.S_IFDIR | 0o700:
        return False
    with os.scandir(folder) as entries:
        return not any(entries) and all(name.startswith("security.") for name in os.listxattr(folder))
