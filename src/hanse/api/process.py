"""The frame of a server process that a supervisor starts: its settings, socket, log, readiness and end."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
import uvloop

from hanse.api.server_log import LogFile, start_logging
from hanse.model.errors import HanseError

S = TypeVar("S")
_LOG_BYTES = 16 * 2**20


def run_supervised(
    settings_type: type[S], main: Callable[[S, socket.socket, asyncio.Event, Callable[[], None]], Awaitable[None]]
) -> None:
    """The arguments are the log's path and the descriptors of the socket and of the home's lock.

    Settings come as a line on standard input, so that no token shows in a process list, and the end of that
    input means that the supervisor has gone. Standard output carries one line: `ready`, or why it cannot be.
    """
    log_path, socket_fd, lock_fd = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    for descriptor in (socket_fd, lock_fd):
        os.set_inheritable(descriptor, False)
    handler = LogFile(log_path, _LOG_BYTES)
    if not (line := sys.stdin.buffer.readline()):
        return
    settings = msgspec.json.decode(line, type=settings_type)

    async def supervised() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def end() -> None:
            loop.remove_reader(0)
            stop.set()

        loop.add_reader(0, end)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, end)
        await main(settings, socket.socket(fileno=socket_fd), stop, lambda: _say("ready"))

    try:
        start_logging(handler)
        collect_seldom()
        uvloop.run(supervised())
    except Exception as raised:
        error = raised.exceptions[0] if isinstance(raised, ExceptionGroup) else raised
        expected = isinstance(error, HanseError | OSError)
        logging.getLogger(__name__).error("it cannot go on: %s", error, exc_info=not expected)
        _say(str(error) if expected else f"{error!r}; see {log_path}")
        sys.exit(1)


def collect_seldom() -> None:
    """Jobs are many small objects without cycles. By default, looking for cycles takes a third of a busy hub's time."""
    gc.freeze()
    gc.set_threshold(30_000, 20, 20)


def _say(line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, f"{line}\n".encode())
