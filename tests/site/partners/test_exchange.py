"""Questions between sites, through one relay or two."""

import asyncio
import socket

import pytest

from hanse.model.calls import OpenRelay, PutRoute
from hanse.model.errors import HanseError, Problem
from hanse.model.routes import DomainRoute
from hanse.net import relaying
from hanse.net.channel import SITE
from hanse.net.relaying import Link, Pickup, open_relayed
from hanse.site.partners.exchange import ECHO, Topic
from tests.site.linked import Hub, Network

pytestmark = pytest.mark.anyio

GREET = Topic("greet", str, str)


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
async def hub(tmp_path):
    async with Network.open(tmp_path) as network:
        yield Hub(network)


async def greet(domain, name):
    if not name:
        raise HanseError(Problem.INVALID, "whom?")
    return f"{name} of {domain}"


async def test_answers_and_refusals_come_back_as_they_were_given(hub):
    alice, bob = await hub.site("alice"), await hub.site("bob")
    bob.exchange.handle(GREET, greet)
    assert await alice.exchange.ask("bob", GREET, "Ada") == "Ada of alice"
    for domain, topic, question, problem in (
        ("bob", GREET, "", Problem.INVALID),
        ("bob", Topic("greet", int, str), 7, Problem.INVALID),
        ("bob", Topic("later", str, str), "", Problem.NOT_FOUND),
        ("carol", GREET, "Ada", Problem.NOT_FOUND),
    ):
        with pytest.raises(HanseError) as refusal:
            await alice.exchange.ask(domain, topic, question)
        assert refusal.value.problem is problem


async def test_peered_hubs_relay_both_ways_although_only_one_can_dial(hub):
    other = Hub(hub.network, "other")
    alice, bob = await hub.site("alice"), await other.site("bob")
    await hub.peer_with(other)
    data = bytes(range(256)) * 4096
    assert await alice.exchange.ask("bob", ECHO, data) == await bob.exchange.ask("alice", ECHO, data) == data


async def test_the_relay_takes_over_from_a_silent_gateway(hub, monkeypatch):
    monkeypatch.setattr(relaying, "_GATEWAY_SECONDS", 0.2)
    alice, _bob = await hub.site("alice"), await hub.site("bob")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        alice.partners.put_route(DomainRoute("alice", "bob", f"http://127.0.0.1:{silent.getsockname()[1]}"))
        check = await alice.exchange.check("bob")
    assert (check.way, check.detour.endswith("no answer in 0.2 s")) == ("relayed", True)


async def test_a_hub_cannot_pose_as_a_pinned_partner(hub):
    alice, _bob = await hub.site("alice"), await hub.site("bob")
    alice.exchange.handle(GREET, greet)
    await alice.exchange.check("bob")
    impostor = await hub.site("bob", "the-hubs-own")
    for asker, whom in ((alice, "bob"), (impostor, "alice")):
        with pytest.raises(HanseError, match="the root key of bob is not the one that alice knows"):
            await asker.exchange.ask(whom, GREET, "Ada")


async def test_a_link_speaks_for_its_own_domain_and_a_distrusted_hub_sets_no_route(hub):
    alice, _bob = await hub.site("alice"), await hub.site("bob")
    with pytest.raises(HanseError, match="does not speak for 'bob'"):
        await alice.call(OpenRelay("bob", "alice", SITE))
    with pytest.raises(HanseError, match="only its own people"):
        await hub.channels["alice"].call(PutRoute(DomainRoute("alice", "bob", closed=True)))
    assert alice.partners.routes() == ()


async def test_the_relay_holds_back_a_writer_that_ignores_a_stalled_reader(hub):
    alice, bob = await hub.site("alice"), await hub.site("bob")
    pickup, arrived = Pickup(), asyncio.Queue()
    hub.network.closers.append(pickup.close)

    async def stall(wire):
        arrived.put_nowait(wire)
        await asyncio.Future()

    bob.exchange.pick_up = lambda call: pickup.answer(hub.url, call, stall)
    near = await open_relayed(Link(alice.link, hub.url), OpenRelay("alice", "bob", SITE))
    sent, chunk = 0, bytes(2**18)
    with pytest.raises(TimeoutError):  # noqa: PT012
        while sent < 2**29:
            await asyncio.wait_for(near.send(chunk), 0.5)
            sent += len(chunk)
    assert sent < 2**27  # the kernel's buffers on four sockets
    far = await arrived.get()
    while sent > 0:
        sent -= len(await far.receive())
    await near.close()
