"""This machine's Python environments that stand for images. Every agent here uses a new one at once."""

import hashlib
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from hanse.apps import environments
from hanse.apps.engines.installation import engines_folder
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.record import Record
from hanse.net.files import write_atomically

_NAME = re.compile(r"[A-Za-z0-9][\w./:@-]{0,254}", re.ASCII)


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
    home = _home(name)
    with environments.locked(home), environments.replacement(home) as folder:
        environments.make(folder, [python or sys.executable], say)
        if packages:
            say(f"installing {' '.join(packages)}")
            if refusal := environments.pip_install(folder, packages):
                raise HanseError(Problem.UNAVAILABLE, f"pip could not install them: {refusal}")
        image = Image(1, name, folder.name, environments.release_of(folder / "bin/python") or "", tuple(packages))
        write_atomically(home / "image.json", msgspec.json.encode(image))
    return image


def delete(name: str) -> None:
    if not _read(_home(name)):
        known = ", ".join(image.name for image in listed()) or "none"
        raise HanseError(Problem.NOT_FOUND, f'this machine has no image "{name}" (it has: {known})')
    with environments.locked(home := _home(name)):
        (home / "image.json").unlink(missing_ok=True)
        environments.clear(home)


def _home(name: str) -> Path:
    return engines_folder() / "images" / hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


def _read(home: Path) -> Image | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((home / "image.json").read_bytes(), type=Image)
    return None
