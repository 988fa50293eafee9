"""A MySQL or MariaDB database, as a source."""

import hashlib
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Credentials, Layout, Source
from hanse.tables.sources.database import address_of, table_name, unreachable, untrusted
from hanse.tables.sources.storage import (
    CONNECT_SECONDS,
    RESERVED,
    disk_faults_named,
    missing,
    occupied,
    require_driver,
)

# Strict, so that a value which does not fit is refused, not cut short.
_SETTINGS = "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES', sql_select_limit = 18446744073709551615"
_FETCH_ROWS = 10_000
_SILENCE_SECONDS = 3600


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class Database:
    holds_files = False

    def __init__(self, source: Source, credentials: Credentials) -> None:
        self._source = source
        self._name = source.name
        self._credentials = credentials
        self._address = address_of(source, credentials)

    def _tls(self) -> ssl.SSLContext | None:
        if self._address.tls == "off":
            return None
        context = ssl.create_default_context(cafile=self._source.ca_file or None)
        if self._address.tls == "require":
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    @contextmanager
    def _connected(self, uri: str = "") -> Iterator[Any]:
        require_driver("pymysql", "pymysql[rsa]", self._name)
        import pymysql
        from pymysql.converters import encoders

        try:
            with (
                disk_faults_named(f'"{uri}" cannot be copied for source {self._name}'),
                closing(
                    pymysql.connect(
                        host=self._address.host,
                        port=self._address.port,
                        database=self._address.database,
                        user=self._credentials.user,
                        password=self._credentials.password.encode(),
                        ssl=self._tls(),
                        ssl_disabled=self._address.tls == "off",
                        charset="utf8mb4",
                        conv=dict(encoders.items()),  # no decoders: values stay as the server spells them, as in 007
                        init_command=_SETTINGS,
                        cursorclass=pymysql.cursors.SSCursor,
                        connect_timeout=CONNECT_SECONDS,
                        read_timeout=_SILENCE_SECONDS if uri else CONNECT_SECONDS,
                    )
                ) as connection,
            ):
                yield connection.cursor()
        except pymysql.MySQLError as error:
            raise self._refusal(error, uri) from None

    def _refusal(self, error: Exception, uri: str) -> HanseError:
        """The server's own message stays out, since it may hold a user's name or a value."""
        name = self._name
        match error.args[0] if error.args else None:
            case 1146:
                return missing(uri, name)
            case 1050:
                return occupied(uri, name)
            case 1045 | 1130 | 1698:
                return HanseError(Problem.FORBIDDEN, f"source {name} refused its user or password")
            case 1044 | 1049:
                return HanseError(Problem.NOT_FOUND, f"the database of source {name} does not exist for its user")
            case 1142 | 1143:
                return HanseError(Problem.FORBIDDEN, f'the user of source {name} lacks a privilege for "{uri}"')
            case 1021 | 1114:
                return HanseError(Problem.DISK_FULL, f"the disk of source {name} is full")
            case 1059 | 1060 | 1166 | 1300:
                return invalid(
                    f'source {name} cannot hold the column names of "{uri}": too long, or alike but for case'
                )
            case 1117 | 1118:
                return invalid(f'"{uri}" has too many columns for source {name}')
            case 2026:
                return untrusted(name)
            case 2003 if isinstance(getattr(error, "original_exception", None), ssl.SSLError):
                return untrusted(name)
            case int(code) if 1000 <= code < 2000 or code >= 3000:
                return HanseError(Problem.UNAVAILABLE, f'source {name} failed on "{uri}" with MySQL error {code}')
            case _:
                return unreachable(name)

    def _table(self, uri: str) -> str:
        return _quoted(table_name(uri, self._name))

    def locate(self, uri: str) -> str:
        at = self._address
        return f"mysql:{at.host}:{at.port}/{at.database}/{table_name(uri, self._name)}"

    def check(self) -> None:
        with self._connected():
            pass

    def exists(self, uri: str) -> bool:
        with self._connected(uri) as cursor:
            return self._exists(cursor, uri)

    def _exists(self, cursor: Any, uri: str) -> bool:
        query = "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = %s"
        cursor.execute(query, [table_name(uri, self._name)])
        return bool(cursor.fetchall())

    def fetch(self, uri: str, target: Path) -> Layout | None:
        import pyarrow as pa

        from hanse.tables.writer import WRITTEN, write_csv

        with self._connected(uri) as cursor:
            from pymysql.constants import FIELD_TYPE

            cursor.execute(f"SELECT * FROM {self._table(uri)} LIMIT 0")
            cursor.fetchall()
            names, types = zip(*(column[:2] for column in cursor.description), strict=True)
            spellings = [_spelling(code) for code in types]
            # The server would round a FLOAT to six digits, so it is asked for a DOUBLE.
            fields = (_quoted(n) + " + 0e0" * (code == FIELD_TYPE.FLOAT) for n, code in zip(names, types, strict=True))
            cursor.execute(f"SELECT {', '.join(fields)} FROM {self._table(uri)}")

            def batches() -> Iterator[pa.RecordBatch]:
                while rows := cursor.fetchmany(_FETCH_ROWS):
                    columns = zip(spellings, zip(*rows, strict=True), strict=True)
                    texts = [[None if v is None else spell(v) for v in values] for spell, values in columns]
                    yield pa.RecordBatch.from_arrays([pa.array(text, pa.string()) for text in texts], names)

            write_csv(target, names, batches())
        return WRITTEN

    def store(self, uri: str, file: Path, layout: Layout, replace: bool) -> None:
        from hanse.tables.reader import open_table

        table = open_table(file, layout)
        final = self._table(uri)
        # The same names each time, so that a repeat clears what a crash left: MySQL cannot roll a CREATE back.
        stem = RESERVED + hashlib.sha256(uri.encode()).hexdigest()[:16]
        partial, old = _quoted(f"{stem}-new"), _quoted(f"{stem}-old")
        clear = f"DROP TABLE IF EXISTS {partial}, {old}"
        columns = ", ".join(f"{_quoted(name)} LONGTEXT" for name in table.columns)
        insert = f"INSERT INTO {partial} VALUES ({', '.join(['%s'] * len(table.columns))})"
        with self._connected(uri) as cursor:
            cursor.execute(clear)
            try:
                cursor.execute(f"CREATE TABLE {partial} ({columns}) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")
                for batch in table.batches():
                    cursor.executemany(insert, list(zip(*(c.to_pylist() for c in batch.columns), strict=True)))
                cursor.connection.commit()
                away = f"{final} TO {old}, " if replace and self._exists(cursor, uri) else ""
                cursor.execute(f"RENAME TABLE {away}{partial} TO {final}")
            finally:
                with suppress(cursor.connection.Error):
                    cursor.execute(clear)

    def remove(self, uri: str) -> None:
        with self._connected(uri) as cursor:
            cursor.execute(f"DROP TABLE IF EXISTS {self._table(uri)}")


def _spelling(type_code: int) -> Callable[[Any], str | None]:
    """From the server's spelling of a value to that of tables/text.py."""
    import pyarrow as pa
    from pymysql.constants import FIELD_TYPE

    from hanse.tables.text import value_as_text

    def moment(text: str) -> str:
        return text.rstrip("0").rstrip(".") if "." in text else text

    match type_code:
        case FIELD_TYPE.FLOAT:
            return lambda text: value_as_text(float(pa.scalar(float(text), pa.float32()).cast(pa.string()).as_py()))
        case FIELD_TYPE.DOUBLE:
            return lambda text: value_as_text(float(text))
        case FIELD_TYPE.DATETIME | FIELD_TYPE.TIME:
            return moment
        case FIELD_TYPE.TIMESTAMP:
            return lambda text: moment(text) + "Z"
        case FIELD_TYPE.BIT:
            return lambda bits: str(int.from_bytes(bits))
        case _:
            return value_as_text
