"""Mutual TLS inside a WebSocket, so that whatever carries the WebSocket sees only ciphertext."""

import asyncio
import contextlib
import logging
import ssl
import traceback
from collections.abc import Awaitable, Callable
from functools import cache
from typing import NamedTuple, Protocol

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState
from websockets.asyncio.client import ClientConnection
from websockets.asyncio.client import connect as open_websocket
from websockets.exceptions import ConnectionClosed, InvalidProxy, InvalidStatus, ProxyError, WebSocketException

from hanse import __version__
from hanse.model.reasons import one_line
from hanse.net.keys import Identity, holder_of, membership_of, owner_of
from hanse.net.proxies import proxy_for, without_password

REVOKED = "this key was revoked"
MESSAGE_BYTES = 64 * 2**20
_STRANGER_BYTES = 64 * 2**10  # the longest message from a far end without a certificate
_FRAME_BYTES = 256 * 2**10
_HANDSHAKE_SECONDS = 20
_REFUSED = 1008  # the code with which a WebSocket is closed on a caller that is not welcome
_PROTOCOL = 1
_OLDEST_PROTOCOL = 1  # adjacent releases work together


class Broken(Exception):
    """The stream could not be opened, or was cut. The message says how."""


class Peer(NamedTuple):
    domain: str  # of the root that vouched for it; empty if none was asked for
    name: str


class _Greeting(msgspec.Struct):
    protocol: int
    oldest: int
    release: str


class Wire(Protocol):
    """An open WebSocket. A cut raises one of CUTS, or Broken."""

    async def send(self, data: bytes) -> None: ...
    async def receive(self) -> bytes: ...
    async def close(self) -> None: ...


class _Dialled:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def send(self, data: bytes) -> None:
        await self._socket.send(data)

    async def receive(self) -> bytes:
        return await self._socket.recv(decode=False)

    async def close(self) -> None:
        await self._socket.close()


class _Accepted:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def send(self, data: bytes) -> None:
        await self._socket.send_bytes(data)

    async def receive(self) -> bytes:
        data: bytes | None = (await self._socket.receive()).get("bytes")
        if data is None:
            raise Broken("the connection was closed")
        return data

    async def close(self) -> None:
        await self._socket.close()


# Starlette and uvicorn raise RuntimeError for a socket that has closed.
CUTS = (OSError, WebSocketException, WebSocketDisconnect, RuntimeError)


class SecureStream:
    """Carries whole messages. An empty one ends a direction, so a clean end differs from a cut."""

    def __init__(self, wire: Wire, context: ssl.SSLContext, *, server: bool) -> None:
        self._wire = wire
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=server)
        self._sending = asyncio.Lock()
        self._plain = bytearray()
        self.peer = Peer("", "")
        self.membership = ""  # of an agent that joined its site; see Root.certify

    async def send(self, message: bytes) -> None:
        """Waits while the far end is not reading."""
        framed = memoryview(len(message).to_bytes(4, "big") + message)
        async with self._sending:
            try:
                for start in range(0, len(framed), _FRAME_BYTES):
                    self._tls.write(framed[start : start + _FRAME_BYTES])
                    await self._wire.send(self._outgoing.read())
            except CUTS as error:
                raise _broken(error) from error

    async def finish(self) -> None:
        """Ends this direction; the far end's `receive` then gives b"". The other direction stays open."""
        await self.send(b"")

    async def receive(self) -> bytes:
        await self._fill(4)
        end = 4 + int.from_bytes(self._plain[:4], "big")
        if end > 4 + (MESSAGE_BYTES if self.peer.domain else _STRANGER_BYTES):
            raise Broken(f"the far end announced a message of {end - 4} bytes, which is over the limit")
        await self._fill(end)
        message = bytes(memoryview(self._plain)[4:end])
        del self._plain[:end]
        return message

    async def close(self) -> None:
        with contextlib.suppress(*CUTS):
            await self._wire.close()

    async def _fill(self, size: int) -> None:
        try:
            while len(self._plain) < size:
                try:
                    record = self._tls.read(16_384)
                except ssl.SSLWantReadError:
                    self._incoming.write(await self._wire.receive())
                    continue
                if not record:
                    raise Broken("the connection was closed")
                self._plain += record
        except CUTS as error:
            raise _broken(error) from error

    async def _open(self, root: str | None, refusing: "Refusing | None" = None) -> "SecureStream":
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                await self._shake_hands()
                if root is not None:
                    certificate = self._tls.getpeercert(binary_form=True) or b""
                    self.peer = Peer(owner_of(root), holder_of(certificate))
                    self.membership = membership_of(certificate)
                if refusing:
                    await refusing(self)
                await self._agree_on_version()
        except BaseException as error:
            await self.close()
            if isinstance(error, CUTS):
                raise _broken(error) from error
            raise
        return self

    async def _shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                return
            except ssl.SSLWantReadError:
                pass
            finally:
                if self._outgoing.pending:  # also an alert, which tells the far end why
                    await self._wire.send(self._outgoing.read())
            self._incoming.write(await self._wire.receive())

    async def _agree_on_version(self) -> None:
        await self.send(msgspec.json.encode(_Greeting(_PROTOCOL, _OLDEST_PROTOCOL, __version__)))
        try:
            theirs = msgspec.json.decode(await self.receive(), type=_Greeting)
        except msgspec.DecodeError as error:
            raise Broken("the far end did not say which version of hanse it runs") from error
        if theirs.protocol < _OLDEST_PROTOCOL or theirs.oldest > _PROTOCOL:
            raise Broken(
                f"the far end runs hanse {theirs.release[:20]} (protocol {theirs.protocol}), "
                f"which does not work with {__version__} (protocol {_PROTOCOL})"
            )


