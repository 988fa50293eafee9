"""A schema of a PostgreSQL database, as a source."""

import hashlib
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Credentials, Layout, Source
from hanse.tables.sources.database import NAME_BYTES, address_of, table_name, unreachable, untrusted
from hanse.tables.sources.storage import (
    CONNECT_SECONDS,
    RESERVED,
    disk_faults_named,
    missing,
    occupied,
    require_driver,
)

if TYPE_CHECKING:
    import psycopg
    from psycopg.sql import Identifier

# Values are spelled as tables/text.py spells them, whatever the server's own settings.
_SETTINGS = (
    "SET DateStyle = ISO; SET TimeZone = UTC; SET extra_float_digits = 1; SET bytea_output = hex; "
    "SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0; SET lock_timeout = '10min'"
)
_FLOAT = "CASE WHEN {0} = 'NaN' THEN NULL WHEN {0} = 'inf' THEN 'inf' WHEN {0} = '-inf' THEN '-inf' "
_AS_TEXT = {
    "float4": _FLOAT + "ELSE {0}::text::numeric::text END",
    "float8": _FLOAT + "ELSE {0}::text::numeric::text END",
    "numeric": "NULLIF({0}::text, 'NaN')",
    "timestamptz": "({0} AT TIME ZONE 'UTC')::text || 'Z'",
    "inet": "abbrev({0})",
}
_NOWHERE = f"{os.devnull}/none"


