"""How much unfinished work each initiator has in the hub's memory, so that none can exhaust it."""

from collections import Counter
from collections.abc import Iterable

from hanse.core.state import Job
from hanse.model import limits
from hanse.model.errors import HanseError, Problem
from hanse.store.hub import encode


class Load:
    def __init__(self, unfinished: Iterable[Job]) -> None:
        self._sizes: dict[str, int] = {}  # by job
        self._jobs: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()
        for job in unfinished:
            self.follow(job)

    def follow(self, job: Job) -> None:
        initiator = job.spec.initiator
        if job.finished and job.id in self._sizes:
            self._jobs[initiator] -= 1
            self._bytes[initiator] -= self._sizes.pop(job.id)
        elif not job.finished and job.id not in self._sizes:
            self._sizes[job.id] = len(encode(job.spec))
            self._jobs[initiator] += 1
            self._bytes[initiator] += self._sizes[job.id]

    def require_room(self, initiator: str) -> None:
        if self._jobs[initiator] >= limits.UNFINISHED_JOBS or self._bytes[initiator] >= limits.UNFINISHED_BYTES:
            held = f"{initiator} has {self._jobs[initiator]:,} unfinished jobs ({self._bytes[initiator] >> 20} MiB)"
            raise HanseError(
                Problem.OVERLOADED, f"{held}, which is all that the hub holds; submit it when some have ended"
            )
