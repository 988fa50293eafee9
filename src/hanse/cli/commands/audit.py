"""`hanse audit`: what was done at a site."""

from pathlib import Path

import click

from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import local_time, tell
from hanse.cli.groups import Group
from hanse.cli.options import chosen_client, place_options
from hanse.model.audit import AuditPage, Entry, Verification
from hanse.model.errors import invalid

_PAGE = 1000


@click.group(cls=Group, invoke_without_command=True)
@click.option(
    "-n",
    "--last",
    type=click.IntRange(0),
    default=50,
    metavar="N",
    help="How many of the newest entries; 0 for all.  [default: 50]",
)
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
    client = chosen_client()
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
    header = ["#", "TIME", "WHO", "ACTION", "SUBJECT", "DETAIL"]
    print_list(output, entries, header, _row, "the audit log has no such entry")


def _row(entry: Entry) -> list[object]:
    detail = f"REFUSED: {entry.detail}" if entry.refused else entry.detail.partition(", spec ")[0]
    return [entry.number, local_time(entry.at), entry.who, entry.action, entry.subject, detail]


@audit.command()
@click.option("--head", default="", metavar="HASH", help="One that an earlier check printed. It must still be there.")
@click.option(
    "--file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Check a copy of audit.jsonl, and the audit/ beside it. Needs no site.",
)
@place_options
def verify(head: str, file: Path | None) -> None:
    """Check that no entry was changed, removed or put in. Keep the head that it prints somewhere else."""
    head = head.strip().lower()
    if file:
        from hanse.site.audit.log import verify_copy

        found = verify_copy(file, head)
    else:
        client = chosen_client()
        found = client.call("GET", "/audit/verify", Verification, {"head": head}, timeout=None)
    if found.fault:
        raise invalid(f"the audit log is not sound: {found.fault}")
    click.echo(f"{found.entries} {'entry is' if found.entries == 1 else 'entries are'} sound; head {found.head}")
    if found.first > 1:
        tell(f"the entries before {found.first} were removed under the policy's audit_days")
