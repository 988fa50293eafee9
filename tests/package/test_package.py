"""hanse as users get it: built, installed and run outside the checkout, by a user who is not root."""

import email
import json
import os
import pwd
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from hanse import __version__
from hanse.agent.leftovers import end_all
from hanse.home.layout import node_dirs
from tests.package.tools import PROJECT, ROOT, TOOLS, name_of

pytestmark = [pytest.mark.package, pytest.mark.timeout(900)]


class Stranger:
    """Has a home of its own, and none of this process's environment. pip finds only the wheels fetched before."""

    def __init__(self, home):
        self.home = home
        env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "PIP_CONFIG_FILE": os.devnull}
        env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(TOOLS / "wheels"), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        self.options = {"cwd": home, "env": env, "text": True, "stdin": subprocess.DEVNULL}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (home, *home.rglob("*")):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)

    def run(self, *command):
        done = subprocess.run(command, capture_output=True, **self.options)
        assert done.returncode == 0, f"{command} gave {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done.stdout


def tracked():
    """Works in a shallow or detached clone too, and in one that another user owns."""
    listing = ["git", "-c", "safe.directory=*", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(listing, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split("\0")
    return {name for name in names if (ROOT / name).is_file()}


@pytest.fixture(scope="module")
def stranger():
    """With the project's files in a repository of their own, and the sdist and the wheel that come of it."""
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="hanse-") as home:  # others cannot enter pytest's folders
        for name in tracked():
            (copy := Path(home, "clone", name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy)
        user, python = Stranger(Path(home)), TOOLS / "3.13/bin/python"
        for command in ("init -q", "add -A", "-c user.name=A -c user.email=a@example.org commit -qm All"):
            user.run("git", "-C", "clone", *command.split())
        user.run("sh", "-c", f"cd clone && {python} -m hatchling build --target sdist --directory ..")
        user.run(python, "-m", "pip", "wheel", "--no-deps", SDIST)
        yield user


SDIST, WHEEL = f"hanse-{__version__}.tar.gz", f"hanse-{__version__}-py3-none-any.whl"


def test_the_wheel_holds_the_whole_package_and_nothing_else(stranger):
    about = f"hanse-{__version__}.dist-info"
    with zipfile.ZipFile(stranger.home / WHEEL) as wheel:
        names, metadata = set(wheel.namelist()), email.message_from_bytes(wheel.read(f"{about}/METADATA"))
    own = {f"{about}/{name}" for name in ("METADATA", "WHEEL", "RECORD", "entry_points.txt", "licenses/LICENSE")}
    assert names == own | {name.removeprefix("src/") for name in tracked() if name.startswith("src/")}
    assert "hanse/py.typed" in names
    assert [metadata[key] for key in ("Name", "Version", "License-Expression")] == ["hanse", __version__, "Apache-2.0"]
    assert metadata["Requires-Python"] == ">=3.11"
    assert metadata.get_payload().startswith("# hanse")
    needed = {name_of(line) for line in metadata.get_all("Requires-Dist") if "extra ==" not in line}
    assert needed == set(map(name_of, PROJECT["project"]["dependencies"]))


def test_the_sdist_holds_the_source_and_the_manual_but_no_key(stranger):
    with tarfile.open(stranger.home / SDIST) as sdist:
        files = {member.name.partition("/")[2]: sdist.extractfile(member).read() for member in sdist}
    assert {name for name in tracked() if name.startswith(("src/", "docs/", "examples/"))} <= files.keys()
    assert {"LICENSE", "README.md", "pyproject.toml", "PKG-INFO"} <= files.keys()
    assert not [name for name, content in files.items() if re.search(rb"PRIVATE KEY-----\s+\w{40}", content)]


@pytest.fixture(scope="module", params=["3.11", "3.13"])
def environment(stranger, request):
    """Its programs, and the releases to which pip is held."""
    folder = stranger.home / request.param
    stranger.run(TOOLS / request.param / "bin/python", "-m", "venv", "--without-pip", folder)
    yield folder / "bin", request.param
    shutil.rmtree(folder)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs(stranger, environment, source):
    programs, version = environment
    pip = TOOLS / version / "bin/python", "-m", "pip", "--python", programs / "python"
    if (programs / "hanse").exists():  # what it depends on stays
        stranger.run(*pip, "uninstall", "--yes", "hanse")
    wanted = WHEEL if source == "wheel" else f"git+{(stranger.home / 'clone').as_uri()}"
    stranger.run(*pip, "install", "--no-compile", "--constraint", TOOLS / f"{version}.txt", wanted)

    hanse = programs / "hanse"
    assert __version__ in stranger.run(hanse, "--version")
    assert "Both results equal the plain intersection" in stranger.run(hanse, "demo")
    home = stranger.home / f"{version}-{source}"
    with running(stranger, hanse, home) as site:
        user = stranger.run(hanse, "run", "--home", home, "--", "id", "-u").strip()
        assert user == stranger.run("id", "-u").strip() != "0"
        page = site.get("/console/").raise_for_status().text
        parts = re.findall(r'(?:src|href)="([^":#]+)"', page)
        assert any(part.endswith(".js") for part in parts)
        for part in parts:
            site.get(httpx.URL("/console/").join(part)).raise_for_status()
        # Migrations are files that no import reaches.
        old = stranger.home / "clone/tests/store/releases/hub-0001-site-0001/hub.sql"
        stranger.run(programs / "python", "-c", _MIGRATE, old, home / "old.db")


_MIGRATE = """
import pathlib, sqlite3, sys
from hanse.store.hub import HubStore
sqlite3.connect(sys.argv[2]).executescript(pathlib.Path(sys.argv[1]).read_text()).connection.close()
HubStore(pathlib.Path(sys.argv[2])).close()
"""


@contextmanager
def running(stranger, hanse, home):
    command = [hanse, "up", "--home", home, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **stranger.options) as up:
        try:
            assert up.stdout.readline().startswith("ready")
            url = json.loads((home / "client.json").read_text())["domains"]["alice"]["url"]
            with httpx.Client(base_url=url, trust_env=False, timeout=90) as site:
                yield site
        finally:
            up.terminate()
            up.wait(60)
            for folder in node_dirs(home):
                end_all(folder)
    assert up.returncode == 0
    logs = "".join(log.read_text() for log in home.glob("logs/*.log"))
    assert "Traceback" not in logs, logs
