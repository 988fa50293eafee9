"""The commands that steer a job: `hanse approve`, `suspend`, `cancel` and the like."""

import click

from hanse.cli.client.each import for_each
from hanse.cli.client.following import outcome, settle, settle_deadline
from hanse.cli.client.http import Client
from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.display.terminal import plain
from hanse.cli.names import chosen_job, names_of
from hanse.cli.options import namespace_option, pass_client
from hanse.model.errors import HanseError
from hanse.model.views import JobView


def _verb(verb: str, done: str, summary: str, *, takes_note: bool = False) -> click.Command:
    @click.command(verb, help=summary)
    @click.argument("names", metavar="JOB...", nargs=-1, required=True, shell_complete=names_of("jobs"))
    @namespace_option
    @pass_client
    def command(client: Client, names: tuple[str, ...], note: str = "", digest: str | None = None) -> None:
        if digest == "":  # an unset shell variable must not approve whatever is there
            raise click.UsageError("--digest is empty.")
        acted: list[tuple[RemoteJob, JobView]] = []

        def act(name: str) -> None:
            job = chosen_job(client, name)
            with job.hinting():
                acted.append((job, job.act(verb, note, digest or "")))

        try:
            for_each(names, act)
        except (click.exceptions.Exit, HanseError):  # what was done before the fault must still be told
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
approve.params.insert(
    1, click.Option(["--digest"], metavar="HASH", help="From `hanse review`: approve only if it is still that job.")
)
reject = _verb("reject", "rejected", "Refuse a job that awaits this domain's approval.", takes_note=True)
suspend = _verb("suspend", "suspended", "Stop a job's replicas and hold it until it is resumed.", takes_note=True)
resume = _verb("resume", "resumed", "Queue a suspended job again.")
stop = _verb("stop", "stopped", "End a job as Failed, so that it can be restarted.", takes_note=True)
cancel = _verb("cancel", "cancelled", "End a job for good.", takes_note=True)
restart = _verb("restart", "restarted", "Run a failed job again. Tasks that succeeded are not repeated.")
