"""Sites' exchanges in this process, linked over real sockets to hubs that do nothing but relay."""

import asyncio
import contextlib
import socket

from starlette.applications import Starlette
from starlette.routing import WebSocketRoute

from hanse.api.server import serve
from hanse.hub.relay import Relay
from hanse.model.calls import SiteAddress
from hanse.net.channel import LINK_PATH, SITE, Channel, link_url
from hanse.net.keys import HUB, Root
from hanse.net.relaying import Link
from hanse.net.secure import accept, connect
from hanse.site.audit.log import Audit
from hanse.site.partners.calls import PartnerCalls
from hanse.site.partners.exchange import Exchange
from hanse.site.partners.pins import Partners
from hanse.store.site import SiteStore
from tests.agent.rig import until


class Network:
    def __init__(self, base):
        self.base = base
        self._stop = asyncio.Event()
        self._servers, self._tasks, self.closers = [], [], []

    def serve(self, app):
        sock = socket.create_server(("127.0.0.1", 0))
        self._servers.append(asyncio.create_task(serve(app, sock, self._stop)))
        return f"http://127.0.0.1:{sock.getsockname()[1]}"

    def spawn(self, work):
        self._tasks.append(asyncio.create_task(work))

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, base):
        network = cls(base)
        try:
            yield network
        finally:
            for task in network._tasks:
                task.cancel()
            await asyncio.gather(*network._tasks, *(close() for close in network.closers), return_exceptions=True)
            network._stop.set()
            await asyncio.gather(*network._servers)


class Hub:
    def __init__(self, network, name="hub"):
        self.network = network
        self.key = Root.open(network.base / name, HUB)
        self.roots, self.channels = {}, {}
        self.relay = Relay(self)
        self.url = network.serve(
            Starlette(routes=[WebSocketRoute(LINK_PATH + "/{domain}", self._link), *self.relay.routes])
        )
        self._peer = None

    def root(self, domain):
        return self.roots.get(domain, "")

    def channel(self, domain, name):
        return self.channels.get(domain)

    async def _link(self, websocket):
        domain = websocket.path_params["domain"]
        root = self.roots.get(domain) or self._peer.key.certificate
        self.channels[domain] = channel = Channel(await accept(websocket, self.key.issue("hub"), root))
        origins = (domain,) if domain in self.roots else self._peer.roots
        await channel.run(on_call=lambda call: self.relay.answer(call, Link(channel), origins))

    async def peer_with(self, other):
        """This hub dials, and is never dialled by the other."""
        other._peer = self
        stream = await connect(link_url(other.url, "peer"), self.key.issue("hub"), other.key.certificate)
        link = Link(Channel(stream), other.url)
        self.network.spawn(link.channel.run(on_call=lambda call: self.relay.answer(call, link, other.roots)))
        back = Link(await until(lambda: other.channels.get("peer")))
        self.relay.peer_link = lambda domain: link if domain in other.roots else None
        other.relay.peer_link = lambda domain: back if domain in self.roots else None

    async def site(self, domain, folder=""):
        site = Site(self.network.base / (folder or domain), domain)
        self.roots[domain] = site.root.certificate
        self.channels.pop(domain, None)
        stream = await connect(link_url(self.url, domain), site.root.issue(SITE), self.key.certificate)
        site.link = Channel(stream, url=self.url)
        self.network.spawn(site.link.run(on_call=lambda call: site.calls.answer_hub(call, False)))
        self.network.closers.append(site.exchange.close)
        await until(lambda: domain in self.channels)
        return site


class Site:
    def __init__(self, folder, domain):
        self.root = Root.open(folder, domain)
        self.partners = Partners(domain, SiteStore(None), lambda: True)
        own = SiteAddress(self.root.certificate)
        self.exchange = Exchange(self.root.issue(SITE), self.partners, self)
        self.calls = PartnerCalls(own, self.partners, self.exchange, self, Audit(folder))
        self.link = None

    async def channel(self):
        return self.link

    async def call(self, call):
        return await self.link.call(call)
