"""`hanse token`: who may call a site, and in which role."""

from pathlib import Path

import click
import msgspec

from hanse.api.paths import segment
from hanse.cli.client.http import Client
from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import local_time, plain, tell
from hanse.cli.groups import Group
from hanse.cli.names import names_of
from hanse.cli.options import chosen_domain, chosen_home, pass_client, place_options
from hanse.home.client_file import ClientFile, Entry
from hanse.home.layout import server_of
from hanse.model.errors import invalid
from hanse.model.people import IssuedToken, PersonView, Role
from hanse.model.resources import parse_duration


@click.group(cls=Group)
@place_options
def token() -> None:
    """Give people tokens with roles, and replace a lost admin token."""


@token.command()
@click.argument("person")
@click.option("--role", required=True, type=click.Choice([role.value for role in Role]), help="What they may do.")
@click.option("--expires", metavar="TIME", help="How long it is good for, such as 90d.  [default: for ever]")
@click.option("--replace", is_flag=True, help="Revoke the token that this person has.")
@click.option(
    "--client-file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Put it in this new file, with the site's address, for `hanse context add`.",
)
@pass_client
def create(
    client: Client, person: str, role: str, expires: str | None, replace: bool, client_file: Path | None
) -> None:
    """Print a new token for a person. The site keeps only its hash."""
    seconds = None if expires is None else parse_duration("--expires", expires)
    asked = {"role": role, "seconds": seconds, "replace": replace}
    if client_file and (client_file.exists() or not client_file.parent.is_dir()):
        raise invalid(f"{client_file} must be a new file in a folder that exists")
    entry = _for_another_person(client) if client_file else Entry()  # a fault here must not cost a token
    issued = client.call("PUT", f"/tokens/{segment(person)}", IssuedToken, json=asked)
    if client_file:
        ClientFile(domains={client.domain: msgspec.structs.replace(entry, token=issued.token)}).write(client_file)
        click.echo(plain(f"{issued.name} has the role {issued.role} at {client.domain}; give them {client_file}"))
        return
    click.echo(issued.token)
    tell(f"{issued.name} has the role {issued.role} at {client.domain}; the token is shown only this once")


def _for_another_person(client: Client) -> Entry:
    """It leaves out the admin's token and client certificate, which are not theirs to share."""
    from hanse.home.server_files import SiteFile

    home = client.endpoints.home
    url = SiteFile.read(home).public_urls()[0] if server_of(home) == "site" else client.url
    return Entry(url, ca=client.server.authority(home))


@token.command("list")
@output_option
@pass_client
def list_tokens(client: Client, output: str | None) -> None:
    """List the people who have a token."""
    people = client.get("/tokens", dict[str, list[PersonView]])["tokens"]
    none = f"{client.domain} has issued no token; `hanse token create` does"
    print_list(output, people, ["NAME", "ROLE", "CREATED", "EXPIRES"], _row, none)


def _row(person: PersonView) -> list[str]:
    return [person.name, person.role, local_time(person.created_at), local_time(person.expires_at)]


@token.command()
@click.argument("person", shell_complete=names_of("tokens"))
@pass_client
def revoke(client: Client, person: str) -> None:
    """Revoke a person's token at once."""
    client.delete(f"/tokens/{segment(person)}")
    click.echo(f"token of {plain(person)} revoked")


@token.command()
@click.option("--hub", is_flag=True, help="The operator's token, in the home of `hanse up`.")
@place_options
def reset(hub: bool) -> None:
    """Replace the admin token of the hub or site in this home folder, running or not. It needs no token."""
    from hanse.home.token_reset import reset_token

    home = chosen_home()
    click.echo(f"the token of {reset_token(home, chosen_domain(), hub)} is replaced; see {home / 'client.json'}")
