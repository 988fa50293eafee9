import shutil
from contextlib import closing, nullcontext

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from hanse.model.errors import HanseError
from hanse.store import formats, schema
from hanse.store.database import copy_store
from hanse.store.formats import HEADS, MIGRATIONS
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore
from hanse.store.sqlite import SqliteFile


@pytest.mark.parametrize("kind", ["hub", "site"])
def test_the_migrations_build_todays_schema(kind):
    with sa.create_engine("sqlite://").begin() as connection:
        formats.migrate(connection, kind, HEADS[kind])
        assert compare_metadata(MigrationContext.configure(connection), getattr(schema, kind)) == []
    assert max(path.name for path in (MIGRATIONS / kind).glob("*.py")).startswith(HEADS[kind])


def test_the_hubs_schema_is_the_same_in_each_database(backend, tmp_path):
    HubStore(made := tmp_path / "made.db").close()
    with closing(backend()) as target:
        copy_store(SqliteFile(made, "hub"), target, "hub")  # which runs the migrations
    with HubStore(None, backend()).transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.hub) == []


def test_a_store_from_a_newer_release_is_refused(backend):
    with closing(HubStore(None, backend())) as store, store.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(HanseError, match="format 9999, from a newer hanse"):
        HubStore(None, backend())


def add_a_format(patch, folder, body):
    shutil.copytree(MIGRATIONS, folder, dirs_exist_ok=True)
    head = f'from alembic import op\nrevision = "9000"\ndown_revision = "{HEADS["hub"]}"\n'
    (folder / "hub/9000_next.py").write_text(f"{head}def upgrade():\n    {body}\n")
    patch.setattr(formats, "MIGRATIONS", folder)
    patch.setitem(HEADS, "hub", "9000")


@pytest.mark.parametrize("fails", [False, True], ids=["whole", "broken"])
def test_a_migration_is_backed_up_first_and_is_all_or_nothing(backend, tmp_path, fails):
    with closing(HubStore(tmp_path / "hub.db", backend())) as store:
        Shelf(store, "numbers", int).put("a", 1)
    with pytest.MonkeyPatch.context() as patch:
        add_a_format(patch, tmp_path / "next", 'op.execute("DELETE FROM records")' + '; op.execute("nonsense")' * fails)
        with (
            pytest.raises(HanseError) if fails else nullcontext(),
            closing(HubStore(tmp_path / "hub.db", backend())) as store,
        ):
            assert Shelf(store, "numbers", int).items() == []
    with closing(HubStore(tmp_path / f"hub-format-{HEADS['hub']}.db")) as kept:
        assert Shelf(kept, "numbers", int).items() == [("a", 1)]
    if fails:
        assert Shelf(HubStore(None, backend()), "numbers", int).items() == [("a", 1)]


def test_a_file_that_is_no_store_is_named_and_left_alone(tmp_path):
    (tmp_path / "site.db").write_text("my notes\n" * 100)
    with pytest.raises(HanseError, match=r"site\.db cannot be opened"):
        SiteStore(tmp_path / "site.db")
    assert (tmp_path / "site.db").read_text() == "my notes\n" * 100


def test_an_update_is_all_or_nothing_and_survives_reopening(backend):
    store = HubStore(None, backend())
    shelf = Shelf(store, "numbers", int)
    shelf.update({"a": 1, "b": 2, "B": 3})
    with pytest.raises(TypeError):
        shelf.update({"a": None, "b": object()})
    assert shelf.delete("b")
    assert not shelf.delete("b")
    store.close()
    assert Shelf(HubStore(None, backend()), "numbers", int).items() == [("B", 3), ("a", 1)]
