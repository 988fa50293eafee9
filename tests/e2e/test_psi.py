"""The PSI app as a replica of a real cluster."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from hanse.apps.engines.installation import SPU_CHILD
from tests.apps.parties import installed_engines
from tests.cluster import unique, until


def add(cluster, domain, text, name=None):
    name = name or unique("ids")
    (cluster.data(domain) / f"{name}.csv").write_text(text)
    table = {"domain_id": domain, "domaindata_id": name, "type": "table", "relative_uri": f"{name}.csv"}
    assert cluster.kuscia("domaindata/create", table, domain)["status"]["code"] == 0
    return name


def submit(cluster, tables, **settings):
    name = unique("psi")
    tables = [
        {"domain": domain, "table": add(cluster, domain, text), "keys": ["id"]} for domain, text in tables.items()
    ]
    cluster.native("POST", "psi", json={"name": name, "tables": tables, "output": name, **settings})
    return name


def numbers(count):
    return "id\n" + "".join(f"{number}\n" for number in range(count))


def process_at(cluster, domain, argument):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if argument in process.cmdline() and Path(process.cwd()).is_relative_to(
                cluster.home.resolve() / "domains" / domain
            ):
                return process
    return None


def test_three_parties_intersect_and_only_receivers_get_a_table(cluster):
    tables = {"carol": "id,c\n3,x\n2,y\n5,z\n", "alice": "id\n1\n2\n3\n4\n", "bob": "id\n2\n3\n4\n5\n"}
    name = submit(cluster, tables, receivers=["bob", "carol"])
    job = cluster.reach(name, "Succeeded")
    assert (cluster.data("carol") / f"{name}.csv").read_text() == "id,c\n2,y\n3,x\n"
    assert (cluster.data("bob") / f"{name}.csv").read_text() == "id\n2\n3\n"
    assert not (cluster.data("alice") / f"{name}.csv").exists()
    assert len(job["notes"]) == 3
    assert "matched" not in json.dumps(job)
    assert "matched 2 keys" in cluster.hanse("logs", name, "--domain", "bob").stdout


def test_a_party_that_is_killed_is_the_cause_and_the_other_follows(cluster):
    name = submit(cluster, {"alice": numbers(200_000), "bob": numbers(200_000)})
    until(lambda: cluster.job(name)["progress"] > 0)
    os.kill(process_at(cluster, "bob", "hanse.apps.psi").pid, signal.SIGKILL)
    reason = cluster.reach(name, "Failed")["reason"]
    assert (reason["party"], reason["code"]) == ("bob", "Signal")


@pytest.fixture
def fast_cluster(own_cluster):
    return own_cluster("--cpu", "1", "--memory", "1Gi", env={"HANSE_ENGINES": str(installed_engines())})


@pytest.mark.spu
def test_the_reported_request_runs_on_fourq_as_it_asks(fast_cluster, shared):
    add(fast_cluster, "alice", "id1,age\nb,1\na,2\nc,3\n", "alice-table")
    add(fast_cluster, "bob", "id2\nd\nb\na\n", "bob-table")
    fast_cluster.kuscia("job/create", json.loads((shared / "cases/psi-job.request.json").read_text()), "alice")
    job = fast_cluster.reach("job-alice-bob-003", "Succeeded")
    assert all("ran ECDH on FourQ with the spu engine;" in note["message"] for note in job["notes"])
    assert len(job["notes"]) == 2
    assert (fast_cluster.data("alice") / "psi-output.csv").read_text() == "id1,age\na,2\nb,1\n"


@pytest.mark.spu
def test_spu_listens_on_loopback_and_its_death_ends_both_parties(fast_cluster):
    name = submit(fast_cluster, {"alice": numbers(200_000), "bob": numbers(200_000)}, protocol="ecdh-sm2")
    ours, theirs = (until(lambda d=d: process_at(fast_cluster, d, str(SPU_CHILD))) for d in ("alice", "bob"))
    listening = until(lambda: [link for link in theirs.net_connections() if link.status == psutil.CONN_LISTEN])
    assert {link.laddr.ip for link in listening} == {"127.0.0.1"}
    theirs.kill()
    reason = fast_cluster.reach(name, "Failed")["reason"]
    assert reason["party"] == "bob"
    assert "the spu engine ended with signal 9" in reason["message"]
    until(lambda: not ours.is_running())
