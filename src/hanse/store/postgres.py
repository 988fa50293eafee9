"""A hub's store in PostgreSQL, and which of the hubs that share it leads.

The leader is the session that holds an advisory lock. It writes through that session alone and never opens another, so
the database itself fences a hub that has lost the lock. A standby ends the session of a leader that has fallen silent.
"""

import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.reasons import one_line

SILENCE = 5.0  # seconds without a statement, after which a standby ends the leader's session
_TRUSTED = 1.0  # for so long after an answered statement, no standby can have taken over

_HANSE = 0x68616E73
# One lock for each schema, so that a database can hold several hubs.
_KEYS = f"{_HANSE}, (SELECT oid::int FROM pg_namespace WHERE nspname = current_schema())"
_TRY_LOCK = f"SELECT pg_try_advisory_lock({_KEYS})"
_END_THE_SILENT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database() AND (classid::int, objid::int) = ({_KEYS})
      AND (starts_with(state, 'idle') OR wait_event_type = 'Client')
      AND state_change < clock_timestamp() - interval '{SILENCE} seconds'
"""
_DEFAULTS = {
    "application_name": "hanse",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "target_session_attrs": "read-write",
}


class Deposed(HanseError):
    """This hub has lost its session, and another may lead."""


class Postgres:
    begin = "BEGIN"

    def __init__(self, url: str) -> None:
        if not url.startswith(("postgresql://", "postgres://")):
            raise invalid("the store's URL must begin with postgresql://")
        try:
            import psycopg
        except ImportError:
            raise invalid('a store in PostgreSQL needs its driver: install hanse with the extra "postgresql"') from None
        try:
            options: dict[str, Any] = {**_DEFAULTS, **psycopg.conninfo.conninfo_to_dict(url)}
        except (psycopg.ProgrammingError, UnicodeError):  # its message would repeat the password
            raise invalid("the store's URL is not one that PostgreSQL reads; percent-encode its password") from None
        options["client_encoding"] = "UTF8"  # else a SQL_ASCII database, as the C locale makes, gives bytes for text
        self.title = f"the store in database {options.get('dbname', '')} at {options.get('host', 'localhost')}"
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: psycopg.connect(**options),
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",
        )
        self._session: sa.Connection | None = None
        self._deposed: Deposed | None = None
        self._heard_at = 0.0
        self.on_deposed: Callable[[], None] = lambda: None

    def try_to_lead(self, *, oust: bool = True) -> bool:
        """Whether this process now holds the lock. Raises HanseError while the database cannot be reached."""
        try:
            session = self._session = self._session or self._engine.connect()
            held = session.exec_driver_sql(_TRY_LOCK).scalar()
            if held is None:
                raise invalid(f"{self.title} has no schema for its user: check the search_path")
            if held and session.exec_driver_sql("SHOW synchronous_commit").scalar() == "off":
                session.exec_driver_sql("SET synchronous_commit = on")
            if not held and oust:
                session.exec_driver_sql(_END_THE_SILENT)
        except sa.exc.DBAPIError as error:
            self.close()
            raise self._unreachable(error) from None
        return bool(held)

    def connect(self) -> sa.Connection:
        if not self.try_to_lead(oust=False):  # the lock is re-entrant
            self.close()
            raise HanseError(Problem.CONFLICT, f"a hub is running on {self.title}")
        assert self._session is not None
        sa.event.listen(self._session, "before_execute", self._require_lead)
        return self._session

    def snapshot(self) -> sa.Connection:
        try:
            connection = self._engine.connect()
        except sa.exc.DBAPIError as error:
            raise self._unreachable(error) from None
        return connection.execution_options(isolation_level="REPEATABLE READ")

    def _unreachable(self, error: sa.exc.DBAPIError) -> HanseError:
        return HanseError(Problem.UNAVAILABLE, one_line(f"{self.title} cannot be reached: {error.orig}"))

    def _require_lead(self, *_: object) -> None:
        """Else SQLAlchemy would open a new session, which has no lock."""
        if self._deposed:
            raise self._deposed

    def confirm(self, connection: sa.Connection) -> None:
        self._require_lead()
        if (asked_at := _now()) - self._heard_at > _TRUSTED:
            connection.exec_driver_sql("SELECT 1")
            self._heard_at = asked_at

    def refusal(self, error: sa.exc.DBAPIError) -> HanseError | None:
        if error.connection_invalidated:
            message = f"this hub lost its session with {self.title}, so a change may or may not have been made"
            self._deposed = Deposed(Problem.UNAVAILABLE, message)
            self.on_deposed()
            return self._deposed
        if getattr(error.orig, "sqlstate", None) == "53100":
            return HanseError(Problem.DISK_FULL, f"the disk of {self.title} is full, so nothing was changed")
        if isinstance(error, sa.exc.DataError):  # such as a name with a NUL in it
            return invalid(one_line(f"the store cannot hold this value: {error.orig}"))
        if isinstance(error, sa.exc.OperationalError):
            return HanseError(Problem.UNAVAILABLE, one_line(f"{self.title} cannot be used: {error.orig}"))
        return None

    def make_room(self, connection: sa.Connection) -> bool:
        return False

    def require_room(self) -> None:
        """The database's disk cannot be seen from here."""

    def close(self) -> None:
        if self._session is not None:
            self._session.invalidate()
            self._session.close()
            self._session = None


def _now() -> float:
    """On Linux it goes on while the machine sleeps, as the standby's clock does."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
