"""What a party says of a PSI that succeeded."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from hanse.apps.psi.agreement import Choice
from hanse.apps.psi.rows import Counts
from hanse.apps.psi.setup import PsiSetup
from hanse.tables.writer import write_csv


@dataclass(frozen=True)
class Report:
    choice: Choice
    counts: Counts
    matched: int | None  # keys; None for a party that is no receiver
    written: int | None  # rows; None also for size only
    warnings: tuple[str, ...]  # about the table, such as ids that a spreadsheet has rounded

    def in_full(self, setup: PsiSetup) -> str:
        """For the party's own log."""
        return self._words(setup, with_result=True)

    def note(self, setup: PsiSetup) -> str:
        """A site may share this with every party, so it has the result's size only if all are receivers."""
        return self._words(setup, with_result=setup.receivers == setup.parties)

    def write(self, path: Path) -> None:
        counts = self.counts
        write_numbers(
            path,
            rows_read=counts.read,
            rows_with_empty_key=counts.empty,
            duplicate_rows_skipped=counts.dropped,
            distinct_keys=counts.keys,
            keys_matched=self.matched or 0,
            rows_written=self.written or 0,
        )

    def _words(self, setup: PsiSetup, with_result: bool) -> str:
        counts = self.counts
        facts = [f"read {_many(counts.read, 'row')}", f"skipped {counts.empty:,} with an empty key"]
        if counts.dropped:
            facts.append(f"skipped {_many(counts.dropped, 'duplicate')}")
        if with_result and self.matched is not None:
            facts.append(f"matched {_many(self.matched, 'key')}")
        if with_result and self.written is not None:
            facts.append(f"wrote {_many(self.written, 'row')}")
        warnings = (f"warning: {warning}" for warning in self.warnings)
        return "; ".join([str(self.choice), ", ".join(facts), *setup.plan.notes, *warnings])


def write_numbers(path: Path, **numbers: int) -> None:
    write_csv(path, list(numbers), [pa.record_batch({name: [str(number)] for name, number in numbers.items()})])


def _many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
