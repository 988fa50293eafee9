"""A site as a whole: its parts put together, who may call it, and which calls it answers itself."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from starlette.routing import BaseRoute

from hanse.agent.agent import Agent
from hanse.api.admin_token import AdminToken
from hanse.api.routes import doctor, kuscia, membership, peers
from hanse.api.server import build_app, serve
from hanse.console.app import Console
from hanse.model import calls
from hanse.model.audit import HUB, SITE
from hanse.model.calls import Call, Caller
from hanse.model.errors import HanseError, forbidden
from hanse.model.findings import Examine
from hanse.model.membership import DropPartner, InviteAgent, RevokeAgent
from hanse.model.services import ListServices
from hanse.model.settings import SiteSettings
from hanse.model.site_calls import ChangeConfigs, DeleteTable, ForSite, IssueCertificate, ReadConfigs, ReadLog
from hanse.net.channel import SITE as SITE_NAME
from hanse.net.https import Https
from hanse.net.issuing import issue
from hanse.net.keys import Root, hash_token
from hanse.site.agents.authority import SiteAuthority
from hanse.site.agents.briefings import Briefings
from hanse.site.agents.links import RemoteAgents
from hanse.site.agents.logs import Choice, Logs
from hanse.site.agents.members import Members
from hanse.site.agents.withheld import Withheld
from hanse.site.api.approval import approval_routes
from hanse.site.api.audit import audit_routes
from hanse.site.api.logs import log_routes
from hanse.site.api.partners import ROUTES as PARTNER_ROUTES
from hanse.site.api.people import token_routes
from hanse.site.api.tables import table_routes
from hanse.site.api.webhooks import webhook_routes
from hanse.site.approval.calls import CALLS as APPROVAL_CALLS
from hanse.site.approval.calls import ApprovalCalls
from hanse.site.audit.log import Audit, Head
from hanse.site.configs import Configs
from hanse.site.doctor import Doctor
from hanse.site.ingress.app import Ingress
from hanse.site.ingress.services import Services
from hanse.site.partners.calls import CALLS as PARTNER_CALLS
from hanse.site.partners.calls import HUB_CALLS, PartnerCalls
from hanse.site.partners.departures import Departures
from hanse.site.partners.exchange import Exchange
from hanse.site.partners.pins import Partners
from hanse.site.people.session import Session, require_own
from hanse.site.people.tokens import Tokens
from hanse.site.policy.file import PolicyFile
from hanse.site.ports import ExtraPorts
from hanse.site.sql.mount import SiteParts, SqlMount
from hanse.site.tables.calls import CALLS as TABLE_CALLS
from hanse.site.tables.calls import TableCalls
from hanse.site.tables.catalogue import Catalogue
from hanse.site.uplink import Uplink
from hanse.site.webhooks import Webhooks
from hanse.store.site import SiteStore

if TYPE_CHECKING:
    from hanse.api.openapi import Operation

R = TypeVar("R")
_WITH_REASONS = (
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
        folder, home, domain = Path(settings.folder), Path(settings.home), settings.domain
        self.caller = Caller(domain, person=SITE)
        self._settings = settings
        self._https = Https(settings.tls) if settings.tls else None
        root, store = Root.open(folder, domain, settings.certificate_lifetime), SiteStore(folder / "site.db")
        self._audit = audit = Audit(folder, store.shelf("audit", Head))
        self._policy = policy = PolicyFile(folder, settings.policy, audit)
        self._tokens = Tokens(domain, store, AdminToken(folder, settings.token_hash))
        self._hub = hub = Uplink(settings, root, store)
        self._configs = Configs(store)
        self._webhooks = Webhooks(domain, store, self.call)

        (folder / "data").mkdir(exist_ok=True)
        self._catalogue = catalogue = Catalogue(domain, folder / "data", store, private=home)
        self._table_calls = TableCalls(catalogue)

        partners = Partners(domain, store, lambda: policy.current.pins_first_seen)
        self._exchange = exchange = Exchange(root.issue(SITE_NAME), partners, hub)
        address = calls.SiteAddress(root.certificate, settings.gateway)
        self._partner_calls = PartnerCalls(address, partners, exchange, hub, audit)
        self._departures = Departures(store, partners, audit)
        self._doctor = Doctor(settings, root.issue(SITE_NAME), self, partners, exchange)

        self._approval_calls = ApprovalCalls(root, store, policy, audit, catalogue, partners, exchange, hub)
        self._approvals = approvals = self._approval_calls.approvals

        self._withheld = Withheld(store)
        members = Members(root, store, {node.name for node in settings.nodes})
        briefings = Briefings(store, catalogue, self._configs, policy, approvals.rules, exchange, audit)
        authority = SiteAuthority(
            policy, audit, approvals, partners, catalogue, self._withheld, briefings, settings.nodes, members.has_joined
        )
        self._agents = [
            Agent(node, folder / "nodes" / node.name, root.issue(node.name), authority, private=home)
            for node in settings.nodes
        ]
        self._remote = RemoteAgents(settings, root, members, authority, hub, audit)
        self._logs = Logs(hub, self._agents, self._remote)
        partners.on_cut += [self._remote.cut, *(agent.cut for agent in self._agents)]

        self._services = Services(hub, self._agents, self._remote.channels)
        self._ingress = Ingress(domain, exchange, self._authenticate, self._guards_ingress)
        self._ingress.directories.append(self._services.find)
        parts = SiteParts(domain, store, catalogue, audit, exchange, partners, root.sign, self._answer)
        self._sql = SqlMount(parts, self._ingress)
        approvals.rules.judges.append(self._sql.judge)

    async def run(self, sock: socket.socket, stop: asyncio.Event, ready: Callable[[], None], ports: ExtraPorts) -> None:
        for_partners = [*(route for agent in self._agents for route in agent.routes), *self._exchange.routes]
        console = Console()
        app = build_app(self._authenticate, [*for_partners, *self._routes(), *console.routes], described=_operations)
        self._sql.resume()
        rpcs = kuscia.rpcs(self._authenticate)
        serving = asyncio.create_task(serve(console.around(app), sock, stop, self._https, rpcs=rpcs))
        beside = asyncio.create_task(ports.serve(self._ingress, for_partners, stop))
        linking = asyncio.create_task(self._link(ready))
        await asyncio.wait([serving, linking], return_when=asyncio.FIRST_COMPLETED)
        stop.set()
        linking.cancel()
        await asyncio.gather(self._exchange.close(), self._sql.close(), self._approval_calls.close())
        await asyncio.gather(serving, beside)
        with contextlib.suppress(asyncio.CancelledError):
            await linking

    def _routes(self) -> list[BaseRoute]:
        return [
            *log_routes(self._logs),
            *table_routes(self._catalogue),
            *token_routes(self._tokens),
            *approval_routes(self._policy),
            *audit_routes(self._audit),
            *webhook_routes(self._webhooks),
            *PARTNER_ROUTES,
            *self._sql.routes,
            *self._remote.routes,
            *kuscia.ROUTES,
            *membership.SITE_ROUTES,
            *peers.SITE_ROUTES,
            *doctor.ROUTES,
        ]

    async def _link(self, ready: Callable[[], None]) -> None:
        await self._hub.enrol()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._webhooks.run())
            tasks.create_task(
                self._audit.keep_tidy(lambda: None if self._policy.fault else self._policy.current.audit_days)
            )
            tasks.create_task(self._services.run())
            tasks.create_task(self._remote.keep_hub_told())
            tasks.create_task(self._hub.run(self._answer_hub))
            for agent in self._agents:
                tasks.create_task(agent.run(self._settings.hub_urls, self._settings.hub_root))
            while not await self._all_offered():
                await asyncio.sleep(0.02)
            ready()

    async def _all_offered(self) -> bool:
        try:
            nodes = await self._hub.call(calls.ListNodes())
        except HanseError:
            return False
        return {node.name for node in self._settings.nodes} <= {node.name for node in nodes if node.state == "Ready"}

    # The domain's people

    def _authenticate(self, token: str, domain: str | None = None) -> Session:
        session = Session(partial(self._tokens.caller, hash_token(token)), self._answer, self._audit)
        require_own(self._settings.domain, domain or self._settings.domain)
        return session

    def _guards_ingress(self) -> bool:
        return bool(self._policy.fault) or not self._policy.current.open_ingress

    async def call(self, call: Call[R]) -> R:
        return await self._answer(call, self.caller)

    async def _answer(self, call: Call[R], caller: Caller) -> R:
        answer = cast(R, await self._carry_out(call, caller))
        if isinstance(call, _WITH_REASONS) and not self._policy.current.shares_app_text:
            return self._withheld.restore(answer)
        return answer

    async def _carry_out(self, call: Call[Any], caller: Caller) -> object:
        """What no part of the site answers goes to the hub."""
        match call:
            case _ if isinstance(call, APPROVAL_CALLS):
                return await self._approval_calls.answer(call, caller)
            case _ if isinstance(call, TABLE_CALLS):
                return await self._table_calls.answer(call, caller)
            case _ if isinstance(call, PARTNER_CALLS):
                return await self._partner_calls.answer(call)
            case InviteAgent() | RevokeAgent():
                return await self._remote.answer(call)
            case Examine():
                return await self._doctor.examine(call.name, self._policy.current.sandbox)
            case ReadConfigs():
                return self._configs.read(call.keys)
            case ChangeConfigs():
                self._configs.change(call.values)
                return None
            case IssueCertificate():
                return await asyncio.to_thread(issue, Path(self._settings.folder), self._settings.domain, call)
            case ReadLog():
                log = await self._logs.open(call.name, Choice(call.task, call.role, call.replica, follow=call.follow))
                self._audit.record(caller.person, "logs.read", call.name)
                return log.chunks
            case _:
                return await self._hub.call(call)

    # The hub

    async def _answer_hub(self, call: Call[Any]) -> object:
        match call:
            case calls.ReviewJob():
                return await self._approvals.review(call)
            case calls.RecordApproval():
                self._approvals.approve_for_operator(call.job_id, call.run)
                return None
            case _ if isinstance(call, HUB_CALLS):
                return await self._partner_calls.answer_hub(call, self._policy.current.trusts_hub)
            case DropPartner():
                self._departures.hear(call)
                return None
            case calls.PutTable():
                return await self._act_for_operator(call, "table.register", call.table.name, "register tables")
            case calls.GetTable() | calls.ListTables():
                return await self._act_for_operator(call, "table.list", "", "look at tables")
            case ForSite():
                require_own(self._settings.domain, call.domain)
                return await self._act_for_operator(call.call, "site.act", type(call.call).__name__, "do this")
            case _:
                raise forbidden(f"a site does not take {type(call).__name__} from the hub")

    async def _act_for_operator(self, call: Call[Any], action: str, subject: str, what: str) -> object:
        """As an admin would, if the policy trusts the hub. `action` and `subject` are for auditing a refusal."""
        domain = self._settings.domain
        if not self._policy.current.trusts_hub or (isinstance(call, DeleteTable) and call.with_content):
            refusal = f"the policy of {domain} does not let the hub's operator {what} for it; send it to its site"
            self._audit.record(HUB, action, subject, refusal, refused=True, durable=False)
            raise forbidden(refusal)
        return await Session(lambda: Caller(domain, person=HUB), self._answer, self._audit).call(call)
