from datetime import datetime

import pytest

from tests.cluster import Cluster, is_running, until
from tests.e2e.jobs import act, define_app, gated, joint, python, started, starts, submit, submit_tasks, task, why


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Approval is by hand, and what apps say stays at their site."""
    flags = ("--domains", "alice,bob,carol", "--approve", "manual", "--app-errors", "keep")
    cluster = Cluster(tmp_path_factory.mktemp("home"), *flags)
    yield cluster
    cluster.close()


def test_nothing_starts_before_all_approve_and_all_see_one_phase(guarded, tmp_path):
    gate = tmp_path / "gate"
    name = joint(guarded, gated(gate), "alice", "bob", "carol")
    for domain in ("alice", "bob", "carol"):
        job = guarded.job(name, domain)
        assert (job["phase"], job["reason"]["message"]) == ("AwaitingApproval", "bob and carol have not approved it")
    guarded.hanse("approve", name, "--domain", "bob")
    assert "carol has not approved it" in guarded.hanse("why", name).stdout
    assert not starts(gate)
    guarded.hanse("approve", name, "--domain", "carol")
    started(gate, 3)
    gate.touch()
    guarded.reach(name, "Succeeded")


def test_one_rejection_ends_it_for_all(guarded, tmp_path):
    name = joint(guarded, gated(tmp_path / "gate"))
    guarded.native("POST", f"jobs/{name}/reject", "bob", json={"note": "not this quarter"})
    assert guarded.reach(name, "Rejected")["reason"]["message"] == "rejected by bob (not this quarter)"
    for verb in ("approve", "restart", "resume"):
        assert guarded.http("POST", f"/hanse/v1/jobs/{name}/{verb}", "bob").status_code == 409
    assert not starts(tmp_path / "gate")


def test_an_approval_covers_one_run(guarded):
    name = joint(guarded, "exit 3")
    act(guarded, "approve", name, "bob")
    guarded.reach(name, "Failed")
    job = act(guarded, "restart", name)
    assert (job["phase"], job["run"], job["reason"]["code"]) == ("AwaitingApproval", 2, "NotApproved")


def test_an_apps_words_stay_at_its_site_unless_the_policy_shares_them(guarded):
    script = 'if [ $HANSE_DOMAIN = bob ]; then echo "KeyError: patient-$((4700 + 11))" >&2; exit 3; fi; sleep 60'
    name = joint(guarded, script)
    act(guarded, "approve", name, "bob")
    reason = guarded.reach(name, "Failed")["reason"]
    assert (reason["party"], reason["code"]) == ("bob", "AppError")
    assert "status 3" in reason["message"]
    assert "patient-4711" in guarded.hanse("why", name, "--domain", "bob").stdout
    assert "patient-4711" not in guarded.hanse("why", name).stdout + str(guarded.kuscia("job/query", {"job_id": name}))
    stored = b"".join(path.read_bytes() for path in (guarded.home / "hub").glob("hub.db*"))
    assert name.encode() in stored
    assert b"patient-4711" not in stored


def test_a_job_for_an_absent_partner_is_delivered_once_when_it_returns(own_cluster, tmp_path):
    cluster, gate = own_cluster("--approve", "manual"), tmp_path / "gate"
    gate.touch()
    with cluster.outage("bob"):
        until(lambda: not cluster.native("GET", "domains/bob")["connected"])
        name = joint(cluster, gated(gate))
        reason = cluster.job(name)["reason"]
        assert (reason["code"], reason["party"]) == ("NotDelivered", "bob")
    until(lambda: cluster.job(name)["reason"]["code"] == "NotApproved")
    act(cluster, "approve", name, "bob")
    cluster.reach(name, "Succeeded")
    assert len(starts(gate)) == 2
    assert [moment["text"] for moment in why(cluster, name)["timeline"]].count("delivered to bob") == 1


def test_suspending_frees_its_room_and_resuming_spends_no_retry(cluster, tmp_path):
    gate = tmp_path / "gate"
    name = submit(cluster, gated(gate), suspended=True, ttl=600)
    assert cluster.job(name)["phase"] == "Suspended"
    cluster.hanse("resume", name)
    [pid] = started(gate)
    cluster.hanse("suspend", name)
    job = cluster.job(name)
    assert (job["phase"], job["reason"]["code"], job["expires_at"]) == ("Suspended", "Suspended", None)
    assert not is_running(pid)
    assert job["running_seconds"] == cluster.job(name)["running_seconds"] > 0
    gate.touch()
    cluster.hanse("resume", name)
    assert cluster.reach(name, "Succeeded")["retries"] == 0
    assert len(starts(gate)) == 2


def test_a_restart_runs_only_what_had_not_succeeded_and_keeps_the_old_run(cluster, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.touch()
    tasks = [task(define_app(cluster, gated(first)), "alice", alias="one")]
    tasks.append(task(define_app(cluster, gated(second)), "alice", "bob", alias="two", dependencies=["one"]))
    name = submit_tasks(cluster, *tasks)
    started(second, 2)
    cluster.hanse("stop", name, "--domain", "bob")
    stopped = cluster.job(name)
    assert (stopped["phase"], stopped["reason"]["code"]) == ("Failed", "Stopped")
    second.touch()
    cluster.hanse("restart", name)
    job = cluster.reach(name, "Succeeded")
    assert (len(starts(first)), len(starts(second))) == (1, 4)
    assert all(stopped[field] == value for field, value in job["earlier_runs"][0].items())


def test_a_cancelled_job_cannot_come_back(cluster):
    name = submit(cluster, "sleep 60")
    cluster.hanse("cancel", name)
    assert cluster.job(name)["phase"] == "Cancelled"
    assert "only a Failed or Suspended job" in cluster.hanse("restart", name, check=False).stderr


def test_only_failures_count_and_each_waits_twice_as_long(cluster, tmp_path):
    name = submit(cluster, f"echo $$ >> {tmp_path}/gate.starts; exit 200", retries=2, back_off=0.2)
    job = cluster.reach(name, "Failed")
    assert (job["retries"], len(starts(tmp_path / "gate"))) == (2, 3)
    moments = [(moment["text"], datetime.fromisoformat(moment["at"])) for moment in why(cluster, name)["timeline"]]
    failures, begins = ([at for text, at in moments if text.startswith(word)] for word in ("failed", "started"))
    assert (begins[1] - failures[0]).total_seconds() >= 0.2
    assert (begins[2] - failures[1]).total_seconds() >= 0.4


def test_sigterm_comes_first_and_sigkill_after_the_grace_period(cluster, tmp_path):
    gate = tmp_path / "gate"
    name = submit(cluster, f"trap 'touch {tmp_path}/warned' TERM; {gated(gate)}", grace=1)
    [pid] = started(gate)
    assert act(cluster, "stop", name)["stopping"]["code"] == "Stopped"
    job = cluster.reach(name, "Failed")
    assert (tmp_path / "warned").exists()
    assert job["tasks"][0]["parties"][0]["replicas"][0]["exit_status"] == 137
    assert not is_running(pid)


@pytest.mark.parametrize(
    ("script", "verb"), [("true", None), ("false", None), ("sleep 60", "stop"), ("sleep 60", "cancel")]
)
def test_every_final_phase_is_collected_with_its_folder(cluster, script, verb):
    name = submit(cluster, script, ttl=1)
    job = cluster.reach(name, "Running") if verb else cluster.native("GET", f"jobs/{name}/wait")
    if verb:
        act(cluster, verb, name)
    until(lambda: cluster.http("GET", f"/hanse/v1/jobs/{name}", "alice").status_code == 404)
    until(lambda: not list(cluster.home.glob(f"domains/*/nodes/*/*/{job['id']}")))
    assert why(cluster, name)["timeline"][-1]["text"].startswith("collected")


def test_deleting_a_running_job_ends_it_and_frees_its_name_at_once(cluster, tmp_path):
    name = submit(cluster, gated(tmp_path / "gate"))
    [pid] = started(tmp_path / "gate")
    folders = f"domains/*/nodes/*/*/{cluster.job(name)['id']}"
    assert list(cluster.home.glob(folders))
    cluster.hanse("delete", "job", name)
    submit(cluster, "true", name=name)
    cluster.reach(name, "Succeeded")
    until(lambda: not is_running(pid) and not list(cluster.home.glob(folders)))


def test_a_job_that_was_deleted_while_it_waited_still_says_why(own_cluster):
    cluster = own_cluster("--domains", "alice", "--cpu", "2", "--keep-deleted", "1h")
    name = submit(cluster, "true", cpu=64)
    waited = cluster.hanse("wait", name, "--timeout", "0.1", check=False)
    assert waited.returncode == 124
    assert "64 cpu" in waited.stdout + waited.stderr
    cluster.hanse("delete", "job", name)
    cluster.kill("hub")
    assert "64 cpu" in cluster.hanse("why", name).stdout
    cluster.stop()
    cluster.start("--keep-deleted", "0s")
    until(lambda: cluster.http("GET", f"/hanse/v1/jobs/{name}/why", "alice").status_code == 404)


def test_the_first_cause_is_told_apart_from_what_followed(cluster):
    noise = 'for n in range(400): print(f"I1225 03:00:00 shutdown.cc:{n}] closing worker {n} of the pool")'
    code = f"""import atexit, os, time
atexit.register(lambda: exec({noise!r}))
time.sleep(60) if os.environ["HANSE_DOMAIN"] == "bob" else int("id1")"""
    name = joint(cluster, python(code))
    cluster.reach(name, "Failed")
    lines = cluster.hanse("why", name).stdout.splitlines()
    sentence = "ValueError: invalid literal for int() with base 10: 'id1'"
    assert lines[0].startswith(f"{name} failed at alice after")
    assert lines[1:3] == [f"  cause   {sentence}", "  then    bob was stopped because alice failed"]
    status = cluster.kuscia("job/query", {"job_id": name})["data"]["status"]
    for message in (status["err_msg"], status["tasks"][0]["err_msg"], status["tasks"][0]["parties"][0]["err_msg"]):
        assert sentence in message
        assert len(message) < 500
