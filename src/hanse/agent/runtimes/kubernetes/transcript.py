"""Copies a container's time-stamped output into its replica's log, once, however often the stream is opened."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from hanse.agent.contained.journal import keep_position
from hanse.agent.runtimes.keeper.output import Output

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:\d\d) ")
_LONGEST_STAMP = 36


class Transcript:
    def __init__(self, output: Output, mark: Path) -> None:
        """`mark` keeps the position: the latest line's time, and how many bytes were copied since that time began."""
        self._output = output
        self._mark = mark
        self._latest = self._copied = 0
        with suppress(OSError, ValueError):
            self._latest, self._copied = map(int, mark.read_text().split())
        self._second: tuple[bytes, int] = (b"", 0)
        self.reopen()

    @property
    def latest(self) -> float:
        return self._latest / 1e9

    @property
    def since(self) -> str:
        """From when to ask for the stream. Empty: from its beginning."""
        return datetime.fromtimestamp(self._latest // 10**9, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") * bool(self._latest)

    def reopen(self) -> None:
        self._head = b""  # the beginning of a line whose stamp is not whole yet
        self._in_line = False
        self._is_its_own = True  # a kubelet writes its errors into the stream, without a stamp
        self._arrived = not self._latest  # at the marked time
        self._to_skip = self._copied

    def feed(self, data: bytes) -> None:
        data, self._head, fresh, at = self._head + data, b"", [], 0
        while at < len(data):
            if not self._in_line:
                if stamp := _STAMP.match(data, at):
                    self._begin_line(self._nanoseconds(stamp))
                    at, self._is_its_own = stamp.end(), True
                elif len(data) - at < _LONGEST_STAMP and b"\n" not in data[at:]:
                    self._head = data[at:]
                    break
                else:
                    self._is_its_own = False
            end = data.find(b"\n", at) + 1
            text, self._in_line = data[at : end or None], not end
            at += len(text)
            if self._arrived and self._is_its_own:
                skipped = min(self._to_skip, len(text))
                self._to_skip -= skipped
                self._copied += len(text) - skipped
                fresh.append(text[skipped:])
        if written := b"".join(fresh):
            self._output.write(written)
            keep_position(self._mark, f"{self._latest} {self._copied}")

    def _begin_line(self, time: int) -> None:
        """The two outputs are stamped apart, so a line may be a little older than the one before it."""
        self._arrived = self._arrived or time >= self._latest
        if time > self._latest:
            self._latest, self._copied, self._to_skip = time, 0, 0

    def _nanoseconds(self, stamp: re.Match[bytes]) -> int:
        if (second := stamp[1] + stamp[3]) != self._second[0]:
            self._second = second, int(datetime.fromisoformat(second.decode()).timestamp())
        return self._second[1] * 10**9 + int((stamp[2] or b"").ljust(9, b"0"))
