"""A query as a tree of relational operators. Every column has an id that is unique in the query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from hanse.apps.sql.language.terms import Ref, Term, all_of, conjuncts, refs
from hanse.apps.sql.query import SqlTable, SqlView

RANKING = ("row_number", "rank", "dense_rank", "partition size")


@dataclass(frozen=True)
class Scan:
    table: SqlTable
    columns: tuple[Ref, ...]  # one for each of the table's


@dataclass(frozen=True)
class OneRow:
    pass


@dataclass(frozen=True)
class Extend:
    child: "Relation"
    terms: dict[Ref, Term]


@dataclass(frozen=True)
class Filter:
    child: "Relation"
    condition: Term


@dataclass(frozen=True)
class Join:
    left: "Relation"
    right: "Relation"
    condition: Term
    outer: bool = False  # unmatched rows of the left are kept


@dataclass(frozen=True)
class Attach:
    """Every row gets the columns of a relation that has exactly one row."""

    child: "Relation"
    single: "Relation"


@dataclass(frozen=True)
class Member:
    """Adds whether a row's keys are among those of another relation."""

    child: "Relation"
    keys: tuple[Term, ...]
    among: "Relation"
    among_keys: tuple[Term, ...]
    found: Ref
    with_nulls: bool  # as IN, which gives null where a null might have matched; else as EXISTS


@dataclass(frozen=True)
class Measure:
    # "only" is the value of a relation's one row. It is no aggregate as far as grants go.
    function: Literal["count", "sum", "min", "max", "only"]
    argument: Term | None  # None: COUNT(*)
    distinct: bool = False


@dataclass(frozen=True)
class Aggregate:
    child: "Relation"
    keys: dict[Ref, Term]
    measures: dict[Ref, Measure]
    withholds: bool = False  # small groups: GROUP BY does, DISTINCT does not


@dataclass(frozen=True)
class Ordering:
    term: Term
    descending: bool = False
    nulls_first: bool = True


@dataclass(frozen=True)
class WindowCall:
    function: str
    args: tuple[Term, ...] = ()
    frame: str = ""  # SQL


@dataclass(frozen=True)
class Window:
    child: "Relation"
    partition: tuple[Term, ...]
    order: tuple[Ordering, ...]
    calls: dict[Ref, WindowCall]


@dataclass(frozen=True)
class Union:
    parts: tuple[tuple["Relation", tuple[Term, ...]], ...]
    columns: tuple[Ref, ...]


Relation = Scan | OneRow | Extend | Filter | Join | Attach | Member | Aggregate | Window | Union


@dataclass(frozen=True)
class Selection:
    relation: Relation
    names: tuple[str, ...]
    columns: tuple[Ref, ...]
    position: Ref | None = None  # what ORDER BY makes of each row
    views: tuple[SqlView, ...] = ()  # of a whole query, those that it reads


def columns_of(relation: Relation) -> set[int]:
    match relation:
        case Scan(columns=columns) | Union(columns=columns):
            return refs(columns)
        case OneRow():
            return set()
        case Extend(child, added):
            return columns_of(child) | refs(added)
        case Window(child, calls=calls):
            return columns_of(child) | refs(calls)
        case Filter(child):
            return columns_of(child)
        case Join(left, right) | Attach(left, right):
            return columns_of(left) | columns_of(right)
        case Member(child, found=found):
            return columns_of(child) | {found.id}
        case Aggregate(_, keys, measures):
            return refs([*keys, *measures])


def where(relation: Relation, conditions: Sequence[Term]) -> Relation:
    """Each condition goes as far down as it can, so that a party filters its own rows before they meet another's."""

    def split(terms: Sequence[Term], side: Relation) -> tuple[list[Term], list[Term]]:
        columns = columns_of(side)
        return [t for t in terms if refs([t]) <= columns], [t for t in terms if not refs([t]) <= columns]

    if not conditions:
        return relation
    rest: Sequence[Term] = conditions
    match relation:
        case Filter(child, condition):
            return where(child, [*conjuncts(condition), *conditions])
        case Extend(child) | Attach(child) | Member(child):
            below, rest = split(conditions, child)
            relation = replace(relation, child=where(child, below))
        case Join(left, right, condition, outer):
            on_left, rest = split(conditions, left)
            left = where(left, on_left)
            if outer:
                relation = replace(relation, left=left)
            else:
                on_right, rest = split(rest, right)
                return Join(left, where(right, on_right), all_of([*conjuncts(condition), *rest]))
        case _:
            pass
    return Filter(relation, all_of(rest)) if rest else relation


def join(left: Relation, right: Relation, condition: Term, outer: bool) -> Relation:
    if not outer:
        return where(Join(left, right, all_of(())), conjuncts(condition))
    columns, terms = columns_of(right), conjuncts(condition)
    right = where(right, [term for term in terms if refs([term]) <= columns])
    return Join(left, right, all_of(term for term in terms if not refs([term]) <= columns), outer=True)
