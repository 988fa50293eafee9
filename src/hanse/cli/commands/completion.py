"""`hanse completion`, and the names that a shell is offered."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

from hanse.cli.options import COMPLETING, chosen_client
from hanse.model.errors import HanseError


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands, options and names in a shell.

    \b
    bash:  eval "$(hanse completion bash)"
    zsh:   eval "$(hanse completion zsh)"
    fish:  hanse completion fish | source
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(click.get_current_context().find_root().command, {}, "hanse", COMPLETING).source())


def complete_kind(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    from hanse.cli.commands.kinds import plural
    from hanse.cli.display.columns import COLUMNS

    return [word for word in map(plural, COLUMNS) if word.startswith(begun)]


def complete_name(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    """Of the command's KIND if it takes one, else of jobs. A server that does not answer offers nothing."""
    from hanse.cli.commands.kinds import kind_named, plural
    from hanse.model.names import DEFAULT, qualified

    with suppress(HanseError, click.UsageError, KeyError), context.scope(cleanup=False):
        kinds = plural(kind_named(context.params.get("word") or context.params.get("kind") or "job"))
        # Jobs come in pages, so the server must search. What is begun may be a namespace, which it does not search.
        queries = [{"search": begun.rpartition("/")[2]}, {}] if kinds == "jobs" and begun else [{}]
        answers = (chosen_client().call("GET", f"/{kinds}", dict[str, Any], query, timeout=2) for query in queries)
        views: Sequence[Mapping[str, str]] = [view for answer in answers for view in answer[kinds]]
        names = (qualified(view.get("namespace", DEFAULT), view["name"]) for view in views)
        return [name for name in dict.fromkeys(names) if name.startswith(begun)]
    return []
