"""Arguments that name a job or something else at the site, and the names that a shell is offered for them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

from hanse.cli.client.http import Client
from hanse.cli.client.remote_job import RemoteJob
from hanse.cli.kinds import KINDS, in_namespace, kind_named, plural
from hanse.cli.options import chosen_client, chosen_namespace
from hanse.model.errors import HanseError
from hanse.model.names import DEFAULT, qualified

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def chosen_job(client: Client, name: str) -> RemoteJob:
    """For a command with `namespace_option`."""
    return RemoteJob(client, in_namespace("job", name, chosen_namespace()))


def complete_kind(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return [word for word in map(plural, KINDS) if word.startswith(begun)]


def complete_name(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    """Of the KIND that has been typed."""
    with suppress(click.UsageError):
        return names_of(plural(kind_named(context.params.get("word") or "")))(context, parameter, begun)
    return []


def names_of(collection: str) -> Completer:
    """A server that does not answer offers nothing."""

    def complete(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
        # Jobs come in pages, so the server must search. What is begun may be a namespace, which it does not search.
        queries = [{"search": begun.rpartition("/")[2]}, {}] if collection == "jobs" and begun else [{}]
        with suppress(HanseError, click.UsageError, KeyError), context.scope(cleanup=False):
            client = chosen_client()
            answers = (client.call("GET", f"/{collection}", dict[str, Any], query, timeout=2) for query in queries)
            views: Sequence[Mapping[str, str]] = [view for answer in answers for view in answer[collection]]
            names = (qualified(view.get("namespace", DEFAULT), view["name"]) for view in views)
            return [name for name in dict.fromkeys(names) if name.startswith(begun)]
        return []

    return complete


job_argument = click.argument("name", metavar="JOB", shell_complete=names_of("jobs"))
