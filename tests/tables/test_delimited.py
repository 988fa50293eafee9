import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hanse.model.errors import HanseError
from hanse.model.tables import Layout
from hanse.tables import delimited, packing
from hanse.tables.reader import open_table
from hanse.tables.survey import survey
from hanse.tables.writer import WRITTEN
from tests.tables.files import read, refusal, saved

CLEAN = [["id", "name"], ["007", "Ann"], ["NA", "Bo"], ["110101199003074514", "Cy"]]
BODY = "007,Ann\nNA,Bo\n110101199003074514,Cy\n"
TEXT = "id,name\n" + BODY

SAME_AS_CLEAN = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "cr cr lf": TEXT.replace("\n", "\r\r\n"),
    "no final line end": TEXT.rstrip(),
    "dos end mark": TEXT + "\x1a",
    "byte order mark": "\ufeff" + TEXT,
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "pipes": TEXT.replace(",", "|"),
    "two pipes": TEXT.replace(",", "||"),
    "pipe at pipe": TEXT.replace(",", "|@|"),
    "hive": TEXT.replace(",", "\x01"),
    "comma and space": TEXT.replace(",", ", "),
    "comma, space and quotes": 'id, name\n007, "Ann"\nNA, Bo\n110101199003074514, "Cy"\n',
    "excel's separator line": "sep=;\n" + TEXT.replace(",", ";"),
    "an odd separator in excel's line": "sep=~\r\n" + TEXT.replace(",", "~"),
    "all quoted": "".join(f'"{a}","{b}"\n' for a, b in CLEAN),
    "single quotes": "".join(f"'{a}','{b}'\n" for a, b in CLEAN),
    "empty lines": "\n\n" + TEXT.replace("\n", "\n\n"),
    "lines of spaces": TEXT.replace("Bo\n", "Bo\n  \t\n"),
    "rows of separators": ",\n" + TEXT + ',\n"",""\n',
    "title": "Customers of March 2024\n" + TEXT,
    "title and blank line": "Customers\n\n" + TEXT,
    "title padded by a spreadsheet": "Customers,\n,\n" + TEXT,
    "title as wide as the table": "Exported,2024-03-01\n\n" + TEXT,
    "title with a comma": "Made on March 1, 2024\n" + TEXT,
    "a bank's preamble": "Konto:,DE123\nZeitraum:,March\n\n" + TEXT,
    "title with another separator": "Customers, March\n\n" + TEXT.replace(",", ";"),
    "title with an open quote": '"Customers of March\n\n' + TEXT,
    "comments": "# made by x, version 2\n# do not edit\n" + TEXT,
    "padded header": " id\xa0, name \n" + BODY,
    "trailing separators": TEXT.replace("\n", ",\n"),
    "trailing separator in the header only": "id,name,,\n" + BODY,
    "trailing separators in the rows only": "id,name\n" + BODY.replace("\n", ",\n"),
    "trailing separator in one row": TEXT.replace("Bo\n", "Bo,,\n"),
    "an empty first column": "".join(f",{a},{b}\n" for a, b in CLEAN),
    "the header again": TEXT.replace("NA,", "id,name\nNA,"),
    "the header again after a byte order mark": TEXT.replace("NA,", "\ufeffid,name\nNA,"),
    "a quoted header again after a byte order mark": TEXT.replace("NA,", '\ufeff"id","name"\nNA,'),
}


@pytest.mark.parametrize("case", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, case):
    path = saved(tmp_path, SAME_AS_CLEAN[case])
    assert read(path) == CLEAN
    assert read(path, open_table(path).layout) == CLEAN


