import asyncio
import socket
from contextlib import asynccontextmanager

import pytest

from hanse.api.server import serve
from hanse.model import limits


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


@pytest.mark.parametrize(("header", "body", "said"), [(1100, 0, b"the limit is 1 KiB"), (900, 900, b"200 OK")])
def test_the_limit_on_headers_holds_for_a_request_that_comes_in_one_piece(monkeypatch, header, body, said):
    monkeypatch.setattr(limits, "HEAD_BYTES", 1024)
    head = b"POST / HTTP/1.1\r\nConnection: close\r\nLong: %b\r\nContent-Length: %d\r\n\r\n" % (b"x" * header, body)

    async def scenario():
        async with connection_to(echo_path) as (reader, writer):
            writer.write(head + b"x" * body)
            return await reader.read()

    answer = asyncio.run(scenario())
    assert (said in answer, answer.count(b"HTTP/1.1")) == (True, 1), answer
