"""Where a home folder is, and what lies where in it."""

import os
import shlex
from pathlib import Path

# The commands that keep a home. Each remembers its options there, in a JSON file of its own name.
SERVERS = ("up", "hub", "site", "agent")


def home_dir(option: str | Path | None = None) -> Path:
    return Path(option or os.environ.get("HANSE_HOME") or "~/.hanse").expanduser().absolute()


def server_of(home: Path) -> str | None:
    """Which of SERVERS keeps it. None for a new folder, and for one that only has somebody's `client.json`."""
    return next((server for server in SERVERS if (home / f"{server}.json").exists()), None)


def start_command(home: Path, server: str) -> str:
    return f"hanse {server} --home {shlex.quote(str(home))}"


def site_dir(home: Path, domain: str) -> Path:
    return home / "domains" / domain


def node_dirs(home: Path) -> list[Path]:
    return sorted(home.glob("domains/*/nodes/*"))
