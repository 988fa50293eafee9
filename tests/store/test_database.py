import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from hanse.model.errors import HanseError
from hanse.store import database, schema
from hanse.store.database import HEADS, Database
from hanse.store.site import SiteStore


@pytest.mark.parametrize("kind", ["hub", "site"])
def test_the_migrations_build_todays_schema(kind):
    with Database(None, kind).transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), getattr(schema, kind)) == []
    assert max(path.name for path in (database._MIGRATIONS / kind).glob("*.py")).startswith(HEADS[kind])


def test_a_store_from_a_newer_release_is_refused(tmp_path):
    SiteStore(tmp_path / "site.db").close()
    with closing(sqlite3.connect(tmp_path / "site.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(HanseError, match="format 9999, from a newer hanse"):
        SiteStore(tmp_path / "site.db")


def test_a_file_that_is_no_store_is_named_and_left_alone(tmp_path):
    (tmp_path / "site.db").write_text("my notes\n" * 100)
    with pytest.raises(HanseError, match=r"site\.db cannot be opened"):
        SiteStore(tmp_path / "site.db")
    assert (tmp_path / "site.db").read_text() == "my notes\n" * 100


def test_an_update_is_all_or_nothing_and_survives_reopening(tmp_path):
    store = SiteStore(tmp_path / "site.db")
    shelf = store.shelf("numbers", int)
    shelf.update({"a": 1, "b": 2})
    with pytest.raises(TypeError):
        shelf.update({"a": None, "b": object()})
    assert shelf.delete("b")
    assert not shelf.delete("b")
    store.close()
    assert SiteStore(tmp_path / "site.db").shelf("numbers", int).items() == [("a", 1)]
