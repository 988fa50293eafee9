import os

import pytest

from hanse.model.errors import HanseError
from hanse.tables.reader import open_table
from tests.tables.files import refusal, saved


@pytest.mark.parametrize("wanted", ["ID", "id", " Id ", "ｉｄ"])
def test_a_padded_or_differently_cased_header_is_found(tmp_path, wanted):
    assert open_table(saved(tmp_path, " ID ,age\n1,2\n")).column(wanted) == "ID"


def test_a_missing_column_is_refused_with_those_that_there_are(tmp_path):
    with pytest.raises(HanseError, match=r'^has no column "id1" \(it has: id, age\)$'):
        open_table(saved(tmp_path, "id,age\n1,2\n")).column("id1")


def test_a_first_row_that_may_be_data_is_not_quoted_as_the_columns(tmp_path):
    with pytest.raises(HanseError, match=r'has no column "name" .* line 1 may be data') as refused:
        open_table(saved(tmp_path, "Ann Lee,diabetes\nBo Ek,asthma\n")).column("name")
    assert "Ann" not in str(refused.value)


@pytest.mark.parametrize(("header", "choices"), [("id,id", "id_1, id_2"), ("ID,Id", "ID, Id")])
def test_a_name_that_fits_two_columns_is_refused(tmp_path, header, choices):
    with pytest.raises(HanseError, match=f"several columns .* choose one of: {choices}"):
        open_table(saved(tmp_path, f"{header}\n1,2\n")).column("id")


def test_rows_are_the_same_whichever_columns_are_asked_for(tmp_path):
    table = open_table(saved(tmp_path, "id,x\n,a\n,\nid,b\nid,x\n1,\n"))
    assert [key for batch in table.batches(["id"]) for key in batch["id"].to_pylist()] == [None, "id", "1"]
    assert sum(batch.num_rows for batch in table.batches([])) == 3


def test_a_file_that_changes_between_two_passes_is_refused(tmp_path):
    table = open_table(saved(tmp_path, "id\n1\n"))
    saved(tmp_path, "id\n2\n1\n")
    with pytest.raises(HanseError, match="changed while it was being read"):
        list(table.batches())


def test_no_batch_comes_from_a_file_that_changed_during_the_pass(tmp_path, monkeypatch):
    monkeypatch.setattr("hanse.tables.packing.BLOCK_BYTES", 100)
    batches = open_table(saved(tmp_path, "id\n" + "1\n" * 200)).batches()
    next(batches)
    saved(tmp_path, "id\n" + "22\n" * 200)
    with pytest.raises(HanseError, match="changed while it was being read"):
        next(batches)


def test_what_is_not_a_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert refusal(tmp_path / "pipe") == "is not a regular file"
    assert refusal(tmp_path) == "is a folder, not a file"
    assert refusal(tmp_path / "gone") == "has no file"
