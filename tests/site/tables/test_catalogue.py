import asyncio
import errno
import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.orc
import pytest

from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import Output
from hanse.model.tables import Column, Credentials, Source, Table
from hanse.store.shelf import Shelf
from hanse.tables.sources.folder import Folder
from tests.site.shelves import Shelves
from tests.tables.files import read

ONE, TWO = "id\n1\n", "id\n2\n"


@pytest.fixture
def site(tmp_path):
    return Shelves(tmp_path)


def test_a_table_may_be_registered_before_its_file_exists(site):
    site.catalogue.put(Table("alice", "t", "in/t.csv"))
    with pytest.raises(HanseError, match=r'table t cannot be read: "in/t\.csv" is not in source default-data-source'):
        site.stage("t")
    (site.data / "in").mkdir()
    (site.data / "in/t.csv").write_text(ONE)
    assert site.rows("t") == [["id"], ["1"]]


@pytest.mark.parametrize("uri", ["../site.db", "a/../../x", "/etc/hostname", "a\\b", "", ".", "a\0", "out", "out/x"])
def test_no_path_leaves_its_source(site, uri):
    (site.data / "out").symlink_to(site.folder)
    with pytest.raises(HanseError, match="path"):
        site.catalogue.put(Table("alice", "t", uri))
    with pytest.raises(HanseError, match="path"):
        site.review([], [Output("alice", "t", uri)])
    assert site.catalogue.all() == []


def test_a_link_made_after_registering_leads_nowhere_either(site):
    site.catalogue.put(Table("alice", "t", "t.csv"))
    (site.data / "t.csv").symlink_to(site.file(ONE))
    with pytest.raises(HanseError, match="symbolic link"):
        site.stage("t")
    assert site.delete("t") is False


def test_an_app_cannot_publish_a_link(site):
    (site.folder / "link").symlink_to(site.folder / "site" / "site.db")
    with pytest.raises(HanseError, match="not written as a plain file"):
        asyncio.run(site.catalogue.publish("j", [(Output("alice", "o", "o.csv"), site.folder / "link")]))
    assert site.files() == []


@pytest.mark.parametrize(
    ("name", "uri", "cause"),
    [
        ("in", "other.csv", "would overwrite the input in"),
        ("out", "./in.csv", "would overwrite the input in"),
        ("out", "alias.csv", "would overwrite the input in"),
        ("own", "other.csv", "which no job wrote"),
        ("out", "own.csv", "which is alice's table own"),
        ("out", "earlier.csv", "which is alice's table earlier"),
        ("out", "later.csv", "which is alice's table later"),
        ("out", "loose.csv", "hanse did not put it there"),
    ],
)
def test_an_output_overwrites_nothing_but_its_own_earlier_result(site, name, uri, cause):
    site.publish("in", ONE)
    site.add("own", ONE)
    site.publish("earlier", ONE)
    site.catalogue.put(Table("alice", "later", "later.csv"))
    (site.data / "loose.csv").write_text(ONE)
    (site.data / "alias.csv").symlink_to("in.csv")
    with pytest.raises(HanseError, match=cause):
        site.review(["in"], [Output("alice", name, uri)])


def test_two_sources_over_one_folder_do_not_hide_an_input(site):
    site.publish("in", ONE, uri="sub/in.csv")
    site.catalogue.sources.add(Source("sub", "folder", str(site.data / "sub")), Credentials(), replace=False)
    with pytest.raises(HanseError, match="overwrite the input in"):
        site.review(["in"], [Output("alice", "out", "in.csv", "sub")])


def test_a_file_that_appears_while_the_job_runs_is_kept_and_nothing_is_published(site):
    outputs = [Output("alice", "a", "a.csv"), Output("alice", "b", "b.csv")]
    site.review([], outputs)
    (site.data / "b.csv").write_text("mine")
    with pytest.raises(HanseError, match="hanse did not put it there"):
        asyncio.run(site.catalogue.publish("j", [(output, site.file(ONE)) for output in outputs]))
    assert (site.files(), (site.data / "b.csv").read_text(), site.catalogue.all()) == (["b.csv"], "mine", [])


