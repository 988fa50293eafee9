"""Installs spu into an environment of its own. Its wheels need Python 3.10 or 3.11, whatever hanse runs on."""

import tempfile
from pathlib import Path

import msgspec

from hanse.apps import environments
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

_PYTHONS = ("3.11", "3.10")
# Its dependencies, jax above all, serve parts of spu that are never loaded here.
_WHEEL = ("--no-deps", "--only-binary", ":all:", f"spu=={SPU_RELEASE}")


def install_spu(engines: Path, python: str | None, say: environments.Say) -> None:
    """Whatever goes wrong, an earlier installation stays as it was."""
    if python and environments.release_of(python) not in _PYTHONS:
        raise invalid(f"--python {python} is not a working CPython {' or '.join(_PYTHONS)}, which spu needs")
    record = spu_record(engines)
    with environments.locked(record.parent):
        present = find_spu(engines)
        if present and not python and _trial(spu_python(engines, present)) is None:
            say(f"spu {present.release} is already installed in {record.parent}")
            return
        with environments.replacement(record.parent) as folder:
            environments.make(folder, [python] if python else _PYTHONS, say)
            say(f"installing spu {SPU_RELEASE} (a download of about 75 MB)")
            _fill(folder)
            draft = record.with_suffix(".new")
            draft.write_bytes(msgspec.json.encode(Installed(1, SPU_RELEASE, folder.name)))
            draft.replace(record)
    say(f"spu {SPU_RELEASE} is installed in {record.parent}")


def _fill(folder: Path) -> None:
    if refusal := environments.pip_install(folder, _WHEEL):
        fault = f"could not install spu {SPU_RELEASE}, which is built for Linux and Apple silicon: {refusal}"
        raise HanseError(Problem.UNAVAILABLE, fault)
    if refusal := _trial(folder / "bin/python"):
        raise HanseError(Problem.UNAVAILABLE, f"spu was downloaded, but does not work on this machine: {refusal}")


def _trial(python: Path) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        ended = environments.run((python, "-I", SPU_CHILD), folder, child_environment())
    follow_log(ended.stdout.splitlines())  # for the litter that it removes
    return environments.complaint(ended)
