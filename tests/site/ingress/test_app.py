"""The ingress before real HTTP servers, in its own domain and at a partner."""

import asyncio
import socket
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from hanse.model.calls import Caller
from hanse.model.errors import HanseError, Problem
from hanse.model.people import Role
from hanse.site.audit.log import Audit
from hanse.site.ingress.app import Destination, Ingress
from hanse.site.ingress.proxy import BODY_BYTES, Proxy
from hanse.site.people.session import Session
from tests.site.linked import Hub, Network

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


def sign_in(audit, token):
    if token not in ("submitter", "viewer"):
        raise HanseError(Problem.UNAUTHENTICATED, "the token is not valid")
    return Session(lambda: Caller("alice", person="ada", role=Role(token)), None, audit)


def replica(network, name):
    async def app(scope, receive, send):
        request = Request(scope, receive)
        seen = {"by": name, "headers": dict(request.headers), "body": (await request.body()).decode()}
        await JSONResponse(seen | {"target": f"{scope['raw_path'].decode()}?{request.url.query}"})(scope, receive, send)

    return dial_to(urlsplit(network.serve(app)).port)


def dial_to(port):
    async def dial():
        return socket.create_connection(("127.0.0.1", port))

    return dial


async def absent():
    return None


@pytest.fixture
async def rig(tmp_path):
    async with Network.open(tmp_path) as network, httpx.AsyncClient(trust_env=False, timeout=60, verify=False) as http:
        hub, rig = Hub(network), SimpleNamespace(network=network, needs_token=True)
        rig.alice, rig.bob = [
            Ingress(name, (await hub.site(name)).exchange, partial(sign_in, Audit(tmp_path)), lambda: rig.needs_token)
            for name in ("alice", "bob")
        ]
        url = network.serve(rig.alice)

        def ask(host, method="POST", path="/", token="submitter", content=b"", **headers):
            headers = {"Host": host, **({"Token": token} if token else {}), **headers}
            return http.request(method, url + path, headers=headers, content=content)

        rig.ask = ask
        yield rig


async def test_each_request_goes_to_the_next_replica_that_listens_without_the_token(rig):
    replicas = [replica(rig.network, "one"), absent, replica(rig.network, "two")]
    rig.alice.register("model", Destination(Proxy("model", replicas)))
    forged = {"Kuscia-Source": "bob", "Authorization": "Bearer submitter"}
    answers = [await rig.ask("Model.alice.svc:80", path="/a%2Fb?x=1", content=b"hi", **forged) for _ in range(3)]
    assert {answer.json()["by"] for answer in answers} == {"one", "two"}
    seen = answers[0].json()
    assert (seen["target"], seen["body"], seen["headers"]["kuscia-source"]) == ("/a%2Fb?x=1", "hi", "alice")
    assert not {"token", "authorization"} & set(seen["headers"])


async def test_it_needs_a_submitters_token_unless_the_site_turns_that_off(rig):
    rig.alice.register("model", Destination(Proxy("model", [replica(rig.network, "one")])))
    statuses = [(await rig.ask("model.alice.svc", token=token)).status_code for token in ("", "wrong", "viewer")]
    assert statuses == [401, 401, 403]
    rig.needs_token = False
    answer = await rig.ask("model.alice.svc", token="", Authorization="Bearer the-apps-own")
    assert answer.json()["headers"]["authorization"] == "Bearer the-apps-own"


async def test_a_partners_service_is_reached_only_if_it_is_open_to_this_domain(rig):
    proxy = Proxy("model", [replica(rig.network, "bobs")])
    rig.bob.register("shared", Destination(proxy, ("alice",)))
    rig.bob.register("own", Destination(proxy))
    seen = (await rig.ask("shared.bob.svc", path="/p?q", content=b"hi")).json()
    assert (seen["by"], seen["target"], seen["body"]) == ("bobs", "/p?q", "hi")
    assert (seen["headers"]["kuscia-source"], "token" in seen["headers"]) == ("alice", False)
    assert "bob has no service 'own' that is open to alice" in (await rig.ask("own.bob.svc")).text


async def test_what_a_replica_may_have_acted_on_is_repeated_only_if_its_method_allows(rig):
    async def hang_up(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        replicas = [dial_to(server.sockets[0].getsockname()[1]), replica(rig.network, "two")]
        rig.alice.register("model", Destination(Proxy("model", replicas, turn=0)))
        assert (await rig.ask("model.alice.svc", "GET")).json()["by"] == "two"
        answer = await rig.ask("model.alice.svc", "POST")
    assert (answer.status_code, "may have acted" in answer.text) == (503, True)


async def test_refusals_name_their_cause(rig):
    rig.alice.register("idle", Destination(Proxy("idle", [])))
    for host, content, status, words in (
        ("localhost", b"", 400, "must be SERVICE.alice.svc"),
        ("none.alice.svc", b"", 404, "alice has no service 'none'"),
        ("model.carol.svc", b"", 404, "no domain 'carol'"),
        ("idle.alice.svc", b"", 503, "it has no ready replica"),
        ("idle.alice.svc", bytes(BODY_BYTES + 1), 413, "the limit is 32 MiB"),
    ):
        answer = await rig.ask(host, content=content)
        assert (answer.status_code, words in answer.text) == (status, True), answer.text
