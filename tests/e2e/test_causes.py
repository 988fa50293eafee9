"""Each way to wait or fail gives its own cause, briefly, to `hanse why` and to Kuscia's clients alike."""

import pytest

from tests.cluster import Cluster, until
from tests.e2e.jobs import act, define_app, joint, python, start_psi, submit, submit_tasks, task, why

QUEUES = """
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: small}
spec: {capability: {cpu: 1}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: held}
spec: {namespaceSelector: {}, stopPolicy: Hold}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    flags = ("--cpu", "4", "--memory", "1Gi", "--approve", "manual", "--lost-after", "1s")
    cluster = Cluster(tmp_path_factory.mktemp("home"), "--domains", "alice,bob,away", *flags)
    cluster.hanse("apply", "-f", "-", input=QUEUES)
    cluster.stop()
    cluster.start("--domains", "alice,bob")
    yield cluster
    cluster.close()


@pytest.fixture(autouse=True)
def _leave_it_idle(site):
    yield
    for job in site.native("GET", "jobs")["jobs"]:
        site.native("DELETE", f"jobs/{job['name']}")
    until(lambda: not any(node["used"]["cpu"] for node in site.native("GET", "nodes", None)["nodes"]))


def behind(cluster, **options):
    cluster.reach(submit(cluster, "sleep 60", name="holder", **options), "Running")
    return submit(cluster, "true", **options)


def for_cores(app, *domains, cpu):
    return task(app, *domains) | {"parties": [{"domain_id": d, "resources": {"cpu": cpu}} for d in domains]}


def approved(cluster, name, domain="bob"):
    act(cluster, "approve", name, domain)
    return name


def too_late(cluster):
    timed = for_cores(define_app(cluster, "true"), "alice", cpu="9") | {"schedule_config": {"task_timeout_seconds": 1}}
    return submit_tasks(cluster, timed)


def stopped(cluster):
    name = submit(cluster, "sleep 60")
    act(cluster, "stop", name)
    return name


def rejected(cluster):
    name = joint(cluster, "true")
    act(cluster, "reject", name, "bob")
    return name


def without_the_column(cluster):
    cluster.hanse("data", "add", "ids", "-", input="id\n1\n")
    cluster.hanse("data", "add", "ids", "-", "--domain", "bob", input="id\n1\n")
    return approved(cluster, start_psi(cluster, "id1"))


NOISY = 'import atexit; atexit.register(lambda: print("INFO shutting down worker\\n" * 2000)); {}["age"]'
CASES = {
    "not approved": (lambda c: joint(c, "true"), "NotApproved", "bob has not approved"),
    "not delivered": (lambda c: joint(c, "true", "alice", "away"), "NotDelivered", "not been delivered to away"),
    "suspended": (lambda c: submit(c, "true", suspended=True), "Suspended", "suspended"),
    "short of cpu": (lambda c: behind(c, cpu=3), "InsufficientResources", "needs 3 cpu"),
    "short of memory": (lambda c: behind(c, memory="768Mi"), "InsufficientResources", "768 MiB"),
    "over quota": (lambda c: behind(c, cpu=1, queue="small"), "QuotaExceeded", "small"),
    "fits nowhere": (lambda c: submit(c, "true", cpu=64), "NeverFits", "64 cpu"),
    "no such device": (lambda c: submit(c, "true", resources={"nvidia.com/gpu": 1}), "NeverFits", "nvidia.com/gpu"),
    "no such label": (lambda c: submit(c, "true", selector={"zone": "mars"}), "NoMatchingNode", "zone"),
    "queue held": (lambda c: submit(c, "true", queue="held"), "QueueHeld", "held"),
    "backing off": (lambda c: submit(c, "exit 7", retries=1, back_off=600), "BackOff", "status 7"),
    "termination message": (
        lambda c: submit(c, "echo ERROR decoy; echo the licence expired > $HANSE_TERMINATION_LOG; exit 1"),
        "AppError",
        "the licence expired",
    ),
    "exception, then noise": (lambda c: submit(c, python(NOISY)), "AppError", "KeyError: 'age'"),
    "error line": (lambda c: submit(c, "echo 'ERROR: no such bucket'; seq 3000; exit 2"), "AppError", "no such bucket"),
    "silent status": (lambda c: submit(c, "exit 42"), "ExitStatus", "status 42"),
    "signal": (lambda c: submit(c, "kill -SEGV $$"), "Signal", "SIGSEGV"),
    "missing program": (lambda c: submit(c, "", command=["no-such-tool"]), "ProgramNotFound", "no-such-tool"),
    "not a program": (lambda c: submit(c, "", command=["/etc/passwd"]), "StartFailed", "not an executable"),
    "deadline": (lambda c: submit(c, "sleep 60", deadline=0.2), "DeadlineExceeded", "0.2 s"),
    "start time-out": (too_late, "StartTimeout", "9 cpu"),
    "stopped": (stopped, "Stopped", "stopped by alice"),
    "rejected": (rejected, "Rejected", "rejected by bob"),
    "missing column": (without_the_column, "AppError", 'no column "id1"'),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cause(site, case):
    make, code, words = CASES[case]
    name = make(site)
    passing = ("Starting", "NeverFits" * (code == "StartTimeout"), "WaitingForVictims")
    reason = until(lambda: (r := site.job(name)["reason"]) and r["code"] not in passing and r)
    assert (reason["code"], reason) == (code, why(site, name)["reason"])
    told = site.kuscia("job/query", {"job_id": name})["data"]["status"]["err_msg"]
    assert words in reason["message"]
    assert words in told
    assert len(told) < 500


def test_a_domain_without_an_agent_is_named(own_cluster):
    cluster = own_cluster("--approve", "manual")
    name = joint(cluster, "true")
    act(cluster, "suspend", name)
    act(cluster, "approve", name, "bob")
    with cluster.outage("bob"):
        until(lambda: cluster.native("GET", "nodes/node-1?domain=bob", None)["state"] == "Offline")
        reason = act(cluster, "resume", name)["reason"]
        assert (reason["code"], reason["party"]) == ("NoAgent", "bob")
    cluster.reach(name, "Succeeded")


def test_an_unfinished_dependency_is_named(site):
    app = define_app(site, "sleep 60")
    name = submit_tasks(
        site, task(app, "alice", alias="load"), task(app, "alice", alias="train", dependencies=["load"])
    )
    site.reach(name, "Running")
    assert "task train: it depends on load, which has not finished" in site.hanse("why", name).stdout


def test_who_holds_the_room_is_told_to_that_domain_alone(site):
    site.reach(submit(site, "sleep 60", "bob", name="bobs-secret", cpu=3), "Running", domain="bob")
    name = approved(site, submit_tasks(site, for_cores(define_app(site, "true"), "alice", "bob", cpu="2")))
    assert "bobs-secret (3 cpu)" in site.hanse("why", name, "--domain", "bob").stdout
    site.native("DELETE", f"jobs/{name}")
    site.native("DELETE", "jobs/bobs-secret", "bob")
    told = site.hanse("why", name).stdout + str(why(site, name))
    assert "needs 2 cpu" in told
    assert "bobs-secret" not in told
