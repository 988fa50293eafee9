"""The connector under real flytekit, which has an environment of its own."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.cluster import Cluster

pytestmark = [pytest.mark.flyte, pytest.mark.timeout(300)]

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = ROOT / ".cache" / "flyte"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    assert (ENVIRONMENT / "bin" / "pyflyte").exists(), "run scripts/real/flyte.sh first"
    flags = "--domains", "alice", "--cpu", "3", "--memory", "8Gi", "--image", f"trainer={ENVIRONMENT}"
    running = Cluster(tmp_path_factory.mktemp("home"), *flags)
    yield running
    running.close()


def in_flytekit(cluster, folder, program, *arguments):
    """With a home of its own, so that it finds nobody's Flyte settings."""
    env = {name: value for name, value in cluster.env.items() if not name.startswith(("FLYTE", "PYTHONDONTWRITE"))}
    env |= {"HOME": str(folder), "TMPDIR": str(folder), "COLUMNS": "500"}
    command = [ENVIRONMENT / "bin" / program, *arguments]
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("scenario", ["suspended_twice", "endings", "local_workflow"])
def test_flytekit_drives_it(cluster, tmp_path, scenario):
    in_flytekit(cluster, tmp_path, "python", Path(__file__).with_name("flyte_side.py"), scenario, tmp_path)


def test_the_example_runs(cluster, tmp_path):
    (tmp_path / "workflow.py").write_text((ROOT / "examples" / "flyte" / "workflow.py").read_text())
    printed = in_flytekit(cluster, tmp_path, "pyflyte", "run", "workflow.py", "greet", "--workers", "2")
    job = re.search(r"hanse logs (greet-\w+)", printed)[1]
    assert "hello from rank 0 of 3" in cluster.hanse("logs", job).stdout
