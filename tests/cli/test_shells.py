"""Completion in a real zsh and a real fish. That of names, which needs a site, is tested with bash in tests/e2e."""

import os
import pty
import select
import subprocess
from pathlib import Path

import pytest

from tests.cluster import HANSE

pytestmark = pytest.mark.shell

COMPLETED = {
    "hanse appl": "apply",
    "hanse get no": "nodes",
    "hanse get jobs --wa": "--watch",
    "hanse get jobs --phase=q": "--phase=queued",
    "hanse apply -f man": "manifest.yaml",
}


@pytest.fixture
def place(tmp_path):
    (tmp_path / "manifest.yaml").touch()
    env = {"HOME": str(tmp_path), "PATH": f"{Path(HANSE).parent}:{os.environ['PATH']}", "TERM": "dumb"}
    return {"cwd": tmp_path, "env": env}


def test_fish(place):
    def offered(line):
        command = ["fish", "--no-config", "-c", "hanse completion fish | source; complete -C $argv[1]", line]
        return subprocess.run(command, capture_output=True, text=True, check=True, **place).stdout.splitlines()

    for line, word in COMPLETED.items():
        assert [each.partition("\t")[0] for each in offered(line)] == [word]
    assert offered("hanse dat") == ["data\tAdd, show, list and delete tables."]


def test_zsh_that_has_not_started_its_completion_system(place):
    """After each Tab, Ctrl-A puts a command in front of the line, which writes down what it has become."""
    keys = "".join(f"{line}\t\x01>>lines print -r -- \n" for line in COMPLETED)
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["zsh", "--no-rcs", "--interactive"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        **place,
    ) as zsh:
        try:
            os.write(ours, b'bindkey -e; eval "$(hanse completion zsh)"; PS1="ready$((6 * 7)) "\n')
            shown = b""
            while b"ready42" not in shown:
                shown += os.read(ours, 4096)
            os.write(ours, f"{keys}exit\n".encode())
            while zsh.poll() is None:
                if select.select([ours], [], [], 0.1)[0]:
                    shown += os.read(ours, 4096)
        finally:
            zsh.kill()
            os.close(ours)
            os.close(theirs)
    expected = [f"{line.rpartition(' ')[0]} {word}" for line, word in COMPLETED.items()]
    assert (place["cwd"] / "lines").read_text().splitlines() == expected, shown
