"""The statements that every job runs, compiled once."""

import sqlite3
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

Values = Mapping[str, object]


class Prepared:
    """On SQLite it goes straight to the driver, since SQLAlchemy's own work costs several times the statement's.

    So its columns must be of types that need no conversion there, and errors are raised as SQLAlchemy raises them.
    """

    def __init__(self, statement: sa.Select[*tuple[Any, ...]] | sa.UpdateBase, columns: Sequence[str] | None = None):
        """`columns` are those that an update sets."""
        self._statement = statement
        self._columns = columns

    @cached_property
    def _text(self) -> str:
        return str(self._statement.compile(dialect=sqlite.dialect(paramstyle="named"), column_keys=self._columns))

    def read(self, connection: sa.Connection, values: Values) -> Sequence[Sequence[Any]]:
        if (driver := _sqlite(connection)) is None:
            return connection.execute(self._statement, values).all()
        try:
            return driver.execute(self._text, values).fetchall()
        except sqlite3.Error as error:
            raise self._wrapped(error) from error

    def write(self, connection: sa.Connection, rows: Sequence[Values]) -> None:
        """Once for each row, within the caller's transaction."""
        if not rows:
            return
        if (driver := _sqlite(connection)) is None:
            connection.execute(self._statement, rows)
            return
        try:
            driver.executemany(self._text, rows)
        except sqlite3.Error as error:
            raise self._wrapped(error) from error

    def _wrapped(self, error: sqlite3.Error) -> Exception:
        return cast(Exception, sa.exc.DBAPIError.instance(self._text, None, error, sqlite3.Error))


def _sqlite(connection: sa.Connection) -> sqlite3.Connection | None:
    is_sqlite = connection.dialect.name == "sqlite"
    return cast(sqlite3.Connection, connection.connection.dbapi_connection) if is_sqlite else None
