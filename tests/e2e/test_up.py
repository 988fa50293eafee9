import json
import shutil
import socket
import stat
import subprocess

import pytest

from tests.cluster import HANSE, is_running
from tests.e2e.jobs import gated, started, starts, submit


def refusal(home, *flags):
    done = subprocess.run([HANSE, "up", "--home", home, *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr


def test_it_stops_on_sigterm_and_resumes_with_its_ports_options_and_jobs(own_cluster, tmp_path):
    cluster, gate = own_cluster("--domains", "north,south", "--cpu", "3"), tmp_path / "gate"
    name, client = submit(cluster, gated(gate), "north"), cluster.client
    started(gate)
    shutil.rmtree(cluster.home / "logs")
    cluster.kill("south")
    servers = [cluster.pid(server) for server in ("hub", "north", "south")]
    assert "already running" in refusal(cluster.home)
    cluster.stop()
    assert not any(map(is_running, servers))
    cluster.start("--port", "0")
    assert cluster.client == client
    assert cluster.json("get", "nodes")[0]["capacity"]["cpu"] == 3
    gate.touch()
    cluster.hanse("wait", name)
    assert len(starts(gate)) == 1


def test_keys_and_tokens_are_for_their_owner_alone(cluster):
    secrets = [cluster.home / "client.json", cluster.home / "up.json", *cluster.home.glob("*/root.pem")]
    secrets += [*cluster.home.glob("domains/*/root.pem"), *cluster.home.glob("domains/*/site.db")]
    assert len(secrets) == 9
    assert {stat.S_IMODE(path.stat().st_mode) for path in secrets} == {0o600}
    assert len({path.read_text() for path in secrets if path.suffix == ".pem"}) == 4


def test_an_enrolment_token_works_once(own_cluster):
    cluster = own_cluster("--domains", "alice")
    cluster.stop()
    (cluster.home / "domains" / "alice" / "root.pem").unlink()
    assert "the enrolment token of alice has been used" in refusal(cluster.home)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--domains", "Alice"], "lower-case"),
        (["--domains", "alice,alice"], "each once"),
        (["--domains", "hub"], '"hub"'),
        (["--memory", "8GB"], "such as 512Mi or 8Gi"),
        (["--node", "carol/n1"], "carol"),
        (["--node", "n1:taint.spot=true:Never"], "NoSchedule"),
        (["--image", "torch=/nowhere"], "NAME=DIR"),
    ],
)
def test_a_bad_option_is_refused_by_name_and_not_remembered(tmp_path, flags, words):
    assert words in refusal(tmp_path, *flags)
    assert not list(tmp_path.iterdir())


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} cannot be used for hub: Address already in use" in refusal(tmp_path, "--port", str(port))


def test_a_home_from_a_newer_release_is_refused(tmp_path):
    (tmp_path / "up.json").write_text(json.dumps({"version": 2, "more": 1}))
    assert "newer hanse" in refusal(tmp_path)
