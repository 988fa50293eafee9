import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.cluster import Cluster, until
from tests.e2e.jobs import gated, started, starts, submit


@pytest.mark.disk
def test_a_full_disk_refuses_new_work_and_corrupts_nothing(tmp_path):
    (tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=96m none {tmp_path}/disk"
    inside = f"{mount} && exec {sys.executable} -m tests.e2e.test_full_disk {tmp_path}"
    subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", inside], check=True, cwd=Path(__file__).parents[2]
    )


def fill(path):
    with path.open("ab", buffering=0) as file:
        for size in (2**20, 4096):
            with suppress(OSError):
                while True:
                    file.write(bytes(size))


def scenario(folder):
    gate, filler = folder / "gate", folder / "disk" / "filler"
    cluster = Cluster(folder / "disk" / "home", "--domains", "alice")
    try:
        bulky = submit(cluster, "head -c 30000000 /dev/zero > bulk")
        finished = cluster.reach(bulky, "Succeeded")
        running = submit(cluster, gated(gate, "echo ERROR: late; exit 5"))
        started(gate)
        fill(filler)

        refusal = cluster.hanse("run", "--name", "refused", "--", "true", check=False)
        assert "disk" in refusal.stderr, refusal
        gate.touch()
        assert cluster.reach(running, "Failed")["tasks"][0]["parties"][0]["replicas"][0]["exit_status"] == 5
        fill(filler)
        cluster.kill("hub", "alice")
        assert cluster.job(bulky) == finished
        fill(filler)

        cluster.hanse("delete", "job", bulky)
        until(lambda: cluster.hanse("run", "--", "true", check=False).returncode == 0)
        assert cluster.hanse("get", "job", "refused", check=False).returncode
        assert len(starts(gate)) == 1
    finally:
        cluster.close()
    for store in cluster.home.glob("**/*.db"):
        with closing(sqlite3.connect(store)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


if __name__ == "__main__":
    scenario(Path(sys.argv[1]))
