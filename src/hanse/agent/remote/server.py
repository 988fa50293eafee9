"""The process of an agent that is not part of its site's."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from starlette.routing import Router
from starlette.types import ASGIApp

from hanse.agent.agent import Agent
from hanse.agent.folders import Folders
from hanse.agent.remote.authority import RemoteAuthority
from hanse.agent.remote.site_link import SiteLink
from hanse.model.nodes import Node
from hanse.net.keys import Identity

_SITE_SECONDS = 3  # well within the time that the hub gives a node to come back


class RemoteAgent:
    def __init__(
        self,
        node: Node,
        home: Path,
        folder: Path,
        identity: Identity,
        site_url: str,
        root: str,
        images: Mapping[str, str],
    ) -> None:
        """`folder` is the domain's, laid out as at a site."""
        own = folder / "nodes" / node.name
        self._link = SiteLink(site_url, root, identity, folder, Folders(own))
        self._authority = RemoteAuthority(self._link, images)
        self._agent = Agent(node, own, identity, self._authority, private=home)
        self._link.on_cut = self._cut
        self._link.dial = self._agent.dial_service

    def _cut(self, partner: str) -> None:
        self._authority.withdraw_passages(partner)
        self._agent.cut(partner)

    async def run(
        self,
        hub_urls: tuple[str, ...],
        gateway: Callable[[ASGIApp], Awaitable[None]],
        ready: Callable[[], None],
    ) -> None:
        """Until `gateway`, which serves partners' tunnels, returns. Without `hub_urls` it takes the site's."""

        async def work() -> None:
            await self._link.know_terms(_SITE_SECONDS)
            await self._agent.run(hub_urls or self._link.terms.hub_urls, self._link.terms.hub_root)

        async def announce() -> None:
            await self._agent.offered.wait()
            ready()

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in (self._link.run(), work(), announce())]
            await gateway(Router(self._agent.routes))
            for task in tasks:
                task.cancel()
