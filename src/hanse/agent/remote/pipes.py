"""Connections to this node's service replicas, which the site's ingress uses through its link."""

import asyncio
import contextlib
import itertools
import socket
from collections.abc import Awaitable, Callable

from hanse.model.errors import HanseError, Problem
from hanse.model.services import Backend, ClosePipe, OpenPipe, ReadPipe, WritePipe

Piping = OpenPipe | WritePipe | ReadPipe | ClosePipe
_CHUNK = 2**18


class Pipes:
    """Of one link."""

    def __init__(self, dial: Callable[[Backend], Awaitable[socket.socket | None]]) -> None:
        self._dial = dial
        self._ids = itertools.count()
        self._open: dict[int, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}

    async def answer(self, call: Piping) -> object:
        if isinstance(call, OpenPipe):
            if (sock := await self._dial(call.backend)) is None:
                return None
            id = next(self._ids)
            self._open[id] = await asyncio.open_connection(sock=sock)
            return id
        with contextlib.suppress(KeyError, OSError):
            reader, writer = self._open[call.id]
            match call:
                case ReadPipe():
                    return await reader.read(_CHUNK)
                case WritePipe() if not writer.is_closing():
                    writer.write(call.data)
                    await writer.drain()
                    return None
                case ClosePipe():
                    self._open.pop(call.id)[1].transport.abort()
                    return None
                case _:
                    pass
        raise HanseError(Problem.UNAVAILABLE, "the connection to the replica has ended")

    def close(self) -> None:
        for _, writer in self._open.values():
            writer.transport.abort()
        self._open.clear()
