"""The native API, over real HTTP at the hub and at a site."""

import json
import re
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from starlette.routing import Route

from hanse.api import server
from hanse.api.routes import kuscia
from hanse.model.limits import BODY_BYTES
from hanse.site.api.logs import log_routes
from hanse.site.api.tables import table_routes
from tests.cluster import unique

V1 = "/hanse/v1"


def held(cluster, name=None, **fields):
    """A job that costs no process."""
    body = {"name": name or unique("held"), "command": ["true"], "suspended": True, **fields}
    return cluster.native("POST", "jobs", json=body)["name"]


def manifest(kind, name, api="scheduling.volcano.sh/v1beta1", **rest):
    return json.dumps({"apiVersion": api, "kind": kind, "metadata": {"name": name}, **rest}) + "\n"


def volcano_job(name, queue):
    pod = {"containers": [{"name": "c", "image": "busybox", "command": ["true"]}]}
    spec = {"queue": queue, "tasks": [{"name": "t", "replicas": 1, "template": {"spec": pod}}]}
    return manifest("Job", name, "batch.volcano.sh/v1alpha1", spec=spec)


def every_call(routes, name="x"):
    for route in routes:
        if isinstance(route, Route):
            for method in route.methods - {"HEAD"}:
                yield method, re.sub(r"\{[^}]*\}", name, route.path)


@pytest.mark.parametrize("domain", [None, "alice"], ids=["hub", "site"])
def test_every_route_but_health_refuses_a_missing_or_wrong_token(cluster, domain):
    calls = list(every_call([*server.ROUTES, *kuscia.ROUTES, *log_routes(None), *table_routes(None)]))
    url = (cluster.client["domains"][domain] if domain else cluster.client)["url"]
    bobs = cluster.client["domains"]["bob"]["token"]

    def status(method, path, headers):
        connection.request(method, path, headers=headers)
        with connection.getresponse() as answer:
            answer.read()
            return answer.status

    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:  # far cheaper per call than httpx
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Token": bobs}):
            answered = {path for method, path in calls if status(method, path, headers) != 401}
            assert answered == {f"{V1}/health", "/healthZ"}
    assert len(calls) > 70


