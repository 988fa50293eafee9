"""Notices values that a spreadsheet or a wrong encoding has spoiled, and keys that will match wrongly."""

from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.compute as pc

_SIGNS = {
    "scientific": r"^\s*\d([.,]\d+)?[Ee]\+[12]\d\s*$",
    "long": r"^\d{17,20}$",
    "rounded": r"^\d{15}0{2,5}$",
    "formula": r'^=".*"$',
    "garbled": "\ufffd|\ufeff|Ã[\xa0-\xbf]|â€|锟斤拷",
}
_KEY_SIGNS = {
    "decimal": r"^\d+\.0+$",
    "apostrophe": r"^['`]\d+[Xx]?$",
    "midnight": r"^\d{4}-\d\d-\d\d[ T]00:00:00(\.0+)?Z?$",
    "placeholder": r"^(NULL|null|\\N|#?N/A|NaN|nan|-+|\(\d+ rows?( affected)?\))$",
}
_ADVICE = {
    "scientific": "like 1.23457E+17: a spreadsheet has rounded them; if they are ids, export them again as text",
    "rounded": "with only zeros after 15 digits: a spreadsheet has rounded them; if they are ids, export them again "
    "as text",
    "formula": 'written as formulas, like ="007"; they are read with those signs',
    "garbled": "with letters that a wrong encoding has spoiled; export them again",
    "decimal": "like 123.0, which does not match 123; export them again as whole numbers or text",
    "apostrophe": "like '007, which does not match 007; remove the apostrophes",
    "midnight": "like 2024-01-31 00:00:00, which does not match 2024-01-31; write dates alike on all sides",
    "placeholder": "like NULL, N/A or ---, which match the same text in another table; empty them if they are no keys",
}


class Mangling:
    """Show it every batch, then ask for `warnings()`. With `keys`, it also reports what harms only a join."""

    def __init__(self, keys: bool = False) -> None:
        self._signs = _SIGNS | _KEY_SIGNS if keys else _SIGNS
        self._any = "|".join(f"(?:{pattern})" for pattern in self._signs.values())
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._first: dict[tuple[str, str], int] = {}
        self._rows = 0

    def see(self, batch: pa.RecordBatch) -> None:
        # One search for all columns: compiling the pattern for each would take most of the time in a wide table.
        suspect = pc.match_substring_regex(
            pa.concat_arrays([c.cast(pa.large_string()) for c in batch.columns]), self._any
        )
        for i, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
            suspects = column.filter(suspect.slice(i * len(column), len(column)))
            if not len(suspects):
                continue
            # Most suspects are sound long ids, and each further pattern costs a pass.
            sound = pc.and_(pc.ascii_is_decimal(suspects), pc.invert(pc.ends_with(suspects, "00")))
            self._counts[name]["long"] += sound.true_count
            suspects = suspects.filter(pc.invert(sound))
            for sign, pattern in self._signs.items():
                if count := pc.match_substring_regex(suspects, pattern).true_count:
                    self._counts[name][sign] += count
                    if (name, sign) not in self._first:
                        found = pc.index(pc.match_substring_regex(column, pattern), True).as_py()
                        self._first[name, sign] = self._rows + found + 1
        self._rows += batch.num_rows

    def warnings(self) -> list[str]:
        return [
            f'column "{name}" has {count:,} value{"s" * (count > 1)} (first in row {self._first[name, sign]:,}) '
            f"{_ADVICE[sign]}"
            for name, counts in self._counts.items()
            for sign, count in counts.items()
            # One sound id in a hundred ends in two zeros.
            if sign != "long" and (sign != "rounded" or count > max(1, counts["long"] / 5) or count == counts["long"])
        ]
