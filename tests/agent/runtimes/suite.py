"""What every runtime must do. A test file for each gives it the fixture `up`, in which alice has that runtime."""

import json
import sys
from pathlib import Path

import pytest

import hanse
from tests.cluster import until
from tests.dialects.builders import batch_job, manifest, saved, task, template, training_job, volcano_job

IMAGE = "localhost/busybox:1"  # with this machine's Python mounted into it
SLOW = 120  # a pod may take this long on a loaded machine

_MEET = """
import os, socket, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    server = socket.create_server(("", address[1]))
    print("heard", sorted(server.accept()[0].makefile().read() for _ in range(2)))
else:
    while (call := socket.socket()).connect_ex(address):
        time.sleep(0.1)
    call.sendall(os.environ["RANK"].encode())
"""
# alice sends her table and exits at once. bob stores what arrives as his output.
_HAND_OVER = """
import json, os, socket, sys, urllib.request
config, tables = json.load(open(sys.argv[1])), json.load(open(os.environ["HANSE_TABLES"]))
sender = os.environ["HANSE_DOMAIN"] == "alice"
if sender:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(os.environ["HANSE_PROGRESS_URL"], b'{"progress": 0.5}')
    host, port = json.loads(config["cluster"])["parties"][1]["services"][0]["endpoints"][0].split(":")
    socket.create_connection((host, int(port))).sendall(open(tables["inputs"][0]["path"], "rb").read())
else:
    caller = socket.create_server(("127.0.0.1", int(os.environ["HANSE_PORT_ROWS"]))).accept()[0]
    open(tables["outputs"][0]["path"], "wb").write(caller.makefile("rb").read())
"""


def this_python():
    """The folders in which an image finds this interpreter, hanse and its libraries."""
    places = {"/usr", "/lib", "/lib64", sys.prefix, sys.base_prefix, str(Path(hanse.__file__).parents[1])}
    places |= {place for place in sys.path if place.endswith("site-packages")}
    places = {place for place in places if Path(place).is_dir()}
    return sorted(place for place in places if not any(place.startswith(f"{other}/") for other in places))


