import asyncio
import http.client
import socket
import threading
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.responses import StreamingResponse
from starlette.routing import Route, WebSocketRoute

from hanse.api.requests import json_response, read_body, service_of
from hanse.model.errors import HanseError, Problem
from hanse.model.limits import BODY_BYTES
from tests.api.serving import TOKEN, serving


async def acting_for(request):
    return json_response(service_of(request))


async def size(request):
    return json_response(len(await read_body(request)))


async def refuse(request):
    raise HanseError(Problem(request.path_params["problem"]), "no \ud800")


async def crash(request):
    raise KeyError("a secret")


async def cut(request):
    async def chunks():
        yield b"begun"
        raise HanseError(Problem.UNAVAILABLE, "gone")

    return StreamingResponse(chunks())


@pytest.fixture(scope="module")
def api():
    routes = [Route("/for", acting_for), Route("/size", size, methods=["POST"]), Route("/refuse/{problem}", refuse)]
    with (
        serving([*routes, Route("/crash", crash), Route("/cut", cut)]) as url,
        httpx.Client(base_url=url, headers={"Token": TOKEN}, trust_env=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Token": TOKEN}, 200),
        ({"Authorization": f"Bearer {TOKEN}"}, 200),
        ({"Authorization": f"bearer {TOKEN}"}, 200),
        ({"Authorization": "Basic cHJveHk=", "Token": TOKEN}, 200),
        ({}, 401),
        ({"Token": ""}, 401),
        ({"Token": TOKEN[:-1]}, 401),
        ({"Token": "sésame".encode()}, 401),
        ({"Authorization": TOKEN}, 401),
    ],
)
def test_a_token_comes_in_either_header(api, headers, status):
    assert api.send(httpx.Request("GET", api.base_url.join("/for"), headers=headers)).status_code == status


def test_the_domain_to_act_for_reaches_authentication_and_may_not_be_empty(api):
    assert api.get("/for").json() is None
    assert api.get("/for?domain=bob").json() == "bob"
    assert api.get("/for?domain=").status_code == 400


@pytest.mark.parametrize("problem", list(Problem))
def test_every_refusal_is_json_with_its_code(api, problem):
    answer = api.get(f"/refuse/{problem}")
    assert answer.json() == {"error": {"code": problem, "message": "no ?"}}
    assert answer.is_error
    assert answer.status_code != 500


def test_an_unknown_route_or_method_is_named(api):
    assert api.get("/nowhere").json()["error"] == {"code": "NotFound", "message": "there is no route GET /nowhere"}
    answer = api.put("/size")
    assert (answer.status_code, answer.headers["Allow"]) == (405, "POST")
    assert "PUT /size" in answer.json()["error"]["message"]


def test_a_bug_is_logged_and_its_details_stay_at_the_server(api, caplog):
    answer = api.get("/crash")
    assert (answer.status_code, answer.json()["error"]["code"]) == (500, "Internal")
    assert "a secret" not in answer.text
    assert "a secret" in caplog.text


def test_a_stream_that_fails_does_not_look_complete(api):
    with pytest.raises(httpx.RemoteProtocolError):
        api.get("/cut")


def test_a_body_may_reach_the_limit_but_not_pass_it(api):
    assert api.post("/size", content=bytes(BODY_BYTES)).json() == BODY_BYTES
    assert api.post("/size", content=bytes(BODY_BYTES + 1)).status_code == 413


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Length: 999999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % (2 * BODY_BYTES) + bytes(BODY_BYTES + 1),
    ],
    ids=["declared", "chunked"],
)
def test_an_oversized_body_is_refused_before_it_has_ended(api, start):
    with socket.create_connection((api.base_url.host, api.base_url.port)) as connection:
        connection.sendall(b"POST /size HTTP/1.1\r\nHost: x\r\nToken: %s\r\n" % TOKEN.encode() + start)
        with http.client.HTTPResponse(connection) as answer:
            answer.begin()
            assert answer.status == 413
            assert b"the limit is 4 MiB" in answer.read()


def test_stopping_takes_a_websocket_that_is_half_closed(caplog):
    closing = threading.Event()

    async def flood(websocket):
        await websocket.accept()
        await websocket.send_bytes(bytes(2**24))  # never read, so the closing handshake cannot end
        await websocket.receive()
        closing.set()

    with socket.socket() as silent, serving([WebSocketRoute("/link", flood)]) as url:
        silent.connect(("127.0.0.1", urlsplit(url).port))
        silent.sendall(
            b"GET /link HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
        )
        silent.recv(1)
        silent.sendall(b"\x88\x80\0\0\0\0")  # a close frame
        assert closing.wait(30)
    assert not caplog.records


def test_stopping_cuts_a_long_poll_quietly_instead_of_answering_it_with_an_error(caplog):
    arrived = threading.Event()

    async def for_ever(request):
        arrived.set()
        await asyncio.Event().wait()

    with serving([Route("/poll", for_ever)]) as url:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        connection.request("GET", "/poll", headers={"Token": TOKEN})
        arrived.wait()
    with pytest.raises(ConnectionError):
        connection.getresponse()
    assert not caplog.records
