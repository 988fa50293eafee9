"""Unmodified SecretFlow, in the sandbox, against DataMesh."""

import csv
import json
import random
from pathlib import Path

import pytest

from tests.cluster import Cluster, unique, until
from tests.e2e.kuscia_client import Kuscia

pytestmark = [pytest.mark.secretflow, pytest.mark.timeout(600)]

TOP = Path(__file__).parents[2]
PARTIES = ["alice", "bob"]
KEYS = {"alice": "id1", "bob": "id2"}
_IDS = [f"u{number}" for number in random.Random(7).sample(range(10**6), 300)]
VALUES = {
    "alice": {id: float(n) for n, id in enumerate(_IDS[:200])},
    "bob": {id: n / 4 for n, id in enumerate(_IDS[120:])},
}
COMMON = sorted(_IDS[120:200])
LINK = {"connect_retry_times": 600, "brpc_channel_protocol": "http", "brpc_channel_connection_type": "pooled"}
SPU = {"runtime_config": {"protocol": "SEMI2K", "field": "FM128"}, "link_desc": LINK | {"recv_timeout_ms": 300_000}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"HANSE_BWRAP": "", "HANSE_ENGINES": str(TOP / ".cache/secretflow")}
    running = Cluster(tmp_path_factory.mktemp("home"), env=env)
    app = (TOP / "examples/secretflow/app.yaml").read_text()
    newer = app.replace("secretflow-image", "secretflow-13").replace("tag: 1.11.0b1", "tag: 1.13.0b0")
    running.hanse("apply", "-f", "-", input=f"{app}\n---\n{newer}")
    for domain in PARTIES:
        api, remote = Kuscia(running, domain), tmp_path_factory.mktemp("source")
        source = {"domain_id": domain, "datasource_id": "by-flight", "type": "localfs", "access_directly": False}
        api.ok("domaindatasource/create", **source, info={"localfs": {"path": str(remote)}})
        # bob's is as a spreadsheet saves it, which SecretFlow could not read by itself.
        comma, encoding = (",", "utf-8") if domain == "alice" else (";", "utf-16")
        lines = [f"{key}{comma}{value}\n" for key, value in ((KEYS[domain], f"{domain}_x"), *VALUES[domain].items())]
        columns = [{"name": KEYS[domain], "type": "str"}, {"name": f"{domain}_x", "type": "float"}]
        for name, source, folder in (("table", "", running.data(domain)), ("far", "by-flight", remote)):
            (folder / "rows.csv").write_text("".join(lines), encoding)
            table = {"domaindata_id": f"{domain}-{name}", "relative_uri": "rows.csv", "datasource_id": source}
            api.ok("domaindata/create", domain_id=domain, type="table", columns=columns, **table)
    yield running
    running.close()


def step(alias, component, inputs, outputs, attributes=None, app="secretflow-image", source="", after=()):
    domain, name, version = component.replace(":", "/").split("/")
    call = {"comp_id": component} if app == "secretflow-13" else {"domain": domain, "name": name, "version": version}
    config = {
        "sf_datasource_config": {party: {"id": source or "default-data-source"} for party in PARTIES},
        "sf_cluster_desc": {
            "parties": PARTIES,
            "devices": [{"name": "spu", "type": "spu", "parties": PARTIES, "config": json.dumps(SPU)}],
            "ray_fed_config": {"cross_silo_comm_backend": "brpc_link"},
        },
        "sf_node_eval_param": call | {"attr_paths": list(attributes or {}), "attrs": [*(attributes or {}).values()]},
        "sf_input_ids": inputs,
        "sf_output_ids": outputs,
        "sf_output_uris": [f"{output}.csv" for output in outputs],
    }
    parties = [{"domain_id": party} for party in PARTIES]
    task = {"alias": alias, "app_image": app, "parties": parties, "dependencies": after}
    return task | {"task_input_config": json.dumps(config)}


