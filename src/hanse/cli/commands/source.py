"""`hanse source`: the places where a domain's tables are kept."""

import os
import sys
from pathlib import Path
from typing import IO, Any

import click

from hanse.api.paths import segment
from hanse.cli.client.http import Client
from hanse.cli.display.output import output_option, print_list
from hanse.cli.groups import Group
from hanse.cli.names import names_of
from hanse.cli.options import pass_client, place_options
from hanse.model.errors import invalid
from hanse.model.tables import Source

_KINDS = {"s3": "s3", "postgresql": "postgresql", "postgres": "postgresql", "mysql": "mysql", "mariadb": "mysql"}
_PASSWORD_VARIABLE = "HANSE_SOURCE_PASSWORD"
_PASSWORD_BYTES = 4096


@click.group(cls=Group)
@place_options
def source() -> None:
    """Add, list and delete the folders, buckets and databases that hold tables."""


@source.command("add")
@click.argument("name")
@click.argument("location")
@click.option(
    "--user",
    metavar="NAME",
    envvar="HANSE_SOURCE_USER",
    show_envvar=True,
    help="The database's user, or an S3 access key's id.",
)
@click.option(
    "--password-file",
    type=click.File("rb"),
    metavar="FILE",
    help="Holds the password or secret key; - for standard input.",
)
@click.option("--endpoint", metavar="URL", help="Of an S3 server other than Amazon's.")
@click.option("--region", metavar="NAME", help="Of an S3 bucket.")
@click.option(
    "--tls",
    type=click.Choice(["verify", "require", "off"]),
    help="For a database.  [default: verify; off on loopback]",
)
@click.option(
    "--ca-file", type=click.Path(resolve_path=True), metavar="FILE", help="The certificate that signed the server's."
)
@click.option("--replace", is_flag=True, help="Replace a source of this name, as for a new password.")
@pass_client
def add_source(client: Client, name: str, location: str, password_file: IO[bytes] | None, **options: Any) -> None:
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
    client.call("PUT", f"/sources/{segment(name)}", object, json=body | given)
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
def list_sources(client: Client, output: str | None) -> None:
    """List the domain's sources."""
    sources = client.get("/sources", dict[str, list[Source]])["sources"]
    header = ["NAME", "KIND", "LOCATION", "ENDPOINT"]
    print_list(output, sources, header, lambda s: [s.name, s.kind, s.url, s.endpoint], f"no sources in {client.domain}")


@source.command("delete")
@click.argument("name", shell_complete=names_of("sources"))
@pass_client
def delete_source(client: Client, name: str) -> None:
    """Delete a source and its credentials. What it holds is left alone."""
    client.delete(f"/sources/{segment(name)}")
    click.echo(f"deleted source {name}")