READINGS = {
    "quoted commas, doubled quotes and quoted names": (
        '"id","a, b"\n1,"x, ""y"""\n2,"one\r\ntwo"\n',
        [["id", "a, b"], ["1", 'x, "y"'], ["2", "one\r\ntwo"]],
    ),
    "null and empty stay apart": ('id,x\n1,\n2,""\n3,null\n', [["id", "x"], ["1", None], ["2", ""], ["3", "null"]]),
    "a space after each comma, and a comma in quotes": (
        'id, x, y\n1,"a,b", c\n2, " d", e\n',
        [["id", "x", "y"], ["1", "a,b", "c"], ["2", " d", "e"]],
    ),
    "padded values stay": ("id,x\n 1 ,a \n2, b\n", [["id", "x"], [" 1 ", "a "], ["2", " b"]]),
    "a quote inside a bare field": ('id,x\n1,5" disk\n2,b\n', [["id", "x"], ["1", '5" disk'], ["2", "b"]]),
    "spark's escapes": ('id,x\n1,"a \\"b\\" c"\n2,C:\\d\n', [["id", "x"], ["1", 'a "b" c'], ["2", "C:\\d"]]),
    "a path that ends in a backslash": ('id,x\n1,"C:\\"\n', [["id", "x"], ["1", "C:\\"]]),
    "decimal commas": ("id;sum, EUR\n1;2,5\n2;3,5\n", [["id", "sum, EUR"], ["1", "2,5"], ["2", "3,5"]]),
    "semicolons inside a column": ("id,tags\n1,a;b;c\n2,d;e;f\n", [["id", "tags"], ["1", "a;b;c"], ["2", "d;e;f"]]),
    "only a header": ("id,name\n", [["id", "name"]]),
    "one column": ("id\n007\n\n8\n", [["id"], ["007"], ["8"]]),
    "one column with an empty value": ('id\n""\n8\n', [["id"], [""], ["8"]]),
    "one column of names": ("full name\nAnn Lee\n\nBo Chen\n", [["full name"], ["Ann Lee"], ["Bo Chen"]]),
    "one column with a few semicolons": ("id\na\nb;c\nd\n", [["id"], ["a"], ["b;c"], ["d"]]),
    "one column with quoted commas": ('id\n"a,b"\n"c,d"\n', [["id"], ["a,b"], ["c,d"]]),
    "one column and trailing separators": ("id;\n1;\n2;\n", [["id"], ["1"], ["2"]]),
    "one column whose name is also a value": ("name\nAnn\nname\n", [["name"], ["Ann"], ["name"]]),
    "one column right under a title": ("客户名单\nid\n1\n2\n", [["id"], ["1"], ["2"]]),
    "only words under a title": ("客户名单\n姓名;城市\n张三;北京\n", [["姓名", "城市"], ["张三", "北京"]]),
    "values that could be a header": (
        "field,type\nid,int\nname,text\n",
        [["field", "type"], ["id", "int"], ["name", "text"]],
    ),
    "such values after a blank line": (
        "who,by\n\nAnn,email\nBo,post\n",
        [["who", "by"], ["Ann", "email"], ["Bo", "post"]],
    ),
    "captions of groups of columns": (
        "Who,,Visit,\nid,x,y,z\n1,a,b,c\n",
        [["id", "x", "y", "z"], ["1", "a", "b", "c"]],
    ),
    "one column under a title": ("List of customers\n\nid\n1\n2\n", [["id"], ["1"], ["2"]]),
    "a column that is always empty": ("id,note\n1,\n2,\n", [["id", "note"], ["1", None], ["2", None]]),
    "pandas' index": (",id\n0,a\n1,b\n", [["column1", "id"], ["0", "a"], ["1", "b"]]),
    "an unnamed last column": ("id,x,\n1,a,b\n2,c,d\n", [["id", "x", "column3"], ["1", "a", "b"], ["2", "c", "d"]]),
    "a header that starts like a comment": ("# of items,x\n1,a\n2,b\n", [["# of items", "x"], ["1", "a"], ["2", "b"]]),
    "years as names": ("land,2019,2020\nFR,1,2\n", [["land", "2019", "2020"], ["FR", "1", "2"]]),
    "a repeated name": ("id,x,x\n1,a,b\n", [["id", "x_2", "x_3"], ["1", "a", "b"]]),
    "a header that starts like ORC": ("ORCID,x\n1,a\n", [["ORCID", "x"], ["1", "a"]]),
    "a word in a column of numbers after a blank line": (
        "id,age\na,1\n\nb,NA\nc,3\n",
        [["id", "age"], ["a", "1"], ["b", "NA"], ["c", "3"]],
    ),
}


@pytest.mark.parametrize("case", READINGS)
def test_values_arrive_unchanged(tmp_path, case):
    text, expected = READINGS[case]
    assert read(saved(tmp_path, text)) == expected


