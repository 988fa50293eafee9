"""Where a home folder is."""

import os
from pathlib import Path


def home_dir(option: str | Path | None = None) -> Path:
    return Path(option or os.environ.get("HANSE_HOME") or "~/.hanse").expanduser().absolute()
