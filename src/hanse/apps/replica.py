"""A built-in app's process: it reads what it was started with, takes part, and tells the agent how that ended."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TypeVar

from hanse.apps.engines.installation import engines_folder
from hanse.apps.failures import Failure
from hanse.apps.progress import Progress, ProgressReporter
from hanse.apps.session import Session, as_failure, take_part
from hanse.apps.start import Setup, Start

S = TypeVar("S", bound=Setup)


@dataclass(frozen=True)
class Success:
    log: str  # for the party alone
    note: str = ""  # which its site may share with the hub and the others


def run_replica(
    app: str, read_setup: Callable[[Start], S], steps: Callable[[S, Session, Progress], Success]
) -> NoReturn:
    status = 1

    def conclude(outcome: Success | Failure) -> None:
        nonlocal status
        if isinstance(outcome, Failure):
            print(f"error: {outcome.message}", file=sys.stderr, flush=True)
            _tell_agent(message=outcome.message, next=outcome.next, follows=bool(outcome.after))
            return
        status = 0
        print(outcome.log, flush=True)
        if outcome.note:
            _tell_agent(message=outcome.note)

    try:
        if len(sys.argv) != 2 or "HANSE_TABLES" not in os.environ:
            raise Failure(f"the {app} app needs a config file and a task with tables", f"start it with `hanse {app}`")
        setup = read_setup(Start(Path(sys.argv[1]), Path(os.environ["HANSE_TABLES"]), engines_folder()))
    except Exception as error:
        conclude(as_failure(error))
    else:
        progress = ProgressReporter(os.environ.get("HANSE_PROGRESS_URL", ""))
        take_part(setup, lambda session: steps(setup, session, progress), conclude)
    # After a failure, a thread may still be deep in a library that cannot be interrupted.
    os._exit(status)


def _tell_agent(**words: object) -> None:
    if log := os.environ.get("HANSE_TERMINATION_LOG"):
        with suppress(OSError):  # on a full disk, the others must still be told
            Path(log).write_text(json.dumps(words))
