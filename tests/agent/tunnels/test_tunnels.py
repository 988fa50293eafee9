"""Tunnels between two real agents. The test plays both replicas' sockets, while `sleep` stands for their processes."""

import asyncio
import hashlib
import os
import random
import signal
import time
from dataclasses import dataclass

import msgspec
import pytest
from msgspec.structs import replace

from hanse.agent.ledger import Target
from hanse.dialects import contracts
from hanse.model.apps import Port, Scope
from hanse.model.calls import OpenRelay
from hanse.model.errors import HanseError
from hanse.model.jobs import Contract, Party
from hanse.model.orders import Exited, LinkBroken, Prepare, Prepared, Refused, Release, Started, Stop, Work
from hanse.model.reasons import Code
from hanse.model.wiring import Setup, Wiring
from hanse.net.keys import Root
from hanse.net.relaying import Link, redeem
from hanse.net.secure import Broken, connect, secure
from tests.agent.rig import Site, launch_of, sh, until, work_of

pytestmark = pytest.mark.anyio

PORTS = (
    Port("data", Scope.CLUSTER),
    Port("inner", Scope.DOMAIN),
    Port("own", Scope.LOCAL),
    Port("judges", Scope.CLUSTER, from_roles=("judge",)),
)


@dataclass
class Pair:
    alice: Site
    bob: Site
    work: Work
    wiring: Wiring  # alice's

    async def dial(self):
        address = self.wiring.addresses[1][0]
        return await asyncio.open_connection(address.host, address.ports["data"])

    async def listen(self) -> asyncio.Queue:
        accepted = asyncio.Queue()
        port = self.work.places[1].ports["data"]
        self.server = await asyncio.start_server(lambda *ends: accepted.put_nowait(ends), "127.0.0.1", port)
        return accepted

    async def connected(self):
        accepted = await self.listen()
        near, far = await self.dial(), await accepted.get()
        near[1].write(b"hi")
        assert await far[0].readexactly(2) == b"hi"
        return near, far

    def breaks(self):
        return self.alice.all(LinkBroken) + self.bob.all(LinkBroken)


@pytest.fixture
def pair(rig, monkeypatch):
    wirings = []
    monkeypatch.setattr(contracts, "set_up", lambda wiring: wirings.append(wiring) or Setup())

    async def make(patience=30, bob_apart=False, relayed=False, **limits) -> Pair:
        alice = await rig.site("alice", patience=patience)
        bob = await rig.site("bob", patience=patience, apart=bob_apart)
        program = sh("exec sleep 600", ports=PORTS)
        parties = Party("alice", program=program, bandwidth=limits), Party("bob", program=program)
        routes = {f"{s.domain}/n": replace(s.route, gateway="") if relayed else s.route for s in (alice, bob)}
        work = replace(work_of(*parties, contracts=(Contract("indexed"),)), routes=routes)
        for site in (alice, bob):
            site.send(Prepare(work))
        work = replace(work, places=tuple([(await site.hears(Prepared)).places[0] for site in (alice, bob)]))
        for site in (alice, bob):
            site.send(launch_of(work, site.domain))
            await site.hears(Started)
        return Pair(alice, bob, work, wirings[0])

    return make


async def test_a_replica_is_told_only_the_ports_that_it_may_reach(pair):
    wiring = (await pair()).wiring
    assert wiring.addresses[0][0].ports == wiring.ports
    assert set(wiring.ports) == {"data", "inner", "own", "judges"}
    assert set(wiring.addresses[1][0].ports) == {"data"}


async def test_an_early_connection_waits_and_a_half_close_is_carried(pair):
    p = await pair(patience=2)
    reader, writer = await p.dial()
    writer.write(b"question")
    writer.write_eof()
    with pytest.raises(TimeoutError):  # for longer than an absent gateway would be waited for
        await asyncio.wait_for(reader.read(), 2.5)
    far_reader, far_writer = await (await p.listen()).get()
    assert await far_reader.read() == b"question"
    far_writer.write(b"answer")
    far_writer.close()
    assert await reader.read() == b"answer"
    assert not p.breaks()


