"""Input past each stated limit is refused by name, by a command and servers that have little memory and CPU time."""

import json
import socket

import pytest

from hanse.model import limits
from tests.deployment import Deployment
from tests.network import Host

pytestmark = pytest.mark.long
MIB = 2**20


class Capped(Host):
    """Far more than refusing takes, and far less than obeying would. RLIMIT_DATA counts what a process allocates."""

    def __init__(self):
        super().__init__()
        self.prefix = ("sh", "-c", 'ulimit -d 786432 && ulimit -t 60 && exec "$@"', "sh")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("limits")) as world:
        hub = world.server("hub", "hub", Capped()).start("--listen", "127.0.0.1:0")
        site = world.site(hub, "alice", host=Capped())
        yield site
        assert hub.process.poll() is site.process.poll() is None


def kuscia_job(tasks):
    task = {"appImage": "none", "taskInputConfig": "{}", "parties": [{"domainID": "alice"}]}
    spec = {"initiator": "alice", "tasks": [{"alias": f"t{n}", **task} for n in range(tasks)]}
    return manifest("kuscia.secretflow/v1alpha1", "KusciaJob", spec)


def batch_job(**spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i", "command": ["true"]}]}
    return manifest("batch/v1", "Job", {**spec, "template": {"spec": pod}})


def manifest(version, kind, spec):
    return json.dumps({"apiVersion": version, "kind": kind, "metadata": {"name": "too-much"}, "spec": spec})


def aliases(first, levels, refer):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {refer(f'*a{n}')}\n" for n in range(levels))


def tenfold(alias):
    return f"[{', '.join([alias] * 10)}]"


MANIFESTS = {
    "size": (lambda: "#" * (limits.BODY_BYTES + 1), "4 MiB"),
    "nested lists": (lambda: "a: " + "[" * MIB + "]" * MIB, "64 levels"),
    "nested blocks": (lambda: "- " * MIB + "a", "64 levels"),
    "nested JSON": (lambda: '{"a":' * 500_000 + "1" + "}" * 500_000, "64 levels"),
    "nested aliases": (lambda: aliases("x", 100, lambda alias: f"[{alias}]"), "64 levels"),
    "aliases of values": (lambda: aliases("x", 12, tenfold), "200,000 keys and values"),
    "aliases of text": (lambda: aliases("x" * MIB, 4, tenfold), "4 MiB"),
    # Merged keys do not multiply, so this one is read, and found to be no manifest.
    "merged aliases": (lambda: aliases("{k: v}", 12, lambda alias: f"{{<<: {tenfold(alias)}}}"), "apiVersion"),
    "tasks": (lambda: kuscia_job(limits.TASKS + 1), "128"),
    "replicas": (lambda: batch_job(parallelism=2**31 - 1), "10000"),
    "completions": (lambda: batch_job(completions=2**31 - 1, completionMode="Indexed"), "10000"),
}


@pytest.mark.parametrize("case", MANIFESTS)
def test_a_manifest_is_refused_by_the_command_and_by_the_server(site, case):
    make, limit = MANIFESTS[case]
    done = site.hanse("apply", "-f", "-", input=(text := make()), check=False)
    assert (done.returncode, limit in done.stderr) == (1, True), done.stderr
    answer = site.http("POST", "/hanse/v1/apply", content=text)
    assert (answer.status_code in (400, 413), limit in answer.text) == (True, True), answer.text
    assert site.http("GET", "/hanse/v1/jobs/too-much").status_code == 404


def test_the_native_api_and_kuscias_refuse_too_many_replicas_and_tasks(site):
    assert "10000" in site.hanse("run", "--replicas", "2000000000", "--", "true", check=False).stderr
    tasks = [{"alias": f"t{n}", "app_image": "a", "parties": [{"domain_id": "alice"}]} for n in range(5000)]
    answer = site.http("POST", "/api/v1/job/create", json={"job_id": "j", "initiator": "alice", "tasks": tasks})
    assert "128" in answer.json()["status"]["message"]
    assert "nested" in site.http("POST", "/api/v1/job/create", content='{"tasks":' * 400_000).text


@pytest.mark.parametrize(
    ("start", "piece", "status", "limit"),
    [
        (b"Content-Length: 1099511627776\r\n\r\n", b" " * 2**16, 413, b"4 MiB"),
        (b"Transfer-Encoding: chunked\r\n\r\n", b"10000\r\n%b\r\n" % (b" " * 2**16), 413, b"4 MiB"),
        (b"Endless: ", b"x" * 2**16, 400, b"64 KiB"),
    ],
    ids=["a declared body", "a chunked body", "a header"],
)
def test_a_request_without_end_is_answered_early(site, start, piece, status, limit):
    with socket.create_connection(("127.0.0.1", site.port), 90) as connection:
        head = b"POST /hanse/v1/jobs HTTP/1.1\r\nToken: %b\r\n%b" % (site.entry["token"].encode(), start)
        # Only just past the limit: a server that hangs up on more would reset the connection, and its answer with it.
        connection.sendall(head + piece * 65 if status == 413 else (head + piece)[: limits.HEAD_BYTES + 1])
        answer = connection.recv(4096)
        while limit not in answer:
            more = connection.recv(4096)
            assert more, answer
            answer += more
    assert int(answer.split()[1]) == status


def test_of_a_replicas_output_only_the_end_is_kept(site):
    script = f"head -c {3 * limits.LOG_BYTES} /dev/zero | tr '\\0' x; echo; echo the end"
    site.native("POST", "jobs", json={"name": "loud", "command": ["sh", "-c", script]})
    job = site.reach("loud", "Succeeded")
    kept = sum(path.stat().st_size for path in site.folder.glob(f"nodes/*/jobs/{job['id']}/*.log*"))
    assert limits.LOG_BYTES // 2 <= kept <= limits.LOG_BYTES + MIB
    printed = site.hanse("logs", "loud").stdout
    assert printed.endswith("the end\n")
    assert len(printed) <= limits.LOG_BYTES + MIB
