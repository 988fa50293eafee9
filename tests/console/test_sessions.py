"""Signing in to the console, and what its pages are served with."""

import time

import httpx
import pytest

from hanse.console.sessions import Keys
from tests.cluster import unique

SESSION, LINKS = "/hanse/v1/console/session", "/hanse/v1/console/links"


@pytest.fixture
def ask(cluster):
    return lambda method, path, token: cluster.http(method, path, "alice", headers={"Token": token})


@pytest.fixture
def person(cluster):
    return cluster.native("PUT", f"tokens/{unique('vera')}", json={"role": "viewer"})


def test_a_session_has_its_tokens_role_and_ends_with_it(cluster, ask, person):
    answer = ask("POST", SESSION, person["token"])
    key = answer.json()["key"]
    assert "set-cookie" not in answer.headers
    assert ask("GET", SESSION, key).json() == {
        "hub": False,
        "domain": "alice",
        "name": person["name"],
        "role": "viewer",
    }
    assert [ask(*request, key).status_code for request in (("GET", "/hanse/v1/audit"), ("POST", SESSION))] == [403, 403]
    assert cluster.http("GET", SESSION, "bob", headers={"Token": key}).status_code == 401
    cluster.native("DELETE", f"tokens/{person['name']}")
    assert ask("GET", "/hanse/v1/jobs", key).status_code == 401


def test_a_link_signs_in_once_and_signing_out_ends_the_session(ask, person):
    link = ask("POST", LINKS, person["token"]).json()["path"].rpartition("/")[2]
    assert ask("GET", "/hanse/v1/jobs", link).status_code == 401
    key = ask("POST", SESSION, link).json()["key"]
    assert ask("POST", SESSION, link).status_code == 401
    assert [ask(method, SESSION, key).status_code for method in ("GET", "DELETE", "GET")] == [200, 204, 401]


@pytest.mark.long
def test_signing_out_cuts_the_sessions_streams(cluster, ask, person):
    key, url = ask("POST", SESSION, person["token"]).json()["key"], cluster.client["domains"]["alice"]["url"]
    with httpx.stream("GET", f"{url}/hanse/v1/watch", headers={"Token": key}, trust_env=False, timeout=60) as answer:
        ask("DELETE", SESSION, key)
        with pytest.raises(httpx.RemoteProtocolError):
            answer.read()


def test_keys_expire_and_one_token_holds_only_so_many(monkeypatch):
    keys = Keys(60)
    other, issued = keys.issue("other"), [keys.issue("token") for _ in range(40)]
    assert [keys.token(key) for key in issued] == [None] * 8 + ["token"] * 32
    assert keys.token(other) == "other"
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert keys.token(other) is None


def test_the_pages_need_no_token_and_allow_nothing_from_outside(cluster):
    with httpx.Client(base_url=cluster.client["url"], trust_env=False, follow_redirects=True, verify=False) as http:
        page = http.get("/")
        assert (page.url.path, page.status_code) == ("/console/", 200)
        assert page.headers["content-security-policy"].startswith("default-src 'none'")
        assert http.get("/console/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304
        assert [http.get(f"/console/{name}").status_code for name in ("..%2Fapp.py", "app.py")] == [404, 404]
        asking = {"Origin": "http://127.0.0.1:1", "Access-Control-Request-Headers": "token"}
        assert "access-control-allow-origin" not in http.options("/hanse/v1/jobs", headers=asking).headers


def test_the_list_finds_a_part_of_a_name_in_the_callers_domain_alone(cluster):
    stem = unique("needle")
    names = [f"a-{stem}.x{number}" for number in range(3)]
    for domain, name in (*(("alice", name) for name in names), ("bob", f"b-{stem}.x9")):
        cluster.native("POST", "jobs", domain, json={"name": name, "command": ["true"], "suspended": True})

    def found(domain, **query):
        page = cluster.native("GET", "jobs", domain, params={"search": f"{stem.upper()}.", **query})
        return [job["name"] for job in page["jobs"]], page["next"]

    first, before = found("alice", limit=2)
    assert (first, found("alice", before=before)) == (names[:0:-1], (names[:1], None))
    assert found("alice", phase="Suspended")[0] == names[::-1]
    assert found(None)[0] == [f"b-{stem}.x9", *names[::-1]]
    assert found("alice", search=f"{stem}%") == found("alice", phase="Running") == ([], None)
    for domain, name in (*(("alice", name) for name in names), ("bob", f"b-{stem}.x9")):
        cluster.native("DELETE", f"jobs/{name}", domain)
