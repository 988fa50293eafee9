"""Runs one party's steps: it meets the others first, and ends at once when any of them fails."""

import errno
import queue
import shutil
import tempfile
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import duckdb

from hanse.apps.engines.spu import Spu
from hanse.apps.failures import Failure
from hanse.apps.links.meeting import meet
from hanse.apps.links.mesh import Mesh
from hanse.apps.start import Setup
from hanse.apps.workspace import Workspace
from hanse.model.errors import HanseError

T = TypeVar("T")


@dataclass(frozen=True)
class Session:
    """What the steps work with. It is all cleared away after them."""

    mesh: Mesh
    work: Workspace
    spu: Spu  # not started


def take_part(setup: Setup, steps: Callable[[Session], T], conclude: Callable[[T | Failure], None]) -> None:
    """Calls `conclude` once, and before the others hear of a failure: the first cause must be on record first.

    The steps run in a thread, so that another's failure ends this party at once, whatever it is busy with.
    """
    outcomes: queue.Queue[T | Exception] = queue.Queue()
    folder = Path(tempfile.mkdtemp(prefix="app-")).absolute()
    try:
        try:
            work = Workspace(folder)
            mesh = Mesh(meet(setup.parties, setup.me, setup.control), folder, outcomes.put)
        except Exception as error:
            conclude(as_failure(error))
            return
        spu = Spu(setup, mesh, work)

        def run_steps() -> None:
            try:
                outcomes.put(steps(Session(mesh, work, spu)))
            except Exception as error:
                outcomes.put(error)

        worker = threading.Thread(target=run_steps, daemon=True)
        worker.start()
        first = outcomes.get()
        outcome = as_failure(first) if isinstance(first, Exception) else first
        conclude(outcome)
        if isinstance(outcome, Failure):
            mesh.abandon(outcome.after or setup.me)
            work.interrupt()
        spu.stop()
        mesh.close()
        worker.join(1)
        if not worker.is_alive():
            work.close()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, HanseError):
        return Failure(error.message)
    if getattr(error, "errno", None) == errno.ENOSPC or "No space left" in str(error):
        return Failure("the disk is full", "free some space under the agent's folder, then run the job again")
    # Arrow passes on an error from the middle of a DuckDB result as an OSError without a number.
    if isinstance(error, duckdb.IOException) or (isinstance(error, OSError) and error.errno):
        return Failure(f"the app could not use a file or port: {error}")
    if isinstance(error, MemoryError | duckdb.OutOfMemoryException) or "Out of Memory" in str(error):
        return Failure("the app ran out of memory, or of disk to spill to", "check the free disk, and for huge keys")
    # A library's own words may quote a value, so they go only to the party's log.
    traceback.print_exception(error)
    return Failure(f"the app met an unexpected {type(error).__name__}", "see the job's log, and report this")
