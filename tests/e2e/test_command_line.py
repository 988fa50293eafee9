"""The installed command, as a user types it."""

import json
import signal
import subprocess

import pytest
import yaml

from tests.cluster import HANSE, unique, until

DEFINITIONS = """
apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata: {name: NAME}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata: {name: NAME, namespace: lab}
spec: {clusterQueue: default}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: NAME}
value: 7
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: NAME}
spec:
  schedule: "0 3 * * *"
  suspend: true
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: x, command: ["true"]}]}}}}
"""
JOB = """
apiVersion: batch/v1
kind: Job
metadata: {name: NAME, namespace: lab}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: x, command: ["true"]}]}}}
"""


@pytest.fixture
def begin(cluster):
    """Starts a command in the background."""
    processes = []

    def start(*arguments, at=cluster, cwd=None):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # even if pytest ignores it
        processes.append(subprocess.Popen([HANSE, *arguments], env=at.env, text=True, cwd=cwd, **pipes, **heeding))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def test_run_behaves_like_the_local_command(cluster, tmp_path):
    script = tmp_path / "my script"
    script.write_text('#!/bin/sh\necho "$GREETING|$1|$2|$(cat input.txt)"\n')
    script.chmod(0o755)
    (tmp_path / "input.txt").write_text("from here")
    done = cluster.hanse("run", "-e", "GREETING=a=b", "./my script", "--cpu", "$(HOME)", cwd=tmp_path)
    assert done.stdout == "a=b|--cpu|$(HOME)|from here\n"


def test_a_failed_run_ends_with_its_cause_and_why_outlives_the_job(cluster):
    name = unique("fails")
    done = cluster.hanse("run", "--name", name, "--", "sh", "-c", "echo 'ValueError: no'; exit 3", check=False)
    assert (done.returncode, done.stdout) == (1, "ValueError: no\n")
    assert done.stderr.startswith(f"{name} failed at alice after ")
    assert "\n  cause   ValueError: no\n" in done.stderr
    assert cluster.hanse("delete", "job", name).stdout == f"job {name} deleted\n"
    assert f"`hanse why {name}` tells how it ended" in cluster.hanse("get", "job", name, check=False).stderr
    why = cluster.hanse("why", name).stdout
    assert "  cause   ValueError: no\n" in why
    assert "submitted by alice" in why
    assert "\x1b" not in why + done.stderr


def test_a_job_is_steered_and_each_command_returns_with_the_phase_changed(cluster):
    slow_to_end = "trap '' TERM; echo up; sleep 600"
    name = cluster.hanse("run", "--detach", "--grace", "0.3", "sh", "-c", slow_to_end).stdout.removesuffix("\n")
    until(lambda: cluster.http("GET", f"/hanse/v1/jobs/{name}/logs", "alice").text)
    assert cluster.hanse("wait", name, "--timeout", "0.01", check=False).returncode == 124
    assert cluster.hanse("suspend", name).stdout == f"{name} suspended\n"
    assert cluster.job(name)["phase"] == "Suspended"
    cluster.hanse("resume", name)
    cluster.reach(name, "Running")
    cluster.hanse("stop", name, "--note", "wrong seed")
    job = cluster.json("get", "job", name)
    assert (job["phase"], job["reason"]["code"]) == ("Failed", "Stopped")
    assert "wrong seed" in job["reason"]["message"]
    cluster.hanse("restart", name)
    assert cluster.hanse("cancel", "no-such-job", name, check=False).returncode == 1
    assert cluster.job(name)["phase"] == "Cancelled"
    assert cluster.hanse("wait", name, check=False).returncode == 1


def test_run_says_why_it_waits_and_ctrl_c_cancels(cluster, begin):
    name = unique("huge")
    process = begin("run", "--name", name, "--cpu", "1000", "true")
    assert process.stderr.readline().startswith(f"{name} is Queued: needs 1000 cpu")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert cluster.job(name)["phase"] == "Cancelled"


def test_a_closed_pipe_is_quiet_and_ends_the_job(cluster, begin):
    name = unique("chatty")
    process = begin("run", "--name", name, "sh", "-c", "while :; do echo more; sleep 0.05; done")
    assert process.stdout.readline() == "more\n"
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, "")
    cluster.reach(name, "Cancelled")


