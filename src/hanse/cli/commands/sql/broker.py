"""Calling the site's SQL broker, and the options that say which project and which query."""

import io
import json
from typing import Any

import click

from hanse.cli.client.http import Client
from hanse.cli.display.terminal import warn
from hanse.model.errors import HanseError, Problem, invalid

Json = dict[str, Any]

_NOT_READY = 104
_FILE_BYTES = 2**20

project_option = click.option(
    "-p", "--project", metavar="ID", help="The project.  [default: the only one that is not archived]"
)
file_option = click.option(
    "-f", "--file", type=click.File("rb"), metavar="FILE", help="A file with the query, or - for standard input."
)


def post(client: Client, route: str, *, quiet: bool = False, **body: object) -> Json:
    answer = client.call("POST", f"/sql/{route}", Json, json=body, timeout=None if route == "query" else 120)
    status = answer["status"]
    if status["code"] not in (0, _NOT_READY):
        raise HanseError(Problem.INVALID, status["message"])
    for note in () if quiet else status["message"].splitlines():
        warn(note)
    return answer


def chosen_project(client: Client, project: str | None) -> str:
    if project is not None:
        return project
    ids = [p["project_id"] for p in post(client, "project/list", quiet=True)["projects"] if not p["archived"]]
    if not ids:
        raise invalid(f"{client.domain} is in no project; see `hanse sql create` and `hanse sql accept`")
    if len(ids) > 1:
        raise invalid(f"{client.domain} is in several projects ({', '.join(ids)}); name one with --project")
    return str(ids[0])


def query_text(text: str | None, file: io.BufferedReader | None) -> str:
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
