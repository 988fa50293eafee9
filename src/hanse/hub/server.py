"""The hub as a whole: its parts put together, who may call it, and where each call goes."""

import asyncio
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from hanse.api.admin_token import AdminToken
from hanse.api.routes import doctor, kuscia
from hanse.api.routes.membership import HUB_ROUTES
from hanse.api.routes.peers import HUB_ROUTES as PEER_ROUTES
from hanse.api.server import build_app, serve
from hanse.console.app import Console
from hanse.hub import domain_calls, service_calls
from hanse.hub.checkup import examine
from hanse.hub.definition_calls import DefinitionCalls
from hanse.hub.domains import Domains
from hanse.hub.job_calls import JobCalls
from hanse.hub.ledger import Ledger, Timing
from hanse.hub.links import Links
from hanse.hub.loop import Loop
from hanse.hub.peering import peers
from hanse.hub.route_calls import pass_on
from hanse.model import calls
from hanse.model.calls import Call, Caller
from hanse.model.errors import HanseError, Problem
from hanse.model.findings import Examine
from hanse.model.monitoring import Measure
from hanse.model.peers import ListPeers, PeerList
from hanse.model.settings import HubSettings
from hanse.model.site_calls import ForSite, IssueCertificate
from hanse.model.views import DomainView
from hanse.net.channel import Channel
from hanse.net.https import Https
from hanse.net.issuing import issue
from hanse.net.joining import introduction_route
from hanse.net.keys import HUB, Root, fingerprint, token_matches
from hanse.store.hub import HubStore

R = TypeVar("R")


