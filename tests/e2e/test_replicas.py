"""What a user sees of a replica: its environment, its processes, its logs and its links to other domains."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster import HANSE, files_holding, is_running, unique, until

# Alice asks and bob answers, once at the start and once more when the test says so.
TALK = """
import json, os, pathlib, socket, sys, time
parties = json.loads(open("parties.json").read())["parties"]
if os.environ["HANSE_DOMAIN"] == "bob":
    with socket.create_server(("127.0.0.1", int(os.environ["HANSE_PORT_TALK"]))).accept()[0] as other:
        while data := other.recv(99):
            other.sendall(data.upper())
    sys.exit()
host, port = parties[1]["services"][0]["endpoints"][0].split(":")
with socket.create_connection((host, int(port))) as other:
    for word in (b"one", b"two"):
        other.sendall(word)
        print(other.recv(99).decode())
        while not pathlib.Path(sys.argv[1]).exists():
            time.sleep(0.02)
"""


def apply(cluster, *documents):
    cluster.hanse("apply", "-f", "-", input="\n---\n".join(map(json.dumps, documents)))


def logs(cluster, name, domain="alice", **query):
    return cluster.http("GET", f"/hanse/v1/jobs/{name}/logs", domain, params=query)


def batch_job(name, script, **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "sh", "command": ["sh", "-c", script]}]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"template": {"spec": pod}, **spec},
    }


def start_talking(cluster, go: Path) -> str:
    name = unique("talk")
    container = {
        "name": "talk",
        "command": [sys.executable, "-S", "-c", TALK, str(go)],
        "workingDir": "/work",
        "configVolumeMounts": [{"mountPath": "/work/parties.json", "subPath": "parties"}],
        "ports": [{"name": "talk", "scope": "Cluster"}],
    }
    app = {
        "image": {"name": "python", "tag": "3"},
        "configTemplates": {"parties": "{{{.TASK_CLUSTER_DEFINE}}}"},
        "deployTemplates": [{"name": "talk", "spec": {"containers": [container]}}],
    }
    parties = [{"domainID": "alice"}, {"domainID": "bob"}]
    job = {"initiator": "alice", "tasks": [{"alias": "t", "appImage": name, "taskInputConfig": "", "parties": parties}]}
    head = {"apiVersion": "kuscia.secretflow/v1alpha1", "metadata": {"name": name}}
    apply(cluster, head | {"kind": "AppImage", "spec": app}, head | {"kind": "KusciaJob", "spec": job})
    until(lambda: logs(cluster, name).text == "ONE\n" or cluster.job(name)["finished_at"])
    assert cluster.job(name)["phase"] == "Running", cluster.job(name)["reason"]
    return name


@pytest.mark.parametrize("verb", [("stop",), ("delete", "job")], ids=lambda verb: verb[0])
def test_no_process_of_a_job_outlives_it(cluster, verb):
    name = unique("tree")
    daemon = f"{sys.executable} -S -c 'import os, time; os.setsid(); print(os.getpid()); time.sleep(600)'"
    cluster.hanse(
        "run", "--detach", "--name", name, "--", "sh", "-c", f"({daemon} &); sleep 600 & echo $!; echo $$; wait"
    )
    pids = until(lambda: len(found := logs(cluster, name).text.split()) == 3 and found)
    assert all(map(is_running, pids))
    cluster.hanse(*verb, name)
    until(lambda: not any(map(is_running, pids)))


def test_logs_cover_every_replica_and_attempt_and_can_be_narrowed(cluster):
    name = unique("logs")
    fail_once = "[ $HANSE_REPLICA = 1 -a ! -e seen ] && { touch seen; printf first; exit 1; }"
    script = f'cd "$HANSE_JOB_DIR"; {fail_once}; echo a; echo b'
    apply(cluster, batch_job(name, script, completions=2, parallelism=2, completionMode="Indexed", backoffLimit=1))
    followed = logs(cluster, name, follow=1).text
    assert cluster.job(name)["phase"] == "Succeeded"
    lines = re.findall(r"\[.*?(\d)\] (.*)", logs(cluster, name).text)
    assert lines == [("0", "a"), ("0", "b"), ("1", "first"), ("1", "a"), ("1", "b")]
    assert sorted(followed.splitlines()) == sorted(logs(cluster, name).text.splitlines())
    assert logs(cluster, name, replica=1).text == "first\na\nb\n"
    assert logs(cluster, name, replica=1, tail=1).text == "b\n"
    for query, words in ({"replica": 2}, "has no replica 2"), ({"task": "x"}, "has no task"), ({"tail": -1}, "tail"):
        assert words in logs(cluster, name, **query).json()["error"]["message"]
    assert logs(cluster, name, "bob").status_code == 404


def test_following_waits_for_the_start_and_ends_with_a_deletion(cluster):
    name = unique("follow")
    apply(cluster, batch_job(name, "echo up; sleep 600", suspend=True))
    with subprocess.Popen([HANSE, "logs", "-f", name], env=cluster.env, stdout=subprocess.PIPE, text=True) as follower:
        try:
            cluster.hanse("resume", name)
            assert follower.stdout.readline() == "up\n"
            cluster.hanse("delete", "job", name)
            assert follower.wait(60) == 0
        finally:
            follower.kill()


def test_the_example_in_the_docs_runs(cluster, tmp_path):
    page = (Path(__file__).parents[2] / "docs/apps.md").read_text()
    (tmp_path / "count.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    name = unique("count")
    assert "step 10\n" in cluster.hanse("run", "--name", name, "--", sys.executable, "count.py", cwd=tmp_path).stdout
    assert [note["message"] for note in cluster.job(name)["notes"]] == ["counted to 10"]


def test_secrets_stay_out_and_a_link_outlives_the_hub_but_not_an_agent(own_cluster, tmp_path):
    cluster = own_cluster(env={"DATABASE_PASSWORD": "hunter2"})
    env = cluster.hanse("run", "--", "env").stdout
    assert "HANSE_DOMAIN=alice\n" in env
    for secret in ("hunter2", cluster.client["token"], cluster.client["domains"]["alice"]["token"]):
        assert secret not in env

    name = start_talking(cluster, tmp_path / "go")
    with cluster.outage("hub"):
        (tmp_path / "go").touch()
        until(lambda: any(file.suffix == ".log" for file in files_holding(cluster.home / "domains", "TWO")))
    assert cluster.hanse("wait", name).returncode == 0

    for victim in ("alice", "bob"):
        name = start_talking(cluster, tmp_path / "never")
        cluster.kill(victim)
        assert cluster.hanse("wait", name, check=False).returncode == 1
        reason = until(lambda name=name: cluster.json("get", "job", name))["reason"]
        assert (reason["code"], reason["party"]) == ("LinkBroken", victim)
        until(lambda: all(node["state"] == "Ready" for node in cluster.native("GET", "nodes", None)["nodes"]))
