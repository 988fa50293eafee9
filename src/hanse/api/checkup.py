"""What `hanse doctor` finds out in the same way at a hub, a site or an agent: its disk, and its way to a server."""

import asyncio
import contextlib
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from hanse.model.findings import Finding, Health, Section, broken, is_whole, ok, warning
from hanse.model.resources import MEMORY, describe_amount
from hanse.net.hops import trace
from hanse.net.keys import Identity

_FULL_BYTES, _LOW_BYTES = 64 * 2**20, 2**30
_MOST_FILES = 500_000


def disk(folder: Path, parts: Mapping[str, str]) -> list[Finding]:
    """`parts` has a pattern within `folder` for each thing that takes room. It blocks."""
    usage = shutil.disk_usage(folder)
    detail = f"{_amount(usage.free)} of {_amount(usage.total)} free at {folder}"
    advice = "delete finished jobs or tables, or make the disk larger"
    if usage.free < min(_FULL_BYTES, usage.total // 20):
        free = broken("disk", detail, advice)
    elif usage.free < min(_LOW_BYTES, usage.total // 10):
        free = warning("disk", detail, advice)
    else:
        free = ok("disk", detail)
    use = ", ".join(f"{what} {_size(folder, pattern)}" for what, pattern in parts.items())
    return [free, ok("disk use", use)] if parts else [free]


def _size(folder: Path, pattern: str) -> str:
    """Jobs write there meanwhile, so files may vanish. No link is followed."""
    total, count, ahead = 0, 0, [str(path) for path in folder.glob(pattern)]
    while ahead:
        if (count := count + 1) > _MOST_FILES:
            return f"over {_amount(total)}"
        path = Path(ahead.pop())
        with contextlib.suppress(OSError):
            facts = path.lstat()
            total += facts.st_blocks * 512
            if stat.S_ISDIR(facts.st_mode):
                ahead += map(str, path.iterdir())
    return _amount(total)


def _amount(count: int) -> str:
    return describe_amount(MEMORY, count) if count else "0"


async def ways_to(whom: str, urls: Sequence[str], expected: str, identity: Identity | None = None) -> list[Section]:
    """One address that works is enough, since a standby does not listen."""
    traced = await asyncio.gather(*(trace(url, expected, identity) for url in urls))
    enough = any(map(is_whole, traced))
    return [
        Section(f"{whom} at {url}", softened(findings) if enough else findings)
        for url, findings in zip(urls, traced, strict=True)
    ]


def softened(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """For a way that has a working alternative."""
    return tuple(warning(f.hop, f.detail, f.next) if f.health is Health.BROKEN else f for f in findings)