Refusing = Callable[[SecureStream], Awaitable[None]]

_TLS_FAULTS = {
    "TLSV1_ALERT_UNKNOWN_CA": "the far end knows this domain by another key",
    "TLSV1_ALERT_DECRYPT_ERROR": "the far end knows this domain by another key",
    "SSLV3_ALERT_CERTIFICATE_EXPIRED": "by the far end's clock, this side's certificate has expired",
    "WRONG_VERSION_NUMBER": "the address says https, and the server speaks plain HTTP",
}


@cache
def carrier_context() -> ssl.SSLContext:
    """For wss. It checks no certificate: the TLS inside proves the far end, whichever proxies end this one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _broken(error: BaseException) -> Broken:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in (9, 10):  # not yet valid, expired
            return Broken(f"the far end's {error.verify_message}, or one of the two clocks is wrong")
        return Broken(f"the far end's certificate is not from the expected root ({error.verify_message})")
    if isinstance(error, ssl.SSLError):
        meaning = _TLS_FAULTS.get(error.reason or "")
        return Broken(f"TLS failed ({error.reason})" + (f": {meaning}" if meaning else ""))
    if isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.code == _REFUSED:
        return Broken(one_line(error.rcvd.reason))
    if isinstance(error, InvalidStatus):
        return Broken(f"the server answered with HTTP status {error.response.status_code} instead of a WebSocket")
    if isinstance(error, TimeoutError):
        return Broken("the far end did not answer in time")
    if isinstance(error, ConnectionClosed | ConnectionResetError):
        return Broken("the other end went away")
    return Broken(str(error) or "the connection was closed")


def _is_news(record: logging.LogRecord) -> bool:
    """websockets trips over a connection through a proxy that is lost before it is open. `dial` reports that itself."""
    _, error, trace = record.exc_info or (None, None, None)
    return not isinstance(error, AttributeError | EOFError) or not any(
        frame.f_code.co_name == "connection_lost" and frame.f_globals["__name__"].startswith("websockets.")
        for frame, _ in traceback.walk_tb(trace)
    )


async def dial(url: str) -> Wire:
    """Raises Broken."""
    if proxy := proxy_for(url):
        logging.getLogger("asyncio").addFilter(_is_news)
    try:
        socket = await open_websocket(
            url,
            ssl=carrier_context() if url.startswith("wss:") else None,
            compression=None,
            proxy=proxy,
            ping_interval=None,  # a far end that is slow to read would fail them
            open_timeout=_HANDSHAKE_SECONDS,
            close_timeout=2,
            max_size=2 * _FRAME_BYTES,
        )
    except InvalidProxy:  # its text would show the password
        raise Broken("the proxy's URL is not valid") from None
    except (*CUTS, ValueError, ImportError) as error:  # the last for a SOCKS proxy
        if proxy is None:
            raise _broken(error) from error
        where = "at" if isinstance(error, ProxyError) else "through"
        raise Broken(f"{_broken(error)}, {where} the proxy {without_password(proxy)}") from error
    return _Dialled(socket)


async def refuse(websocket: WebSocket, why: str) -> None:
    """The caller's Broken then says `why`, which anyone may read and which is cut at 120 bytes."""
    with contextlib.suppress(*CUTS):
        if websocket.application_state is WebSocketState.CONNECTING:
            await websocket.accept()
        await websocket.close(_REFUSED, why.encode()[:120].decode(errors="ignore"))


async def take(websocket: WebSocket) -> Wire:
    """Raises Broken."""
    try:
        await websocket.accept()
    except CUTS as error:
        raise _broken(error) from error
    return _Accepted(websocket)


async def secure(wire: Wire, identity: Identity, root: str | None, *, server: bool) -> SecureStream:
    """Through a relay both ends have dialled, so which is the server does not follow from the wire."""
    return await SecureStream(wire, identity.context(server=server, root=root), server=server)._open(root)


async def connect(url: str, identity: Identity, root: str) -> SecureStream:
    """Dials `url`, where the far end must hold a certificate from `root`. Raises Broken."""
    return await secure(await dial(url), identity, root, server=False)


async def accept(
    websocket: WebSocket,
    identity: Identity,
    root: str | None,
    is_revoked: Callable[[SecureStream], bool] = lambda stream: False,
) -> SecureStream:
    """Accepts a WebSocket whose far end must hold a certificate from `root`, if one is given. Raises Broken."""

    async def refusing(stream: SecureStream) -> None:
        if is_revoked(stream):
            await stream.receive()  # its greeting, after which it only listens, and so is sure to hear why
            await refuse(websocket, REVOKED)
            raise Broken(REVOKED)

    stream = SecureStream(await take(websocket), identity.context(server=True, root=root), server=True)
    return await stream._open(root, refusing)