@pytest.mark.parametrize("relayed", [False, True])
async def test_bytes_arrive_whole_both_ways_on_many_connections(pair, relayed):
    p = await pair(relayed=relayed)
    accepted = await p.listen()

    async def echo():
        reader, writer = await accepted.get()
        while data := await reader.read(2**20):
            writer.write(data)
            await writer.drain()
        writer.close()

    async def ask(size):
        data = random.Random(size).randbytes(size)
        reader, writer = await p.dial()
        writer.write(data)
        writer.write_eof()
        assert hashlib.sha256(await reader.read()).digest() == hashlib.sha256(data).digest()

    sizes = [0, 1, 2**18, 2**22 + 1, 20 * 2**20, *range(2, 20)]
    await asyncio.gather(*(echo() for _ in sizes), *map(ask, sizes))
    assert not p.breaks()


@pytest.mark.parametrize(("relayed", "patience"), [(False, 1.8), (True, 30)])
async def test_a_stalled_reader_holds_the_writer_back_and_is_no_broken_link(pair, relayed, patience):
    p = await pair(patience=patience, relayed=relayed)
    (_, writer), (far_reader, _far_writer) = await p.connected()
    sent = 0
    with pytest.raises(TimeoutError):  # noqa: PT012
        while sent < 2**28:
            writer.write(bytes(2**20))
            sent += 2**20
            await asyncio.wait_for(writer.drain(), 1 if relayed else 2.5)
    writer.close()
    assert len(await far_reader.read()) == sent < 2**26
    assert not p.breaks()


async def test_a_replica_that_resets_or_ends_is_no_broken_link(pair):
    p = await pair()
    (reader, writer), (_, far_writer) = await p.connected()
    far_writer.transport.abort()
    with pytest.raises(ConnectionError):  # noqa: PT012
        while True:
            writer.write(b"x" * 1000)
            await writer.drain()
            await asyncio.sleep(0.01)
    p.server.close()
    p.bob.send(Stop(p.work.attempt, (1,), 0))
    await p.bob.hears(Exited)
    with pytest.raises(ConnectionResetError):  # noqa: PT012
        reader, writer = await p.dial()
        await reader.read()
    assert not p.breaks()


async def test_killing_an_agent_is_reported_by_both_sides_and_its_forwarders_return(pair):
    p = await pair(bob_apart=True)
    (reader, _writer), (far_reader, _far_writer) = await p.connected()
    before = time.time()
    await p.bob.end()
    for end in (reader, far_reader):
        with pytest.raises(ConnectionResetError):  # never what looks like the end of the data
            await end.read()
    seen = await p.alice.hears(LinkBroken)
    assert (seen.reason.code, seen.reason.party) == (Code.LINK_BROKEN, "bob")
    await p.alice.end()
    restarted = time.time()
    await p.bob.start()
    assert before < (await p.bob.hears(LinkBroken)).at < restarted
    await p.alice.start()
    p.server.close()
    await p.connected()
    assert {report.at for report in p.alice.all(LinkBroken)} == {seen.at}


async def test_a_restart_with_no_tunnel_in_use_breaks_nothing_and_a_connection_waits_for_it(pair):
    p = await pair()
    await p.bob.end()
    accepted = await p.listen()
    _, writer = await p.dial()
    writer.write(b"hi")
    await p.bob.start()
    reader, _far_writer = await accepted.get()
    assert await reader.readexactly(2) == b"hi"
    assert not p.breaks()


async def test_the_hub_going_away_does_not_disturb_a_tunnel(pair):
    p = await pair()
    (_, writer), (far_reader, _far_writer) = await p.connected()
    old = p.alice.channel, p.bob.channel
    for channel in old:
        channel.close()
    await until(lambda: p.alice.channel not in old and p.bob.channel not in old)
    writer.write(b"on")
    assert await far_reader.readexactly(2) == b"on"
    assert not p.breaks()


async def test_a_gateway_that_stays_away_breaks_the_link(pair):
    p = await pair(patience=0.3)
    await p.bob.end()
    reader, _writer = await p.dial()
    with pytest.raises(ConnectionResetError):
        await reader.read()
    assert "its gateway was unreachable for 0.3 s" in (await p.alice.hears(LinkBroken)).reason.message


async def test_a_partner_that_falls_silent_breaks_the_link(pair):
    p = await pair(patience=3, bob_apart=True)
    (reader, _writer), _far = await p.connected()
    os.kill(p.bob.process.pid, signal.SIGSTOP)
    with pytest.raises(ConnectionResetError):
        await reader.read()
    assert "nothing was heard" in (await p.alice.hears(LinkBroken)).reason.message


