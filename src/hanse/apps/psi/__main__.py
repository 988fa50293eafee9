"""The PSI app's process: `python -m hanse.apps.psi CONFIG`, as an agent starts it."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from hanse.apps.psi.engines import engines_folder
from hanse.apps.psi.failures import Failure
from hanse.apps.psi.party import as_failure, take_part
from hanse.apps.psi.progress import ProgressReporter
from hanse.apps.psi.report import Report
from hanse.apps.psi.seat import read_seat


def main() -> None:
    status = 1

    def conclude(outcome: Report | Failure) -> None:
        nonlocal status
        if isinstance(outcome, Report):
            status = 0
            print(outcome.in_full(seat), flush=True)
            words: dict[str, object] = {"message": outcome.note(seat)}
        else:
            print(f"error: {outcome.message}", file=sys.stderr, flush=True)
            words = {"message": outcome.message, "next": outcome.next, "follows": bool(outcome.after)}
        if log := os.environ.get("HANSE_TERMINATION_LOG"):
            with suppress(OSError):  # on a full disk, the others must still be told
                Path(log).write_text(json.dumps(words))

    try:
        if len(sys.argv) != 2 or "HANSE_TABLES" not in os.environ:
            raise Failure("the PSI app needs a config file and a task with tables", "start it with `hanse psi`")
        seat = read_seat(Path(sys.argv[1]), Path(os.environ["HANSE_TABLES"]), engines_folder())
    except Exception as error:
        conclude(as_failure(error))
    else:
        take_part(seat, ProgressReporter(os.environ.get("HANSE_PROGRESS_URL", "")), conclude)
    # After a failure, a thread may still be deep in a library that cannot be interrupted.
    os._exit(status)


if __name__ == "__main__":
    main()