@pytest.mark.parametrize("links", [True, False])
def test_a_rerun_replaces_an_output_without_disturbing_its_reader(site, monkeypatch, links):
    if not links:
        monkeypatch.setattr(os, "link", failing(errno.EXDEV))
    site.publish("out", "id,x\n1,a\n,\n")
    staged = site.stage("out")
    site.publish("out", TWO, job="job-2")
    assert read(*staged) == [["id", "x"], ["1", "a"], [None, None]]
    assert site.rows("out") == [["id"], ["2"]]
    table = site.catalogue.get("out")
    assert (table.columns, table.written_by, site.files()) == ((Column("id"),), "job-2", ["out.csv"])


def test_readers_see_one_whole_version_while_it_is_replaced(site):
    versions = ["id,x\n1,a\n", "id;y\n2;b\n"]
    site.add("t", versions[0])
    with ThreadPoolExecutor(3) as pool:
        adds = [pool.submit(site.add, "t", versions[i % 2], replace=True) for i in range(8)]
        reads = [site.rows("t") for _ in range(20)]
    assert all(add.result() for add in adds)
    assert all(rows in ([["id", "x"], ["1", "a"]], [["id", "y"], ["2", "b"]]) for rows in reads)
    assert site.files() == [site.catalogue.get("t").uri]


class Crash(BaseException):
    pass


def crash(*_, **__):
    raise Crash


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("rerun", [False, True])
@pytest.mark.parametrize("step", ["before the file", "inside the file", "before the record", "never"])
def test_publishing_can_be_repeated_after_a_crash(site, step, rerun):
    if rerun:
        site.publish("out", ONE)
    work = [(Output("alice", "out", "out.csv"), site.file(TWO))]
    update = Shelf.update
    with pytest.MonkeyPatch.context() as patch:
        if step == "before the file":
            patch.setattr(Folder, "store", crash)
        elif step == "inside the file":
            patch.setattr(os, "fsync", crash)
            patch.setattr("pathlib.Path.unlink", lambda *_, **__: None)
        elif step == "before the record":
            patch.setattr(
                Shelf, "update", lambda shelf, changes: (crash if "out" in changes else update)(shelf, changes)
            )
        try:
            asyncio.run(site.catalogue.publish("j", work))
        except Crash:
            assert step != "never"
        else:
            assert step == "never"
    site.restart()
    asyncio.run(site.catalogue.publish("j", work))
    assert (site.rows("out"), site.files()) == ([["id"], ["2"]], ["out.csv"])


def test_a_full_disk_leaves_the_earlier_output_and_nothing_else(site, monkeypatch):
    site.publish("out", ONE)
    monkeypatch.setattr(os, "link", failing(errno.EXDEV))
    monkeypatch.setattr(shutil, "copyfile", lambda _, to: (to.write_text("id"), failing(errno.ENOSPC)()))
    with pytest.raises(HanseError) as refused:
        site.publish("out", TWO)
    assert refused.value.problem is Problem.DISK_FULL
    assert (site.files(), (site.data / "out.csv").read_text()) == (["out.csv"], ONE)


def test_outputs_in_other_forms_are_described(site):
    orc = io.BytesIO()
    pyarrow.orc.write_table(pa.table({"id": [7]}), orc)
    site.publish("orc", orc.getvalue())
    site.publish("tabs", "id\tx\n1\ta\n")
    site.publish("model", bytes(range(256)))
    assert site.rows("orc") == [["id"], ["7"]]
    assert site.rows("tabs") == [["id", "x"], ["1", "a"]]
    assert site.catalogue.get("model").kind == "file"


