"""Surveys a table for a site, which must outlive any file that it is given.

A small Parquet, ORC or xlsx file can make its library take any amount of memory in one call, or crash. So those are
read in a child process. Text is read in blocks, and needs none.
"""

import errno
import os
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.record import Record
from hanse.model.tables import Findings, Layout
from hanse.tables.packing import identify
from hanse.tables.survey import survey

MEMORY_BYTES = 2 * 2**30
_OVER_MEMORY = 3  # the child's exit status


class _Answer(Record, frozen=True):
    found: Findings | None = None
    problem: Problem = Problem.INVALID
    message: str = ""
    errno: int | None = None


def is_text(path: Path) -> bool:
    return identify(path)[0] == "csv"


def survey_safely(path: Path, layout: Layout) -> Findings:
    if is_text(path):
        return survey(path, layout)
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__, path.absolute(), str(MEMORY_BYTES)],
        input=msgspec.json.encode(layout),
        stdout=subprocess.PIPE,
    )
    if child.returncode == _OVER_MEMORY:
        fault = f"needs over {MEMORY_BYTES >> 20:,} MiB of memory to be read; export it in smaller parts, or as CSV"
        raise HanseError(Problem.TOO_LARGE, fault)
    if child.returncode:
        raise invalid(f"ended its reader with status {child.returncode}: it is damaged, or too large; export it again")
    answer = msgspec.json.decode(child.stdout, type=_Answer)
    if answer.errno is not None:
        raise OSError(answer.errno, os.strerror(answer.errno))
    if answer.found is None:
        raise HanseError(answer.problem, answer.message)
    return answer.found


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _watch(most: int, parent: int) -> None:
    """It polls, since macOS enforces no limit on memory, and Linux would count what is merely reserved."""
    while _peak_memory() <= most and os.getppid() == parent:
        time.sleep(0.02)
    os._exit(_OVER_MEMORY)


def _main(path: Path, memory: int) -> None:
    # On Linux a child starts with its parent's peak.
    threading.Thread(target=_watch, args=(max(memory, _peak_memory()), os.getppid()), daemon=True).start()
    try:
        answer = _Answer(survey(path, msgspec.json.decode(sys.stdin.buffer.read(), type=Layout)))
    except HanseError as error:
        answer = _Answer(None, error.problem, error.message)
    except MemoryError:
        sys.exit(_OVER_MEMORY)
    except OSError as error:
        answer = _Answer(errno=error.errno or errno.EIO)
    sys.stdout.buffer.write(msgspec.json.encode(answer))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
