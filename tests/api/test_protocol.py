import asyncio
import socket
from contextlib import asynccontextmanager

from hanse.api.server import serve


@asynccontextmanager
async def connection_to(app):
    sock, stop = socket.create_server(("127.0.0.1", 0)), asyncio.Event()
    serving = asyncio.create_task(serve(app, sock, stop))
    reader, writer = await asyncio.open_connection(*sock.getsockname())
    try:
        async with asyncio.timeout(60):
            yield reader, writer
    finally:
        writer.close()
        stop.set()
        await serving


async def echo_path(scope, receive, send):
    body = scope["path"].encode()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
    await send({"type": "http.response.body", "body": body})


def test_answers_without_a_body_keep_their_place_among_pipelined_ones():
    async def scenario():
        async with connection_to(echo_path) as (reader, writer):
            writer.write(
                b"HEAD /a HTTP/1.1\r\n\r\nGET /bb HTTP/1.1\r\n\r\nHEAD /ccc HTTP/1.1\r\nConnection: close\r\n\r\n"
            )
            return await reader.read()

    head = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n"
    assert (
        asyncio.run(scenario()) == head % 2 + b"\r\n" + head % 3 + b"\r\n/bb" + head % 4 + b"connection: close\r\n\r\n"
    )


def test_a_streams_head_does_not_wait_for_its_first_piece():
    async def silent(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await asyncio.Event().wait()

    async def scenario():
        async with connection_to(silent) as (reader, writer):
            writer.write(b"GET / HTTP/1.1\r\n\r\n")
            return await reader.readuntil(b"\r\n\r\n")

    assert asyncio.run(scenario()).startswith(b"HTTP/1.1 200")
