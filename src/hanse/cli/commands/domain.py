"""`hanse domain`: who may join a hub, and who no longer may."""

import click

from hanse.api.paths import segment
from hanse.cli.display.invitations import hand_over
from hanse.cli.groups import Group
from hanse.cli.options import chosen_operator, expires_option, place_options
from hanse.model.membership import Invitation


@click.group(cls=Group)
@place_options
def domain() -> None:
    """Create domains at a hub, and revoke or remove them. These are for the hub's operator."""


@domain.command()
@click.argument("name")
@expires_option
@place_options
def create(name: str, expires_in: float) -> None:
    """Create a domain, and print its join string."""
    asked = {"name": name, "expires_in": expires_in}
    hand_over(
        chosen_operator().call("POST", "/domains", Invitation, json=asked),
        f"`hanse site --join` takes it once for {name}",
    )


@domain.command("invite")
@click.argument("name")
@expires_option
@place_options
def invite_domain(name: str, expires_in: float) -> None:
    """Print a new join string for a domain.

    It is for one that has not joined in time, or was revoked or removed. The domain keeps its jobs.
    """
    asked = {"expires_in": expires_in}
    hand_over(
        chosen_operator().call("POST", f"/domains/{segment(name)}/invite", Invitation, json=asked),
        f"`hanse site --join` takes it once for {name}",
    )


@domain.command("revoke")
@click.argument("name")
@place_options
def revoke_domain(name: str) -> None:
    """Refuse a domain's key and join string from now on."""
    chosen_operator().call("POST", f"/domains/{segment(name)}/revoke", object)
    click.echo(f"domain {name} revoked; `hanse domain invite {name}` lets it join with a new key")


@domain.command()
@click.argument("name")
@place_options
def remove(name: str) -> None:
    """Remove a domain, with or without its help.

    Its unfinished jobs fail with that reason. Its nodes, queues and apps go, as do partners' routes and grants to it.
    """
    chosen_operator().delete(f"/domains/{segment(name)}")
    click.echo(f"domain {name} removed")
