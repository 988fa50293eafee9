"""Holds the tunnels to one domain to a number of bytes a second, all together."""

import asyncio
import time

_TURNS = 20  # a second, so that a slow link is also a steady one
_LEAST = 256


class Pace:
    def __init__(self, rate: float) -> None:
        self.portion = max(int(rate / _TURNS), _LEAST)  # the most to send at once
        self._rate = rate
        self._paid_until = 0.0

    async def spend(self, size: int) -> None:
        """Returns once `size` bytes may go. Callers are served in turn, and only one turn's time can be saved up."""
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now - 1 / _TURNS) + size / self._rate
        if self._paid_until > now:
            await asyncio.sleep(self._paid_until - now)
