"""Random tables and queries that mean the same in MySQL and in DuckDB.

Fractions are quarters, so that no comparison hangs on rounding. Quotients are only ever selected.
"""

import random
from datetime import datetime

import pyarrow as pa

_VALUES = {
    "int": (pa.int64(), [-7, -1, 0, 1, 2, 3, 40]),
    "float": (pa.float64(), [-2.5, -0.25, 0.0, 0.75, 1.0, 3.0, 100.5]),
    "text": (pa.string(), ["", "a", "ab", "B", "é", "a string of more than fifteen bytes"]),
    "time": (pa.timestamp("us"), [datetime(1960, 1, 1), datetime(2024, 2, 29), datetime(2024, 2, 29, 0, 0, 1)]),
}
_COLUMNS = {"k": "int", "g": "int", "i": "int", "f": "float", "s": "text", "d": "time"}
_OPS = ("=", "<>", "<", "<=", ">", ">=")
THRESHOLD = "/*threshold*/ true"  # where DuckDB is told to withhold small groups


def tables(seed):
    rng = random.Random(seed)

    def column(name, kind, rows):
        type, values = _VALUES[kind]
        values = {"k": [1, 2, 3, 4], "g": [0, 1]}.get(name, values)
        return pa.array([None if rng.random() < 0.15 else rng.choice(values) for _ in range(rows)], type)

    sizes = {name: rng.choice([0, 1, 7, 9, 9, 10, 11, 12, 12, 13, 14]) for name in ("a", "a2", "b", "b2")}
    return {name: {c: column(c, kind, rows) for c, kind in _COLUMNS.items()} for name, rows in sizes.items()}


