"""`hanse agent`: a further machine of a domain."""

import asyncio
import contextlib
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace
from starlette.types import ASGIApp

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
)
from hanse.home.layout import site_dir
from hanse.home.lock import occupying
from hanse.home.nodes import parse_node, with_gateway
from hanse.home.server_files import AgentFile
from hanse.model.errors import invalid
from hanse.model.nodes import Node
from hanse.net.addresses import own_address
from hanse.net.enrolment import enrol_agent
from hanse.net.files import write_atomically
from hanse.net.https import Https
from hanse.net.joining import Join, trusted_root
from hanse.net.keys import hash_token, new_key, private_pem, public_der, read_private_key
from hanse.net.proxies import choose_proxy


@click.command()
@home_option
@join_option
@click.option("--site", metavar="URL", help="In place of the join string's address.")
@click.option("--hub", "hubs", multiple=True, metavar="URL", help="In place of those that the site uses. Repeatable.")
@proxy_option
@node_options
@click.option("--offer", metavar="KEY=VALUE,...", help="Other resources, labels and taints, as in `hanse up --node`.")
@click.option("--listen", metavar="HOST:PORT", help="The port behind --gateway.  [default: none]")
def agent(join: str | None, **options: Any) -> None:
    """Offer this machine as a further node of a domain.

    The first start needs the string from `hanse node invite NAME` at the domain's site. It stays in the foreground,
    and dials the site and the hub. Options are remembered in the home folder. Running jobs carry on when it stops.
    """
    from hanse.agent.remote.server import RemoteAgent
    from hanse.api.server import serve

    home, invitation = chosen_home(), read_join(join, "agent")
    file = AgentFile.read(home)
    file.follow(options)
    if invitation is None and not file.node:
        raise invalid(f"no agent has been set up in {home}: give --join the string from `hanse node invite`")
    if bool(file.gateway) != bool(file.listen):
        raise invalid("--gateway and --listen go together: where partners dial, and the port that this leads to")
    joining = invitation if invitation and hash_token(invitation.token) != file.joined_with else None
    site = joining.urls[0] if joining and not options["site"] else file.site
    if not site:
        raise invalid("--site cannot be empty: give the URL of the domain's site")
    choose_proxy(file.proxy, direct=site)
    with occupying(home, "agent"), file.bind() if file.listen else contextlib.nullcontext() as sock:
        file.tls = "on" if file.gateway.startswith("https:") else "off"
        tls = file.tls_settings(home)
        node = _node(file, joining or file, site)  # a fault in the options must not spend the one-use token
        if joining:
            _join(home, file, joining, site)
        file.write(home)
        folder = site_dir(home, file.domain)
        identity = file.identity(folder)

        async def main(stop: asyncio.Event) -> None:
            async def gateway(app: ASGIApp) -> None:
                await (serve(app, sock, stop, Https(tls) if tls else None) if sock else stop.wait())

            remote = RemoteAgent(node, home, folder, identity, file.site, file.root, file.images)
            await remote.run(file.hubs, gateway, lambda: say_ready(f"agent {node.id} at {node.host}, site {file.site}"))

        run_server(main)


def _node(file: AgentFile, names: Join | AgentFile, site: str) -> Node:
    node = parse_node(names.domain, f"{names.node}:{file.offer}", file.cpu, file.memory)
    return replace(with_gateway(node, file.gateway), host=file.address or own_address(site))


def _join(home: Path, file: AgentFile, join: Join, site: str) -> None:
    from hanse.agent.remote.site_link import IDENTITY, TERMS

    if file.node and (file.domain, file.node) != (join.domain, join.node):
        mine = f"{home} is the home of node {file.domain}/{file.node}"
        raise invalid(f"{mine}, and the join string is for {join.domain}/{join.node}; use --home")
    folder = site_dir(home, join.domain)
    pending = folder / "joining.key"  # so that it can ask again with the same key if the answer is lost
    if not pending.exists():
        write_atomically(pending, private_pem(new_key()))
    key = read_private_key(pending)

    async def apply(url: str) -> tuple[str, bytes]:
        root = await trusted_root(url, join.fingerprint)
        return root, await enrol_agent(url, root, join, public_der(key))

    file.root, certificate = reach_any((site,), apply)
    write_atomically(folder / IDENTITY, private_pem(key) + certificate)
    (folder / TERMS).unlink(missing_ok=True)
    file.domain, file.node, file.site, file.joined_with = join.domain, join.node, site, hash_token(join.token)
    file.write(home)
    pending.unlink()
    tell(f"node {join.node} has joined {join.domain}, whose fingerprint is {join.fingerprint}")
