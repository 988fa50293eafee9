"""A command that takes several names."""

from collections.abc import Callable, Sequence

import click

from hanse.cli.display.terminal import complain
from hanse.cli.exit_status import ExitStatus
from hanse.model.errors import HanseError, Problem


def for_each(names: Sequence[str], do: Callable[[str], None]) -> None:
    """A name that is refused does not keep the others from their turn."""
    failed = False
    for name in names:
        try:
            do(name)
        except HanseError as error:
            if error.problem in (Problem.UNAVAILABLE, Problem.UNAUTHENTICATED):
                raise
            complain(error.message)
            failed = True
    if failed:
        raise click.exceptions.Exit(ExitStatus.FAILED)
