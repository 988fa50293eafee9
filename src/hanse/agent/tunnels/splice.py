"""Joins a local socket to a secure stream, and tells a cut link from a replica that hung up.

A side sends only as many bytes as the other has granted. So the stream is always being read, however slow the
replica is: memory stays bounded, and a cut or a silence is noticed at once. The stream's clean end says "my socket
is finished"; a side closes the stream only when it has both said and heard that.
"""

import asyncio
import socket
from contextlib import suppress
from typing import NamedTuple

from hanse.agent.sockets import reset_on_close
from hanse.agent.tunnels.pace import Pace
from hanse.net.secure import Broken, SecureStream
from hanse.net.traffic import CARRIED, Flow

_DATA = b"d"
_END = b"e"  # the replica will write no more
_GRANT = b"g"  # with a number of bytes; a grant of none is the heartbeat
_WINDOW = 4 * 2**20
_CHUNK = 256 * 2**10 - 16  # with its framing, one WebSocket message
_BEATS = 6  # in the time that counts as silence
_LINGER = 2


class Direction(NamedTuple):
    flow: Flow
    pace: Pace | None = None


class Splice:
    def __init__(
        self, local: socket.socket, stream: SecureStream, silence: float, outward: Direction, inward: Direction
    ) -> None:
        self.domain = stream.peer.domain
        self._outward = outward
        self._inward = inward
        self._local = local
        self._stream = stream
        self._silence = silence
        self._loop = asyncio.get_running_loop()
        self._arrived: asyncio.Queue[bytes] = asyncio.Queue()  # b"" after the last
        self._may_send = self._may_receive = _WINDOW
        self._granted = asyncio.Event()
        self._changed = asyncio.Event()
        self._heard = False
        self._cut: Broken | None = None
        self._read_all = self._read_failed = self._write_failed = self._wrote_all = False
        self._heard_end = self._heard_bye = self._said_bye = self._replica_gone = False

    def replica_gone(self) -> None:
        """What it wrote is still delivered. After that nobody is left to read an answer."""
        self._replica_gone = True
        self._changed.set()

    def cut(self, why: str) -> None:
        self._break(Broken(why))

    async def run(self) -> None:
        """Raises Broken if the link was cut. It closes neither the socket nor the stream."""
        with suppress(OSError):
            self._local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        loops = (self._read_replica(), self._write_replica(), self._read_stream(), self._beat())
        tasks = [asyncio.create_task(loop) for loop in loops]
        try:
            while not self._finished():
                if self._cut:
                    raise self._cut
                await self._changed.wait()
                self._changed.clear()
            self._said_bye = True
            if self._heard_end and self._wrote_all:
                reset_on_close(self._local, False)
            with suppress(Broken):
                await self._stream.finish()
            while not (self._heard_bye or self._cut):
                await self._changed.wait()
                self._changed.clear()
            if self._heard_end and not self._read_all:
                # Closing with unread bytes would reset the socket and discard what the replica has yet to read.
                await asyncio.wait([tasks[0]], timeout=_LINGER)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _finished(self) -> bool:
        if self._heard_bye:
            return self._wrote_all
        return self._read_all and (self._wrote_all or self._read_failed or self._write_failed or self._replica_gone)

    def _break(self, error: Broken) -> None:
        # With both directions complete, nothing was lost here.
        if self._read_all and self._heard_end:
            self._heard_bye = True
        if not self._heard_bye:
            self._cut = self._cut or error
        self._changed.set()

    async def _send(self, frame: bytes) -> None:
        # The reader judges a cut, since the far end's last words may still be on their way to it.
        if not (self._said_bye or self._heard_bye):
            with suppress(Broken):
                await self._stream.send(frame)

    async def _read_replica(self) -> None:
        flow, pace = self._outward
        try:
            while data := await self._loop.sock_recv(self._local, min(pace.portion, _CHUNK) if pace else _CHUNK):
                if pace and not self._heard_bye:
                    await pace.spend(len(data))
                while self._may_send < len(data) and not self._heard_bye:
                    self._granted.clear()
                    await self._granted.wait()
                self._may_send -= len(data)
                await self._send(_DATA + data)
                CARRIED[flow] += len(data)
            await self._send(_END)
        except OSError:
            self._read_failed = True
        self._read_all = True
        self._changed.set()

    async def _write_replica(self) -> None:
        owed = 0
        while data := await self._arrived.get():
            CARRIED[self._inward.flow] += len(data)
            if not self._write_failed:
                try:
                    await self._deliver(data)
                except OSError:
                    self._write_failed = True
                    self._changed.set()
            if (owed := owed + len(data)) >= _WINDOW // 4:
                self._may_receive += owed
                await self._send(_GRANT + owed.to_bytes(4))
                owed = 0
        if self._heard_end:
            with suppress(OSError):
                self._local.shutdown(socket.SHUT_WR)
        self._wrote_all = True
        self._changed.set()

    async def _deliver(self, data: bytes) -> None:
        if (pace := self._inward.pace) is None:
            await self._loop.sock_sendall(self._local, data)
            return
        for start in range(0, len(data), pace.portion):
            await pace.spend(len(portion := data[start : start + pace.portion]))
            await self._loop.sock_sendall(self._local, portion)

    async def _read_stream(self) -> None:
        try:
            while frame := await self._stream.receive():
                self._heard = True
                self._take(frame[:1], frame[1:])
        except Broken as error:
            self._break(error)
        else:
            self._heard_bye = True
            self._arrived.put_nowait(b"")
            self._granted.set()
            self._changed.set()

    def _take(self, kind: bytes, content: bytes) -> None:
        if kind == _GRANT:
            self._may_send += int.from_bytes(content[:4])
            self._granted.set()
        elif kind == _DATA and 0 < len(content) <= self._may_receive and not self._heard_end:
            self._may_receive -= len(content)
            self._arrived.put_nowait(content)
        elif kind == _END and not self._heard_end:
            self._heard_end = True
            self._arrived.put_nowait(b"")
        else:
            raise Broken("the far end broke the tunnel's protocol")

    async def _beat(self) -> None:
        # Counts beats, not seconds: a pause of this process must not condemn the far end.
        quiet = 0
        while quiet < _BEATS:
            await asyncio.sleep(self._silence / _BEATS)
            quiet, self._heard = 0 if self._heard else quiet + 1, False
            with suppress(TimeoutError):
                await asyncio.wait_for(self._send(_GRANT), self._silence / _BEATS)
        self._break(Broken(f"nothing was heard for {self._silence:g} s"))
