"""How a node's tunnels reach another domain's node: at a gateway, or through the hub."""

from collections.abc import Callable

from hanse.agent.authority import Authority
from hanse.model.calls import OpenRelay
from hanse.net.channel import Channel
from hanse.net.relaying import Dialler, Link, Reached, open_relayed
from hanse.net.secure import Broken, Wire

TUNNEL_PATH = "/hanse/v1/tunnel"


class Ways:
    def __init__(self, domain: str, authority: Authority, hub: Callable[[], Channel | None]) -> None:
        self._domain = domain
        self._authority = authority
        self._hub = hub
        self._dialler = Dialler()

    async def open(self, node: str, announced: str, attempt: str) -> Reached:
        """Raises Broken if it cannot be reached now, and HanseError if this domain's site forbids it."""
        domain, _, name = node.partition("/")
        route = await self._authority.passage(self._domain, domain)
        gateway = f"{route.gateway.rstrip('/')}{TUNNEL_PATH}/{name}" if route.gateway else announced

        async def relay() -> Wire:
            if (channel := self._hub()) is None:
                raise Broken("this node has no link to the hub")
            return await open_relayed(Link(channel, channel.url), OpenRelay(self._domain, domain, name, attempt))

        return await self._dialler.reach("" if route.relayed else gateway, f"/{attempt}/{self._domain}", relay)

    async def admit(self, domain: str) -> None:
        """Raises HanseError if this domain's site takes no stream from there."""
        await self._authority.passage(domain, self._domain)
