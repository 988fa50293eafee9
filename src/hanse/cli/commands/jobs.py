"""`hanse why`, `wait` and `logs`."""

import math
from contextlib import suppress

import click

from hanse.cli.client.following import fail_with_reason
from hanse.cli.client.http import Client
from hanse.cli.client.log_stream import print_logs
from hanse.cli.display.explanation import explain, timeline
from hanse.cli.display.output import output_option, print_for_programs
from hanse.cli.display.terminal import tell
from hanse.cli.names import chosen_job, job_argument
from hanse.cli.options import namespace_option, pass_client
from hanse.model.errors import HanseError
from hanse.model.resources import describe_duration, parse_duration
from hanse.model.views import Phase


@click.command()
@job_argument
@output_option
@namespace_option
@pass_client
def why(client: Client, name: str, output: str | None) -> None:
    """Explain why a job waits or how it ended, with its timeline. Also answers for a deleted job."""
    job = chosen_job(client, name)
    with job.hinting():
        answer = job.why()
    if output:
        print_for_programs(output, answer)
    else:
        click.echo(job.addressed(explain(answer)))
        if answer.timeline:
            click.echo(f"\n{timeline(answer)}")


@click.command()
@job_argument
@click.option("--timeout", metavar="TIME", help="Give up after this long, such as 90 or 10m.  [default: never]")
@namespace_option
@pass_client
def wait(client: Client, name: str, timeout: str | None) -> None:
    """Wait until a job has ended.

    The exit status is 0 if it succeeded, 1 if it ended otherwise, and 124 on timeout.
    """
    seconds = math.inf if timeout is None else parse_duration("--timeout", timeout)
    job = chosen_job(client, name)
    with job.hinting():
        phase = job.wait(seconds)
    if phase is Phase.SUCCEEDED:
        click.echo(f"{name} succeeded")
        return
    if phase is None:
        tell(f"timed out after {describe_duration(seconds)}")
    fail_with_reason(job, phase)


@click.command()
@job_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the job has ended.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines of each replica.")
@click.option("--task", metavar="NAME", help="Only this task.")
@click.option("--role", metavar="NAME", help="Only this role.")
@click.option("--replica", type=click.IntRange(0), metavar="INDEX", help="Only this replica.")
@namespace_option
@pass_client
def logs(client: Client, name: str, follow: bool, **choice: str | int | None) -> None:
    """Print the output of a job's replicas in this domain."""
    job = chosen_job(client, name)
    with job.hinting():
        printed = print_logs(job, choice, follow=follow)
    if not printed and not follow:
        with suppress(HanseError):
            view = job.view()
            if view.started_at is None and view.reason:
                tell(f"{name} has not started: {view.reason.message}")
