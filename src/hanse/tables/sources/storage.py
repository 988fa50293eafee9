"""What every kind of source does for the catalogue."""

import errno
import importlib.util
import ipaddress
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Layout

CONNECT_SECONDS = 10
RESERVED = ".hanse-"  # begins the name of a file that is still being written


class Storage(Protocol):
    """Making one does no I/O, and `locate` uses no network. The rest block. Every failure is a HanseError."""

    holds_files: bool  # else only rows

    def locate(self, uri: str) -> str:
        """The same string for every way to name one place, in any source. Refuses a place outside this source."""

    def check(self) -> None:
        """Refuses a source that cannot be reached, or that turns its credentials down."""

    def exists(self, uri: str) -> bool: ...

    def fetch(self, uri: str, target: Path) -> Layout | None:
        """Makes `target` a snapshot that no later `store` changes. Returns its layout if the source dictates one."""

    def store(self, uri: str, file: Path, layout: Layout, replace: bool) -> None:
        """All or nothing. `file` stays."""

    def remove(self, uri: str) -> None:
        """Does nothing if it is not there."""


def relative_path(uri: str, source: str) -> str:
    parts = [part for part in uri.split("/") if part not in ("", ".")]
    if uri.startswith("/") or ".." in parts or "\\" in uri or "://" in uri:
        raise invalid(f'the path {uri[:200]!r} would leave source {source}: it must be relative, without ".." or "\\"')
    if not parts or not uri.isprintable() or any(part.startswith(RESERVED) for part in parts):
        raise invalid(f"{uri[:200]!r} is not a usable path in source {source}")
    if len(uri.encode()) > 900 or any(len(part.encode()) > 255 for part in parts):
        raise invalid(f'the path "{uri[:40]}…" is too long: the limit is 900 bytes, and 255 for each part')
    return "/".join(parts)


def missing(uri: str, source: str) -> HanseError:
    return HanseError(Problem.NOT_FOUND, f'"{uri}" is not in source {source}')


def occupied(uri: str, source: str) -> HanseError:
    return HanseError(
        Problem.EXISTS, f'"{uri}" is already in source {source}, and hanse did not put it there; choose another name'
    )


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def require_driver(module: str, requirement: str, source: str) -> None:
    if importlib.util.find_spec(module) is None:
        command = f"{shlex.quote(sys.executable)} -m pip install {shlex.quote(requirement)}"
        raise HanseError(Problem.UNAVAILABLE, f"source {source} needs a driver; at the site, run: {command}")


@contextmanager
def disk_faults_named(what: str) -> Iterator[None]:
    """The system's message stays out, since it holds the site's own paths."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise HanseError(Problem.DISK_FULL, f"{what}: the disk is full; free some room and try again") from None
        problem = Problem.FORBIDDEN if isinstance(error, PermissionError) else Problem.UNAVAILABLE
        raise HanseError(problem, f"{what}: {(error.strerror or 'it failed').lower()}") from None
