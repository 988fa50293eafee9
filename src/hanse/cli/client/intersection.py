"""Submits one intersection, and shows its progress and then its report or its cause of failure."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

import click

from hanse.cli.client.following import cancelling, fail_with_reason, narrating
from hanse.cli.client.http import Client
from hanse.cli.client.remote_job import RemoteJob, fresh_name
from hanse.cli.display.explanation import explain
from hanse.cli.display.terminal import is_terminal
from hanse.model.views import JobView, Phase


def submit(client: Client, request: Mapping[str, object], name: str | None) -> RemoteJob:
    """`request` is a PsiRequest's fields."""
    job = RemoteJob(client, fresh_name("psi-") if name is None else name)
    job.submit("/psi", {**request, "name": job.name})
    return job


def follow(job: RemoteJob, *, lasting: bool = True) -> None:
    """Unless the cluster is `lasting`, there is no point in cancelling the job."""
    interruption = cancelling(job) if lasting else nullcontext()
    with interruption, _progress_bar(job.name) as show, narrating(job, 0.2 if show else 1, show):
        phase = job.wait()
    if phase is not Phase.SUCCEEDED:
        fail_with_reason(job, phase)
    click.echo(explain(job.outage.ride(job.why)))


@contextmanager
def _progress_bar(name: str) -> Iterator[Callable[[JobView], None] | None]:
    if not is_terminal(sys.stderr):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(name, total=1)
        yield lambda view: bar.update(task, completed=view.progress, description=f"{name} {view.phase}")
