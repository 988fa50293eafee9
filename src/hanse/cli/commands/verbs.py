"""The commands that steer a job, and `hanse drain`."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import click

from hanse.cli.client.http import Client, locate_node
from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.commands.completion import complete_name
from hanse.cli.display.terminal import complain, plain
from hanse.cli.options import pass_client
from hanse.model.errors import HanseError, Problem
from hanse.model.views import FINAL, JobView, NodeView, Phase

# A replica may take its grace period to end (10 s unless the job says otherwise), and its node may be away.
_SETTLE_SECONDS = 45


def for_each(names: Sequence[str], do: Callable[[str], None]) -> None:
    """A name that is refused does not keep the others from their turn."""
    failed = False
    for name in names:
        try:
            do(name)
        except HanseError as error:
            if error.problem in (Problem.UNAVAILABLE, Problem.UNAUTHENTICATED):
                raise
            complain(error.message)
            failed = True
    if failed:
        raise click.exceptions.Exit(1)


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
    return f"{job.name} {done}" + ("" if view.phase.lower() == done else f"; it is {view.phase}")


def _verb(verb: str, done: str, summary: str, *, takes_note: bool = False) -> click.Command:
    @click.command(verb, help=summary)
    @click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_name)
    @pass_client
    def command(client: Client, names: tuple[str, ...], note: str = "", digest: str | None = None) -> None:
        if digest == "":  # an unset shell variable must not approve whatever is there
            raise click.UsageError("--digest is empty.")
        acted: list[tuple[RemoteJob, JobView]] = []

        def act(name: str) -> None:
            job = RemoteJob(client, name)
            with job.hinting():
                acted.append((job, job.act(verb, note, digest or "")))

        try:
            for_each(names, act)
        except click.exceptions.Exit:
            report(acted)
            raise
        report(acted)

    def report(acted: list[tuple[RemoteJob, JobView]]) -> None:
        deadline = settle_deadline()
        for job, view in acted:
            click.echo(plain(outcome(job, done, settle(job, view, deadline))))

    if takes_note:
        command.params.insert(1, click.Option(["--note"], default="", help="Your reason, which every party can read."))
    return command


approve = _verb("approve", "approved", "Let a job run in this domain. It starts once every party has approved.")
approve.params.insert(1, click.Option(["--digest"], help="From `hanse review`: approve only if it is still that job."))
reject = _verb("reject", "rejected", "Refuse a job that awaits this domain's approval.", takes_note=True)
suspend = _verb("suspend", "suspended", "Stop a job's replicas and hold it until it is resumed.", takes_note=True)
resume = _verb("resume", "resumed", "Queue a suspended job again.")
stop = _verb("stop", "stopped", "End a job as Failed, so that it can be restarted.", takes_note=True)
cancel = _verb("cancel", "cancelled", "End a job for good.", takes_note=True)
restart = _verb("restart", "restarted", "Run a failed job again. Tasks that succeeded are not repeated.")


@click.command()
@click.argument("node")
@click.option("--let-finish", is_flag=True, help="Place nothing new there, but let what runs finish.")
@click.option("--undo", is_flag=True, help="Open the node again.")
@pass_client
def drain(client: Client, node: str, let_finish: bool, undo: bool) -> None:
    """Move the work off a node. Its jobs queue again without spending a retry."""
    if let_finish and undo:
        raise click.UsageError("--let-finish and --undo exclude each other.")
    client, path = locate_node(client, node)
    if undo:
        view = client.call("POST", f"{path}/undrain", NodeView)
    else:
        view = client.call("POST", f"{path}/drain", NodeView, json={"evict": not let_finish})
    click.echo(f"node {view.domain}/{view.name} {'is drained' if view.drained else 'takes work again'}")
