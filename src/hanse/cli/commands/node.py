"""`hanse node` and `hanse drain`: which machines work for a domain."""

import click

from hanse.cli.client.http import Client, locate_node
from hanse.cli.display.invitations import hand_over
from hanse.cli.groups import Group
from hanse.cli.names import names_of
from hanse.cli.options import expires_option, pass_client, place_options
from hanse.model.membership import Invitation
from hanse.model.views import NodeView


@click.group(cls=Group)
@place_options
def node() -> None:
    """Let further machines join a site, and revoke them."""


@node.command("invite")
@click.argument("name")
@expires_option
@pass_client
def invite_node(client: Client, name: str, expires_in: float) -> None:
    """Print the join string for an agent on another machine."""
    site, path = locate_node(client, name)
    asked = {"expires_in": expires_in}
    hand_over(
        site.call("POST", f"{path}/invite", Invitation, json=asked), f"`hanse agent --join` takes it once for {name}"
    )


@node.command("revoke")
@click.argument("name", shell_complete=names_of("nodes"))
@pass_client
def revoke_node(client: Client, name: str) -> None:
    """Refuse an agent's key and join string from now on."""
    site, path = locate_node(client, name)
    site.call("POST", f"{path}/revoke", object)
    click.echo(f"node {name} revoked")


@click.command()
@click.argument("node", shell_complete=names_of("nodes"))
@click.option("--let-finish", is_flag=True, help="Place nothing new there, but let what runs finish.")
@click.option("--undo", is_flag=True, help="Open the node again.")
@pass_client
def drain(client: Client, node: str, let_finish: bool, undo: bool) -> None:
    """Move the work off a node. Its jobs queue again without spending a retry."""
    if let_finish and undo:
        raise click.UsageError("--let-finish and --undo exclude each other.")
    client, path = locate_node(client, node)
    if undo:
        view = client.call("POST", f"{path}/undrain", NodeView)
    else:
        view = client.call("POST", f"{path}/drain", NodeView, json={"evict": not let_finish})
    click.echo(f"node {view.domain}/{view.name} {'is drained' if view.drained else 'takes work again'}")
