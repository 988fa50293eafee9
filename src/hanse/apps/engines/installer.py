"""Installs spu into an environment of its own. Its wheels need Python 3.10 or 3.11, whatever hanse runs on."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from hanse.apps.engines.installation import (
    SPU_CHILD,
    SPU_RELEASE,
    Installed,
    child_environment,
    find_spu,
    follow_log,
    spu_python,
    spu_record,
)
from hanse.model.errors import HanseError, Problem, invalid

Say = Callable[[str], None]
Command = Sequence[str | Path]

_PYTHONS = ("3.11", "3.10")
# Its dependencies, jax above all, serve parts of spu that are never loaded here.
_WHEEL = ("--no-deps", "--only-binary", ":all:", f"spu=={SPU_RELEASE}")
_PIP = ("-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", *_WHEEL)
_WHICH = "import sys; print(sys.implementation.name, '%d.%d' % sys.version_info[:2])"


def install_spu(engines: Path, python: str | None, say: Say) -> None:
    """Whatever goes wrong, an earlier installation stays as it was."""
    if python and not _suits(python):
        raise invalid(f"--python {python} is not a working CPython {' or '.join(_PYTHONS)}, which spu needs")
    record = spu_record(engines)
    record.parent.mkdir(parents=True, exist_ok=True)
    with (record.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        present = find_spu(engines)
        if present and not python and _trial(spu_python(engines, present)) is None:
            say(f"spu {present.release} is already installed in {record.parent}")
            return
        folder = Path(tempfile.mkdtemp(prefix="env-", dir=record.parent))
        try:
            _build(folder, python, say)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        draft = record.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(Installed(1, SPU_RELEASE, folder.name)))
        draft.replace(record)
        for old in set(record.parent.glob("env-*")) - {folder}:
            shutil.rmtree(old, ignore_errors=True)
    say(f"spu {SPU_RELEASE} is installed in {record.parent}")


def _build(folder: Path, python: str | None, say: Say) -> None:
    problem = ""
    for means, make, fill in _recipes(folder, python):
        say(f"installing spu {SPU_RELEASE} (a download of about 75 MB) with {means}")
        shutil.rmtree(folder, ignore_errors=True)
        if refusal := _attempt(make):  # Debian's Python, for one, cannot make an environment without a further package
            problem = f" {means} could not make an environment: {refusal}"
            continue
        if refusal := _attempt(fill):
            raise HanseError(
                Problem.UNAVAILABLE,
                f"could not install spu {SPU_RELEASE}, which is built for Linux and Apple silicon: {refusal}",
            )
        if refusal := _trial(folder / "bin/python"):
            raise HanseError(Problem.UNAVAILABLE, f"spu was downloaded, but does not work on this machine: {refusal}")
        return
    raise HanseError(
        Problem.UNAVAILABLE,
        f"spu needs Python {' or '.join(_PYTHONS)}, and no usable one was found on PATH or in pyenv. "
        f"Name one with --python, or install uv or micromamba, which can fetch one.{problem}",
    )


def _recipes(folder: Path, python: str | None) -> Iterator[tuple[str, Command, Command]]:
    """By what means, the command that makes the environment, and the one that fills it."""
    inside = folder / "bin/python"
    for found in [python] if python else filter(_suits, _interpreters()):
        yield found, (found, "-I", "-m", "venv", folder), (inside, *_PIP)
    if uv := shutil.which("uv"):
        make = (uv, "venv", "--no-project", "--python", python or _PYTHONS[0], folder)
        yield "uv", make, (uv, "pip", "install", "--python", inside, *_WHEEL)
    if not python and (micromamba := shutil.which("micromamba")):
        channel = ("--override-channels", "-c", "conda-forge")
        make_with_conda = (micromamba, "create", "-y", "-p", folder, *channel, f"python={_PYTHONS[0]}", "pip")
        yield "micromamba", make_with_conda, (inside, *_PIP)


def _interpreters() -> Iterator[str]:
    names = [*(f"python{version}" for version in _PYTHONS), "python3"]
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    found = [
        Path(sys.executable),
        *(Path(folder) / name for name in names for folder in os.get_exec_path() if Path(folder).is_absolute()),
        *(path for version in _PYTHONS for path in sorted(pyenv.glob(f"{version}.*/bin/python"), reverse=True)),
    ]
    return iter(dict.fromkeys(str(path.resolve()) for path in found if os.access(path, os.X_OK)))


def _suits(python: str) -> bool:
    try:
        said = subprocess.run([python, "-I", "-c", _WHICH], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return said.stdout.strip() in [f"cpython {version}".encode() for version in _PYTHONS]


def _trial(python: Path) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        return _attempt((python, "-I", SPU_CHILD), folder, child_environment())


def _attempt(command: Command, folder: str | None = None, env: dict[str, str] | None = None) -> str | None:
    """What the command said last, if it failed."""
    ended = subprocess.run(
        command,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    lines = [line for line in follow_log(ended.stdout.splitlines()) if line]
    return "\n".join([f"status {ended.returncode}", *lines[-4:]]) if ended.returncode else None