class Schema:
    holds_files = False

    def __init__(self, source: Source, credentials: Credentials) -> None:
        self._source = source
        self._name = source.name
        self._credentials = credentials
        self._address = address_of(source, credentials)

    @contextmanager
    def _transaction(self, uri: str = "") -> Iterator["psycopg.Cursor[Any]"]:
        require_driver("psycopg", "psycopg[binary]", self._name)
        import psycopg

        address = self._address
        roots = self._source.ca_file or ssl.get_default_verify_paths().cafile or "system"
        try:
            with (
                disk_faults_named(f'"{uri}" cannot be copied for source {self._name}'),
                psycopg.connect(
                    host=address.host,
                    port=address.port,
                    dbname=address.database,
                    user=self._credentials.user,
                    password=self._credentials.password,
                    # Nothing is taken from the home folder of whoever runs the site.
                    passfile=_NOWHERE,
                    sslcert=_NOWHERE,
                    gssencmode="disable",
                    sslmode={"verify": "verify-full", "require": "require", "off": "disable"}[address.tls],
                    sslrootcert=roots if address.tls == "verify" else _NOWHERE,
                    connect_timeout=CONNECT_SECONDS,
                    keepalives_idle=30,
                    client_encoding="UTF8",
                    application_name="hanse",
                ) as connection,
                connection.cursor() as cursor,
            ):
                cursor.execute(_SETTINGS)
                yield cursor
        except psycopg.Error as error:
            raise self._refusal(error, uri) from None

    def _refusal(self, error: "psycopg.Error", uri: str) -> HanseError:
        """The server's own message stays out, since it may hold a user's name or a value."""
        name, text = self._name, str(error)
        match error.sqlstate:
            case "42P01":
                return missing(uri, name)
            case "42P07":
                return occupied(uri, name)
            case "42501":
                return HanseError(Problem.FORBIDDEN, f'the user of source {name} lacks a privilege for "{uri}"')
            case "53100":
                return HanseError(Problem.DISK_FULL, f"the disk of source {name} is full")
            case "2BP01":
                return HanseError(Problem.CONFLICT, f'a view or key in source {name} depends on "{uri}"; drop it first')
            case "22021" | "22P05":
                return invalid(f'"{uri}" holds a character, such as a zero byte, that source {name} cannot')
            # Before it is connected, libpq gives no code.
            case None if re.search(r"authentication|password|pg_hba|role .* does not exist|permission denied", text):
                return HanseError(Problem.FORBIDDEN, f"source {name} refused its user or password")
            case None if re.search(r"database .* does not exist", text):
                return HanseError(Problem.NOT_FOUND, f"the database of source {name} does not exist")
            case None if re.search(r"certificate|support SSL", text):
                return untrusted(name)
            case None:
                return unreachable(name)
            case code:
                return HanseError(
                    Problem.UNAVAILABLE, f'source {name} failed on "{uri}": {type(error).__name__} ({code})'
                )

    def _table(self, uri: str) -> "Identifier":
        from psycopg.sql import Identifier

        return Identifier(self._address.schema, table_name(uri, self._name))

    def locate(self, uri: str) -> str:
        at = self._address
        return f"postgresql:{at.host}:{at.port}/{at.database}/{at.schema}/{table_name(uri, self._name)}"

    def check(self) -> None:
        with self._transaction() as cursor:
            if not cursor.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [self._address.schema]).fetchone():
                raise HanseError(Problem.NOT_FOUND, f"the schema of source {self._name} does not exist")

    def exists(self, uri: str) -> bool:
        with self._transaction(uri) as cursor:
            found = cursor.execute("SELECT to_regclass(%s)", [self._table(uri).as_string(cursor)]).fetchone()
        return bool(found and found[0])

    def fetch(self, uri: str, target: Path) -> Layout | None:
        from hanse.tables.writer import WRITTEN

        with self._transaction(uri) as cursor, target.open("wb") as file:
            from psycopg.sql import SQL, Identifier

            cursor.execute(SQL("SELECT * FROM {} LIMIT 0").format(self._table(uri)))
            columns = []
            for column in cursor.description or ():
                kind = cursor.adapters.types.get(column.type_code)
                spelling = _AS_TEXT.get(kind.name if kind and kind.oid == column.type_code else "", "{0}::text")
                columns.append(SQL(spelling + " AS {0}").format(Identifier(column.name)))
            query = SQL("COPY (SELECT {} FROM {}) TO STDOUT (FORMAT csv, HEADER)")
            with cursor.copy(query.format(SQL(", ").join(columns), self._table(uri))) as rows:
                file.writelines(rows)
        return WRITTEN

    def store(self, uri: str, file: Path, layout: Layout, replace: bool) -> None:
        from hanse.tables.reader import open_table

        table = open_table(file, layout)
        if long := [name for name in table.columns if len(name.encode()) > NAME_BYTES]:
            raise invalid(f'source {self._name} cannot hold column "{long[0][:40]}…": the limit is {NAME_BYTES} bytes')
        with self._transaction(uri) as cursor:
            from psycopg.sql import SQL, Identifier

            # Filled under another name, so that readers of the old table wait only for the swap.
            partial = self._table(RESERVED + hashlib.sha256(uri.encode()).hexdigest()[:16])
            columns = SQL(", ").join(SQL("{} text").format(Identifier(name)) for name in table.columns)
            cursor.execute(SQL("CREATE TABLE {} ({})").format(partial, columns))
            with cursor.copy(SQL("COPY {} FROM STDIN").format(partial)) as rows:
                for batch in table.batches():
                    rows.write(_copy_text(batch))
            if replace:
                cursor.execute(SQL("DROP TABLE IF EXISTS {}").format(self._table(uri)))
            cursor.execute(SQL("ALTER TABLE {} RENAME TO {}").format(partial, Identifier(table_name(uri, self._name))))

    def remove(self, uri: str) -> None:
        with self._transaction(uri) as cursor:
            from psycopg.sql import SQL

            cursor.execute(SQL("DROP TABLE IF EXISTS {}").format(self._table(uri)))


def _copy_text(batch: Any) -> bytes:
    r"""COPY's text format. In its CSV format, a value that is just \. would end the data in silence."""
    import pyarrow.compute as pc

    from hanse.tables.writer import joined

    fields = []
    for column in batch.columns:
        for character, escape in (("\\", "\\\\"), ("\t", "\\t"), ("\n", "\\n"), ("\r", "\\r")):
            column = pc.replace_substring(column, character, escape)
        fields.append(column.fill_null("\\N"))
    return joined(fields, "\t")
