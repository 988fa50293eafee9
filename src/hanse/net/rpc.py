"""A gRPC server for messages that net/protobuf.py declares. It loads gRPC only when its first client connects."""

import asyncio
import contextlib
import importlib
import logging
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from hanse.model import limits
from hanse.model.errors import HanseError, Problem
from hanse.model.reasons import one_line
from hanse.net import protobuf

_CHUNK_BYTES = 2**18
_UNKNOWN_FIELDS_KEPT = 100
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    """Of one call."""

    metadata: Mapping[str, str]
    unknown_fields: list[str] = field(default_factory=list)  # paths, in what has been received so far


@dataclass(frozen=True)
class Rpc:
    """`handle(request, context)` is a coroutine, or an async generator if it gives a stream.

    If it takes a stream, `request` is an async iterator. A HanseError becomes the nearest status of gRPC's.
    """

    request: type[Struct]
    handle: Callable[[Any, Context], Awaitable[Struct] | AsyncIterator[Struct]]
    takes_stream: bool = False
    gives_stream: bool = False


async def serve(
    methods: Mapping[str, Rpc],
    sock: socket.socket,
    stop: asyncio.Event,
    tls: ssl.SSLContext | None = None,
    message_bytes: int = limits.BODY_BYTES,
) -> None:
    """Serves `methods`, by their paths `/package.Service/Method`, on a bound TCP or Unix socket until `stop` is set.

    grpcio cannot take over a socket, so it listens in a private folder and connections are passed on to it.
    `tls` must offer "h2" by ALPN.
    """
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    loop = asyncio.get_running_loop()
    start = loop.create_unix_server if sock.family == socket.AF_UNIX else loop.create_server
    async with contextlib.aclosing(Server(methods, message_bytes)) as server:
        with contextlib.closing(await start(server.protocol, sock=sock, ssl=tls)):
            await stop.wait()


class Server:
    """Serves the connections that are given its protocol."""

    def __init__(self, methods: Mapping[str, Rpc], message_bytes: int = limits.BODY_BYTES) -> None:
        self._methods = methods
        self._message_bytes = message_bytes
        self._connections: set[asyncio.Task[None]] = set()
        self._starting = asyncio.Lock()
        self._cleanup = contextlib.AsyncExitStack()
        self._path = ""

    @property
    def connections(self) -> int:
        return len(self._connections)

    def protocol(self) -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._accept)

    async def aclose(self) -> None:
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
        await self._cleanup.aclose()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._connect(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            try:
                async with self._starting:
                    if self._path and not Path(self._path).exists():  # systems clear old temporary files away
                        await self._cleanup.aclose()
                        self._path = ""
                    self._path = self._path or await self._start()
                answers, requests = await asyncio.open_unix_connection(self._path)
            except (OSError, RuntimeError) as error:
                _log.error("gRPC cannot be served: %s", error)
                return
            with contextlib.closing(requests):
                await asyncio.gather(_copy(reader, requests), _copy(answers, writer))

    async def _start(self) -> str:
        grpc = await asyncio.to_thread(importlib.import_module, "grpc")
        options = {"grpc.max_receive_message_length": self._message_bytes, "grpc.http2.max_ping_strikes": 0}
        server = grpc.aio.server(
            handlers=handlers(self._methods), options=list(options.items()), maximum_concurrent_rpcs=limits.OPEN_READS
        )
        short = len(tempfile.gettempdir()) < 70  # a socket's path has about 100 bytes at most
        folder = tempfile.TemporaryDirectory(prefix="hanse-grpc-", dir=None if short else "/tmp")
        path = str(Path(self._cleanup.enter_context(folder), "socket"))
        server.add_insecure_port(f"unix:{path}")
        self._cleanup.push_async_callback(server.stop, None)
        await server.start()
        return path


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """HTTP/2 never half-closes, so the end of one direction ends both."""
    with contextlib.suppress(OSError, RuntimeError), contextlib.closing(writer):
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()


def handlers(methods: Mapping[str, Rpc]) -> list[Any]:
    """For a `grpc.aio.server` of the caller's own."""
    import grpc

    services: dict[str, dict[str, Any]] = {}
    for path, rpc in methods.items():
        _, service, name = path.split("/")
        shape = "_".join("stream" if streams else "unary" for streams in (rpc.takes_stream, rpc.gives_stream))
        services.setdefault(service, {})[name] = getattr(grpc, f"{shape}_rpc_method_handler")(partial(_call, path, rpc))
    return [grpc.method_handlers_generic_handler(service, each) for service, each in services.items()]


async def _call(path: str, rpc: Rpc, received: Any, call: Any) -> bytes | None:
    import grpc

    context = Context({key: value for key, value in call.invocation_metadata() or () if isinstance(value, str)})

    def note(unknown: str) -> None:
        if len(context.unknown_fields) < _UNKNOWN_FIELDS_KEPT:
            context.unknown_fields.append(unknown)

    decode = partial(protobuf.decode, kind=rpc.request, on_unknown=note)
    try:
        answer: Any = rpc.handle((decode(m) async for m in received) if rpc.takes_stream else decode(received), context)
        if not rpc.gives_stream:
            return protobuf.encode(await answer)
        async with contextlib.aclosing(answer):
            async for message in answer:
                await call.write(protobuf.encode(message))
    except HanseError as error:
        await call.abort(grpc.StatusCode[_status(error.problem)], one_line(error.message))
    except (grpc.aio.BaseError, grpc.aio.InternalError):
        pass  # the client has gone
    except Exception as error:
        _log.error("%s failed", path, exc_info=error)
        text = f"{path} met a bug in hanse ({type(error).__name__}); the server's log has the details"
        await call.abort(grpc.StatusCode.INTERNAL, text)
    return None


def _status(problem: Problem) -> str:
    match problem:
        case Problem.INVALID:
            return "INVALID_ARGUMENT"
        case Problem.UNAUTHENTICATED:
            return "UNAUTHENTICATED"
        case Problem.FORBIDDEN:
            return "PERMISSION_DENIED"
        case Problem.NOT_FOUND:
            return "NOT_FOUND"
        case Problem.EXISTS:
            return "ALREADY_EXISTS"
        case Problem.CONFLICT:
            return "FAILED_PRECONDITION"
        case Problem.TOO_LARGE | Problem.DISK_FULL | Problem.OVERLOADED:
            return "RESOURCE_EXHAUSTED"
        case Problem.UNAVAILABLE:
            return "UNAVAILABLE"
