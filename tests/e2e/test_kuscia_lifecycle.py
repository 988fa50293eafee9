"""A job's life as KusciaAPI steers and reports it."""

import json

import pytest
import yaml

from tests.cluster import unique
from tests.e2e.kuscia_client import Kuscia, script_app, states, task, wait_for

DELETED, HEARTBEAT = 2, 4


@pytest.fixture(scope="module")
def alice(cluster):
    return Kuscia(cluster, "alice")


@pytest.fixture(scope="module")
def app(cluster):
    Kuscia(cluster).ok("appimage/create", **script_app(name := unique("script")))
    return name


def too_large(app: str, **fields: object) -> dict:
    return task(app, "large", parties=[{"domain_id": "bob", "resources": {"cpu": "9000"}}], **fields)


def test_a_job_is_suspended_resumed_stopped_and_restarted_without_repeating_finished_tasks(alice, app, tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    name = alice.submit(
        task(app, "first", f"echo first >> {log}"),
        task(app, "second", wait_for(gate), at="alice bob", dependencies=["first"]),
    )

    def second_runs(status: dict) -> bool:
        return states(status)["second"] == "Running"

    assert alice.until(name, second_runs)["state"] == "Running"
    assert alice.refusal("job/restart", job_id=name)[0] == 11211

    alice.ok("job/suspend", job_id=name, reason="maintenance")
    status = alice.reaches(name, "Suspended")
    assert "maintenance" in status["err_msg"]
    assert states(status) == {"first": "Succeeded", "second": "Pending"}
    alice.ok("job/restart", job_id=name)
    alice.until(name, second_runs)

    alice.ok("job/stop", job_id=name)
    status = alice.reaches(name, "Failed")
    assert "stopped" in status["err_msg"]
    assert states(status) == {"first": "Succeeded", "second": "Failed"}
    assert {each["state"] for each in status["stage_status_list"]} == {"JobStopStageSucceeded"}

    gate.touch()
    alice.ok("job/restart", job_id=name)
    finished = alice.reaches(name, "Succeeded")
    assert log.read_text() == "first\n"
    assert finished["err_msg"] == ""

    alice.ok("job/stop", job_id=name)
    assert [alice.refusal(f"job/{verb}", job_id=name)[0] for verb in ("suspend", "restart")] == [11210, 11211]
    assert alice.status(name) == finished


def test_a_job_that_has_run_stays_running_while_its_task_waits_again(cluster, alice, app, tmp_path):
    name = alice.submit(task(app, "only", wait_for(tmp_path / "never"), at="carol"))
    alice.reaches(name, "Running")
    node = cluster.native("GET", "nodes", "carol")["nodes"][0]["name"]
    cluster.native("POST", f"nodes/{node}/drain", "carol")
    try:
        assert alice.until(name, lambda status: states(status) == {"only": "Pending"})["state"] == "Running"
    finally:
        alice.ok("job/delete", job_id=name)
        cluster.native("POST", f"nodes/{node}/undrain", "carol")


def test_a_waiting_job_says_why_and_can_be_suspended_and_cancelled(alice, app):
    name = alice.submit(too_large(app))
    status = alice.until(name, lambda status: "9000" in status["err_msg"])
    (waiting,) = status["tasks"]
    assert (status["state"], status["start_time"]) == ("Pending", "")
    assert status["err_msg"] == waiting["err_msg"] == waiting["parties"][0]["err_msg"]
    assert "bob" in status["err_msg"]

    alice.ok("job/suspend", job_id=name)
    alice.reaches(name, "Suspended")
    for _ in range(2):
        alice.ok("job/cancel", job_id=name)
        assert alice.reaches(name, "Cancelled")["end_time"]
    assert alice.refusal("job/restart", job_id=name)[0] == 11211


def test_a_task_that_finds_no_room_within_its_timeout_fails_with_that_cause(alice, app):
    status = alice.reaches(alice.submit(too_large(app, schedule_config={"task_timeout_seconds": 1})), "Failed")
    assert "9000" in status["err_msg"]


def test_ready_tasks_run_one_at_a_time_by_priority(alice, app, tmp_path):
    log = tmp_path / "log"
    tasks = [task(app, f"p{n}", f"echo +{n} >> {log}; echo -{n} >> {log}", priority=n) for n in (1, 100, 10)]
    alice.reaches(alice.submit(*tasks), "Succeeded")
    assert log.read_text().split() == ["+100", "-100", "+10", "-10", "+1", "-1"]


def test_no_more_tasks_run_at_once_than_max_parallelism(alice, app, tmp_path):
    gate = tmp_path / "gate"
    name = alice.submit(*(task(app, alias, wait_for(gate)) for alias in "abc"), max_parallelism=2)
    status = alice.until(name, lambda status: states(status)["a"] == states(status)["b"] == "Running")
    assert status["tasks"][2]["state"] == "Pending"
    assert "2" in status["tasks"][2]["err_msg"]
    gate.touch()
    alice.reaches(name, "Succeeded")


def test_a_tolerable_task_may_fail(alice, app):
    name = alice.submit(task(app, "optional", "exit 3", tolerable=True), task(app, "needed"))
    status = alice.reaches(name, "Succeeded")
    assert states(status) == {"optional": "Failed", "needed": "Succeeded"}
    assert (status["err_msg"], "3" in status["tasks"][0]["err_msg"]) == ("", True)


def test_a_job_of_the_api_runs_all_that_it_still_can(alice, app):
    noisy = "echo 'ValueError: no such luck' >&2; seq 3000 | sed 's/^/shutting down /' >&2; exit 1"
    name = alice.submit(
        task(app, "bad", noisy, at="bob", priority=1), task(app, "after", dependencies=["bad"]), task(app, "apart")
    )
    status = alice.reaches(name, "Failed")
    assert states(status) == {"bad": "Failed", "after": "Pending", "apart": "Succeeded"}
    assert "bob" in status["err_msg"]
    assert "ValueError: no such luck" in status["err_msg"]
    assert "bad" in status["tasks"][1]["err_msg"]


def test_a_manifests_job_is_strict_and_shows_its_status_in_its_own_dialect(cluster, alice, app, tmp_path):
    scripts = {"bad": "exit 1", "endless": wait_for(tmp_path / "never")}
    tasks = [
        {"alias": alias, "appImage": app, "parties": [{"domainID": "bob"}], "taskInputConfig": json.dumps({"sh": sh})}
        for alias, sh in scripts.items()
    ]
    manifest = {
        "apiVersion": "kuscia.secretflow/v1alpha1",
        "kind": "KusciaJob",
        "metadata": {"name": (name := unique("strict")), "namespace": "cross-domain"},
        "spec": {"initiator": "alice", "maxParallelism": 2, "tasks": tasks},
    }
    (tmp_path / "job.json").write_text(json.dumps(manifest))
    cluster.hanse("apply", "-f", tmp_path / "job.json")

    status = alice.reaches(name, "Failed")

    assert "Running" not in states(status).values()
    shown = yaml.safe_load(cluster.hanse("get", "job", name, "-o", "yaml").stdout)
    assert (shown["kind"], shown["metadata"]["namespace"]) == ("KusciaJob", "cross-domain")
    assert (shown["status"]["phase"], shown["status"]["message"]) == ("Failed", status["err_msg"])
    assert shown["status"]["taskStatus"][shown["spec"]["tasks"][0]["taskID"]] == "Failed"
    assert name in cluster.hanse("apply", "-f", tmp_path / "job.json", check=False).stderr


def test_a_watch_shows_a_domain_its_own_jobs_and_one_stays_running_between_its_tasks(cluster, alice, app):
    earlier, theirs = alice.submit(task(app, "a")), Kuscia(cluster, "bob").submit(task(app, "a", at="bob"))
    seen: dict[str, list[str]] = {}
    with alice.watching() as events:
        graph = alice.submit(task(app, "a"), task(app, "b", dependencies=["a"]))
        while earlier not in seen or "Succeeded" not in seen.get(graph, ()):
            if job := next(events).get("object"):
                seen.setdefault(job["job_id"], []).append(job["status"]["state"])
    assert theirs not in seen
    assert seen[graph] == sorted(seen[graph], key=["Pending", "Running", "Succeeded"].index)


def test_a_watch_ends_at_its_timeout(alice):
    with alice.watching(timeout_seconds="1") as events:
        assert HEARTBEAT not in [event.get("type") for event in events]
    assert alice.send("job/watch", b'{"timeout_seconds": -1}').status_code == 400


def test_a_replica_that_restarts_on_failure_gets_another_try(alice, tmp_path):
    alice.ok("appimage/create", **script_app(app := unique("again"), restart_policy="OnFailure"))
    second_time_lucky = f"echo >> {tmp_path}/tries; [ $(wc -l < {tmp_path}/tries) -eq 2 ]"
    alice.reaches(alice.submit(task(app, "a", second_time_lucky)), "Succeeded")


def test_every_party_approves_and_a_watch_misses_nothing_although_the_hub_is_killed(own_cluster, tmp_path):
    cluster = own_cluster("--approve", "manual")
    alice, bob, gate = Kuscia(cluster, "alice"), Kuscia(cluster, "bob"), tmp_path / "gate"
    Kuscia(cluster).ok("appimage/create", **script_app("script"))
    seen: dict[str, list[str]] = {"kept": [], "rejected": []}

    def read_until(job_id: str, last: str) -> None:
        while seen[job_id][-1:] != [last]:
            event = next(events)
            if event.get("type") != HEARTBEAT:
                state = "deleted" if event.get("type") == DELETED else event["object"]["status"]["state"]
                history = seen[event["object"]["job_id"]]
                assert ("type" not in event) == (not history), "only a job's first event is ADDED"
                history.append(state)

    with bob.watching() as events:
        for name in seen:
            alice.submit(task("script", "a", wait_for(gate), at="alice bob"), job_id=name)
        status = alice.reaches("kept", "AwaitingApproval")
        assert "bob" in status["err_msg"]
        assert status["approve_status_list"] == [{"domain_id": "alice", "state": "JobAccepted"}]
        assert bob.refusal("job/approve", job_id="kept")[0] == 11100

        bob.ok("job/approve", job_id="rejected", result=2, reason="not this quarter")
        assert "not this quarter" in alice.reaches("rejected", "ApprovalReject")["err_msg"]
        bob.ok("job/approve", job_id="kept", result="APPROVE_RESULT_ACCEPT")
        read_until("kept", "Running")

        with cluster.outage("hub"):
            gate.touch()
        read_until("kept", "Succeeded")
        bob.ok("job/delete", job_id="kept")
        read_until("kept", "deleted")

    assert list(dict.fromkeys(seen["kept"])) == ["AwaitingApproval", "Pending", "Running", "Succeeded", "deleted"]
    assert list(dict.fromkeys(seen["rejected"])) == ["AwaitingApproval", "ApprovalReject"]
