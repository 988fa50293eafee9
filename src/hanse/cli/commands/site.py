"""`hanse site`: a domain's own server, with its first agent."""

import asyncio
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from hanse.cli.display.terminal import tell
from hanse.cli.options import chosen_home, home_option
from hanse.cli.servers.foreground import (
    join_option,
    node_options,
    proxy_option,
    reach_any,
    read_join,
    run_server,
    say_ready,
    tls_options,
)
from hanse.home.layout import site_dir
from hanse.home.lock import occupying
from hanse.home.nodes import parse_node, with_gateway
from hanse.home.server_files import SiteFile
from hanse.model.errors import invalid
from hanse.model.nodes import Node
from hanse.model.settings import Policy, SiteSettings
from hanse.net.addresses import EVERYWHERE, bind, join_address, own_address, split_address
from hanse.net.enrolment import enrol_site
from hanse.net.joining import Join, trusted_root
from hanse.net.keys import Root, fingerprint, hash_token
from hanse.net.proxies import choose_proxy


@click.command()
@home_option
@join_option
@click.option("--hub", "hubs", multiple=True, metavar="URL", help="In place of the join string's address. Repeatable.")
@proxy_option
@click.option(
    "--listen", metavar="HOST:PORT", help="For the domain's people and further agents.  [default: 127.0.0.1:7444]"
)
@click.option("--url", "urls", multiple=True, metavar="URL", help="Where they reach it. Repeatable.")
@click.option("--ingress", metavar="HOST:PORT", help='For requests to services; "" for none.  [default: 127.0.0.1:0]')
@click.option("--gateway-listen", metavar="HOST:PORT", help="A port for --gateway that serves partners and no API.")
@tls_options
@node_options
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="NAME[:KEY=VALUE,...]",
    help="As for `hanse up`. Repeatable.  [default: node-1]",
)
@click.option(
    "--approve",
    type=click.Choice(["auto", "manual"]),
    help="Whether a person must approve other domains' jobs.  [default: manual]",
)
@click.option(
    "--app-errors",
    type=click.Choice(["share", "keep"]),
    help="Whether error text from apps may reach the hub and other parties.  [default: keep]",
)
def site(join: str | None, **options: Any) -> None:
    """Run a domain's site, with an agent for this machine.

    The first start needs the join string from the hub's operator. It stays in the foreground, and only dials out.
    Options are remembered in the home folder. Jobs that are running when it stops carry on.
    """
    from hanse.site.ports import ExtraPorts
    from hanse.site.server import Site

    home, invitation = chosen_home(), read_join(join, "site")
    file = SiteFile.read(home)
    file.follow(options)
    if invitation is None and not file.domain:
        raise invalid(f"no site has been set up in {home}: give --join the string from `hanse domain create`")
    if invitation and hash_token(invitation.token) == file.joined_with:
        file.hubs, invitation = file.hubs or invitation.urls, None
    if invitation is None and not file.hubs:
        raise invalid("--hub cannot be empty: give the hub's URL, or --join the string that has it")
    choose_proxy(file.proxy)
    with occupying(home, "site"), file.bind() as sock, ExitStack() as held:
        ports = ExtraPorts(_open(file.ingress, held), _open(file.gateway_listen, held))
        # All that can be wrong with the options shows before the one-use token is spent.
        tls = file.tls_settings(home)
        nodes = _nodes(file, invitation.domain if invitation else file.domain)
        if invitation:
            _join(home, file, invitation, file.hubs if options["hubs"] else ())
        folder = site_dir(home, file.domain)
        if not (folder / "root.pem").exists():
            advice = f"ask the hub's operator for `hanse domain revoke {file.domain}` and a new join string"
            raise invalid(f"the key of {file.domain}, {folder / 'root.pem'}, is missing: restore it, or {advice}")
        file.publish(home, tls, domain=file.domain, ingress=_local_url(ports.ingress))
        address = file.address or (own_address(file.public_urls()[0]) if file.host in EVERYWHERE else file.host)
        settings = SiteSettings(
            domain=file.domain,
            folder=str(folder),
            home=str(home),
            token_hash=file.token_hash,
            hub_url=file.hubs[0],
            spare_hub_urls=file.hubs[1:],
            hub_root=file.hub_root,
            enrolment_token="",
            nodes=tuple(replace(node, host=address) for node in nodes),
            policy=Policy(
                approves=file.approve == "auto", shares_app_text=file.app_errors == "share", images=file.images
            ),
            gateway=file.gateway,
            url=file.public_urls()[0],
            tls=tls,
            certificate_lifetime=file.certificate_lifetime,
        )
        known_as = fingerprint(Root.open(folder, file.domain).certificate)
        line = f"site {file.domain} {settings.url}, fingerprint {known_as}; its token is in {home / 'client.json'}"

        async def main(stop: asyncio.Event) -> None:
            await Site(settings).run(sock, stop, lambda: say_ready(line), ports)

        run_server(main)


def _open(address: str, held: ExitStack) -> socket.socket | None:
    return held.enter_context(bind(*split_address(address))) if address else None


def _local_url(sock: socket.socket | None) -> str:
    if sock is None:
        return ""
    host, port = sock.getsockname()[:2]
    return f"http://{join_address('127.0.0.1' if host in EVERYWHERE else host, port)}"


def _nodes(file: SiteFile, domain: str) -> list[Node]:
    nodes = [parse_node(domain, text, file.cpu, file.memory) for text in file.nodes or ["node-1"]]
    if len({node.name for node in nodes}) < len(nodes):
        raise invalid(f"two nodes of {domain} have the same name")
    return [with_gateway(node, file.gateway) for node in nodes]


def _join(home: Path, file: SiteFile, join: Join, urls: tuple[str, ...]) -> None:
    if file.domain not in ("", join.domain):
        raise invalid(f"{home} is the site of {file.domain}, and the join string is for {join.domain}; use --home")
    folder, urls = site_dir(home, join.domain), urls or join.urls
    root = Root.open(folder, join.domain)
    if fingerprint(root.certificate) == join.replaces:
        (folder / "root.pem").replace(folder / "root.revoked.pem")
        root = Root.open(folder, join.domain)

    async def apply(url: str) -> str:
        hub_root = await trusted_root(url, join.fingerprint)
        await enrol_site(url, hub_root, root, join.token)
        return hub_root

    file.hub_root = reach_any(urls, apply)
    file.domain, file.hubs, file.joined_with = join.domain, urls, hash_token(join.token)
    file.write(home)
    tell(f"{join.domain} has joined the hub at {urls[0]}, whose fingerprint is {join.fingerprint}")
