"""`hanse hub`: a hub that sites on other machines join."""

import asyncio
import contextlib
from typing import Any

import click

from hanse.cli.display.terminal import tell
from hanse.cli.options import chosen_home, home_option, timing_options
from hanse.cli.servers.foreground import proxy_option, run_server, say_ready, store_option, tls_options
from hanse.home.lock import occupying
from hanse.home.server_files import HubFile
from hanse.model.errors import invalid
from hanse.model.settings import HubSettings
from hanse.net.keys import HUB, Root, fingerprint
from hanse.net.proxies import choose_proxy


@click.command()
@home_option
@click.option("--listen", metavar="HOST:PORT", help="Its one port. 0 picks a free one.  [default: 127.0.0.1:7443]")
@click.option("--url", "urls", multiple=True, metavar="URL", help="Where sites reach it. Repeatable.")
@tls_options
@proxy_option
@store_option
@timing_options
def hub(**options: Any) -> None:
    """Run a hub that sites on other machines join.

    It stays in the foreground. Options are remembered in the home folder. While it runs, `hanse domain create NAME`
    prints the string with which an organisation joins.
    """
    from hanse.hub.server import Hub

    home = chosen_home()
    file = HubFile.read(home)
    earlier_store = file.store
    file.follow(options)
    if earlier_store and not file.store:
        advice = "move it with `hanse backup` and `hanse restore`"
        raise invalid(f"the hub in {home} keeps its jobs in PostgreSQL, and would start without them; {advice}")
    choose_proxy(file.proxy)
    with occupying(home, "hub"), file.bind() as sock, contextlib.ExitStack() as stack:
        tls, store = file.tls_settings(home), None
        if file.store:
            from hanse.cli.servers.standby import leading

            store = stack.enter_context(leading(home, file, tried_before=file.store == earlier_store))
        else:
            file.publish(home, tls)
        settings = HubSettings(
            folder=str(home / "hub"),
            token_hash=file.token_hash,
            invitations={},
            lost_after=file.lost_after,
            keep_finished=file.keep_finished,
            keep_deleted=file.keep_deleted,
            urls=file.public_urls(),
            tls=tls,
            certificate_lifetime=file.certificate_lifetime,
        )
        if not (key := home / "hub" / "root.pem").exists() and (home / "hub" / "hub.db").exists():
            tell(f"{key} is missing, so a new key is made, which no site or peer trusts; restore it if you can")
        known_as = fingerprint(Root.open(home / "hub", HUB).certificate)

        def ready() -> None:
            sock.listen()  # not before the store is open
            token = f"; its token is in {home / 'client.json'}" * (home / "client.json").exists()
            say_ready(f"hub {settings.urls[0]}, fingerprint {known_as}{token}")

        async def main(stop: asyncio.Event) -> None:
            await Hub(settings, store).run(sock, stop, ready)

        run_server(main)
