"""`hanse webhook`."""

from datetime import datetime
from typing import Any, get_args

import click

from hanse.api.paths import segment
from hanse.cli.client.http import Client
from hanse.cli.display.output import output_option, print_list
from hanse.cli.display.terminal import local_time, tell
from hanse.cli.groups import Group
from hanse.cli.names import names_of
from hanse.cli.options import pass_client, place_options
from hanse.model.monitoring import WebhookEvent, WebhookView


@click.group(cls=Group)
@place_options
def webhook() -> None:
    """Have the site call a URL when a job needs approval or has finished."""


@webhook.command()
@click.argument("name")
@click.argument("url")
@click.option(
    "--on",
    "events",
    type=click.Choice(get_args(WebhookEvent)),
    multiple=True,
    help="The event. Repeatable.  [default: both]",
)
@pass_client
def add(client: Client, name: str, url: str, events: tuple[str, ...]) -> None:
    """Add a webhook, and print the secret that signs its deliveries."""
    asked = {"name": name, "url": url, "events": events or get_args(WebhookEvent)}
    added = client.call("POST", "/webhooks", WebhookView, json=asked)
    tell(f"webhook {name} added. Its signing secret is shown this once:")
    click.echo(added.secret)


@webhook.command("list")
@output_option
@pass_client
def list_(client: Client, output: str | None) -> None:
    """List the webhooks, and why a delivery fails."""
    hooks = client.get("/webhooks", dict[str, Any])["webhooks"]
    header = ["NAME", "URL", "EVENTS", "DELIVERED", "PROBLEM"]
    print_list(output, hooks, header, _row, f"no webhooks in {client.domain}")


def _row(hook: dict[str, Any]) -> list[str]:
    delivered = hook["delivered_at"] and datetime.fromisoformat(hook["delivered_at"])
    return [hook["name"], hook["url"], ",".join(hook["events"]), local_time(delivered), hook["problem"]]


@webhook.command()
@click.argument("name", shell_complete=names_of("webhooks"))
@pass_client
def delete(client: Client, name: str) -> None:
    """Delete a webhook, and what it has not yet delivered."""
    client.delete(f"/webhooks/{segment(name)}")
    click.echo(f"webhook {name} deleted")
