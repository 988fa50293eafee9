"""The agent's end of the one Unix socket that leads into a replica's sandbox."""

import asyncio
import logging
import os
import socket
import struct
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec

from hanse.agent.sandbox import init
from hanse.model.record import Record

log = logging.getLogger(__name__)

_CONNECTS_WITHIN = 30  # seconds after the replica or the agent has started


class Exit(Record, frozen=True, omit_defaults=False):
    """An address in the sandbox's network, and where a connection to it leads."""

    address: str
    port: int
    kind: Literal["tunnel", "replica", "host", "reporter"]
    to_port: int = 0
    to_host: str = "127.0.0.1"


class Plan(Record, frozen=True, omit_defaults=False):
    """Read by its init process, and by the next agent. The app's variables are here so that they apply to it alone."""

    argv: tuple[str, ...]
    env: dict[str, str]
    folder: str
    ports: tuple[int, ...]  # its own
    shared: tuple[int, ...]  # those of them that the domain's other nodes may reach
    exits: tuple[Exit, ...]
    version: int = init.VERSION


class ControlSocket:
    def __init__(self, folder: Path, plan: Plan, leave: Callable[[Exit, socket.socket], None]) -> None:
        """`leave` takes over each connection that the replica opens. Raises OSError."""
        self.plan = plan
        self._leave = leave
        self._loop = asyncio.get_running_loop()
        self._init: socket.socket | None = None
        self._listeners: list[socket.socket] = []
        self._borrowers: deque[asyncio.Future[socket.socket | None]] = deque()
        self._numbers = count()
        self._verdicts: dict[int, asyncio.Future[bool]] = {}
        self._has_connected = asyncio.Event()
        self._server = _listen(folder)
        self._loop.add_reader(self._server.fileno(), self._admit)

    def close(self) -> None:
        self._has_connected.set()
        self._hang_up()
        self._discard(self._server)

    async def borrow(self) -> socket.socket | None:
        """A new TCP socket of the sandbox's network. None while its init process is not there."""
        await self._first_connection()
        if not self._ask(init.SOCKET):
            return None
        self._borrowers.append(self._loop.create_future())
        return await self._borrowers[-1]

    async def succeeds(self, argv: tuple[str, ...]) -> bool:
        """Runs a command beside the replica's program. Cancelling this kills it."""
        await self._first_connection()
        number = next(self._numbers)
        self._verdicts[number] = self._loop.create_future()
        try:
            return self._ask(init.PROBE + msgspec.json.encode((number, argv))) and await self._verdicts[number]
        finally:
            if self._verdicts.pop(number).cancelled():
                self._ask(init.GIVE_UP + b"%d" % number)

    async def _first_connection(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CONNECTS_WITHIN):
                await self._has_connected.wait()

    def _ask(self, request: bytes) -> bool:
        with suppress(OSError):
            return self._init is not None and self._init.send(request) > 0
        return False

    def _admit(self) -> None:
        try:
            caller, _ = self._server.accept()
        except OSError:
            return
        # The app sees this socket too. With a socket that it had lent, it could make the agent block.
        if not _is_init(caller):
            caller.close()
            return
        self._hang_up()
        caller.setblocking(False)
        self._init = caller
        self._has_connected.set()
        self._loop.add_reader(caller.fileno(), self._hear)

    def _hear(self) -> None:
        assert self._init
        try:
            message, descriptors, _, _ = socket.recv_fds(self._init, 256, 1)
            lent = socket.socket(fileno=descriptors[0]) if descriptors else None
        except BlockingIOError:
            return
        except OSError:
            message, lent = b"", None
        if lent:
            lent.set_inheritable(False)
            lent.setblocking(False)
        if message == init.LISTENER and lent and len(self._listeners) < len(self.plan.exits):
            self._watch(lent, self.plan.exits[len(self._listeners)])
            self._listeners.append(lent)
            if len(self._listeners) == len(self.plan.exits):
                self._ask(init.WELCOME)
        elif message == init.SOCKET and lent and self._borrowers:
            if (borrower := self._borrowers.popleft()).cancelled():
                lent.close()
            else:
                borrower.set_result(lent)
        elif message.startswith(init.PROBE):
            self._judge(*msgspec.json.decode(message[1:], type=tuple[int, bool]))
        else:
            if lent:
                lent.close()
            self._hang_up()

    def _judge(self, number: int, passed: bool) -> None:
        if (verdict := self._verdicts.get(number)) and not verdict.done():
            verdict.set_result(passed)

    def _watch(self, listener: socket.socket, exit: Exit) -> None:
        if listener.fileno() >= 0:
            self._loop.add_reader(listener.fileno(), self._accept, listener, exit)

    def _accept(self, listener: socket.socket, exit: Exit) -> bool:
        try:
            connection, _ = listener.accept()
        except BlockingIOError:
            return False
        except OSError as error:
            log.warning("cannot accept a replica's connection: %s", error)
            self._loop.remove_reader(listener.fileno())
            self._loop.call_later(0.1, self._watch, listener, exit)
            return False
        connection.setblocking(False)
        self._leave(exit, connection)
        return True

    def _hang_up(self) -> None:
        for listener, exit in zip(self._listeners, self.plan.exits, strict=False):
            while self._accept(listener, exit):  # a replica may write its last message and exit at once
                pass
            self._discard(listener)
        self._listeners.clear()
        if self._init:
            self._discard(self._init)
            self._init = None
        while self._borrowers:
            if not (borrower := self._borrowers.popleft()).done():
                borrower.set_result(None)
        for number in self._verdicts:
            self._judge(number, False)

    def _discard(self, sock: socket.socket) -> None:
        self._loop.remove_reader(sock.fileno())
        sock.close()


def _listen(folder: Path) -> socket.socket:
    (folder / init.CONTROL).unlink(missing_ok=True)
    server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    short = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # a socket's address holds 108 bytes
    try:
        server.bind(f"/proc/self/fd/{short}/{init.CONTROL}")
        server.listen()
    except OSError:
        server.close()
        raise
    finally:
        os.close(short)
    server.setblocking(False)
    return server


def _is_init(caller: socket.socket) -> bool:
    """Process 1 of a namespace directly below this one."""
    with suppress(OSError):
        pid = struct.unpack("3i", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        return _pids(str(pid))[len(_pids("self")) :] == [b"1"]
    return False


def _pids(process: str) -> list[bytes]:
    return Path("/proc", process, "status").read_bytes().partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
