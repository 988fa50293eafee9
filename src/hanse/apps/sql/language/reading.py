"""Reads a whole query: its tables, views and joins, UNION, ORDER BY and LIMIT."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from hanse.apps.sql.language.block import Block, Pairs
from hanse.apps.sql.language.functions import integer
from hanse.apps.sql.language.operators import call, common_type, convert, describe
from hanse.apps.sql.language.relations import (
    Aggregate,
    Extend,
    OneRow,
    Ordering,
    Relation,
    Scan,
    Selection,
    Union,
    Window,
    WindowCall,
    join,
    where,
)
from hanse.apps.sql.language.scopes import Columns, Named, Scope, listed
from hanse.apps.sql.language.syntax import Node, only, parse, shown
from hanse.apps.sql.language.terms import Const, Ref, Term, all_of
from hanse.apps.sql.query import Query, SqlView, Type, Unsupported, column_type
from hanse.model.errors import HanseError, Problem, invalid

_MOST_TABLES = 200  # uses of a table, view or WITH query
_ENDING = ("with_", "order", "limit", "offset")


@dataclass(frozen=True)
class _Context:
    withs: Mapping[str, tuple[Node, "_Context"]] = field(default_factory=dict)
    outer: Scope = field(default_factory=Scope)
    views: tuple[str, ...] = ()  # those being read


def read_query(query: Query) -> Selection:
    reader = _Reader(query)
    selection = reader.query(parse(query.text), _Context())
    return replace(selection, views=tuple(dict.fromkeys(reader.views)))


class _Reader:
    def __init__(self, query: Query) -> None:
        self.views: list[SqlView] = []
        self._query = query
        self._columns = Columns()
        self._tables_used = 0

    def query(self, node: Node, context: _Context, pairs: Pairs | None = None) -> Selection:
        if clause := node.args.get("with_"):
            only(clause, "expressions")
            for named in clause.expressions:
                context = replace(context, withs={**context.withs, named.alias.casefold(): (named, context)})
        match node:
            case exp.Select():
                only(node, "expressions", "from_", "joins", "where", "group", "having", "windows", "distinct", *_ENDING)
                relation, scope = self._from(node, context)
                return self._end(node, *self._block(scope, context).read(node, relation, pairs))
            case exp.Subquery():
                only(node, "this", "alias", *_ENDING)
                selection = self.query(node.this, context, None if node.args.get("limit") else pairs)
            case exp.Union():
                only(node, "this", "expression", "distinct", *_ENDING)
                selection = self._union(node, context)
            case exp.SetOperation():
                raise Unsupported(node.key.upper(), "use IN or NOT IN")
            case _:
                raise Unsupported(shown(node))
        order = self._block(_scope_of("", selection), context).order_of(selection, node)
        return self._end(node, selection, order)

    def _block(self, scope: Scope, context: _Context) -> Block:
        def subquery(node: Node, around: Scope, pairs: Pairs | None) -> Selection:
            return self.query(node, replace(context, outer=around), pairs)

        return Block(self._columns, scope, context.outer, subquery, self._query.now)

    def _end(self, node: Node, selection: Selection, order: list[Ordering]) -> Selection:
        """ORDER BY numbers the rows, and LIMIT is a condition on that number."""
        limit, offset = (_row_count(node.args.get(key)) for key in ("limit", "offset"))
        if not order and limit is None and offset is None:
            return selection
        relation, position = selection.relation, selection.position
        if order or position is None:
            by = ", ".join(describe(item.term) for item in order)
            position = self._columns.new(Type.INT, f"the order by {by}" if by else "a row's number")
            relation = Window(relation, (), tuple(order), {position: WindowCall("row_number")})
        else:  # the numbers of an inner ORDER BY may start after an offset
            inner, position = position, self._columns.new(Type.INT, position.name)
            relation = Window(relation, (), (Ordering(inner),), {position: WindowCall("row_number")})
        bounds = [call(">", position, integer(offset))] if offset else []
        if limit is not None:
            bounds.append(call("<=", position, integer(min((offset or 0) + limit, 2**62))))
        ordered = bool(order or selection.position)
        return replace(selection, relation=where(relation, bounds), position=position if ordered else None)

    def _union(self, node: exp.Union, context: _Context) -> Selection:
        left, right = self.query(node.this, context), self.query(node.expression, context)
        if len(left.columns) != len(right.columns):
            raise invalid(f"the parts of a UNION have {len(left.columns)} and {len(right.columns)} columns")
        sides = [[_constant_or(ref, part) for ref in part.columns] for part in (left, right)]
        types = [common_type(pair, "union") for pair in zip(*sides, strict=True)]
        columns = tuple(
            self._columns.new(type, f"{name} of the UNION") for type, name in zip(types, left.names, strict=True)
        )
        relation: Relation = Union(
            tuple(
                (part.relation, tuple(convert(term, type, "union") for term, type in zip(terms, types, strict=True)))
                for part, terms in zip((left, right), sides, strict=True)
            ),
            columns,
        )
        if node.args.get("distinct"):
            keys: dict[Ref, Term] = {self._columns.new(column.type, column.name): column for column in columns}
            relation, columns = Aggregate(relation, keys, {}), tuple(keys)
        return Selection(relation, left.names, columns)

    def _from(self, node: Node, context: _Context) -> tuple[Relation, Scope]:
        clause = node.args.get("from_")
        if clause is None or (isinstance(clause.this, exp.Table) and shown(clause.this).lower() == "dual"):
            return self._joined(OneRow(), Scope(), node, context)
        return self._joined(*self._source(clause.this, context), node, context)

    def _joined(self, relation: Relation, scope: Scope, node: Node, context: _Context) -> tuple[Relation, Scope]:
        after_comma = False
        for clause in node.args.get("joins") or ():
            only(clause, "this", "on", "using", "side", "kind", "method")
            side = clause.side.upper()
            if side == "FULL" or clause.kind.upper() not in ("", "INNER", "OUTER", "CROSS") or clause.method:
                raise Unsupported(" ".join(filter(None, (clause.method, side, clause.kind, "JOIN"))).upper())
            if side == "RIGHT" and after_comma:  # MySQL would join it to the last table alone
                raise Unsupported("RIGHT JOIN after a comma in FROM", "write CROSS JOIN, or add brackets")
            after_comma |= not any(clause.args.get(key) for key in ("on", "using", "kind"))
            other, added = self._source(clause.this, context)
            if twice := {c.table.casefold() for c in scope.columns} & {c.table.casefold() for c in added.columns}:
                raise invalid(f'"{min(twice)}" is in FROM twice; give each an alias of its own')
            if using := clause.args.get("using"):
                condition, scope = _using([name.name for name in using], scope, added, side == "RIGHT")
            else:
                scope, on = Scope(scope.columns + added.columns), clause.args.get("on")
                condition = self._block(scope, context).scalars.condition(on, "on") if on else all_of(())
            kept, matched = (other, relation) if side == "RIGHT" else (relation, other)
            relation = join(kept, matched, condition, outer=bool(side))
        return relation, scope

    def _source(self, node: Node, context: _Context) -> tuple[Relation, Scope]:
        if isinstance(node, exp.Subquery) and not node.alias:
            if not isinstance(node.this, exp.Table | exp.Subquery):
                raise invalid("a subquery in FROM needs a name: write (SELECT ...) AS name")
            only(node, "this", "joins")
            return self._joined(*self._source(node.this, context), node, context)
        if isinstance(node, exp.Subquery):
            only(node, "this", "alias", "joins")
            selection = _renamed(self.query(node.this, context), node)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            only(node, "this", "db", "alias", "joins")
            selection = _renamed(self._table(node, context), node)
        else:
            raise Unsupported(f"{shown(node)} in FROM")
        return self._joined(selection.relation, _scope_of(node.alias or node.name, selection), node, context)

    def _table(self, node: exp.Table, context: _Context) -> Selection:
        self._tables_used += 1
        if self._tables_used > _MOST_TABLES:
            raise HanseError(Problem.TOO_LARGE, f"with its views, the query uses tables over {_MOST_TABLES} times")
        name, query = node.name.casefold(), self._query
        if node.db and node.db.casefold() != query.project.casefold():
            raise invalid(f'"{node.db[:80]}" is not this project; a query can use only the tables of its own')
        if name in context.withs and not node.db:
            named, before = context.withs[name]
            return _renamed(self.query(named.this, before), named)
        for view in query.views:
            if view.name.casefold() == name:
                if name in context.views:
                    raise invalid(f'the view "{view.name}" is defined in terms of itself')
                self.views.append(view)
                return self.query(parse(view.text), _Context(views=(*context.views, name)))
        for table in query.tables:
            if table.name.casefold() == name:
                alias = node.alias or table.name
                refs = tuple(self._columns.new(column_type(c.type), f"{alias}.{c.name}") for c in table.columns)
                return Selection(Scan(table, refs), tuple(column.name for column in table.columns), refs)
        known = listed([*(table.name for table in query.tables), *(view.name for view in query.views)])
        raise HanseError(Problem.NOT_FOUND, f'the project has no table "{node.name[:80]}" (it has: {known})')


def _scope_of(table: str, selection: Selection) -> Scope:
    return Scope(tuple(Named(table, *column) for column in zip(selection.names, selection.columns, strict=True)))


def _renamed(selection: Selection, node: Node) -> Selection:
    names = tuple(node.alias_column_names)
    if names and len(names) != len(selection.names):
        raise invalid(f'"{node.alias}" names {len(names)} columns, but has {len(selection.names)}')
    return replace(selection, names=names or selection.names)


def _constant_or(ref: Ref, selection: Selection) -> Term:
    """A selected NULL has no type of its own, and takes that of the other part of its UNION."""
    term = selection.relation.terms.get(ref) if isinstance(selection.relation, Extend) else None
    return term if isinstance(term, Const) and term.value is None else ref


def _using(names: list[str], left: Scope, right: Scope, right_wins: bool) -> tuple[Term, Scope]:
    """The shared columns come first, once each, from the side whose rows are all kept."""
    pairs = [(left.find("", name), right.find("", name)) for name in names]
    first, second = (right, left) if right_wins else (left, right)
    wanted = {name.casefold() for name in names}
    shared = [column for column in first.of("") if column.name.casefold() in wanted]
    rest = [column for column in first.columns if column not in shared]
    rest += [replace(column, merged=True) if column.name.casefold() in wanted else column for column in second.columns]
    return all_of(call("=", *pair) for pair in pairs), Scope((*shared, *rest))


def _row_count(clause: Node | None) -> int | None:
    if clause is None:
        return None
    only(clause, "expression")
    count = clause.expression
    if not (isinstance(count, exp.Literal) and not count.is_string and count.name.isdecimal()):
        raise invalid(f"{clause.key.upper()} takes a whole number, not {shown(count)}")
    return min(int(count.name[:30]), 2**62)
