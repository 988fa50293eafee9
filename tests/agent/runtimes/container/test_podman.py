"""alice runs containers of a real Podman, and bob runs processes."""

import json
import socket

import pytest

from tests.agent.runtimes.container.podman import podman
from tests.agent.runtimes.suite import IMAGE, SLOW, Suite, apply, cause, ended, job, logs, shell, succeeded
from tests.cluster import Cluster, until
from tests.dialects.builders import manifest, saved

pytestmark = [pytest.mark.container, pytest.mark.timeout(400)]


@pytest.fixture(scope="module")
def engine():
    with podman() as running:
        yield running


@pytest.fixture(scope="module")
def up(engine, tmp_path_factory):
    node = f"alice/box:runtime=container,engine=podman,image={IMAGE},cpu=16"
    direct = dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
    running = Cluster(tmp_path_factory.mktemp("home"), "--node", node, "--lost-after", "10m", env=engine.env | direct)
    yield running
    running.close()


class TestContainers(Suite):
    pass


def test_an_image_s_own_entry_point_runs(up):
    apply(
        up, job("own", {"name": "main", "image": IMAGE}), job("args", {"name": "main", "image": IMAGE, "args": ["x"]})
    )
    for name, said in (("own", "entry default\n"), ("args", "entry x\n")):
        succeeded(up, name)
        assert logs(up, name) == said


def test_run_shows_it_the_current_folder_and_none_of_the_rest(up, tmp_path):
    (tmp_path / "a,b:c").mkdir()
    script = f"echo made >here; ls {up.home} || echo hidden"
    done = up.hanse("run", "--image", IMAGE, "--folder", tmp_path / "a,b:c", "--", "sh", "-c", script)
    assert "hidden" in done.stdout
    assert (tmp_path / "a,b:c" / "here").read_text() == "made\n"


def test_a_memory_limit_is_enforced_and_named(up):
    apply(up, job("hungry", shell("tail /dev/zero; sleep 2; exit 137", resources={"limits": {"memory": "32Mi"}})))
    assert "more memory than its limit" in cause(up, "hungry", "OutOfMemory")


def test_a_missing_image_is_named_and_the_job_starts_once_it_is_there(up, engine):
    with socket.socket() as registry:  # bound and not listening, so it refuses
        registry.bind(("127.0.0.1", 0))
        image = f"127.0.0.1:{registry.getsockname()[1]}/late:1"
        apply(up, job("late", shell("true") | {"image": image}))
        assert f'cannot pull image "{image}"' in cause(up, "late", "ImageUnavailable")
        assert up.job("late")["phase"] == "Queued"
        engine("tag", IMAGE, image)
        succeeded(up, "late")


def test_an_image_s_name_cannot_be_a_file_of_the_host(up, tmp_path):
    apply(up, job("file", shell("true") | {"image": f"docker-archive:{tmp_path}/image.tar"}))
    assert "is not the name of an image" in cause(up, "file", "ImageUnavailable")
    assert ended(up, "file")["phase"] == "Failed"


def test_a_partner_s_job_has_no_network_but_its_own(up):
    role = {"name": "any", "spec": {"containers": [shell("ls /sys/class/net")]}}
    del role["spec"]["containers"][0]["image"]
    spec = {"image": {"name": "localhost/busybox", "tag": "1"}, "deployTemplates": [role]}
    up.hanse("apply", "-f", "-", input=saved(manifest("kuscia.secretflow/v1alpha1", "AppImage", "look", spec)).decode())
    parties = [{"domain_id": "alice"}, {"domain_id": "bob"}]
    tasks = [{"app_image": "look", "alias": "look", "parties": parties, "task_input_config": json.dumps({})}]
    assert up.kuscia("job/create", {"job_id": "look", "initiator": "bob", "tasks": tasks}, "bob")["status"]["code"] == 0
    succeeded(up, "look")
    assert up.hanse("logs", "look", "--domain", "alice").stdout.split()[-1:] == ["lo"]
    assert "eth" not in up.hanse("logs", "look", "--domain", "alice").stdout


def test_nothing_is_left_behind(up, engine):
    until(lambda: not engine.containers(), SLOW)
