"""Which of two hubs may write."""

from contextlib import closing

import pytest

from hanse.model.errors import HanseError, Problem
from hanse.store import postgres as module
from hanse.store.hub import HubStore
from hanse.store.postgres import Deposed, Postgres
from hanse.store.shelf import Shelf
from tests.cluster import until
from tests.store.postgres import ask, empty_store

pytestmark = pytest.mark.postgres


def test_a_second_hub_cannot_open_the_store_but_one_in_another_schema_can(postgres, postgres_url):
    with closing(HubStore(None, Postgres(postgres_url))):
        with pytest.raises(HanseError, match="a hub is running on the store in database postgres"):
            HubStore(None, Postgres(postgres_url))
        HubStore(None, Postgres(empty_store(postgres))).close()


def test_a_database_made_in_the_c_locale_will_do(postgres_url):
    ask(postgres_url, "CREATE DATABASE ascii ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    with closing(HubStore(None, Postgres(postgres_url.rpartition("/postgres?")[0] + "/ascii"))) as store:
        Shelf(store, "names", str).put("é", "名")
        assert Shelf(store, "names", str).items() == [("é", "名")]


def test_a_silent_leader_is_ousted_and_can_never_write_again(postgres_url):
    with closing(HubStore(None, Postgres(postgres_url))) as old, closing(Postgres(postgres_url)) as standby:
        Shelf(old, "numbers", int).put("a", 1)
        until(standby.try_to_lead)
        new = HubStore(None, standby)
        for _ in range(2):  # the second try must not open a session of its own
            with pytest.raises(Deposed):
                Shelf(old, "numbers", int).put("a", 2)
        with pytest.raises(Deposed):
            old.confirm()
        assert Shelf(new, "numbers", int).items() == [("a", 1)]


def test_a_leader_that_stalls_inside_a_transaction_commits_nothing(postgres_url, monkeypatch):
    monkeypatch.setattr(module, "_END_THE_SILENT", module._END_THE_SILENT.replace(f"{module.SILENCE} s", "0.1 s"))
    with closing(HubStore(None, Postgres(postgres_url))) as old, closing(Postgres(postgres_url)) as standby:

        def stall():
            with old.transaction() as connection:
                Shelf(old, "numbers", int).write(connection, {"a": 1})
                until(standby.try_to_lead)

        with pytest.raises(Deposed):
            stall()
        assert Shelf(HubStore(None, standby), "numbers", int).items() == []


def test_a_name_that_postgresql_cannot_hold_is_refused_and_the_store_goes_on(postgres_url):
    with closing(HubStore(None, Postgres(postgres_url))) as store:
        with pytest.raises(HanseError) as refusal:
            store.holders("default", "a\0b", "alice")
        assert refusal.value.problem is Problem.INVALID
        assert store.holders("default", "ab", "alice") == []


def test_errors_name_the_cause_and_never_the_password(postgres_url):
    address = postgres_url.partition("@")[2]
    for url, cause in [
        (f"postgresql://ann:hunter2@{address}", "password authentication failed"),
        (f"postgresql://ann:hunter2%zz@{address}", "percent-encode its password"),
        (f"mysql://ann:hunter2@{address}", "must begin with postgresql://"),
        (postgres_url + "_missing", "has no schema"),
    ]:
        with pytest.raises(HanseError, match=cause) as refusal:
            HubStore(None, Postgres(url))
        assert "hunter2" not in str(refusal.value)
