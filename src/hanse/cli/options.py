"""`--home` and `--domain`, which may stand before or after a subcommand."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from pathlib import Path

F = TypeVar("F", bound=Callable[..., Any])


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value == "":  # an unset shell variable must not fall back on another home or domain
        raise click.BadParameter("it is empty")
    if value is not None:
        context.meta[f"hanse.{option.name}"] = value  # every context of one command line shares `meta`


def home_option(command: F) -> F:
    """Read it with `chosen_home`."""
    text = "The folder of hanse up.  [default: $HANSE_HOME, else ~/.hanse]"
    return click.option("--home", metavar="DIR", expose_value=False, callback=_remember, help=text)(command)


def place_options(command: F) -> F:
    """`--home` and `--domain`, for a command or a group."""
    text = "Act as this domain.  [default: the first]"
    domain = click.option("--domain", metavar="NAME", expose_value=False, callback=_remember, help=text)
    return home_option(domain(command))


def chosen_home() -> "Path":
    from hanse.cli.home import home_dir

    return home_dir(click.get_current_context().meta.get("hanse.home"))


def chosen_domain() -> str | None:
    domain: str | None = click.get_current_context().meta.get("hanse.domain")
    return domain


def pass_client(function: Callable[..., None]) -> Callable[..., None]:
    """Adds both options, and passes a Client of the chosen domain's site as the first argument."""

    @place_options
    @functools.wraps(function)
    def with_client(*arguments: Any, **options: Any) -> None:
        from hanse.cli.client import Endpoints

        function(Endpoints.read(chosen_home()).site(chosen_domain()), *arguments, **options)

    return with_client
