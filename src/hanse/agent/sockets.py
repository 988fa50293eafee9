"""Connects sockets, and copies between two that lie in different networks."""

import asyncio
import socket
from contextlib import suppress

from hanse.agent.tunnels.splice import reset_on_close

_CHUNK = 256 * 2**10
_PATIENCE = 5


async def connect(host: str, port: int, sock: socket.socket | None = None) -> socket.socket | None:
    """None if nothing listens there. `sock` is a new socket of the network to connect in."""
    sock = sock or socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    sock.setblocking(False)
    try:
        async with asyncio.timeout(_PATIENCE):
            await asyncio.get_running_loop().sock_connect(sock, (host, port))
    except BaseException as error:
        sock.close()
        if isinstance(error, OSError):
            return None
        raise
    return sock


async def pump(near: socket.socket, far: socket.socket | None) -> None:
    """Closes `far`. Unless both directions end cleanly, each side sees a reset and not the end of the data."""
    reset_on_close(near, True)
    if far is None:
        return
    with far, suppress(ExceptionGroup):
        reset_on_close(far, True)
        async with asyncio.TaskGroup() as directions:
            directions.create_task(_copy(near, far))
            directions.create_task(_copy(far, near))
        reset_on_close(near, False)
        reset_on_close(far, False)


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while data := await loop.sock_recv(source, _CHUNK):
        await loop.sock_sendall(sink, data)
    reset_on_close(sink, False)  # it is owed all that was read, whatever becomes of the other direction
    sink.shutdown(socket.SHUT_WR)
