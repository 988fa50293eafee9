"""Making a backup of a home whose servers may be running."""

import contextlib
import io
import os
import re
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from hanse import __version__
from hanse.backup.archive import HUB_STORE, LABEL, VERSION, Label
from hanse.model.errors import HanseError, Problem, invalid
from hanse.net.files import sync_folder
from hanse.site.audit.segments import held_still
from hanse.store.database import Backend, copy_to_file
from hanse.store.formats import StoreKind
from hanse.store.sqlite import SqliteFile
from hanse.tables.sources.storage import RESERVED

_KEPT = re.compile(r"(up|hub|site|client)\.json|tls|hub|domains|var")
# Stores are copied apart. A node's folder holds what its replicas need while they run, and their output.
_LEFT_OUT = re.compile(r"(hub/hub|domains/[^/]+/site)(-format-\d+)?\.(db(-wal|-shm)?|ballast)|domains/[^/]+/nodes")
# Copies of tables on their way to an agent, or in or out of the data folder.
_IN_TRANSIT = re.compile(rf"domains/[^/]+/(transit|data/{re.escape(RESERVED)}[^/]*)")
_TABLES = re.compile(r"domains/[^/]+/data|var/storage")  # the second is of `hanse up --kuscia`


def save(
    home: Path, target: Path, hub_store: Backend | None, *, with_tables: bool, warn: Callable[[str], None]
) -> Label:
    """`target` appears once it is whole and durable.

    The stores go first, so that the audit log and the tables hold at least what the stores know of.
    """
    role = next((role for role in ("up", "hub", "site") if (home / f"{role}.json").exists()), None)
    if role is None:
        raise HanseError(
            Problem.NOT_FOUND, f"{home} is not the home of a hub, a site or `hanse up`; name it with --home"
        )
    if target.exists():
        raise HanseError(Problem.EXISTS, f"{target} already exists; a backup never replaces a file")
    if not target.parent.is_dir():
        raise invalid(f"there is no folder {target.parent}")
    if any(target.resolve().is_relative_to(home.resolve() / folder) for folder in ("hub", "domains", "tls", "var")):
        raise invalid(f"{target} would lie inside what it backs up; put it elsewhere")
    sources: dict[str, tuple[Backend, StoreKind]] = {}
    if hub_store or (home / HUB_STORE).exists():
        sources[str(HUB_STORE)] = hub_store or SqliteFile(home / HUB_STORE, "hub"), "hub"
    for path in sorted(home.glob("domains/*/site.db")):
        sources[str(path.relative_to(home))] = SqliteFile(path, "site"), "site"
    label = Label(
        VERSION, __version__, role, datetime.now(UTC), {n: kind for n, (_, kind) in sources.items()}, with_tables
    )

    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        partial = Path(scratch, "backup")
        partial.touch(0o600)
        with partial.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
                text = msgspec.json.format(msgspec.json.encode(label))
                member = tarfile.TarInfo(LABEL)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text))
                for name, (source, kind) in sources.items():
                    copy_to_file(source, copy := Path(scratch, "store.db"), kind)
                    _add(archive, copy, name)
                    copy.unlink()
                for path in _files(home, home, with_tables, warn):
                    with contextlib.suppress(FileNotFoundError):  # deleted meanwhile
                        _add(archive, path, str(path.relative_to(home)))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    sync_folder(target.parent)
    return label


def _files(home: Path, folder: Path, with_tables: bool, warn: Callable[[str], None]) -> Iterator[Path]:
    try:
        paths = sorted(folder.iterdir())
    except FileNotFoundError:
        return
    for path in paths:
        name = str(path.relative_to(home))
        if (folder == home and not _KEPT.fullmatch(name)) or _LEFT_OUT.fullmatch(name) or _IN_TRANSIT.fullmatch(name):
            continue
        if _TABLES.fullmatch(name) and not with_tables:
            continue
        if path.is_symlink() and path.is_dir():
            warn(f"{path} is a link to a folder, and is left out")
        elif path.is_dir():
            with held_still(path) if folder == home / "domains" else contextlib.nullcontext():  # its audit log
                yield from _files(home, path, with_tables, warn)
        elif path.is_file():
            yield path


def _add(archive: tarfile.TarFile, path: Path, name: str) -> None:
    """From the open file, so that one which is replaced or appended to meanwhile is still whole."""
    with path.open("rb") as file:
        facts, member = os.fstat(file.fileno()), tarfile.TarInfo(name)
        member.size, member.mtime, member.mode = facts.st_size, facts.st_mtime, stat.S_IMODE(facts.st_mode)
        archive.addfile(member, file)
