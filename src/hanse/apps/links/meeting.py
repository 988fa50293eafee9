"""Opens one connection to every other party. Of two parties, the earlier dials."""

import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from hanse.apps.failures import Failure, broken_protocol
from hanse.apps.links.frames import greeting, read_greeting
from hanse.apps.start import Ports
from hanse.model.resources import describe_duration

PATIENCE = 600.0  # the parties of a task start together, but one may have a large table to fetch first
_REDIAL = 0.02


def meet(parties: tuple[str, ...], me: str, ports: Ports) -> dict[str, socket.socket]:
    if parties == (me,):
        return {}
    position = parties.index(me)
    earlier, later = parties[:position], parties[position + 1 :]
    arrivals: queue.Queue[tuple[str, socket.socket] | Failure] = queue.Queue()
    over = threading.Event()

    def greet(connection: socket.socket, expected: tuple[str, ...]) -> bool:
        """False if the other end left without a word, as a port probe or a tunnel with no far end does."""
        who = " or ".join(expected) or "a stranger"
        try:
            connection.settimeout(PATIENCE)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sendall(greeting(position))
            claimed = read_greeting(connection, who)
            if claimed >= len(parties) or parties[claimed] not in expected:
                raise broken_protocol(who, "another party's greeting")
        except Failure as failure:
            connection.close()
            arrivals.put(failure)
        except (OSError, EOFError):
            connection.close()
            return False
        else:
            arrivals.put((parties[claimed], connection))
        return True

    def dial(other: str) -> None:
        pause = _REDIAL
        while not over.is_set():
            with suppress(OSError):
                if greet(socket.create_connection(ports.others[other], PATIENCE), (other,)):
                    return
            over.wait(pause)
            pause = min(pause * 1.2, 1)

    def answer() -> None:
        with suppress(OSError):
            while True:
                _in_background(greet, listener.accept()[0], earlier)

    met: dict[str, socket.socket] = {}
    deadline = time.monotonic() + PATIENCE
    with socket.create_server(("127.0.0.1", ports.own)) as listener:
        _in_background(answer)
        for other in later:
            _in_background(dial, other)
        try:
            while missing := [other for other in earlier + later if other not in met]:
                try:
                    arrival = arrivals.get(timeout=max(deadline - time.monotonic(), 0))
                except queue.Empty:
                    raise Failure(
                        f"{missing[0]} did not join within {describe_duration(PATIENCE)}",
                        f"check the route to {missing[0]}",
                    ) from None
                if isinstance(arrival, Failure):
                    raise arrival
                met[arrival[0]] = arrival[1]
        except Failure:
            for connection in met.values():
                connection.close()
            raise
        finally:
            over.set()
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # on Linux, closing alone does not wake accept
    return met


def _in_background(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()
