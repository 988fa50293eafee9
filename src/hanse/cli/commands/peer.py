"""`hanse peer`: the other hubs with which this one runs jobs."""

import sys

import click

from hanse.api.paths import segment
from hanse.cli.client.http import Client, Endpoints
from hanse.cli.display.output import output_option, print_json, print_yaml
from hanse.cli.display.terminal import print_table, tell
from hanse.cli.options import chosen_home, place_options
from hanse.model.errors import invalid
from hanse.model.membership import Invitation
from hanse.model.peers import PeerList, PeerView
from hanse.model.resources import parse_duration

_LONGEST = 16_384  # of what is read from standard input


@click.group()
@place_options
def peer() -> None:
    """Peer this hub with other organisations' hubs. All but `list` are for the hub's operator."""


@peer.command()
@click.argument("name", metavar="DOMAIN")
@click.option("--expires", metavar="TIME", default="24h", show_default=True, help="How long it can be used.")
@place_options
def invite(name: str, expires: str) -> None:
    """Print an invitation for the hub that has DOMAIN.

    That hub will dial this one, so this is the one that must accept connections.
    """
    asked = {"expires_in": parse_duration("--expires", expires)}
    invitation = _operator().call("POST", f"/peers/{segment(name)}/invite", Invitation, json=asked)
    until = f"{invitation.expires_at:%Y-%m-%d %H:%M} UTC"
    tell(f"Pass this on in private. `hanse peer accept` takes it once at the hub of {name}, until {until}:")
    click.echo(invitation.join)


@peer.command()
@click.argument("invitation")
@place_options
def accept(invitation: str) -> None:
    """Peer with the hub that made INVITATION. With `-`, it is read from standard input."""
    if invitation == "-":
        invitation = sys.stdin.buffer.read(_LONGEST).decode(errors="replace")
    view = _operator().call("POST", "/peers", PeerView, json={"invitation": invitation})
    click.echo(f"peer {view.name} added, with the domain{'s' * (len(view.domains) != 1)} {', '.join(view.domains)}")
    tell("Before their first job, the sites confirm each other's keys: see `hanse partner confirm --help`.")


@peer.command("list")
@output_option
@place_options
def list_peers(output: str | None) -> None:
    """List the peers, whether each is linked, and the invitations that are still open."""
    endpoints = Endpoints.read(chosen_home())
    peers = (endpoints.operator() if endpoints.has_hub else endpoints.site(None)).get("/peers", PeerList).peers
    if output == "json":
        print_json(peers)
    elif output == "yaml":
        print_yaml(peers)
    elif not peers:
        tell("this hub has no peers")
    else:
        rows = ([p.name, p.state, ",".join(p.domains), _dialling(p), p.problem] for p in peers)
        print_table(["NAME", "STATE", "DOMAINS", "ADDRESS", "PROBLEM"], rows)


def _dialling(view: PeerView) -> str:
    return ",".join(view.urls) or ("it dials" if view.fingerprint else "")


@peer.command()
@click.argument("name")
@place_options
def remove(name: str) -> None:
    """Remove a peer, with or without its help, or withdraw an invitation.

    Unfinished jobs that it has a part in fail with that reason, and the sites drop their routes and grants to it.
    """
    _operator().delete(f"/peers/{segment(name)}")
    click.echo(f"peer {name} removed")


def _operator() -> Client:
    endpoints = Endpoints.read(chosen_home())
    if not endpoints.has_hub:
        raise invalid(f"only the hub's operator can do this, and {endpoints.home} is the home of a site")
    return endpoints.operator()
