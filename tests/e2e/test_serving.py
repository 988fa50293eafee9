"""Long-running services, through each site's ingress."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.cluster import Cluster, is_running, unique, until
from tests.e2e.serving import HTTP, app, deployment

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("serving") / "home", "--cpu", "4")
    cluster.hanse("apply", "-f", "-", input=app())
    yield cluster
    cluster.close()


@pytest.fixture
def name(cluster):
    yield (name := unique("service"))
    cluster.http("DELETE", f"/hanse/v1/services/{name}", "alice")
    until(lambda: cluster.http("GET", "/hanse/v1/queues/default", "bob").is_success)  # the hub may have restarted
    until(lambda: used(cluster) == used(cluster, "bob") == 0)


def used(cluster, domain="alice"):
    return cluster.native("GET", "queues/default", domain)["used"]["cpu"]


def apply(cluster, text):
    return cluster.native("POST", "apply", content=text)["applied"][0]


def settled(cluster, name):
    return until(lambda: (view := cluster.native("GET", f"services/{name}"))["reason"] is None and view, 120)


def waits(cluster, name, code):
    return until(lambda: (r := cluster.native("GET", f"services/{name}")["reason"]) and r["code"] == code and r, 120)


def ask(cluster, host, path="/", at="alice"):
    site = cluster.client["domains"][at]
    return HTTP.get(site["ingress"] + path, headers={"Host": host, "Token": site["token"]})


@contextmanager
def traffic(cluster, host):
    """Asks without a pause for long. Every answer must be a success."""
    answers, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.05):
            answers.append(ask(cluster, host))

    thread = threading.Thread(target=keep_asking)
    thread.start()
    try:
        until(lambda: answers)
        yield answers
    finally:
        done.set()
        thread.join()
    assert [answer.text for answer in answers if answer.status_code != 200] == []


def test_a_two_party_service_answers_during_a_rolling_update_and_after_a_replica_is_killed(cluster, name):
    assert apply(cluster, deployment(name, "v1", 2))["outcome"] == "created"
    first, host = settled(cluster, name), f"{name}-api.alice.svc"
    assert apply(cluster, deployment(name, "v1", 2))["outcome"] == "unchanged"
    assert used(cluster) == used(cluster, "bob") == 1
    until(lambda: len({ask(cluster, host).json().get("pid") for _ in range(2)} - {None}) == 2)

    with traffic(cluster, host) as answers:
        assert apply(cluster, deployment(name, "v2", 2))["outcome"] == "configured"
        assert settled(cluster, name)["revision"] != first["revision"]
        until(lambda: answers[-1].json()["config"] == "v2")
        victim = answers[-1].json()["pid"]
        os.kill(victim, signal.SIGKILL)
        until(lambda: cluster.native("GET", f"services/{name}")["parties"][0]["restarts"] == 1)
        settled(cluster, name)
        until(lambda: len({a.json()["pid"] for a in answers[-20:]} - {victim}) == 2)
    told = [answer.json() for answer in answers]
    assert {(it["config"], it["partner"]["config"]) for it in told} == {("v1", "v1"), ("v2", "v2")}
    assert {(it["id"], it["partner"]["domain"]) for it in told} == {(name, "bob")}
    assert cluster.job(first["revision"])["reason"]["code"] == "Replaced"

    os.kill(told[-1]["partner"]["pid"], signal.SIGKILL)
    until(lambda: cluster.native("GET", f"services/{name}")["parties"][1]["restarts"] == 1)
    assert ask(cluster, host).json()["partner"]["pid"] != told[-1]["partner"]["pid"]
    settled(cluster, name)
    assert used(cluster) == used(cluster, "bob") == 1

    assert ask(cluster, host, "/own", at="bob").json()["source"] == "bob"
    assert "open to bob" in ask(cluster, f"{name}-admin.alice.svc", at="bob").text
    assert "alice=2/2,bob=2/2" in cluster.hanse("get", "kd", "-n", "cross-domain").stdout
    assert "phase: Available" in cluster.hanse("get", "kusciadeployment", name, "-o", "yaml").stdout
    with cluster.outage("hub"):
        assert ask(cluster, host).json()["partner"]["domain"] == "bob"
    until(lambda: cluster.http("GET", f"/hanse/v1/services/{name}", "alice").is_success)
    cluster.hanse("delete", "kd", name, "-n", "cross-domain")
    until(lambda: ask(cluster, host).status_code == 404)


def test_probes_take_a_replica_out_and_end_it_and_a_clean_exit_is_a_failure(cluster, name):
    apply(cluster, deployment(name, "v1", 1, ["alice"]))
    settled(cluster, name)
    host = f"{name}-api.alice.svc"
    sick = ask(cluster, host, "/sick").json()["pid"]
    until(lambda: not is_running(sick))
    until(lambda: "failed its liveness probe 2 times" in str(cluster.native("GET", f"jobs/{name}/why")))
    until(lambda: ask(cluster, host, "/own").is_success)
    ask(cluster, host, "/quit")
    until(lambda: "a service must keep running" in str(cluster.native("GET", f"jobs/{name}/why")))
    busy = until(lambda: (answer := ask(cluster, host, "/busy")).is_success and answer).json()["pid"]
    until(lambda: "no ready replica" in ask(cluster, host, "/own").text)
    assert waits(cluster, name, "NotReady")["party"] == "alice"
    assert is_running(busy)


def test_the_serving_api_and_an_update_that_cannot_start_leaves_the_old_revision_serving(cluster, name):
    def call(route, **body):
        answer = cluster.kuscia(f"serving/{route}", {"serving_id": name, **body}, "alice")
        return answer.get("data") if answer["status"]["code"] == 0 else answer["status"]

    parties = [{"domain_id": d, "app_image": "model", "service_name_prefix": f"p-{name}"} for d in ("alice", "bob")]
    parties[0]["resources"] = [{"min_cpu": "1", "max_memory": "1Gi"}]
    with ThreadPoolExecutor(3) as pool:
        asked = [
            pool.submit(call, "create", initiator="alice", parties=parties, serving_input_config="v1") for _ in "abc"
        ]
    assert sorted(answer["code"] if (answer := each.result()) else 0 for each in asked) == [0, 11600, 11600]
    assert call("create", initiator="alice", parties=parties)["code"] == 11600
    settled(cluster, name)
    assert (used(cluster), used(cluster, "bob")) == (1, 0.5)
    status, host = call("query")["status"], f"p-{name}-api.alice.svc"
    assert (status["state"], status["available_parties"]) == ("Available", 2)
    assert status["party_statuses"][0]["endpoints"][0] == {"port_name": "api", "scope": "Cluster", "endpoint": host}

    with traffic(cluster, host) as answers:
        assert call("update", serving_input_config="broken") is None
        until(lambda: "KeyError: 'model'" in call("query")["status"]["message"], 120)
        assert (
            call("update", serving_input_config="v3", parties=[{"domain_id": "bob", "resources": [{"min_cpu": "4"}]}])
            is None
        )
        assert waits(cluster, name, "InsufficientResources")["party"] == "bob"
    assert {answer.json()["config"] for answer in answers} == {"v1"}

    assert call("update", parties=[{"domain_id": "bob", "update_strategy": {"type": "Recreate"}}]) is None
    settled(cluster, name)
    until(lambda: (answer := ask(cluster, host)).is_success and answer.json()["config"] == "v3")
    shown = call("query")
    assert (shown["serving_input_config"], shown["parties"][0]["resources"][0]["max_memory"]) == ("v3", "1Gi")
    by_bob = cluster.kuscia("serving/update", {"serving_id": name, "serving_input_config": "v4"}, "bob")
    assert "only alice can update" in by_bob["status"]["message"]
    assert "has no party 'carol'" in call("update", parties=[{"domain_id": "carol"}])["message"]
    assert "parties[0].replicas" in call("update", parties=[{"domain_id": "alice", "replicas": -1}])["message"]
    assert call("update", parties=[{"domain_id": d, "replicas": 0} for d in ("alice", "bob")]) is None
    until(lambda: used(cluster) == used(cluster, "bob") == 0)
    batch = cluster.kuscia("serving/status/batchQuery", {"serving_ids": [name]}, "bob")["data"]["servings"]
    assert "no replicas" in batch[0]["status"]["message"]
    assert call("delete") is None
    assert call("query")["code"] == 11601
