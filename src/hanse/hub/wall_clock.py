"""The time of day, and whether the clock has been set."""

import math
import time


class WallClock:
    def __init__(self) -> None:
        # How far it was ahead of the steady clock at the last reading, at least and at most.
        self._least, self._most = -math.inf, math.inf
        self.read()

    def read(self) -> tuple[float, float]:
        """The time, and by how many seconds the clock was set back since the last reading; negative for forward."""
        # Between two steady readings, so that a pause of this process cannot pass for a step.
        before, now, after = _steady(), time.time(), _steady()
        back, forward = self._least - (now - before), now - after - self._most
        self._least, self._most = now - after, now - before
        return now, max(back, 0) - max(forward, 0)


def _steady() -> float:
    """It goes on while the machine sleeps, so that a sleep is no step."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
