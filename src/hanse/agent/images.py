"""This machine's Python environments that stand for images. Every agent here uses a new one at once."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from hanse.apps.engines.installation import engines_folder
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.record import Record
from hanse.net.files import write_atomically

_NAME = re.compile(r"[A-Za-z0-9][\w./:@-]{0,254}", re.ASCII)
_RELEASE = re.compile(r"3\.\d{1,2}")
_WHICH = "import sys; print('%d.%d' % sys.version_info[:2])"


class Image(Record, frozen=True, omit_defaults=False):
    """Written last, so that half an environment counts as none."""

    version: Literal[1]
    name: str
    environment: str  # a folder beside this record
    python: str
    packages: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return _home(self.name) / self.environment


def untagged(image: str) -> str:
    path, slash, last = image.partition("@")[0].rpartition("/")
    return path + slash + last.partition(":")[0]


def find(image: str) -> Image | None:
    """A name without a tag stands for every tag."""
    return _read(_home(image)) or _read(_home(untagged(image)))


def listed() -> list[Image]:
    return sorted(filter(None, map(_read, engines_folder().glob("images/*"))), key=lambda image: image.name)


def create(name: str, python: str | None, packages: Sequence[str], say: Callable[[str], None]) -> Image:
    """`python` is a release such as 3.10, or a program. Whatever goes wrong, an earlier environment stays as it was."""
    if not _NAME.fullmatch(name):
        raise invalid(f"{name[:80]!r} is not an image's name, such as team/trainer:1.2")
    with _locked(name) as home:
        folder = Path(tempfile.mkdtemp(prefix="env-", dir=home))
        try:
            _build(folder, python or sys.executable, packages, say)
            image = Image(1, name, folder.name, _release(folder / "bin/python") or "", tuple(packages))
            write_atomically(home / "image.json", msgspec.json.encode(image))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        _clear(home, but=folder)
    return image


def delete(name: str) -> None:
    if not _read(_home(name)):
        known = ", ".join(image.name for image in listed()) or "none"
        raise HanseError(Problem.NOT_FOUND, f'this machine has no image "{name}" (it has: {known})')
    with _locked(name) as home:
        (home / "image.json").unlink(missing_ok=True)
        _clear(home)


def _home(name: str) -> Path:
    return engines_folder() / "images" / hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


def _read(home: Path) -> Image | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((home / "image.json").read_bytes(), type=Image)
    return None


@contextmanager
def _locked(name: str) -> Iterator[Path]:
    (home := _home(name)).mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield home


def _clear(home: Path, but: Path | None = None) -> None:
    for old in home.glob("env-*"):
        if old != but:
            shutil.rmtree(old, ignore_errors=True)


def _build(folder: Path, python: str, packages: Sequence[str], say: Callable[[str], None]) -> None:
    problem = ""
    for means, make in _recipes(str(folder), python):
        say(f"making an environment with {means}")
        shutil.rmtree(folder, ignore_errors=True)
        if refusal := _attempt(make):  # Debian's Python, for one, cannot make an environment without a further package
            problem = f" {means} could not make an environment: {refusal}"
            continue
        if packages:
            say(f"installing {' '.join(packages)}")
            pip = (
                str(folder / "bin/python"),
                "-I",
                "-m",
                "pip",
                "install",
                "--disable-pip-version-check",
                "--no-input",
            )
            if refusal := _attempt((*pip, *packages)):
                raise HanseError(Problem.UNAVAILABLE, f"pip could not install them: {refusal}")
        return
    raise invalid(
        f"no usable Python {python} was found on PATH or in pyenv. "
        f"Give its path with --python, or install uv or micromamba, which can fetch a release.{problem}"
    )


def _recipes(folder: str, python: str) -> Iterator[tuple[str, Sequence[str]]]:
    is_release = _RELEASE.fullmatch(python)
    for found in _interpreters(python) if is_release else filter(None, [shutil.which(python)]):
        yield found, (found, "-I", "-m", "venv", folder)
    if uv := shutil.which("uv"):
        yield "uv", (uv, "venv", "--no-project", "--seed", "--python", python, folder)
    if is_release and (micromamba := shutil.which("micromamba")):
        channel = ("--override-channels", "-c", "conda-forge")
        yield "micromamba", (micromamba, "create", "-y", "-p", folder, *channel, f"python={python}", "pip")


def _interpreters(release: str) -> Iterator[str]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    found = [
        Path(sys.executable),
        *(Path(folder, f"python{release}") for folder in os.get_exec_path() if Path(folder).is_absolute()),
        *sorted(pyenv.glob(f"{release}.*/bin/python"), reverse=True),
    ]
    for path in dict.fromkeys(path.resolve() for path in found if os.access(path, os.X_OK)):
        if _release(path) == release:
            yield str(path)


def _release(python: Path) -> str | None:
    try:
        said = subprocess.run([python, "-I", "-c", _WHICH], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return said.stdout.decode(errors="replace").strip()


def _attempt(command: Sequence[str]) -> str | None:
    """What the command said last, if it failed."""
    ended = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    lines = [line[:300] for line in ended.stdout.splitlines() if line.strip()]
    return "\n".join([f"status {ended.returncode}", *lines[-4:]]) if ended.returncode else None
