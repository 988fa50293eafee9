"""A party's links to the others: messages and streams of records, and prompt word of one that is gone."""

import os
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from hanse.apps.failures import Failure, broken_protocol, stalled
from hanse.apps.links.frames import Kind, read_frame, write_frame
from hanse.model.record import Record

M = TypeVar("M", bound="Message")

SILENCE = 60.0
MOST_RECORDS = 2**36
_BEATS = 20  # in one SILENCE
_WORKING = 0.002  # the share of a core that tells work from the beats themselves
_BACKLOG = 2**21  # frames


class Message(Record, frozen=True, tag=True):
    pass


class Stream(Message, frozen=True):
    """So many records follow."""

    count: int


class Number(Message, frozen=True):
    value: int


class _Inbox:
    """Frames wait on disk. So a sender never blocks for long, and word of a failure is never stuck behind data."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.frames: deque[tuple[Kind, int, int]] = deque()

    def put(self, kind: Kind, body: bytes) -> None:
        if not self.frames:
            self.file.seek(0)
        self.frames.append((kind, self.file.tell(), len(body)))
        self.file.write(body)
        self.file.flush()

    def take(self) -> tuple[Kind, bytes]:
        kind, offset, length = self.frames.popleft()
        return kind, os.pread(self.file.fileno(), length, offset)


class Mesh:
    """One thread uses it. `on_failure` is called from another, whatever the first is doing."""

    def __init__(
        self, connections: Mapping[str, socket.socket], folder: Path, on_failure: Callable[[Exception], None]
    ) -> None:
        self._connections = connections
        self._on_failure = on_failure
        self._inboxes = {other: _Inbox(folder) for other in connections}
        self._writing = {other: threading.Lock() for other in connections}
        self._arrived = threading.Condition()
        self._finished: set[str] = set()  # those that have had our last frame
        self._closed = threading.Event()
        self._waiting = False
        for other, connection in connections.items():
            connection.settimeout(SILENCE)
            threading.Thread(target=self._listen, args=(other,), daemon=True).start()
            threading.Thread(target=self._beat, args=(other,), daemon=True).start()

    def tell(self, other: str, message: Message) -> None:
        self._send(other, Kind.MESSAGE, msgspec.json.encode(message))

    def hear(self, other: str, expected: type[M]) -> M:
        try:
            return msgspec.json.decode(self._receive(other, Kind.MESSAGE), type=expected)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise broken_protocol(other, f"something else where a {expected.__name__} was due") from None

    def tell_number(self, other: str, value: int) -> None:
        self.tell(other, Number(value))

    def hear_number(self, other: str, most: int) -> int:
        value = self.hear(other, Number).value
        if not 0 <= value <= most:
            raise broken_protocol(other, "an impossible count")
        return value

    def send_records(self, other: str, count: int, chunks: Iterable[bytes]) -> None:
        self.tell(other, Stream(count))
        for chunk in chunks:
            self._send(other, Kind.RECORDS, chunk)

    def receive_records(self, other: str, width: int, least: int, most: int) -> tuple[int, Iterator[bytes]]:
        """How many there are, and the records in chunks. Take them all before anything else from that party."""
        count = self.hear(other, Stream).count
        if not least <= count <= most:
            raise broken_protocol(other, "a stream of the wrong length")

        def chunks() -> Iterator[bytes]:
            due = count * width
            while due:
                chunk = self._receive(other, Kind.RECORDS)
                if not 0 < len(chunk) <= due or len(chunk) % width:
                    raise broken_protocol(other, "records of the wrong length")
                due -= len(chunk)
                yield chunk

        return count, chunks()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """While this party waits for others, its idleness is no stall of its own."""
        self._waiting = True
        try:
            yield
        finally:
            self._waiting = False

    def finish(self) -> None:
        """Returns once every party has all that it needs from the others."""
        for other in self._connections:
            self._send(other, Kind.DONE)
        for other in self._connections:
            self._receive(other, Kind.DONE)

    def abandon(self, culprit: str) -> None:
        """Tells the others who failed, but not why: the cause may name a private column."""
        for other, connection in self._connections.items():
            if self._writing[other].acquire(timeout=1):
                with suppress(OSError):
                    connection.settimeout(1)
                    if other not in self._finished:
                        self._finished.add(other)
                        write_frame(connection, Kind.FAILED, culprit.encode())
                self._writing[other].release()

    def close(self) -> None:
        with self._arrived:
            self._closed.set()
            self._arrived.notify_all()
            for inbox in self._inboxes.values():
                with suppress(OSError):
                    inbox.file.close()
        for connection in self._connections.values():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def _send(self, other: str, kind: Kind, body: bytes = b"") -> None:
        try:
            with self.waiting(), self._writing[other]:
                if kind == Kind.DONE:
                    self._finished.add(other)
                write_frame(self._connections[other], kind, body)
        except TimeoutError:
            raise _stalled(other) from None
        except OSError:
            self._closed.wait(1)  # what it sent last may say more
            raise _gone(other) from None

    def _receive(self, other: str, expected: Kind) -> bytes:
        inbox = self._inboxes[other]
        with self.waiting(), self._arrived:
            self._arrived.wait_for(lambda: inbox.frames or self._closed.is_set())
            if self._closed.is_set():
                raise _gone(other)
            kind, body = inbox.take()
        if kind != expected:
            raise broken_protocol(other, f"a {kind.name} frame where a {expected.name} frame was due")
        return body

    def _listen(self, other: str) -> None:
        try:
            while (frame := self._next_frame(other)) and not self._closed.is_set():
                with self._arrived:
                    if len(self._inboxes[other].frames) > _BACKLOG:
                        raise broken_protocol(other, "more frames than any job needs")
                    self._inboxes[other].put(*frame)
                    self._arrived.notify_all()
                if frame[0] == Kind.DONE:
                    return
        except Exception as error:
            self._on_failure(error)

    def _next_frame(self, other: str) -> tuple[Kind, bytes]:
        kind = Kind.BEAT
        while kind == Kind.BEAT:
            try:
                kind, body = read_frame(self._connections[other], other)
            except TimeoutError:
                raise _stalled(other) from None
            except (OSError, EOFError):
                raise _gone(other) from None
        if kind == Kind.FAILED:
            named = body.decode(errors="replace")
            culprit = named if named in self._connections else other
            raise Failure(f"it gave up because {culprit} failed", after=culprit)
        return kind, body

    def _beat(self, other: str) -> None:
        """A party that neither works nor waits for another falls silent, though its process is alive."""
        interval, used = SILENCE / _BEATS, time.process_time()
        while not self._closed.wait(interval):
            before, used = used, time.process_time()
            if self._waiting or used - before > _WORKING * interval:
                with self._writing[other], suppress(OSError):
                    if other not in self._finished:
                        write_frame(self._connections[other], Kind.BEAT)


def _gone(other: str) -> Failure:
    return Failure(f"the connection to {other} ended before the work was done", after=other)


def _stalled(other: str) -> Failure:
    return stalled(other, "it gave no sign of life", SILENCE)
