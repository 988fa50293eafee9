"""The hub's end of the links that sites and agents open."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hanse.core.events import Linked, Listed, Reported, Unlinked
from hanse.hub.domains import Domains
from hanse.hub.loop import Loop
from hanse.hub.relay import Relay
from hanse.model.calls import Call, FindSite, OfferNode, OpenRelay
from hanse.model.errors import HanseError, Problem
from hanse.model.names import check_name
from hanse.model.nodes import Node
from hanse.model.orders import Dismiss, Forget, Holding, Order, Report, Started
from hanse.net.channel import LINK_PATH, SITE, Channel, Message
from hanse.net.enrolment import hear_site
from hanse.net.keys import Identity
from hanse.net.probes import probe_route
from hanse.net.relaying import Link
from hanse.net.secure import REVOKED, Broken, SecureStream, accept, refuse


class Links:
    def __init__(self, loop: Loop, domains: Domains, identity: Identity, silence: float) -> None:
        self.sites: dict[str, Channel] = {}
        self._agents: dict[str, Channel] = {}
        self._open: set[Channel] = set()  # also those of agents that have not offered their node yet
        self._loop = loop
        self._domains = domains
        self._identity = identity
        self._silence = silence
        self.relay = Relay(self)
        loop.send = self._send
        loop.on_reload.append(self._drop_agents)

    def routes(
        self, answer: Callable[[str, Call[Any]], Awaitable[object]], on_site: Callable[[str], None]
    ) -> list[WebSocketRoute]:
        """`answer(domain, call)` serves sites' calls; `on_site(domain)` hears that one has linked."""

        async def link(websocket: WebSocket) -> None:
            domain = websocket.path_params["domain"]
            if not (root := self._domains.root(domain)):
                return await refuse(
                    websocket, "the hub has no key of this domain: it was revoked or removed, or never joined"
                )
            try:
                channel = Channel(await accept(websocket, self._identity, root, self._is_barred), self._silence)
            except Broken:
                return None
            self._open.add(channel)
            try:
                if self._is_barred(channel) or self._domains.root(domain) != root:  # perhaps during the handshake
                    await refuse(websocket, REVOKED)
                elif channel.peer.name == SITE:
                    await serve_site(channel, domain)
                else:
                    await self._serve_agent(channel, root)
            finally:
                self._open.discard(channel)

        async def serve_site(channel: Channel, domain: str) -> None:
            _replace(self.sites, domain, channel)
            on_site(domain)

            async def on_call(call: Call[Any]) -> object:
                if isinstance(call, FindSite | OpenRelay):
                    return await self.relay.answer(call, Link(channel), (domain,))
                return await answer(domain, call)

            try:
                await channel.run(on_call=on_call)
            finally:
                if self.sites.get(domain) is channel:
                    del self.sites[domain]

        async def enrol(websocket: WebSocket) -> None:
            await hear_site(websocket, self._identity, partial(self._domains.enrol, websocket.path_params["domain"]))

        own = [WebSocketRoute(LINK_PATH + "/{domain}", link), WebSocketRoute(LINK_PATH + "/{domain}/enrol", enrol)]
        probe = probe_route(self._identity, self._domains.root, self._is_barred)
        return [*own, probe, *self.relay.routes]

    def cut_revoked(self) -> tuple[str, ...]:
        """Returns the nodes whose agents it has cut off. Their replicas must not run on for jobs that have failed."""
        before = set(self._agents)
        for channel in self._open:
            if self._is_barred(channel):
                channel.close(None if channel.peer.name == SITE else Dismiss())
                for channels, name in ((self.sites, channel.peer.domain), (self._agents, "/".join(channel.peer))):
                    if channels.get(name) is channel:
                        del channels[name]
        return tuple(sorted(before - self._agents.keys()))

    def _is_barred(self, caller: Channel | SecureStream) -> bool:
        return self._domains.is_barred(caller.peer.domain, caller.membership)

    def root(self, domain: str) -> str:
        return self._domains.root(domain)

    def channel(self, domain: str, name: str) -> Channel | None:
        return self.sites.get(domain) if name == SITE else self._agents.get(f"{domain}/{name}")

    def site(self, domain: str) -> Channel:
        self._domains.require(domain)
        if domain not in self.sites:
            raise HanseError(Problem.UNAVAILABLE, f"the site of {domain} has no link to the hub")
        return self.sites[domain]

    async def _serve_agent(self, channel: Channel, root: str) -> None:
        node_id, loop, listed = "/".join(channel.peer), self._loop, False

        async def on_call(call: Call[Any]) -> object:
            if isinstance(call, OpenRelay):
                return await self.relay.answer(call, Link(channel), (channel.peer.domain,))
            if not isinstance(call, OfferNode) or call.node.id != node_id:
                raise HanseError(Problem.FORBIDDEN, f"agent {node_id} may only offer its own node")
            check_name("the node's name", call.node.name, 63)
            _replace(self._agents, node_id, channel)
            await loop.change(lambda now: link(call.node, now))
            return None

        def link(node: Node, now: float) -> None:
            if not channel.closed:  # else a reload has dropped it, and no Unlinked would follow
                loop.ledger.apply(Linked(node, root), now)

        def on_message(message: Message) -> None:
            nonlocal listed
            if isinstance(message, Holding):
                if not listed:
                    loop.tell(Listed(node_id, message.attempts))
                listed = True
                kept = loop.ledger.store.kept(message.job_ids)
                if gone := tuple(id for id in message.job_ids if id not in kept):
                    channel.send(Forget(gone))
            elif isinstance(message, Started):
                loop.mention(Reported(node_id, message))
            elif isinstance(message, Report):
                loop.tell(Reported(node_id, message))

        try:
            await channel.run(on_message, on_call)
        finally:
            if self._agents.get(node_id) is channel:
                del self._agents[node_id]
                loop.tell(Unlinked(node_id))

    def _send(self, node: str, order: Order) -> None:
        if channel := self._agents.get(node):
            channel.send(order)

    def _drop_agents(self) -> None:
        """They dial again and repeat their reports, which the hub could not keep."""
        for channel in self._agents.values():
            channel.close()
        self._agents.clear()

    def close(self) -> None:
        self.relay.close()
        for channel in self.sites.values():
            channel.close()
        self._drop_agents()


def _replace(channels: dict[str, Channel], name: str, channel: Channel) -> None:
    if channels.get(name, channel) is not channel:
        channels[name].close()
    channels[name] = channel
