"""The agent's end of its sidecars: the one port or socket that they dial, for other replicas, tables and progress."""

import asyncio
import datetime
import hmac
import itertools
import json
import logging
import secrets
import socket
import ssl
import tempfile
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hanse.agent.contained import sidecar
from hanse.agent.contained.command import Exit, ImageCommand, SidecarSpec, Tables
from hanse.agent.contained.sidecar import BEAT, CHUNK, CUT, Fatal, Stream, carry, drained, reset
from hanse.agent.progress import ProgressServer
from hanse.agent.staging import MANIFEST
from hanse.model.errors import HanseError, Problem
from hanse.model.record import Record
from hanse.net.files import write_atomically

log = logging.getLogger(__name__)

# Running sidecars rely on what these files hold, so they keep the names that they have always had.
_KEPT, _KEY, _SOCKET_FOLDER, _SOCKET = "hatch.json", "hatch.pem", "hatch", "socket"
_TLS_HANDSHAKE = b"\x16"
_GREETING_BYTES = 1024
_CALLS = 1024  # that may wait for one replica to listen
_STRANGERS = 256  # connections that have not yet shown a token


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


class SidecarSession:
    """What the agent knows of one replica's sidecar, from before its first call until the replica has ended."""

    def __init__(self, spec: SidecarSpec, changed: Callable[[], None]) -> None:
        self.spec = spec
        self.has_called = self.is_open = False
        self.verdict: str | None = None  # once it has handed over its outputs: what is wrong with them, if anything
        self.changed = changed
        self.tasks: set[asyncio.Task[Any]] = set()
        self.servers: list[asyncio.Server] = []
        self.calls: dict[int, tuple[int, Stream]] = {}  # callers who wait for it, with the port that they dialled
        self.speaking: set[Stream] = set()  # connections on which its last bytes have not arrived
        self.orders: dict[str, object] = {}  # those that stand
        self.edition = 0
        self._news = asyncio.Event()

    def order(self, **orders: object) -> None:
        """`hosts` lets it start, and `finish` names the outputs to hand over."""
        if self.orders | orders != self.orders:
            self.orders |= orders
            self.nudge()

    def nudge(self) -> None:
        self.edition += 1
        self._news.set()
        self._news = asyncio.Event()

    async def news(self, seen: int) -> None:
        """Returns after a beat at the latest."""
        if seen == self.edition:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), BEAT)