def shell(script, name="main", **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def apply(up, *documents):
    return up.native("POST", "apply", content=saved(*documents))["applied"]


def job(name, *containers, **spec):
    return batch_job(template(*containers, terminationGracePeriodSeconds=2, **spec), name, backoffLimit=0)


def why(up, name):
    return up.native("GET", f"jobs/{name}/why")


def cause(up, name, code, words=""):
    seen = []

    def has_it():
        seen[:] = [why(up, name)]
        return (
            (reason := seen[0]["reason"])
            and reason["code"] == code
            and words in reason["message"]
            and reason["message"]
        )

    try:
        return until(has_it, SLOW)
    except AssertionError:
        pytest.fail(f"{name} never had the cause {code} {words}: {seen}")


def ended(up, name):
    try:
        return until(lambda: (found := up.job(name))["finished_at"] and found, SLOW)
    except AssertionError:
        pytest.fail(f"{name} never ended: {why(up, name)}")


def succeeded(up, name):
    found = ended(up, name)
    assert (found["phase"], found["retries"]) == ("Succeeded", 0), json.dumps(why(up, name))


def logs(up, name):
    return up.hanse("logs", name).stdout


def _run(up, name, *command, **fields):
    up.native("POST", "jobs", json={"name": name, "command": command, "image": IMAGE, "cpu": "10m", **fields})


def _gang():
    document = training_job("PyTorchJob", {"Master": 1, "Worker": 2}, name="meet")
    for replica in document["spec"]["pytorchReplicaSpecs"].values():
        replica["template"]["spec"]["containers"][0] |= {"image": IMAGE, "command": ["$(HANSE_PYTHON)", "-c", _MEET]}
    return document


def _in_order():
    ready = {"exec": {"command": ["sh", "-c", "test -e $HANSE_JOB_DIR/up"]}, "periodSeconds": 1}
    first = shell("trap exit TERM; date +%s; sleep 1; touch $HANSE_JOB_DIR/up; sleep 600 & wait", readinessProbe=ready)
    done = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    second = task("second", 1, template(shell("date +%s")), dependsOn={"name": ["first"]}, policies=done)
    return volcano_job(task("first", 1, template(first)), second, name="in-order")


class Suite:
    @pytest.fixture(scope="class")
    @classmethod
    def begun(cls, up):
        """Jobs that need no hand while they run all begin at once, since a pod takes seconds."""
        words = (
            'printf "%s|" "$@" "$ODD"; echo; echo $HANSE_JOB $HANSE_DOMAIN $HANSE_REPLICA; sleep 0.5; printf end >&2'
        )
        _run(up, "words", "sh", "-c", words, "sh", "$(HANSE_JOB)", "$$", "", "-x", env={"ODD": "a\n'$(HANSE_JOB)' é"})
        _run(up, "error", "sh", "-c", "echo 'ERROR: no rows'; echo tidying; exit 3")
        _run(
            up,
            "last-words",
            "sh",
            "-c",
            """echo '{"message": "too few", "next": "add some"}' >$HANSE_TERMINATION_LOG; exit 1""",
        )
        _run(up, "absent", "no-such-program")
        _run(up, "again", "sh", "-c", "case $HANSE_ATTEMPT in *-1) exit 1;; esac", retries=1, back_off="10ms")
        apply(up, _gang(), _in_order())
        return up

    def test_arguments_variables_and_both_outputs_arrive_as_they_are(self, begun):
        succeeded(begun, "words")
        lines = logs(begun, "words").replace("end", "").strip().splitlines()
        assert lines == ["$(HANSE_JOB)|$$||-x|a", "'$(HANSE_JOB)' é|", "words alice 0"]
        assert "end" in logs(begun, "words")

    def test_a_failure_has_its_cause(self, begun):
        assert cause(begun, "error", "AppError").endswith("no rows")
        assert cause(begun, "last-words", "AppError") == "too few"
        assert why(begun, "last-words")["reason"]["next"] == "add some"
        assert "no-such-program" in cause(begun, "absent", "ProgramNotFound")

    def test_a_retry_runs_it_again(self, begun):
        found = ended(begun, "again")
        assert (found["phase"], found["retries"]) == ("Succeeded", 1)

    def test_a_gang_s_replicas_reach_each_other(self, begun):
        succeeded(begun, "meet")
        assert "heard ['1', '2']" in logs(begun, "meet")

    def test_a_role_waits_until_another_is_ready(self, begun):
        succeeded(begun, "in-order")
        first, second = (int(line.split()[-1]) for line in logs(begun, "in-order").splitlines())
        assert second >= first + 1

    def test_a_stop_asks_first_and_then_kills(self, up):
        _run(
            up,
            "polite",
            "sh",
            "-c",
            "trap 'echo leaving; exit' TERM; echo here; while :; do sleep 0.1; done",
            grace=300,
        )
        _run(up, "deaf", "sh", "-c", "trap '' TERM; echo here; sleep 600", grace=1)
        for name in ("polite", "deaf"):
            until(lambda name=name: logs(up, name), SLOW)
            up.hanse("cancel", name)
        assert [ended(up, name)["phase"] for name in ("polite", "deaf")] == ["Cancelled", "Cancelled"]
        assert logs(up, "polite").replace("Terminated", "").split() == ["here", "leaving"]

    def test_a_replica_outlives_its_agent_and_loses_no_line(self, up):
        script = "trap 'echo last $n; exit' TERM; n=0; while :; do n=$((n+1)); echo $n; sleep 0.05; done"
        _run(up, "steady", "sh", "-c", script, grace=300)
        until(lambda: logs(up, "steady"), SLOW)
        up.kill("alice")
        before = until(lambda: up.hanse("logs", "steady", check=False).stdout, SLOW)
        until(lambda: len(up.hanse("logs", "steady", check=False).stdout) > len(before), SLOW)
        assert up.job("steady")["phase"] == "Running"
        up.hanse("cancel", "steady")
        assert ended(up, "steady")["retries"] == 0
        *numbers, last = (line for line in logs(up, "steady").splitlines() if line != "Terminated")
        assert numbers == [str(n + 1) for n in range(len(numbers))]
        assert int(last.removeprefix("last ")) - len(numbers) in (0, 1)

    def test_the_reported_psi_request_succeeds(self, up, shared, tmp_path):
        for domain, key, numbers in (("alice", "id1", range(0, 3000, 2)), ("bob", "id2", range(0, 3000, 3))):
            (tmp_path / "rows.csv").write_text(f"{key},of_{domain}\n" + "".join(f"{n},{n * 7}\n" for n in numbers))
            up.hanse("data", "add", f"{domain}-table", tmp_path / "rows.csv", "--domain", domain)
        request = json.loads((shared / "cases" / "psi-job.request.json").read_text())
        assert up.kuscia("job/create", request, "alice")["status"]["code"] == 0
        succeeded(up, request["job_id"])
        for domain in ("alice", "bob"):
            rows = up.hanse("data", "show", "psi-output", "--domain", domain).stdout.splitlines()[1:]
            assert sorted(rows) == sorted(f"{n},{n * 7}" for n in range(0, 3000, 6))

    def test_an_app_gets_its_config_and_tables_and_its_last_bytes_reach_the_other_party(self, up, tmp_path):
        rows = "id,word\n" + "".join(f"{n},word-{n * 7919}\n" for n in range(300_000))
        (tmp_path / "rows.csv").write_text(rows)
        up.hanse("data", "add", "sent", tmp_path / "rows.csv")
        container = {
            "name": "main",
            "command": ["$(HANSE_PYTHON)", "-c", _HAND_OVER, "/etc/app/task.json"],
            "configVolumeMounts": [{"mountPath": "/etc/app/task.json", "subPath": "task"}],
            "ports": [{"name": "rows", "scope": "Cluster", "protocol": "TCP"}],
        }
        spec = {
            "image": dict(zip(("name", "tag"), IMAGE.split(":"), strict=True)),
            "configTemplates": {"task": '{"cluster": "{{.TASK_CLUSTER_DEFINE}}"}'},
            "deployTemplates": [{"name": "any", "spec": {"containers": [container]}}],
        }
        up.hanse(
            "apply", "-f", "-", input=saved(manifest("kuscia.secretflow/v1alpha1", "AppImage", "hand", spec)).decode()
        )
        config = {"sf_input_ids": ["sent"], "sf_output_ids": ["received"], "sf_output_uris": ["received.csv"]}
        parties = [{"domain_id": "alice"}, {"domain_id": "bob"}]
        tasks = [{"app_image": "hand", "alias": "hand", "parties": parties, "task_input_config": json.dumps(config)}]
        answer = up.kuscia("job/create", {"job_id": "hand-over", "initiator": "alice", "tasks": tasks}, "alice")
        assert answer["status"]["code"] == 0, answer
        succeeded(up, "hand-over")
        assert (up.data("bob") / "received.csv").read_text() == rows
