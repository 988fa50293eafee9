import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster import Cluster

pytestmark = pytest.mark.long
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("home"), "--domains", "alice,bob,carol")
    yield running
    running.close()


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("hello.py", ["hello\n42\n", "exited with status 3"]),
        ("intersect.py", ["{'email': 'ben@x.org', 'age': 51}", "{'mail': 'cy@x.org', 'spent': 35}"]),
        ("own-app/run.py", ["rows: 3\n"]),
        ("federated-averaging/run.py", ["bias = 1.0\na = 2.0\nb = -3.0\n"]),
    ],
)
def test_an_example_runs(world, script, printed):
    done = subprocess.run(
        [sys.executable, EXAMPLES / script], env=world.env, capture_output=True, text=True, timeout=150
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    for text in printed:
        assert text in done.stdout
