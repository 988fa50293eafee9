"""`hanse sql`: joint queries, and the projects, tables and grants that they run under."""

import csv
import io
import json
import sys
import time
from collections.abc import Iterable
from typing import Any

import click
from msgspec import Struct

from hanse.cli.client.http import Client
from hanse.cli.display.output import output_option, print_for_programs, print_list
from hanse.cli.display.terminal import is_terminal, plain, print_table, tell, warn
from hanse.cli.groups import Group
from hanse.cli.options import pass_client, place_options
from hanse.model.errors import HanseError, Problem, invalid

Json = dict[str, Any]

_NOT_READY = 104
_FILE_BYTES = 2**20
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

_project = click.option(
    "-p", "--project", metavar="ID", help="The project.  [default: the only one that is not archived]"
)
_format = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "csv", "json", "yaml"]),
    default="table",
    show_default=True,
    help="How to print the result.",
)
_file = click.option(
    "-f", "--file", type=click.File("rb"), metavar="FILE", help="A file with the query, or - for standard input."
)


class _QueryByDefault(Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_query = args[0] not in self.commands and (args[0].startswith("-") or len(args[0].split()) > 1)
        return super().resolve_command(ctx, ["query", *args] if is_query else args)


@click.group(cls=_QueryByDefault, context_settings={"ignore_unknown_options": True})
@place_options
def sql() -> None:
    """Query several domains' tables together, under each owner's column grants.

    `hanse sql "SELECT …"` is short for `hanse sql query "SELECT …"`.
    """


def _post(client: Client, route: str, *, quiet: bool = False, **body: object) -> Json:
    answer = client.call("POST", f"/sql/{route}", Json, json=body, timeout=None if route == "query" else 120)
    status = answer["status"]
    if status["code"] not in (0, _NOT_READY):
        raise HanseError(Problem.INVALID, status["message"])
    for note in () if quiet else status["message"].splitlines():
        warn(note)
    return answer


def _chosen(client: Client, project: str | None) -> str:
    if project is not None:
        return project
    ids = [p["project_id"] for p in _post(client, "project/list", quiet=True)["projects"] if not p["archived"]]
    if not ids:
        raise invalid(f"{client.domain} is in no project; see `hanse sql create` and `hanse sql accept`")
    if len(ids) > 1:
        raise invalid(f"{client.domain} is in several projects ({', '.join(ids)}); name one with --project")
    return str(ids[0])


def _text(text: str | None, file: io.BufferedReader | None) -> str:
    if (text is None) == (file is None):
        raise click.UsageError("Give the query, or --file.")
    if file is None:
        return text or ""
    if len(content := file.read(_FILE_BYTES + 1)) > _FILE_BYTES:
        raise invalid(f"{file.name} is too large for a query")
    try:
        return content.decode(json.detect_encoding(content)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeError:
        raise invalid(f"{file.name} is not UTF-8; save it as UTF-8") from None


# Queries


@sql.command()
@click.argument("text", metavar="[SQL]", required=False)
@_file
@_project
@_format
@click.option(
    "--start-timeout", metavar="TIME", help="How long it may wait to start.  [default: 60s, or 1h if detached]"
)
@click.option("-d", "--detach", is_flag=True, help="Print its job's name, for `fetch`, and do not wait.")
@pass_client
def query(
    client: Client,
    text: str | None,
    file: io.BufferedReader | None,
    project: str | None,
    output: str,
    start_timeout: str | None,
    detach: bool,
) -> None:
    """Run a query, and print its result."""
    from hanse.model.resources import parse_duration

    seconds = max(round(parse_duration("--start-timeout", start_timeout)), 1) if start_timeout else 0
    asked = {"query": _text(text, file), "project_id": _chosen(client, project)}
    route = "query/submit" if detach else "query"
    answer = _post(client, route, quiet=False, job_config={"start_timeout_seconds": seconds}, **asked)
    if detach:
        click.echo(answer["job_id"])
    else:
        _print_result(answer["result"], output)


@sql.command()
@click.argument("job")
@_format
@pass_client
def fetch(client: Client, job: str, output: str) -> None:
    """Wait for a detached query, and print its result."""
    pause = 0.05
    while (result := _post(client, "query/fetch", quiet=True, job_id=job)["result"]) is None:
        time.sleep(pause := min(pause * 1.5, 1))
    _print_result(result, output)


@sql.command()
@click.argument("job")
@pass_client
def cancel(client: Client, job: str) -> None:
    """End a detached query, or drop its result."""
    _post(client, "query/cancel", job_id=job)
    click.echo(f"query {job} cancelled")


@sql.command()
@click.argument("text", metavar="[SQL]", required=False)
@_file
@_project
@pass_client
def explain(client: Client, text: str | None, file: io.BufferedReader | None, project: str | None) -> None:
    """Say what each party would learn from a query. Nothing runs."""
    answer = _post(client, "query/explain", quiet=True, query=_text(text, file), project_id=_chosen(client, project))
    click.echo("\n".join(map(plain, answer["status"]["message"].splitlines())))


def _values(tensor: Json) -> list[object]:
    values = [*map(int, tensor["int64_data"]), *tensor["double_data"], *tensor["bool_data"], *tensor["string_data"]]
    valid = tensor["data_validity"] or [True] * len(values)
    return [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)]


def _print_result(result: Json, output: str) -> None:
    for warning in result["warnings"]:
        warn(warning["reason"])
    names = [tensor["name"] for tensor in result["out_columns"]]
    rows = list(zip(*map(_values, result["out_columns"]), strict=True))
    if output in ("json", "yaml"):
        print_for_programs(output, {"columns": names, "rows": rows})
    elif output == "csv":
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([names, *([_cell(value, "") for value in row] for row in rows)])
        content = text.getvalue()
        sys.stdout.buffer.write(
            ("\n".join(map(plain, content.split("\n"))) if is_terminal(sys.stdout) else content).encode()
        )
    else:
        print_table(list(map(plain, names)), ([_cell(value, "NULL") for value in row] for row in rows))
        tell(f"{len(rows)} row{'s' * (len(rows) != 1)} in {result['cost_time_s']:.1f} s")


def _cell(value: object, null: str) -> object:
    return null if value is None else str(value).lower() if isinstance(value, bool) else value


# Projects


class _Project(Struct, frozen=True):
    name: str
    state: str
    creator: str
    members: list[str]
    threshold: int

    def row(self) -> list[object]:
        return [self.name, self.state, self.creator, ",".join(self.members), self.threshold]


@sql.command()
@click.argument("project")
@click.option("--invite", "invitees", multiple=True, metavar="DOMAIN", help="Also invite this domain. Repeatable.")
@click.option("--threshold", type=click.IntRange(1), metavar="N", help="Smaller groups are left out.  [default: 4]")
@pass_client
def create(client: Client, project: str, invitees: tuple[str, ...], threshold: int | None) -> None:
    """Create a project."""
    _post(client, "project/create", project_id=project, name=project, conf={"group_by_threshold": threshold})
    click.echo(f"project {project} created")
    _invite(client, project, invitees)


@sql.command()
@click.argument("invitees", metavar="DOMAIN...", nargs=-1, required=True)
@_project
@pass_client
def invite(client: Client, invitees: tuple[str, ...], project: str | None) -> None:
    """Invite domains to a project that this one created."""
    _invite(client, _chosen(client, project), invitees)


def _invite(client: Client, project: str, invitees: Iterable[str]) -> None:
    for invitee in invitees:
        _post(client, "member/invite", project_id=project, invitee=invitee)
        click.echo(f"{invitee} invited")


def _open_invitations(client: Client) -> list[Json]:
    return [
        i for i in _post(client, "invitation/list", status="UNDECIDED")["invitations"] if i["invitee"] == client.domain
    ]


@sql.command()
@click.argument("project")
@click.option("--from", "inviter", metavar="DOMAIN", help="If several have invited you to a project of that id.")
@click.option("--decline", is_flag=True, help="Decline it instead.")
@pass_client
def accept(client: Client, project: str, inviter: str | None, decline: bool) -> None:
    """Accept the invitation to a project."""
    found = [i for i in _open_invitations(client) if i["project"]["project_id"] == project]
    found = [i for i in found if inviter in (None, i["inviter"])]
    if not found:
        raise invalid(f"{client.domain} has no open invitation to {project!r}; `hanse sql projects` lists them")
    if len(found) > 1:
        raise invalid(f"{' and '.join(i['inviter'] for i in found)} each have a project {project}; choose with --from")
    _post(client, "invitation/process", invitation_id=found[0]["invitation_id"], respond=int(decline))
    terms = f"{found[0]['inviter']}, with a group threshold of {found[0]['project']['conf']['group_by_threshold']}"
    click.echo(f"{'declined' if decline else 'joined'} project {project} of {terms}")


@sql.command()
@output_option
@pass_client
def projects(client: Client, output: str | None) -> None:
    """List this domain's projects, and those to which it is invited."""
    found = [(p, "archived" if p["archived"] else "open") for p in _post(client, "project/list")["projects"]]
    found += [(invitation["project"], "invited") for invitation in _open_invitations(client)]
    listed = [
        _Project(p["project_id"], state, p["creator"], p["members"], int(p["conf"]["group_by_threshold"]))
        for p, state in found
    ]
    header = ["PROJECT", "STATE", "CREATOR", "MEMBERS", "THRESHOLD"]
    print_list(output, listed, header, _Project.row, f"{client.domain} is in no project")


@sql.command()
@click.argument("project")
@click.option("--delete", is_flag=True, help="Also delete it in this domain.")
@pass_client
def archive(client: Client, project: str, delete: bool) -> None:
    """End a project for all its members."""
    _post(client, "project/archive", project_id=project)
    if delete:
        _post(client, "project/delete", project_id=project)
    click.echo(f"project {project} {'deleted' if delete else 'archived'}")


# Tables, views and grants


@sql.command()
@click.argument("name")
@click.argument("columns", metavar="COLUMN:TYPE...", nargs=-1, required=True)
@click.option("--from", "source", metavar="TABLE", help="This domain's table with the rows.  [default: NAME]")
@_project
@pass_client
def table(client: Client, name: str, columns: tuple[str, ...], source: str | None, project: str | None) -> None:
    """Declare a table in a project. TYPE is int, double, string, bool or datetime."""
    declared = [dict(zip(("name", "dtype"), column.rsplit(":", 1), strict=False)) for column in columns]
    if untyped := [column["name"] for column in declared if "dtype" not in column]:
        raise click.UsageError(f"{untyped[0]!r} has no type; write it as COLUMN:TYPE.")
    project = _chosen(client, project)
    _post(client, "table/create", project_id=project, table_name=name, ref_table=source or name, columns=declared)
    click.echo(f"table {name} declared in {project}")


@sql.command()
@click.argument("name")
@click.argument("text", metavar="[SQL]", required=False)
@_file
@_project
@pass_client
def view(client: Client, name: str, text: str | None, file: io.BufferedReader | None, project: str | None) -> None:
    """Declare a view in a project."""
    _post(client, "view/create", view_name=name, query=_text(text, file), project_id=_chosen(client, project))
    click.echo(f"view {name} declared")


@sql.command()
@click.argument("name")
@_project
@pass_client
def drop(client: Client, name: str, project: str | None) -> None:
    """Take a table, with its grants, or a view out of a project. The rows stay."""
    project = _chosen(client, project)
    kind = "view" if _post(client, "view/list", quiet=True, project_id=project, names=[name])["views"] else "table"
    _post(client, f"{kind}/drop", quiet=False, project_id=project, **{f"{kind}_name": name})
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


@sql.command(epilog=f"LEVEL is one of {', '.join(_LEVELS)}, or SCQL's name for it.")
@click.argument("party", metavar="DOMAIN")
@click.argument("level")
@click.argument("columns", metavar="TABLE.COLUMN...", nargs=-1, required=True)
@_project
@pass_client
def grant(client: Client, party: str, level: str, columns: tuple[str, ...], project: str | None) -> None:
    """Say how much a member may learn of this domain's columns."""
    if (named := _LEVELS.get(level.lower(), level.upper())) not in _LEVELS.values():
        raise click.UsageError(f"{level!r} is not a level. The levels are: {', '.join(_LEVELS)}.")
    controls = _controls(party, columns, named)
    _post(client, "ccl/grant", project_id=_chosen(client, project), column_control_list=controls)
    click.echo(f"{party} has {named} on {', '.join(columns)}")


@sql.command()
@click.argument("party", metavar="DOMAIN")
@click.argument("columns", metavar="TABLE.COLUMN...", nargs=-1, required=True)
@_project
@pass_client
def revoke(client: Client, party: str, columns: tuple[str, ...], project: str | None) -> None:
    """Take back a member's grants on columns."""
    controls = _controls(party, columns, "UNKNOWN")
    _post(client, "ccl/revoke", project_id=_chosen(client, project), column_control_list=controls)
    click.echo(f"{party} has no grant on {', '.join(columns)}")


@sql.command()
@_project
@pass_client
def show(client: Client, project: str | None) -> None:
    """List a project's columns with their grants, and its views."""
    project = _chosen(client, project)
    granted: dict[tuple[str, str], list[str]] = {}
    for control in _post(client, "ccl/show", project_id=project)["column_control_list"]:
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
        for t in _post(client, "table/list", quiet=True, project_id=project)["tables"]
        for c in t["columns"]
    ]
    print_list(None, rows, ["TABLE", "OWNER", "COLUMN", "TYPE", "GRANTS"], list, f"project {project} has no table")
    if views := _post(client, "view/list", quiet=True, project_id=project)["views"]:
        click.echo()
        print_table(
            ["VIEW", "OWNER", "QUERY"], ([v["table_name"], v["table_owner"], v["select_string"]] for v in views)
        )
