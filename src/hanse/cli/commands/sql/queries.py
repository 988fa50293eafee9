"""Running a query, and printing its result."""

import csv
import io
import sys
import time

import click

from hanse.cli.client.http import Client
from hanse.cli.commands.sql.broker import Json, chosen_project, file_option, post, project_option, query_text
from hanse.cli.display.output import print_for_programs
from hanse.cli.display.terminal import is_terminal, plain, print_table, tell, warn
from hanse.cli.options import pass_client
from hanse.model.resources import parse_duration

_format = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "csv", "json", "yaml"]),
    default="table",
    show_default=True,
    help="How to print the result.",
)


@click.command()
@click.argument("text", metavar="[SQL]", required=False)
@file_option
@project_option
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
    seconds = max(round(parse_duration("--start-timeout", start_timeout)), 1) if start_timeout else 0
    asked = {"query": query_text(text, file), "project_id": chosen_project(client, project)}
    route = "query/submit" if detach else "query"
    answer = post(client, route, quiet=False, job_config={"start_timeout_seconds": seconds}, **asked)
    if detach:
        click.echo(answer["job_id"])
    else:
        _print_result(answer["result"], output)


@click.command()
@click.argument("job")
@_format
@pass_client
def fetch(client: Client, job: str, output: str) -> None:
    """Wait for a detached query, and print its result."""
    pause = 0.05
    while (result := post(client, "query/fetch", quiet=True, job_id=job)["result"]) is None:
        time.sleep(pause := min(pause * 1.5, 1))
    _print_result(result, output)


@click.command()
@click.argument("job")
@pass_client
def cancel(client: Client, job: str) -> None:
    """End a detached query, or drop its result."""
    post(client, "query/cancel", job_id=job)
    click.echo(f"query {job} cancelled")


@click.command()
@click.argument("text", metavar="[SQL]", required=False)
@file_option
@project_option
@pass_client
def explain(client: Client, text: str | None, file: io.BufferedReader | None, project: str | None) -> None:
    """Say what each party would learn from a query. Nothing runs."""
    answer = post(
        client, "query/explain", quiet=True, query=query_text(text, file), project_id=chosen_project(client, project)
    )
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
