"""`hanse console`."""

import click

from hanse.cli.client.http import Endpoints
from hanse.cli.display.terminal import tell
from hanse.cli.options import chosen_domain, chosen_home, place_options


@click.command()
@click.option("--hub", is_flag=True, help="The hub's console, in place of a site's.")
@click.option("--open", "opens", is_flag=True, help="Also open it in the browser.")
@place_options
def console(hub: bool, opens: bool) -> None:
    """Print a link that signs you in to the web console."""
    endpoints = Endpoints.read(chosen_home())
    if hub and not endpoints.has_hub:
        raise click.UsageError("This home has no operator's token, so it cannot reach the hub's console.")
    client = endpoints.operator() if hub else endpoints.site(chosen_domain())
    made = client.call("POST", "/console/links", dict[str, str | int])
    click.echo(link := f"{client.url.rstrip('/')}{made['path']}")
    tell(f"it works once, within {int(made['seconds']) // 60} minutes")
    if opens:
        import webbrowser

        webbrowser.open(link)