def test_a_site_acts_for_its_own_domain_and_the_operator_for_any(cluster):
    name = held(cluster)
    assert cluster.http("GET", f"{V1}/jobs/{name}", "bob").status_code == 404
    assert cluster.http("GET", f"{V1}/jobs/{name}?domain=alice", "bob").status_code == 403
    assert cluster.http("GET", f"{V1}/jobs/{name}?domain=bob").status_code == 404
    assert cluster.native("GET", f"jobs/{name}", None) == cluster.job(name)
    assert "?domain=" in cluster.http("POST", f"{V1}/jobs", json={"command": ["true"]}).json()["error"]["message"]
    made = cluster.native("POST", "jobs?domain=bob", None, json={"command": ["true"]})["name"]
    assert cluster.native("GET", f"jobs/{made}/wait", "bob")["initiator"] == "bob"
    assert cluster.http("GET", f"{V1}/queues/default").status_code == 400
    assert cluster.native("GET", "queues/default?domain=bob", None)["domain"] == "bob"
    cluster.native("DELETE", f"jobs/{name}")


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("jobs", b'{"command": ["true"], "cpus": 2}', "unknown field `cpus`"),
        ("jobs", b'{"command": "true"}', "$.command"),
        ("jobs", b'{"command": ["true"]', "not valid JSON"),
        ("jobs", b'{"command": ["\xff"]}', "UTF-8"),
        ("jobs", b"", "missing required field `command`"),
        ("jobs", b'{"command": ' + b"[" * 100_000, "$.command[0]"),
        ("jobs", b'{"command": ["true"], "queue": "nowhere"}', "nowhere"),
        ("jobs", b'{"command": ["true"], "name": "../x"}', "'../x'"),
        ("jobs", b'{"command": ["a\\u0000"]}', "NUL"),
        ("jobs", b'{"command": ["true"], "replicas": 99999999999999999999999}', "replicas"),
        ("jobs", b'{"command": ["true"], "priority": 99999999999999999999999}', "priority"),
        ("jobs?dry_run=1", b'{"command": ["true"]}', "unknown field `dry_run`"),
        ("jobs", b" " * (BODY_BYTES + 1), "the limit is 4 MiB"),
        ("apply", b"[" * 100_000, "nested"),
        ("graph", json.dumps({"steps": [{"name": "empty"}] * 129}).encode(), "129 tasks; the limit is 128"),
        ("graph", json.dumps({"steps": [{"name": "a", "app": "x", "parties": ["p"] * 65}]}).encode(), "limit is 64"),
        ("psi", b'{"tables": [], "output": "o"}', "at least two"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_by_name_and_stores_nothing(cluster, route, body, words):
    before = cluster.native("GET", "jobs?limit=1", "carol")["jobs"]
    answer = cluster.http("POST", f"{V1}/{route}", "carol", content=body)
    assert answer.is_client_error
    assert words in answer.json()["error"]["message"]
    assert [job["id"] for job in cluster.native("GET", "jobs?limit=1", "carol")["jobs"]] == [j["id"] for j in before]


@pytest.mark.parametrize("name", ["%00", "%ff%0a", "x" * 5000], ids=["nul", "not text", "long"])
def test_no_odd_name_is_a_server_error(cluster, name):
    for method, path in every_call([route for route in server.ROUTES if "{name}" in route.path], name):
        answer = cluster.http(method, path, "alice")
        assert answer.status_code in (400, 404), (method, path[:60], answer.text)
        assert len(answer.text) < 1000, (method, path[:60])


def test_jobs_named_like_routes_are_reached_and_paged_within_their_namespace(cluster):
    space = unique("space")
    names = ["why", "logs", "wait", "stop", "manifest"]
    for name in names:
        assert held(cluster, name, namespace=space) == f"{space}/{name}"
        assert cluster.native("GET", f"jobs/{name}?namespace={space}")["name"] == name
        assert cluster.native("GET", f"jobs/{name}/why?namespace={space}")["name"] == f"{space}/{name}"
    pages, query = [], {"namespace": space, "limit": 2}
    while query.get("before", 0) is not None:
        page = cluster.native("GET", "jobs", params=query)
        pages.append([job["name"] for job in page["jobs"]])
        query["before"] = page["next"]
    assert pages == [["manifest", "stop"], ["wait", "logs"], ["why"]]
    for name in names:
        cluster.native("DELETE", f"jobs/{name}?namespace={space}")


def test_a_refused_document_leaves_the_earlier_ones_and_says_so(cluster):
    queue, job, later = unique("queue"), unique("job"), unique("later")
    text = "---\n".join([manifest("Queue", queue), volcano_job(job, "nowhere"), manifest("Queue", later)])
    answer = cluster.http("POST", f"{V1}/apply", "alice", content=text)
    assert answer.is_client_error
    assert [(done["name"], done["outcome"]) for done in answer.json()["applied"]] == [(queue, "created")]
    assert answer.json()["not_applied"] == [{"kind": "Job", "name": job}, {"kind": "Queue", "name": later}]
    queues = {view["name"] for view in cluster.native("GET", "queues")["queues"]}
    assert queues & {queue, later} == {queue}
    assert cluster.native("GET", f"queues/{queue}/manifest")["status"]["state"] == "Open"
    cluster.native("DELETE", f"queues/{queue}")
    assert cluster.http("GET", f"{V1}/queues/{queue}", "alice").status_code == 404


def test_a_watch_goes_on_from_a_bookmark(cluster):
    site = cluster.client["domains"]["alice"]

    def watch(name, cursor=""):
        """What it hears of the job, up to the next bookmark."""
        heard = []
        url, headers = f"{site['url']}{V1}/watch", {"Token": site["token"]}
        with httpx.stream("GET", url, params={"cursor": cursor}, headers=headers, trust_env=False, verify=False) as got:
            for line in map(json.loads, got.iter_lines()):
                if line["type"] == "bookmark" and heard:
                    return heard, line["cursor"]
                if line["type"] != "bookmark" and line["job"]["name"] == name:
                    heard.append((line["type"], line["job"]["phase"]))
        return None

    name = held(cluster)
    heard, cursor = watch(name)
    assert heard == [("added", "Suspended")]
    cluster.native("POST", f"jobs/{name}/cancel")
    heard, cursor = watch(name, cursor)
    assert heard[-1] == ("modified", "Cancelled")
    cluster.native("DELETE", f"jobs/{name}")
    assert watch(name, cursor)[0] == [("deleted", "Cancelled")]
    assert cluster.http("GET", f"{V1}/watch?cursor=nonsense", "alice").status_code == 400
