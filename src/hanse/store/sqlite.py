"""A store in one SQLite file, and its behaviour on a full disk."""

import contextlib
import os
import sqlite3
from pathlib import Path

import sqlalchemy as sa

from hanse.model.errors import HanseError, Problem
from hanse.model.resources import MEMORY, describe_amount
from hanse.store.formats import StoreKind

_BALLAST_BYTES = 4 * 2**20
_LOG_PAGES = 900  # the write-ahead log must fit into the room that the ballast frees
_ROOM_BYTES = 8 * 2**20  # with less free, new work is refused, so that accepted work can still be recorded


class SqliteFile:
    begin = "BEGIN IMMEDIATE"

    def __init__(self, path: Path | None, kind: StoreKind) -> None:
        """Without a path it lives in memory."""
        self.title = f"the store {path}"
        self._path = path
        self._kind = kind
        self._ballast = path.with_suffix(".ballast") if path else None
        if path:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.touch(mode=0o600)
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.StaticPool)

    def _connect(self) -> sqlite3.Connection:
        # Transactions are begun by hand: left alone, the driver would run a migration's DDL outside any.
        connection = sqlite3.connect(self._path or ":memory:", check_same_thread=False, isolation_level=None)
        for pragma in ("journal_mode=WAL", "synchronous=FULL", f"wal_autocheckpoint={_LOG_PAGES}"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def connect(self) -> sa.Connection:
        try:
            connection = self._engine.connect()
            connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar()
        except sa.exc.OperationalError:
            if not self._drop_ballast():
                raise
            return self.connect()
        self._lay_ballast()
        return connection

    def snapshot(self) -> sa.Connection:
        connection = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool).connect()
        connection.exec_driver_sql("BEGIN")
        return connection

    def confirm(self, connection: sa.Connection) -> None:
        """The folder's lock keeps a second writer away."""

    def refusal(self, error: sa.exc.DBAPIError) -> HanseError | None:
        if not isinstance(error, sa.exc.OperationalError):
            return None
        if "full" in str(error.orig) or self._free() < _BALLAST_BYTES:
            message = f"the disk of the {self._kind}'s store is full, so nothing was changed"
            return HanseError(Problem.DISK_FULL, message)
        return HanseError(Problem.UNAVAILABLE, f"the {self._kind}'s store cannot be used: {error.orig}")

    def make_room(self, connection: sa.Connection) -> bool:
        dropped = self._drop_ballast()
        with contextlib.suppress(sa.exc.OperationalError):
            # Once the log is folded in, it is written over from its start and needs no more space.
            return connection.exec_driver_sql("PRAGMA wal_checkpoint(RESTART)").scalar() == 0
        return dropped

    def require_room(self) -> None:
        if self._free() >= _ROOM_BYTES:
            self._lay_ballast()
            return
        raise HanseError(
            Problem.DISK_FULL,
            f"the disk of the {self._kind}'s store is full ({describe_amount(MEMORY, self._free())} free), "
            "so it takes no new work; delete finished jobs or free some space",
        )

    def _free(self) -> int:
        if self._path is None:
            return 2**63
        disk = os.statvfs(self._path)
        return disk.f_bavail * disk.f_frsize

    def _lay_ballast(self) -> None:
        """Space set aside, so that jobs can finish and be deleted when something else fills the disk."""
        if self._ballast and not self._ballast.exists() and self._free() >= _ROOM_BYTES + _BALLAST_BYTES:
            with contextlib.suppress(OSError):
                self._ballast.write_bytes(os.urandom(_BALLAST_BYTES))  # zeros would be compressed away

    def _drop_ballast(self) -> bool:
        if self._ballast is None or not self._ballast.exists():
            return False
        self._ballast.unlink(missing_ok=True)
        return True

    def close(self) -> None:
        self._engine.dispose()
