"""`hanse psi`."""

import csv
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path

import click

from hanse.apps.psi.plan import Duplicates, Engine, Join, Protocol, Unicode
from hanse.cli.client.http import Endpoints
from hanse.cli.client.intersection import follow, submit
from hanse.cli.client.remote_job import domain_flag
from hanse.cli.display.terminal import plain
from hanse.cli.options import PATH, chosen_domain, chosen_home, place_options
from hanse.model.errors import HanseError, invalid


def _one_of(values: type[StrEnum]) -> click.Choice[str]:
    return click.Choice([value.value for value in values], case_sensitive=False)


@click.command()
@click.argument("inputs", type=PATH, metavar="DOMAIN/TABLE:KEY... | FILE:KEY...", nargs=-1, required=True)
@click.option(
    "--output", type=PATH, metavar="NAME|DIR", required=True, help="The result's table name; for files, a folder."
)
@click.option("--name", metavar="NAME", help="The job's name.  [default: a new one]")
@click.option("-d", "--detach", is_flag=True, help="Print the job's name and return. For tables.")
@click.option(
    "--layout",
    "layouts",
    metavar="FILE:OPTION[=VALUE]",
    multiple=True,
    help="Read a file as `hanse data add` does with this option, such as a.csv:encoding=gb18030. Repeatable.",
)
@click.option(
    "--receiver",
    "receivers",
    metavar="DOMAIN|FILE",
    multiple=True,
    help="Who gets a result. Repeatable.  [default: all]",
)
@click.option("--join", type=_one_of(Join), help="Which rows to keep.  [default: inner]")
@click.option("--duplicates", type=_one_of(Duplicates), help="What to do with a repeated key.  [default: refuse]")
@click.option("--size-only", is_flag=True, help="Reveal only how many keys are in common.")
@click.option("--no-trim", is_flag=True, help="Let spaces around a key count.")
@click.option("--unicode", type=_one_of(Unicode), help="The form in which keys are compared.  [default: nfc]")
@click.option("--fold-case", is_flag=True, help="Let upper and lower case match.")
@click.option("--engine", type=_one_of(Engine), help="What computes it.  [default: the fastest that all parties have]")
@click.option(
    "--protocol", type=_one_of(Protocol), help="How keys are compared in secret.  [default: the engine's fastest]"
)
@place_options
def psi(
    inputs: tuple[str, ...],
    output: str,
    name: str | None,
    detach: bool,
    layouts: tuple[str, ...],
    receivers: tuple[str, ...],
    no_trim: bool,
    **settings: str | bool | None,
) -> None:
    """Find the rows whose key every party has, without showing anyone the other keys.

    \b
    hanse psi alice/users:id bob/clients:user_id --output matched
    hanse psi a.csv:name,born b.xlsx:name,birthday --output results

    Each party gets its own matched rows. Files are intersected on a temporary cluster, and need no `hanse up`.
    """
    if len(inputs) < 2:
        raise click.UsageError("An intersection needs at least two tables or files.")
    if not output or name == "":
        raise click.UsageError(f"{'--name' if output else '--output'} is empty.")
    options = {"trim": not no_trim, **{key: value for key, value in settings.items() if value is not None}}
    parts = [split_input(text) for text in inputs]
    others = [place for place, _ in parts if not _is_file(place)]
    if not others:
        from hanse.cli.commands.file_psi import KeyedFile, intersect_files

        if detach:
            raise click.UsageError("--detach is for tables: a temporary cluster ends with this command.")
        files = [KeyedFile(Path(place), keys) for place, keys in parts]
        for path in intersect_files(files, Path(output), receivers, options, layouts, name or "psi"):
            click.echo(plain(f"wrote {path}"))
    elif len(others) < len(parts):
        raise invalid(f"there is no file {others[0]}; give only files or only tables (`hanse data add` makes a table)")
    elif layouts:
        raise click.UsageError("--layout is for files. A table keeps the layout with which it was added.")
    else:
        _intersect_tables(parts, name, output, receivers, options, detach=detach)


def _intersect_tables(
    parts: Sequence[tuple[str, tuple[str, ...]]],
    name: str | None,
    output: str,
    receivers: Sequence[str],
    options: Mapping[str, object],
    *,
    detach: bool,
) -> None:
    owners, tables = [], []
    for place, keys in parts:
        domain, _, table = place.partition("/")
        if not domain.strip(".") or not table or "/" in table:
            raise invalid(f"there is no file {place}, and a table is written DOMAIN/TABLE:KEY")
        owners.append(domain)
        tables.append({"domain": domain, "table": table, "keys": keys})
    try:
        endpoints = Endpoints.read(chosen_home())
    except HanseError as error:
        raise HanseError(error.problem, f"{parts[0][0]} is not a file, and {error.message}") from None
    # Unless one is named, the first domain acts, or the first party if that domain is not one.
    ours = [domain for domain in endpoints.domains if domain in owners]
    client = endpoints.site(chosen_domain() or next(iter(ours), None))
    job = submit(client, {**options, "tables": tables, "output": output, "receivers": receivers}, name)
    if detach:
        click.echo(job.name)
        return
    follow(job)
    for domain in dict.fromkeys(receivers or owners):
        click.echo(f"{domain} has the table {output}: hanse data show {output}{domain_flag(endpoints, domain)}")


def _is_file(place: str) -> bool:
    try:
        return Path(place).exists() and not Path(place).is_dir()
    except OSError:
        return False


def split_input(text: str) -> tuple[str, tuple[str, ...]]:
    """A file's name and a column's may both hold ":", so it splits where a file exists, else at the first."""
    cuts = [index for index, character in enumerate(text) if character == ":"]
    if not cuts or _is_file(text):
        raise click.UsageError(f"{text!r} names no key column: write {text}:COLUMN.")
    cut = next((cut for cut in reversed(cuts) if _is_file(text[:cut])), cuts[0])
    try:
        keys = tuple(next(csv.reader([text[cut + 1 :]]), ()))  # quotes protect a comma in a column's name
    except csv.Error:
        keys = ()
    if not keys or not all(key.strip() for key in keys):
        raise click.UsageError(f"{text!r} has an empty key: write {text[:cut]}:COLUMN or {text[:cut]}:COLUMN,COLUMN.")
    return text[:cut], keys
