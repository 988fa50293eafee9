import sys

import msgspec
import pytest

from hanse.apps.engines.installation import SPU_RELEASE, Installed, find_spu, spu_record
from hanse.apps.engines.installer import install_spu
from hanse.model.errors import HanseError
from tests.apps.parties import installed_engines


def python_that(folder, script):
    """It claims to be Python 3.11, and does `script` when asked for anything else."""
    path = folder / "python3.11"
    path.write_text(f'#!/bin/sh\nif [ "$2" = -c ]; then echo cpython 3.11; exit; fi\n{script}\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """hanse runs on a Python that is too new, and there is no other."""
    monkeypatch.setattr(sys, "executable", "/bin/sh")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))


@pytest.mark.usefixtures("bare_machine")
def test_without_a_suitable_python_the_error_says_what_would_do(tmp_path):
    with pytest.raises(HanseError, match=r"Python 3\.11 or 3\.10.*--python.*uv or micromamba"):
        install_spu(tmp_path / "engines", None, print)
    assert [path.name for path in (tmp_path / "engines/spu").iterdir()] == ["lock"]


@pytest.mark.usefixtures("bare_machine")
def test_a_python_on_the_path_is_tried_and_its_refusal_shown(tmp_path):
    python_that(tmp_path, "echo ensurepip is not available; exit 1")
    with pytest.raises(HanseError, match="ensurepip is not available"):
        install_spu(tmp_path / "engines", None, print)


@pytest.mark.parametrize("python", ["/bin/sh", "/no/such/python"])
def test_a_wrong_python_is_refused(tmp_path, python):
    with pytest.raises(HanseError, match=f"--python {python} is not"):
        install_spu(tmp_path, python, print)


def test_a_failed_installation_leaves_the_earlier_one_and_a_lost_interpreter_counts_as_none(tmp_path):
    earlier, python = Installed(1, SPU_RELEASE, "env-old"), tmp_path / "spu/env-old/bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    spu_record(tmp_path).write_bytes(msgspec.json.encode(earlier))
    with pytest.raises(HanseError):
        install_spu(tmp_path, str(python_that(tmp_path, "exit 1")), print)
    assert find_spu(tmp_path) == earlier
    python.unlink()
    assert find_spu(tmp_path) is None


@pytest.mark.spu
def test_installing_again_tries_the_engine_and_changes_nothing():
    engines, said = installed_engines(), []
    before = set((engines / "spu").iterdir())
    install_spu(engines, None, said.append)
    assert "already installed" in said[0]
    assert set((engines / "spu").iterdir()) == before
