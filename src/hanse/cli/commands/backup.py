"""`hanse backup` and `hanse restore`."""

import contextlib
from pathlib import Path

import click

from hanse.cli.display.terminal import tell, warn
from hanse.cli.options import chosen_home, home_option
from hanse.cli.servers.foreground import store_option
from hanse.home.layout import server_of, start_command
from hanse.home.server_files import HubFile
from hanse.model.resources import MEMORY, describe_amount


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@home_option
@click.option("--without-tables", is_flag=True, help="Leave out the files of the default data source.")
def backup(file: Path, without_tables: bool) -> None:
    """Write a hub, a site or all of `hanse up` to FILE, while it runs or not.

    FILE holds private keys and tokens, and is not encrypted.
    """
    from hanse.backup.saving import save
    from hanse.store.postgres import Postgres

    home = chosen_home()
    url = HubFile.read(home).store if server_of(home) == "hub" else ""
    save(home, file, Postgres(url) if url else None, with_tables=not without_tables, warn=warn)
    click.echo(f"backed up {home} to {file} ({describe_amount(MEMORY, file.stat().st_size)})")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@home_option
@store_option
@click.option("--carry-on", is_flag=True, help="Suspend no job. For a hub that has not run since the backup.")
def restore(file: Path, store: str | None, carry_on: bool) -> None:
    """Make a new home folder from a backup.

    Jobs that were unfinished are suspended, since they may have run after the backup was made.
    """
    from hanse.backup.restoring import restore, take_identity
    from hanse.store.postgres import Postgres

    def adjust(folder: Path) -> None:
        if server_of(folder) == "hub":
            settings = HubFile.read(folder)
            if settings.store:
                settings.token_hash = take_identity(folder, settings.token_hash)
            settings.store = store or ""
            settings.write(folder)

    home = chosen_home()
    with contextlib.closing(Postgres(store)) if store else contextlib.nullcontext() as database:
        label, suspended = restore(file, home, database, adjust, suspend=not carry_on)
    click.echo(f"restored the backup of {label.made_at.astimezone():%Y-%m-%d %H:%M:%S}")
    tell(f"start it with `{start_command(home, label.role)}`")
    if suspended:
        tell(f"{suspended} unfinished job{' is' if suspended == 1 else 's are'} suspended; `hanse resume` runs one")
    if not label.with_tables and label.role != "hub":
        tell("the backup has no tables' files; copy them into each domain's folder `data`")
