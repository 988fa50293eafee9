"""Options that commands share. `--home`, `--context` and `--domain` may stand before or after a subcommand."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from pathlib import Path

    from hanse.cli.client.http import Client
    from hanse.home.contexts import Context

COMPLETING = "_HANSE_COMPLETE"  # the variable through which a shell asks what may follow
PATH = click.Path(readable=False)  # it checks nothing, and has shells complete the names of files
F = TypeVar("F", bound=Callable[..., Any])


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value == "":  # an unset shell variable must not fall back on another home or domain
        raise click.BadParameter("it is empty")
    if value is not None:
        context.meta[f"hanse.{option.name}"] = value  # every context of one command line shares `meta`


def home_option(command: F) -> F:
    """Read it with `chosen_home`."""
    text = "The home folder.  [default: $HANSE_HOME, else ~/.hanse]"
    return click.option("--home", metavar="DIR", type=PATH, expose_value=False, callback=_remember, help=text)(command)


domain_option = click.option(
    "--domain", metavar="NAME", expose_value=False, callback=_remember, help="Act as this domain.  [default: the first]"
)
namespace_option = click.option(
    "-n", "--namespace", metavar="NAME", expose_value=False, callback=_remember, help="In place of NAMESPACE/JOB."
)


def _seconds(context: click.Context, option: click.Parameter, value: str) -> float:
    from hanse.model.resources import parse_duration

    return parse_duration(option.opts[0], value)


expires_option = click.option(
    "--expires",
    "expires_in",
    metavar="TIME",
    default="24h",
    show_default=True,
    callback=_seconds,
    help="How long it can be used.",
)


def timing_options(command: F) -> F:
    """How long a hub waits, and keeps."""
    for name, text in (
        ("--keep-deleted", "How long `why` answers for deleted jobs.  [default: 7d]"),
        ("--keep-finished", "How long finished jobs are kept.  [default: 30d]"),
        ("--lost-after", "How long a node may be without a link.  [default: 30s]"),
    ):
        command = click.option(name, metavar="TIME", help=text)(command)
    return command


def place_options(command: F) -> F:
    """`--home`, `--context` and `--domain`, for a command or a group."""
    text = "A home that `hanse context add` has named."
    context = click.option("--context", metavar="NAME", expose_value=False, callback=_remember, help=text)
    return home_option(context(domain_option(command)))


def _chosen_context() -> "Context":
    """A command without `--context` is a server, which contexts never steer."""
    from hanse.home.contexts import Context, resolve
    from hanse.home.layout import home_dir

    line = click.get_current_context()
    home, name = line.meta.get("hanse.home"), line.meta.get("hanse.context")
    if any(option.name == "context" for option in line.command.params):
        return resolve(home, name)
    if name:
        raise click.UsageError("This command takes no --context; give it --home.")
    if given_domain():
        from hanse.cli.display.terminal import warn

        warn(f"--domain has no effect on `{line.command_path}`, which is for the whole home folder")
    return Context(str(home_dir(home)))


def chosen_home() -> "Path":
    from pathlib import Path

    return Path(_chosen_context().home)


def given_domain() -> str | None:
    return click.get_current_context().meta.get("hanse.domain")


def chosen_domain() -> str | None:
    return given_domain() or _chosen_context().domain


def chosen_namespace() -> str | None:
    return click.get_current_context().meta.get("hanse.namespace")


def chosen_client() -> "Client":
    from hanse.cli.client.http import Endpoints

    return Endpoints.read(chosen_home()).site(chosen_domain())


def chosen_operator() -> "Client":
    from hanse.cli.client.http import Endpoints

    return Endpoints.read(chosen_home()).operator()


def pass_client(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes a Client of the chosen domain's site as the first argument."""

    @place_options
    @functools.wraps(function)
    def with_client(*arguments: Any, **options: Any) -> None:
        function(chosen_client(), *arguments, **options)

    return with_client
