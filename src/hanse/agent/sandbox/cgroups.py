"""Finds where this process may make cgroups, and spells a replica's limits for that version.

They are always made below the agent's own, so that what limits the agent limits its replicas too.
"""

import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hanse.model.resources import CPU, MEMORY, Resources

_LEAF = "hanse-servers"
_PERIOD = 100_000  # microseconds, which is the kernel's default
_LEAST_QUOTA = 1000
_V1, _V2 = "cgroups v1", "cgroups v2"
_DELEGATE = "run hanse as a systemd unit with Delegate=yes, or under `systemd-run --user --scope -p Delegate=yes`"


class Cgroups(NamedTuple):
    version: str = ""
    memory: str = ""  # the folder in which each controller's groups are made
    cpu: str = ""
    problem: str = ""

    def settings(self, limits: Resources) -> dict[str, dict[str, str]]:
        """For each folder, what to write into the files of a new group there, in order."""
        settings: dict[str, dict[str, str]] = {}
        if size := str(limits.get(MEMORY) or ""):
            settings[self.memory] = (
                {"memory.max": size, "memory.swap.max": "0"}
                if self.version == _V2
                # A group inherits a setting by which it would hang at its limit.
                else {"memory.limit_in_bytes": size, "memory.memsw.limit_in_bytes": size, "memory.oom_control": "0"}
            )
        if limits.get(CPU):
            quota = max(limits[CPU] * _PERIOD // 1000, _LEAST_QUOTA)
            spelt = {"cpu.max": f"{quota} {_PERIOD}"} if self.version == _V2 else {"cpu.cfs_quota_us": str(quota)}
            settings[self.cpu] = settings.get(self.cpu, {}) | spelt
        return settings


def find(process: Path = Path("/proc/self")) -> Cgroups:
    if os.environ.get("HANSE_CGROUP") == "off":
        return Cgroups(problem="HANSE_CGROUP is off")
    if sys.platform != "linux":
        return Cgroups(problem="limits need Linux")
    try:
        own = _own_groups(process)
        if "memory" in own and "cpu" in own:
            found = Cgroups(_V1, str(own["memory"]), str(own["cpu"]))
        elif "" in own:
            found = _unified(own[""])
        else:
            return Cgroups(problem="no cgroup file system with the memory and cpu controllers is mounted")
        for folder in {found.memory, found.cpu} - {""}:
            trial = Path(folder, f"hanse-trial-{secrets.token_hex(4)}")
            trial.mkdir()
            trial.rmdir()
    except OSError as error:
        return Cgroups(problem=f"cannot make a cgroup ({error.strerror}: {error.filename}); {_DELEGATE}")
    return found


def _own_groups(process: Path) -> dict[str, Path]:
    """By controller; version 2 has the empty name."""
    paths: dict[str, Path] = {}
    for line in (process / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), Path(path))
    groups: dict[str, Path] = {}
    for line in (process / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        for name in {"cgroup": system[-1].split(","), "cgroup2": [""]}.get(system[0], ()):
            if name in paths and paths[name].is_relative_to(mount[3]):
                groups.setdefault(name, mount[4] / paths[name].relative_to(mount[3]))
    return groups


def _unified(own: Path) -> Cgroups:
    """Only a group without processes can limit those below it, so ours move to a leaf."""
    group = own.parent if own.name == _LEAF else own
    found = Cgroups(_V2, str(group), str(group))
    if _has_both(group / "cgroup.subtree_control"):
        return found
    if not _has_both(group / "cgroup.controllers"):
        return Cgroups(problem=f"{group} lacks the memory or the cpu controller; {_DELEGATE}")
    if own == group and not _is_ours(group):
        return Cgroups(problem=f"{group} is not delegated to hanse; {_DELEGATE}")
    (group / _LEAF).mkdir(exist_ok=True)
    for pid in (group / "cgroup.procs").read_text().split():
        with suppress(ProcessLookupError):
            (group / _LEAF / "cgroup.procs").write_text(pid)
    (group / "cgroup.subtree_control").write_text("+memory +cpu")
    return found


def _has_both(file: Path) -> bool:
    return {"memory", "cpu"} <= set(file.read_text().replace("+", "").split())


def _is_ours(group: Path) -> bool:
    """Being allowed to write is not enough: root could rearrange a group that systemd manages."""
    if os.environ.get("HANSE_CGROUP") == "own":
        return True
    if sys.platform == "linux":
        for mark in ("user.delegate", "trusted.delegate"):
            with suppress(OSError):
                return os.getxattr(group, mark) == b"1"
    return False
