"""What is under way when its token is revoked."""

import asyncio
import threading

import httpx
import pytest
from starlette.responses import StreamingResponse
from starlette.routing import Route

from hanse.api import tokens
from hanse.api.requests import json_response, read_body
from hanse.model.errors import HanseError, Problem
from tests.api.serving import serving


class Token:
    def __init__(self):
        self.revoked, self.asked = threading.Event(), threading.Event()

    def check(self, *_):
        if self.revoked.is_set():
            raise HanseError(Problem.UNAUTHENTICATED, "revoked")
        self.asked.set()

    async def messages(self, then=()):
        """`then` follows the revocation. Without it, the stream falls silent."""
        yield b"before"
        await asyncio.to_thread(self.revoked.wait)
        for message in then:
            yield message
        await asyncio.Event().wait()


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setattr(tokens, "_CHECK_SECONDS", 0.01)
    monkeypatch.setattr(tokens, "_AT_ONCE_SECONDS", 0)
    yield (token := Token())
    token.revoked.set()


@pytest.mark.parametrize("then", [(), (b"after",)], ids=["silent", "talking"])
def test_a_stream_is_cut_and_says_nothing_more(token, then):
    async def stream(request):
        return StreamingResponse(token.messages(then))

    with (
        serving([Route("/", stream)], token.check) as url,
        httpx.stream("GET", url, headers={"Token": "t"}, trust_env=False, timeout=60) as answer,
    ):
        chunks = answer.iter_bytes()
        assert next(chunks) == b"before"
        token.revoked.set()
        with pytest.raises(httpx.RemoteProtocolError):
            next(chunks)


def test_a_body_that_was_held_back_is_refused(token):
    taken = []

    async def take(request):
        taken.append(await read_body(request))
        return json_response({})

    def body():
        token.asked.wait(60)
        token.revoked.set()
        yield b"{}"

    with serving([Route("/", take, methods=["PUT"])], token.check) as url:
        answer = httpx.put(url, content=body(), headers={"Token": "t"}, trust_env=False, timeout=60)
    assert (answer.status_code, taken) == (401, [])


def test_a_request_that_revokes_its_own_token_is_answered(token):
    async def revoke(request):
        token.revoked.set()
        return json_response("done")

    with serving([Route("/", revoke)], token.check) as url:
        assert httpx.get(url, headers={"Token": "t"}, trust_env=False, timeout=60).json() == "done"


@pytest.mark.parametrize("then", [(), (b"after",)], ids=["silent", "talking"])
def test_a_stream_of_grpc_ends_with_the_refusal(token, then):
    async def read():
        stream = tokens.stream_while_valid(token.check, token.messages(then))
        assert await anext(stream) == b"before"
        token.revoked.set()
        with pytest.raises(HanseError, match="revoked"):
            await anext(stream)

    asyncio.run(read())
