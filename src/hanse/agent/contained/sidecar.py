"""Runs beside a replica in its pod or container, and is its only way to the other replicas and its tables.

The agent ships this file with each replica, so the two always match, and any image with Python 3.8 or later can run it.
It therefore imports only the standard library.

Every stream is dialled from here, opens with a greeting that carries the replica's token, and is made of frames: a
length and that many bytes. An empty frame ends one direction, which TLS alone cannot do.
"""

from __future__ import annotations

import asyncio
import json
import os
import signal
import socket
import ssl
import struct
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

VERSION = 1
CHUNK = 256 * 1024
BEAT = 10  # seconds between the agent's messages on a stream that only waits
CUT = (OSError, EOFError, asyncio.TimeoutError)

_LONGEST_FRAME = 4 * 2**20
_SILENCE = 4 * BEAT
_DRAIN = 60


class Fatal(Exception):
    """Trying again would not help."""


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Fatal(f"a table cannot be stored: {error.strerror}") from error


class Stream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    async def send(self, data: bytes) -> None:
        self.writer.write(struct.pack("!I", len(data)) + data)
        await self.writer.drain()

    async def receive(self, most: int = _LONGEST_FRAME) -> bytes:
        (size,) = struct.unpack("!I", await self.reader.readexactly(4))
        if size > most:
            raise ConnectionError("a frame is too long")
        return await self.reader.readexactly(size)

    async def tell(self, **message: object) -> None:
        await self.send(json.dumps(message).encode())

    async def hear(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(await asyncio.wait_for(self.receive(), _SILENCE))
        return message

    async def send_file(self, file: BinaryIO) -> None:
        while chunk := file.read(CHUNK):
            await self.send(chunk)
            await asyncio.sleep(0)  # a fast reader must not keep the loop to itself
        await self.send(b"")

    async def receive_file(self, path: Path) -> None:
        """A cut raises one of CUT, and a fault of the disk Fatal."""
        with _storing():
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("wb")
        with file:
            while data := await asyncio.wait_for(self.receive(), _SILENCE):
                with _storing():
                    file.write(data)
                    file.flush()

    def close(self) -> None:
        self.writer.close()


async def carry(stream: Stream, local: Stream, sending: set[Stream], receiving: set[Stream]) -> None:
    """Joins a framed stream to a plain connection. A cut on either side resets the other, and never looks like EOF.

    `local` is in `sending` and in `receiving` for as long as that direction has more to come.
    """

    async def outwards() -> None:
        while data := await local.reader.read(CHUNK):
            await stream.send(data)
        await stream.send(b"")
        sending.discard(local)

    async def inwards() -> None:
        while data := await stream.receive():
            local.writer.write(data)
            await local.writer.drain()
        receiving.discard(local)
        local.writer.write_eof()

    sending.add(local)
    receiving.add(local)
    halves = [asyncio.ensure_future(outwards()), asyncio.ensure_future(inwards())]
    try:
        with suppress(*CUT, RuntimeError):  # uvloop raises the last for a closed transport
            await asyncio.gather(*halves)
    finally:
        for half in halves:
            half.cancel()
        stream.close()
        if local in receiving:
            reset(local)
        else:
            local.close()
        sending.discard(local)
        receiving.discard(local)


async def drained(busy: set[Stream]) -> None:
    """A far end that never reads must not hold a pod for ever."""
    for _ in range(_DRAIN * 50):
        if not busy:
            return
        await asyncio.sleep(0.02)


def reset(local: Stream) -> None:
    sock = local.writer.get_extra_info("socket")
    with suppress(OSError, AttributeError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    local.writer.transport.abort()


class Sidecar:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._folder = Path(plan["folder"])
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname = False  # the one certificate is pinned
        self._tls.load_verify_locations(cadata=plan["certificate"])
        self._tasks: set[asyncio.Future[None]] = set()
        self._sending: set[Stream] = set()  # connections on which the replica may have more to say
        self._finishing = False

    async def _dial(self, wants: str, **more: object) -> Stream:
        """Waits for an agent that is away."""
        plan, pause, told = self._plan, 0.05, False
        while True:
            stream = None
            try:
                if plan["port"]:
                    opening = asyncio.open_connection(plan["host"], plan["port"], ssl=self._tls, limit=CHUNK)
                else:
                    opening = asyncio.open_unix_connection(plan["host"], ssl=self._tls, server_hostname="", limit=CHUNK)
                stream = Stream(*await asyncio.wait_for(opening, BEAT))
                await stream.tell(version=VERSION, key=plan["key"], token=plan["token"], wants=wants, **more)
                answer = await stream.hear()
                if "refused" not in answer:
                    return stream
                stream.close()
                raise Fatal(f"the agent refused its sidecar: {answer['refused']}")
            except CUT as error:
                if stream:
                    stream.close()
                if not told:
                    print(f"cannot reach the agent at {plan['host']}:{plan['port']}: {error!r}", flush=True)
                told, pause = True, min(2 * pause, 1)
                await asyncio.sleep(pause)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    # Before the replica starts

    async def prepare(self) -> None:
        """Waits for the rest of the gang, and fetches the tables."""
        while True:
            stream = await self._dial("prepare")
            try:
                with suppress(*CUT):
                    while "done" not in (message := await stream.hear()):
                        if "hosts" in message:
                            self._write_hosts(message["hosts"])
                        if "file" in message:
                            await stream.receive_file(self._folder / "tables" / message["file"])
                        if "fatal" in message:
                            raise Fatal(message["fatal"])
                    with suppress(FileNotFoundError):  # the replica's image may name any user
                        (self._folder / "tables").chmod(0o777)
                    return
            finally:
                stream.close()

    def _write_hosts(self, lines: str) -> None:
        """In place and never empty, since the replica's /etc/hosts is a mount of this very file."""
        with suppress(FileNotFoundError):
            lines = Path("/etc/hosts").read_text() + "\n" + lines
        with os.fdopen(os.open(self._folder / "hosts", os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
            file.write(lines)
            file.truncate()

    # While it runs

    async def serve(self) -> None:
        for number, (address, port, is_optional) in enumerate(self._plan["exits"]):
            try:
                await asyncio.start_server(self._leaving(number), address, port, backlog=1024, limit=CHUNK)
            except PermissionError:  # a port below 1024
                if not is_optional:
                    raise
        (self._folder / "ready").touch()
        told_to_end = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, told_to_end.set)
        obeying = asyncio.ensure_future(self._obey())
        await asyncio.wait([obeying, asyncio.ensure_future(told_to_end.wait())], return_when=asyncio.FIRST_COMPLETED)
        if obeying.done():
            obeying.result()
        await drained(self._sending)  # the replica may use its grace period to say goodbye

    async def _obey(self) -> None:
        while True:
            stream = await self._dial("orders")
            try:
                with suppress(*CUT):
                    while True:
                        message = await stream.hear()
                        if "hosts" in message:
                            self._write_hosts(message["hosts"])
                        if "call" in message:
                            self._spawn(self._answer(message["call"], message["port"]))
                        if "finish" in message and not self._finishing:
                            self._finishing = True
                            self._spawn(self._finish(message["finish"]))
            finally:
                stream.close()

    def _leaving(self, to: int) -> Callable[[asyncio.StreamReader, asyncio.StreamWriter], Coroutine[None, None, None]]:
        async def leave(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            await self._carry(Stream(reader, writer), "exit", exit=to)

        return leave

    async def _answer(self, call: int, port: int) -> None:
        """Holds another replica's early call until the replica listens."""
        pause = 0.005
        while not self._finishing:
            for host in ("127.0.0.1", "::1", os.environ.get("HANSE_POD_IP") or "127.0.0.1"):
                try:
                    local = Stream(*await asyncio.open_connection(host, port, limit=CHUNK))
                except OSError:
                    continue
                await self._carry(local, "answer", call=call)
                return
            await asyncio.sleep(pause := min(1.5 * pause, 0.2))

    async def _carry(self, local: Stream, wants: str, **more: object) -> None:
        self._sending.add(local)
        try:
            await carry(await self._dial(wants, **more), local, self._sending, set())
        except Fatal:
            reset(local)
        finally:
            self._sending.discard(local)

    # Once it has ended

    async def _finish(self, outputs: list[str]) -> None:
        await drained(self._sending)
        try:
            with suppress(Fatal, *CUT):  # the agent asks again
                stream = await self._dial("finish")
                try:
                    await stream.tell(done=await self._send_outputs(stream, outputs))
                    await stream.hear()
                finally:
                    stream.close()
        finally:
            self._finishing = False

    async def _send_outputs(self, stream: Stream, names: list[str]) -> str:
        """Returns what is wrong with them."""
        for name in names:
            path = self._folder / "tables" / name
            # A link could name this container's own files, its token among them.
            if path.is_symlink() or (path.exists() and not path.is_file()):
                return f"its output file {name} is not a regular file"
            try:
                file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
            except FileNotFoundError:
                continue
            except OSError as error:
                return f"its output file {name} cannot be read by the sidecar ({error.strerror}); let others read it"
            with file:
                await stream.tell(file=name)
                await stream.send_file(file)
        return ""


def main(step: str, plan: str) -> None:
    os.umask(0o022)
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))  # process 1 has no default handler
    sidecar = Sidecar(json.loads(Path(plan).read_text()))
    try:
        asyncio.run(sidecar.prepare() if step == "prepare" else sidecar.serve())
    except (Fatal, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
