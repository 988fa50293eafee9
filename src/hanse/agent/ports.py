"""Picks TCP ports that nothing else on the machine will take before the replica listens on them."""

import errno
import itertools
import random
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hanse.model.errors import HanseError, Problem

_PREFERRED = range(15_000, 30_000, 2)  # below Kubernetes' node ports and every usual range of outgoing ports
_ALL = range(1024, 65_535, 2)
_ENOUGH = 1000


class Ports:
    """An even port is reserved by holding the next UDP port.

    That lock is seen by every agent of every user, is out of the app's way, and cannot outlive its holder.
    """

    def __init__(self, outgoing: range | None = None) -> None:
        outgoing = outgoing or _outgoing_ports()
        choices = [[port for port in ports if port not in outgoing] for ports in (_PREFERRED, _ALL)]
        self._choices = next((ports for ports in choices if len(ports) >= _ENOUGH), list(_PREFERRED))
        self._locks: dict[int, tuple[str, socket.socket]] = {}

    def reserve(self, owner: str, wanted: int | None = None) -> int:
        """`wanted` is the hub's word, so it is given only if it could have been picked.

        Partners' tunnels will lead to the port, and must not find another program's server there.
        """
        if wanted and wanted in self._choices and self._take(wanted, owner):
            return wanted
        first = random.randrange(len(self._choices))
        for offset in range(len(self._choices)):
            if self._take(port := self._choices[first - offset], owner):
                return port
        raise HanseError(Problem.UNAVAILABLE, f"all {len(self._choices)} ports for replicas are in use")

    def _take(self, port: int, owner: str) -> bool:
        if port in self._locks or not self.hold(port, owner):
            return False
        with socket.socket() as trial:
            if not (is_free := _bind(trial, "", port)):
                self.free(port, owner)
        return is_free

    def hold(self, port: int, owner: str) -> bool:
        """Also takes up again the port of a replica that outlived the previous agent."""
        lock = socket.socket(type=socket.SOCK_DGRAM)
        if not _bind(lock, "127.0.0.1", port + 1):
            lock.close()
            return False
        self._locks[port] = owner, lock
        return True

    def free(self, port: int, owner: str) -> None:
        """Safe to repeat, even when the port has found a new owner."""
        if port in self._locks and self._locks[port][0] == owner:
            self._locks.pop(port)[1].close()

    def close(self) -> None:
        while self._locks:
            self._locks.popitem()[1][1].close()


def stand_in_ports() -> Iterator[int]:
    """In a replica's own network, for ports of other machines. Odd, so that none is the port of a replica here."""
    return itertools.count(10_001, 2)


def listen(port: int) -> socket.socket:
    """On loopback, even if the previous agent's connections to it still linger."""
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    listener.setblocking(False)
    return listener


def _bind(sock: socket.socket, host: str, port: int) -> bool:
    try:
        sock.bind((host, port))
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        return False
    return True


def _outgoing_ports() -> range:
    with suppress(OSError, ValueError):
        low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
        return range(low, high + 1)
    return range(32_768, 65_536)
