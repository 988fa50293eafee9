"""Who may see a value. Its label holds the grants that still stand in the way, so an empty label is plaintext to all.

An operation lifts a party's grants only if they are all of the level that it satisfies. So a value that mixes two
levels stays hidden, as in SCQL.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from hanse.apps.sql.language.operators import COMPARISONS
from hanse.apps.sql.language.terms import Call, Ref, Term
from hanse.apps.sql.query import Grant, Level


@dataclass(frozen=True)
class Bar:
    grant: Grant
    would_do: Level | None = None  # the level that the first operation on the way would have lifted
    scan: int = 0  # which use of its table in the query. 0: the value may come from any of its rows


Label = frozenset[Bar]
PLAIN: Label = frozenset()

_COMPARING = (*COMPARISONS, "in", "cosine between")  # SCQL counts GEODIST as a comparison
_COUNTABLE = tuple(level for level in Level if level != Level.UNKNOWN)


class Barred(Exception):
    def __init__(self, why: str, bars: Iterable[Bar]) -> None:
        super().__init__(why)
        self.why, self.bars = why, frozenset(bars)


def merged(labels: Iterable[Label]) -> Label:
    return PLAIN.union(*labels)


def against(party: str, label: Label) -> Label:
    return frozenset(bar for bar in label if bar.grant.party == party)


def lifted(label: Label, *levels: Level, suggest: bool = True) -> Label:
    """After an operation that satisfies any one of these levels. A refusal will ask for the first."""
    left: set[Bar] = set()
    for party in {bar.grant.party for bar in label}:
        bars = against(party, label)
        present = {bar.grant.level for bar in bars}
        if len(present) > 1 or present.isdisjoint(levels):
            left |= {replace(bar, would_do=bar.would_do or levels[0]) for bar in bars} if suggest else bars
    return frozenset(left)


def as_payload(label: Label, scans: frozenset[int]) -> Label:
    """After an inner join on columns of these scans. A row that only stands beside a matched one is no payload."""
    elsewhere = {bar.grant.party for bar in label if bar.scan not in scans}
    kept = frozenset(bar for bar in label if bar.grant.party in elsewhere)
    return kept | lifted(label - kept, Level.PLAINTEXT_AS_JOIN_PAYLOAD, suggest=False)


def across_rows(label: Label) -> Label:
    """After a window, whose value in a row that a join matches may come from one that it does not."""
    return frozenset(replace(bar, scan=0) for bar in label)


def counted(label: Label) -> Label:
    """Any level allows a count, since the sizes of results are not hidden."""
    return lifted(label, Level.ENCRYPTED_ONLY, *_COUNTABLE)


def label_of(term: Term, columns: Mapping[int, Label]) -> Label:
    if isinstance(term, Ref):
        return columns[term.id]
    if not isinstance(term, Call):
        return PLAIN
    label = merged(label_of(arg, columns) for arg in term.args)
    return lifted(label, Level.PLAINTEXT_AFTER_COMPARE) if term.op in _COMPARING else label
