"""Following a job from a terminal: it says why it waits and how it ended, and Ctrl-C ends it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import click

from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.display.explanation import explain
from hanse.cli.display.terminal import tell
from hanse.cli.exit_status import ExitStatus
from hanse.model.errors import HanseError, Problem
from hanse.model.views import FINAL, JobView, Phase

# A replica may take its grace period to end (10 s unless the job says otherwise), and its node may be away.
_SETTLE_SECONDS = 45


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


def settle_deadline() -> float:
    return time.monotonic() + _SETTLE_SECONDS


def settle(job: RemoteJob, view: JobView, deadline: float) -> JobView:
    """The job once its replicas have ended, or as it is when that takes too long."""
    pause = 0.02
    with suppress(HanseError):  # the order is durable already, so nothing here is a failure
        while view.stopping and view.phase not in FINAL and time.monotonic() < deadline:
            view = job.poll(pause)
            pause = min(pause * 1.5, 0.5)
    return view


def outcome(job: RemoteJob, done: str, view: JobView) -> str:
    if view.stopping and view.phase not in FINAL:
        return f"{job.name} is being {done}, and its replicas are still ending; `{job.command('why')}` tells more"
    if view.phase is Phase.AWAITING_APPROVAL and view.reason:
        return f"{job.name} {done}; {view.reason.message}"
    if done == "approved" and view.phase in FINAL:  # approving twice is no error, even after the end
        return f"{job.name} is approved, but has already ended as {view.phase}"
    return f"{job.name} {done}" + ("" if view.phase.lower() == done else f"; it is {view.phase}")


def fail_with_reason(job: RemoteJob, phase: Phase | None) -> NoReturn:
    try:
        click.echo(job.addressed(explain(job.why(timeout=5), err=True)), err=True)
    except HanseError as error:
        tell(f"{job.name}: {phase or error.message}")
    raise click.exceptions.Exit(ExitStatus.TIMED_OUT if phase is None else ExitStatus.FAILED)
