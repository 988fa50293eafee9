"""Turns sqlglot's expressions into terms."""

from collections.abc import Callable

from sqlglot import exp

from hanse.apps.sql.language import functions
from hanse.apps.sql.language.operators import call, cast, convert, number
from hanse.apps.sql.language.syntax import Node, only, shown
from hanse.apps.sql.language.terms import NULL, Const, Term
from hanse.apps.sql.query import Type, Unsupported

COMPARISONS: dict[type[Node], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_BINARY: dict[type[Node], str] = {
    **COMPARISONS,
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "div",
    exp.Mod: "%",
}
_CAST_TYPES = {
    **dict.fromkeys(("BIGINT", "INT"), Type.INT),
    **dict.fromkeys(("DOUBLE", "FLOAT", "DECIMAL"), Type.FLOAT),
    **dict.fromkeys(("CHAR", "VARCHAR", "TEXT"), Type.STRING),
    **dict.fromkeys(("DATE", "DATETIME", "TIMESTAMP", "TIMESTAMPTZ"), Type.DATETIME),
}
_INTERVAL_SIGNS = {"date_add": 1, "adddate": 1, "date_sub": -1, "subdate": -1}
_DAY = 86400


class Scalars:
    """`special` gives the term for what depends on the query around it: columns, aggregates and subqueries."""

    def __init__(self, special: Callable[[Node], Term | None], now: int) -> None:
        self._special, self._now = special, now

    def condition(self, node: Node, place: str) -> Term:
        return convert(self.term(node), Type.BOOL, place)

    def term(self, node: Node) -> Term:
        if (found := self._special(node) or self._constant(node) or self._predicate(node)) is not None:
            return found
        term = self.term
        match node:
            case exp.Paren():
                return term(node.this)
            case exp.Neg():
                return call("negate", term(node.this))
            case exp.Add() if isinstance(node.this, exp.Interval):
                return self._shift(node.expression, node.this, 1)
            case exp.Add() | exp.Sub() if isinstance(node.expression, exp.Interval):
                return self._shift(node.this, node.expression, 1 if isinstance(node, exp.Add) else -1)
            case _ if type(node) in _BINARY:
                return call(_BINARY[type(node)], term(node.this), term(node.expression))
            case exp.If():
                return functions.function("if", [term(part) for part in node.args.values() if part])
            case exp.Case():
                subject, parts = node.this and term(node.this), []
                for branch in node.args["ifs"]:
                    when = term(branch.this)
                    parts += [call("=", subject, when) if subject else when, term(branch.args["true"])]
                return call("case", *parts, term(node.args["default"]) if node.args.get("default") else NULL)
            case exp.Cast():
                return self._cast(node)
            case exp.Concat():
                return call("concat", *map(term, node.expressions))
            case exp.Trim():
                only(node, "this", "position")
                return call(
                    {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position"), "trim"), term(node.this)
                )
            case exp.Substring() if node.args.get("start"):
                return functions.substring(
                    *(term(node.args[k]) for k in ("this", "start", "length") if node.args.get(k))
                )
            case exp.Extract() if node.name.lower() in ("year", "quarter", "month", "day", "hour", "minute", "second"):
                return call(node.name.lower(), term(node.expression))
            case exp.Anonymous():
                return self._function(node.name.lower(), node.expressions)
            case _:
                raise Unsupported(shown(node))

    def _constant(self, node: Node) -> Term | None:
        name = node.name.lower() if isinstance(node, exp.Anonymous) and not node.expressions else ""
        if isinstance(node, exp.Literal):
            return Const(node.this, Type.STRING) if node.is_string else number(node.this)
        if isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal) and not node.this.is_string:
            return number(f"-{node.this.this}")
        if isinstance(node, exp.Boolean):
            return Const(bool(node.this), Type.BOOL)
        if isinstance(node, exp.CurrentTimestamp) or name in ("now", "current_timestamp"):
            return Const(self._now * 10**6, Type.DATETIME)
        if isinstance(node, exp.CurrentDate) or name in ("curdate", "current_date"):
            return Const(self._now // _DAY * _DAY * 10**6, Type.DATETIME)
        return NULL if isinstance(node, exp.Null) else None

    def _predicate(self, node: Node) -> Term | None:
        term = self.term
        match node:
            case exp.And() | exp.Or():
                return call(node.key, *map(term, node.flatten(unnest=False)))
            case exp.Xor():
                return call("<>", self.condition(node.this, "xor"), self.condition(node.expression, "xor"))
            case exp.Not():
                return call("not", term(node.this))
            case exp.NullSafeEQ():
                return functions.null_safe_equal(term(node.this), term(node.expression))
            case exp.Is() if isinstance(node.expression, exp.Null | exp.Boolean):
                only(node, "this", "expression")
                if isinstance(node.expression, exp.Null):
                    return call("isnull", term(node.this))
                return functions.is_true(term(node.this) if node.expression.this else call("not", term(node.this)))
            case exp.Between():
                only(node, "this", "low", "high")
                value = term(node.this)
                return call(
                    "and", call(">=", value, term(node.args["low"])), call("<=", value, term(node.args["high"]))
                )
            case exp.In() if node.expressions:
                only(node, "this", "expressions")
                return call("in", term(node.this), *map(term, node.expressions))
            case exp.Like():
                return self._like(node, Const("\\", Type.STRING))
            case exp.Escape() if isinstance(node.this, exp.Like):
                return self._like(node.this, term(node.expression))
            case _:
                return None

    def _like(self, node: exp.Like, escape: Term) -> Term:
        only(node, "this", "expression", "negate")
        if not (isinstance(escape, Const) and isinstance(escape.value, str) and len(escape.value.encode()) <= 1):
            raise Unsupported("an ESCAPE that is not one ASCII character")
        like = call("like", self.term(node.this), call("like pattern", self.term(node.expression), escape), escape)
        return call("not", like) if node.args.get("negate") else like

    def _shift(self, moment: Node, interval: exp.Interval, sign: int) -> Term:
        return functions.add_interval(self.term(moment), self.term(interval.this), interval.text("unit").upper(), sign)

    def _cast(self, node: exp.Cast) -> Term:
        only(node, "this", "to")
        name, sizes = node.to.this.name, [size.name for size in node.to.expressions]
        if name not in _CAST_TYPES or not all(size.isdecimal() for size in sizes):
            raise Unsupported(f"CAST to {shown(node.to)}")
        value = cast(self.term(node.this), _CAST_TYPES[name])
        if name == "DECIMAL":
            return call("round", value, number(sizes[1] if len(sizes) > 1 else "0"))
        if sizes and value.type == Type.STRING:
            return call("left", value, number(sizes[0]))
        return call("date", value) if name == "DATE" else value

    def _function(self, name: str, args: list[Node]) -> Term:
        if name in _INTERVAL_SIGNS and len(args) == 2 and isinstance(args[1], exp.Interval):
            return self._shift(args[0], args[1], _INTERVAL_SIGNS[name])
        if not functions.is_function(name):
            raise Unsupported(f"the function {name[:40].upper()}")
        return functions.function(name, [self.term(arg) for arg in args])
