"""The agent's end of its sidecars: the one port or socket that they dial, for other replicas, tables and progress."""

import asyncio
import datetime
import hmac
import json
import secrets
import socket
import ssl
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hanse.agent.contained import sidecar
from hanse.agent.contained.command import Exit, ImageCommand, SidecarSpec
from hanse.agent.contained.sidecar import BEAT, CHUNK, CUT, Stream, carry
from hanse.agent.contained.sidecar_session import SidecarSession
from hanse.agent.progress import ProgressServer
from hanse.agent.sockets import accept
from hanse.model.errors import HanseError, Problem
from hanse.model.record import Record
from hanse.net.background import Background
from hanse.net.files import write_atomically

# Running sidecars rely on what these files hold, so they keep the names that they have always had.
_KEPT, _KEY, _SOCKET_FOLDER, _SOCKET = "hatch.json", "hatch.pem", "hatch", "socket"
_TLS_HANDSHAKE = b"\x16"
_GREETING_BYTES = 1024
_UNPROVEN = 256  # connections that have not yet shown a token


class _Kept(Record, frozen=True, omit_defaults=False):
    """Running pods have been told these."""

    port: int
    secret: bytes
    version: int = 1


def _kept(folder: Path) -> _Kept:
    if not (file := folder / _KEPT).exists():
        return _Kept(0, secrets.token_bytes(32))
    return msgspec.json.decode(file.read_bytes(), type=_Kept)


class _Greeting(Record, frozen=True):
    version: int
    key: str
    token: str
    wants: str
    exit: int = 0  # its position among the replica's
    call: int = 0


