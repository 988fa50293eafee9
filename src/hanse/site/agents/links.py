"""The site's end of the links that its agents on other machines open."""

import asyncio
import contextlib
from pathlib import Path
from typing import Any, NoReturn

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hanse.agent.folders import remove
from hanse.core.views import when
from hanse.model import agent_calls as calls
from hanse.model.agent_calls import AgentTerms
from hanse.model.calls import Call
from hanse.model.errors import HanseError, Problem, forbidden
from hanse.model.membership import BarAgents, Invitation, InviteAgent, RevokeAgent
from hanse.model.names import qualified
from hanse.model.orders import Work
from hanse.model.settings import SiteSettings
from hanse.net.background import Background
from hanse.net.channel import LINK_PATH, SITE, Channel
from hanse.net.enrolment import hear_agent
from hanse.net.joining import Join, expiry, introduction_route
from hanse.net.keys import Root, fingerprint, hash_token, new_token
from hanse.net.probes import probe_route
from hanse.net.secure import REVOKED, Broken, SecureStream, accept, refuse
from hanse.site.agents.authority import SiteAuthority
from hanse.site.agents.members import Members
from hanse.site.agents.transfers import Handling, Transfers
from hanse.site.audit.log import Audit
from hanse.site.uplink import Uplink

_HUB_SECONDS = 10


class RemoteAgents:
    def __init__(
        self,
        settings: SiteSettings,
        root: Root,
        members: Members,
        authority: SiteAuthority,
        uplink: Uplink,
        audit: Audit,
    ) -> None:
        self.channels: dict[str, Channel] = {}
        self.members = members
        self._identity = root.issue(SITE)
        self.routes = [
            introduction_route(root.certificate),
            probe_route(self._identity, lambda domain: root.certificate, self._is_revoked),
            WebSocketRoute(LINK_PATH + "/{domain}", self._link),
            WebSocketRoute(LINK_PATH + "/{domain}/enrol", self._enrol),
        ]
        self._settings = settings
        self._root = root.certificate
        self._authority = authority
        self._uplink = uplink
        self._audit = audit
        self._transit = Path(settings.folder, "transit")
        self._untold = asyncio.Event()  # the hub may not know of every revoked agent
        self._told = asyncio.Event()
        self._telling = Background()
        remove(self._transit)

    # The domain's admin

    async def answer(self, call: InviteAgent | RevokeAgent) -> Invitation | None:
        if isinstance(call, InviteAgent):
            token, expires_at, settings = new_token(), expiry(call.lifetime), self._settings
            self.members.invite(call.name, hash_token(token), expires_at)
            join = Join("agent", (settings.url,), fingerprint(self._root), settings.domain, token, call.name)
            return Invitation(call.name, join.text(), token, when(expires_at))
        self.members.revoke(call.name)
        if channel := self.channels.pop(call.name, None):
            channel.close()
        self._told.clear()
        self._untold.set()
        try:
            await asyncio.wait_for(self._told.wait(), _HUB_SECONDS)
        except TimeoutError:
            self._audit.record(f"node {call.name}", "node.revoked", call.name, "the hub has not heard of it yet")
            message = f"node {call.name} is revoked at this site; the hub is out of reach, and is told when it is back"
            raise HanseError(Problem.UNAVAILABLE, message) from None
        return None

    async def keep_hub_told(self) -> NoReturn:
        if self.members.revoked():
            self._untold.set()
        while True:
            await self._untold.wait()
            self._untold.clear()
            try:
                await self._uplink.call(BarAgents(self.members.revoked()))
            except HanseError:
                self._untold.set()
                await asyncio.sleep(1)
            if not self._untold.is_set():
                self._told.set()

    def cut(self, domain: str) -> None:
        async def tell(channel: Channel) -> None:
            with contextlib.suppress(HanseError):  # its next link begins with the new terms
                await channel.call(calls.CutPartner(domain, self._terms()))

        for channel in self.channels.values():
            self._telling.spawn(tell(channel))

    # The agents

    async def _enrol(self, websocket: WebSocket) -> None:
        def certify(node: str, token: str, key: bytes) -> bytes:
            try:
                certificate = self.members.certify(node, token, key)
            except HanseError as error:
                if self.members.knows(node):  # else a stranger could fill the log
                    self._audit.record(f"node {node}", "node.join", node, error.message, refused=True, durable=False)
                raise
            self._audit.record(f"node {node}", "node.join", node)
            return certificate

        await hear_agent(websocket, self._identity, certify)

    def _is_revoked(self, caller: Channel | SecureStream) -> bool:
        return not caller.membership or caller.membership != self.members.membership(caller.peer.name)

    async def _link(self, websocket: WebSocket) -> None:
        try:
            channel = Channel(await accept(websocket, self._identity, self._root, self._is_revoked))
        except Broken:
            return
        node, parcels = channel.peer.name, Transfers(self._transit, self._authority)
        if self._is_revoked(channel):  # during the handshake
            await refuse(websocket, REVOKED)
            return
        if earlier := self.channels.get(node):
            earlier.close()
        self.channels[node] = channel
        try:
            await channel.run(on_call=lambda call: self._answer_agent(node, parcels, call))
        finally:
            if self.channels.get(node) is channel:
                del self.channels[node]
            await parcels.close()

    async def _answer_agent(self, node: str, parcels: Transfers, call: Call[Any]) -> object:
        match call:
            case calls.GetAgentTerms():
                return self._terms()
            case calls.RenewCertificate():
                return self.members.renew(node, call.key)
            case calls.AdmitWork():
                await self._admit(node, call.work)
                return self._terms()
            case calls.GetPassage():
                return await self._authority.passage(call.source, call.destination)
            case calls.GetBriefing():
                return await self._authority.brief(call.work)
            case calls.DescribePartnersTable():
                return await self._authority.describe(call.attempt, call.domain, call.table)
            case calls.AuditRefusal():
                self._authority.audit_refusal(node, call.job, call.detail)
                return None
            case calls.WithholdReason():
                self._authority.withhold(call.key, call.reason, call.public)
                return None
            case _ if isinstance(call, Handling):
                if isinstance(call, calls.PackTable):
                    self._audit.record(f"node {node}", "table.fetch", call.table)
                return await parcels.answer(call)
            case _:
                raise forbidden(f"a site does not take {type(call).__name__} from an agent")

    async def _admit(self, node: str, work: Work) -> None:
        """The roots are checked here, where a new one can be pinned. The agent then gets them with its terms."""
        try:
            for other, route in work.routes.items():
                if (domain := other.partition("/")[0]) != self._settings.domain:
                    self._authority.check_root(domain, route.root)
        except HanseError as error:
            job = qualified(work.namespace, work.job)
            self._authority.audit_refusal(node, job, f"attempt {work.attempt}: {error.message}")
            raise
        await self._authority.admit(work)

    def _terms(self) -> AgentTerms:
        settings, partners = self._settings, self._authority.partners
        roots = {view.name: root for view in partners.views() if (root := partners.root(view.name))}
        return AgentTerms(self._authority.policy, roots, settings.hub_urls, settings.hub_root)
