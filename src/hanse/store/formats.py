"""A store's format: reading it, migrating it, and copying a store whole in any format."""

from pathlib import Path
from typing import Literal

import sqlalchemy as sa

from hanse import __version__
from hanse.model.errors import invalid
from hanse.store import schema

StoreKind = Literal["hub", "site"]

# The newest migration of each kind of store. It versions the tables and the records inside them.
HEADS = {"hub": "0002", "site": "0001"}

MIGRATIONS = Path(__file__).parent / "migrations"
_VERSION_TABLE = "alembic_version"
_ROWS_AT_ONCE = 2000


def format_of(connection: sa.Connection, kind: StoreKind, title: str) -> str | None:
    """None for a store that has no tables yet. One from a newer release is refused."""
    if not sa.inspect(connection).has_table(_VERSION_TABLE):
        return None
    found: str | None = connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(_VERSION_TABLE)))
    if found is not None and found > HEADS[kind]:
        raise invalid(f"{title} has format {found}, from a newer hanse than this {__version__}")
    return found


def create(connection: sa.Connection, kind: StoreKind) -> None:
    """In today's format, as the migrations would. Without Alembic, which a server would hold in memory for good."""
    (schema.hub if kind == "hub" else schema.site).create_all(connection, checkfirst=False)
    version = sa.Table(_VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))
    version.create(connection)
    connection.execute(version.insert().values(version_num=HEADS[kind]))


def migrate(connection: sa.Connection, kind: StoreKind, to: str) -> None:
    """Within the caller's transaction."""
    from alembic import command, config  # slow to import, and needed once per upgrade

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("path_separator", "newline")
    for option, folder in (("script_location", MIGRATIONS), ("version_locations", MIGRATIONS / kind)):
        settings.set_main_option(option, str(folder).replace("%", "%%"))
    command.upgrade(settings, to)


def copy(source: sa.Connection, target: sa.Connection, kind: StoreKind, format: str) -> None:
    """Into an empty store of either database, within the callers' transactions."""
    migrate(target, kind, format)
    tables = sa.MetaData()
    tables.reflect(target, only=lambda name, _: name != _VERSION_TABLE)
    for table in tables.sorted_tables:
        for rows in source.execute(table.select().execution_options(yield_per=_ROWS_AT_ONCE)).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
