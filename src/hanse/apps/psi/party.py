"""One party's PSI from start to end."""

import errno
import queue
import shutil
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

import duckdb

from hanse.apps.psi.agreement import agree
from hanse.apps.psi.failures import Failure
from hanse.apps.psi.matching import Matching
from hanse.apps.psi.meeting import meet
from hanse.apps.psi.mesh import Mesh
from hanse.apps.psi.plan import Engine, Join
from hanse.apps.psi.report import Report, write_numbers
from hanse.apps.psi.result import Matches, write_result
from hanse.apps.psi.rows import load_rows
from hanse.apps.psi.seat import Seat
from hanse.apps.psi.spu_engine import Spu
from hanse.apps.psi.workspace import Workspace
from hanse.model.errors import HanseError

Progress = Callable[[float], None]

_READ, _MATCHED = 0.1, 0.9  # of the whole job


def take_part(seat: Seat, progress: Progress, conclude: Callable[[Report | Failure], None]) -> None:
    """Calls `conclude` once, and before the others hear of a failure: the first cause must be on record first.

    The steps run in a thread, so that another's failure ends this party at once, whatever it is busy with.
    """
    outcomes: queue.Queue[Report | Exception] = queue.Queue()
    folder = Path(tempfile.mkdtemp(prefix="psi-")).absolute()
    try:
        try:
            work = Workspace(folder)
            mesh = Mesh(meet(seat.owners, seat.me, seat.control), folder, outcomes.put)
        except Exception as error:
            conclude(as_failure(error))
            return
        spu = Spu(seat, work)

        def steps() -> None:
            try:
                outcomes.put(_steps(seat, mesh, work, spu, progress))
            except Exception as error:
                outcomes.put(error)

        worker = threading.Thread(target=steps, daemon=True)
        worker.start()
        first = outcomes.get()
        outcome = first if isinstance(first, Report) else as_failure(first)
        conclude(outcome)
        if isinstance(outcome, Failure):
            mesh.abandon(outcome.after or seat.me)
            spu.stop()
            work.interrupt()
        mesh.close()
        worker.join(1)
        if not worker.is_alive():
            work.close()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _steps(seat: Seat, mesh: Mesh, work: Workspace, spu: Spu, progress: Progress) -> Report:
    plan = seat.plan
    choice, salt = agree(seat, mesh)
    if choice.engine == Engine.SPU:
        spu.start()
    table, counts = load_rows(seat, work, salt)
    progress(_READ)
    matching = Matching(seat, mesh, work, spu, choice, counts, lambda part: progress(_READ + part * (_MATCHED - _READ)))

    if plan.size_only:
        size = matching.count()
        mesh.finish()
        if size is not None:
            write_numbers(seat.outputs[plan.output], size=size)
        return Report(choice, counts, size, None, tuple(table.warnings))

    keys = matching.match()
    # A bare difference has no row that stands for another party's, so nobody needs another's counts.
    repeated = (plan.padded or plan.join != Join.DIFFERENCE) and matching.share_repeats()
    row_counts = {
        party: matching.share_row_count(party) or 0 for party in plan.keeping_unmatched(seat.owners) if plan.padded
    }
    mesh.finish()
    spu.stop()
    progress(_MATCHED)
    if keys is None:
        return Report(choice, counts, None, None, tuple(table.warnings))
    written = write_result(seat, work, table, Matches(keys, repeated, row_counts))
    report = Report(choice, counts, keys, written, tuple(table.warnings))
    if plan.report in seat.outputs:
        report.write(seat.outputs[plan.report])
    return report


def as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, HanseError):
        return Failure(error.message)
    if getattr(error, "errno", None) == errno.ENOSPC or "No space left" in str(error):
        return Failure("the disk is full", "free some space under the agent's folder, then run the job again")
    if isinstance(error, OSError | duckdb.IOException):
        return Failure(f"the PSI could not use a file or port: {error}")
    if isinstance(error, MemoryError | duckdb.OutOfMemoryException):
        return Failure("the PSI ran out of memory, or of disk to spill to", "check the free disk, and for huge keys")
    # A library's own words may quote a value, so they go only to the party's log.
    traceback.print_exception(error)
    return Failure(f"the PSI app met an unexpected {type(error).__name__}", "see the job's log, and report this")
