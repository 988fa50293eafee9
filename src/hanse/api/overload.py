"""Bounds what piles up at a server when it is flooded, or when the hub or the disk behind it is slow."""

import asyncio
from collections.abc import Callable

from starlette.types import Scope

from hanse.api.requests import error_response
from hanse.model import limits
from hanse.model.errors import HanseError, Problem

# In bytes, so that one sum bounds both the number of changes and the bodies that they hold in memory.
_CHANGE = limits.OPEN_BODIES_BYTES // limits.OPEN_CHANGES
_PARTING_SECONDS = 1


class Shares:
    """The requests in progress. Each token has a share of its own, so that one caller's flood leaves the others room.

    Reads are counted apart, since waits and streams last, and must not keep their caller from cancelling a job.
    """

    def __init__(self) -> None:
        self._used: dict[tuple[str, bool], int] = {}

    def take(self, token: str, scope: Scope) -> int:
        """Returns what to give back. Raises HanseError."""
        reads = scope["method"] == "GET"
        weight, most = (1, limits.OPEN_READS) if reads else (_weight(scope), limits.OPEN_BODIES_BYTES)
        used = self._used.get((token, reads), 0) + weight
        if used > most:
            held = f"{limits.OPEN_READS:,} reads, waits and streams"
            if not reads:
                held = f"{limits.OPEN_CHANGES} changes, or {limits.OPEN_BODIES_BYTES >> 20} MiB of them,"
            raise HanseError(Problem.OVERLOADED, f"this token has {held} in progress, which is the limit; try again")
        self._used[token, reads] = used
        return weight

    def give_back(self, token: str, scope: Scope, weight: int) -> None:
        key = token, scope["method"] == "GET"
        if left := self._used.pop(key) - weight:
            self._used[key] = left


def _weight(scope: Scope) -> int:
    """A body that is longer than BODY_BYTES is refused, or goes to disk as it comes."""
    for name, value in scope["headers"]:
        if name == b"content-length":  # the parser has seen to it that this is a number
            return min(max(int(value.lstrip(b"0 \t").strip() or 0), _CHANGE), limits.BODY_BYTES)
        if name == b"transfer-encoding":
            return limits.BODY_BYTES
    return _CHANGE


class Connections:
    """Those of one port. Without a bound they would take the descriptors that the store and the replicas need."""

    def __init__(self, most: int, served: Callable[[], int]) -> None:
        """`served` counts those that were admitted and are still open."""
        self._most = most
        self._served = served
        self._silent: dict[asyncio.Transport, None] = {}  # oldest first

    def arrive(self, transport: asyncio.Transport) -> None:
        """Where room is short, the one that has been silent for longest makes way."""
        if len(self._silent) >= max(self._most - self._served(), self._most // 4):
            self.leave(oldest := next(iter(self._silent)))
            oldest.abort()
        self._silent[transport] = None

    def leave(self, transport: asyncio.Transport) -> None:
        self._silent.pop(transport, None)

    def admit(self, transport: asyncio.Transport) -> bool:
        """At its first bytes."""
        if has_room := self._served() < self._most:
            self.leave(transport)
        return has_room

    def refuse(self, transport: asyncio.Transport) -> None:
        message = f"this port has {self._most:,} connections, which is the limit; try again"
        answer = error_response(HanseError(Problem.OVERLOADED, message))
        head = b"".join(b"%b: %b\r\n" % header for header in (*answer.raw_headers, (b"connection", b"close")))
        transport.write(b"HTTP/1.1 429 Too Many Requests\r\n%b\r\n%b" % (head, bytes(answer.body)))
        # Closed with a part of the request unread, it would be reset, and the client might lose the answer.
        asyncio.get_running_loop().call_later(_PARTING_SECONDS, transport.abort)
