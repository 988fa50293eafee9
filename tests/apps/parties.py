"""What the tests of both apps need to run parties in threads: ports, tunnels, and spu."""

import socket
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from hanse.apps.engines.installation import find_spu
from hanse.apps.start import Ports, Setup

S = TypeVar("S", bound=Setup)

INSTALLED = Path(__file__).parents[2] / ".cache/engines"


def installed_engines() -> Path:
    assert find_spu(INSTALLED), "spu is missing: run scripts/real/spu.sh"
    return INSTALLED


class _Reservation:
    """While it lives, its ports stay bound but not listening: a party can take one, and no other test gets it."""

    def address(self) -> tuple[str, int]:
        reserved = socket.socket()
        weakref.finalize(self, reserved.close)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = reserved.getsockname()
        if sys.platform != "linux":  # only there can a bound port be bound again
            reserved.close()
        return address


@dataclass(frozen=True)
class _ReservedPorts(Ports):
    reservation: _Reservation


def ports(parties: Sequence[str]) -> dict[str, Ports]:
    reservation = _Reservation()
    at = {party: reservation.address() for party in parties}
    return {me: _ReservedPorts(at[me][1], {p: at[p] for p in parties if p != me}, reservation) for me in parties}


class Tunnel:
    """Holds early connections open, as an agent's does. After a refused one, spu waits for three seconds."""

    def __init__(self, target: tuple[str, int]) -> None:
        self._target, self._listener = target, socket.create_server(("127.0.0.1", 0))
        self.address = self._listener.getsockname()
        self._closed, self._open = threading.Event(), []
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with suppress(OSError):
            while not self._closed.is_set():
                with self._listener.accept()[0] as near, self._dial() as far:
                    self._open += [near, far]
                    if self._closed.is_set():
                        return
                    back = threading.Thread(target=self._copy_back, args=(far, near), daemon=True)
                    back.start()
                    self._copy(near, far)
                    back.join()

    def _dial(self) -> socket.socket:
        while not self._closed.is_set():
            with suppress(ConnectionRefusedError):
                return socket.create_connection(self._target)
            self._closed.wait(0.02)
        raise ConnectionAbortedError

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def _copy_back(self, source: socket.socket, target: socket.socket) -> None:
        self._copy(source, target)

    def close(self) -> None:
        """Returns once its threads have ended."""
        self._closed.set()
        with suppress(OSError):
            socket.create_connection(self.address).close()  # not every system wakes `accept` for a shutdown
        for end in self._open:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()


@contextmanager
def through_tunnels(setups: Sequence[S]) -> Iterator[list[S]]:
    """The parties that have spu reach each other's through a tunnel."""
    with ExitStack() as tunnels:

        def rerouted(setup: S) -> S:
            others = {name: tunnels.enter_context(closing(Tunnel(at))).address for name, at in setup.spu.others.items()}
            return replace(setup, spu=replace(setup.spu, others=others))

        yield [rerouted(setup) if find_spu(setup.engines) else setup for setup in setups]
