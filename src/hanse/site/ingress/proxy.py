"""Passes each HTTP request to the next replica of a service that takes it."""

import asyncio
import itertools
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import h11
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from hanse.api.requests import read_body
from hanse.model.errors import HanseError, Problem, invalid

Headers = list[tuple[bytes, bytes]]
Dial = Callable[[], Awaitable[socket.socket | None]]  # connects to one replica; None if it does not listen

BODY_BYTES = 32 * 2**20  # a request is held whole, so that another replica can have it
_CONNECT_SECONDS = 5
_SILENCE_SECONDS = 300
_CHUNK = 2**16
_REPEATABLE = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE"})
_HOP_BY_HOP = frozenset(
    b"connection expect keep-alive proxy-authorization proxy-connection te trailer transfer-encoding upgrade".split()
)
_NAME = re.compile(rb"[-!#$%&'*+.^_`|~0-9a-zA-Z]+")
_VALUE = re.compile(rb"[^\x00-\x08\x0a-\x1f\x7f]*")
_turns = itertools.count()


class _Unanswered(Exception):
    """The replica went away before the head of its answer."""


class Proxy:
    """An ASGI app. A request that a replica may have acted on goes to another only if its method can be repeated."""

    def __init__(self, service: str, replicas: Sequence[Dial], turn: int | None = None) -> None:
        """`replicas` are those that are ready, and `turn` counts the service's requests."""
        self._service = service
        self._replicas = replicas
        self._turn = turn

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = _encoded(scope, await read_body(Request(scope, receive), BODY_BYTES))
        passing = asyncio.create_task(self._pass_on(scope["method"], request, send))
        leaving = asyncio.ensure_future(receive())  # after the body, only the caller's going is left to hear of
        try:
            await asyncio.wait([passing, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not passing.done():
                raise ClientDisconnect
            passing.result()
        finally:
            passing.cancel()
            leaving.cancel()

    async def _pass_on(self, method: str, request: Sequence[h11.Event], send: Send) -> None:
        replicas = list(self._replicas)
        first = (next(_turns) if self._turn is None else self._turn) % (len(replicas) or 1)
        for dial in replicas[first:] + replicas[:first]:
            sock = None
            with suppress(OSError, HanseError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    sock = await dial()
            if sock is None:
                continue
            try:
                await self._converse(sock, request, send)
                return
            except _Unanswered:
                if method not in _REPEATABLE:
                    message = f"a replica of {self._service} went away before it answered, and may have acted"
                    raise HanseError(Problem.UNAVAILABLE, message) from None
        count = f"none of its {len(replicas)} ready replicas answered" if replicas else "it has no ready replica"
        raise HanseError(Problem.UNAVAILABLE, f"the service {self._service} is unavailable: {count}")

    async def _converse(self, sock: socket.socket, request: Sequence[h11.Event], send: Send) -> None:
        http, answering = h11.Connection(h11.CLIENT), False
        reader, writer = await asyncio.open_connection(sock=sock)
        try:
            writer.write(b"".join(http.send(event) or b"" for event in request))
            while not isinstance(event := http.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    async with asyncio.timeout(_SILENCE_SECONDS):
                        http.receive_data(await reader.read(_CHUNK))
                elif isinstance(event, h11.Response):
                    answering, headers = True, end_to_end(list(event.headers))
                    await send({"type": "http.response.start", "status": event.status_code, "headers": headers})
                elif isinstance(event, h11.Data):
                    await send({"type": "http.response.body", "body": bytes(event.data), "more_body": True})
                elif not isinstance(event, h11.InformationalResponse):
                    raise ConnectionError
            await send({"type": "http.response.body"})
        except TimeoutError:
            message = f"a replica of {self._service} was silent for {_SILENCE_SECONDS} s"
            raise HanseError(Problem.UNAVAILABLE, message) from None
        except (OSError, h11.RemoteProtocolError):
            if answering:
                raise HanseError(Problem.UNAVAILABLE, f"a replica of {self._service} cut its answer short") from None
            raise _Unanswered from None
        finally:
            writer.transport.abort()


def _encoded(scope: Scope, body: bytes) -> list[h11.Event]:
    headers = [pair for pair in end_to_end(scope["headers"]) if pair[0] != b"content-length"]
    headers += [(b"content-length", b"%d" % len(body)), (b"connection", b"close")]
    try:
        head = h11.Request(method=scope["method"], target=target_of(scope), headers=headers)
    except (h11.LocalProtocolError, UnicodeError) as error:
        raise invalid(f"the request is not valid HTTP: {str(error)[:200]}") from None
    return [head, h11.Data(body), h11.EndOfMessage()]


def target_of(scope: Scope) -> bytes:
    return bytes(scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b""))


def end_to_end(headers: Headers) -> Headers:
    lowered = [(name.lower(), value) for name, value in headers]
    dropped = set(_HOP_BY_HOP)
    if any(name == b"transfer-encoding" for name, _ in lowered):
        dropped.add(b"content-length")
    return [pair for pair in lowered if pair[0] not in dropped]


def check_head(headers: Headers) -> bool:
    return all(_NAME.fullmatch(name) and _VALUE.fullmatch(value) for name, value in headers)
