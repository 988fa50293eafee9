"""A project's tables and views, and the grants on their columns."""

import io
from collections.abc import Iterable

import click

from hanse.cli.client.http import Client
from hanse.cli.commands.sql.broker import Json, chosen_project, file_option, post, project_option, query_text
from hanse.cli.display.output import print_list
from hanse.cli.display.terminal import print_table
from hanse.cli.options import pass_client

_LEVELS = {
    "plaintext": "PLAINTEXT",
    "encrypted-only": "ENCRYPTED_ONLY",
    "after-join": "PLAINTEXT_AFTER_JOIN",
    "after-group-by": "PLAINTEXT_AFTER_GROUP_BY",
    "after-compare": "PLAINTEXT_AFTER_COMPARE",
    "after-aggregate": "PLAINTEXT_AFTER_AGGREGATE",
    "as-join-payload": "PLAINTEXT_AS_JOIN_PAYLOAD",
    "reveal-rank": "REVEAL_RANK",
}


@click.command()
@click.argument("name")
@click.argument("columns", metavar="COLUMN:TYPE...", nargs=-1, required=True)
@click.option("--from", "source", metavar="TABLE", help="This domain's table with the rows.  [default: NAME]")
@project_option
@pass_client
def table(client: Client, name: str, columns: tuple[str, ...], source: str | None, project: str | None) -> None:
    """Declare a table in a project. TYPE is int, double, string, bool or datetime."""
    declared = [dict(zip(("name", "dtype"), column.rsplit(":", 1), strict=False)) for column in columns]
    if untyped := [column["name"] for column in declared if "dtype" not in column]:
        raise click.UsageError(f"{untyped[0]!r} has no type; write it as COLUMN:TYPE.")
    project = chosen_project(client, project)
    post(client, "table/create", project_id=project, table_name=name, ref_table=source or name, columns=declared)
    click.echo(f"table {name} declared in {project}")


@click.command()
@click.argument("name")
@click.argument("text", metavar="[SQL]", required=False)
@file_option
@project_option
@pass_client
def view(client: Client, name: str, text: str | None, file: io.BufferedReader | None, project: str | None) -> None:
    """Declare a view in a project."""
    post(
        client, "view/create", view_name=name, query=query_text(text, file), project_id=chosen_project(client, project)
    )
    click.echo(f"view {name} declared")


@click.command()
@click.argument("name")
@project_option
@pass_client
def drop(client: Client, name: str, project: str | None) -> None:
    """Take a table, with its grants, or a view out of a project. The rows stay."""
    project = chosen_project(client, project)
    kind = "view" if post(client, "view/list", quiet=True, project_id=project, names=[name])["views"] else "table"
    post(client, f"{kind}/drop", quiet=False, project_id=project, **{f"{kind}_name": name})
    click.echo(f"{kind} {name} dropped")


def _controls(party: str, columns: Iterable[str], level: str) -> list[Json]:
    controls = []
    for column in columns:
        table_name, dot, name = column.partition(".")
        if not dot:
            raise click.UsageError(f"{column!r} is not TABLE.COLUMN.")
        controls.append(
            {"col": {"table_name": table_name, "column_name": name}, "party_code": party, "constraint": level}
        )
    return controls


@click.command(epilog=f"LEVEL is one of {', '.join(_LEVELS)}, or SCQL's name for it.")
@click.argument("party", metavar="DOMAIN")
@click.argument("level")
@click.argument("columns", metavar="TABLE.COLUMN...", nargs=-1, required=True)
@project_option
@pass_client
def grant(client: Client, party: str, level: str, columns: tuple[str, ...], project: str | None) -> None:
    """Say how much a member may learn of this domain's columns."""
    if (named := _LEVELS.get(level.lower(), level.upper())) not in _LEVELS.values():
        raise click.UsageError(f"{level!r} is not a level. The levels are: {', '.join(_LEVELS)}.")
    controls = _controls(party, columns, named)
    post(client, "ccl/grant", project_id=chosen_project(client, project), column_control_list=controls)
    click.echo(f"{party} has {named} on {', '.join(columns)}")


@click.command()
@click.argument("party", metavar="DOMAIN")
@click.argument("columns", metavar="TABLE.COLUMN...", nargs=-1, required=True)
@project_option
@pass_client
def revoke(client: Client, party: str, columns: tuple[str, ...], project: str | None) -> None:
    """Take back a member's grants on columns."""
    controls = _controls(party, columns, "UNKNOWN")
    post(client, "ccl/revoke", project_id=chosen_project(client, project), column_control_list=controls)
    click.echo(f"{party} has no grant on {', '.join(columns)}")


@click.command()
@project_option
@pass_client
def show(client: Client, project: str | None) -> None:
    """List a project's columns with their grants, and its views."""
    project = chosen_project(client, project)
    granted: dict[tuple[str, str], list[str]] = {}
    for control in post(client, "ccl/show", project_id=project)["column_control_list"]:
        place = control["col"]["table_name"], control["col"]["column_name"]
        granted.setdefault(place, []).append(f"{control['party_code']} {control['constraint']}")
    rows = [
        [
            t["table_name"],
            t["table_owner"],
            c["name"],
            c["dtype"],
            ", ".join(granted.get((t["table_name"], c["name"]), ())),
        ]
        for t in post(client, "table/list", quiet=True, project_id=project)["tables"]
        for c in t["columns"]
    ]
    print_list(None, rows, ["TABLE", "OWNER", "COLUMN", "TYPE", "GRANTS"], list, f"project {project} has no table")
    if views := post(client, "view/list", quiet=True, project_id=project)["views"]:
        click.echo()
        print_table(
            ["VIEW", "OWNER", "QUERY"], ([v["table_name"], v["table_owner"], v["select_string"]] for v in views)
        )
