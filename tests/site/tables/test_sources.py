import importlib.util

import pytest

from hanse.model.errors import HanseError
from hanse.model.jobs import Output
from hanse.model.tables import Credentials, Source
from tests.site.shelves import Shelves

USER = Credentials("ann", "hunter2")


@pytest.fixture
def site(tmp_path):
    return Shelves(tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Source("s", "postgresql", "postgresql://ann:hunter2@127.0.0.1/db"), "without credentials"),
        (Source("s", "mysql", "mysql://127.0.0.1/db?password=hunter2"), "without credentials"),
        (Source("s", "mysql", "mysql://127.0.0.1:99999/db"), "is written mysql://"),
        (Source("s", "s3", "s3://bucket", endpoint="http://ann:hunter2@127.0.0.1"), "without credentials"),
        (Source("s", "s3", "s3://bucket"), "needs --endpoint"),
        (Source("s", "s3", "s3://bucket/../x", endpoint="http://127.0.0.1"), "would leave"),
        (Source("s", "folder", "data"), "absolute path"),
        (Source("default-data-source", "folder", "/"), "cannot change"),
    ],
)
def test_a_source_that_is_written_wrongly_is_refused_without_its_password(site, source, cause):
    with pytest.raises(HanseError, match=cause) as refused:
        site.catalogue.sources.add(source, USER, replace=False)
    assert "hunter2" not in str(refused.value)
    assert len(site.catalogue.sources.all()) == 1


@pytest.mark.parametrize("folder", ["site", ".", "site/keys", "link"])
def test_the_sites_own_folder_cannot_become_a_source(site, folder):
    (site.folder / "site/keys").mkdir()
    (site.folder / "link").symlink_to("site")
    with pytest.raises(HanseError, match="overlaps hanse's own"):
        site.catalogue.sources.add(Source("s", "folder", str(site.folder / folder)), Credentials(), replace=False)


@pytest.mark.parametrize(
    ("source", "command"),
    [
        (Source("s", "postgresql", "postgresql://127.0.0.1/db"), r"pip install 'psycopg\[binary\]'"),
        (Source("s", "mysql", "mysql://127.0.0.1/db"), r"pip install 'pymysql\[rsa\]'"),
        (Source("s", "s3", "s3://bucket", endpoint="http://127.0.0.1"), "pip install boto3"),
    ],
)
def test_a_missing_driver_gives_the_install_command(site, monkeypatch, source, command):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(HanseError, match=command):
        site.catalogue.sources.add(source, USER, replace=False)


def test_a_source_stays_while_it_holds_a_table(site):
    (site.folder / "share").mkdir()
    site.catalogue.sources.add(Source("share", "folder", str(site.folder / "share")), Credentials(), replace=False)
    site.add("t", "id\n1\n", source="share")
    with pytest.raises(HanseError, match=r"still holds tables \(t\)"):
        site.catalogue.delete_source("share")
    site.delete("t")
    site.catalogue.delete_source("share")
    with pytest.raises(HanseError, match=r'no source "share" \(it has: default-data-source\)'):
        site.review([], [Output("alice", "o", "o.csv", "share")])
