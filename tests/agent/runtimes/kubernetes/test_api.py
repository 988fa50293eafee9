"""The client's way through what a real API server does only under strain, played by a scripted one."""

import asyncio
import contextlib
import json
from urllib.parse import parse_qs, urlsplit

import pytest

from hanse.agent.runtimes.kubernetes.api import Api, ApiError
from hanse.model.errors import HanseError
from tests.agent.rig import until

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@contextlib.asynccontextmanager
async def scripted(folder, *answers):
    """Each answer is a status and the lines of a body. After the last, requests are left waiting."""
    left, asked = list(answers), []

    async def answer(reader, writer):
        with contextlib.closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            asked.append({name: value for name, (value,) in parse_qs(urlsplit(head.split()[1].decode()).query).items()})
            if not left:
                await reader.read()
                return
            status, *lines = left.pop(0)
            body = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
            writer.write(f"HTTP/1.1 {status} X\r\nRetry-After: 0\r\nConnection: close\r\n\r\n{body}".encode())

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
    }
    (folder / "config").write_text(json.dumps(config))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        api = Api(str(folder / "config"), "", "")
    try:
        yield api, asked
    finally:
        await api.close()
        server.close()


def pod(name, version="0"):
    return {"metadata": {"name": name, "resourceVersion": version}}


def page(version, *names, more=""):
    return 200, {"items": [pod(name) for name in names], "metadata": {"resourceVersion": version, "continue": more}}


async def test_a_watch_resumes_and_lists_again_when_it_has_expired_or_failed(tmp_path):
    added, bookmark = {"type": "ADDED", "object": pod("c\u2028", "6")}, {"type": "BOOKMARK", "object": pod("", "8")}
    answers = (
        page("5", "a", more="next"),
        page("5", "b"),
        (200, added, bookmark),
        (200, {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}),
        (503, {"message": "shutting down"}),
        page("20", "b"),
        (200, {"type": "DELETED", "object": pod("b", "21")}),
    )
    seen = []
    async with scripted(tmp_path, *answers) as (api, asked):
        following = asyncio.create_task(
            api.follow(
                "pods",
                lambda items: seen.append([item["metadata"]["name"] for item in items]),
                lambda item, exists: seen.append((item["metadata"]["name"], exists)),
                lambda error: error and seen.append(error.message),
            )
        )
        await until(lambda: len(asked) > len(answers))
        following.cancel()
        await asyncio.wait([following])
    assert seen == [["a", "b"], ("c\u2028", True), "shutting down", ["b"], ("b", False)]
    assert [query["resourceVersion"] for query in asked if "watch" in query] == ["5", "8", "20", "21"]
    assert [query.get("continue") for query in asked if "watch" not in query] == [None, "next", None, None]


async def test_a_throttled_call_is_made_again_and_a_refusal_keeps_its_words(tmp_path):
    answers = (429, {"message": "slow down"}), (200, pod("a")), (403, {"message": "not you"})
    async with scripted(tmp_path, *answers) as (api, _):
        assert await api.call("GET", api.path("pods", "a")) == pod("a")
        with pytest.raises(ApiError, match="not you"):
            await api.delete("pods", "a")


@pytest.mark.parametrize("content", [None, "", "[", "clusters: []\ncontexts: []", "just words"])
def test_a_kubeconfig_that_cannot_be_used_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "config").write_text(content)
    with pytest.raises(HanseError, match=f"cannot use {tmp_path}/config"):
        Api(str(tmp_path / "config"), "", "")
