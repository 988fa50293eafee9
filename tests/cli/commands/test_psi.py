from pathlib import Path

import click
import pytest

from hanse.cli.commands.demo import check
from hanse.cli.commands.file_psi import about, domains_for, layouts_for, result_paths
from hanse.cli.commands.psi import split_input
from hanse.model.errors import HanseError
from hanse.model.names import check_name


@pytest.mark.parametrize(
    ("text", "place", "keys"),
    [
        ("alice/users:id", "alice/users", ("id",)),
        ("alice/users:name,born", "alice/users", ("name", "born")),
        ('alice/users:"name, given",a:b', "alice/users", ("name, given", "a:b")),
        ("at 12:30.csv:x:id", "at 12:30.csv", ("x:id",)),
    ],
)
def test_an_input_splits_into_its_place_and_keys(tmp_path, monkeypatch, text, place, keys):
    monkeypatch.chdir(tmp_path)
    Path("at 12:30.csv").touch()
    assert split_input(text) == (place, keys)


@pytest.mark.parametrize(
    "names", [("a/x.csv", "b/x.csv", "x-1.csv"), ("客户.csv", "用户.xlsx"), ("hub.csv", "-.csv"), ("X.csv", "x.csv.gz")]
)
def test_any_file_names_give_distinct_domains_and_results(tmp_path, names):
    paths = [tmp_path / name for name in names]
    assert len({check_name("domain", domain) for domain in domains_for(paths)} - {"hub"}) == len(names)
    assert len({path.name.lower() for path in result_paths(paths, tmp_path)}) == len(names)


def test_a_layout_is_for_one_file_and_advice_says_how_to_give_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [Path("a b.csv"), Path("c.csv")]
    for path in paths:
        path.touch()
    given = ["./a b.csv:separator=:", "a b.csv:header-line=0", "c.csv:short-rows"]
    assert layouts_for(paths, given) == [{"separator": ":", "header_line": 0}, {"short_rows": True}]
    assert about(paths[0], "choose with --sheet").endswith("--sheet is --layout 'a b.csv:sheet=VALUE'")
    for wrong in ("c.csv:source=x", "c.csv:encoding", "c.csv:short-rows=no", "c.csv:quoting=odd", "d.csv:sheet=1"):
        with pytest.raises(click.UsageError):
            layouts_for(paths, [wrong])


def test_a_result_never_takes_the_place_of_an_input(tmp_path):
    inputs = [tmp_path / "a.csv", tmp_path / "a-psi.csv"]
    for path in inputs:
        path.touch()
    (tmp_path / "same").symlink_to(tmp_path)
    results = {path.resolve() for path in result_paths(inputs, tmp_path / "same")}
    assert len(results - {path.resolve() for path in inputs}) == 2


@pytest.mark.parametrize(
    "second",
    [[["1", "x"]], [["1", "x"], ["2", "y"], ["4", "z"]], [["1", "x"], ["2", "x"]], [["2", "y"], ["1", "x"]]],
    ids=["a row lost", "a row too many", "a value changed", "another order"],
)
def test_the_demo_notices_a_wrong_result(second):
    tables = [[["id"], ["1"], ["2"], ["3"]], [["id", "v"], ["1", "x"], ["2", "y"], ["4", "z"]]]
    first = [["id"], ["1"], ["2"]]
    check(tables, [first, [["id", "v"], ["1", "x"], ["2", "y"]]])
    with pytest.raises(HanseError, match="the result is wrong"):
        check(tables, [first, [["id", "v"], *second]])
