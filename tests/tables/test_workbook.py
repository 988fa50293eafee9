import io
import zipfile
from datetime import date, datetime, time, timedelta

from hanse.model.tables import Layout
from hanse.tables.survey import survey
from tests.tables.files import read, refusal, saved, workbook


def edited(content: bytes, old: bytes, new: bytes) -> bytes:
    """With the first sheet's XML as another program would have written it."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(result, "w") as after:
        for name in before.namelist():
            part = before.read(name)
            if name.endswith("sheet1.xml"):
                assert old in part
                part = part.replace(old, new)
            after.writestr(name, part)
    return result.getvalue()


def test_cells_become_faithful_text(tmp_path):
    cells = [
        (7, "007"),
        ("007", "007"),
        ("110101199003074514", "110101199003074514"),
        (1.0, "1"),
        (13800138000, "13800138000"),
        (0.1, "0.1"),
        (True, "true"),
        (date(2024, 1, 31), "2024-01-31"),
        (datetime(2024, 1, 31), "2024-01-31 00:00:00"),
        (datetime(2024, 1, 31, 8, 30), "2024-01-31 08:30:00"),
        (time(8, 30), "08:30:00"),
        (timedelta(hours=26), "26:00:00"),
        ("a_x000D_\nb", "a\r\nb"),
        (None, None),
    ]
    content = workbook({"B2": "000"}, one=[["n", "x"], *([i, cell] for i, (cell, _) in enumerate(cells))])
    assert [x for _, x in read(saved(tmp_path, content))[1:]] == [text for _, text in cells]


def test_an_id_is_read_as_its_mask_shows_it(tmp_path):
    masks = {"A2": "000\\-00\\-0000", "A3": "00000;@", "A4": "00-00", "A5": "#,##0", "A6": "0.00"}
    content = workbook(masks, one=[["id"], [12345678], [1234], [123456], [1234], [5]])
    assert read(saved(tmp_path, content))[1:] == [["012-34-5678"], ["01234"], ["1234-56"], ["1234"], ["5"]]


def test_a_table_under_a_title_and_away_from_the_corner_is_found(tmp_path):
    rows = [["Customers"], [], [None, " ID ", "name"], [None, 1, "Ann"], [], [None, "ID", "name"], [None, 2, "Bo"]]
    assert read(saved(tmp_path, workbook(one=rows))) == [["ID", "name"], ["1", "Ann"], ["2", "Bo"]]


def test_several_sheets_need_a_choice(tmp_path):
    path = saved(tmp_path, workbook(March=[["id"], [1]], April=[["id"], [2]]))
    assert refusal(path) == "has 2 sheets (March, April); choose one with --sheet"
    assert read(path, sheet="april") == [["id"], ["2"]]
    assert refusal(path, sheet="May") == 'has no sheet "May" (it has: March, April)'


def test_empty_and_hidden_sheets_need_none(tmp_path):
    content = workbook(hidden="lists", Sheet1=[], data=[["id"], [2]], lists=[["x"], ["y"]])
    assert read(saved(tmp_path, content)) == [["id"], ["2"]]


def test_a_sheet_of_notes_is_passed_over_with_a_warning(tmp_path):
    found = survey(saved(tmp_path, workbook(README=[["Made in May"]], data=[["id"], [2]])), Layout())
    assert (found.layout.sheet, found.rows, len(found.warnings)) == ("data", 1, 1)


def test_a_range_that_is_stated_too_small_loses_no_row(tmp_path):
    content = edited(workbook(one=[["id", "x"], [1, "a"], [2, "b"]]), b'ref="A1:B3"', b'ref="A1"')
    assert read(saved(tmp_path, content)) == [["id", "x"], ["1", "a"], ["2", "b"]]


def test_a_formula_gives_its_saved_result_or_a_refusal(tmp_path):
    content = workbook(one=[["id", "x"], ["=1+1", "a"]])
    assert "formula in cell A2 whose result was never saved" in refusal(saved(tmp_path, content))
    assert read(saved(tmp_path, edited(content, b"</f><v />", b"</f><v>2</v>"))) == [["id", "x"], ["2", "a"]]


def test_an_id_formatted_as_a_date_gets_a_warning_that_does_not_repeat_it(tmp_path, recwarn):
    path = saved(tmp_path, workbook({"A2": "yyyy-mm-dd"}, one=[["id"], [13800138000]]))
    assert "column A has errors" in survey(path, Layout()).warnings[0]
    assert not recwarn.list


def test_a_long_id_kept_as_a_number_gets_a_warning(tmp_path):
    path = saved(tmp_path, workbook(one=[["id"], [1.10101199003074e17]]))
    assert read(path)[1] == ["110101199003074000"]
    assert "column A holds numbers of over 15 digits" in survey(path, Layout()).warnings[0]
