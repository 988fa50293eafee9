"""A site as a whole: its parts put together, who may call it, and which calls it answers itself."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from hanse.agent.agent import Agent
from hanse.api import kuscia
from hanse.api.admin_token import AdminToken
from hanse.api.server import build_app, serve
from hanse.model import calls
from hanse.model.apps import App
from hanse.model.audit import HUB, SITE
from hanse.model.calls import Call, Caller, Verb
from hanse.model.checks import check_definition
from hanse.model.errors import HanseError, Problem
from hanse.model.grants import DeleteGrant, ListGrants, PutGrant
from hanse.model.settings import SiteSettings
from hanse.model.site_calls import DeleteTable, ForSite
from hanse.model.views import FINAL, Approval
from hanse.net.channel import SITE as SITE_NAME
from hanse.net.https import Https
from hanse.net.keys import Root, hash_token
from hanse.site import holdings, routing
from hanse.site.access_routes import access_routes
from hanse.site.audit import Audit, Head
from hanse.site.catalogue import Catalogue
from hanse.site.configs import Configs
from hanse.site.doors import Doors
from hanse.site.gate import Gate
from hanse.site.grants import Grants
from hanse.site.ingress import Ingress
from hanse.site.log_routes import log_routes, read_log
from hanse.site.people import People
from hanse.site.policy import PolicyFile
from hanse.site.session import Session
from hanse.site.table_routes import table_routes
from hanse.site.uplink import Uplink
from hanse.site.withheld import Withheld
from hanse.store.site import SiteStore

R = TypeVar("R")
_EXPLAINING = (calls.GetJob, calls.ListJobs, calls.ExplainJob, calls.WaitForJob, calls.ActOnJob, calls.WatchJobs)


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
        self.grants = Grants(domain, store, root.sign)
        self._people = People(domain, store, AdminToken(folder, settings.token_hash))
        self._gate = Gate(domain, self.policy, store, self._catalogue, self._withheld)
        self._uplink = Uplink(settings, root, store)
        self._agents = [Agent(n, folder / "nodes" / n.name, root.issue(n.name), self._gate) for n in settings.nodes]
        self.partners = self._gate.partners
        self.partners.on_cut += [agent.cut for agent in self._agents]
        self.partners.on_removal.append(lambda partner: self.grants.drop(to=partner))
        own = calls.SiteAddress(root.certificate, settings.gateway)
        self._routing = routing.Routing(own, root.issue(SITE_NAME), self.partners, self._uplink, self.audit)
        self.exchange = self._routing.exchange
        self.ingress = Ingress(
            domain, self.exchange, lambda token: self._authenticate(token, None).caller, self._guards_ingress
        )
        self.configs = Configs(store)
        logs = partial(read_log, self._agents, self)
        self._holdings = holdings.Holdings(folder, self._catalogue, self.configs, self.grants, self.audit, logs)

    async def run(self, sock: socket.socket, stop: asyncio.Event, ready: Callable[[], None], doors: Doors) -> None:
        gateways = [route for agent in self._agents for route in agent.routes]
        routes = [*gateways, *log_routes(self._agents), *table_routes(self._catalogue), *kuscia.ROUTES]
        routes += access_routes(self._people, self.audit, self.policy)
        routes += self._routing.routes
        app, rpcs = build_app(self._authenticate, routes), kuscia.rpcs(self._authenticate)
        serving = asyncio.create_task(serve(app, sock, stop, self._https, rpcs=rpcs))
        beside = asyncio.create_task(doors.serve(self.ingress, [*gateways, *self.exchange.routes], stop))
        linking = asyncio.create_task(self._link(ready))
        await asyncio.wait([serving, linking], return_when=asyncio.FIRST_COMPLETED)
        stop.set()
        linking.cancel()
        await self.exchange.close()
        await asyncio.gather(serving, beside)
        with contextlib.suppress(asyncio.CancelledError):
            await linking

    async def _link(self, ready: Callable[[], None]) -> None:
        await self._uplink.enrol()
        async with asyncio.TaskGroup() as tasks:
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

    def _guards_ingress(self) -> bool:
        return bool(self.policy.fault) or not getattr(self.policy.current, "open_ingress", False)

    def _require_own(self, domain: str) -> None:
        if domain != self._settings.domain:
            raise HanseError(
                Problem.FORBIDDEN, f"this token acts for {self._settings.domain} only, not {domain[:63]!r}"
            )

    async def call(self, call: Call[R]) -> R:
        return await self._answer(call, self.caller)

    async def _answer(self, call: Call[R], caller: Caller) -> R:
        match call:
            case _ if isinstance(call, routing.CALLS):
                return cast(R, await self._routing.answer(call))
            case _ if isinstance(call, holdings.CALLS):
                return cast(R, await self._holdings.answer(call, caller))
            case PutGrant():
                self._catalogue.get(call.grant.table)
                return cast(R, self.grants.put(call.grant, call.replace))
            case ListGrants():
                return cast(R, self.grants.all())
            case DeleteGrant():
                self.grants.delete(call.name)
                return cast(R, None)
            case calls.PutTable() | calls.GetTable() | calls.ListTables():
                return cast(R, await self._answer_hub(call))
            case calls.Define(definition=App() as app):
                return cast(R, await self._define_app(call, app))
            case calls.Undefine(kind="app"):
                self._gate.disallow(name=call.name)
            case calls.ActOnJob(verb=Verb.APPROVE):
                job = (await self._uplink.call(calls.GetJob(call.name))).view
                if job.phase not in FINAL and job.approvals[self._settings.domain] is not Approval.APPROVED:
                    self._gate.approve(job.id, job.run)
            case _:
                pass
        answer = await self._uplink.call(call)
        restoring = isinstance(call, _EXPLAINING) and not self._gate.shares_app_text
        return self._withheld.restore(answer) if restoring else answer

    async def _define_app(self, call: calls.Define, app: App) -> calls.Applied:
        check_definition(app)
        version = self._gate.allow(app)
        try:
            return await self._uplink.call(call)
        except HanseError as error:
            if version and error.problem is not Problem.UNAVAILABLE:
                self._gate.disallow(version=version)
            raise

    async def _act_for_hub(self, call: ForSite) -> object:
        self._require_own(call.domain)
        if not self.policy.current.trusts_hub or (isinstance(call.call, DeleteTable) and call.call.with_content):
            refusal = f"the policy of {call.domain} lets only its own people do this; send it to its site"
            self.audit.record(HUB, "site.act", type(call.call).__name__, refusal, refused=True, durable=False)
            raise HanseError(Problem.FORBIDDEN, refusal)
        session = Session(lambda: Caller(call.domain, person=HUB), self._answer, self.audit)
        return await session.call(cast(Call[object], call.call))

    async def _answer_hub(self, call: Call[Any]) -> object:
        match call:
            case _ if isinstance(call, routing.HUB_CALLS):
                return await self._routing.answer_hub(call, self.policy.current.trusts_hub)
            case ForSite():
                return await self._act_for_hub(call)
            case calls.ReviewJob():
                return await self._gate.review(call)
            case calls.RecordApproval():
                self._gate.approve(call.job_id, call.run)
                return None
            case calls.PutTable():
                self._require_own(call.table.domain)
                return self._catalogue.put(call.table)
            case calls.GetTable():
                self._require_own(call.domain)
                return self._catalogue.get(call.name)
            case calls.ListTables():
                self._require_own(call.domain)
                return tuple(self._catalogue.all())
            case _:
                raise HanseError(Problem.FORBIDDEN, f"a site does not take {type(call).__name__} from the hub")
