"""Metrics, logs and webhooks, read as their real consumers read them."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster import Cluster, until
from tests.e2e.jobs import act, start_psi, submit
from tests.e2e.webhooks import receiving

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    flags = ("--approve", "manual", "--cpu", "4")
    running = Cluster(tmp_path_factory.mktemp("home"), *flags, env={"HANSE_LOG_FORMAT": "json", "no_proxy": "*"})
    for domain in ("alice", "bob"):
        running.hanse("data", "add", "ids", "-", "--domain", domain, input="id\n1\n2\n")
    yield running
    running.close()


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


def scrape(cluster, domain):
    families = text_string_to_metric_families(cluster.http("GET", "/metrics", domain).raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    return lambda name, **labels: sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_a_webhook_hears_of_approvals_and_ends_through_an_outage_and_a_restart(watched, receiver):
    watched.reach(submit(watched, "true", domain="bob"), domain="bob")  # before the webhook, so it is not sent
    secret = watched.hanse("webhook", "add", "chat", receiver.url, "--domain", "bob").stdout.strip()
    watched.reach(submit(watched, "true"))  # alice's own
    name = start_psi(watched)
    assert until(lambda: receiver.events(secret)) == [("needs-approval", name, "AwaitingApproval")]

    receiver.status = 503
    act(watched, "reject", name, "bob")
    (listed,) = until(lambda: [h for h in watched.json("webhook", "list", "--domain", "bob") if h["problem"]])
    assert listed["problem"] == "it answered with status 503"
    assert "hidden" not in json.dumps(listed)
    assert listed["secret"] is None
    gone, kept = (watched.reach(submit(watched, "true", domain="bob"), domain="bob")["name"] for _ in range(2))
    watched.native("DELETE", f"jobs/{gone}", "bob")  # all that a restarted hub will tell of it
    watched.stop()
    receiver.status = 200
    watched.start()
    until(lambda: ("finished", kept, "Succeeded") in receiver.events(secret))
    watched.hanse("delete", "job", name)
    last = submit(watched, "exit 3", domain="bob")
    until(lambda: ("finished", last, "Failed") in receiver.events(secret))
    ends = [(name, "Rejected"), (kept, "Succeeded"), (gone, "Succeeded"), (last, "Failed")]
    assert sorted(receiver.events(secret)[1:]) == sorted(("finished", *end) for end in ends)
    watched.hanse("webhook", "delete", "chat", "--domain", "bob")
    assert watched.json("webhook", "list", "--domain", "bob") == []


@pytest.mark.parametrize("url", ["file:///etc/hostname", "http://", "http://127.0.0.1:99999/", "http://a:b@127.0.0.1/"])
def test_a_url_that_cannot_be_a_webhooks_is_refused(watched, url):
    answer = watched.http("POST", "/hanse/v1/webhooks", "alice", json={"name": "x", "url": url})
    assert answer.status_code == 400
    assert "a webhook's URL" in answer.text


def test_metrics_show_queues_waits_latencies_and_traffic_to_their_own_domain(watched):
    before = scrape(watched, "alice")
    name = start_psi(watched)
    act(watched, "approve", name, "bob")
    watched.reach(name, "Succeeded")
    act(watched, "stop", name)  # changes nothing, so it must count nothing
    hog = submit(watched, "sleep 600", cpu=3)
    watched.reach(hog, "Running")
    late = submit(watched, "true", cpu=2)
    alice, bob, hub = (scrape(watched, domain) for domain in ("alice", "bob", None))

    for metric in (alice, hub):
        assert metric("hanse_queue_used", domain="alice", queue="default", resource="cpu") == 3
        assert metric("hanse_queue_waiting", domain="alice") == 1
        assert metric("hanse_jobs_waiting", domain="alice", reason=watched.job(late)["reason"]["code"]) == 1
        assert metric("hanse_jobs", domain="alice", phase="Running") == 1
    for name in ("hanse_jobs_finished_total", "hanse_job_wait_seconds_count", "hanse_job_run_seconds_count"):
        assert alice(name) - before(name) == 1
    assert alice("hanse_job_run_seconds_bucket", le="+Inf") == alice("hanse_job_run_seconds_count")
    assert alice("hanse_link_bytes_total", source="alice") > before("hanse_link_bytes_total", source="alice")
    assert hub("hanse_hub_commit_seconds_count") > 0
    assert bob("hanse_node_ready") == 1
    assert bob("hanse_queue_used") == bob("hanse_jobs") == 0
    watched.hanse("delete", "job", late, hog)


def test_the_log_has_one_object_a_line_with_a_jobs_facts(watched):
    job = watched.reach(submit(watched, "exit 3"))

    def about_it():
        entries = map(json.loads, (watched.home / "logs/hub.log").read_text().split("\n")[:-1])
        return [entry for entry in entries if entry.get("job_id") == job["id"]]

    (entry,) = until(about_it)
    assert (entry["level"], entry["phase"], entry["reason"]) == ("info", "Failed", job["reason"]["code"])
