"""The time of day, and whether it has been set back."""

import math
import time


class WallClock:
    def __init__(self) -> None:
        self._lead = -math.inf  # how far it was ahead of the monotonic clock at least, at the last reading
        self.read()

    def read(self) -> tuple[float, float]:
        """The time, and by how many seconds the clock was set back since the last reading."""
        # Between two monotonic readings, so that a pause of this process cannot pass for a step.
        before, now, after = time.monotonic(), time.time(), time.monotonic()
        set_back, self._lead = self._lead - (now - before), now - after
        return now, max(set_back, 0)
