import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hanse.dialects.documents import load
from hanse.model.errors import HanseError, Problem

TEXT = "name: Zoë\nscript: |\n  one\n  two\nlist: [1, true]\n"
VALUE = {"name": "Zoë", "script": "one\ntwo\n", "list": [1, True]}


def plain(content):
    return [document.plain() for document in load(content)]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT.encode("utf-8-sig"), id="byte order mark"),
        pytest.param(TEXT.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(TEXT.replace("\n", "\r").encode(), id="CR"),
        pytest.param(TEXT.replace("\n", "\r\n").encode("utf-16"), id="PowerShell's redirection"),
        pytest.param(TEXT.encode("utf-16-be"), id="UTF-16 without a mark"),
        pytest.param(TEXT.encode("utf-32"), id="UTF-32"),
        pytest.param(f"---\n# nothing\n---\n{TEXT}...\n---\n".encode(), id="empty documents"),
        pytest.param(b"---\n" + TEXT.encode("utf-8-sig"), id="joined files"),
        pytest.param(json.dumps(VALUE, indent="\t").encode(), id="JSON with tabs"),
        pytest.param(json.dumps(VALUE).replace("]", ",]").encode(), id="JSON with a trailing comma"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert plain(content) == [VALUE]


def test_json_values_may_follow_each_other_and_keep_their_lines():
    first, second = load(b'{"a": "\\ud83d\\ude00"}\n{\n"b":\n2}')
    assert first.plain() == {"a": "😀"}
    assert second.value["b"].line == 3


def test_anchors_and_merges_are_expanded_and_own_keys_win():
    assert plain(b"a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}\n")[0]["b"] == {"p": 1, "q": 3}


def test_dates_and_times_of_day_stay_text():
    assert plain(b"[2026-01-02, 12:30, .inf, !!str 5]") == [["2026-01-02", "12:30", ".inf", "5"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a: 1\nb: 2\na: 3\n", 'line 3: "a" is given twice; first on line 1'),
        (b'{"a": 1,\n"a": 2}', 'line 2: "a" is given twice'),
        (b"a:\n\tb: 1\n", "line 2: it is indented with a tab"),
        ("a:\n\xa0\xa0b: 1\n".encode(), "line 2: it is laid out with non-breaking"),
        (b"```yaml\na: 1\n```\n", "line 1: this is a Markdown fence"),
        ("a: 1\nb: Zoë\n".encode("cp1252"), "line 2: this is not UTF-8 text"),
        (b"a: 1\nb: \x1b[31m\n", "line 2: the control character U+001B"),
        (b'{\n  // exported\n  "a": 1\n}', "line 2: JSON has no comments"),
        (b"a: {{ value }}\n", "placeholder"),
        (b"a: *b\n", "no anchor &b"),
        (b"a: &a [*a]\n", "no anchor &a ends before it"),
        (b"a: !!python/object:os.system x\n", "the YAML tag"),
        (b'a: "open\nb: 1\n', "began on line 1"),
        (b'{"a": "\\ud83d"}', "half of a surrogate pair"),
    ],
)
def test_a_broken_file_names_the_cause(content, cause):
    with pytest.raises(HanseError) as caught:
        load(content)
    assert cause in caught.value.message


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"#" * (4 * 2**20 + 1), id="size"),
        pytest.param(b"[" * 100_000 + b"]" * 100_000, id="nested JSON"),
        pytest.param(b"a: " + b"[" * 100_000, id="nested YAML"),
        pytest.param(b"- " * 100_000, id="nested blocks"),
        pytest.param(
            b"a0: &a0 [x]\n" + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b"*a%d," % n * 9) for n in range(30)),
            id="aliases of lists",
        ),
        pytest.param(b"a: &a " + b"x" * 2**20 + b"\nb: [" + b"*a," * 1000 + b"]", id="aliases of a long text"),
    ],
)
def test_a_bomb_is_refused(content):
    with pytest.raises(HanseError) as caught:
        load(content)
    assert caught.value.problem is Problem.TOO_LARGE


_texts = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"]), max_size=8)
_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | _texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_texts.filter("<<".__ne__), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(_values, max_size=3))
def test_what_other_libraries_write_is_read_back(value):
    assert plain(json.dumps(value, indent=1).encode()) == [value]
    assert plain(yaml.safe_dump(value, default_style='"').encode()) == [value]
