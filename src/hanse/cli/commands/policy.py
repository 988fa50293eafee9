"""`hanse policy`."""

from pathlib import Path
from typing import Any

import click

from hanse.cli.display.output import output_option, print_for_programs
from hanse.cli.options import chosen_client, place_options
from hanse.model.errors import invalid


@click.command()
@click.option(
    "--check", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Only say whether it is valid."
)
@output_option
@place_options
def policy(check: Path | None, output: str | None) -> None:
    """Show the policy that a site follows now, from its options and its policy.toml."""
    if check:
        from hanse.model.settings import Policy
        from hanse.site.policy.file import read

        read(check, Policy())
        click.echo(f"{check} is a valid policy")
        return
    answer = chosen_client().get("/policy", dict[str, Any])
    print_for_programs(output or "yaml", answer["policy"])
    if answer["fault"]:
        raise invalid(
            f"{answer['fault']}\nuntil it is mended, the last valid policy holds, and no partner's job starts"
        )
