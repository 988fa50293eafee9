import asyncio
import contextlib
import socket

import pytest
import uvloop
from starlette.routing import WebSocketRoute

from hanse.api.server import build_app, serve
from hanse.model.calls import ListTables
from hanse.model.errors import HanseError, Problem
from hanse.model.orders import Dismiss, Forget
from hanse.model.tables import Table
from hanse.net import channel as channel_module
from hanse.net import proxies, secure
from hanse.net.channel import Channel
from hanse.net.keys import Root


@pytest.fixture
def roots(tmp_path):
    """`posing` has alice's name, and a key of its own."""
    return {
        folder: Root.open(tmp_path / folder, name)
        for folder, name in [("alice",) * 2, ("bob",) * 2, ("posing", "alice")]
    }


@contextlib.asynccontextmanager
async def bob(roots, handle):
    """Gives a port at which bob accepts alice."""

    async def endpoint(websocket):
        with contextlib.suppress(secure.Broken):
            await handle(await secure.accept(websocket, roots["bob"].issue("gate"), roots["alice"].certificate))

    sock, stop = socket.create_server(("127.0.0.1", 0)), asyncio.Event()
    serving = asyncio.create_task(serve(build_app(None, [WebSocketRoute("/", endpoint)]), sock, stop))
    yield sock.getsockname()[1]
    stop.set()
    await serving


def dial(roots, port, caller="alice", expected="bob"):
    return secure.connect(f"ws://127.0.0.1:{port}/", roots[caller].issue("node-1"), roots[expected].certificate)


async def echo(stream):
    while message := await stream.receive():
        await stream.send(message)
    await stream.send("/".join(stream.peer).encode())
    await stream.close()


def test_a_relay_sees_only_ciphertext_and_each_end_knows_the_other(roots):
    seen, secret = bytearray(), b"customer-4711 " * 50_000

    async def pump(reader, writer):
        while data := await reader.read(65_536):
            seen.extend(data)
            writer.write(data)
        writer.close()

    async def main():
        async with bob(roots, echo) as port:

            async def relay(reader, writer):
                far = await asyncio.open_connection("127.0.0.1", port)
                await asyncio.gather(pump(reader, far[1]), pump(far[0], writer), return_exceptions=True)

            async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
                stream = await dial(roots, server.sockets[0].getsockname()[1])
                await stream.send(secret)
                assert await stream.receive() == secret
                await stream.finish()
                assert (stream.peer, await stream.receive()) == (("bob", "gate"), b"alice/node-1")
                with pytest.raises(secure.Broken):  # it closed without finishing, which is a cut
                    await stream.receive()
                await stream.close()

    asyncio.run(main())
    assert len(seen) > 2 * len(secret)
    assert b"customer-4711" not in seen


@pytest.mark.parametrize(("caller", "expected"), [("posing", "bob"), ("alice", "posing")])
def test_either_end_refuses_a_key_from_another_root(roots, caller, expected):
    async def main():
        async with bob(roots, echo) as port:
            with pytest.raises(secure.Broken, match=r"TLS failed|not from the expected root"):
                await dial(roots, port, caller, expected)

    asyncio.run(main())


def test_a_release_that_is_too_far_off_is_refused_by_name(roots, monkeypatch):
    monkeypatch.setattr(secure, "_OLDEST_PROTOCOL", 3)

    async def main():
        async with bob(roots, echo) as port:
            with pytest.raises(secure.Broken, match=r"runs hanse .* \(protocol 1\), which does not work with"):
                await dial(roots, port)

    asyncio.run(main())


def test_calls_get_their_answer_their_refusal_or_word_of_a_cut(roots):
    async def answer_calls(stream):
        channel = Channel(stream)

        async def on_call(call):
            if call.domain == "hang-up":
                channel.close()
                await asyncio.Future()
            if call.domain != "bob":
                raise HanseError(Problem.FORBIDDEN, "not yours")
            return (Table("bob", "orders", "orders.csv"),)

        await channel.run(on_call=on_call)

    async def main():
        async with bob(roots, answer_calls) as port:
            channel = Channel(await dial(roots, port))
            running = asyncio.create_task(channel.run())
            assert await channel.call(ListTables("bob")) == (Table("bob", "orders", "orders.csv"),)
            for domain, problem in (("alice", Problem.FORBIDDEN), ("hang-up", Problem.UNAVAILABLE)):
                with pytest.raises(HanseError) as caught:
                    await channel.call(ListTables(domain))
                assert caught.value.problem is problem
            await running

    asyncio.run(main())


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_proxy_that_hangs_up_is_named_and_leaves_no_traceback(answer, monkeypatch, caplog):
    async def hang_up(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        if answer:
            writer.write(answer)
            await reader.read(1)
        writer.close()

    async def main():
        async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as proxy:
            monkeypatch.setattr(proxies, "_chosen", f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
            with pytest.raises(secure.Broken, match="the proxy http://127"):
                await secure.dial("wss://127.0.0.1:1/")
            await asyncio.sleep(0.05)

    monkeypatch.setenv("no_proxy", "example.org")
    uvloop.run(main())
    assert "connection_lost" not in caplog.text


def test_a_last_word_arrives_though_the_far_end_is_talking(roots):
    async def dismiss(stream):
        channel = Channel(stream)
        await channel.run(lambda _: channel.close(Dismiss()))

    async def main():
        async with bob(roots, dismiss) as port:
            channel, heard = Channel(await dial(roots, port)), []
            for _ in range(8):
                channel.send(Forget(("x" * 2**18,)))
            await channel.run(lambda message: (heard.append(message), channel.close()))
            assert heard == [Dismiss()]

    asyncio.run(main())


def test_a_link_is_closed_when_its_far_end_does_not_read(roots, monkeypatch):
    monkeypatch.setattr(channel_module, "_UNSENT_BYTES", 2**20)

    async def main():
        async with bob(roots, lambda _: asyncio.Event().wait()) as port:
            channel = Channel(await dial(roots, port))
            running = asyncio.create_task(channel.run())
            for _ in range(10_000):
                channel.send(Forget(("x" * 2**16,)))
                await asyncio.sleep(0)
            assert channel.closed
            running.cancel()

    asyncio.run(main())


def test_a_burst_beyond_the_bound_reaches_a_far_end_that_reads(roots, monkeypatch):
    monkeypatch.setattr(channel_module, "_UNSENT_BYTES", 2**10)
    burst = [Forget((f"{n}" * 2**9,)) for n in range(8)]

    async def tell(stream):
        channel = Channel(stream)
        for order in burst:
            channel.send(order)
        await channel.run()

    async def main():
        async with bob(roots, tell) as port:
            channel, heard = Channel(await dial(roots, port)), []
            await channel.run(lambda message: (heard.append(message), message == burst[-1] and channel.close()))
            assert heard == burst

    asyncio.run(main())


def test_a_last_word_waits_for_a_message_that_is_half_sent(roots):
    long = Forget(("x" * 2**20,))

    async def dismiss(stream):
        channel, send = Channel(stream), stream._wire.send

        async def send_slowly(frame):
            channel.close(Dismiss())
            await asyncio.sleep(0.01)
            await send(frame)

        stream._wire.send = send_slowly
        channel.send(long)
        channel.send(Forget(("too late",)))
        await channel.run()

    async def main():
        async with bob(roots, dismiss) as port:
            channel, heard = Channel(await dial(roots, port)), []
            await channel.run(lambda message: (heard.append(message), message == long or channel.close()))
            assert heard == [long, Dismiss()]

    asyncio.run(main())
