"""`hanse data` and `hanse source`: a domain's tables, and the places where they are kept."""

import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from hanse.cli.display.output import output_option, print_json, print_yaml
from hanse.cli.display.terminal import plain, print_table, warn
from hanse.cli.options import pass_client, place_options
from hanse.model.errors import invalid

if TYPE_CHECKING:
    from hanse.cli.client.http import Client
    from hanse.model.tables import AddedTable, TableView

_KINDS = {"s3": "s3", "postgresql": "postgresql", "postgres": "postgresql", "mysql": "mysql", "mariadb": "mysql"}
_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "space", "none": "none"}
_PASSWORD_VARIABLE = "HANSE_SOURCE_PASSWORD"
_PASSWORD_BYTES = 4096


def _path(name: str, collection: str = "tables") -> str:
    from hanse.api.paths import segment

    return f"/{collection}/{segment(name)}"


def add_table(client: "Client", name: str, file: Path | str, **options: Any) -> "AddedTable":
    """Streams a file, or "-" for standard input, to the site. `options` are those of `hanse data add`."""
    from hanse.model.tables import AddedTable

    try:
        with os.fdopen(os.dup(0), "rb") if file == "-" else Path(file).expanduser().open("rb") as content:
            status = os.fstat(content.fileno())
            size = status.st_size - content.tell() if stat.S_ISREG(status.st_mode) else 0
            body, headers = (
                (_unchanging(content, status, file), {"Content-Length": str(size)}) if size else (content, {})
            )
            path = f"{_path(name)}/content"
            return client.call("PUT", path, AddedTable, _query(options), body=body, headers=headers, timeout=None)
    except OSError as error:
        raise invalid(f"cannot read {file}: {error.strerror}") from None


def _unchanging(content: IO[bytes], before: os.stat_result, file: Path | str) -> Iterator[bytes]:
    """Breaks off if the file is still being written, since the site would take a part of it for the whole."""
    while True:
        block = content.read(2**20)
        now = os.fstat(content.fileno())
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            raise invalid(f"{file} changed while it was being sent; try again when it is complete")
        if not block:
            return
        yield block


def _query(options: dict[str, Any]) -> dict[str, Any]:
    return {key: "true" if value is True else value for key, value in options.items() if value is not False}


def download_table(client: "Client", name: str) -> Iterator[bytes]:
    """The table as UTF-8 CSV."""
    return client.stream("GET", f"{_path(name)}/content")


def list_tables(client: "Client") -> "list[TableView]":
    from hanse.model.tables import TableView

    return client.get("/tables", dict[str, list[TableView]])["tables"]


def delete_table(client: "Client", name: str) -> bool:
    """Whether its content was removed too."""
    return bool(client.call("DELETE", _path(name), dict[str, Any], timeout=None)["content_removed"])


def _print(value: object, output: str) -> None:
    if output == "json":
        print_json(value)
    else:
        print_yaml(value if isinstance(value, list) else [value])


@click.group()
@place_options
def data() -> None:
    """Add, show, list and delete a domain's tables."""


@data.command("add")
@click.argument("name")
@click.argument("file", required=False)
@click.option("--source", metavar="NAME", help="Keep it in this source.  [default: the domain's data folder]")
@click.option("--uri", metavar="PATH", help="Its path, or table name, in the source.")
@click.option("--replace", is_flag=True, help="Replace a table of this name.")
@click.option("--format", type=click.Choice(["csv", "parquet", "orc", "xlsx"]))
@click.option("--encoding", metavar="NAME", help="Such as utf-8, gb18030 or windows-1252.")
@click.option("--separator", metavar="TEXT", help="Such as ';', tab, space or none.")
@click.option("--quoting", type=click.Choice(["double", "single", "backslash", "none"]))
@click.option("--header-line", type=click.IntRange(0), metavar="N", help="Counted from 1; 0 if there is no header.")
@click.option("--short-rows", is_flag=True, help="Fill rows that end early with nulls.")
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook.")
@output_option
@pass_client
def add_data(client: "Client", name: str, file: str | None, output: str | None, **options: Any) -> None:
    """Copy FILE in as table NAME, and show what it holds.

    FILE may be CSV, TSV, Parquet, ORC or xlsx, packed with gzip or not, or - for standard input. Its layout is
    detected; the options override that. Without FILE, --uri names a table that is already in a source.
    """
    from hanse.model.tables import AddedTable

    if file is not None:
        added = add_table(client, name, file, **options)
    elif options["uri"]:
        added = client.call("PUT", _path(name), AddedTable, _query(options), timeout=None)
    else:
        raise click.UsageError("Give a FILE to copy in, or --uri for a table that is already in a source.")
    if output:
        _print(added, output)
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
@click.argument("name")
@pass_client
def show_data(client: "Client", name: str) -> None:
    """Print a table as UTF-8 CSV."""
    blocks = download_table(client, name)
    if sys.stdout.isatty():
        import codecs
        import re

        # A cell must not steer the terminal. A pipe or a file gets every byte.
        texts = codecs.iterdecode(blocks, "utf-8", errors="replace")
        blocks = (re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text).encode() for text in texts)
    sys.stdout.buffer.writelines(blocks)
    sys.stdout.buffer.flush()


