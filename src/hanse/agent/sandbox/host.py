"""What this host can enforce, found by trying it."""

import os
import shutil
import subprocess
import sys
from functools import lru_cache
from typing import NamedTuple

from hanse.agent.sandbox import cgroups, mounts
from hanse.model.confinement import Enforcement

# User 0 of its own namespace, as in a container: for any other, bubblewrap nests a second namespace that has no say
# over the network, and its init process could not listen on port 80.
ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--uid", "0", "--gid", "0", "--cap-drop", "ALL", "--cap-add", "CAP_NET_BIND_SERVICE", "--as-pid-1"),
    *("--hostname", "localhost", "--chdir", "/"),
)
KERNEL = (mounts.Mount("/proc", "proc"), mounts.Mount("/dev", "dev"))
_TRIAL = "import ctypes, socket; socket.create_server(('127.0.0.2', 80))"


class Bubblewrap(NamedTuple):
    program: str = ""
    version: str = ""
    problem: str = ""


def enforcement() -> Enforcement:
    """Blocks for a moment."""
    sandbox, limits = bubblewrap(), cgroups.find()
    return Enforcement(sandbox.version, sandbox.problem, limits.version, limits.problem)


def bubblewrap() -> Bubblewrap:
    """Only success is remembered, so one that is installed later is used at once."""
    name = os.environ.get("HANSE_BWRAP") or "bwrap"
    if name == "off":
        return Bubblewrap(problem="HANSE_BWRAP is off")
    if sys.platform != "linux":
        return Bubblewrap(problem="the sandbox needs Linux")
    if not (program := shutil.which(name)):
        return Bubblewrap(problem=f"bubblewrap ({name}) is not installed")
    try:
        return _try(os.path.abspath(program))  # noqa: PTH100
    except subprocess.CalledProcessError as error:
        said = error.stderr.strip().rpartition("\n")[2]
        return Bubblewrap(problem=f"bubblewrap cannot make a sandbox here: {said}")
    except (OSError, subprocess.TimeoutExpired) as error:
        return Bubblewrap(problem=f"bubblewrap cannot be run: {error}")


@lru_cache(4)
def _try(program: str) -> Bubblewrap:
    def run(*arguments: str) -> str:
        return subprocess.run(
            [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True, timeout=60
        ).stdout

    run(
        *ISOLATION,
        *mounts.arguments([*KERNEL, *mounts.readable(mounts.system())]),
        sys.executable,
        "-I",
        "-S",
        "-c",
        _TRIAL,
    )
    return Bubblewrap(program, run("--version").strip())
