"""Typed expressions over the columns of one relation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from hanse.apps.sql.query import Type
from hanse.model.errors import HanseError, Problem

_LARGEST = 50_000  # nodes. BETWEEN, NULLIF and others repeat an operand, so nesting them multiplies

Scalar = bool | int | float | str | None


@dataclass(frozen=True)
class Ref:
    id: int
    type: Type
    name: str = field(default="", compare=False)  # for people


@dataclass(frozen=True)
class Const:
    value: Scalar  # a DATETIME is in microseconds since 1970
    type: Type


@dataclass(frozen=True)
class Call:
    op: str
    args: tuple["Term", ...]
    type: Type
    size: int = field(init=False, compare=False)
    refs: frozenset[int] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        size = 1 + sum(arg.size if isinstance(arg, Call) else 1 for arg in self.args)
        if size > _LARGEST:
            raise HanseError(Problem.TOO_LARGE, f"an expression of the query has over {_LARGEST:,} parts")
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "refs", frozenset(refs(self.args)))


Term = Ref | Const | Call

TRUE, FALSE = Const(True, Type.BOOL), Const(False, Type.BOOL)
NULL = Const(None, Type.INT)  # takes whatever type its place needs


def refs(terms: Iterable[Term]) -> set[int]:
    found: set[int] = set()
    for term in terms:
        if isinstance(term, Ref):
            found.add(term.id)
        elif isinstance(term, Call):
            found |= term.refs
    return found


def rewrite(term: Term, replacement: Callable[[Term], Term | None]) -> Term:
    """Replaces the largest parts for which there is a replacement. A constant stays: a format must be one."""
    if isinstance(term, Const):
        return term
    if (replaced := replacement(term)) is not None:
        return replaced
    if isinstance(term, Call):
        return Call(term.op, tuple(rewrite(arg, replacement) for arg in term.args), term.type)
    return term


def conjuncts(term: Term) -> list[Term]:
    if isinstance(term, Call) and term.op == "and":
        return [part for arg in term.args for part in conjuncts(arg)]
    return [] if term == TRUE else [term]


def all_of(terms: Iterable[Term]) -> Term:
    parts = tuple(terms)
    return TRUE if not parts else parts[0] if len(parts) == 1 else Call("and", parts, Type.BOOL)
