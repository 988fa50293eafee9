"""Copies a replica's output to disk, keeping its end within a bound."""

import os

OLDER = ".1"  # the suffix of the half before the one being written
_UNLOGGED_BYTES = 64 * 1024


class Output:
    """A full disk loses lines, but neither blocks nor fails the replica. No output, no file."""

    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._half = limit // 2
        self._file: int | None = None
        self._size = 0
        self.unlogged = b""

    def write(self, data: bytes) -> None:
        try:
            while data:
                if self._file is None:
                    self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
                    self._size = os.fstat(self._file).st_size  # an earlier agent may have begun a container's log
                if self._size >= self._half:
                    self.close()
                    os.replace(self._path, self._path + OLDER)  # noqa: PTH105
                    continue
                written = os.write(self._file, data[: self._half - self._size])
                self._size += written
                data = data[written:]
        except OSError:
            self.unlogged = (self.unlogged + data)[-_UNLOGGED_BYTES:]
        else:
            self.unlogged = b""

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None
