"""Where scripts/real/package.sh puts its Pythons and wheels. Run as a program, it lists what that script must fetch.

Python 3.11 gets the oldest releases that pyproject.toml allows, and 3.13 those of constraints.txt.
"""

import os
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path("/opt/hanse-package-tests") if os.geteuid() == 0 else ROOT / ".cache/package"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def name_of(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def pins(version):
    pinned = {name_of(line): line for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line}
    if version == "3.11":
        for requirement in PROJECT["project"]["dependencies"]:
            if oldest := re.search(r">=([\d.]+)", requirement):
                pinned[name_of(requirement)] = f"{name_of(requirement)}=={oldest[1]}"
    return pinned.values()


if __name__ == "__main__":
    TOOLS.mkdir(parents=True, exist_ok=True)
    for version in ("3.11", "3.13"):
        needed = [*PROJECT["project"]["dependencies"], *PROJECT["build-system"]["requires"]]
        (TOOLS / f"{version}.in").write_text("\n".join(needed) + "\n")
        (TOOLS / f"{version}.txt").write_text("\n".join(pins(version)) + "\n")
    print(TOOLS)