class SidecarServer:
    def __init__(self, folder: Path, listener: socket.socket, address: str) -> None:
        """Sidecars are told `address`."""
        self.address = address
        self.port: int = 0 if listener.family == socket.AF_UNIX else listener.getsockname()[1]
        self.socket_folder = folder / _SOCKET_FOLDER
        self.progress: ProgressServer
        self._listener = listener
        self._sessions: dict[str, SidecarSession] = {}
        self._numbers = itertools.count(secrets.randbelow(2**40))  # a sidecar may still answer the last agent's calls
        self._strangers: dict[asyncio.Task[Any], None] = {}
        self._tasks: set[asyncio.Task[None]] = set()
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

    def welcome(self, key: str, spec: SidecarSpec, changed: Callable[[], None]) -> SidecarSession:
        session = self._sessions[key] = SidecarSession(spec, changed)
        return session

    async def _open_entrances(self, key: str, session: SidecarSession) -> None:
        """Listens here on the replica's ports, so that it is reached as a process would be.

        Not before its sidecar runs: until then the caller's gateway holds the call, and can do so through any restart.
        """
        if session.is_open:
            return
        session.is_open = True
        for host, port in itertools.product(session.spec.hosts, session.spec.entrances):
            try:
                call = partial(self._call, session, port)
                session.servers.append(await asyncio.start_server(call, host, port, backlog=1024, limit=CHUNK))
            except OSError as error:
                log.warning("other replicas cannot reach %s: its port %d cannot be opened: %s", key, port, error)

    def _call(
        self, session: SidecarSession, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        session.calls[next(self._numbers)] = port, Stream(reader, writer)
        if len(session.calls) > _CALLS:
            reset(session.calls.pop(next(iter(session.calls)))[1])
        session.nudge()

    def dismiss(self, key: str) -> None:
        """Its token is worthless from now on."""
        if session := self._sessions.pop(key, None):
            for server in session.servers:
                server.close()
            for task in session.tasks:
                task.cancel()
            for _, caller in session.calls.values():
                reset(caller)

    async def serve(self) -> None:
        try:
            while True:
                try:
                    connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
                except OSError as error:
                    log.warning("cannot accept a pod's connection: %s", error)
                    await asyncio.sleep(0.1)
                    continue
                if len(self._strangers) >= _STRANGERS:  # the oldest goes, so that idle callers lock nobody out
                    del self._strangers[oldest := next(iter(self._strangers))]
                    oldest.cancel()
                self._strangers[task := self._spawn(self._meet(connection))] = None
                task.add_done_callback(lambda done: self._strangers.pop(done, None))
        finally:
            self.close()

    def close(self) -> None:
        self._listener.close()
        for key in list(self._sessions):
            self.dismiss(key)
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _meet(self, connection: socket.socket) -> None:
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
            self._strangers.pop(task, None)
            session = self._sessions[greeting.key]
            session.tasks.add(task)
            task.add_done_callback(session.tasks.discard)
            await self._attend(session, greeting, stream)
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

        asking = self._spawn(ask())
        try:
            caller.writer.write(await reader.read())
        finally:
            asking.cancel()
            writer.close()

    async def _leave(self, key: str, exit: Exit) -> Stream:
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
        self._spawn(self.progress.hear(key, far)).add_done_callback(lambda _: far.close())
        return Stream(*await asyncio.open_connection(sock=near))

    async def _attend(self, session: SidecarSession, greeting: _Greeting, stream: Stream) -> None:
        if not session.has_called:
            session.has_called = True
            session.changed()
        match greeting.wants:
            case "prepare":
                await stream.tell()
                await _prepare(session, stream)
            case "orders":
                await self._open_entrances(greeting.key, session)
                await stream.tell()
                await _give_orders(session, stream)
            case "exit":
                try:
                    local = await self._leave(greeting.key, session.spec.exits[greeting.exit])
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
                verdict = await _collect(session.spec.tables, stream)
                await drained(session.speaking)
                session.verdict = verdict
                session.changed()
                await stream.tell()
            case _:
                await stream.tell(refused="it asks for nothing known")


async def _prepare(session: SidecarSession, stream: Stream) -> None:
    while "hosts" not in session.orders:
        await session.news(session.edition)
        await stream.tell()
    await stream.tell(hosts=session.orders["hosts"])
    for name, path in session.spec.tables.inputs.items():
        try:
            file = Path(path).open("rb")  # noqa: SIM115
        except OSError as error:
            await stream.tell(fatal=f"its input cannot be read: {error.strerror}")
            return
        with file:
            await stream.tell(file=name)
            await stream.send_file(file)
    if session.spec.tables.manifest:
        await stream.tell(file=MANIFEST)
        await stream.send(session.spec.tables.manifest.encode())
        await stream.send(b"")
    await stream.tell(done=True)


async def _give_orders(session: SidecarSession, stream: Stream) -> None:
    told: set[int] = set()
    while True:
        seen = session.edition
        calls: list[dict[str, object]] = [
            {"call": call, "port": port} for call, (port, _) in session.calls.items() if call not in told
        ]
        told = set(session.calls)
        for message in (*calls, session.orders):
            await stream.tell(**message)
        await session.news(seen)


async def _collect(tables: Tables, stream: Stream) -> str:
    while "done" not in (message := await stream.hear()):
        if message.get("file") not in tables.outputs:
            return "its sidecar sent a file that is none of its outputs"
        path = Path(tables.outputs[message["file"]])
        fresh = path.with_name(f".{secrets.token_hex(8)}")
        try:
            await stream.receive_file(fresh)
            fresh.replace(path)
        except Fatal as error:
            return str(error)
        finally:
            fresh.unlink(missing_ok=True)
    return str(message["done"])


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
