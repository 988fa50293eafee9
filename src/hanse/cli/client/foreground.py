"""What makes a job feel like a program in the terminal: it says why it waits, and Ctrl-C ends it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.commands.verbs import outcome, settle, settle_deadline
from hanse.cli.display.terminal import tell
from hanse.model.errors import HanseError, Problem
from hanse.model.views import FINAL, JobView, Phase


@contextmanager
def cancelling(job: RemoteJob) -> Iterator[None]:
    """Ctrl-C and a closed pipe end the job, as they would a local program. A second Ctrl-C does not wait for that."""
    try:
        yield
    except BrokenPipeError:
        with suppress(HanseError):
            job.act("cancel", "its output was closed")
        raise
    except KeyboardInterrupt:
        try:
            view = job.act("cancel", "interrupted with Ctrl-C")
            tell(f"\ncancelling {job.name}")
            tell(outcome(job, "cancelled", settle(job, view, settle_deadline())))
        except HanseError as error:
            if error.problem is Problem.UNAVAILABLE:
                tell(f"\n{job.name} was not cancelled: {error.message}")
        raise


@contextmanager
def narrating(job: RemoteJob, period: float = 1, on_view: Callable[[JobView], None] | None = None) -> Iterator[None]:
    """Meanwhile tells each new reason for which the job waits. A wait shorter than a second is not worth a line."""
    over = threading.Event()
    speaking = threading.Lock()

    def narrate() -> None:
        told, waited = "", 0.0
        while not over.wait(period):
            with suppress(HanseError, OSError):  # the main thread meets the same fault, and reports it
                view = job.view()
                waiting = view.phase not in (*FINAL, Phase.RUNNING)
                waited = waited + period if waiting else 0
                with speaking:
                    if over.is_set():
                        return
                    if on_view:
                        on_view(view)
                    if waited >= 1 and view.reason and view.reason.message != told:
                        told = view.reason.message
                        advice = f" ({job.addressed(view.reason.next)})" if view.reason.next else ""
                        tell(f"{job.name} is {view.phase}: {told}{advice}")

    threading.Thread(target=narrate, daemon=True).start()
    try:
        yield
    finally:
        with speaking:
            over.set()
