"""The SQL app's process: `python -m hanse.apps.sql CONFIG`, as an agent starts it."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from hanse.apps.psi.engines import engines_folder
from hanse.apps.psi.failures import Failure
from hanse.apps.psi.progress import ProgressReporter
from hanse.apps.psi.seat import Start
from hanse.apps.sql.engine.party import as_query_failure, read_seat, take_part


def main() -> None:
    status = 1

    def conclude(failure: Failure | None) -> None:
        nonlocal status
        if failure is None:
            status = 0
            print("this party's part of the query is done", flush=True)
            return
        print(f"error: {failure.message}", file=sys.stderr, flush=True)
        if log := os.environ.get("HANSE_TERMINATION_LOG"):
            words = {"message": failure.message, "next": failure.next, "follows": bool(failure.after)}
            with suppress(OSError):  # on a full disk, the other party must still be told
                Path(log).write_text(json.dumps(words))

    try:
        if len(sys.argv) != 2 or "HANSE_TABLES" not in os.environ:
            raise Failure("the SQL app needs a config file and a task with tables", "start it with `hanse sql`")
        seat = read_seat(Start(Path(sys.argv[1]), Path(os.environ["HANSE_TABLES"])), engines_folder())
    except Exception as error:
        conclude(as_query_failure(error))
    else:
        take_part(seat, ProgressReporter(os.environ.get("HANSE_PROGRESS_URL", "")), conclude)
    # After a failure, a thread may still be deep in a library that cannot be interrupted.
    os._exit(status)


if __name__ == "__main__":
    main()
