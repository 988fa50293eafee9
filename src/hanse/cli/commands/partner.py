"""`hanse partner`: the other domains' keys, and the routes to them."""

import click

from hanse.api.paths import segment
from hanse.cli.client.http import Client
from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import tell
from hanse.cli.groups import Group
from hanse.cli.names import names_of
from hanse.cli.options import pass_client, place_options
from hanse.model.calls import PartnerList
from hanse.model.resources import MEMORY, describe_amount
from hanse.model.routes import DomainRoute, PartnerView, RouteCheck, Standing

_CHECK_BYTES = 8 * 2**20


@click.group(cls=Group)
@place_options
def partner() -> None:
    """Confirm other domains' keys, and set and check the routes to them."""


@partner.command()
@pass_client
def fingerprint(client: Client) -> None:
    """Print this domain's fingerprint. Give it to partners by a way that the hub has no part in."""
    click.echo(client.get("/partners", PartnerList).fingerprint)


@partner.command("list")
@output_option
@pass_client
def list_partners(client: Client, output: str | None) -> None:
    """List the partners that this site has met or confirmed."""
    partners = client.get("/partners", PartnerList).partners
    known = [] if output else client.get("/routes", dict[str, list[DomainRoute]])["routes"]
    routes = {route.destination: route for route in known if route.source == client.domain}

    def row(p: PartnerView) -> list[str]:
        return [p.name, p.standing, _route(p, routes.get(p.name)), _bytes(p.sent), _bytes(p.received), p.fingerprint]

    header = ["NAME", "STANDING", "ROUTE", "SENT", "RECEIVED", "FINGERPRINT"]
    print_list(output, partners, header, row, f"{client.domain} has met no partner yet")


def _route(view: PartnerView, route: DomainRoute | None) -> str:
    if view.standing in (Standing.REMOVED, Standing.UNCONFIRMED):
        return "-"
    if route and (route.closed or route.relayed):
        return "closed" if route.closed else "relayed"
    return (route and route.gateway) or view.gateway or "relayed"


def _bytes(count: int) -> str:
    return describe_amount(MEMORY, count) if count else "0"


@partner.command()
@click.argument("name", metavar="DOMAIN")
@click.argument("given", metavar="FINGERPRINT")
@pass_client
def confirm(client: Client, name: str, given: str) -> None:
    """Pin a partner's key, or its new key. FINGERPRINT is what `hanse partner fingerprint` prints there."""
    view = client.call("PUT", f"/partners/{segment(name)}", PartnerView, json={"fingerprint": given})
    click.echo(f"partner {view.name} confirmed")
    if not view.met:
        tell(f"the hub shows no key of {view.name} yet, so nothing was compared: is that the domain's name?")


@partner.command()
@click.argument("name", metavar="DOMAIN", shell_complete=names_of("partners"))
@pass_client
def remove(client: Client, name: str) -> None:
    """Drop a partner's key, routes and grants, and cut its streams. Only `confirm` brings it back."""
    known = [view.name for view in client.get("/partners", PartnerList).partners]
    client.delete(f"/partners/{segment(name)}")
    click.echo(f"partner {name} removed")
    if name not in known:
        tell(f"{client.domain} had no partner of that name; `hanse partner list` shows those that it has")


@partner.command()
@click.argument("name", metavar="DOMAIN", shell_complete=names_of("partners"))
@click.option("--gateway", metavar="URL", default="", help="Dial this in place of the gateway that it announces.")
@click.option("--relayed", is_flag=True, help="Dial no gateway: always go through the hub.")
@click.option("--closed", is_flag=True, help="Let nothing pass, in either direction.")
@pass_client
def route(client: Client, name: str, gateway: str, relayed: bool, closed: bool) -> None:
    """Set how a partner is reached. With no option: at the gateway that it announces, or else relayed."""
    if bool(gateway) + relayed + closed > 1:
        raise click.UsageError("Give one of --gateway, --relayed and --closed.")
    here, there = segment(client.domain), segment(name)
    setting = {"gateway": gateway, "relayed": relayed, "closed": closed}
    client.call("PUT", f"/routes/{here}/{there}", object, json=setting)
    client.call("PUT", f"/routes/{there}/{here}", object, json={"closed": closed})
    click.echo(f"route to {name} {'closed' if closed else 'set'}")


@partner.command()
@click.argument("name", metavar="DOMAIN", shell_complete=names_of("partners"))
@pass_client
def check(client: Client, name: str) -> None:
    """Send a partner's site a message and 8 MiB, and say which way they took and how long."""
    path = f"/partners/{segment(name)}/check"
    short = client.call("POST", path, RouteCheck, json={})
    long = client.call("POST", path, RouteCheck, json={"size": _CHECK_BYTES})
    rate = 2 * long.size / long.seconds / 1e6
    click.echo(f"{name} answers: {short.way}, {short.seconds * 1000:.0f} ms with the handshake, {rate:.1f} MB/s")
    if short.detour:
        tell(f"its gateway was not used: {short.detour}")
