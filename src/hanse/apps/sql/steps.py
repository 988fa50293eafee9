"""A plan's steps. Both parties go through all of them in order, and each does its own part.

A frame is a list of rows, and a slot is one column of a frame. A slot is in the clear at one party or both, or it is
secret-shared. Only `Publish`, `Send`, `Reveal`, `Match`, `Lookup` and `SortedFold` let a party learn anything.
"""

from typing import Literal

from hanse.apps.sql.query import Type
from hanse.model.record import Record

# How a clear value becomes a number in the ring. The last three serve only to compare or sort.
Form = Literal["value", "factor", "reciprocal", "exact order", "digest", "code"]
Membership = Literal["count", "exists", "in"]


class Slot(Record, frozen=True):
    id: int
    type: Type


class Slots(Record, frozen=True):
    frame: int
    slots: tuple[Slot, ...]


class _Step(Record, frozen=True, tag=True):
    pass


class Load(_Step, frozen=True):
    party: str
    table: str
    names: tuple[str, ...]
    into: Slots


class Local(_Step, frozen=True):
    """DuckDB. The sources are the tables t0, t1, ..., with a column c<id> for each slot and the row's number as n."""

    parties: tuple[str, ...]
    sql: str
    sources: tuple[Slots, ...]
    into: Slots


class Publish(_Step, frozen=True):
    """The other party learns how many rows a frame has. `index`, if any, puts them in a random order."""

    party: str
    source: int
    frame: int
    index: Slot | None


class Stack(_Step, frozen=True):
    """A frame with the rows of these frames, one after the other. With none, it has one row."""

    frame: int
    parts: tuple[int, ...]


class Product(_Step, frozen=True):
    """Every pair of rows. Both parties get both indexes."""

    left: int
    right: int
    into: Slots


class Take(_Step, frozen=True):
    """Picks rows by their numbers, where a null picks a null. Each party does so for what it has."""

    index: Slot
    pairs: tuple[tuple[Slot, Slot], ...]


class Send(_Step, frozen=True):
    sender: str
    what: Slots


class Keys(Record, frozen=True):
    party: str
    of: Slots


class Match(_Step, frozen=True):
    """A join by PSI. Each side's party gets the index of its own rows."""

    left: Keys
    right: Keys
    outer: bool
    into: Slots


class Lookup(_Step, frozen=True):
    """A PSI that tells only the asker, for each of its rows, about the matches at the other party."""

    asker: Keys
    other: Keys
    answer: Membership
    out: Slot


class Share(_Step, frozen=True):
    party: str
    frame: int
    source: Slot
    out: Slot
    form: Form
    nullable: bool
    bits: int = 0  # a bound on the magnitude that both know, if it is below the type's


class Reveal(_Step, frozen=True):
    receiver: str
    slot: Slot


class Secure(_Step, frozen=True):
    op: str
    args: tuple[Slot, ...]
    out: Slot


class Concatenate(_Step, frozen=True):
    parts: tuple[Slot, ...]
    out: Slot


class Total(Record, frozen=True):
    function: Literal["count", "sum", "min", "max"]
    argument: Slot  # null in the rows that do not count
    out: Slot


class Fold(_Step, frozen=True):
    """Aggregates into a frame whose size both know. `groups` has each row's group, and only its party knows that."""

    frame: int
    groups: Keys | None
    totals: tuple[Total, ...]


class SortedFold(_Step, frozen=True):
    """Aggregates by keys that no party knows. Both learn how many groups are left, which come in a random order."""

    frame: int
    keys: tuple[Slot, ...]
    live: Slot | None
    carried: tuple[tuple[Slot, Slot], ...]
    totals: tuple[Total, ...]
    threshold: int


class SortKey(Record, frozen=True):
    slot: Slot
    descending: bool = False
    nulls_first: bool = True


class Rank(_Step, frozen=True):
    frame: int
    partition: tuple[Slot, ...]
    order: tuple[SortKey, ...]
    outs: tuple[tuple[str, Slot], ...]


class Among(_Step, frozen=True):
    """IN or EXISTS whose answer no party sees."""

    keys: tuple[Slot, ...]
    others: tuple[Slot, ...]
    others_live: Slot | None
    with_nulls: bool
    out: Slot


SecureStep = Share | Reveal | Secure | Concatenate | Fold | SortedFold | Rank | Among
ClearStep = Load | Local | Publish | Stack | Product | Take | Send | Match | Lookup
Step = ClearStep | SecureStep
