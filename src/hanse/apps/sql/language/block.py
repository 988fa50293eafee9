"""The clauses of one SELECT after its FROM: WHERE, GROUP BY, HAVING, windows, the columns, DISTINCT and ORDER BY."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from sqlglot import exp

from hanse.apps.sql.language.operators import describe
from hanse.apps.sql.language.relations import (
    Aggregate,
    Extend,
    Measure,
    Ordering,
    Relation,
    Selection,
    Window,
    WindowCall,
    where,
)
from hanse.apps.sql.language.scalars import COMPARISONS, Scalars
from hanse.apps.sql.language.scopes import Columns, Scope
from hanse.apps.sql.language.subqueries import Subqueries
from hanse.apps.sql.language.syntax import Node, bare, column_name, only, shown
from hanse.apps.sql.language.terms import Call, Ref, Term, conjuncts, refs, rewrite
from hanse.apps.sql.language.windows import AGGREGATES, aggregate, frame_sql, percentile, window_function
from hanse.apps.sql.query import Type, Unsupported
from hanse.model.errors import invalid

Pairs = list[tuple[Term, Term]]
# Reads a subquery, which may name the scope around it only in equalities of its WHERE, and only if given Pairs to fill.
ReadSubquery = Callable[[Node, Scope, Pairs | None], Selection]


class Block:
    def __init__(self, columns: Columns, scope: Scope, outer: Scope, subquery: ReadSubquery, now: int) -> None:
        self._columns, self._scope, self._outer, self._subquery = columns, scope, outer, subquery
        self.scalars = Scalars(self._special, now)
        self._subqueries = Subqueries(columns)
        self._clause = "ON"
        self._items: list[tuple[str, Node | Ref]] = []
        self._keys: dict[Term, Ref] = {}
        self._measures: dict[Measure, Ref] = {}
        self._windows: dict[tuple[tuple[Term, ...], tuple[Ordering, ...]], dict[WindowCall, Ref]] = {}
        self._before_groups: list[Window] = []
        self._named_windows: dict[str, Node] = {}
        self._filters: list[Node] = []  # the conditions of WHERE, for which null is as good as false
        self._bound: dict[int, Term] = {}  # an item that is named again is the same term, subqueries and all

    def read(self, node: Node, relation: Relation, pairs: Pairs | None) -> tuple[Selection, list[Ordering]]:
        self._list_items(node.expressions)
        self._named_windows = {window.name.casefold(): window for window in node.args.get("windows") or ()}
        if clause := node.args.get("where"):
            relation = self._where(relation, clause.this, pairs)
        keys = self._keys = self._group_keys(node.args.get("group"))

        self._clause = "SELECT"
        terms = [self._item(place) for place in range(len(self._items))]
        self._clause = "HAVING"
        having = [self.scalars.condition(node.args["having"].this, "having")] if node.args.get("having") else []
        order = self.order_by(node)

        grouped = bool(keys or self._measures)
        if pairs and (grouped or self._windows or node.args.get("limit") or node.args.get("offset")):
            raise Unsupported("a subquery that names the outer query's columns, and has aggregates or LIMIT")
        lift = self._over_groups(keys) if grouped else lambda term: term
        if grouped:
            for window in self._before_groups:
                relation = replace(window, child=relation)
            measures = {ref: measure for measure, ref in self._measures.items()}
            relation = Aggregate(relation, {ref: key for key, ref in keys.items()}, measures, withholds=bool(keys))
        relation = self._subqueries.add_to(relation, lambda key: lift(self._without_window(key)))
        relation = where(relation, [part for term in having for part in conjuncts(lift(term))])
        for (partition, ordering), calls in self._windows.items():
            relation = Window(
                relation,
                tuple(map(lift, partition)),
                tuple(replace(item, term=lift(item.term)) for item in ordering),
                {ref: replace(call, args=tuple(map(lift, call.args))) for call, ref in calls.items()},
            )
        terms = [lift(term) for term in terms]
        order = [replace(item, term=lift(item.term)) for item in order]
        distinct = bool(node.args.get("distinct")) and not pairs
        if distinct:
            only(node.args["distinct"])
        return self._project(relation, terms, order, distinct)

    def _without_window(self, key: Term) -> Term:
        if refs([key]) & refs(ref for calls in self._windows.values() for ref in calls.values()):
            raise Unsupported("a window function before IN (SELECT ...)", "move it into a subquery in FROM")
        return key

    def _project(
        self, relation: Relation, terms: list[Term], order: list[Ordering], distinct: bool
    ) -> tuple[Selection, list[Ordering]]:
        made = {
            term: term if isinstance(term, Ref) and not distinct else self._columns.new(term.type, describe(term))
            for term in terms
        }
        if distinct:
            relation = Aggregate(relation, {ref: term for term, ref in made.items()}, {})
        elif computed := {ref: term for term, ref in made.items() if ref != term}:
            relation = Extend(relation, computed)
        order = [replace(item, term=rewrite(item.term, made.get)) for item in order]
        if distinct and not refs(item.term for item in order) <= refs(made.values()):
            raise invalid("with DISTINCT, ORDER BY can use only what is selected")
        return Selection(relation, tuple(name for name, _ in self._items), tuple(made[term] for term in terms)), order

    def order_by(self, node: Node) -> list[Ordering]:
        self._clause = "ORDER BY"
        return self._ordering(node.args.get("order"), self._selected)

    def order_of(self, selection: Selection, node: Node) -> list[Ordering]:
        """For a query in brackets or a UNION, whose ORDER BY sees only its columns."""
        self._items = list(zip(selection.names, selection.columns, strict=True))
        order = self.order_by(node)
        if self._measures or self._windows or self._subqueries.add_to(selection.relation) is not selection.relation:
            raise Unsupported("an aggregate, window or subquery in the ORDER BY of a UNION")
        return order

    def _ordering(self, order: Node | None, read: Callable[[Node], Term]) -> list[Ordering]:
        items = []
        for item in order.expressions if order else ():
            only(item, "this", "desc", "nulls_first")
            items.append(Ordering(read(item.this), bool(item.args.get("desc")), bool(item.args.get("nulls_first"))))
        return items

    def _list_items(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star)):
                only(node if isinstance(node, exp.Star) else node.this)
                if not (found := self._scope.of(node.text("table"))):
                    raise invalid(f"{shown(node)} names no table in FROM")
                self._items += [(column.name, column.ref) for column in found]
            elif isinstance(node, exp.Alias):
                self._items.append((node.alias, node.this))
            else:
                self._items.append((column_name(node), node))
        if not self._items:
            raise invalid("the query selects nothing")

    def _item(self, place: int) -> Term:
        item = self._items[place][1]
        if place not in self._bound:
            items, self._items = self._items, []  # inside it, a name is a table's column
            self._bound[place] = item if isinstance(item, Ref) else self.scalars.term(item)
            self._items = items
        return self._bound[place]

    def _aliased(self, name: str) -> Term | None:
        found = {self._item(place) for place, item in enumerate(self._items) if item[0].casefold() == name.casefold()}
        if len(found) > 1:
            raise invalid(f'several selected columns are called "{name[:80]}"')
        return found.pop() if found else None

    def _selected(self, node: Node) -> Term:
        """In GROUP BY and ORDER BY, a number is the place of a selected column."""
        if isinstance(node, exp.Literal) and node.is_int:
            if not (len(node.name) < 10 and 1 <= int(node.name) <= len(self._items)):
                raise invalid(f"{self._clause} {node.name[:40]} is not one of the {len(self._items)} selected columns")
            return self._item(int(node.name) - 1)
        if self._clause == "ORDER BY" and isinstance(node, exp.Column) and not node.table:
            return self._aliased(node.name) or self.scalars.term(node)
        return self.scalars.term(node)

    def _where(self, relation: Relation, node: Node, pairs: Pairs | None) -> Relation:
        self._clause, node = "WHERE", bare(node)
        self._filters = [bare(part) for part in node.flatten(unnest=False)] if isinstance(node, exp.And) else [node]
        conditions = []
        for part in self._filters:
            if pairs is not None and (pair := self._correlation(part)):
                pairs.append(pair)
            else:
                conditions += conjuncts(self.scalars.condition(part, "where"))
        return where(self._subqueries.add_to(relation), conditions)

    def _correlation(self, node: Node) -> tuple[Term, Term] | None:
        if isinstance(node, exp.EQ):
            for outer, inner in ((node.this, node.expression), (node.expression, node.this)):
                if isinstance(outer, exp.Column) and self._is_outer(outer):
                    return self._outer.find(outer.table, outer.name), self.scalars.term(inner)
        return None

    def _is_outer(self, node: exp.Column) -> bool:
        return not self._scope.matching(node.table, node.name) and bool(self._outer.matching(node.table, node.name))

    def _group_keys(self, group: Node | None) -> dict[Term, Ref]:
        if group is None:
            return {}
        only(group, "expressions")
        self._clause = "GROUP BY"
        return {key: self._columns.new(key.type, describe(key)) for key in map(self._selected, group.expressions)}

    def _over_groups(self, keys: dict[Term, Ref]) -> Callable[[Term], Term]:
        ungrouped = refs(column.ref for column in self._scope.columns)

        def replacement(term: Term) -> Term | None:
            if term not in keys and isinstance(term, Ref) and term.id in ungrouped:
                raise invalid(f"{term.name} must be in GROUP BY, or inside an aggregate such as MAX")
            return keys.get(term)

        return lambda term: rewrite(term, replacement)

    def _special(self, node: Node) -> Term | None:
        match node:
            case exp.Column() if not isinstance(node.this, exp.Star):
                return self._column(node)
            case exp.Anonymous() if node.name.lower() in AGGREGATES:
                return self._aggregate(node)
            case exp.Anonymous() if node.name.lower() == "percentile_disc":
                return self._percentile(node)
            case exp.Window():
                return self._window(node)
            case exp.Subquery():
                return self._subqueries.scalar(self._read(node))
            case exp.Exists():
                pairs: Pairs = []
                selection = self._read(node.this, pairs)
                if pairs:
                    return self._subqueries.matched(pairs, selection.relation, with_nulls=False)
                return self._subqueries.exists(selection)
            case exp.In() if node.args.get("query"):
                with_nulls = not any(node is part for part in self._filters)
                return self._subqueries.among(self.scalars.term(node.this), self._read(node.args["query"]), with_nulls)
            case _ if type(node) in COMPARISONS and isinstance(node.expression, exp.Any | exp.All):
                subqueries, every = self._subqueries, isinstance(node.expression, exp.All)
                compare = subqueries.compared_with_all if every else subqueries.compared_with_any
                return compare(COMPARISONS[type(node)], self.scalars.term(node.this), self._read(node.expression.this))
            case _:
                return None

    def _read(self, node: Node, pairs: Pairs | None = None) -> Selection:
        if self._clause in ("ON", "GROUP BY", "an aggregate"):
            raise Unsupported(f"a subquery in {self._clause}", "move it into a subquery in FROM")
        return self._subquery(node, self._scope, pairs)

    def _column(self, node: exp.Column) -> Term:
        in_tables = self._scope.matching(node.table, node.name)
        hidden = in_tables and (self._clause != "HAVING" or in_tables[0] in self._keys)
        prefers_alias = self._clause in ("GROUP BY", "HAVING", "ORDER BY") and not hidden
        if not node.table and prefers_alias and (aliased := self._aliased(node.name)):
            return aliased
        if self._is_outer(node):
            raise Unsupported(
                f"a correlated subquery (it names {shown(node)})", "use a join, or EXISTS with equalities in its WHERE"
            )
        return self._scope.find(node.table, node.name)

    def _arguments(self, node: Node) -> list[Term]:
        if len(node.expressions) == 1 and isinstance(node.expressions[0], exp.Star):
            return []
        if not node.expressions and node.name.lower() == "count":
            raise invalid("COUNT takes * or one argument")
        return [self.scalars.term(arg) for arg in node.expressions]

    def _aggregated(self, node: Node, arguments: Node) -> list[Term]:
        clause = self._clause
        if clause not in ("SELECT", "HAVING", "ORDER BY", "a window"):
            raise invalid(f"{shown(node)} cannot be used in {clause}")
        self._clause = "an aggregate"
        args = self._arguments(arguments)
        self._clause = clause
        return args

    def _percentile(self, node: Node) -> Term:
        window, reached = percentile(self._aggregated(node, node), tuple(self._keys), self._columns)
        self._before_groups.append(window)
        return self._measures.setdefault(Measure("min", reached), self._columns.new(reached.type, shown(node)))

    def _aggregate(self, node: exp.Anonymous) -> Term:
        name = node.name.lower()
        distinct = len(node.expressions) == 1 and isinstance(node.expressions[0], exp.Distinct)
        args = self._aggregated(node, node.expressions[0] if distinct else node)

        def measure(function: str, argument: Term | None, type: Type) -> Term:
            wanted = Measure(cast(Any, function), argument, distinct and function in ("count", "sum"))
            if wanted not in self._measures:
                inside = f"{'DISTINCT ' * wanted.distinct}{describe(argument) if argument else '*'}"
                self._measures[wanted] = self._columns.new(type, f"{function.upper()}({inside})")
            return self._measures[wanted]

        return aggregate(name, args, measure)

    def _window(self, node: exp.Window) -> Term:
        function, clause = node.this, self._clause
        if clause not in ("SELECT", "ORDER BY"):
            raise invalid(f"a window function cannot be used in {clause}")
        if not isinstance(function, exp.Anonymous):
            raise Unsupported(shown(node))
        parts = dict(node.args)
        if node.alias:
            if (named := self._named_windows.get(node.alias.casefold())) is None:
                raise invalid(f'there is no window "{node.alias[:80]}"')
            only(named, "this", "partition_by", "order", "spec")
            parts = named.args | {key: value for key, value in parts.items() if value}
        only(node, "this", "partition_by", "order", "spec", "alias", "over")
        self._clause = "a window"
        partition = tuple(map(self.scalars.term, parts.get("partition_by") or ()))
        order = tuple(self._ordering(parts.get("order"), self.scalars.term))
        args = self._arguments(function)
        self._clause = clause
        calls = self._windows.setdefault((partition, order), {})

        def add(call: WindowCall, type: Type) -> Term:
            if call not in calls:
                by = ", ".join(describe(item.term) for item in order)
                name = f"{describe(Call(call.function, call.args, type))}{f' by {by}' if by else ''}"
                calls[call] = self._columns.new(type, name)
            return calls[call]

        return window_function(function.name.lower(), args, frame_sql(parts.get("spec")), add)
