"""Every route against every role and domain: nobody reads or changes what is not theirs."""

import base64
import json
import re
from contextlib import ExitStack
from pathlib import Path

import grpc
import httpx
import msgspec
import pytest
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from hanse.dialects.kuscia import protojson
from hanse.dialects.kuscia.methods.index import HEALTH, METHODS
from hanse.net import protobuf
from hanse.site.sql.intra.methods import METHODS as SQL_METHODS
from tests.cluster import Cluster, until
from tests.e2e.access_table import (
    ADMIN,
    ANYONE,
    GRPC,
    KEYS,
    KUSCIA_FIELDS,
    NAME,
    OPERATOR,
    ROWS,
    SQL_ROWS,
    SUBMITTER,
    VIEWER,
)
from tests.e2e.kuscia_client import Kuscia, script_app, task

pytestmark = pytest.mark.long

SECRET = "zq7secret"  # inside everything that alice owns, and in no request
ROLES = (VIEWER, SUBMITTER, ADMIN)
TABLE = {route: (least, *(body or [None])) for least, route, *body in ROWS}
WITH_TOKENS = [route for route, (least, _) in TABLE.items() if least not in (ANYONE, KEYS)]
POD = {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "x", "command": ["echo", SECRET]}]}}
DEFINITIONS = [
    ("scheduling.k8s.io/v1", "PriorityClass", {"value": 5}),
    ("kueue.x-k8s.io/v1beta1", "ResourceFlavor", {"spec": {"nodeLabels": {"rack": SECRET}}}),
    ("scheduling.volcano.sh/v1beta1", "Queue", {"spec": {"weight": 1}}),
    ("kueue.x-k8s.io/v1beta1", "LocalQueue", {"spec": {"clusterQueue": "mine"}}),
    ("flow.volcano.sh/v1alpha1", "JobTemplate", {"spec": {"tasks": [{"name": "t", "replicas": 1, "template": POD}]}}),
    (
        "batch/v1",
        "CronJob",
        {"spec": {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": {"template": POD}}}},
    ),
]


class World:
    """alice owns one of everything, called "mine"."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.http = cluster, folder, httpx.Client(trust_env=False, timeout=60, verify=False)
        self.urls = {"hub": cluster.client["url"]} | {d: it["url"] for d, it in cluster.client["domains"].items()}
        options = [("grpc.enable_http_proxy", 0)]
        servers = {"hub": cluster.client, **cluster.client["domains"]}
        self.channels = {name: grpc.insecure_channel(server["grpc"], options) for name, server in servers.items()}
        self.tokens = {("hub", OPERATOR): cluster.client["token"]}
        for domain in ("alice", "bob"):
            for role in ROLES:
                self.tokens[domain, role] = cluster.native("PUT", f"tokens/{role}-1", domain, json={"role": role})[
                    "token"
                ]
        alice, native = Kuscia(cluster, "alice"), cluster.native
        for version, kind, rest in DEFINITIONS:
            metadata = {"name": "mine", "labels": {"note": SECRET}}
            native("POST", "apply", json={"apiVersion": version, "kind": kind, "metadata": metadata, **rest})
        alice.ok("appimage/create", **script_app("mine") | {"image": {"name": SECRET, "tag": "1"}})
        alice.ok("config/create", data=[{"key": "mine", "value": SECRET}])
        (folder / SECRET).mkdir()
        native("PUT", "sources/mine", json={"kind": "folder", "url": str(folder / SECRET)})
        native("PUT", "tables/mine/content", content=f"id,{SECRET}\n1,{SECRET}\n")
        native("POST", "grants", json={"name": "mine", "table": "mine", "to": "carol", "components": [SECRET]})
        native("PUT", "tokens/mine", json={"role": VIEWER})
        self.certificate = base64.b64encode(native("GET", "domains/carol")["certificate"].encode()).decode()
        native("POST", "webhooks", json={"name": "mine", "url": f"{self.urls['alice']}/healthZ?{SECRET}"})
        server = script_app("mine-server", ({"name": "web", "protocol": "HTTP", "scope": "Domain"},))
        server["config_templates"] = {"run.sh": "exec sleep 600", "config.json": "{}"}
        alice.ok("appimage/create", **server)
        parties = [{"domain_id": "alice", "app_image": "mine-server"}]
        alice.ok("serving/create", serving_id="mine", initiator="alice", parties=parties, serving_input_config=SECRET)
        self.service = until(
            lambda: re.search(r"([-\w]+)\.alice\.svc", str(alice.ok("serving/query", serving_id="mine")))
        )[1]
        alice.submit(task("mine", "main", f"echo {SECRET}; exec sleep 600"), job_id="mine")
        self.task = cluster.reach("mine", "Running")["tasks"][0]["id"]
        until(lambda: SECRET in cluster.http("GET", "/hanse/v1/jobs/mine/logs", "alice").text)

    def ask(self, server, token, route, name="mine", **query):
        """The status, and the body or the start of a stream."""
        method, path = route.split()
        body = TABLE[route][1] or {}
        if kuscia := METHODS.get(GRPC.get(route) or path.removeprefix("/api/v1/")):
            body = {key: KUSCIA_FIELDS[key] for key in kuscia.request.__struct_fields__ if key in KUSCIA_FIELDS} | body
        content = json.dumps(body).replace(NAME, name).replace("<task>", self.task)
        content = content.replace("<folder>", str(self.folder)).replace("<certificate>", self.certificate)
        if method == "GRPC":
            return self.ask_grpc(server, token, path, kuscia or HEALTH, content)
        if method == "INGRESS":
            return self.ask_ingress(server, token, path.replace("{service}", self.service), "project/list", {})
        parts = KUSCIA_FIELDS | {"name": name, "kind": "domaindatagrants", "route:path": "project/create"}
        url = self.urls[server] + re.sub("{(.*?)}", lambda found: parts[found[1]], path)
        query |= {"timeout": 0} if path.endswith("/wait") else {}
        headers = {"Token": token} if token else {}
        with self.http.stream(method, url, params=query, content=content, headers=headers) as response:
            text = next(response.iter_text(), "") if path.endswith("/watch") else response.read().decode()
            return response.status_code, text

    def ask_grpc(self, server, token, path, method, content):
        """Answers as HTTP would have."""
        request = protobuf.encode(protojson.read(json.loads(content), method.request, []))
        call = self.channels[server].unary_stream(path)(request, timeout=60, metadata=[("token", token)])
        try:
            first = next(call, b"")
        except grpc.RpcError as error:
            return {"UNAUTHENTICATED": 401, "INTERNAL": 500}.get(error.code().name, 400), error.details()
        finally:
            call.cancel()
        return 200, msgspec.json.encode(protojson.write(protobuf.decode(first, method.response))).decode()

    def ask_ingress(self, server, token, service, route, body):
        """Of alice's service, at whichever domain's ingress."""
        url, headers = self.cluster.client["domains"][server]["ingress"], {"Host": f"{service}.alice.svc"}
        answer = self.http.post(f"{url}/intra/{route}", json=body, headers=headers | {"Token": token})
        return answer.status_code, answer.text

    def alices(self):
        native = self.cluster.native
        kinds = (
            "apps flavors priorityclasses queuealiases queues schedules templates nodes tables sources tokens grants"
        )
        state = {kind: native("GET", kind) for kind in (*kinds.split(), "routes", "policy")}
        return state | {
            "jobs": [(job["id"], job["phase"], job["run"], job["stopping"]) for job in native("GET", "jobs")["jobs"]],
            "partners": [(partner["name"], partner["standing"]) for partner in native("GET", "partners")["partners"]],
            "webhooks": [(hook["name"], hook["url"]) for hook in native("GET", "webhooks")["webhooks"]],
            "domains": [domain["name"] for domain in native("GET", "domains")["domains"]],
            "rows": self.cluster.http("GET", "/hanse/v1/tables/mine/content", "alice").text,
            "config": Kuscia(self.cluster, "alice").post("config/batchQuery", keys=["mine", "new-mine"]),
        }

    def settled(self):
        """Once alice and carol have met, and what another test has set going has ended."""
        self.cluster.native("PUT", "routes/alice/carol", json={"relayed": True})
        self.cluster.native("PUT", "routes/carol/alice", json={"closed": True})
        fingerprint = self.cluster.native("GET", "partners", "bob")["fingerprint"]
        self.cluster.native("PUT", "partners/bob", json={"fingerprint": fingerprint})
        self.cluster.native("POST", "partners/carol/check")
        self.cluster.native("POST", "partners/bob/check")
        for job in self.cluster.native("GET", "jobs")["jobs"]:
            if job["name"].startswith("mine"):
                self.cluster.reach(job["name"], "Running")
            else:
                self.cluster.http("POST", f"/hanse/v1/jobs/{job['name']}/cancel", "alice")
                self.cluster.reach(job["name"])
        return self.alices()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    env = {"PYTHONPATH": str(Path(__file__).with_name("route_listing")), "ROUTE_LISTS": str(folder)}
    flags = ("--domains", "alice,bob,carol", "--node", "mine:cpu=8,memory=16Gi")
    cluster = Cluster(tmp_path_factory.mktemp("home"), *flags, env=env)
    try:
        made = World(cluster, folder)
        with made.http, ExitStack() as channels:
            for channel in made.channels.values():
                channels.enter_context(channel)
            yield made
    finally:
        cluster.close()


def served(world, kind):
    return {line for file in world.folder.glob(f"{kind}-*") for line in file.read_text().splitlines()}


def lacks_role(text):
    return bool(re.match(r'{"(error|status)":{"code":[^,]+,"message":"[^"]*needs the role', text))


def test_every_route_has_a_row(world):
    routes = served(world, "hub") | served(world, "site")
    assert sorted(routes - TABLE.keys()) == [], "add each to tests/e2e/access_table.py"
    assert sorted(TABLE.keys() - routes) == [], "these rows have no route"
    assert len(TABLE) == len(ROWS)


def test_no_route_takes_a_missing_foreign_revoked_or_expired_token(world):
    cluster, tokens = world.cluster, world.tokens
    revoked = cluster.native("PUT", "tokens/gone", json={"role": ADMIN})["token"]
    cluster.native("DELETE", "tokens/gone")
    expired = cluster.native("PUT", "tokens/late", json={"role": ADMIN, "seconds": 0.001})["token"]
    until(lambda: world.ask("alice", expired, "GET /hanse/v1/me")[0] == 401)
    before = world.settled()
    strangers = {
        "alice": ["", revoked, expired, tokens["hub", OPERATOR], *(tokens["bob", role] for role in ROLES)],
        "hub": ["", cluster.client["domains"]["alice"]["token"], *(tokens["alice", role] for role in ROLES)],
    }
    for server, refused in strangers.items():
        routes = [route for route in WITH_TOKENS if server != "hub" or not route.startswith("INGRESS")]
        answers = {(route, world.ask(server, token, route)[0]) for route in routes for token in refused}
        assert sorted(answer for answer in answers if answer[1] != 401) == []
    assert world.alices() == before


def test_a_followed_log_ends_with_its_token(world):
    token = world.cluster.native("PUT", "tokens/reader", json={"role": VIEWER})["token"]
    url = f"{world.urls['alice']}/hanse/v1/jobs/mine/logs?follow=1"
    with world.http.stream("GET", url, headers={"Token": token}) as answer:
        chunks = answer.iter_text()
        assert SECRET in next(chunks)
        world.cluster.native("DELETE", "tokens/reader")
        with pytest.raises(httpx.RemoteProtocolError):
            list(chunks)


def test_a_role_below_the_least_is_refused_and_changes_nothing(world):
    before, wrong = world.settled(), []
    for route in sorted(served(world, "site") & set(WITH_TOKENS)):
        least = TABLE[route][0]
        for role in ROLES if least == OPERATOR else ROLES[: ROLES.index(least)]:
            status, text = world.ask("alice", world.tokens["alice", role], route)
            refused = status >= 400 or json.loads(text).get("status", {}).get("code")
            if SECRET in text or not refused or not (least == OPERATOR or lacks_role(text)):
                wrong.append((route, role, status, text[:200]))
    assert not wrong, "\n".join(map(str, wrong))
    assert world.alices() == before
    entries = world.cluster.native("GET", "audit?refused=true&limit=1000")["entries"]
    expected = {("viewer-1", "table.read"), ("viewer-1", "ingress.request"), ("submitter-1", "job.approve")}
    assert expected <= {(entry["who"], entry["action"]) for entry in entries}


def test_the_least_role_is_let_in_and_a_viewer_changes_nothing(world):
    before, wrong, shown = world.settled(), [], 0
    for least in ROLES:
        for route in sorted(route for route in served(world, "site") if TABLE.get(route, [""])[0] == least):
            name = "mine" if least == VIEWER else "another"
            status, text = world.ask("alice", world.tokens["alice", least], route, name)
            shown += SECRET in text
            if status in (401, 500) or lacks_role(text):
                wrong.append((route, least, status, text[:200]))
        assert least != VIEWER or world.alices() == before
    assert not wrong, "\n".join(map(str, wrong))
    assert shown > 15  # so these requests would find alice's things, if another domain were shown them


def test_another_domain_reads_and_changes_nothing_of_alices_whatever_its_role(world):
    before, wrong = world.settled(), []
    for route in sorted(served(world, "site") & set(WITH_TOKENS)):
        for role in ROLES:
            token = world.tokens["bob", role]
            status, text = world.ask("bob", token, route)
            if route.startswith("INGRESS"):
                kept_out = "open to bob" in text or lacks_role(text)
            else:  # gRPC cannot name a domain to act for
                kept_out = route.startswith("GRPC") or world.ask("bob", token, route, domain="alice")[0] == 403
            if SECRET in text or status == 500 or not kept_out:
                wrong.append((route, role, status, text[:200]))
    assert not wrong, "\n".join(map(str, wrong))
    assert world.cluster.native("GET", "grants?author=alice", "bob") == {"grants": []}
    assert world.alices() == before


def test_each_route_of_the_sql_broker_has_a_row_and_asks_for_that_role(world):
    rows = {route: least for least, routes in SQL_ROWS.items() for route in routes.split()}
    assert rows.keys() == SQL_METHODS.keys(), "keep SQL_ROWS in tests/e2e/access_table.py complete"
    for route, least in rows.items():
        for role in ROLES:
            url, headers = f"{world.urls['alice']}/hanse/v1/sql/{route}", {"Token": world.tokens["alice", role]}
            answer = world.http.post(url, json={"no_such_field": 1}, headers=headers)
            assert lacks_role(answer.text) == (ROLES.index(role) < ROLES.index(least)), (route, role, answer.text)
            text = world.ask_ingress("alice", headers["Token"], "scql-broker-intra", route, {"no_such_field": 1})[1]
            assert lacks_role(text) == (lacks_role(answer.text) or role == VIEWER), (route, role, text)


def test_a_token_opens_no_link_and_the_open_routes_tell_nothing(world):
    headers = {"Token": world.tokens["hub", OPERATOR]}
    for server, kind in (("hub", "hub"), ("alice", "site")):
        for route in sorted(route for route in served(world, kind) if route in TABLE):
            if TABLE[route][0] == ANYONE:
                status, text = world.ask(server, "", route, "main.js")
                assert (status < 400, SECRET in text, "alice" in text) == (True, False, False), route
            elif TABLE[route][0] == KEYS:
                url = world.urls[server].replace("http", "ws") + re.sub("{.*?}", "alice", route.split()[1])
                heard = []
                try:
                    with connect(url, additional_headers=headers, proxy=None, open_timeout=60) as link:
                        link.send(b'{"type": "ListJobs"}')
                        while True:
                            heard.append(link.recv(60))
                except WebSocketException:
                    assert not any(SECRET in str(message) or "mine" in str(message) for message in heard), route
