"""`hanse context`."""

import os
from collections.abc import Mapping
from pathlib import Path

import click

from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import warn
from hanse.cli.groups import Group
from hanse.cli.options import domain_option, given_domain
from hanse.home.client_file import CLIENT_FILE, ClientFile
from hanse.home.contexts import Context, Contexts, config_dir
from hanse.home.layout import home_dir
from hanse.model.errors import HanseError, Problem
from hanse.model.names import check_name


@click.group(cls=Group)
def context() -> None:
    """Name the hubs and sites that you reach, and switch between them."""


@context.command()
@click.argument("name")
@click.argument("place", metavar="HOME|CLIENT.JSON", type=click.Path(exists=True, path_type=Path))
@domain_option
def add(name: str, place: Path) -> None:
    """Name a home folder, or a client.json that a site's admin gave you, which is copied."""
    contexts, domain = Contexts.read(), given_domain()
    if check_name("the context's name", name, 63) in contexts.contexts:
        raise HanseError(Problem.EXISTS, f'context "{name}" already exists; delete it first')
    if place.is_dir():
        home = home_dir(place)
        ClientFile.read(home).acting(domain)
    else:
        home, file = _own_folder(name), ClientFile.read_file(place)
        file.acting(domain)
        file.self_contained(place.parent).write(home / CLIENT_FILE)
    contexts.contexts[name] = Context(str(home), domain)
    contexts.write()
    click.echo(f"context {name} added; `hanse context use {name}` makes it the default")


@context.command()
@click.argument("name", required=False)
def use(name: str | None) -> None:
    """Make a context the default. Without NAME, go back to ~/.hanse."""
    contexts = Contexts.read()
    home = contexts.named(name).home if name is not None else "~/.hanse"
    contexts.current = name
    contexts.write()
    click.echo(f"commands now use {home}")
    for variable in ("HANSE_HOME", "HANSE_CONTEXT"):
        if os.environ.get(variable):
            warn(f"${variable} is set in this shell, and goes first")


@context.command("list")
@output_option
def list_(output: str | None) -> None:
    """List the contexts."""
    contexts = Contexts.read()
    listed = [
        {"name": name, "current": name == contexts.current, "domain": each.domain, "home": each.home}
        for name, each in contexts.contexts.items()
    ]
    print_list(output, listed, ["NAME", "CURRENT", "DOMAIN", "HOME"], _row, "no contexts")


def _row(listed: Mapping[str, object]) -> list[object]:
    return [listed["name"], "yes" if listed["current"] else "", listed["domain"] or "", listed["home"]]


@context.command()
@click.argument("name")
def delete(name: str) -> None:
    """Forget a context, and the copy of its client.json. A home folder stays."""
    contexts = Contexts.read()
    contexts.named(name)
    del contexts.contexts[name]
    contexts.current = None if contexts.current == name else contexts.current
    contexts.write()
    (_own_folder(name) / CLIENT_FILE).unlink(missing_ok=True)
    click.echo(f"context {name} deleted")


def _own_folder(name: str) -> Path:
    return (config_dir() / "contexts" / name).absolute()
