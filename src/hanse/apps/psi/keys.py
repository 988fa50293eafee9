"""Turns a row's key columns into the one text that is compared. Every party must do this alike."""

import unicodedata
from collections.abc import Sequence
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from hanse.apps.psi.plan import Normalisation, Unicode

# Spelt out, so that two parties' libraries cannot disagree: Unicode's white space, and two invisible marks.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200C)))
_FORMS: dict[Unicode, Literal["NFC", "NFKC"]] = {Unicode.NFC: "NFC", Unicode.NFKC: "NFKC"}


def key_of(columns: Sequence[pa.Array], rules: Normalisation) -> pa.Array:
    """Null where any part is empty. Keys sort as the tuples of their parts do."""
    parts = [_normalised(column, rules) for column in columns]
    if len(parts) == 1:
        return parts[0]
    return pc.binary_join_element_wise(*(pc.replace_substring(part, "\0", "\0\1") for part in parts), "\0\0")


def _normalised(column: pa.Array, rules: Normalisation) -> pa.Array:
    if pc.all(pc.string_is_ascii(column), min_count=0).as_py():
        column = pc.ascii_lower(column) if rules.fold_case else column
    elif rules.fold_case or rules.unicode != Unicode.NONE:
        column = pa.array([text and _beyond_ascii(text, rules) for text in column.to_pylist()], pa.string())
    column = column.cast(pa.string())
    if rules.trim:
        column = pc.utf8_trim(column, _SPACES)
    return pc.if_else(pc.equal(column, ""), None, column)


def _beyond_ascii(text: str, rules: Normalisation) -> str:
    form = _FORMS.get(rules.unicode)
    if rules.fold_case:
        # Folding is defined on decomposed text, and can undo a composition.
        text = (unicodedata.normalize("NFKD" if form == "NFKC" else "NFD", text) if form else text).casefold()
    return unicodedata.normalize(form, text) if form else text
