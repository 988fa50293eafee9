import shutil
import socket
import threading
from urllib.parse import urlsplit

import httpx
import pytest

from hanse.model.calls import Caller
from hanse.site.api import tables as routes
from hanse.site.audit.log import Audit
from hanse.site.people.session import Session
from tests.api.serving import TOKEN, serving
from tests.site.shelves import Shelves


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    site = Shelves(tmp_path_factory.mktemp("routes"))
    session = Session(lambda: Caller("alice", person="ann"), None, Audit(tmp_path_factory.mktemp("audit")))
    with (
        serving(routes.table_routes(site.catalogue), lambda *_: session) as url,
        httpx.Client(base_url=f"{url}/hanse/v1", headers={"Token": TOKEN}, trust_env=False) as client,
    ):
        yield site, client


@pytest.fixture
def site(served):
    yield served[0]
    for table in served[0].catalogue.all():
        served[0].delete(table.name)


@pytest.fixture
def api(served, site):
    return served[1]


def test_a_table_goes_in_in_any_form_and_comes_out_as_utf8_csv(api):
    added = api.put("/tables/t/content", content="id;名\n007;张三\n".encode("gb18030"))
    assert added.status_code == 201
    assert (added.json()["found"]["layout"]["encoding"], added.json()["found"]["rows"]) == ("gb18030", 1)
    assert api.get("/tables/t/content").content == "id,名\n007,张三\n".encode()
    view = {"name": "t", "source": "default-data-source", "uri": "t.csv", "kind": "table", "columns": ["id", "名"]}
    assert api.get("/tables").json() == {"tables": [view | {"written_by": None}]}
    assert api.delete("/tables/t").json() == {"content_removed": True}
    assert api.get("/tables/t").status_code == 404


def test_an_upload_is_not_bound_by_the_limit_on_other_bodies(api):
    chunks = [b"id\n", *[(b"x" * 999 + b"\n") * 1000] * 5]
    assert api.put("/tables/t/content", content=iter(chunks)).json()["found"]["rows"] == 5000


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("/tables/t/content", b"id,x\n1,a\n2\n", "table t has 1 field in line 3"),
        ("/tables/t/content", b"", "table t is empty"),
        ("/tables/t/content?seperator=;", b"id\n", "unknown field `seperator`"),
        ("/tables/t/content?uri=../x", b"id\n", "would leave source"),
        ("/tables/a%20b/content", b"id\n", "may hold only"),
        ("/tables/t", b"", "?uri="),
    ],
)
def test_a_refused_upload_stores_nothing(api, site, path, content, cause):
    answer = api.put(path, content=content)
    assert (answer.status_code, site.files(), site.catalogue.all()) == (400, [], [])
    assert cause in answer.json()["error"]["message"]


@pytest.mark.parametrize("declared", [True, False])
def test_a_full_disk_refuses_an_upload_and_leaves_nothing(api, site, monkeypatch, declared):
    usage = shutil.disk_usage(site.data)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2**20))
    answer = api.put("/tables/t/content", content=b"id\n1\n" if declared else iter([b"id\n1\n"]))
    assert (answer.status_code, site.files(), site.catalogue.all()) == (507, [], [])


def test_an_upload_that_is_cut_off_stores_nothing(api, site, monkeypatch):
    cleared, remove = threading.Event(), shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", lambda *args, **options: (remove(*args, **options), cleared.set()))
    with socket.create_connection(("127.0.0.1", urlsplit(str(api.base_url)).port)) as link:
        head = f"PUT /hanse/v1/tables/t/content HTTP/1.1\r\nHost: x\r\nToken: {TOKEN}\r\nContent-Length: 99\r\n\r\n"
        link.sendall(head.encode() + b"id\n1\n")
    assert cleared.wait(30)
    assert (site.files(), site.catalogue.all()) == ([], [])


def test_a_file_that_broke_after_it_was_registered_is_refused_before_any_row(api, site):
    (site.data / "mine.csv").write_text("id,x\n1,a\n")
    assert api.put("/tables/t?uri=mine.csv").status_code == 201
    (site.data / "mine.csv").write_text("id,x\n" + "1,a\n" * 500 + "2\n")
    answer = api.get("/tables/t/content")
    (site.data / "mine.csv").unlink()
    assert (answer.status_code, site.files()) == (400, [])
    assert "line 502" in answer.json()["error"]["message"]


def test_an_output_that_is_not_a_table_comes_out_as_it_is(api, site):
    site.publish("model", bytes(range(256)))
    assert api.get("/tables/model/content").content == bytes(range(256))
