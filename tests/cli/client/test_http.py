import json
import socket

import pytest
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route

from hanse.api.requests import json_response
from hanse.cli.client.http import Endpoints
from hanse.cli.client.log_stream import print_logs
from hanse.cli.client.remote_job import RemoteJob
from hanse.model.errors import HanseError, Problem
from tests.api.serving import TOKEN, serving


def site_at(home, url, token=TOKEN):
    server = {"url": url, "token": token}
    (home / "client.json").write_text(json.dumps({**server, "domains": {"alice": server}}))
    return Endpoints.read(home).site()


@pytest.mark.parametrize("url", ["localhost:1", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_an_unusable_address_is_blamed_on_the_client_file(tmp_path, url):
    with pytest.raises(HanseError, match=r"client\.json has an unusable url"):
        site_at(tmp_path, url).get("/health", object)


def test_a_site_that_is_not_running_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as gone:
        url = f"http://127.0.0.1:{gone.getsockname()[1]}"
    with pytest.raises(HanseError, match=r"cannot be reached at \S+ \([\w ]+\)$"):  # it is on another machine
        site_at(tmp_path, url).get("/health", object)
    (tmp_path / "up.json").touch()
    with pytest.raises(HanseError, match=f"alice's site cannot be reached at {url} .* Is `hanse up --home "):
        site_at(tmp_path, url).get("/health", object)


def test_a_stale_token_or_another_program_on_the_port_is_told_apart(tmp_path):
    async def stranger(request):
        return PlainTextResponse("<html>", int(request.query_params["status"]))

    with serving([Route("/hanse/v1/x", stranger)]) as url:
        with pytest.raises(HanseError, match=r"refused the token in .*client\.json"):
            site_at(tmp_path, url, "stale").get("/x", object)
        for status in (200, 404):
            with pytest.raises(HanseError, match=r"not (as )?hanse"):
                site_at(tmp_path, url).get("/x", object, {"status": status})


def test_requests_share_a_connection_and_go_through_no_proxy(tmp_path, monkeypatch):
    async def port(request):
        return json_response(request.client.port)

    with serving([Route("/hanse/v1/port", port)]) as proxy, serving([Route("/hanse/v1/at", port)]) as url:
        monkeypatch.setenv("http_proxy", proxy)
        client = site_at(tmp_path, url)
        assert client.get("/at", int) == client.get("/at", int)


@pytest.mark.parametrize(
    ("prefixed", "answers", "expected"),
    [
        ("0", [b"one\ntw", b"o", b"one\ntwo\nthree"], b"one\ntwo\nthree"),
        (
            "1",
            [b"[a] 1\n[b] same\n[a] 2", b"[b] same\n[b] same\n[a] 1\n[a] 22\n"],
            b"[a] 1\n[b] same\n[b] same\n[a] 22\n",
        ),
    ],
)
def test_followed_logs_go_on_after_a_cut_with_nothing_lost_or_repeated(
    tmp_path, capsysbinary, prefixed, answers, expected
):
    left = list(answers)

    async def logs(request):
        async def chunks():
            yield left.pop(0)
            if left:
                raise HanseError(Problem.UNAVAILABLE, "cut")

        return StreamingResponse(chunks(), headers={"Hanse-Prefixed": prefixed})

    with serving([Route("/hanse/v1/jobs/j/logs", logs)]) as url:
        print_logs(RemoteJob(site_at(tmp_path, url), "j"), {}, follow=True)
    assert capsysbinary.readouterr().out == expected


def test_a_submission_whose_answer_is_lost_is_sent_again_under_the_same_key(tmp_path):
    keys = []

    async def submit(request):
        keys.append(request.headers["Idempotency-Key"])
        if len(keys) == 1:
            raise HanseError(Problem.UNAVAILABLE, "the hub went away")
        return json_response({})

    with serving([Route("/hanse/v1/jobs", submit, methods=["POST"])]) as url:
        for _ in range(2):
            RemoteJob(site_at(tmp_path, url), "j").submit("/jobs", {})
    assert keys[0] == keys[1] != keys[2]


def test_a_wait_at_an_overloaded_site_still_times_out(tmp_path):
    async def wait(request):
        raise HanseError(Problem.OVERLOADED, "too many requests")

    with serving([Route("/hanse/v1/jobs/j/wait", wait)]) as url:
        assert RemoteJob(site_at(tmp_path, url), "j").wait(timeout=0) is None