class Queries:
    def __init__(self, seed):
        self._rng = random.Random(seed)
        self._aliases = 0

    def _pick(self, *options):
        chosen = self._rng.choice(options)
        return chosen() if callable(chosen) else chosen

    def _column(self, scope, kind):
        return f"{self._pick(*scope)}.{self._pick(*(name for name, its in _COLUMNS.items() if its == kind))}"

    def _value(self, scope, kind, depth):
        if depth <= 0 or self._rng.random() < 0.3:
            if kind != "time" and self._rng.random() < 0.15:
                value = self._pick(*_VALUES[kind][1])
                return {"text": f"'{value}'", "int": f"({value})", "float": f"({value}e0)"}[kind]
            return self._column(scope, kind)

        def same():
            return self._value(scope, kind, depth - 1)

        def number():
            return self._value(scope, self._pick("int", kind), depth - 1)

        options = [
            lambda: f"CASE WHEN {self._condition(scope, depth - 1)} THEN {same()} END",
            lambda: f"CASE WHEN {self._condition(scope, depth - 1)} THEN {same()} ELSE {same()} END",
            lambda: f"COALESCE({same()}, {same()})",
            lambda: f"NULLIF({same()}, {same()})",
        ]
        if kind in ("int", "float"):
            options += [lambda: f"({same()} {self._pick('+', '-', '*')} {number()})"] * 4
            options += [lambda: f"{self._pick('ABS', '-')}({same()})"]
        if kind == "float":
            options += [lambda: f"{self._pick('FLOOR', 'CEIL')}({same()})"]
        if kind == "int" and self._rng.random() < 0.3:
            options += [lambda: f"({same()} % NULLIF({same()}, 0))"]
        return self._pick(*options)

    def _any(self, scope, depth):
        return self._value(scope, self._pick("int", "int", "float", "text", "time"), depth)

    def _condition(self, scope, depth, subqueries=False):
        kind = self._pick("int", "int", "float", "text", "time")

        def value():
            return self._value(scope, kind, depth - 1)

        def part():
            return self._condition(scope, depth - 1, subqueries)

        def inner(what="{}"):
            source, aliases = self._source(self._pick(0, 0, 0, 1))
            return f"SELECT {what.format(self._column(aliases, kind))} FROM {source}{self._where(aliases, 1)}"

        def correlated():
            source, aliases = self._source(0)
            return f"EXISTS (SELECT 1 FROM {source} WHERE {self._column(aliases, kind)} = {self._column(scope, kind)})"

        options = [lambda: f"{value()} {self._pick(*_OPS)} {value()}"] * 4 + [
            lambda: f"{value()} IS {self._pick('', 'NOT ')}NULL",
            lambda: f"{value()} BETWEEN {value()} AND {value()}",
            lambda: f"{value()} {self._pick('', 'NOT ')}IN ({value()}, {value()})",
        ]
        if depth > 0:
            options += [lambda: f"{part()} {self._pick('AND', 'OR', 'OR')} {part()}", lambda: f"NOT {part()}"] * 2
        if subqueries:
            options += [lambda: f"{value()} {self._pick('', 'NOT ')}IN ({inner()})"] * 2 + [
                lambda: f"{value()} {self._pick(*_OPS)} {self._pick('ANY', 'ALL')} ({inner()})",
                lambda: f"{value()} {self._pick(*_OPS)} ({inner(self._pick('MIN({})', 'MAX({})'))})",
                lambda: f"{self._pick('', 'NOT ')}{correlated()}",
            ]
        return f"({self._pick(*options)})"

    def _where(self, scope, depth, subqueries=False):
        return self._pick("", lambda: f" WHERE {self._condition(scope, depth, subqueries)}")

    def _table(self, name):
        self._aliases += 1
        alias, columns = f"t{self._aliases}", ", ".join(_COLUMNS)
        if self._rng.random() < 0.1:
            other = self._pick("a2", "b2")
            name = f"(SELECT {columns} FROM {name} UNION {self._pick('', 'ALL ')}SELECT {columns} FROM {other})"
        elif self._rng.random() < 0.1:
            name = f"(SELECT * FROM {name} WHERE {self._condition([name], 1)})"
        return f"{name} AS {alias}", alias

    def _source(self, joins):
        names = [*self._rng.sample(["a", "b"], 2), self._pick("a2", "b2")]
        source, alias = self._table(names[0])
        scope = [alias]
        for name in names[1 : joins + 1]:
            table, alias = self._table(name)
            kind, before = self._pick("JOIN", "JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN"), self._pick(*scope)
            keys = self._pick("k", "k", "k", "kg", "s", "f", "d")
            on = [f"{before}.{key} = {alias}.{key}" for key in keys]
            if self._rng.random() < 0.2:
                on.append(self._condition([before, alias] if kind == "JOIN" else [self._pick(before, alias)], 0))
            if kind == "JOIN" and self._rng.random() < 0.1:
                on = [f"{before}.k < {alias}.k"]
            source += f" {kind} {table} ON {' AND '.join(on)}"
            scope.append(alias)
        return source, scope

    def _aggregate(self, scope):
        def number():
            return self._value(scope, self._pick("int", "float"), 1)

        return self._pick(
            "COUNT(*)",
            lambda: f"COUNT({self._pick('', 'DISTINCT ')}{self._any(scope, 1)})",
            lambda: f"{self._pick('SUM', 'AVG')}({self._pick('', '', 'DISTINCT ')}{number()})",
            lambda: f"{self._pick('MIN', 'MAX')}({self._any(scope, 1)})",
        )

    def _window(self, scope):
        partition = self._pick("", lambda: f"PARTITION BY {self._pick(*scope)}.g ")
        order = ", ".join(self._any(scope, self._pick(0, 1)) + self._pick("", " DESC") for _ in range(self._pick(1, 2)))
        return f"{self._pick('RANK', 'DENSE_RANK', 'PERCENT_RANK')}() OVER ({partition}ORDER BY {order})"

    def query(self):
        """Its text, and whether its rows have an order."""
        source, scope = self._source(self._pick(0, 1, 1, 1, 1, 2))
        rest, shape = self._where(scope, 2, subqueries=True), self._pick("rows", "rows", "groups", "groups", "totals")
        if shape == "rows":
            options = [lambda: self._any(scope, 2)] * 4 + [
                lambda: self._condition(scope, 1, subqueries=True),
                lambda: self._window(scope),
            ]
            items = [self._pick(*options) for _ in range(self._pick(1, 2, 3))]
        else:
            items = [self._aggregate(scope) for _ in range(self._pick(1, 2, 3))]
        if shape == "groups":
            keys = [
                self._pick(f"{self._pick(*scope)}.g", self._any(scope, 0), self._any(scope, 1))
                for _ in range(self._pick(1, 2))
            ]
            having = self._pick("", "", f" AND SUM({self._column(scope, 'int')}) > 0", " AND COUNT(*) < 5")
            items = [*keys, *items]
            rest += f" GROUP BY {', '.join(str(n + 1) for n in range(len(keys)))} HAVING {THRESHOLD}{having}"
        exact = not any(name in item for item in items for name in ("AVG", "PERCENT"))
        distinct = exact and self._rng.random() < 0.15
        ordered = exact and self._rng.random() < 0.3
        if ordered:
            rest += " ORDER BY " + ", ".join(f"{n + 1}{self._pick('', ' DESC')}" for n in range(len(items)))
            rest += self._pick("", " LIMIT 3", " LIMIT 4 OFFSET 2")
        elif shape == "rows" and not distinct and self._rng.random() < 0.2:
            items.append(f"{self._value(scope, 'float', 1)} / NULLIF({self._value(scope, 'int', 1)}, 0)")
        return f"SELECT {'DISTINCT ' * distinct}{', '.join(items)} FROM {source}{rest}", ordered
