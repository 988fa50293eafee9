"""`hanse domain` and `hanse node`: who may join, and who no longer may."""

import click

from hanse.api.paths import segment
from hanse.cli.client.http import Client, Endpoints, locate_node
from hanse.cli.display.terminal import tell
from hanse.cli.options import chosen_home, pass_client, place_options
from hanse.model.errors import invalid
from hanse.model.membership import Invitation
from hanse.model.resources import parse_duration

_expires = click.option("--expires", metavar="TIME", default="24h", show_default=True, help="How long it can be used.")


@click.group()
def domain() -> None:
    """Create domains at a hub, and revoke or remove them. These are for the hub's operator."""


@domain.command()
@click.argument("name")
@_expires
@place_options
def create(name: str, expires: str) -> None:
    """Create a domain, and print its join string."""
    asked = {"name": name, "expires_in": parse_duration("--expires", expires)}
    _hand_over(_operator().call("POST", "/domains", Invitation, json=asked), "site")


@domain.command("invite")
@click.argument("name")
@_expires
@place_options
def invite_domain(name: str, expires: str) -> None:
    """Print a new join string for a domain.

    It is for one that has not joined in time, or was revoked or removed. The domain keeps its jobs.
    """
    asked = {"expires_in": parse_duration("--expires", expires)}
    _hand_over(_operator().call("POST", f"/domains/{segment(name)}/invite", Invitation, json=asked), "site")


@domain.command("revoke")
@click.argument("name")
@place_options
def revoke_domain(name: str) -> None:
    """Refuse a domain's key and join string from now on."""
    _operator().call("POST", f"/domains/{segment(name)}/revoke", object)
    click.echo(f"domain {name} revoked; `hanse domain invite {name}` lets it join with a new key")


@domain.command()
@click.argument("name")
@place_options
def remove(name: str) -> None:
    """Remove a domain, with or without its help.

    Its unfinished jobs fail with that reason. Its nodes, queues and apps go, as do partners' routes and grants to it.
    """
    remove_domain(name)


def remove_domain(name: str) -> None:
    _operator().delete(f"/domains/{segment(name)}")
    click.echo(f"domain {name} removed")


def _operator() -> Client:
    endpoints = Endpoints.read(chosen_home())
    if not endpoints.has_hub:
        raise invalid(f"only the hub's operator can do this, and {endpoints.home} is the home of a site")
    return endpoints.operator()


@click.group()
def node() -> None:
    """Let further machines join a site, and revoke them."""


@node.command("invite")
@click.argument("name")
@_expires
@pass_client
def invite_node(client: Client, name: str, expires: str) -> None:
    """Print the join string for an agent on another machine."""
    site, path = locate_node(client, name)
    asked = {"expires_in": parse_duration("--expires", expires)}
    _hand_over(site.call("POST", f"{path}/invite", Invitation, json=asked), "agent")


@node.command("revoke")
@click.argument("name")
@pass_client
def revoke_node(client: Client, name: str) -> None:
    """Refuse an agent's key and join string from now on."""
    site, path = locate_node(client, name)
    site.call("POST", f"{path}/revoke", object)
    click.echo(f"node {name} revoked")


def _hand_over(invitation: Invitation, command: str) -> None:
    """Only the string goes to standard output, for scripts."""
    until = f"{invitation.expires_at:%Y-%m-%d %H:%M} UTC"
    tell(f"Pass this on in private. `hanse {command} --join` takes it once for {invitation.name}, until {until}:")
    click.echo(invitation.join)
