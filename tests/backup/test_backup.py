"""`hanse backup` and `hanse restore`, on a `hanse up` that keeps running."""

import gzip
import io
import json
import shutil
import stat
import subprocess
import tarfile

import pytest

from hanse.agent.leftovers import end_all
from hanse.backup.saving import save
from hanse.home.layout import node_dirs
from tests.cluster import HANSE, Cluster, is_running, until
from tests.e2e.jobs import act, gated, start_psi, started, submit

pytestmark = pytest.mark.long


def restore(file, home, *flags):
    return subprocess.run([HANSE, "restore", file, "--home", home, *flags], capture_output=True, text=True)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    cluster = Cluster(folder / "home", "--domains", "alice")
    try:
        cluster.hanse("backup", folder / "backup.tar.gz")
        assert "never replaces a file" in cluster.hanse("backup", folder / "backup.tar.gz", check=False).stderr
    finally:
        cluster.close()
    return folder / "backup.tar.gz"


def test_a_lost_home_comes_back_and_no_job_runs_again_unasked(own_cluster, tmp_path):
    cluster, file, gate = own_cluster(), tmp_path / "backup.tar.gz", tmp_path / "gate"
    for domain in ("alice", "bob"):
        cluster.hanse("data", "add", "ids", "-", "--domain", domain, input="id\n1\n2\n")
    done = cluster.reach(submit(cluster, "exit 3"))
    running = submit(cluster, gated(gate))
    cluster.reach(running, "Running")
    cluster.hanse("backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    gate.touch()
    cluster.reach(running, "Succeeded")
    cluster.stop()
    for folder in node_dirs(cluster.home):
        end_all(folder)
    shutil.rmtree(cluster.home)

    assert "1 unfinished job is suspended" in restore(file, cluster.home).stderr
    cluster.start()
    assert cluster.job(done["name"]) == done
    assert "restored from a backup" in cluster.reach(running, "Suspended")["reason"]["message"]
    assert len(started(gate)) == 1
    act(cluster, "resume", running)
    assert cluster.reach(running, "Succeeded")["retries"] == 0
    assert len(started(gate)) == 2
    cluster.reach(start_psi(cluster), "Succeeded")
    cluster.hanse("audit", "verify")


def test_agents_that_outlived_a_restored_hub_stop_what_it_does_not_know_and_run_the_rest_again(tmp_path):
    from tests.deployment import Deployment

    def run(name, **options):
        alice.native("POST", "jobs", json={"name": name, "command": ["sh", "-c", gated(tmp_path / name)], **options})

    with Deployment(tmp_path) as world:
        hub = world.hub()
        alice = world.site(hub, "alice")
        run("held", suspended=True)
        hub.hanse("backup", tmp_path / "hub.tar.gz")
        alice.native("POST", "jobs/held/resume")
        run("later")
        pids = [*started(tmp_path / "held"), *started(tmp_path / "later")]
        hub.kill()
        shutil.rmtree(hub.home)
        hub.hanse("restore", tmp_path / "hub.tar.gz")
        hub.start()
        until(lambda: not any(map(is_running, pids)))
        (tmp_path / "held").touch()
        hub.native("POST", "jobs/held/resume")
        hub.reach("held", "Succeeded")
        assert len(started(tmp_path / "held")) == 2


def rewritten(whole, change):
    out = io.BytesIO()
    with tarfile.open(whole) as source, tarfile.open(fileobj=out, mode="w:gz") as target:
        for name, content in change({m.name: source.extractfile(m).read() for m in source}).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            target.addfile(member, io.BytesIO(content))
    return out.getvalue()


DAMAGE = {
    "is not a whole backup": lambda whole: whole.read_bytes()[:-6],
    "Not a gzipped file": lambda whole: b"my notes",
    "not a whole backup of hanse": lambda whole: gzip.compress(b"my notes"),
    "from a newer hanse": lambda whole: rewritten(
        whole, lambda m: m | {"backup.json": json.dumps({"version": 2}).encode()}
    ),
    "it lacks hub/hub.db": lambda whole: rewritten(whole, lambda m: {k: v for k, v in m.items() if k != "hub/hub.db"}),
    "outside a home folder": lambda whole: rewritten(whole, lambda m: m | {"../../escaped": b""}),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_a_damaged_backup_is_named_and_leaves_nothing(whole, tmp_path, said):
    (tmp_path / "file").write_bytes(DAMAGE[said](whole))
    assert said in restore(tmp_path / "file", tmp_path / "home").stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "home"]


@pytest.mark.parametrize("with_tables", [False, True])
def test_copies_of_tables_in_transit_are_left_out(tmp_path, with_tables):
    site = tmp_path / "home/domains/alice"
    for name in ("../../site.json", "data/kept.csv", "data/.hanse-scratch-1/upload", "transit/tmp1/rows.csv"):
        (path := (site / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    save(tmp_path / "home", tmp_path / "backup", None, with_tables=with_tables, warn=print)
    with tarfile.open(tmp_path / "backup") as archive:
        assert set(archive.getnames()) == {"backup.json", "site.json", *["domains/alice/data/kept.csv"] * with_tables}


def test_a_home_in_use_is_never_written_over(whole):
    assert "is not empty" in restore(whole, whole.parent / "home").stderr
