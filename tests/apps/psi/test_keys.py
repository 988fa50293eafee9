import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hanse.apps.psi.keys import key_of
from hanse.apps.psi.plan import Normalisation, Unicode

EXACT = Normalisation(trim=False, unicode=Unicode.NONE)


def keys(rows, rules):
    return key_of([pa.array(column, pa.string()) for column in zip(*rows, strict=True)], rules).to_pylist()


@pytest.mark.parametrize(
    ("left", "right", "rules", "equal"),
    [
        ("007", "7", Normalisation(), False),
        (" a\t", "a", Normalisation(), True),
        ("\u3000张伟\xa0\u200b", "张伟", Normalisation(), True),
        (" a", "a", EXACT, False),
        ("a b", "ab", Normalisation(), False),
        ("e\u0301", "\xe9", Normalisation(), True),
        ("e\u0301", "\xe9", EXACT, False),
        ("Ａ１", "A1", Normalisation(), False),
        ("Ａ１", "A1", Normalisation(unicode=Unicode.NFKC), True),
        ("A", "a", Normalisation(), False),
        ("STRASSE", "Straße", Normalisation(fold_case=True), True),
        ("℡", "tel", Normalisation(unicode=Unicode.NFKC, fold_case=True), True),
    ],
)
def test_normalisation(left, right, rules, equal):
    assert (keys([[left]], rules) == keys([[right]], rules)) == equal


def test_a_key_with_any_empty_part_is_no_key():
    assert keys([["a", None], ["", "b"], ["a", " \xa0"]], Normalisation()) == [None] * 3


@given(st.lists(st.tuples(*[st.text("\0\1,a", min_size=1, max_size=3)] * 3), min_size=1, unique=True))
def test_composite_keys_stay_apart_and_in_order(rows):
    encoded = keys(sorted(rows), EXACT)
    assert encoded == sorted(set(encoded))


@given(st.text(st.characters(max_codepoint=127)), st.builds(Normalisation, st.booleans(), fold_case=st.booleans()))
def test_a_key_does_not_depend_on_its_neighbours(text, rules):
    assert keys([[text]], rules)[0] == keys([[text], ["é"]], rules)[0]
