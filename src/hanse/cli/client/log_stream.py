"""Prints a job's output, and takes it up at the same byte after the site has restarted."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.display.terminal import tell
from hanse.model.errors import HanseError, Problem
from hanse.model.limits import LOG_BYTES


def print_logs(job: RemoteJob, choice: Mapping[str, str | int | None], *, follow: bool) -> bool:
    """Whether there was any output.

    Each replica's output reads the same every time, so after a cut it asks for all and leaves out what it has shown.
    """
    query = {**job.query, **choice, "follow": 1 if follow else None}
    shown: Counter[bytes] = Counter()
    gap = False
    while True:
        try:
            with job.client.open("GET", f"{job.path}/logs", query) as response:
                job.outage.over()
                if gap:
                    tell("the connection was lost for a while, so lines may be missing here; `hanse logs` has them")
                chunks = job.client.chunks(response)
                prefixed = response.getheader("Hanse-Prefixed") == "1"
                repeats = Counter() if gap else shown.copy()
                for pieces in _by_replica(chunks) if prefixed else ([(b"", chunk)] for chunk in chunks):
                    for replica, piece in pieces:
                        skipped = min(repeats[replica], len(piece))
                        repeats[replica] -= skipped
                        shown[replica] += len(piece) - skipped
                        sys.stdout.buffer.write(piece[skipped:])
                    sys.stdout.buffer.flush()
            return bool(shown)
        except HanseError as error:
            if not follow:
                raise
            if error.problem is Problem.NOT_FOUND and shown:  # deleted during the outage
                return True
            job.outage.endure(error)
        # Counting from the start works only if the start was shown, and has not been rotated away since.
        if shown and (query.get("tail") is not None or max(shown.values()) > LOG_BYTES // 2):
            query["tail"], gap = 0, True


def _by_replica(chunks: Iterable[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
    """Whole lines, each with the "[label" that starts it."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield [(line.partition(b"]")[0], line + b"\n") for line in lines]
    if rest:
        yield [(rest.partition(b"]")[0], rest)]
