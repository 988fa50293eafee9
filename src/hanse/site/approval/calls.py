"""Puts the approvals' parts together, and answers the calls about jobs, definitions and grants."""

from typing import Any

from hanse.model import calls
from hanse.model.approvals import GetTerms
from hanse.model.calls import Call, Caller
from hanse.model.grants import DeleteGrant, GrantView, ListGrants, PutGrant
from hanse.net.keys import Root
from hanse.site.approval.approvals import Approvals
from hanse.site.approval.grants import Grants
from hanse.site.approval.job_calls import JobCalls
from hanse.site.approval.signatures import Signatures
from hanse.site.audit.log import Audit
from hanse.site.partners.exchange import Exchange, Topic
from hanse.site.partners.pins import Partners
from hanse.site.policy.file import PolicyFile
from hanse.site.tables.catalogue import Catalogue
from hanse.site.uplink import Hub
from hanse.store.site import SiteStore

CALLS = (calls.SubmitJob, calls.ActOnJob, calls.Define, calls.Undefine, GetTerms, PutGrant, ListGrants, DeleteGrant)

_OFFERED = Topic("grants.offered", bool, tuple[GrantView, ...])


class ApprovalCalls:
    def __init__(
        self,
        root: Root,
        store: SiteStore,
        policy: PolicyFile,
        audit: Audit,
        catalogue: Catalogue,
        partners: Partners,
        exchange: Exchange,
        hub: Hub,
    ) -> None:
        self._grants = Grants(root.domain, store, root.sign)
        self._signatures = Signatures(root, exchange, partners)
        self.approvals = Approvals(store, policy, audit, catalogue, self._grants, self._signatures, hub)
        self._jobs = JobCalls(self.approvals, catalogue, hub)
        self._catalogue = catalogue
        self._exchange = exchange
        exchange.handle(_OFFERED, self._offered)
        partners.on_removal.append(self._partner_removed)
        catalogue.on_deletion.append(lambda table: self._grants.drop(table=table))

    async def answer(self, call: Call[Any], caller: Caller) -> object:
        """One of CALLS, from the domain's own people."""
        match call:
            case calls.SubmitJob():
                return await self._jobs.submit(call, caller)
            case calls.ActOnJob():
                return await self._jobs.act(call, caller)
            case calls.Define():
                return await self._jobs.define(call, caller)
            case calls.Undefine():
                await self._jobs.undefine(call)
            case GetTerms():
                return await self._jobs.terms(call.name)
            case PutGrant():
                self._catalogue.get(call.grant.table)
                return self._grants.put(call.grant, call.replace)
            case DeleteGrant():
                self._grants.delete(call.name)
            case ListGrants(author=author) if author not in ("", self._catalogue.domain):
                return await self._exchange.ask(author, _OFFERED, True, 20)
            case _:
                return self._grants.all()
        return None

    async def close(self) -> None:
        await self._signatures.close()

    async def _offered(self, asker: str, question: bool) -> tuple[GrantView, ...]:
        return tuple(view for view in self._grants.all() if view.grant.to == asker)

    def _partner_removed(self, partner: str) -> None:
        self._grants.drop(to=partner)
