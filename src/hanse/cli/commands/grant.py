"""`hanse grant`: standing consent to a partner's jobs on a table."""

from datetime import UTC, datetime, timedelta
from typing import Any

import click

from hanse.api.paths import segment
from hanse.cli.client.http import Client
from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import local_time, plain, warn
from hanse.cli.groups import Group
from hanse.cli.names import names_of
from hanse.cli.options import pass_client, place_options
from hanse.model.errors import HanseError, Problem
from hanse.model.grants import Grant, GrantView
from hanse.model.resources import parse_duration


@click.group(cls=Group)
@place_options
def grant() -> None:
    """Let a partner's jobs use a table without asking a person."""


@grant.command()
@click.argument("table", shell_complete=names_of("tables"))
@click.option("--to", required=True, metavar="DOMAIN", help="The partner.")
@click.option("--name", metavar="NAME", default="", help="The grant's name.  [default: a new one]")
@click.option("--expires", metavar="TIME", help="How long it is good for, such as 30d.  [default: for ever]")
@click.option("--uses", type=int, metavar="N", help="How many runs it is good for.  [default: any number]")
@click.option(
    "--component", "components", multiple=True, metavar="NAME", help="Only this app or component. Repeatable."
)
@click.option("--initiator", default="", metavar="DOMAIN", help="Only jobs that this domain submits.")
@click.option("--replace", is_flag=True, help="Change the grant of this name. It keeps its count of uses.")
@pass_client
def add(client: Client, expires: str | None, replace: bool, **given: Any) -> None:
    """Grant a table to a partner."""
    until = None if expires is None else datetime.now(UTC) + timedelta(seconds=parse_duration("--expires", expires))
    new = Grant(**given, expires_at=until)
    view = client.call("POST", "/grants", GrantView, {"replace": str(replace).lower()}, json=new)
    click.echo(f"grant {view.grant.name} gives {view.grant.to} the use of {view.grant.table}")
    try:
        client.call("GET", f"/domains/{segment(new.to)}", object, timeout=3)
    except HanseError as error:  # a grant needs no hub, and may be made before the partner joins
        if error.problem is Problem.NOT_FOUND:
            warn(f'there is no domain "{new.to}" yet; the grant holds for whoever joins under that name')


@grant.command("list")
@click.option("--from", "author", metavar="DOMAIN", help="What this partner grants to you.")
@output_option
@pass_client
def list_grants(client: Client, author: str | None, output: str | None) -> None:
    """List this domain's grants."""
    views = client.get("/grants", dict[str, list[GrantView]], {"author": author})["grants"]
    none = f"{author} grants {client.domain} nothing" if author else f"{client.domain} has made no grant"
    print_list(output, views, ["NAME", "TABLE", "TO", "STATE", "USED", "EXPIRES", "COMPONENTS"], _row, none)


def _row(view: GrantView) -> list[str]:
    it = view.grant
    used = str(view.used) if it.uses is None else f"{view.used}/{it.uses}"
    return [it.name, it.table, it.to, view.state, used, local_time(it.expires_at), ",".join(it.components)]


@grant.command()
@click.argument("name")
@pass_client
def delete(client: Client, name: str) -> None:
    """Delete a grant. A run that it approved and that has not started will not start."""
    client.delete(f"/grants/{segment(name)}")
    click.echo(f"grant {plain(name)} deleted")
