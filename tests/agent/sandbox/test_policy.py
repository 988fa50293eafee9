"""What is decided, and refused, before any sandbox is made."""

import pytest

from hanse.agent.refusals import Refusal
from hanse.agent.sandbox import cgroups, host, mounts
from hanse.agent.sandbox.policy import is_sandboxed
from hanse.model.apps import Program
from hanse.model.confinement import Confinement
from hanse.model.jobs import Party
from tests.agent.rig import work_of

OWN = work_of(Party("alice"))
JOINT = work_of(Party("alice"), Party("bob"))
FOR_ALICE = work_of(Party("bob"))
SECRETFLOW = work_of(Party("alice", program=Program(("sh",), ("-c", "python -m secretflow.kuscia.entry c"), "a/b:1")))


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [("joint", [False, True, True, True]), ("all", [True] * 4)],
)
def test_which_work_is_sandboxed(monkeypatch, jobs, expected):
    monkeypatch.setattr(host, "bubblewrap", lambda: host.Bubblewrap("bwrap", "1"))
    cases = (OWN, "alice"), (JOINT, "alice"), (FOR_ALICE, "bob"), (SECRETFLOW, "alice")
    assert [is_sandboxed(work, domain, Confinement(jobs)) for work, domain in cases] == expected


def test_without_bubblewrap_a_joint_job_runs_unless_the_site_requires_it(monkeypatch):
    monkeypatch.setenv("HANSE_BWRAP", "no-such-bwrap")
    assert not is_sandboxed(JOINT, "alice", Confinement())
    assert not is_sandboxed(OWN, "alice", Confinement(require=("sandbox",)))
    with pytest.raises(Refusal, match="alice requires a sandbox, but "):
        is_sandboxed(JOINT, "alice", Confinement(require=("sandbox",)))
    with pytest.raises(Refusal, match=r"alice requires limits, .*HANSE_CGROUP is off"):
        is_sandboxed(OWN, "alice", Confinement(require=("limits",)))


def test_a_bubblewrap_that_the_kernel_refuses_is_quoted(monkeypatch, tmp_path):
    (refused := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: denied' >&2; exit 1")
    refused.chmod(0o755)
    monkeypatch.setenv("HANSE_BWRAP", str(refused))
    assert host.enforcement().sandbox_problem.endswith(("setting up uid map: denied", "needs Linux"))


@pytest.mark.parametrize("jobs", ["joint", "none"])
def test_secretflow_needs_consent_to_run_without_isolation(jobs):
    with pytest.raises(Refusal, match="cannot isolate it") as refused:
        is_sandboxed(SECRETFLOW, "alice", Confinement(jobs, unisolated=("a/b:2",)))
    assert '"a/b:1" under sandbox.unisolated' in refused.value.next
    assert not is_sandboxed(SECRETFLOW, "alice", Confinement(jobs, unisolated=("a/b",)))


@pytest.fixture
def unified(tmp_path, monkeypatch):
    """Plain files that stand for a host with cgroups v2."""
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.delenv("HANSE_CGROUP")
    (group := tmp_path / "fs/hanse.service").mkdir(parents=True)
    (tmp_path / "cgroup").write_text("0::/hanse.service\n")
    (tmp_path / "mountinfo").write_text(f"30 23 0:26 / {tmp_path}/fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n")
    for name, content in (("controllers", "cpu memory pids"), ("subtree_control", ""), ("procs", "41\n")):
        (group / f"cgroup.{name}").write_text(content)
    return group


def test_a_version_2_group_is_rearranged_only_if_it_was_delegated(unified, tmp_path, monkeypatch):
    assert "Delegate=yes" in cgroups.find(tmp_path).problem
    assert not (unified / "hanse-servers").exists()

    monkeypatch.setenv("HANSE_CGROUP", "own")
    found = cgroups.find(tmp_path)

    assert (unified / "hanse-servers/cgroup.procs").read_text() == "41"
    assert found.settings({"cpu": 1500, "memory": 2**20}) == {
        str(unified): {"memory.max": "1048576", "memory.swap.max": "0", "cpu.max": "150000 100000"}
    }
    (tmp_path / "cgroup").write_text("0::/hanse.service/hanse-servers\n")
    assert cgroups.find(tmp_path) == found


def test_room_is_made_in_a_read_only_folder_only_along_the_path(tmp_path):
    for folder in ("lib/deep", "src/other"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "lib64").symlink_to("lib")
    shown = mounts.making_room(mounts.readable([str(tmp_path), f"{tmp_path}/lib"]), f"{tmp_path}/src/app")
    assert {(mount.at.removeprefix(str(tmp_path)), mount.how) for mount in shown} == {
        ("/lib", "ro-bind"),
        ("/lib64", "symlink"),
        ("/src/other", "ro-bind"),
    }
