"""uvicorn's HTTP/1.1 protocol, as the servers use it."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from hanse.model import limits

UNCERTIFIED = "hanse.uncertified"  # a key of a request's state


class Http(HttpToolsProtocol):
    _unparsed = 0  # bytes since the last head or piece of a body. The parser would gather headers without end.
    _too_large = False

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > limits.HEAD_BYTES and not self.transport.is_closing():
            self._too_large = True
            self.send_400_response("")

    def send_400_response(self, msg: str) -> None:
        if self._too_large:
            msg = f"the request's headers are too large: the limit is {limits.HEAD_BYTES >> 10} KiB"
        super().send_400_response(msg)

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_headers_complete(self) -> None:
        if self._unparsed > limits.HEAD_BYTES:  # of which some may be the body's
            size = len(self.url) + sum(len(name) + len(value) + len(": \r\n") for name, value in self.headers)
            self._too_large = size > limits.HEAD_BYTES
            if self._too_large:
                raise ValueError  # stops the parser, and uvicorn answers 400
        self._unparsed = 0
        earlier = self.cycle
        super().on_headers_complete()
        if self.cycle is not earlier:
            self.cycle.transport = cast(asyncio.Transport, _Answer(self.transport, self.loop))


class HttpUnderMutualTls(Http):
    """Marks the requests of a caller without a certificate. One with a bad certificate fails the handshake."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {**self.app_state, UNCERTIFIED: not transport.get_extra_info("peercert")}


class _Answer:
    """Sends an answer's head with its first piece. Apart they cost two packets, and wake the client twice."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
            self._loop.call_soon(self._flush)  # a stream's first piece may be long in coming
        else:
            head, self._head = self._head, b""
            self._transport.write(head + data)

    def _flush(self) -> None:
        if self._head and not self._transport.is_closing():
            self.write(b"")

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
