"""`hanse completion`."""

import click

from hanse.cli.options import COMPLETING
from hanse.cli.shells import SHELLS


@click.command()
@click.argument("shell", type=click.Choice(list(SHELLS)))
def completion(shell: str) -> None:
    """Print the script that completes commands, options and names in a shell.

    \b
    bash:  eval "$(hanse completion bash)"
    zsh:   eval "$(hanse completion zsh)"
    fish:  hanse completion fish | source
    """
    click.echo(SHELLS[shell](click.get_current_context().find_root().command, {}, "hanse", COMPLETING).source())
