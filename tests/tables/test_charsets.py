import pytest

from hanse.model.tables import Layout
from hanse.tables import packing
from hanse.tables.reader import open_table
from hanse.tables.survey import survey
from tests.tables.files import read, refusal, saved

CHINESE = ["张伟", "王芳", "李娜", "刘洋", "陈静", "杨秀英", "黄磊", "朱镕基", "赵敏", "周杰"]


def table_of(names):
    return "id;name\n" + "".join(f"{i};{name}\n" for i, name in enumerate(names))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        *((encoding, CHINESE) for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
        ("gb18030", CHINESE),
        ("gb18030", ["张三"]),
        ("gb18030", ["郑伟"]),  # its bytes are valid UTF-8 too
        ("gb18030", [*CHINESE, "刘䶮", "𠮷田"]),
        ("gb18030", ["张三", "王𠀀", "刘䶮", "陶喆", "李堃"]),
        ("gb18030", ["陳大文", "張學友", "劉德華"]),
        ("gb18030", ["A型", "B型", "AB型"]),
        ("gb18030", ["范秀桂", "魏霞", "毛艳娜"]),  # one line is
        ("cp1252", ["Conceição", "Lüß"]),
        ("cp1252", ["Müller"]),  # its bytes are valid GB18030 too
        ("cp1252", ["José", "Größe", "Conceição", "O’Neil", "MÜLLER", "5 €", "Åsa", "Émile"]),
        ("utf-8", ["Müller", "Иван", "Ζωή", "محمد"]),
        ("utf-8", ["é"]),
    ],
)
def test_the_encoding_is_found(tmp_path, encoding, names):
    path = saved(tmp_path, table_of(names).encode(encoding))
    assert [name for _, name in read(path)[1:]] == names
    assert read(path, open_table(path).layout) == read(path)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Иван", "Мария", "Сергей", "Ольга"]),
        ("cp1250", ["Michał", "Paweł", "Wałęsa", "Bożena"]),
        ("cp932", ["田中", "さくら", "スズキ"]),
        ("euc_jp", ["田中", "さくら", "スズキ"]),
        ("big5", ["陳大文", "林志玲", "張學友", "王小明"]),
        ("euc_kr", ["김민준", "이서연", "박지훈", "최수아", "정하윤"]),
        ("mac_roman", ["José", "Müller", "François"]),
        ("cp850", ["José", "Müller", "François"]),
    ],
)
def test_another_encoding_is_asked_for_and_not_guessed(tmp_path, encoding, names):
    path = saved(tmp_path, table_of(names).encode(encoding))
    assert "(see line 2), and its encoding cannot be told for sure; name it with --encoding" in refusal(path)
    assert [name for _, name in read(path, encoding=encoding)[1:]] == names


def test_a_name_that_reads_well_as_utf8_and_as_gb18030_gets_a_warning(tmp_path):
    (warning,) = open_table(saved(tmp_path, table_of(["谢小"]).encode("gb18030"))).warnings
    assert "could be gb18030" in warning
    assert open_table(saved(tmp_path, table_of(["Иван", "£5"]))).warnings == []


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(packing, "BLOCK_BYTES", 1001)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("encoding", "name"), [("gb18030", "张三"), ("cp1252", "José")])
def test_the_first_foreign_letter_may_come_late(tmp_path, encoding, name):
    assert read(saved(tmp_path, table_of(["x"] * 3000 + [name]).encode(encoding)))[-1] == ["3000", name]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_bad_byte_far_into_the_file_is_named_by_its_line(tmp_path, encoding, ending):
    content = table_of(CHINESE * 200).replace("\n", ending).encode(encoding) + b"1;\xff\n2;x\n"
    assert f"byte in line 2002 that is not {encoding}" in refusal(saved(tmp_path, content))


def test_a_stray_byte_in_plain_ascii_is_not_taken_for_a_letter(tmp_path):
    assert "is not UTF-8 (see line 3)" in refusal(saved(tmp_path, b"id\na\nb\xffc\n"))


def test_a_file_cut_inside_a_character_is_refused(tmp_path):
    assert "byte in line 11 that is not utf-8" in refusal(saved(tmp_path, table_of(CHINESE).encode()[:-2]))


def test_utf8_joined_to_gb18030_is_not_read_as_either(tmp_path):
    text = table_of(CHINESE)
    assert "byte in line 2 that is not utf-8" in refusal(saved(tmp_path, text.encode("gb18030") + text.encode()))


def test_utf8_at_the_end_of_a_long_gb18030_file_gets_a_warning(tmp_path):
    content = table_of(CHINESE * 900).encode("gb18030") + "1;张伟\n".encode() * 600
    assert any("looks like UTF-8" in warning for warning in survey(saved(tmp_path, content), Layout()).warnings)


def test_an_override_against_the_byte_order_mark_is_refused(tmp_path):
    path = saved(tmp_path, table_of(CHINESE).encode("utf-8-sig"))
    assert "is marked as utf-8, not gb18030" in refusal(path, encoding="GBK")
