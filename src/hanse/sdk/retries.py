"""Asks again while the site or the hub is away or overloaded."""

import time
from typing import TypeVar

from hanse.model.errors import HanseError, Problem
from hanse.sdk.transport import Request, Transport

T = TypeVar("T")
_PASSING = (Problem.UNAVAILABLE, Problem.OVERLOADED)


class Outage:
    """Decides whether to ask again when the site or the hub is away."""

    def __init__(self, transport: Transport, patience: float) -> None:
        self._transport = transport
        self._patience = patience
        self._since: float | None = None

    def over(self) -> None:
        self._since = None

    async def endure(self, error: HanseError) -> None:
        """Pauses, or raises the error if waiting will not help."""
        now = time.monotonic()
        self._since = now if self._since is None else self._since
        if error.problem not in _PASSING or now - self._since >= self._patience:
            raise error
        await self._transport.pause(min(0.05 + (now - self._since) / 10, 1))


class Retrying:
    """A transport that rides out restarts. Only what is safe to repeat goes through it."""

    def __init__(self, transport: Transport, patience: float) -> None:
        self.transport = transport
        self._patience = patience

    def outage(self) -> Outage:
        return Outage(self.transport, self._patience)

    async def call(self, request: Request, shape: type[T]) -> T:
        outage = self.outage()
        while True:
            try:
                return await self.transport.call(request, shape)
            except HanseError as error:
                await outage.endure(error)

    async def read(self, request: Request) -> bytes:
        outage = self.outage()
        while True:
            try:
                return await self.transport.read(request)
            except HanseError as error:
                await outage.endure(error)
