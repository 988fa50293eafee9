"""A replica's files and arguments."""

from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hanse.agent.launch import Expander, program_missing, real_path
from hanse.dialects import contracts
from hanse.model.apps import Program
from hanse.model.jobs import Contract
from hanse.model.wiring import Setup
from tests.agent.rig import sh


@pytest.mark.parametrize(
    ("text", "expected"),
    [("$(A)-$(A)", "$(B)-$(B)"), ("$$(A)", "$(A)"), ("$$$(B)", "$b"), ("$(date) $A $(", "$(date) $A $("), ("$$", "$")],
)
def test_expansion_is_one_pass(text, expected):
    assert Expander({"A": "$(B)", "B": "b"})(text) == expected


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("/work/kuscia/a.conf", "/f/kuscia/a.conf"),
        ("./kuscia/a.conf", "/f/kuscia/a.conf"),
        ("/workshop/a", "/f/workshop/a"),
        ("/etc/a", "/f/etc/a"),
        ("../../../etc/a", "/f/etc/a"),
    ],
)
def test_the_folder_stands_for_the_working_directory_and_the_root(declared, expected):
    assert real_path(declared, "/work/", "/f") == expected


paths = st.lists(st.sampled_from(["..", ".", "", "work", "a"]), max_size=6).map("/".join)


@settings(derandomize=True, max_examples=200)
@given(paths, paths)
def test_no_declared_path_leads_out(declared, working_dir):
    path = PurePosixPath(real_path(declared, working_dir, "/f"))
    assert path.is_relative_to("/f")
    assert ".." not in path.parts


@pytest.mark.anyio
async def test_declared_files_are_found_where_the_app_looks(rig, monkeypatch):
    files = {"/etc/app/a.host": "1", "/etc/app/a.hosts": "2", "/work/conf/b": "3", "c": "4"}
    monkeypatch.setattr(contracts, "set_up", lambda _: Setup({"RAW": "$(RANK)", "RANK": "0", "F": "/work/c"}, files))
    alice = await rig.site()
    script = "echo `cat /etc/app/a.host /etc/app/a.hosts ./conf/b c $F $G` $(RANK) $RAW /x/etc/app/a.host"
    program = sh(script, working_dir="/work", expands=True, env={"RANK": "7", "G": "/work/conf/b"})
    assert (await alice.run(program, contracts=(Contract("pod"),)))[1] == "123443 7 $(RANK) /x/etc/app/a.host\n"


@pytest.mark.anyio
async def test_a_program_is_looked_for_in_the_hosts_folder(rig, tmp_path):
    (tmp_path / "run.sh").write_text("#!/bin/sh\npwd\n")
    (tmp_path / "run.sh").chmod(0o755)
    alice = await rig.site()
    assert (await alice.run(Program(("./run.sh",), host_dir=str(tmp_path))))[1] == f"{tmp_path}\n"


def test_a_missing_path_is_not_something_to_install():
    assert program_missing("./train.sh").next == "check that path on the node"
    assert program_missing("torchrun").next == "install it on the node"
