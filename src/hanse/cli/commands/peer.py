"""`hanse peer`: the other hubs with which this one runs jobs."""

import sys

import click

from hanse.api.paths import segment
from hanse.cli.client.http import Endpoints
from hanse.cli.display.invitations import hand_over
from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import tell
from hanse.cli.groups import Group
from hanse.cli.options import chosen_home, chosen_operator, expires_option, place_options
from hanse.model.membership import Invitation
from hanse.model.peers import PeerList, PeerView

_LONGEST = 16_384  # of what is read from standard input


@click.group(cls=Group)
@place_options
def peer() -> None:
    """Peer this hub with other organisations' hubs. All but `list` are for the hub's operator."""


@peer.command()
@click.argument("name", metavar="DOMAIN")
@expires_option
@place_options
def invite(name: str, expires_in: float) -> None:
    """Print an invitation for the hub that has DOMAIN.

    That hub will dial this one, so this is the one that must accept connections.
    """
    asked = {"expires_in": expires_in}
    invitation = chosen_operator().call("POST", f"/peers/{segment(name)}/invite", Invitation, json=asked)
    hand_over(invitation, f"`hanse peer accept` takes it once at the hub of {name}")


@peer.command()
@click.argument("invitation")
@place_options
def accept(invitation: str) -> None:
    """Peer with the hub that made INVITATION. With `-`, it is read from standard input."""
    if invitation == "-":
        invitation = sys.stdin.buffer.read(_LONGEST).decode(errors="replace")
    view = chosen_operator().call("POST", "/peers", PeerView, json={"invitation": invitation})
    click.echo(f"peer {view.name} added, with the domain{'s' * (len(view.domains) != 1)} {', '.join(view.domains)}")
    tell("Before their first job, the sites confirm each other's keys: see `hanse partner confirm --help`.")


@peer.command("list")
@output_option
@place_options
def list_peers(output: str | None) -> None:
    """List the peers, whether each is linked, and the invitations that are still open."""
    endpoints = Endpoints.read(chosen_home())
    peers = (endpoints.operator() if endpoints.has_hub else endpoints.site(None)).get("/peers", PeerList).peers
    print_list(output, peers, ["NAME", "STATE", "DOMAINS", "ADDRESS", "PROBLEM"], _row, "this hub has no peers")


def _row(view: PeerView) -> list[str]:
    address = ",".join(view.urls) or ("it dials" if view.fingerprint else "")
    return [view.name, view.state, ",".join(view.domains), address, view.problem]


@peer.command()
@click.argument("name")
@place_options
def remove(name: str) -> None:
    """Remove a peer, with or without its help, or withdraw an invitation.

    Unfinished jobs that it has a part in fail with that reason, and the sites drop their routes and grants to it.
    """
    chosen_operator().delete(f"/peers/{segment(name)}")
    click.echo(f"peer {name} removed")
