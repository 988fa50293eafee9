"""`hanse data` and `hanse source`, as a user runs them."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from hanse.cli.client.http import Endpoints
from hanse.cli.client.tables import add_table
from hanse.model.errors import HanseError
from tests.cluster import unique
from tests.tables.files import saved


def test_a_gb18030_file_with_semicolons_matches_a_parquet_file_on_chinese_names(cluster, tmp_path):
    text = "客户名单\r\n\r\n 姓名 ;余额\r\n张伟;1,5\r\n王芳;2\r\n朱镕基;3\r\n刘䶮;4\r\n"
    pyarrow.parquet.write_table(pa.table({"Name": ["刘䶮", "李娜", "张伟"], "n": [1.0, 2.0, 3.0]}), tmp_path / "b")
    left, right, result = unique("names"), unique("names"), unique("matched")
    added = cluster.hanse("data", "add", left, saved(tmp_path, text.encode("gb18030")))
    cluster.hanse("data", "add", right, tmp_path / "b", "--domain", "bob")
    assert added.stdout.splitlines() == [
        f"added table {left} at alice",
        f"  kept at    default-data-source: {left}.csv",
        "  format     csv",
        "  encoding   gb18030",
        "  separator  semicolon",
        "  header     line 3",
        "  rows       4",
        "  columns    姓名, 余额",
    ]
    assert "warning: line 1 is skipped as a title" in added.stderr

    cluster.hanse("psi", f"alice/{left}:姓名", f"bob/{right}:name", "--output", result)
    alice = cluster.hanse("data", "show", result).stdout.splitlines()
    bob = cluster.hanse("data", "show", result, "--domain", "bob").stdout.splitlines()
    assert (alice[0], bob[0]) == ("姓名,余额", "Name,n")
    assert sorted(zip(alice[1:], bob[1:], strict=True)) == [("刘䶮,4", "刘䶮,1"), ('张伟,"1,5"', "张伟,3")]


def test_a_broken_file_is_refused_and_the_override_that_is_named_reads_it(cluster):
    name, text = unique("ragged"), "id,note\n4.40101E+17,a\n007\n"
    refused = cluster.hanse("data", "add", name, "-", input=text, check=False)
    assert refused.returncode == 1
    assert f"table {name} has 1 field in line 3, but 2 in its header" in refused.stderr
    assert not list(cluster.data("alice").glob(f"{name}*"))

    added = json.loads(cluster.hanse("data", "add", name, "-", "--short-rows", "-o", "json", input=text).stdout)
    assert "like 1.23457E+17" in added["found"]["warnings"][0]
    assert cluster.hanse("data", "show", name).stdout == "id,note\n4.40101E+17,a\n007,\n"
    assert cluster.http("GET", f"/hanse/v1/tables/{name}/content", "bob").status_code == 404
    cluster.hanse("data", "delete", name)
    assert not list(cluster.data("alice").glob(f"{name}*"))


def test_a_file_that_is_still_being_written_is_not_added_in_part(cluster, tmp_path, monkeypatch):
    name, path, client = unique("growing"), saved(tmp_path, "id\n1\n"), Endpoints.read(cluster.home).site()
    call = client.call
    monkeypatch.setattr(client, "call", lambda *args, **how: (path.write_text("id\n1\n2\n"), call(*args, **how)))
    with pytest.raises(HanseError, match="changed while it was being sent"):
        add_table(client, name, path)
    assert cluster.http("GET", f"/hanse/v1/tables/{name}", "alice").status_code == 404


def test_a_file_in_a_folder_source_is_registered_where_it_is(cluster, tmp_path):
    source, name = unique("share"), unique("shared")
    saved(tmp_path, "id\n1\n", "ids.csv")
    cluster.hanse("source", "add", source, ".", cwd=tmp_path)
    cluster.hanse("data", "add", name, "--source", source, "--uri", "ids.csv")
    assert [name, source, "ids.csv", "1", "-"] in map(str.split, cluster.hanse("data", "list").stdout.splitlines())
    assert "its content stays" in cluster.hanse("data", "delete", name).stdout
    cluster.hanse("source", "delete", source)
    assert source not in [entry["name"] for entry in cluster.json("source", "list")]
    assert (tmp_path / "ids.csv").read_text() == "id\n1\n"


def test_one_domain_cannot_make_anothers_folder_its_source(cluster):
    body = {"kind": "folder", "url": str(cluster.data("bob"))}
    assert cluster.http("PUT", "/hanse/v1/sources/bobs", "alice", json=body).status_code == 403
