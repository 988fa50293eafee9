"""`hanse review`: what a job would do at this site, for the person who is to approve it."""

import shlex

import click

from hanse.cli.client.http import Client
from hanse.cli.display.output import output_option, print_for_programs
from hanse.cli.display.terminal import local_time, plain
from hanse.cli.names import chosen_job, job_argument
from hanse.cli.options import namespace_option, pass_client
from hanse.model.approvals import TaskTerms, Terms


@click.command()
@job_argument
@output_option
@namespace_option
@pass_client
def review(client: Client, name: str, output: str | None) -> None:
    """Show which app a job would run on which of this domain's tables, and who gets the result."""
    job = chosen_job(client, name)
    with job.hinting():
        terms = client.get(f"{job.path}/terms", Terms, job.query)
    if output:
        print_for_programs(output, terms)
        return
    click.echo(plain(f"{terms.name}, run {terms.run}, submitted by {terms.initiator}"))
    for task in terms.tasks:
        click.echo(plain(f"task {task.name}, with {', '.join(task.parties)}"))
        for label, text in _lines(task):
            click.echo(plain(f"  {label:<8}{text}"))
    if terms.signatures:
        click.echo(plain(f"signed by {', '.join(consent.domain for consent in terms.signatures)}"))
    if terms.approved_by:
        click.echo(plain(f"approved here by {terms.approved_by}, to begin before {local_time(terms.expires_at)}"))
    elif job.view().approvals.get(client.domain) == "Pending":
        click.echo(plain(f"to approve exactly this: {job.command('approve')} --digest {terms.digest}"))


def _lines(task: TaskTerms) -> list[tuple[str, str]]:
    lines = []
    for program in task.programs:
        role = f" as {program.role}" * bool(program.role)
        image = f" in {program.image}" * bool(program.image)
        lines += [("app", f"{program.app or 'its own command'}{role}, {program.content}")]
        lines += [("runs", f"{shlex.join(program.command)}{image}")]
    for table in task.tables:
        columns = f"columns {', '.join(table.columns) or 'unknown'}" if table.exists else "which does not exist yet"
        lines += [("reads", f"{table.name}, {columns}" + f"; compares {', '.join(table.keys)}" * bool(table.keys))]
    lines += [("result", f"{result.table} at {result.domain}") for result in task.results]
    return [*lines, ("reveals", task.disclosure), *[("config", task.config)] * bool(task.config)]
