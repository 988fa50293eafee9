"""`hanse audit` and `hanse review`: what was done at a site, and what a job would do there."""

import shlex
from pathlib import Path

import click

from hanse.cli.client.http import Client, Endpoints
from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.commands.access import local_time, printed_for_programs
from hanse.cli.display.output import output_option
from hanse.cli.display.terminal import plain, print_table, tell
from hanse.cli.options import chosen_domain, chosen_home, pass_client, place_options
from hanse.model.audit import AuditPage, Entry, Verification
from hanse.model.consents import TaskTerms, Terms
from hanse.model.errors import invalid

_PAGE = 1000


@click.group(invoke_without_command=True)
@click.option("-n", "--last", type=click.IntRange(0), default=50, metavar="N", help="0 for all.  [default: 50]")
@click.option("--who", metavar="NAME", help="Only this person's.")
@click.option("--action", metavar="ACTION", help="Such as table.read, or table for all of its kind.")
@click.option("--subject", metavar="NAME", help="Only about this job, table or other thing.")
@click.option("--refused", is_flag=True, help="Only what was refused.")
@output_option
@place_options
def audit(last: int, output: str | None, refused: bool, **filters: str | None) -> None:
    """Show who approved, ran and read what at this site, oldest first."""
    if click.get_current_context().invoked_subcommand:
        return
    client = Endpoints.read(chosen_home()).site(chosen_domain())
    entries: list[Entry] = []
    before = None
    while True:
        limit = min(last - len(entries), _PAGE) if last else _PAGE
        query = {**filters, "refused": str(refused).lower(), "limit": limit, "before": before}
        page = client.get("/audit", AuditPage, query)
        entries += page.entries
        if (before := page.next) is None or len(entries) == last:
            break
    entries.reverse()
    if printed_for_programs(output, entries):
        return
    if not entries:
        tell("the audit log has no such entry")
        return
    print_table(["#", "TIME", "WHO", "ACTION", "SUBJECT", "DETAIL"], map(_row, entries))


def _row(entry: Entry) -> list[object]:
    detail = f"REFUSED: {entry.detail}" if entry.refused else entry.detail.partition(", spec ")[0]
    return [entry.number, local_time(entry.at), entry.who, entry.action, entry.subject, detail]


@audit.command()
@click.option("--head", default="", metavar="HASH", help="One that an earlier check printed. It must still be there.")
@click.option("--file", type=click.Path(dir_okay=False, path_type=Path), help="Check a copy. Needs no site.")
@place_options
def verify(head: str, file: Path | None) -> None:
    """Check that no entry was changed, removed or put in. Keep the head that it prints somewhere else."""
    head = head.strip().lower()
    if file:
        from hanse.site.audit import verify_copy

        found = verify_copy(file, head)
    else:
        client = Endpoints.read(chosen_home()).site(chosen_domain())
        found = client.call("GET", "/audit/verify", Verification, {"head": head}, timeout=None)
    if found.fault:
        raise invalid(f"the audit log is not sound: {found.fault}")
    click.echo(f"{found.entries} {'entry is' if found.entries == 1 else 'entries are'} sound; head {found.head}")


@click.command()
@click.argument("name")
@output_option
@pass_client
def review(client: Client, name: str, output: str | None) -> None:
    """Show which app a job would run on which of this domain's tables, and who gets the result."""
    job = RemoteJob(client, name)
    with job.hinting():
        terms = client.get(f"{job.path}/terms", Terms, job.query)
    if printed_for_programs(output, terms):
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