class Hub:
    def __init__(self, settings: HubSettings, store: HubStore | None = None) -> None:
        folder, self._settings = Path(settings.folder), settings
        self._operator_token = AdminToken(folder, settings.token_hash)
        self._store = store or HubStore(folder / "hub.db")
        self._domains = Domains(self._store)
        self._domains.invite(settings.invitations)
        timing = Timing(settings.lost_after, settings.keep_finished, settings.keep_deleted)
        self._loop = Loop(Ledger(self._store, timing, time.time()), self._domains.names)
        silence = min(max(settings.lost_after / 2, 1.5), 15)
        self._root = Root.open(folder, HUB, settings.certificate_lifetime)
        self._https = Https(settings.tls) if settings.tls else None
        self._links = Links(self._loop, self._domains, self._root.issue("hub"), silence)
        self._membership = domain_calls.DomainCalls(
            settings, self._root.certificate, self._loop, self._links, self._domains
        )
        self._peers = peers.Peers(self._loop, self._domains, self._links, self._root, settings.urls, silence)
        self._jobs = JobCalls(self._loop, self._links, self._domains, self._peers.links)
        self._peers.offer = self._jobs.offer
        self._services = service_calls.ServiceCalls(self._loop.ledger)
        self._definitions = DefinitionCalls(self._loop, self._domains)

    async def run(self, sock: socket.socket, stop: asyncio.Event, ready: Callable[[], None]) -> None:
        await self._loop.change(lambda now: self._loop.ledger.ensure_default_queues(self._domains.names, now))
        links = self._links.routes(lambda domain, call: self.answer(Caller(domain), call), self._greet)
        console = Console()
        app = build_app(
            self._authenticate,
            [
                *links,
                *console.routes,
                *kuscia.ROUTES,
                *HUB_ROUTES,
                *doctor.ROUTES,
                *PEER_ROUTES,
                *self._peers.routes,
                introduction_route(self._root.certificate),
            ],
        )
        self._membership.resume()
        ready()
        closing = asyncio.create_task(stop.wait())
        closing.add_done_callback(lambda _: self._links.close())
        closing.add_done_callback(lambda _: self._peers.links.close())
        self._peers.links.start()
        await serve(console.around(app), sock, stop, self._https, rpcs=kuscia.rpcs(self._authenticate))

    def _greet(self, domain: str) -> None:
        self._membership.brief(domain)
        self._peers.brief(domain)
        self._jobs.deliver_soon(domain)

    def _authenticate(self, token: str, domain: str | None) -> "_Session":
        if not token_matches(token, self._operator_token.hash):
            message = "the token is not the operator's; a domain's token is for that domain's site"
            raise HanseError(Problem.UNAUTHENTICATED, message)
        if domain is not None:
            self._domains.require(domain)
        return _Session(self, Caller(domain, operator=True))

    async def answer(self, caller: Caller, call: Call[Any]) -> object:
        jobs, definitions = self._jobs, self._definitions
        match call:
            case calls.SubmitJob():
                return await jobs.submit(caller, call)
            case calls.GetJob():
                return jobs.get(caller, call)
            case calls.WaitForJob():
                return await jobs.wait(caller, call)
            case calls.ActOnJob():
                return await jobs.act(caller, call)
            case calls.ListJobs():
                return jobs.list(caller, call)
            case calls.ExplainJob():
                return jobs.explain(caller, call)
            case calls.WatchJobs():
                return await jobs.watch(caller, call)
            case calls.Define():
                return await definitions.define(caller, call)
            case calls.Undefine():
                await definitions.undefine(caller, call)
                return None
            case calls.ListDefinitions():
                return definitions.list(caller, call)
            case calls.ListQueues():
                return tuple(self._loop.ledger.world.scheduler.queue_views(caller.domain))
            case Measure():
                return await self._loop.ledger.meters.read(self._loop.ledger.world, caller.domain)
            case calls.ListNodes():
                return definitions.nodes(caller.domain)
            case calls.DrainNode():
                return await definitions.drain(caller, call)
            case calls.RetireNode():
                await definitions.retire(caller, call)
                return None
            case _ if isinstance(call, domain_calls.CALLS):
                return await self._membership.answer(caller, call)
            case _ if isinstance(call, service_calls.CALLS):
                return await self._services.answer(caller, call)
            case _ if isinstance(call, peers.CALLS):
                return await self._peers.answer(caller, call)
            case Examine() if caller.operator:
                domains = [self._domain_view(Caller(None), name) for name in sorted(self._domains.names)]
                known = cast(PeerList, await self.answer(caller, ListPeers())).peers
                return await examine(self._settings, fingerprint(self._root.certificate), domains, known, call.name)
            case calls.ListDomains():
                own = (self._domain_view(caller, name) for name in sorted(self._domains.names))
                return (*own, *self._peers.domain_views())
            case calls.ListRoutes() if caller.operator and caller.domain and not self._domains.root(caller.domain):
                return ()
            case calls.PutRoute() | calls.ListRoutes() | calls.CheckRoute() if caller.operator:
                return await pass_on(call, caller, self._links, set(filter(self._domains.root, self._domains.names)))
            case IssueCertificate() if caller.operator:
                return await asyncio.to_thread(issue, Path(self._settings.folder), "hub", call)
            case calls.PutTable() if caller.operator:
                return await self._joined(call.table.domain).call(call)
            case calls.GetTable() | calls.ListTables() | ForSite() if caller.operator:
                return await self._joined(call.domain).call(cast(Call[object], call))
            case _:
                raise HanseError(Problem.FORBIDDEN, f"the hub does not take {type(call).__name__} from this caller")

    def _joined(self, domain: str) -> Channel:
        """Waiting does not help for a site that has never joined, so that is not UNAVAILABLE."""
        if domain in self._domains.names and not self._domains.root(domain):
            raise HanseError(Problem.CONFLICT, f"{domain} has not joined yet; start its site with its join string")
        return self._links.site(domain)

    def _domain_view(self, caller: Caller, name: str) -> DomainView:
        nodes = self._definitions.nodes(name) if caller.domain in (None, name) else ()
        return DomainView(name, name in self._links.sites, self._domains.root(name), nodes, self._domains.state(name))


class _Session:
    def __init__(self, hub: Hub, caller: Caller) -> None:
        self._hub = hub
        self.caller = caller

    async def call(self, call: Call[R]) -> R:
        return cast(R, await self._hub.answer(self.caller, call))