def test_an_upload_keeps_its_overrides_and_leaves_a_file_of_its_name_alone(site):
    (site.data / "t.csv").write_text("mine")
    table, found = site.add("t", "1001\n1002\n", header_line=0)
    assert (table.uri, found.rows, (site.data / "t.csv").read_text()) == ("t-2.csv", 2, "mine")
    assert site.rows("t") == [["column1"], ["1001"], ["1002"]]


def test_a_broken_replacement_keeps_the_table(site):
    site.add("t", ONE)
    with pytest.raises(HanseError, match="already has a table t; pass --replace"):
        site.add("t", TWO)
    with pytest.raises(HanseError, match="table t has a quote in line 3"):
        site.add("t", 'id\n2\n"3\n', replace=True)
    assert (site.rows("t"), site.files()) == ([["id"], ["1"]], ["t.csv"])


def test_deleting_removes_only_what_hanse_wrote_and_nobody_else_uses(site):
    (site.data / "mine.csv").write_text(ONE)
    site.add("mine", uri="mine.csv")
    site.add("uploaded", ONE)
    site.publish("out", ONE)
    site.publish("shared", ONE)
    site.catalogue.put(Table("alice", "alias", "shared.csv"))
    assert [site.delete(name) for name in ("mine", "uploaded", "out", "shared")] == [False, True, True, False]
    assert site.files() == ["mine.csv", "shared.csv"]
    (site.data / "out.csv").write_text("mine now")
    with pytest.raises(HanseError, match="hanse did not put it there"):
        site.publish("out", TWO)


def test_registering_cannot_pass_a_users_file_off_as_an_output(site):
    assert site.catalogue.put(Table("alice", "t", "t.csv", written_by="job")).written_by == ""


def test_describing_an_output_again_keeps_it_replaceable(site):
    site.publish("out", ONE)
    site.catalogue.put(Table("alice", "out", "out.csv", title="Result"))
    site.publish("out", TWO)
    assert site.rows("out") == [["id"], ["2"]]


def test_an_output_is_still_replaced_after_the_site_has_moved(site, tmp_path_factory):
    site.publish("out", ONE)
    moved = Shelves(shutil.copytree(site.folder, tmp_path_factory.mktemp("moved"), dirs_exist_ok=True))
    moved.publish("out", TWO)
    assert (moved.rows("out"), site.rows("out")) == ([["id"], ["2"]], [["id"], ["1"]])


def test_a_crashed_job_does_not_hold_a_path_for_ever(site):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Folder, "store", crash)
        with pytest.raises(Crash):
            site.publish("first", ONE, uri="out.csv")
    site.restart()
    site.publish("second", TWO, uri="out.csv")
    assert site.rows("second") == [["id"], ["2"]]


def test_a_restart_clears_an_upload_that_was_cut_off(site):
    scratch = site.catalogue.scratch()
    (scratch.__enter__() / "upload").write_text("id")
    site.restart()
    assert site.files() == []


def test_a_new_output_is_reviewed_and_published_without_reading_every_table(site, monkeypatch):
    site.add("first", ONE)
    site.catalogue.put(Table("alice", "awaited", "later.csv"))
    monkeypatch.setattr(Shelf, "items", lambda shelf: pytest.fail("every table was read"))
    site.review(["first"], [Output("alice", "o", "o.csv")])
    site.publish("o", TWO)
    with pytest.raises(HanseError, match="alice's table awaited"):
        site.review([], [Output("alice", "p", "later.csv")])
    site.catalogue.put(Table("alice", "awaited", "elsewhere.csv"))
    site.review([], [Output("alice", "p", "later.csv")])


def test_an_input_that_has_become_a_link_to_an_earlier_output_is_not_overwritten(site):
    site.catalogue.put(Table("alice", "latest", "latest.csv"))
    site.publish("o", ONE)
    (site.data / "latest.csv").symlink_to("o.csv")
    with pytest.raises(HanseError, match="would overwrite the input latest"):
        site.review(["latest"], [Output("alice", "o", "o.csv")])