# The file, what the refusal says, an override that it names, and the number of rows then.
REFUSALS = {
    "a short row": ("id,x\n1,a\nsecret\n", "1 field in line 3, but 2", {"short_rows": True}, 2),
    "a long row": ("id,x\n1,a\n2,secret,c\n3,d\n", "3 fields in line 3, but 2", {"separator": "none"}, 3),
    "a comma in a lone column": ("x\na\nsecret, b\nc\n", "2 fields in line 3", {"separator": "none"}, 3),
    "commas throughout a lone column": ("x\nsecret, a\nb, c\n", "header is unclear", {"separator": "none"}, 2),
    "rows longer than the header": ("x,y\n1,secret,2\n2,b,3\n", "header is unclear", {"header_line": 2}, 1),
    "an unclosed quote": ('id,x\n1,a\n2,"secret\n3,c\n', "quote in line 3", {"quoting": "none"}, 3),
    "a quote closed by a later row": ('id,x\n1,"secret\n2,"b"\n', "quote in line 2", {"quoting": "none"}, 2),
    "text after a quote": ('id\tx\n1\t"secret" Al\n', "quote in line 2", {"quoting": "none"}, 1),
    "a broken quote in the header": ('id,"x\n1,secret\n2,b\n', "quote in line 1", {"quoting": "none"}, 2),
    "a line number after a value of two lines": ('id,x\n1,"a\nb"\nsecret\n', "line 4", {"short_rows": True}, 2),
    "no header": ("1001,secret\n1002,b\n", "line 1 looks like data", {"header_line": 0}, 2),
    "no header over addresses": ("secret@x.org\nb@y.org\n", "line 1 looks like data", {"header_line": 0}, 2),
    "no header over ids": ("secret001\nsecret002\n", "line 1 looks like data", {"header_line": 0}, 2),
    "two separators": ("a,b;c\nsecret,d;e\n", "each comma and at each semicolon", {"separator": ";"}, 1),
    "json": ('{"id": "secret"}\n{"id": "b"}\n', "is JSON", {"format": "csv"}, 1),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_the_line_and_an_override_but_no_value(tmp_path, case):
    text, cause, override, rows = REFUSALS[case]
    path = saved(tmp_path, text)
    message = refusal(path)
    assert cause in message
    assert "secret" not in message
    assert f"--{next(iter(override)).replace('_', '-')}" in message
    assert len(read(path, **override)) == 1 + rows


@pytest.mark.parametrize(
    ("content", "overrides", "cause"),
    [
        ("", {}, "is empty"),
        ("\ufeff \r\n,,\n", {}, "is empty"),
        ("id\n1\n", {"header_line": 9}, "no header in line 9"),
        ("id\n1\n", {"header_line": 10**30}, "no header in line"),
        ("id\n1\n", {"header_line": -1}, "lines count from 1"),
        ("id\n1\n", {"separator": '"'}, "--separator takes"),
        ("id\n1\n", {"encoding": "zlib"}, "not an encoding"),
        ("id\n1\n", {"format": "parquet"}, "is text, not parquet"),
        ("id\n1\n2\0\0\0\n", {}, "zero byte in line 3"),
        ("id,,x\n" + "1,,a\n" * 300 + "2,b,c\n", {}, "line 302, field 2, where its header has no name"),
        ("a," * 30_000 + "a\n", {}, "the limit is 20,000"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_what_cannot_be_read_is_refused_by_its_cause(tmp_path, content, overrides, cause):
    assert cause in refusal(saved(tmp_path, content), **overrides)


@pytest.mark.parametrize(
    ("row", "cause"), [("x" * 9000, "the limit for a row"), ('"' + "a\n" * 9000, "quote in line 3")]
)
def test_a_row_without_end_does_not_fill_the_memory(tmp_path, monkeypatch, row, cause):
    monkeypatch.setattr(packing, "BLOCK_BYTES", 512)
    monkeypatch.setattr(delimited, "ROW_BYTES", 4096)
    assert cause in refusal(saved(tmp_path, "id\na\n" + row))


def test_a_fault_is_found_even_in_a_column_that_was_not_asked_for(tmp_path):
    table = open_table(saved(tmp_path, 'id,x\n1,a\n2,"b\n3,c\n'))
    with pytest.raises(HanseError, match="line 3"):
        list(table.batches(["id"]))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Report of May\n" + TEXT, "line 1 is skipped as a title"),
        (TEXT + TEXT, "the header comes again"),
        ('id,x\n1,"\n2,"\n3,c\n', 'column "x" has a quoted value of several lines that look like rows'),
        ("id,x\n1,5\nTotal,5\n", "the last row looks like a sum"),
        ("id,x,x\n1,2,3\n", "columns 2, 3 share names"),
    ],
)
def test_what_is_read_in_one_of_two_ways_gets_a_warning(tmp_path, text, warning):
    (found,) = survey(saved(tmp_path, text), Layout()).warnings
    assert warning in found


QUICK = settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))


@QUICK
@given(
    rows=st.lists(st.lists(st.text('a名 ,;"\r\n', max_size=4), min_size=2, max_size=2), max_size=6),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\r\n", "\n"]),
    block=st.integers(1, 40),
)
def test_it_agrees_with_the_csv_module_wherever_a_block_ends(tmp_path, monkeypatch, rows, separator, ending, block):
    monkeypatch.setattr(packing, "BLOCK_BYTES", block)
    expected = [["id", "x", "y"], *([str(i), *row] for i, row in enumerate(rows))]
    text = io.StringIO()
    quoting = csv.QUOTE_MINIMAL if ending == "\r\n" else csv.QUOTE_ALL  # else the module leaves a CR bare
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(expected)
    found = read(saved(tmp_path, text.getvalue()))
    assert [[cell or "" for cell in row] for row in found] == expected


@settings(QUICK, max_examples=400)
@given(
    body=st.lists(st.sampled_from(["a", ",", ",", '"', '""', '"b"', " ", "\n", "\r", "\\", "\ufeff"]), max_size=9),
    header=st.sampled_from(["x", "x,y"]),
    quoting=st.sampled_from(["double", "backslash", "none"]),
)
def test_pyarrow_and_the_exact_parser_never_differ(tmp_path, body, header, quoting):
    path = saved(tmp_path, f"{header}\n{''.join(body)}")
    layout = Layout("csv", "utf-8", ",", 1, quoting=quoting, verbatim=WRITTEN.verbatim)

    def outcome():
        try:
            return read(path, layout)
        except HanseError as error:
            return str(error)

    quick = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited.DelimitedFile, "_parse_quickly", lambda *_: None)
        assert outcome() == quick
