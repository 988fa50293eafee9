"""Answering the operator's calls about domains."""

import asyncio
import contextlib
import time

from hanse.core.events import Expelled, Retired
from hanse.core.views import when
from hanse.hub.domains import Domains
from hanse.hub.links import Links
from hanse.hub.loop import Loop
from hanse.hub.peering.directory import check_domains
from hanse.model.calls import Caller
from hanse.model.definitions import KINDS, Schedule
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.membership import (
    BarAgents,
    DropPartner,
    Invitation,
    InviteDomain,
    RemoveDomain,
    RevokeDomain,
    ShowInvitation,
)
from hanse.model.names import check_name
from hanse.model.reasons import Code, Reason
from hanse.model.settings import HubSettings
from hanse.net.background import Background
from hanse.net.joining import Join, expiry
from hanse.net.keys import fingerprint, hash_token, new_token

CALLS = (InviteDomain, ShowInvitation, RevokeDomain, RemoveDomain, BarAgents)
_WAIT_SECONDS = 3  # for partners to hear of it and their replicas to stop; what takes longer goes on afterwards


class DomainCalls:
    def __init__(self, settings: HubSettings, root: str, loop: Loop, links: Links, domains: Domains) -> None:
        self._settings = settings
        self._fingerprint = fingerprint(root)
        self._loop = loop
        self._ledger = loop.ledger
        self._links = links
        self._domains = domains
        self._invitations: dict[str, Invitation] = {}
        self._background = Background()

    async def answer(
        self, caller: Caller, call: InviteDomain | ShowInvitation | RevokeDomain | RemoveDomain | BarAgents
    ) -> object:
        if isinstance(call, BarAgents) and caller.domain and not caller.operator:
            self._domains.bar(caller.domain, call.memberships)
            event = Expelled(self._links.cut_revoked())
            await self._loop.change(lambda now: self._ledger.apply(event, now))
            return None
        if isinstance(call, BarAgents) or not caller.operator:
            raise HanseError(Problem.FORBIDDEN, f"the hub does not take {type(call).__name__} from this caller")
        if isinstance(call, InviteDomain):
            self._invitations[call.name] = await self._invite(call)
            return self._invitations[call.name]
        if isinstance(call, ShowInvitation):
            shown = None if self._domains.root(call.name) else self._invitations.get(call.name)
            return shown if shown and shown.expires_at.timestamp() > time.time() else None
        await self._expel(call.name, removed=isinstance(call, RemoveDomain))
        return None

    def brief(self, domain: str) -> None:
        """Tells a site that has just linked of the keys that were revoked, perhaps while it was away."""
        for name in self._domains.with_revoked_keys():
            self._warn(domain, name)

    def _warn(self, domain: str, name: str) -> asyncio.Task[None]:
        async def warn() -> None:
            with contextlib.suppress(HanseError):  # its next link is briefed
                if domain != name:
                    news = DropPartner(name, self._domains.revoked(name), self._domains.was_removed(name))
                    await self._links.site(domain).call(news)

        return self._background.spawn(warn())

    def resume(self) -> None:
        """Finishes the removals that a restart cut short."""
        for name in filter(self._domains.was_removed, self._domains.with_revoked_keys()):
            self._background.spawn(self._clear_away(name))

    async def _expel(self, name: str, *, removed: bool) -> None:
        self._require_managed_here(name)
        self._invitations.pop(name, None)
        self._domains.revoke(name, removed=removed)
        self._links.cut_revoked()
        self._links.relay.cut(name)
        errands = [self._warn(domain, name) for domain in self._links.sites]
        if removed:
            errands.append(self._background.spawn(self._clear_away(name)))
        await self._loop.change(lambda now: self._end_work(name, now))
        if errands:
            await asyncio.wait(errands, timeout=_WAIT_SECONDS)

    def _end_work(self, name: str, now: float) -> None:
        if self._domains.was_removed(name):
            reason = Reason(Code.DOMAIN_REMOVED, f"the hub's operator removed the domain {name}", name)
        else:
            advice = f"once {name} has joined again and its new fingerprint is confirmed, restart the job"
            reason = Reason(Code.DOMAIN_REVOKED, f"the hub's operator revoked the key of {name}", name, advice)
        self._ledger.apply(Expelled(self._nodes(name), reason), now)

    def _nodes(self, name: str) -> tuple[str, ...]:
        return tuple(id for id, state in self._ledger.world.nodes.items() if state.node.domain == name)

    async def _clear_away(self, name: str) -> None:
        """Its nodes and queues go last, once its partners' replicas have stopped."""
        ledger = self._ledger

        def clear(now: float) -> bool:
            if not self._domains.was_removed(name):  # it has been invited again
                return True
            kept = [each.definition for kind in KINDS.values() for each in ledger.registry.all(kind, name)]
            if not kept and not self._nodes(name):
                return True
            if any(name in job.spec.domains for job in ledger.world.jobs.values()):
                for schedule in (definition for definition in kept if isinstance(definition, Schedule)):
                    ledger.undefine(schedule, now)
                return False
            for node in self._nodes(name):
                ledger.apply(Retired(node), now)
            for definition in kept:
                ledger.undefine(definition, now)
            return True

        ended = False
        while True:
            with contextlib.suppress(HanseError):  # such as a full disk
                if not ended and self._domains.was_removed(name) and ledger.registry.all("queue", name):
                    await self._loop.change(lambda now: self._end_work(name, now))
                ended = True
                if await self._loop.change(clear):
                    return
            await asyncio.sleep(0.5)

    async def _invite(self, call: InviteDomain) -> Invitation:
        name, domains = check_name("the domain", call.name, 63), self._domains
        if name == "hub":
            raise invalid('a domain cannot be called "hub"')
        if peer := self._ledger.peers.home_of(name) or self._ledger.peers.get(name):
            raise HanseError(Problem.EXISTS, f"{name} is a domain of the peer {peer.name}; use another name")
        if call.new and name in domains.names:
            raise HanseError(Problem.EXISTS, f"domain {name} already exists; `hanse domain invite` gives a new string")
        if call.new and self._ledger.store.page(name, 1, None, None, None):
            message = f"a domain {name} was removed, and a new one would see its jobs: use another name"
            raise HanseError(Problem.CONFLICT, f"{message}, or `hanse domain invite {name}` if it is the same one")
        if not call.new and not domains.was_removed(name):
            self._require_managed_here(name)
        if domains.root(name):
            message = f"{name} has joined; if its key is lost, `hanse domain revoke {name}` comes first"
            raise HanseError(Problem.CONFLICT, message)
        if self._ledger.peers.names:  # they would refuse its links
            check_domains({*domains.names, name})
        token, expires_at = new_token(), expiry(call.lifetime)
        domains.admit(name, hash_token(token), expires_at)
        await self._loop.change(lambda now: self._ledger.ensure_default_queues(domains.names, now))
        replaces = "".join(domains.revoked(name)[-1:])
        join = Join("site", self._settings.urls, self._fingerprint, name, token, replaces=replaces)
        return Invitation(name, join.text(), token, when(expires_at))

    def _require_managed_here(self, name: str) -> None:
        self._domains.require(name)
        if name in self._settings.invitations:
            message = f"`hanse up` runs the site of {name}; start it without {name} in --domains first"
            raise HanseError(Problem.CONFLICT, message)
