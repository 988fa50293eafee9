"""Opening a store: its connection, its migrations, and its behaviour on a full disk."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from hanse import __version__
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.resources import MEMORY, describe_amount

# The newest migration of each kind of store. It versions the tables and the records inside them.
HEADS = {"hub": "0001", "site": "0001"}

_MIGRATIONS = Path(__file__).parent / "migrations"
_BALLAST_BYTES = 4 * 2**20
_ROOM_BYTES = 8 * 2**20  # with less free, new work is refused, so that accepted work can still be recorded


class Database:
    def __init__(self, path: Path | None, kind: Literal["hub", "site"]) -> None:
        """Without a path it lives in memory."""
        self._path = path
        self._kind = kind
        self._lock = threading.RLock()
        self._ballast = path.with_suffix(".ballast") if path else None
        if path:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.touch(mode=0o600)
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.StaticPool)
        try:
            self._connection = self._open()
        except sa.exc.DatabaseError as error:
            raise invalid(f"the store {path} cannot be opened: {error.orig}") from error
        self._lay_ballast()

    def _connect(self) -> sqlite3.Connection:
        # Transactions are begun by hand: left alone, the driver would run a migration's DDL outside any.
        connection = sqlite3.connect(self._path or ":memory:", check_same_thread=False, isolation_level=None)
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "wal_autocheckpoint=400"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _open(self) -> sa.Connection:
        try:
            self._connection = self._engine.connect()
            self._migrate()
        except sa.exc.OperationalError:
            if not self._drop_ballast():
                raise
            return self._open()
        return self._connection

    def _migrate(self) -> None:
        found = None
        if sa.inspect(self._connection).has_table("alembic_version"):
            found = self._connection.execute(sa.text("SELECT version_num FROM alembic_version")).scalar()
        if found == HEADS[self._kind]:
            return
        if found is not None and found > HEADS[self._kind]:
            raise invalid(f"the store {self._path} has format {found}, from a newer hanse than this {__version__}")
        from alembic import command, config  # slow to import, and needed once per upgrade

        settings = config.Config(attributes={"connection": self._connection})
        settings.set_main_option("path_separator", "newline")
        for option, folder in (("script_location", _MIGRATIONS), ("version_locations", _MIGRATIONS / self._kind)):
            settings.set_main_option(option, str(folder).replace("%", "%%"))
        with self.transaction():
            command.upgrade(settings, HEADS[self._kind])

    def read(self, statement: sa.Executable, **values: Any) -> list[sa.Row[Any]]:
        with self._lock:
            return list(self._connection.execute(statement, values))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Durable on leaving. Otherwise nothing was written, and it raises HanseError."""
        with self._lock:
            try:
                self._connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield self._connection
                self._connection.commit()
            except BaseException as error:
                self._connection.rollback()
                self._connection.connection.rollback()
                if isinstance(error, sa.exc.OperationalError):
                    raise self._refusal(error) from error
                raise

    def _refusal(self, error: sa.exc.OperationalError) -> HanseError:
        if "full" in str(error.orig) or self._free() < _BALLAST_BYTES:
            return HanseError(
                Problem.DISK_FULL, f"the disk of the {self._kind}'s store is full, so nothing was changed"
            )
        return HanseError(Problem.UNAVAILABLE, f"the {self._kind}'s store cannot be written: {error.orig}")

    def make_room(self) -> bool:
        """After a write failed on a full disk: whether it is worth trying again."""
        dropped = self._drop_ballast()
        with self._lock, contextlib.suppress(sa.exc.OperationalError):
            # Once the log is folded in, it is written over from its start and needs no more space.
            return self._connection.exec_driver_sql("PRAGMA wal_checkpoint(RESTART)").scalar() == 0
        return dropped

    def require_room(self) -> None:
        """Before taking new work."""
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
        self._connection.close()
        self._engine.dispose()
