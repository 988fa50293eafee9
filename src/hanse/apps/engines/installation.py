"""Where the optional engine is installed, whether it is, and how its process is to be run."""

import os
import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from hanse.model.record import Record

SPU_RELEASE = "0.9.5"
SPU_CHILD = Path(__file__).with_name("spu_child.py")

# spu writes this file whatever TMPDIR says, and its log is the only place that names it.
_TRACE = re.compile(r"Trace has been written to (/tmp/psi_[\w-]+\.trace)")
_LOG_LINES = 30


class Installed(Record, frozen=True, omit_defaults=False):
    """Written last, so that half an installation counts as none."""

    version: Literal[1]
    release: str
    environment: str  # a folder beside this record


def engines_folder() -> Path:
    if named := os.environ.get("HANSE_ENGINES"):
        return Path(named).absolute()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "hanse/engines"


def spu_record(engines: Path) -> Path:
    return engines / "spu/installed.json"


def spu_python(engines: Path, installed: Installed) -> Path:
    return spu_record(engines).parent / installed.environment / "bin/python"


def find_spu(engines: Path) -> Installed | None:
    """None also if the interpreter that it was made from has since been removed."""
    try:
        installed = msgspec.json.decode(spu_record(engines).read_bytes(), type=Installed)
    except (OSError, msgspec.DecodeError):
        return None
    return installed if installed.release == SPU_RELEASE and spu_python(engines, installed).exists() else None


def child_environment() -> dict[str, str]:
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "TMPDIR": ".",  # spu puts paths into shell commands unquoted, so all that it is given are relative
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # fewer page faults, for large buffers that it keeps renewing
    }


def follow_log(lines: Iterable[str]) -> list[str]:
    """Reads spu's output to its end, removes the litter that it reports, and returns the last lines."""
    last: deque[str] = deque(maxlen=_LOG_LINES)
    for line in lines:
        last.append(line.rstrip()[:300])
        if trace := _TRACE.search(line):
            Path(trace[1]).unlink(missing_ok=True)
    return list(last)