def test_home_and_domain_go_on_either_side_and_a_job_elsewhere_gets_a_hint(cluster, tmp_path):
    name = cluster.native("POST", "jobs", "bob", json={"command": ["true"]})["name"]
    missed = cluster.hanse("wait", name, check=False)
    assert (missed.returncode, missed.stdout) == (1, "")
    assert missed.stderr.endswith("add --domain bob\n")
    cluster.hanse("--domain", "bob", "--home", tmp_path, "wait", name, "--home", cluster.home)
    assert f"not set up in {tmp_path}" in cluster.hanse("--home", tmp_path, "wait", name, check=False).stderr


def test_a_folder_of_manifests_is_applied_shown_and_deleted(cluster, tmp_path):
    name = unique("thing")
    (tmp_path / "1.yaml").write_text(DEFINITIONS.replace("NAME", name))
    (tmp_path / "2.yml").write_text(JOB.replace("NAME", name).replace("template", "tempalte"))
    (tmp_path / "README.md").write_text("not a manifest")
    refused = cluster.hanse("apply", "-f", tmp_path, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "2.yml" in refused.stderr
    assert cluster.http("GET", f"/hanse/v1/flavors/{name}", "alice").status_code == 404

    applied = cluster.hanse("apply", "-f", tmp_path / "1.yaml", "-f", "-", input=JOB.replace("NAME", name))
    assert applied.stdout.splitlines()[-2:] == [f"CronJob {name} created", f"Job lab/{name} created"]
    cluster.hanse("wait", f"lab/{name}")
    shown = yaml.safe_load(cluster.hanse("get", "job", name, "-n", "lab", "-o", "yaml").stdout)
    assert (shown["apiVersion"], shown["status"]["succeeded"]) == ("batch/v1", 1)
    assert f"did you mean lab/{name}?" in cluster.hanse("logs", name, check=False).stderr

    kinds = {"resourceflavors": name, "localqueue": f"lab/{name}", "priorityclasses": name, "cronjob": name}
    for kind, full_name in kinds.items():
        assert any(row.startswith(f"{full_name} ") for row in cluster.hanse("get", kind).stdout.splitlines())
        cluster.hanse("delete", kind, full_name)
    assert name not in {view["name"] for view in cluster.json("get", "schedules")}


def test_a_dry_run_needs_no_hub(cluster, tmp_path):
    done = cluster.hanse("apply", "--dry-run", "-f", "-", "--home", tmp_path, input=JOB.replace("NAME", "x"))
    assert done.stdout == "Job lab/x is valid (dry run)\n"


def test_a_node_is_drained_and_opened_again(cluster):
    (node,) = cluster.json("get", "nodes", "--domain", "carol")
    try:
        cluster.hanse("drain", f"carol/{node['name']}", "--let-finish")
        assert "Ready,Drained  0/8" in cluster.hanse("get", "nodes", "--domain", "carol").stdout
    finally:
        cluster.hanse("drain", node["name"], "--undo", "--domain", "carol")
    assert not cluster.native("GET", f"nodes/{node['name']}", "carol")["drained"]


def test_run_and_wait_ride_out_the_death_of_hub_and_site(own_cluster, begin, tmp_path):
    own = own_cluster("--domains", "alice")
    script = "echo before; until [ -e go ]; do sleep 0.05; done; echo after"
    run = begin("run", "--name", "j", "--replicas", "2", "--cpu", "0.1", "sh", "-c", script, at=own, cwd=tmp_path)
    assert {run.stdout.readline(), run.stdout.readline()} == {"[0] before\n", "[1] before\n"}
    wait = begin("wait", "j", at=own)
    own.kill("hub", "alice")
    (tmp_path / "go").touch()
    assert sorted(run.stdout) == ["[0] after\n", "[1] after\n"]
    assert (run.wait(), wait.wait()) == (0, 0)


def test_json_for_programs_is_an_array_for_a_list_and_an_object_for_a_name(cluster):
    assert json.loads(cluster.hanse("get", "jobs", "-n", unique("empty"), "-o", "json").stdout) == []
    assert cluster.json("get", "clusterqueue", "default", "--domain", "carol")["used"].keys() >= {"cpu", "memory"}
