"""Making a home from a backup."""

import contextlib
import gzip
import os
import shutil
import tarfile
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

import msgspec

from hanse import __version__
from hanse.backup.archive import HUB_STORE, LABEL, VERSION, Label
from hanse.core.events import Commanded
from hanse.hub.leadership import Leadership
from hanse.hub.ledger import Ledger, Timing
from hanse.model.calls import Verb
from hanse.model.errors import HanseError, Problem, invalid
from hanse.store.database import Backend, Database, copy_store
from hanse.store.hub import HubStore
from hanse.store.sqlite import SqliteFile

_LABEL_BYTES = 2**20
# Attempts, and requests to other hubs, that a job may have made since the backup. Nobody acts on a number twice.
_UNKNOWN_STEPS = 1000


class Restored(NamedTuple):
    label: Label
    suspended: int  # jobs


class _Versioned(msgspec.Struct):
    version: int


def restore(
    source: Path, home: Path, hub_store: Backend | None, adjust: Callable[[Path], None], *, suspend: bool
) -> Restored:
    """Into an empty home, which stays empty on any failure. `adjust` gets the folder before it is moved into place."""
    if home.exists() and (not home.is_dir() or any(path.name != "lost+found" for path in home.iterdir())):
        raise HanseError(Problem.EXISTS, f"{home} is not empty; restore into a new folder, which --home names")
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(dir=home, prefix=".restoring.") as scratch:
        folder = Path(scratch)
        try:
            label = _unpack(source, folder)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, msgspec.DecodeError, UnicodeError) as error:
            raise invalid(f"{source} is not a whole backup of hanse: {error}") from None
        if hub_store and label.role != "hub":
            raise invalid(f"--store is for the backup of a `hanse hub`, and {source} is of `hanse {label.role}`")
        for name, kind in label.stores.items():
            if not (_inside(folder, name)).is_file():
                raise invalid(f"{source} is not a whole backup of hanse: it lacks {name}")
            Database(folder / name, kind).close()  # refuses a newer format, and migrates an older one
        suspended = _suspend_unfinished(folder / HUB_STORE) if suspend and str(HUB_STORE) in label.stores else 0
        adjust(folder)
        if hub_store:
            copy_store(SqliteFile(folder / HUB_STORE, "hub"), hub_store, "hub")
            for path in folder.glob("hub/hub.*"):
                path.unlink()
        for path in sorted(folder.iterdir(), key=lambda path: path.name == f"{label.role}.json"):
            path.replace(home / path.name)
    return Restored(label, suspended)


def take_identity(folder: Path, token_hash: str) -> str:
    """For a hub that was on PostgreSQL, whose keys and token are in its store: a standby's home does not have them.

    Returns the hash of the operator's token.
    """
    with contextlib.closing(HubStore(folder / HUB_STORE)) as store:
        return Leadership(folder, store, token_hash).token_hash


def _unpack(source: Path, folder: Path) -> Label:
    with gzip.open(source) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        first = archive.next()
        if first is None or first.name != LABEL or not first.isfile() or first.size > _LABEL_BYTES:
            raise tarfile.ReadError(f"it does not begin with {LABEL}")
        text = cast(IO[bytes], archive.extractfile(first)).read()
        if (version := msgspec.json.decode(text, type=_Versioned).version) > VERSION:
            raise invalid(f"{source} has format {version}, from a newer hanse than this {__version__}")
        while member := archive.next():
            if not member.isfile():
                raise tarfile.ReadError(f"{member.name!r} is not a plain file")
            path = _inside(folder, member.name)
            for parent in reversed(path.relative_to(folder).parents):
                (folder / parent).mkdir(mode=0o700, exist_ok=True)
            path.touch(member.mode & 0o755 | 0o600)
            with path.open("wb") as file:
                shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), file)
                file.flush()
                os.fsync(file.fileno())
            os.utime(path, (member.mtime, member.mtime))
        while stream.read(2**20):  # gzip checks its sum at the end
            pass
    return msgspec.json.decode(text, type=Label)


def _inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise invalid(f"the backup names {name!r}, which is outside a home folder")
    return folder / path


def _suspend_unfinished(path: Path) -> int:
    """Any of them may have run since the backup, and only a person knows whether it may run again."""
    now = time.time()
    with contextlib.closing(HubStore(path)) as store:
        ledger = Ledger(store, Timing(keep_deleted=float("inf")), now)
        jobs = [job for job in ledger.world.jobs.values() if not job.state.run.halt]
        for job in jobs:
            for task in job.state.tasks:
                task.attempts += _UNKNOWN_STEPS
            if job.state.span:
                job.state.span.count += _UNKNOWN_STEPS
            note = "restored from a backup; it may have run since"
            ledger.apply(Commanded(job, Verb.SUSPEND, None, note), now)
        ledger.commit(now)
    return len(jobs)
