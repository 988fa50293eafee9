"""Which files a sandbox shows, and the arguments that make bubblewrap show them."""

import glob
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import hanse

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/sys/devices/system/cpu")
# What programs need of /etc. Read as a whole, it would give a site that runs as root away.
_SETTINGS = (
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime timezone os-release mime.types protocols services "
    "fonts ssl/certs ssl/openssl.cnf pki/tls/certs pki/ca-trust crypto-policies python3* java* R"
)
_ASK_PYTHON = "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix, *sys.path]))"


class Mount(NamedTuple):
    at: str
    how: Literal["ro-bind", "bind", "dev-bind", "symlink", "dir", "tmpfs", "proc", "dev"]
    source: str = ""


def readable(paths: Iterable[str]) -> list[Mount]:
    """Those that exist, each where the host has it. One inside another is left out."""
    mounts: list[Mount] = []
    for path in sorted({os.path.normpath(path) for path in paths if Path(path).exists()}):
        if not any(is_within(path, mount.at) for mount in mounts):
            mounts.append(Mount(path, "ro-bind", path))
    return mounts


@lru_cache(1)
def system() -> tuple[str, ...]:
    """The host's programs and libraries, and hanse with its interpreter."""
    settings = (path for name in _SETTINGS.split() for path in glob.glob(f"/etc/{name}"))  # noqa: PTH207
    return (*_SYSTEM, *settings, str(Path(hanse.__file__).parent), *_python(sys.executable))


def environment(folder: Path) -> list[str]:
    """With the interpreter that it was made from, and the projects that are installed in it as editable."""
    with suppress(OSError):
        changed = max(path.stat().st_mtime for path in (folder, *folder.glob("lib/python*/site-packages")))
        return [str(folder), *_python(str(folder / "bin/python"), changed)]
    return [str(folder)]


@lru_cache(64)
def _python(program: str, _changed: float = 0) -> tuple[str, ...]:
    try:
        said = subprocess.run(
            [program, "-I", "-c", _ASK_PYTHON], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
        paths = [path for path in json.loads(said.stdout.splitlines()[-1]) if path.startswith("/") and path != "/"]
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
        return ()
    link = Path(program)
    while link.is_symlink():  # each step must be there, such as ~/.local/bin/python3
        paths.append(str(link))
        link = link.parent / link.readlink()
    return (*paths, str(link), *map(os.path.realpath, paths))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def hiding(private: str, mounts: Iterable[Mount]) -> Iterator[Mount]:
    """Covers `private` wherever a folder above it is shown."""
    real = os.path.realpath(private)
    for mount in mounts:
        if mount.source and is_within(real, source := os.path.realpath(mount.source)):
            yield Mount(os.path.normpath(f"{mount.at}/{os.path.relpath(real, source)}"), "tmpfs")


def making_room(mounts: list[Mount], place: str) -> list[Mount]:
    """Nothing can be created in a read-only folder, so one above `place` is shown entry by entry instead."""
    pending, done = list(mounts), []
    while pending:
        mount = pending.pop()
        if not is_within(place, mount.at):
            done.append(mount)
        elif mount.at != place and Path(mount.source).is_dir():
            for entry in Path(mount.source).iterdir():
                at = f"{mount.at}/{entry.name}"
                if entry.is_symlink() and not is_within(place, at):
                    done.append(Mount(at, "symlink", str(entry.readlink())))
                else:
                    pending.append(Mount(at, "ro-bind", str(entry)))
    return done


def arguments(mounts: Iterable[Mount]) -> Iterator[str]:
    """Deeper mounts lie on top. Of two at one place, the later counts."""
    for mount in sorted({mount.at: mount for mount in mounts}.values(), key=lambda m: len(PurePosixPath(m.at).parts)):
        yield from filter(None, (f"--{mount.how}", mount.source, mount.at))
