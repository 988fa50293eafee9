"""A site as a whole: its parts put together, who may call it, and which calls it answers itself."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from hanse.agent.agent import Agent
from hanse.api import checkup, kuscia
from hanse.api.admin_token import AdminToken
from hanse.api.membership import SITE_ROUTES
from hanse.api.peers import SITE_ROUTES as PEER_ROUTES
from hanse.api.server import build_app, serve
from hanse.console.app import Console
from hanse.model import calls
from hanse.model.audit import HUB, SITE
from hanse.model.calls import Call, Caller
from hanse.model.errors import HanseError, forbidden
from hanse.model.findings import Examine
from hanse.model.membership import DropPartner
from hanse.model.services import ListServices
from hanse.model.settings import SiteSettings
from hanse.model.site_calls import DeleteTable, ForSite
from hanse.net.channel import SITE as SITE_NAME
from hanse.net.https import Https
from hanse.net.keys import Root, hash_token
from hanse.site import holdings
from hanse.site.agents import links as remote_agents
from hanse.site.agents.authority import SiteAuthority
from hanse.site.agents.briefings import Briefings
from hanse.site.agents.withheld import Withheld
from hanse.site.api.access import access_routes
from hanse.site.api.logs import log_routes, read_log
from hanse.site.api.tables import table_routes
from hanse.site.api.webhooks import webhook_routes
from hanse.site.approval import calls as consenting
from hanse.site.audit import Audit, Head
from hanse.site.checkup import Doctor
from hanse.site.configs import Configs
from hanse.site.ingress.app import Ingress
from hanse.site.ingress.services import Services
from hanse.site.partners import calls as routing
from hanse.site.partners.departures import Departures
from hanse.site.partners.pins import Partners
from hanse.site.people.session import Session
from hanse.site.people.tokens import Tokens
from hanse.site.policy.file import PolicyFile
from hanse.site.ports import Ports
from hanse.site.sql.mount import SiteParts, SqlMount
from hanse.site.tables.catalogue import Catalogue
from hanse.site.uplink import Uplink
from hanse.site.webhooks import Webhooks
from hanse.store.site import SiteStore

if TYPE_CHECKING:
    from hanse.api.openapi import Operation

R = TypeVar("R")
_EXPLAINING = (
    ListServices,
    calls.GetJob,
    calls.ListJobs,
    calls.ExplainJob,
    calls.WaitForJob,
    calls.ActOnJob,
    calls.WatchJobs,
)


def _operations() -> "Mapping[str, Operation]":
    from hanse.site.api.operations import OPERATIONS

    return OPERATIONS


class Site:
    """It is also the Service of its own parts. People reach it through a Session."""

    def __init__(self, settings: SiteSettings) -> None:
        folder, domain = Path(settings.folder), settings.domain
        self.caller = Caller(domain, person=SITE)
        self._settings = settings
        self._https = Https(settings.tls) if settings.tls else None
        root, store = Root.open(folder, domain, settings.certificate_lifetime), SiteStore(folder / "site.db")
        (folder / "data").mkdir(exist_ok=True)
        self._catalogue = Catalogue(domain, folder / "data", store, private=Path(settings.home))
        self._withheld = Withheld(store)
        self.audit = Audit(folder, store.shelf("audit", Head))
        self.policy = PolicyFile(folder, settings.policy, self.audit)
        self._people = Tokens(domain, store, AdminToken(folder, settings.token_hash))
        self._uplink = Uplink(settings, root, store)
        self.partners = Partners(domain, store, lambda: self.policy.current.pins_first_seen)
        own = calls.SiteAddress(root.certificate, settings.gateway)
        self._routing = routing.PartnerCalls(own, root.issue(SITE_NAME), self.partners, self._uplink, self.audit)
        self.exchange = self._routing.exchange
        self._consenting = consenting.ApprovalCalls(
            root, store, self.policy, self.audit, self._catalogue, self.partners, self.exchange, self._uplink
        )
        self.grants, self.approvals = self._consenting.grants, self._consenting.approvals
        self.configs = Configs(store)
        briefings = Briefings(
            store, self._catalogue, self.configs, self.policy, self.approvals.rules, self.exchange, self.audit
        )
        self._authority = SiteAuthority(
            self.policy,
            self.approvals,
            self.partners,
            self._catalogue,
            self._withheld,
            briefings,
            settings.nodes,
            self._is_member,
        )
        self._agents = [
            Agent(n, folder / "nodes" / n.name, root.issue(n.name), self._authority, private=Path(settings.home))
            for n in settings.nodes
        ]
        self._remote = remote_agents.RemoteAgents(settings, root, store, self._authority, self._uplink, self.audit)
        self._departures = Departures(store, self.partners, self.audit)
        self._examiner = Doctor(settings, root.issue(SITE_NAME), self, self.partners, self.exchange)
        self.partners.on_cut += [self._remote.cut, *(agent.cut for agent in self._agents)]
        self.ingress = Ingress(
            domain, self.exchange, lambda token: self._authenticate(token, None), self._guards_ingress
        )
        self._services = Services(self._uplink, self._agents, self._remote.channels)
        self.ingress.directories.append(self._services.find)
        premises = SiteParts(
            domain, store, self._catalogue, self.audit, self.exchange, self.partners, root.sign, self._answer
        )
        self._sql = SqlMount(premises, self.ingress)
        self.approvals.rules.judges.append(self._sql.judge)
        self._webhooks = Webhooks(domain, store, self.call)
        logs = partial(read_log, self._agents, self._remote, self)
        self._holdings = holdings.Holdings(folder, self._catalogue, self.configs, self.grants, self.audit, logs)

    async def run(self, sock: socket.socket, stop: asyncio.Event, ready: Callable[[], None], ports: Ports) -> None:
        gateways = [route for agent in self._agents for route in agent.routes]
        routes = [*gateways, *log_routes(self._agents, self._remote), *table_routes(self._catalogue), *kuscia.ROUTES]
        routes += access_routes(self._people, self.audit, self.policy)
        routes += webhook_routes(self._webhooks)
        routes += [*self._routing.routes, *self._sql.routes]
        routes += [*self._remote.routes, *SITE_ROUTES, *PEER_ROUTES, *checkup.ROUTES]
        console = Console()
        routes += console.routes
        self._sql.resume()
        app, rpcs = build_app(self._authenticate, routes, described=_operations), kuscia.rpcs(self._authenticate)
        serving = asyncio.create_task(serve(console.around(app), sock, stop, self._https, rpcs=rpcs))
        beside = asyncio.create_task(ports.serve(self.ingress, [*gateways, *self.exchange.routes], stop))
        linking = asyncio.create_task(self._link(ready))
        await asyncio.wait([serving, linking], return_when=asyncio.FIRST_COMPLETED)
        stop.set()
        linking.cancel()
        await asyncio.gather(self.exchange.close(), self._sql.close())
        await asyncio.gather(serving, beside)
        with contextlib.suppress(asyncio.CancelledError):
            await linking

    async def _link(self, ready: Callable[[], None]) -> None:
        await self._uplink.enrol()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._webhooks.run())
            tasks.create_task(self._services.run())
            tasks.create_task(self._remote.keep_hub_told())
            tasks.create_task(self._uplink.run(self._answer_hub))
            hub_urls = (self._settings.hub_url, *self._settings.spare_hub_urls)
            for agent in self._agents:
                tasks.create_task(agent.run(hub_urls, self._settings.hub_root))
            while not await self._all_offered():
                await asyncio.sleep(0.02)
            ready()

    async def _all_offered(self) -> bool:
        try:
            nodes = await self._uplink.call(calls.ListNodes())
        except HanseError:
            return False
        return {node.name for node in self._settings.nodes} <= {node.name for node in nodes if node.state == "Ready"}

    def _authenticate(self, token: str, domain: str | None) -> Session:
        session = Session(partial(self._people.caller, hash_token(token)), self._answer, self.audit)
        self._require_own(domain or self._settings.domain)
        return session

    def _is_member(self, node: str) -> bool:
        return bool(self._remote.members.membership(node))

    def _guards_ingress(self) -> bool:
        return bool(self.policy.fault) or not self.policy.current.open_ingress

    def _require_own(self, domain: str) -> None:
        if domain != self._settings.domain:
            raise forbidden(f"this token acts for {self._settings.domain} only, not {domain[:63]!r}")

    async def call(self, call: Call[R]) -> R:
        return await self._answer(call, self.caller)

    async def _answer(self, call: Call[R], caller: Caller) -> R:
        match call:
            case _ if isinstance(call, routing.CALLS):
                return cast(R, await self._routing.answer(call))
            case _ if isinstance(call, remote_agents.CALLS):
                return cast(R, await self._remote.answer(call))
            case Examine():
                return cast(R, await self._examiner.examine(call.name, self.policy.current.sandbox))
            case _ if isinstance(call, holdings.CALLS):
                return cast(R, await self._holdings.answer(call, caller))
            case calls.PutTable() | calls.GetTable() | calls.ListTables():
                return cast(R, self._answer_tables(call))
            case _ if isinstance(call, consenting.CALLS):
                answer = cast(R, await self._consenting.answer(call, caller))
            case _:
                answer = await self._uplink.call(call)
        restoring = isinstance(call, _EXPLAINING) and not self._authority.shares_app_text
        return self._withheld.restore(answer) if restoring else answer

    async def _act_for_hub(self, call: ForSite) -> object:
        self._require_own(call.domain)
        if not self.policy.current.trusts_hub or (isinstance(call.call, DeleteTable) and call.call.with_content):
            refusal = f"the policy of {call.domain} lets only its own people do this; send it to its site"
            self.audit.record(HUB, "site.act", type(call.call).__name__, refusal, refused=True, durable=False)
            raise forbidden(refusal)
        session = Session(lambda: Caller(call.domain, person=HUB), self._answer, self.audit)
        return await session.call(cast(Call[object], call.call))

    async def _answer_hub(self, call: Call[Any]) -> object:
        match call:
            case _ if isinstance(call, routing.HUB_CALLS):
                return await self._routing.answer_hub(call, self.policy.current.trusts_hub)
            case DropPartner():
                self._departures.hear(call)
                return None
            case ForSite():
                return await self._act_for_hub(call)
            case calls.ReviewJob():
                return await self.approvals.review(call)
            case calls.RecordApproval():
                self.approvals.approve_for_operator(call.job_id, call.run)
                return None
            case calls.PutTable():
                self._consenting.let_operator("table.register", call.table.name, "register tables", audited=True)
                return self._answer_tables(call)
            case calls.GetTable() | calls.ListTables():
                self._consenting.let_operator("table.list", "", "look at tables")
                return self._answer_tables(call)
            case _:
                raise forbidden(f"a site does not take {type(call).__name__} from the hub")

    def _answer_tables(self, call: calls.PutTable | calls.GetTable | calls.ListTables) -> object:
        match call:
            case calls.PutTable():
                self._require_own(call.table.domain)
                return self._catalogue.put(call.table)
            case calls.GetTable():
                self._require_own(call.domain)
                return self._catalogue.get(call.name)
            case calls.ListTables():
                self._require_own(call.domain)
                return tuple(self._catalogue.all())
