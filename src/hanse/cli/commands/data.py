"""`hanse data`: a domain's tables."""

import codecs
import re
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from hanse.cli.client.http import Client
from hanse.cli.client.tables import add_table, download_table, register_table, table_path
from hanse.cli.display.output import output_option, print_for_programs, print_list
from hanse.cli.display.terminal import plain, warn
from hanse.cli.groups import Group
from hanse.cli.names import names_of
from hanse.cli.options import PATH, pass_client, place_options
from hanse.model.tables import TableView

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "space", "none": "none"}


@click.group(cls=Group)
@place_options
def data() -> None:
    """Add, show, list and delete a domain's tables."""


@data.command("add")
@click.argument("name")
@click.argument("file", type=PATH, required=False)
@click.option("--source", metavar="NAME", help="Keep it in this source.  [default: the domain's data folder]")
@click.option("--uri", metavar="PATH", help="Its path, or table name, in the source.")
@click.option("--replace", is_flag=True, help="Replace a table of this name.")
@click.option("--format", type=click.Choice(["csv", "parquet", "orc", "xlsx"]), help="What kind of file it is.")
@click.option("--encoding", metavar="NAME", help="Such as utf-8, gb18030 or windows-1252.")
@click.option("--separator", metavar="TEXT", help="Such as ';', tab, space or none.")
@click.option("--quoting", type=click.Choice(["double", "single", "backslash", "none"]), help="How cells are quoted.")
@click.option("--header-line", type=click.IntRange(0), metavar="N", help="Counted from 1; 0 if there is no header.")
@click.option("--short-rows", is_flag=True, help="Fill rows that end early with nulls.")
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook.")
@output_option
@pass_client
def add_data(client: Client, name: str, file: str | None, output: str | None, **options: Any) -> None:
    """Copy FILE in as table NAME, and show what it holds.

    FILE may be CSV, TSV, Parquet, ORC or xlsx, packed with gzip or not, or - for standard input. Its layout is
    detected; the options override that. Without FILE, --uri names a table that is already in a source.
    """
    if file is not None:
        if file != "-" and not Path(file).expanduser().exists() and Path(name).is_file():
            raise click.UsageError(f"The table's name comes first: hanse data add {shlex.join([file, name])}")
        added = add_table(client, name, file, **options)
    elif options["uri"]:
        added = register_table(client, name, **options)
    else:
        raise click.UsageError(
            "Give the table's NAME and a FILE to copy in, or --uri for a table that is already in a source."
        )
    if output:
        print_for_programs(output, added)
        return
    found, layout = added.found, added.found.layout
    facts: dict[str, object] = {"kept at": f"{added.table.source}: {added.table.uri}"}
    if not layout.verbatim:  # a database's rows have no layout to show
        facts |= {
            "format": layout.format,
            "sheet": layout.sheet,
            "encoding": layout.encoding,
            "separator": layout.separator and _SEPARATORS.get(layout.separator, repr(layout.separator)),
            "quoting": layout.quoting != "double" and layout.quoting,
            "header": layout.header_line is not None
            and (f"line {layout.header_line}" if layout.header_line else "none"),
        }
    more = f" and {len(found.columns) - 30:,} more" if len(found.columns) > 30 else ""
    facts |= {"rows": f"{found.rows:,}", "columns": ", ".join(found.columns[:30]) + more}
    click.echo(f"added table {name} at {client.domain}")
    for label, fact in facts.items():
        if fact:
            click.echo(f"  {label:<10} {plain(str(fact))}")
    for warning in found.warnings:
        warn(warning)


@data.command("show")
@click.argument("name", shell_complete=names_of("tables"))
@pass_client
def show_data(client: Client, name: str) -> None:
    """Print a table as UTF-8 CSV."""
    blocks = download_table(client, name)
    if sys.stdout.isatty():
        # A cell must not steer the terminal. A pipe or a file gets every byte.
        texts = codecs.iterdecode(blocks, "utf-8", errors="replace")
        blocks = (re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text).encode() for text in texts)
    sys.stdout.buffer.writelines(blocks)
    sys.stdout.buffer.flush()


@data.command("list")
@output_option
@pass_client
def list_data(client: Client, output: str | None) -> None:
    """List the domain's tables."""
    tables = client.get("/tables", dict[str, list[TableView]])["tables"]
    header = ["NAME", "SOURCE", "URI", "COLUMNS", "WRITTEN BY"]
    print_list(output, tables, header, _row, f"no tables in {client.domain}")


def _row(table: TableView) -> list[object]:
    return [table.name, table.source, table.uri, len(table.columns) or "", table.written_by or ""]


@data.command("delete")
@click.argument("name", shell_complete=names_of("tables"))
@pass_client
def delete_data(client: Client, name: str) -> None:
    """Delete a table. Content that hanse did not put into its source stays there."""
    removed = client.call("DELETE", table_path(name), dict[str, Any], timeout=None)["content_removed"]
    click.echo(f"deleted table {name}" + ("" if removed else "; its content stays in its source"))
