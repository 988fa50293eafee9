"""Makes Python environments on this machine: spu's, and those that stand for images."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hanse.model.errors import HanseError, Problem

Say = Callable[[str], None]
Command = Sequence[str | Path]

_RELEASE = re.compile(r"3\.\d{1,2}")
_WHICH = "import sys; print(sys.implementation.name, '%d.%d' % sys.version_info[:2])"


@contextmanager
def locked(home: Path) -> Iterator[None]:
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def replacement(home: Path) -> Iterator[Path]:
    """The folder for a new environment. The earlier one goes only if all is well, and else the new one."""
    folder = Path(tempfile.mkdtemp(prefix="env-", dir=home))
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    clear(home, but=folder)


def clear(home: Path, but: Path | None = None) -> None:
    for old in set(home.glob("env-*")) - {but}:
        shutil.rmtree(old, ignore_errors=True)


def make(folder: Path, pythons: Sequence[str], say: Say) -> None:
    """An environment with pip. `pythons` is one program, or releases such as 3.10, the best first."""
    problem = ""
    for means, command in _recipes(folder, pythons):
        say(f"making an environment with {means}")
        shutil.rmtree(folder, ignore_errors=True)
        if (refusal := complaint(run(command))) is None:
            return
        # Debian's Python, for one, cannot make an environment without a further package.
        problem = f" {means} could not make an environment: {refusal}"
    raise HanseError(
        Problem.UNAVAILABLE,
        f"no usable Python {' or '.join(pythons)} was found on PATH or in pyenv. "
        f"Give its path with --python, or install uv or micromamba, which can fetch a release.{problem}",
    )


def pip_install(folder: Path, arguments: Sequence[str]) -> str | None:
    """What pip said last, if it failed."""
    pip = (folder / "bin/python", "-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-input")
    return complaint(run((*pip, *arguments)))


def release_of(python: str | Path) -> str | None:
    """Such as 3.11. None unless it is a working CPython."""
    try:
        said = subprocess.run([python, "-I", "-c", _WHICH], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    name, _, release = said.stdout.decode(errors="replace").strip().partition(" ")
    return release if name == "cpython" else None


def run(
    command: Command, folder: str | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Both of its outputs end up in `stdout`."""
    return subprocess.run(
        command,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def complaint(ended: subprocess.CompletedProcess[str]) -> str | None:
    """What a command said last, if it failed."""
    lines = [line[:300] for line in ended.stdout.splitlines() if line.strip()]
    return "\n".join([f"status {ended.returncode}", *lines[-4:]]) if ended.returncode else None


def _recipes(folder: Path, pythons: Sequence[str]) -> Iterator[tuple[str, Command]]:
    """By what means, and the command."""
    best = pythons[0]
    is_release = _RELEASE.fullmatch(best)
    for found in _interpreters(pythons) if is_release else filter(None, [shutil.which(best)]):
        yield found, (found, "-I", "-m", "venv", folder)
    if uv := shutil.which("uv"):
        yield "uv", (uv, "venv", "--no-project", "--seed", "--python", best, folder)
    if is_release and (micromamba := shutil.which("micromamba")):
        channel = ("--override-channels", "-c", "conda-forge")
        yield "micromamba", (micromamba, "create", "-y", "-p", folder, *channel, f"python={best}", "pip")


def _interpreters(releases: Sequence[str]) -> Iterator[str]:
    names = [*(f"python{release}" for release in releases), "python3"]
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    found = [
        Path(sys.executable),
        *(Path(folder, name) for name in names for folder in os.get_exec_path() if Path(folder).is_absolute()),
        *(path for release in releases for path in sorted(pyenv.glob(f"{release}.*/bin/python"), reverse=True)),
    ]
    for path in dict.fromkeys(path.resolve() for path in found if os.access(path, os.X_OK)):
        if release_of(path) in releases:
            yield str(path)
