import bz2
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest

from hanse.tables import packing
from tests.tables.files import read, refusal, saved, workbook

TEXT = b"id,name\n007,Ann\n"
ROWS = [["id", "name"], ["007", "Ann"]]


def zipped(files: dict[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def parquet() -> bytes:
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"id": ["007"], "name": ["Ann"]}), content)
    return content.getvalue()


PACKED = {
    "gzip": lambda: gzip.compress(TEXT),
    "gzip in two members": lambda: gzip.compress(TEXT[:10]) + gzip.compress(TEXT[10:]),
    "gzip of utf-16": lambda: gzip.compress(TEXT.decode().encode("utf-16")),
    "gzip of parquet": lambda: gzip.compress(parquet()),
    "zip from a mac": lambda: zipped({"t.csv": TEXT, "__MACOSX/._t.csv": b"\0"}),
    "zip of a workbook": lambda: zipped({"t.xlsx": workbook(one=ROWS)}),
}


@pytest.mark.parametrize("case", PACKED)
def test_a_packed_table_is_read_whatever_it_is_called(tmp_path, case):
    assert read(saved(tmp_path, PACKED[case](), "table.txt")) == ROWS


UNREAD = {
    "damaged or cut short": lambda: gzip.compress(TEXT)[:-6],
    "is a packed file that is damaged": lambda: zipped({"t.csv": TEXT})[:-10],
    "zip archive of 2 files": lambda: zipped({"a.csv": TEXT, "b.csv": TEXT}),
    "packed twice": lambda: gzip.compress(gzip.compress(TEXT)),
    "packed with xz": lambda: lzma.compress(TEXT),
    "packed with bzip2": lambda: bz2.compress(TEXT),
    "old (.xls)": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600),
    ".ods spreadsheet": lambda: zipped({"mimetype": b"", "content.xml": b""}),
    "cannot be read as an xlsx workbook": lambda: zipped({"[Content_Types].xml": b"<", "word/document.xml": b""}),
    "cannot be read as Parquet": lambda: parquet()[:-20],
    "damaged or not text": lambda: b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
}


@pytest.mark.parametrize("cause", UNREAD)
def test_what_is_not_a_readable_table_is_named(tmp_path, cause):
    assert cause in refusal(saved(tmp_path, UNREAD[cause]()))


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        lambda data: zipped({"t.csv": data}),
        lambda data: zipped({"[Content_Types].xml": b"", "xl/sharedStrings.xml": data}),
    ],
    ids=["gzip", "zip", "xlsx"],
)
def test_a_bomb_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(packing, "UNPACKED_BYTES", 2**20)
    assert "more than 200 times its size" in refusal(saved(tmp_path, pack(b"id\n" + b"a\n" * 2**20)))