@data.command("list")
@output_option
@pass_client
def list_data(client: "Client", output: str | None) -> None:
    """List the domain's tables."""
    tables = list_tables(client)
    if output:
        _print(tables, output)
    else:
        rows = ((t.name, t.source, t.uri, len(t.columns) or "", t.written_by or "") for t in tables)
        print_table(("NAME", "SOURCE", "URI", "COLUMNS", "WRITTEN BY"), rows)


@data.command("delete")
@click.argument("name")
@pass_client
def delete_data(client: "Client", name: str) -> None:
    """Remove a table. Content that hanse did not put into its source stays there."""
    removed = delete_table(client, name)
    click.echo(f"deleted table {name}" + ("" if removed else "; its content stays in its source"))


@click.group()
@place_options
def source() -> None:
    """Add, list and delete the folders, buckets and databases that hold tables."""


@source.command("add")
@click.argument("name")
@click.argument("location")
@click.option("--user", metavar="NAME", envvar="HANSE_SOURCE_USER", show_envvar=True, help="Or an S3 access key's id.")
@click.option("--password-file", type=click.File("rb"), help="Holds the password or secret key; - for standard input.")
@click.option("--endpoint", metavar="URL", help="Of an S3 server other than Amazon's.")
@click.option("--region", metavar="NAME", help="Of an S3 bucket.")
@click.option(
    "--tls",
    type=click.Choice(["verify", "require", "off"]),
    help="For a database.  [default: verify; off on loopback]",
)
@click.option("--ca-file", type=click.Path(resolve_path=True), help="The certificate that signed the server's.")
@click.option("--replace", is_flag=True, help="Replace a source of this name, as for a new password.")
@pass_client
def add_source(client: "Client", name: str, location: str, password_file: IO[bytes] | None, **options: Any) -> None:
    """Add a source, once the site has tried it out.

    \b
    LOCATION is one of:
      a folder on the site's machine
      s3://BUCKET[/PREFIX]
      postgresql://HOST[:PORT]/DATABASE[/SCHEMA]
      mysql://HOST[:PORT]/DATABASE

    The password comes from --password-file, else $HANSE_SOURCE_PASSWORD, else a prompt. It stays at the site.
    """
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        body = {"kind": "folder", "url": str(Path(location).expanduser().absolute())} if location else None
    else:
        kind = _KINDS.get(scheme.lower())
        body = {"kind": kind, "url": f"{kind}://{rest}"} if kind else None
    if body is None:
        raise invalid("a source is a folder, or starts with s3://, postgresql:// or mysql://")
    if is_url and "@" in rest:
        raise invalid("keep credentials out of the URL, where others can see them; use --user and --password-file")
    if password_file or (is_url and options["user"]):
        body["password"] = _password(password_file)
    given = {key: value for key, value in options.items() if value}
    client.call("PUT", _path(name, "sources"), object, json=body | given)
    click.echo(f"added source {name} at {client.domain}")


def _password(file: IO[bytes] | None) -> str:
    if file is not None:
        content = file.read(_PASSWORD_BYTES + 1)
        try:
            lines = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except UnicodeError:
            raise invalid("the password file is not UTF-8") from None
        password = lines.rstrip("\r\n")
        if len(content) > _PASSWORD_BYTES or "\n" in password:
            raise invalid("the password file must hold the password alone, on one line")
        return password
    if _PASSWORD_VARIABLE in os.environ:
        password = os.environ[_PASSWORD_VARIABLE]
        if any("\ud800" <= character <= "\udfff" for character in password):
            raise invalid(f"${_PASSWORD_VARIABLE} is not UTF-8")
        return password
    if not sys.stdin.isatty():
        raise invalid(f"give the password with --password-file or ${_PASSWORD_VARIABLE}, even an empty one")
    return str(click.prompt("Password", hide_input=True, default="", show_default=False, err=True))


@source.command("list")
@output_option
@pass_client
def list_sources(client: "Client", output: str | None) -> None:
    """List the domain's sources."""
    from hanse.model.tables import Source

    sources = client.get("/sources", dict[str, list[Source]])["sources"]
    if output:
        _print(sources, output)
    else:
        print_table(("NAME", "KIND", "LOCATION", "ENDPOINT"), ((s.name, s.kind, s.url, s.endpoint) for s in sources))


@source.command("delete")
@click.argument("name")
@pass_client
def delete_source(client: "Client", name: str) -> None:
    """Forget a source and its credentials. What it holds is left alone."""
    client.delete(_path(name, "sources"))
    click.echo(f"deleted source {name}")
