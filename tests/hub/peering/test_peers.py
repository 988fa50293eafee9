"""What a hub takes from a peer, and from a former one."""

import asyncio
import contextlib
import time

import pytest

from hanse.hub.domains import Domains
from hanse.hub.ledger import Ledger, Timing
from hanse.hub.links import Links
from hanse.hub.loop import Loop
from hanse.hub.peering.invitations import _Card
from hanse.hub.peering.peers import Peers
from hanse.model.calls import Caller
from hanse.model.errors import HanseError, Problem
from hanse.model.peers import Announce, Deliver, InvitePeer, RemovePeer
from hanse.net.keys import HUB, Root
from hanse.store.hub import HubStore

pytestmark = pytest.mark.anyio

OPERATOR = Caller(None, operator=True)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def peered(tmp_path):
    """Alice's hub, and the card by which bob's became its peer."""
    with contextlib.closing(HubStore(None)) as store:
        domains, root = Domains(store), Root.open(tmp_path / "alice", HUB)
        domains.admit("alice", "", None)
        loop = Loop(Ledger(store, Timing(), time.time()), domains.names)
        peers = Peers(loop, domains, Links(loop, domains, root.issue("hub"), 15), root, ("http://127.0.0.1:1",), 15)
        token = (await peers.answer(OPERATOR, InvitePeer("bob"))).token
        card = _Card("bob", Root.open(tmp_path / "bob", HUB).certificate, ("bob",), token)
        peers._invitations._admit(card)
        yield peers, card


async def test_a_removed_peer_cannot_come_back_by_an_invitation_for_a_domain_that_it_gave_up(peered):
    peers, card = peered
    await peers.links.answer("bob", None, Announce({"carol": ""}))
    await peers.answer(OPERATOR, RemovePeer("bob"))
    with pytest.raises(HanseError, match="the invitation is not valid"):
        peers._invitations._admit(card)


async def test_a_peers_unanswered_calls_are_limited(peered):
    peers, _ = peered
    calls = (peers.links.answer("bob", None, Deliver(b"[]")) for _ in range(10))
    answers = await asyncio.gather(*calls, return_exceptions=True)
    assert [getattr(answer, "problem", answer) for answer in answers] == [b"[]"] * 8 + [Problem.OVERLOADED] * 2
    assert await peers.links.answer("bob", None, Deliver(b"[]")) == b"[]"
