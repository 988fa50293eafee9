"""Where a home folder is, and what lies where in it."""

import os
from pathlib import Path


def home_dir(option: str | Path | None = None) -> Path:
    return Path(option or os.environ.get("HANSE_HOME") or "~/.hanse").expanduser().absolute()


def site_dir(home: Path, domain: str) -> Path:
    return home / "domains" / domain


def node_dirs(home: Path) -> list[Path]:
    return sorted(home.glob("domains/*/nodes/*"))
