"""Subqueries inside expressions. Each adds a column to the rows that the expression is about."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from hanse.apps.sql.language.functions import integer
from hanse.apps.sql.language.operators import call, common_type, convert, describe
from hanse.apps.sql.language.relations import Aggregate, Attach, Extend, Measure, Member, OneRow, Relation, Selection
from hanse.apps.sql.language.scopes import Columns
from hanse.apps.sql.language.terms import FALSE, NULL, TRUE, Ref, Term
from hanse.apps.sql.query import Type
from hanse.model.errors import invalid

Addition = Attach | Member  # its child is filled in once it is known

_OPPOSITES = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Subqueries:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._pending: list[Addition] = []

    def add_to(self, relation: Relation, rewrite: Callable[[Term], Term] = lambda term: term) -> Relation:
        """The relation with the columns of the subqueries met since the last call."""
        for addition in self._pending:
            if isinstance(addition, Member):
                addition = replace(addition, keys=tuple(map(rewrite, addition.keys)))
            relation = replace(addition, child=relation)
        self._pending.clear()
        return relation

    def scalar(self, selection: Selection) -> Term:
        column, relation = _only_column(selection), selection.relation
        while isinstance(relation, Extend):
            relation = relation.child
        if isinstance(relation, Aggregate) and not relation.keys:
            self._pending.append(Attach(OneRow(), selection.relation))
            return column
        rows, value = self._summary(selection, ("count", None), ("only", column))
        return call("case", call("at most one", rows), value, NULL)

    def exists(self, selection: Selection) -> Term:
        return call(">", *self._summary(selection, ("count", None)), integer(0))

    def among(self, value: Term, selection: Selection, with_nulls: bool) -> Term:
        return self.matched([(value, _only_column(selection))], selection.relation, with_nulls)

    def matched(self, pairs: list[tuple[Term, Term]], relation: Relation, with_nulls: bool) -> Term:
        types = [common_type(pair, "in") for pair in pairs]
        own, theirs = (tuple(convert(p[side], t, "in") for p, t in zip(pairs, types, strict=True)) for side in (0, 1))
        name = f"{', '.join(map(describe, own))} IN (SELECT {', '.join(map(describe, theirs))} ...)"
        found = self._columns.new(Type.BOOL, name)
        self._pending.append(Member(OneRow(), own, relation, theirs, found, with_nulls))
        return found

    def compared_with_all(self, op: str, value: Term, selection: Selection) -> Term:
        return call("not", self.compared_with_any(_OPPOSITES[op], value, selection))

    def compared_with_any(self, op: str, value: Term, selection: Selection) -> Term:
        if op == "=":
            return self.among(value, selection, with_nulls=True)
        column = _only_column(selection)
        rows, known, least, most = self._summary(
            selection, ("count", None), ("count", column), ("min", column), ("max", column)
        )
        extremes = {"<": [most], ">": [least]}[op[0]] if op != "<>" else [least, most]
        holds = call("or", *(call(op, value, extreme) for extreme in extremes))
        unknown = call("or", call("isnull", holds), call("<", known, rows))
        return call("case", call("=", rows, integer(0)), FALSE, holds, TRUE, unknown, NULL, FALSE)

    def _summary(
        self, selection: Selection, *wanted: tuple[Literal["count", "min", "max", "only"], Ref | None]
    ) -> list[Ref]:
        measures = {
            self._columns.new(
                column.type if column and function != "count" else Type.INT,
                f"the subquery's {function.upper()}({column.name if column else '*'})",
            ): Measure(function, column)
            for function, column in wanted
        }
        self._pending.append(Attach(OneRow(), Aggregate(selection.relation, {}, measures)))
        return list(measures)


def _only_column(selection: Selection) -> Ref:
    if len(selection.columns) != 1:
        raise invalid(f"a subquery in an expression must give one column, not {len(selection.columns)}")
    return selection.columns[0]
