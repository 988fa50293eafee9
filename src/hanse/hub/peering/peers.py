"""Answering the operator's calls about peers, and the peers' own calls."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from hanse.core.events import PeerChanged
from hanse.core.peering.letters import public
from hanse.core.state import Job
from hanse.core.views import when
from hanse.hub.domains import Domains
from hanse.hub.links import Links
from hanse.hub.loop import Loop
from hanse.hub.peering import drafts, inbox, outbox
from hanse.hub.peering.directory import Peer
from hanse.hub.peering.invitations import Invitations
from hanse.hub.peering.links import PeerLinks
from hanse.hub.relay import MOST_STREAMS
from hanse.model import peers
from hanse.model.calls import Call, Caller, FindSite, OpenRelay, ReviewJob, Verdict
from hanse.model.checks import check_complete_job
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import JobSpec
from hanse.model.peers import PeerList, PeerView
from hanse.model.views import DomainView
from hanse.net.background import Background
from hanse.net.keys import Root, fingerprint
from hanse.net.relaying import Link

CALLS = (peers.ListPeers, peers.InvitePeer, peers.AcceptPeer, peers.RemovePeer)
_SECONDS = 3  # for a peer or a site to hear what it can also do without
# Unanswered calls of one peer. Each kind is counted apart, so that a flood of one holds up no letters.
_MOST_CALLS: dict[type, int] = {FindSite: MOST_STREAMS, OpenRelay: MOST_STREAMS, peers.ReviewDraft: 128}
_MOST_OTHER_CALLS = 8  # a hub makes these one at a time


class Peers:
    def __init__(
        self, loop: Loop, domains: Domains, sites: Links, root: Root, urls: tuple[str, ...], silence: float
    ) -> None:
        identity = root.issue("hub")
        self.links = PeerLinks(loop, domains, identity, silence)
        self.offer: Callable[[Job], object] = lambda job: None  # shows this hub's sites a run
        self._loop = loop
        self._ledger = loop.ledger
        self._directory = loop.ledger.peers
        self._domains = domains
        self._sites = sites
        self._urls = urls
        self._clashes: dict[str, list[str]] = {}
        self._background = Background()
        self._answering: Counter[tuple[str, type]] = Counter()  # by peer and kind of call
        self._invitations = Invitations(
            loop.ledger.store, self._directory, identity, root.certificate, self.links.announcement, self._met
        )
        self.routes = [*self.links.routes, *self._invitations.routes]
        self.links.answer = self._answer_peer
        sites.relay.peer_link = self.links.toward

    # People

    async def answer(self, caller: Caller, call: Call[Any]) -> object:
        match call:
            case peers.ListPeers():
                invited = self._invited() if caller.operator else []
                return PeerList((*map(self._view, self._directory.all()), *invited))
            case peers.InvitePeer() if caller.operator:
                return self._invitations.issue(call.name, call.lifetime, self._urls)
            case peers.AcceptPeer() if caller.operator:
                return await self._accept(call.invitation)
            case peers.RemovePeer() if caller.operator:
                await self._remove(call.name)
                return None
            case _:
                raise HanseError(Problem.FORBIDDEN, f"only the hub's operator may call {type(call).__name__}")

    def domain_views(self) -> list[DomainView]:
        return [
            DomainView(domain, bool(self.links.link(peer.name)), root, (), "AtPeer")
            for peer in self._directory.all()
            for domain, root in sorted(peer.domains.items())
        ]

    def _view(self, peer: Peer) -> PeerView:
        linked, problem = self.links.link(peer.name), ""
        if not linked:
            problem = self.links.problems.get(peer.name, "") if peer.urls else "it has not dialled this hub"
        elif clashes := self._clashes.get(peer.name):
            problem = f"its domains {', '.join(clashes[:5])} are left out, since this hub knows others by those names"
        since, state = when(self.links.since(peer.name) or peer.since), "Linked" if linked else "Unlinked"
        return PeerView(
            peer.name, state, since, tuple(sorted(peer.domains)), peer.urls, fingerprint(peer.root), problem
        )

    def _invited(self) -> list[PeerView]:
        return [
            PeerView(domain, "Invited" if time.time() < invited.expires_at else "Expired", when(invited.expires_at))
            for domain, invited in self._invitations.unused()
        ]

    async def _accept(self, invitation: str) -> PeerView:
        name = await self._invitations.accept(invitation)
        await self.links.opening(name, _SECONDS)
        if (peer := self._directory.get(name)) is None:
            raise HanseError(Problem.CONFLICT, f"the peer {name} was removed at once")
        return self._view(peer)

    def _met(self, name: str) -> None:
        self._loop.tell(PeerChanged(name, "unlinked"))
        self.links.dial(name)

    async def _remove(self, name: str) -> None:
        peer = self._directory.get(name) or self._directory.home_of(name)
        if peer is None:
            if not self._invitations.void(name):
                raise HanseError(Problem.NOT_FOUND, f"there is no peer {name[:63]!r}")
            return
        link = self.links.link(peer.name)
        farewell = [self._background.spawn(_bid_farewell(link))] if link else []
        await self._part_with(peer)
        if farewell:
            await asyncio.wait(farewell, timeout=_SECONDS)
        self._hang_up_on_former(peer.name)

    def _hang_up_on_former(self, name: str) -> None:
        if name not in self._directory.names:  # parting takes time, in which they may have peered again
            self.links.hang_up(name)

    async def _part_with(self, peer: Peer) -> None:
        if self._directory.get(peer.name) is None:
            return  # each removed the other
        self._invitations.void_for(peer)
        self._directory.remove(peer.name)
        self._ledger.outbox.forget(peer.name)
        warnings = self._drop(list(peer.domains))
        await self._loop.change(lambda now: self._ledger.apply(PeerChanged(peer.name, "removed"), now))
        self._ledger.outbox.forget(peer.name)
        if warnings:
            await asyncio.wait(warnings, timeout=_SECONDS)

    # Sites

    def brief(self, domain: str) -> None:
        """Tells a site that has just linked of the partners that have gone, perhaps while it was away."""
        self._background.spawn(self._warn(domain, None))

    def _drop(self, gone: list[str]) -> list[asyncio.Task[None]]:
        for domain in gone:
            self._sites.relay.cut(domain)
        return [self._background.spawn(self._warn(site, gone)) for site in self._sites.sites] if gone else []

    async def _warn(self, site: str, about: list[str] | None) -> None:
        with contextlib.suppress(HanseError):  # its next link is briefed
            for news in self._directory.dropped():
                if (about is None or news.domain in about) and news.domain not in self._domains.names:
                    await self._sites.site(site).call(news)

    # Peers

    async def _answer_peer(self, name: str, link: Link, call: Call[Any]) -> object:
        kind, most = type(call), _MOST_CALLS.get(type(call), _MOST_OTHER_CALLS)
        if self._answering[name, kind] >= most:
            message = f"the hub of {self._directory.own_name} takes at most {most} calls of {kind.__name__} at once"
            raise HanseError(Problem.OVERLOADED, message)
        self._answering[name, kind] += 1
        try:
            return await self._dispatch(name, link, call)
        finally:
            self._answering[name, kind] -= 1

    async def _dispatch(self, name: str, link: Link, call: Call[Any]) -> object:
        peer, own = self._directory.get(name), self._domains.names
        if peer is None:
            raise HanseError(Problem.FORBIDDEN, f"the hub of {self._directory.own_name} has removed this peer")
        match call:
            case peers.Deliver():
                return await self._receive(name, call.letters)
            case FindSite() | OpenRelay():
                return await self._sites.relay.answer(call, link, peer.domains)
            case peers.Announce():
                self._clashes[name], changed = self._directory.learn(name, call.domains, own)
                self._drop(changed)
                return None
            case peers.CompleteParties() if call.initiator in peer.domains:
                return drafts.complete(call, self._ledger.registry, own)
            case peers.ReviewDraft() if call.spec.initiator in peer.domains:
                return await self._review(call.domain, call.spec)
            case peers.Farewell():
                parting = self._background.spawn(self._part_with(peer))
                parting.add_done_callback(lambda _: self._hang_up_on_former(name))
                return None
            case _:
                raise HanseError(Problem.FORBIDDEN, f"a hub does not take this {type(call).__name__} from a peer")

    def _vet(self, spec: JobSpec) -> None:
        drafts.vet(spec, self._ledger.registry, self._domains.names)

    async def _review(self, domain: str, spec: JobSpec) -> Verdict:
        check_complete_job(spec)
        self._vet(spec)
        if domain not in spec.domains:
            raise HanseError(Problem.FORBIDDEN, f"{domain[:63]!r} has no part in the job")
        return public(await self._sites.site(domain).call(ReviewJob(spec, spec.initiator)))

    async def _receive(self, name: str, body: bytes) -> bytes:
        letters = outbox.decode(body)

        def change(now: float) -> inbox.Receipt:
            receipt = inbox.receive(self._ledger, name, letters, self._vet, now)
            for job in receipt.opened:
                self.offer(job)
            return receipt

        return outbox.encode((await self._loop.change(change)).replies)


async def _bid_farewell(link: Link) -> None:
    with contextlib.suppress(HanseError):
        await link.channel.call(peers.Farewell())
