"""The loopback server to which replicas post their progress."""

import asyncio
import hashlib
import hmac
import logging
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import httptools
import msgspec

from hanse.agent.ports import Ports, listen
from hanse.model.record import Record

log = logging.getLogger(__name__)

REPORTER = ("reporter", "reporter.master.svc")  # what Kuscia's apps call it
_REQUEST_BYTES = 16 * 1024
_PATIENCE = 10


class _Address(Record, frozen=True, omit_defaults=False):
    """Kept on disk, since running replicas have been told their URLs."""

    port: int
    secret: bytes
    version: int = 1


class _Body(Record, frozen=True):
    progress: float


class _Request:
    """Filled in by httptools."""

    def __init__(self) -> None:
        self.path = self.body = b""
        self.complete = False

    def on_url(self, part: bytes) -> None:
        self.path += part

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        self.complete = True


class ProgressServer:
    def __init__(self, file: Path, ports: Ports, progressed: Callable[[str, float], None]) -> None:
        self._progressed = progressed
        try:
            old = msgspec.json.decode(file.read_bytes(), type=_Address)
        except (OSError, msgspec.DecodeError):
            old = _Address(0, secrets.token_bytes(32))
        self._secret, self._port = old.secret, old.port
        if old.port:
            try:
                self._listener = listen(old.port)
                ports.hold(old.port, __name__)
                return
            except OSError:
                log.warning("port %d was taken: replicas that are running cannot report progress", old.port)
        self._port = ports.reserve(__name__)
        self._listener = listen(self._port)
        with suppress(OSError):
            fresh = file.with_suffix(".new")
            fresh.touch(0o600)
            fresh.write_bytes(msgspec.json.encode(_Address(self._port, self._secret)))
            fresh.replace(file)

    @property
    def port(self) -> int:
        return self._port

    def token(self, key: str) -> str:
        """Known only to that replica."""
        return hashlib.blake2b(key.encode(), key=self._secret, digest_size=16).hexdigest()

    def url(self, key: str) -> str:
        return f"http://127.0.0.1:{self._port}/{key}/{self.token(key)}"

    async def serve(self) -> None:
        server = await asyncio.start_server(self._answer, sock=self._listener)
        try:
            await asyncio.Future()
        finally:
            server.close()

    async def hear(self, key: str, connection: socket.socket) -> None:
        """From a sandbox, which proves whose it is, so any path will do."""
        with suppress(OSError):
            await self._answer(*await asyncio.open_connection(sock=connection.dup()), key)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, known: str = "") -> None:
        try:
            async with asyncio.timeout(_PATIENCE):
                status, text = await self._judge(reader, known)
            head = f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\nContent-Length: {len(text)}"
            writer.write(f"{head}\r\n\r\n{text}".encode())
        except OSError:
            pass
        finally:
            writer.close()

    async def _judge(self, reader: asyncio.StreamReader, known: str) -> tuple[HTTPStatus, str]:
        request, size = _Request(), 0
        parser = httptools.HttpRequestParser(request)  # type: ignore[arg-type, unused-ignore]
        while not request.complete:
            data = await reader.read(_REQUEST_BYTES)
            if not data:
                raise ConnectionResetError
            if (size := size + len(data)) > _REQUEST_BYTES:
                return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the limit is {_REQUEST_BYTES} bytes\n"
            try:
                parser.feed_data(data)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                return HTTPStatus.BAD_REQUEST, "this is not HTTP/1.1\n"
        key, _, token = request.path.partition(b"?")[0].decode("latin-1").strip("/").partition("/")
        if not known and not hmac.compare_digest(token.encode(), self.token(key).encode()):
            return HTTPStatus.NOT_FOUND, "use $HANSE_PROGRESS_URL as it is\n"
        if parser.get_method() != b"POST":
            return HTTPStatus.METHOD_NOT_ALLOWED, "use POST\n"
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if 0 <= (fraction := msgspec.json.decode(request.body, type=_Body).progress) <= 1:
                self._progressed(known or key, fraction)
                return HTTPStatus.OK, ""
        return HTTPStatus.BAD_REQUEST, 'the body must be like {"progress": 0.5}, from 0 to 1\n'