class SidecarServer:
    def __init__(self, folder: Path, listener: socket.socket, address: str) -> None:
        """Sidecars are told `address`."""
        self.address = address
        self.port: int = 0 if listener.family == socket.AF_UNIX else listener.getsockname()[1]
        self.socket_folder = folder / _SOCKET_FOLDER
        self.progress: ProgressServer
        self._listener = listener
        self._sessions: dict[str, SidecarSession] = {}
        self._unproven: dict[asyncio.Task[Any], None] = {}
        self._background = Background()
        listener.setblocking(False)
        self._secret = _kept(folder).secret
        write_atomically(folder / _KEPT, msgspec.json.encode(_Kept(self.port, self._secret)))
        if not (key := folder / _KEY).exists():
            write_atomically(key, _self_signed())
        self._certificate = key.read_text().partition("-----END PRIVATE KEY-----\n")[2]
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
        self._tls.load_cert_chain(key)

    @classmethod
    def on_port(cls, folder: Path, listen: str, port: int, address: str) -> "SidecarServer":
        """With `port` 0, one is picked and kept."""
        port, family = port or _kept(folder).port, socket.AF_INET6 if ":" in listen else socket.AF_INET
        try:
            return cls(folder, socket.create_server((listen, port), family=family, backlog=1024), address)
        except OSError as error:
            message = f"cannot listen for pods on {listen} port {port}: {error.strerror}; set `listen` or `port`"
            raise HanseError(Problem.UNAVAILABLE, message) from error

    @classmethod
    def on_socket(cls, folder: Path, mounted_at: str) -> "SidecarServer":
        """Its `socket_folder` is what to mount, so that a sidecar finds the next agent's socket too."""
        (own := folder / _SOCKET_FOLDER).mkdir(exist_ok=True)
        (own / _SOCKET).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        with tempfile.TemporaryDirectory(prefix="hanse-", dir="/tmp") as short:  # a socket's path must be short
            Path(short, "h").symlink_to(own)
            listener.bind(f"{short}/h/{_SOCKET}")
        listener.listen(1024)
        return cls(folder, listener, f"{mounted_at}/{_SOCKET}")

    @property
    def url(self) -> str:
        return f"http://[{self.address}]:{self.port}" if ":" in self.address else f"http://{self.address}:{self.port}"

    def _token(self, key: str) -> str:
        return hmac.new(self._secret, key.encode(), "sha256").hexdigest()

    def plan(self, command: ImageCommand, folder: str) -> str:
        """What the replica's sidecar is started with."""
        assert command.sidecar
        where = {"host": self.address, "port": self.port, "certificate": self._certificate}
        exits = [(each.address, each.port, bool(each.names)) for each in command.sidecar.exits]
        return json.dumps(
            where | {"key": command.key, "token": self._token(command.key), "folder": folder, "exits": exits}
        )

    def expect(self, key: str, spec: SidecarSpec, changed: Callable[[], None]) -> SidecarSession:
        session = self._sessions[key] = SidecarSession(key, spec, changed)
        return session

    def dismiss(self, key: str) -> None:
        """Its token is worthless from now on."""
        if session := self._sessions.pop(key, None):
            session.close()

    async def serve(self) -> None:
        try:
            while True:
                connection = await accept(self._listener)
                if len(self._unproven) >= _UNPROVEN:  # the oldest goes, so that idle callers lock nobody out
                    del self._unproven[oldest := next(iter(self._unproven))]
                    oldest.cancel()
                self._unproven[task := self._background.spawn(self._answer(connection))] = None
                task.add_done_callback(lambda done: self._unproven.pop(done, None))
        finally:
            self.close()

    def close(self) -> None:
        self._listener.close()
        for key in list(self._sessions):
            self.dismiss(key)
        self._background.cancel()

    async def _answer(self, connection: socket.socket) -> None:
        loop, stream, task = asyncio.get_running_loop(), None, asyncio.current_task()
        assert task
        try:
            async with asyncio.timeout(BEAT):
                is_sidecar = await _first_byte(connection) == _TLS_HANDSHAKE
                reader = asyncio.StreamReader(CHUNK)
                protocol, tls = asyncio.StreamReaderProtocol(reader), self._tls if is_sidecar else None
                transport, _ = await loop.connect_accepted_socket(lambda: protocol, connection, ssl=tls)
                stream = Stream(reader, asyncio.StreamWriter(transport, protocol, reader, loop))
                if not is_sidecar:
                    await self._pass_on_progress(stream)
                    return
                greeting = msgspec.json.decode(await stream.receive(_GREETING_BYTES), type=_Greeting)
            if refusal := self._refusal(greeting):
                await stream.tell(refused=refusal)
                return
            self._unproven.pop(task, None)
            session = self._sessions[greeting.key]
            session.tasks.add(task)
            task.add_done_callback(session.tasks.discard)
            await self._serve_sidecar(session, greeting, stream)
        except (*CUT, RuntimeError, ValueError, msgspec.DecodeError):
            pass
        finally:
            (stream or connection).close()

    def _refusal(self, greeting: _Greeting) -> str:
        session = self._sessions.get(greeting.key)
        if not hmac.compare_digest(greeting.token.encode(), self._token(greeting.key).encode()) or session is None:
            return "its token is not that of a running replica"
        if greeting.version != sidecar.VERSION:
            return f"it speaks version {greeting.version}, and the agent version {sidecar.VERSION}"
        if greeting.wants == "exit" and greeting.exit not in range(len(session.spec.exits)):
            return "it has no such replica to reach"
        if greeting.wants == "answer" and greeting.call not in session.calls:
            return "the caller has gone"
        return ""

    async def _pass_on_progress(self, caller: Stream) -> None:
        """The progress server checks the token in the URL."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.progress.port)

        async def ask() -> None:
            with suppress(OSError, RuntimeError):
                while data := await caller.reader.read(_GREETING_BYTES):
                    writer.write(data)
                    await writer.drain()

        asking = self._background.spawn(ask())
        try:
            caller.writer.write(await reader.read())
        finally:
            asking.cancel()
            writer.close()

    async def _open_exit(self, key: str, exit: Exit) -> Stream:
        """The replica's connection is open already, so it is held for a while until the other end listens."""
        deadline = time.monotonic() + 3 * BEAT
        while exit.to_port:
            try:
                return Stream(*await asyncio.open_connection(exit.to_host, exit.to_port, limit=CHUNK))
            except ConnectionRefusedError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.1)
        near, far = socket.socketpair()
        self._background.spawn(self.progress.hear(key, far)).add_done_callback(lambda _: far.close())
        return Stream(*await asyncio.open_connection(sock=near))

    async def _serve_sidecar(self, session: SidecarSession, greeting: _Greeting, stream: Stream) -> None:
        if not session.has_called:
            session.has_called = True
            session.changed()
        match greeting.wants:
            case "prepare":
                await stream.tell()
                await session.prepare(stream)
            case "orders":
                await session.open_ports()
                await stream.tell()
                await session.give_orders(stream)
            case "exit":
                try:
                    local = await self._open_exit(greeting.key, session.spec.exits[greeting.exit])
                except OSError:
                    await stream.tell(refused="nothing listens there")
                    return
                await stream.tell()
                await carry(stream, local, set(), session.speaking)
            case "answer":
                _, caller = session.calls.pop(greeting.call)
                await stream.tell()
                await carry(stream, caller, set(), session.speaking)
            case "finish":
                await stream.tell()
                await session.collect(stream)
            case _:
                await stream.tell(refused="it asks for nothing known")


async def _first_byte(connection: socket.socket) -> bytes:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor := connection.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    return connection.recv(1, socket.MSG_PEEK)


def _self_signed() -> bytes:
    """Sidecars pin it, and nothing else trusts it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "hanse agent")])
    since, until = now - datetime.timedelta(days=365), now + datetime.timedelta(days=36_500)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), since, until)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + builder.sign(key, hashes.SHA256()).public_bytes(pem)
