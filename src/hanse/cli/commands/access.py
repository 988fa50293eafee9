"""`hanse token`, `hanse grant` and `hanse policy`: who may do what at a site."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import msgspec

from hanse.api.paths import segment
from hanse.cli.client.http import Client
from hanse.cli.display.output import output_option, print_json, print_yaml
from hanse.cli.display.terminal import plain, print_table, tell
from hanse.cli.options import chosen_domain, chosen_home, pass_client, place_options
from hanse.home.client_file import ClientFile, Entry
from hanse.home.layout import server_of
from hanse.model.errors import invalid
from hanse.model.grants import Grant, GrantView
from hanse.model.people import IssuedToken, PersonView, Role
from hanse.model.resources import parse_duration


def printed_for_programs(output: str | None, value: object) -> bool:
    if output == "json":
        print_json(value)
    elif output == "yaml":
        print_yaml(value if isinstance(value, list) else [value])
    return output is not None


def local_time(moment: datetime | None) -> str:
    return f"{moment.astimezone():%F %T}" if moment else ""


@click.group()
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
    if printed_for_programs(output, people):
        return
    if not people:
        tell(f"{client.domain} has issued no token; `hanse token create` does")
        return
    rows = ([p.name, p.role, local_time(p.created_at), local_time(p.expires_at)] for p in people)
    print_table(["NAME", "ROLE", "CREATED", "EXPIRES"], rows)


@token.command()
@click.argument("person")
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


@click.group()
@place_options
def grant() -> None:
    """Let a partner's jobs use a table without asking a person."""


@grant.command()
@click.argument("table")
@click.option("--to", required=True, metavar="DOMAIN", help="The partner.")
@click.option("--name", default="", help="Of the grant.  [default: made up]")
@click.option("--expires", metavar="TIME", help="How long it is good for, such as 30d.  [default: for ever]")
@click.option("--uses", type=int, metavar="N", help="How many runs it is good for.  [default: any number]")
@click.option(
    "--component", "components", multiple=True, metavar="NAME", help="Only this app or component. Repeatable."
)
@click.option("--initiator", default="", metavar="DOMAIN", help="Only jobs that this domain submits.")
@click.option("--replace", is_flag=True, help="Change the grant of this name. It keeps its count of uses.")
@pass_client
def add(client: Client, expires: str | None, replace: bool, **given: Any) -> None:
    """Grant a table to a partner."""
    until = None if expires is None else datetime.now(UTC) + timedelta(seconds=parse_duration("--expires", expires))
    new = Grant(**given, expires_at=until)
    view = client.call("POST", "/grants", GrantView, {"replace": str(replace).lower()}, json=new)
    click.echo(f"grant {view.grant.name} gives {view.grant.to} the use of {view.grant.table}")


@grant.command("list")
@click.option("--from", "author", metavar="DOMAIN", help="What this partner grants to you.")
@output_option
@pass_client
def list_grants(client: Client, author: str | None, output: str | None) -> None:
    """List this domain's grants."""
    views = client.get("/grants", dict[str, list[GrantView]], {"author": author})["grants"]
    if printed_for_programs(output, views):
        return
    if not views:
        tell(f"{author} grants {client.domain} nothing" if author else f"{client.domain} has made no grant")
        return
    print_table(["NAME", "TABLE", "TO", "STATE", "USED", "EXPIRES", "COMPONENTS"], map(_grant_row, views))


def _grant_row(view: GrantView) -> list[str]:
    it = view.grant
    used = str(view.used) if it.uses is None else f"{view.used}/{it.uses}"
    return [it.name, it.table, it.to, view.state, used, local_time(it.expires_at), ",".join(it.components)]


@grant.command()
@click.argument("name")
@pass_client
def delete(client: Client, name: str) -> None:
    """Delete a grant. A run that it approved and that has not started will not start."""
    client.delete(f"/grants/{segment(name)}")
    click.echo(f"grant {plain(name)} deleted")


@click.command()
@click.option(
    "--check", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Only say whether it is valid."
)
@output_option
@place_options
def policy(check: Path | None, output: str | None) -> None:
    """Show the policy that a site follows now, from its options and its policy.toml."""
    from hanse.cli.client.http import Endpoints

    if check:
        from hanse.model.settings import Policy
        from hanse.site.policy.file import read

        read(check, Policy())
        click.echo(f"{check} is a valid policy")
        return
    answer = Endpoints.read(chosen_home()).site(chosen_domain()).get("/policy", dict[str, Any])
    printed_for_programs(output or "yaml", answer["policy"])
    if answer["fault"]:
        raise invalid(
            f"{answer['fault']}\nuntil it is mended, the last valid policy holds, and no partner's job starts"
        )
