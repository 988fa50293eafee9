"""An open store, in SQLite or PostgreSQL: its one connection, its transactions, and the migration on opening."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.reasons import one_line
from hanse.store import formats
from hanse.store.formats import HEADS, StoreKind
from hanse.store.prepared import Prepared
from hanse.store.sqlite import SqliteFile

log = logging.getLogger(__name__)

T = TypeVar("T")


class Backend(Protocol):
    title: str  # names it in messages, without credentials
    begin: str

    def connect(self) -> sa.Connection:
        """The one connection that may write."""

    def snapshot(self) -> sa.Connection:
        """A reading connection that sees one moment, while another process writes."""

    def confirm(self, connection: sa.Connection) -> None:
        """Raises unless this process is still the one writer."""

    def refusal(self, error: sa.exc.DBAPIError) -> HanseError | None:
        """None for what is a bug of the caller's."""

    def make_room(self, connection: sa.Connection) -> bool:
        """After a write failed on a full disk: whether it is worth trying again."""

    def require_room(self) -> None: ...

    def close(self) -> None: ...


class Database:
    def __init__(self, path: Path | None, kind: StoreKind, backend: Backend | None = None) -> None:
        """It lives in `backend`, else at `path`, else in memory. A copy is left beside `path` before a migration."""
        self._backend = backend or SqliteFile(path, kind)
        self._lock = threading.RLock()
        try:
            self._connection = self._backend.connect()
            self._migrate(path, kind)
        except BaseException as error:
            self._backend.close()
            if isinstance(error, sa.exc.DBAPIError):
                raise invalid(f"{self._backend.title} cannot be opened: {one_line(str(error.orig))}") from error
            raise

    def _migrate(self, path: Path | None, kind: StoreKind) -> None:
        found = formats.format_of(self._connection, kind, self._backend.title)
        if found == HEADS[kind]:
            return
        if found is not None and path is not None:
            kept = path.with_name(f"{path.stem}-format-{found}.db")
            copy_to_file(self._backend, kept, kind)
            log.info("migrating %s from format %s; it is kept as it was in %s", self._backend.title, found, kept)
        with self.transaction() as connection:
            if found is None:
                formats.create(connection, kind)
            else:
                formats.migrate(connection, kind, HEADS[kind])

    def read(self, statement: sa.Executable | Prepared, **values: Any) -> Sequence[Sequence[Any]]:
        with self._lock:
            try:
                if isinstance(statement, Prepared):
                    return statement.read(self._connection, values)
                return self._connection.execute(statement, values).all()
            except sa.exc.DBAPIError as error:
                raise self._backend.refusal(error) or error from error

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Durable on leaving. Otherwise it raises HanseError, and all or nothing was written."""
        with self._lock:
            self.confirm()
            try:
                self._connection.exec_driver_sql(self._backend.begin)
                yield self._connection
                self._connection.commit()
            except BaseException as error:
                refusal = self._backend.refusal(error) if isinstance(error, sa.exc.DBAPIError) else None
                if not self._connection.invalidated:
                    self._connection.rollback()
                    self._connection.connection.rollback()
                if refusal:
                    raise refusal from error
                raise

    def commit(self, write: Callable[[sa.Connection], T]) -> T:
        """Calls `write` in a transaction; on a full disk once more, if room can be made."""
        with self._lock:
            try:
                with self.transaction() as connection:
                    return write(connection)
            except HanseError as error:
                if error.problem is not Problem.DISK_FULL or not self._backend.make_room(self._connection):
                    raise
            with self.transaction() as connection:
                return write(connection)

    def confirm(self) -> None:
        """Before acting on what is in memory: raises if another process may have written since."""
        with self._lock:
            try:
                self._backend.confirm(self._connection)
            except sa.exc.DBAPIError as error:
                raise self._backend.refusal(error) or error from error

    def require_room(self) -> None:
        """Before taking new work."""
        self._backend.require_room()

    def close(self) -> None:
        with self._lock:
            self._backend.close()


def copy_to_file(source: Backend, path: Path, kind: StoreKind) -> None:
    """One moment of a store that may be in use, in its own format, as an SQLite file that appears when it is whole."""
    partial = path.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    try:
        with contextlib.closing(SqliteFile(partial, kind)) as target:
            copy_store(source, target, kind)
        partial.replace(path)
    finally:
        for leftover in (partial, partial.with_suffix(".ballast")):
            leftover.unlink(missing_ok=True)


def copy_store(source: Backend, target: Backend, kind: StoreKind) -> None:
    """All or nothing, into an empty store."""
    try:
        with source.snapshot() as reading:
            if (found := formats.format_of(reading, kind, source.title)) is None:
                raise HanseError(Problem.NOT_FOUND, f"{source.title} is empty")
            writing = target.connect()
            if sa.inspect(writing).get_table_names():
                raise HanseError(Problem.EXISTS, f"{target.title} is not empty")
            writing.exec_driver_sql(target.begin)
            formats.copy(reading, writing, kind, found)
            writing.commit()
    except sa.exc.DBAPIError as error:
        raise invalid(one_line(f"{source.title} cannot be copied to {target.title}: {error.orig}")) from error