def psi(outputs, tables="table", key="id1", **options):
    attributes = {
        "input/input_ds1/keys": {"ss": [key]},
        "input/input_ds2/keys": {"ss": ["id2"]},
        "protocol": {"s": "PROTOCOL_RR22"},
        "sort_result": {"b": True},
        "receiver_parties": {"ss": PARTIES},
    }
    return step(
        "psi", "data_prep/psi:1.0.0", [f"{party}-{tables}" for party in PARTIES], outputs, attributes, **options
    )


def run(cluster, *tasks, phase="Succeeded"):
    name = Kuscia(cluster, "alice").submit(*tasks)
    job = until(lambda: (job := cluster.job(name))["finished_at"] and job, timeout=500)
    assert job["phase"] == phase, cluster.hanse("why", name).stdout + cluster.hanse("logs", name).stdout[-6000:]
    return name


def ids_of(cluster, table):
    """In the order of the rows, which must be the same at both parties, each with only its own values."""
    orders = []
    for domain in PARTIES:
        rows = list(csv.DictReader(cluster.hanse("data", "show", table, "--domain", domain).stdout.splitlines()))
        assert set(rows[0]) == {KEYS[domain], f"{domain}_x"}
        assert all(float(row[f"{domain}_x"]) == VALUES[domain][row[KEYS[domain]]] for row in rows)
        orders.append([row[KEYS[domain]] for row in rows])
    assert orders[0] == orders[1]
    return orders[0]


def test_the_tutorials_job_intersects_and_then_splits(cluster):
    split = step("split", "data_prep/train_test_split:1.0.0", ["psi-output-0"], ["train", "test"], after=["psi"])
    name = run(cluster, psi(["psi-output-0", "psi-output-1"]), split)

    assert ids_of(cluster, "psi-output-0") == COMMON
    train, test = ids_of(cluster, "train"), ids_of(cluster, "test")
    assert (len(train), sorted(train + test)) == (60, COMMON)
    assert "|secretflow|" in cluster.hanse("logs", name).stdout
    report = Kuscia(cluster, "bob").ok("domaindata/query", data={"domain_id": "bob", "domaindata_id": "psi-output-1"})
    assert (report["type"], json.loads(report["attributes"]["dist_data"])["type"]) == ("report", "sf.report")
    assert "table.describe" in cluster.hanse("audit", "--domain", "bob").stdout


def test_psi_on_a_later_release_with_one_id_for_the_table_and_its_report(cluster):
    run(cluster, psi([name := unique("newer"), name], app="secretflow-13"))
    assert ids_of(cluster, name) == COMMON


def test_psi_through_flight(cluster):
    name = run(cluster, psi(["flown", "flown-report"], "far", source="by-flight"))
    assert "datasource.access_directly False" in cluster.hanse("logs", name).stdout
    assert ids_of(cluster, "flown") == COMMON


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (step("a", "data_prep/no_such:1.0.0", ["alice-table"], ["never"]), ("no_such",)),
        (psi(["never", "never-report"], key="id9"), ("id9",)),
    ],
    ids=["unknown component", "missing column"],
)
def test_why_shows_secretflows_own_exception_in_one_line(cluster, task, words):
    name = run(cluster, task, phase="Failed")
    (cause,) = (line for line in cluster.hanse("why", name).stdout.splitlines() if line.split()[:1] == ["cause"])
    assert "Error" in cause
    assert all(word in cause for word in words)


def test_the_first_psi_component_stays_built_in(cluster):
    keys = {"input/receiver_input/key": {"ss": ["id1"]}, "input/sender_input/key": {"ss": ["id2"]}}
    name = run(cluster, step("a", "preprocessing/psi:0.0.1", ["alice-table", "bob-table"], ["old"], keys))
    assert "|secretflow|" not in cluster.hanse("logs", name).stdout
    assert sorted(ids_of(cluster, "old")) == COMMON
