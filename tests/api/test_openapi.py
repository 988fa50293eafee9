"""schemathesis against a real hub and site, from the documents that they serve."""

import http.server
import os
import threading

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.internal.cache import LRUCache
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.cluster import Cluster

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

EXAMPLES = int(os.environ.get("HANSE_FUZZ_EXAMPLES", "6"))
SUBJECT = "subject"  # a job, a table and a queue have this name, so that calls get past "not found"
QUEUE = '{"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "subject"}}'


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("home"))
    yield running
    running.close()


@pytest.fixture(scope="module")
def decoy():
    """The one address that the product is given to dial."""

    class Refusing(http.server.BaseHTTPRequestHandler):
        def refuse(self):
            self.send_error(403)

        do_GET = do_HEAD = do_POST = refuse

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def _same_examples_every_time(monkeypatch):
    """hypothesis mixes in the constants of whichever modules other tests have loaded."""
    nothing = Constants()
    monkeypatch.setattr(providers, "_get_local_constants", lambda: nothing)
    monkeypatch.setattr(providers, "CONSTANTS_CACHE", LRUCache(1024))


def harmless(value, decoy, folder):
    """Generated text is never run as a program, dialled, or opened as a folder."""
    if isinstance(value, list):
        return [harmless(each, decoy, folder) for each in value]
    if not isinstance(value, dict):
        return value
    fixed = {"gateway": decoy, "endpoint": decoy, "url": decoy, "invitation": "none", "ca_file": "", "image": ""}
    fixed |= {"url": str(folder)} if value.get("kind") == "folder" else {}
    tamed = {key: harmless(item, decoy, folder) for key, item in value.items()}
    tamed |= {key: text for key, text in fixed.items() if isinstance(value.get(key), str)}
    return tamed | ({"command": ["true"]} if isinstance(value.get("command"), list) else {})


@pytest.mark.parametrize("domain", ["alice", None], ids=["site", "hub"])
def test_schemathesis_finds_no_server_error_and_no_answer_off_its_schema(world, decoy, tmp_path, domain):
    server = world.client["domains"][domain] if domain else world.client
    document = world.native("GET", "openapi.json", domain)
    schema = schemathesis.openapi.from_dict(document)
    schema.validate()
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 50
    statuses, failures = set(), []

    def check(operation):
        world.http("POST", "/hanse/v1/jobs", "alice", json={"name": SUBJECT, "command": ["true"], "suspended": True})
        world.http("PUT", f"/hanse/v1/tables/{SUBJECT}/content", "alice", content="id\n1\n")
        world.http("POST", "/hanse/v1/apply", "alice", content=QUEUE)
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(cases, st.booleans())
        def attempt(case, plausible):
            case.body = harmless(case.body, decoy, tmp_path)
            query = case.query = dict(case.query or {})
            for waiting in ("timeout", "follow"):
                query.pop(waiting, None)
            if operation.path.endswith("/wait"):
                query["timeout"] = 0
            if plausible:
                query |= {"domain": "alice"} | ({"namespace": "default"} if "namespace" in query else {})
                if "name" in case.path_parameters:
                    case.path_parameters["name"] = SUBJECT
            response = case.call(
                base_url=server["url"],
                headers={"Authorization": f"Bearer {server['token']}", "Token": server["token"]},  # else it is made up
                session=session,
                timeout=120,
            )
            statuses.add(response.status_code)
            case.validate_response(
                response, checks=[not_a_server_error, content_type_conformance, response_schema_conformance]
            )

        attempt()

    with requests.Session() as session:
        session.trust_env = False
        for operation in operations:
            if not operation.path.endswith("/watch"):  # it never ends
                try:
                    check(operation)
                except FailureGroup as failure:
                    failures.append(f"{operation.label}: {failure.message}")
    assert not failures, "\n".join(failures)
    assert statuses >= {200, 400, 404}
    assert 401 not in statuses
    assert world.native("GET", "jobs", domain)["jobs"]
