"""The command line, as a user types it."""

import json
import re
import signal
import subprocess
import sys

import pytest
import yaml

from hanse.cli.main import main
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
def hanse(cluster, monkeypatch, capsys):
    """Runs a command line in this process, which saves an interpreter's start for each."""
    monkeypatch.setenv("HANSE_HOME", str(cluster.home))

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["hanse", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        assert end.value.code == status, printed
        return printed

    return run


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


def test_a_failed_run_ends_with_its_cause_and_why_outlives_the_job(hanse):
    name = unique("fails")
    done = hanse("run", "--name", name, "--", "sh", "-c", "echo 'ValueError: no'; exit 3", status=1)
    assert done.out == "ValueError: no\n"
    assert done.err.startswith(f"{name} failed at alice after ")
    assert "\n  cause   ValueError: no\n" in done.err
    assert hanse("delete", "job", name).out == f"job {name} deleted\n"
    assert hanse("get", "job", name, status=1).err.count(f"`hanse why {name}`") == 1
    why = hanse("why", name).out
    assert "  cause   ValueError: no\n" in why
    assert "submitted by alice" in why
    assert "\x1b" not in why + done.err


def test_a_job_is_steered_and_each_command_returns_with_the_phase_changed(cluster, hanse):
    slow_to_end = "trap '' TERM; echo up; sleep 600"
    name = hanse("run", "--detach", "--grace", "0.3", "sh", "-c", slow_to_end).out.removesuffix("\n")
    until(lambda: hanse("logs", name).out)
    hanse("wait", name, "--timeout", "0.01", status=124)
    assert hanse("suspend", name).out == f"{name} suspended\n"
    assert cluster.job(name)["phase"] == "Suspended"
    hanse("resume", name)
    cluster.reach(name, "Running")
    hanse("stop", name, "--note", "wrong seed")
    job = json.loads(hanse("get", "job", name, "-o", "json").out)
    assert (job["phase"], job["reason"]["code"]) == ("Failed", "Stopped")
    assert "wrong seed" in job["reason"]["message"]
    hanse("restart", name)
    hanse("cancel", "no-such-job", name, status=1)
    assert cluster.job(name)["phase"] == "Cancelled"
    hanse("wait", name, status=1)


def test_advice_works_as_it_is_printed_in_another_domain_than_the_first(cluster, hanse):
    name = hanse("run", "--domain", "bob", "--detach", "--suspended", "true").out.strip()
    (advice,) = re.findall("next +hanse (.*)", hanse("why", name, "--domain", "bob").out)
    hanse(*advice.split())
    cluster.reach(name, "Succeeded", domain="bob")
    hanse("delete", "job", name, "--domain", "bob")
    (advice,) = re.findall("`hanse (.*?)`", hanse("logs", name, "--domain", "bob", status=1).err)
    assert hanse(*advice.split()).out.startswith(f"{name} succeeded")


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


def test_home_and_domain_go_on_either_side_and_a_job_elsewhere_gets_a_hint(cluster, hanse, tmp_path):
    name = cluster.native("POST", "jobs", "bob", json={"command": ["true"]})["name"]
    missed = hanse("wait", name, status=1)
    assert not missed.out
    assert missed.err.endswith("add --domain bob\n")
    hanse("--domain", "bob", "--home", tmp_path, "wait", name, "--home", cluster.home)
    assert f"not set up in {tmp_path}" in hanse("--home", tmp_path, "wait", name, status=1).err


def test_a_folder_of_manifests_is_applied_shown_and_deleted(cluster, hanse, tmp_path):
    name = unique("thing")
    (tmp_path / "1.yaml").write_text(DEFINITIONS.replace("NAME", name))
    (tmp_path / "2.yml").write_text(JOB.replace("NAME", name).replace("template", "tempalte"))
    (tmp_path / "README.md").write_text("not a manifest")
    refused = hanse("apply", "-f", tmp_path, status=1)
    assert not refused.out
    assert "2.yml" in refused.err
    assert cluster.http("GET", f"/hanse/v1/flavors/{name}", "alice").status_code == 404

    applied = cluster.hanse("apply", "-f", tmp_path / "1.yaml", "-f", "-", input=JOB.replace("NAME", name))
    assert applied.stdout.splitlines()[-2:] == [f"CronJob {name} created", f"Job lab/{name} created"]
    hanse("wait", f"lab/{name}")
    shown = yaml.safe_load(hanse("get", "job", name, "-n", "lab", "-o", "yaml").out)
    assert (shown["apiVersion"], shown["status"]["succeeded"]) == ("batch/v1", 1)
    assert f"did you mean lab/{name}?" in hanse("logs", name, status=1).err
    listing = {word for word in ("jobs", "jobs.batch", "vcjobs", "kj") if name in hanse("get", word, "-n", "lab").out}
    assert listing == {"jobs", "jobs.batch"}
    assert json.loads(hanse("get", "queue", f"lab/{name}", "-o", "json").out)["name"] == "default"

    kinds = {"resourceflavors": name, "localqueue": f"lab/{name}", "priorityclasses": name, "cronjob": name}
    for kind, full_name in kinds.items():
        assert any(row.startswith(f"{full_name} ") for row in hanse("get", kind).out.splitlines())
        hanse("delete", kind, full_name)
    assert name not in {view["name"] for view in json.loads(hanse("get", "schedules", "-o", "json").out)}


def test_a_dry_run_needs_no_hub(hanse, tmp_path):
    (tmp_path / "job.yaml").write_text(JOB.replace("NAME", "x"))
    assert hanse("apply", "--dry-run", "-f", tmp_path, "--home", tmp_path).out == "Job lab/x is valid (dry run)\n"


def test_an_intersection_can_be_left_to_itself(cluster, hanse):
    table = unique("ids")
    for domain in ("alice", "bob"):
        cluster.native("PUT", f"tables/{table}/content", domain, content="id,v\n1,2\n")
    name = hanse("psi", f"alice/{table}:id", f"bob/{table}:id", "--output", unique("out"), "--detach").out.strip()
    assert cluster.native("DELETE", f"jobs/{name}", "bob")["tasks"][0]["name"] == "psi"


def test_a_node_is_drained_and_opened_again(cluster, hanse):
    (node,) = cluster.native("GET", "nodes", "carol")["nodes"]
    try:
        hanse("drain", f"carol/{node['name']}", "--let-finish")
        assert "Ready,Drained  0/8" in hanse("get", "nodes", "--domain", "carol").out
    finally:
        hanse("drain", node["name"], "--undo", "--domain", "carol")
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


def test_json_for_programs_is_an_array_for_a_list_and_an_object_for_a_name(hanse):
    assert json.loads(hanse("get", "jobs", "-n", unique("empty"), "-o", "json").out) == []
    assert json.loads(hanse("get", "clusterqueue", "default", "-o", "json").out)["used"].keys() >= {"cpu", "memory"}


def test_a_bug_says_where_it_happened_in_one_line(hanse, monkeypatch):
    monkeypatch.setattr("hanse.cli.commands.get.COLUMNS", {})
    line = r"error: this is a bug in hanse \S+: KeyError\('node'\) in hanse.cli.commands.get:\d+, .*\n"
    assert re.fullmatch(line, hanse("get", "nodes", status=1).err)