async def test_the_gateway_checks_key_attempt_scope_and_role(pair, tmp_path):
    p = await pair()
    accepted = await p.listen()

    async def ask(port, root=p.alice.root, attempt=p.work.attempt, domain="alice", party=1):
        stream = await connect(f"{p.bob.route.gateway}/{attempt}/{domain}", root.issue("n"), p.bob.route.root)
        try:
            await stream.send(msgspec.json.encode(Target("bob/n", party, 0, port)))
            return await stream.receive()
        finally:
            await stream.close()

    for port in ("inner", "own", "judges", "none"):
        assert b"is not open to alice" in await ask(port)
    assert b"is not open to alice" in await ask("data", party=7)
    for wrong in ({"root": Root.open(tmp_path / "other", "alice")}, {"attempt": "job0-0-1"}, {"domain": "carol"}):
        with pytest.raises(Broken):
            await ask("data", **wrong)
    assert accepted.empty()
    assert await ask("data") == b"o"


async def test_a_relayed_stream_is_bound_to_the_tasks_parties_and_cluster_ports(pair, rig, tmp_path):
    p = await pair(relayed=True)
    accepted = await p.listen()

    async def ask(port, root=p.alice.root, attempt=p.work.attempt, origin="alice"):
        ticket = await rig.relay.answer(OpenRelay(origin, "bob", "n", attempt), Link(p.alice.channel), (origin,))
        stream = await secure(await redeem(rig.url, ticket), root.issue("n"), p.bob.route.root, server=False)
        try:
            with pytest.raises(Broken, match="403"):
                await redeem(rig.url, ticket)
            await stream.send(msgspec.json.encode(Target("bob/n", 1, 0, port)))
            return await stream.receive()
        finally:
            await stream.close()

    assert b"is not open to alice" in await ask("inner")
    with pytest.raises(Broken):
        await ask("data", root=Root.open(tmp_path / "the-hubs-own", "alice"))
    for wrong in ({"attempt": "job0-0-1"}, {"origin": "carol"}):
        with pytest.raises(HanseError, match="runs no such task"):
            await ask("data", **wrong)
    assert accepted.empty()
    assert await ask("data") == b"o"


async def test_a_cut_at_the_relay_is_a_broken_link_and_never_the_end_of_the_data(pair, rig):
    p = await pair(relayed=True)
    (reader, _writer), (far_reader, _far_writer) = await p.connected()
    rig.relay.cut("bob")
    for end in (reader, far_reader):
        with pytest.raises(ConnectionResetError):
            await end.read()
    assert "the link between alice and bob was cut" in (await p.alice.hears(LinkBroken)).reason.message


async def test_closing_a_route_cuts_the_streams_that_are_open(pair):
    p = await pair()
    (reader, _writer), (far_reader, _far_writer) = await p.connected()
    p.bob.policy.cut("alice")
    for end in (reader, far_reader):
        with pytest.raises(ConnectionResetError):
            await end.read()
    assert "bob has closed its route to alice" in (await p.bob.hears(LinkBroken)).reason.message


async def test_a_bandwidth_limit_holds_for_all_connections_and_their_answers_together(pair):
    p = await pair(bob=200)
    (reader, writer), (_, far_writer) = await p.connected()
    p.server.close()
    (_, second), (far_reader, _far_writer) = await p.connected()
    began = time.monotonic()
    far_writer.write(bytes(50 * 1024))
    second.write(bytes(50 * 1024))
    await asyncio.gather(reader.readexactly(50 * 1024), far_reader.readexactly(50 * 1024))
    assert time.monotonic() - began > 0.4  # a slow machine only makes it longer
    writer.close()


async def test_a_changed_root_is_refused(rig):
    alice = await rig.site()
    alice.policy.distrusted = "bob"
    work = work_of(Party("alice", program=sh("true")), Party("bob", program=sh("true")))
    alice.send(Prepare(replace(work, routes={"alice/n": alice.route, "bob/n": alice.route})))
    assert (await alice.hears(Refused)).reason.code is Code.NOT_ALLOWED
    assert alice.policy.audited == [f"attempt {work.attempt}: the root of bob has changed"]


async def test_release_closes_the_forwarders(pair):
    p = await pair()
    _ends = await p.connected()
    p.alice.send(Release(p.work.attempt))
    await until(lambda: not list(p.alice.folders.ledgers.iterdir()))
    with pytest.raises(ConnectionRefusedError):
        await p.dial()
