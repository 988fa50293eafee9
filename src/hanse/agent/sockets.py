"""Plain TCP for replicas: accepting, connecting, and copying between sockets that lie in different networks."""

import asyncio
import logging
import socket
import struct
from contextlib import suppress

log = logging.getLogger(__name__)

_CHUNK = 256 * 2**10


def reset_on_close(local: socket.socket, reset: bool) -> None:
    """While set, even the agent's death shows the replica an error, rather than what looks like the end of the data."""
    with suppress(OSError):
        local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))


async def accept(listener: socket.socket) -> socket.socket:
    """Outlasts a shortage of descriptors."""
    while True:
        try:
            return (await asyncio.get_running_loop().sock_accept(listener))[0]
        except OSError as error:
            log.warning("cannot accept a replica's connection: %s", error)
            await asyncio.sleep(0.1)


async def connect(host: str, port: int, sock: socket.socket | None = None, patience: float = 5) -> socket.socket | None:
    """None if nothing listens there. `sock` is a new socket of the network to connect in."""
    sock = sock or socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    sock.setblocking(False)
    try:
        async with asyncio.timeout(patience):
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
