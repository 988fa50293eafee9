"""Every operator and scalar function: its types, and the DuckDB that gives MySQL's answer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from hanse.apps.sql.language.terms import Call, Const, Ref, Term
from hanse.apps.sql.query import Type, Unsupported
from hanse.model.errors import invalid

DUCKDB_TYPES = {
    Type.BOOL: "BOOLEAN",
    Type.INT: "BIGINT",
    Type.FLOAT: "DOUBLE",
    Type.STRING: "VARCHAR",
    Type.DATETIME: "TIMESTAMP",
}
COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
NUMBERS = (Type.BOOL, Type.INT, Type.FLOAT)
# What DuckDB is made to say, and the engine looks for. Its other messages may quote a value.
OVERFLOW, SEVERAL_ROWS = "hanse: overflow", "hanse: several rows"

_EPOCH = datetime(1970, 1, 1)
_KINDS = {"b": Type.BOOL, "i": Type.INT, "f": Type.FLOAT, "s": Type.STRING, "d": Type.DATETIME}


@dataclass(frozen=True)
class _Operator:
    """Kinds: one of `_KINDS`, or n for the operands' common numeric type, or a for their common type."""

    takes: str  # a last * repeats the kind before it
    gives: str
    sql: str | Callable[[Sequence[str]], str]
    float_sql: str = ""  # in place of `sql`, for floats


def _function(name: str) -> Callable[[Sequence[str]], str]:
    return lambda args: f"{name}({', '.join(args)})"


def _case(args: Sequence[str]) -> str:
    branches = " ".join(f"WHEN {when} THEN {then}" for when, then in zip(args[:-1:2], args[1::2], strict=True))
    return f"CASE {branches} ELSE {args[-1]} END"


_OPERATORS: dict[str, _Operator] = {
    **{op: _Operator("aa", "b", f"{{0}} {op} {{1}}") for op in COMPARISONS},
    **{op: _Operator("nn", "n", f"{{0}} {op} {{1}}") for op in "+-*"},
    "/": _Operator("ff", "f", "{0} / nullif({1}, 0)"),
    "div": _Operator("nn", "i", "{0} // nullif({1}, 0)", "CAST(trunc({0} / nullif({1}, 0)) AS BIGINT)"),
    "%": _Operator("nn", "n", "{0} % nullif({1}, 0)"),
    "negate": _Operator("n", "n", "- {0}"),
    "and": _Operator("b*", "b", " AND ".join),
    "or": _Operator("b*", "b", " OR ".join),
    "not": _Operator("b", "b", "NOT {0}"),
    "isnull": _Operator("a", "b", "{0} IS NULL"),
    "in": _Operator("a*", "b", lambda args: f"{args[0]} IN ({', '.join(args[1:])})"),
    "case": _Operator("", "a", _case),
    "coalesce": _Operator("a*", "a", _function("coalesce")),
    "at most one": _Operator("i", "b", f"CASE WHEN {{0}} > 1 THEN error('{SEVERAL_ROWS}') ELSE true END"),
    "abs": _Operator("n", "n", "abs({0})"),
    "floor": _Operator("n", "n", "{0}", "floor({0})"),
    "ceil": _Operator("n", "n", "{0}", "ceil({0})"),
    "round": _Operator("ni", "n", "round({0}, CAST({1} AS INTEGER))"),
    "truncate": _Operator("ni", "n", "trunc({0}, CAST({1} AS INTEGER))"),
    "pow": _Operator("ff", "f", "pow({0}, {1})"),
    "atan2": _Operator("ff", "f", "atan2({0}, {1})"),
    # Of two points on the unit sphere, as x, y, z twice.
    "cosine between": _Operator("ffffff", "f", "{0} * {3} + {1} * {4} + {2} * {5}"),
    "angle": _Operator("f", "f", "acos(CASE WHEN abs({0}) > 1 THEN sign({0}) ELSE {0} END)"),
    "sqrt": _Operator("f", "f", "CASE WHEN {0} >= 0 THEN sqrt({0}) END"),
    **{op: _Operator("f", "f", f"{op}({{0}})") for op in ("sin", "cos", "tan", "cot", "atan", "exp")},
    **{op: _Operator("f", "f", f"CASE WHEN abs({{0}}) <= 1 THEN {op}({{0}}) END") for op in ("asin", "acos")},
    **{op: _Operator("f", "f", f"CASE WHEN {{0}} > 0 THEN {op}({{0}}) END") for op in ("ln", "log2", "log10")},
    **{op: _Operator("s", "s", f"{op}({{0}})") for op in ("upper", "lower", "reverse")},
    **{op: _Operator("s", "s", f"{op}({{0}}, ' ')") for op in ("trim", "ltrim", "rtrim")},
    **{op: _Operator("si", "s", f"{op}({{0}}, CASE WHEN {{1}} < 0 THEN 0 ELSE {{1}} END)") for op in ("left", "right")},
    "length": _Operator("s", "i", "strlen({0})"),
    "char_length": _Operator("s", "i", "length({0})"),
    "concat": _Operator("s*", "s", " || ".join),
    "replace": _Operator("sss", "s", "replace({0}, {1}, {2})"),
    "instr": _Operator("ss", "i", "instr({0}, {1})"),
    "like": _Operator("sss", "b", "like_escape({0}, {1}, {2})"),
    # An escape at the very end stands for itself. DuckDB would fail there, but only on the rows that get that far.
    "like pattern": _Operator(
        "ss", "s", "CASE WHEN (length({0}) - length(rtrim({0}, {1}))) % 2 = 1 THEN {0} || {1} ELSE {0} END"
    ),
    "substring": _Operator(
        "sii",
        "s",
        "substring({0}, {1}, CASE WHEN {1} = 0 OR {2} < 0 OR - {1} > length({0}) THEN 0 * {2} ELSE {2} END)",
    ),
    **{op: _Operator("d", "i", f"{op}({{0}})") for op in ("year", "quarter", "month", "day", "dayofyear")},
    **{op: _Operator("d", "i", f"{op}({{0}})") for op in ("hour", "minute", "second")},
    "dayofweek": _Operator("d", "i", "dayofweek({0}) + 1"),
    "weekday": _Operator("d", "i", "isodow({0}) - 1"),
    "date": _Operator("d", "d", "CAST(CAST({0} AS DATE) AS TIMESTAMP)"),
    "last_day": _Operator("d", "d", "CAST(last_day({0}) AS TIMESTAMP)"),
    "to_days": _Operator("d", "i", "CAST({0} AS DATE) - DATE '1970-01-01' + 719528"),
    "unix_timestamp": _Operator("d", "i", "CAST(floor(epoch({0})) AS BIGINT)"),
    "add microseconds": _Operator("di", "d", "{0} + to_microseconds({1})"),
    "add months": _Operator("di", "d", "{0} + to_months(CAST({1} AS INTEGER))"),
    "date_format": _Operator("ds", "s", "strftime({0}, {1})"),
    "str_to_date": _Operator("ss", "d", "try_strptime({0}, {1})"),
}
_CASTS = {
    (Type.INT, Type.BOOL): "{0} <> 0",
    (Type.FLOAT, Type.BOOL): "{0} <> 0",
    (Type.BOOL, Type.STRING): "CAST(CAST({0} AS BIGINT) AS VARCHAR)",
    (Type.FLOAT, Type.STRING): r"regexp_replace(CAST({0} AS VARCHAR), '\.0$', '')",
    (Type.STRING, Type.INT): "CAST(trunc(CAST({0} AS DECIMAL(38, 18))) AS BIGINT)",
    # Straight to TIMESTAMP, a zone would be dropped. The engine's own zone is UTC.
    (Type.STRING, Type.DATETIME): "CAST(CAST({0} AS TIMESTAMPTZ) AS TIMESTAMP)",
}
_MAY_BE_INFINITE = ("+", "-", "*", "/", "pow", "exp", "cot", "round")


def arity(op: str) -> int | None:
    """None if it takes any number."""
    takes = _OPERATORS[op].takes
    return None if takes.endswith("*") or not takes else len(takes)


def call(op: str, *args: Term) -> Term:
    """With the operands converted to the types that the operator takes."""
    operator = _OPERATORS[op]
    kinds = operator.takes[0] * len(args) if operator.takes.endswith("*") else operator.takes
    if op == "case":
        kinds = "ba" * (len(args) // 2) + "a"
    args = tuple(as_number(arg) if kind == "n" else arg for arg, kind in zip(args, kinds, strict=True))
    alike = [arg for arg, kind in zip(args, kinds, strict=True) if kind in "na"]
    common = common_type(alike, op) if alike else Type.INT
    if "n" in kinds:
        common = Type.FLOAT if common == Type.FLOAT else Type.INT
    converted = tuple(convert(arg, _KINDS.get(kind, common), op) for arg, kind in zip(args, kinds, strict=True))
    return Call(op, converted, _KINDS.get(operator.gives, common))


def as_number(term: Term) -> Term:
    """Text in quotes keeps its fraction. Any other term stays as it is."""
    if not (isinstance(term, Const) and isinstance(term.value, str)):
        return term
    return _read(term.value, Type.INT if re.fullmatch(r"\s*[-+]?\d+\s*", term.value) else Type.FLOAT)


def common_type(terms: Sequence[Term], place: str) -> Type:
    known = [term for term in terms if not (isinstance(term, Const) and term.value is None)] or list(terms)
    types = {term.type for term in known}
    quoted = [term for term in known if isinstance(term, Const) and term.type == Type.STRING]
    others = {term.type for term in known if not (isinstance(term, Const) and term.type == Type.STRING)}
    # Text in quotes may stand for a date, and in a comparison for a number.
    if quoted and others and (others == {Type.DATETIME} or place in (*COMPARISONS, "in")):
        types = others
        if others <= set(NUMBERS):
            types |= {as_number(term).type for term in quoted}
    if len(types) == 1:
        return types.pop()
    if types <= set(NUMBERS):
        return Type.FLOAT if Type.FLOAT in types else Type.INT
    raise Unsupported(f"{place.upper()} on {' and '.join(sorted(types))} together", "convert one with CAST")


def convert(term: Term, type: Type, place: str) -> Term:
    """What MySQL does by itself, except that it would read any text as a number."""
    if term.type == type:
        return term
    literal = isinstance(term, Const) and (term.value is None or term.type == Type.STRING)
    if literal or type == Type.STRING or (term.type in NUMBERS and type in NUMBERS):
        return cast(term, type)
    raise Unsupported(f"{place.upper()} on a {term.type}, where it takes a {type},", "convert it with CAST")


def cast(term: Term, type: Type) -> Term:
    if term.type == type:
        return term
    if isinstance(term, Const):
        if term.value is None:
            return Const(None, type)
        if isinstance(term.value, str):
            return _read(term.value, type)
        if type == Type.FLOAT and term.type in NUMBERS:
            return Const(float(term.value), type)
    if Type.DATETIME in (term.type, type) and Type.STRING not in (term.type, type):
        raise Unsupported(f"CAST from {term.type} to {type}")
    return Call("cast", (term,), type)


def _read(text: str, type: Type) -> Term:
    if type != Type.DATETIME:
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text.strip()):
            raise invalid(f"'{text[:40]}' is not a number")
        value = number(text.strip())
        return cast(call("truncate", value, Const(0, Type.INT)) if value.type != type == Type.INT else value, type)
    try:
        moment = datetime.fromisoformat(re.sub(r"(?<=[- :])(\d)(?=[- :]|$)", r"0\1", text.strip()))
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        raise invalid(f"'{text[:40]}' is not a date; write it as '2024-01-31' or '2024-01-31 23:59:59'") from None
    return Const((moment - _EPOCH) // timedelta(microseconds=1), type)


def number(text: str) -> Const:
    whole = re.fullmatch(r"[-+]?\d+", text)
    if whole and len(text) < 100 and -(2**63) <= int(text) < 2**63:
        return Const(int(text), Type.INT)
    try:
        if not whole and abs(float(text)) < float("inf"):
            return Const(float(text), Type.FLOAT)
    except ValueError:
        raise invalid(f"{text[:40]} is not a number") from None
    raise invalid(f"the number {text[:40]} is out of range")


def duckdb_sql(term: Term, checked: bool = True) -> str:
    """A column is called c and its id. With `checked`, an infinite result is an error."""
    if isinstance(term, Ref):
        return f"c{term.id}"
    if isinstance(term, Const):
        return _literal(term)
    # These pass an infinity on, so one check at the top of a formula is enough.
    args = [duckdb_sql(arg, checked=term.op not in ("+", "-", "*")) for arg in term.args]
    if term.op == "cast":
        template = _CASTS.get((term.args[0].type, term.type), f"CAST({{0}} AS {DUCKDB_TYPES[term.type]})")
        sql = template.format(*args)
    else:
        operator = _OPERATORS[term.op]
        form = operator.float_sql if operator.float_sql and term.args[0].type == Type.FLOAT else operator.sql
        sql = form(args) if callable(form) else _fill(form, args, term.args)
    infinite = term.op in _MAY_BE_INFINITE or (term.op == "cast" and term.args[0].type == Type.STRING)
    return finite(sql) if checked and infinite and term.type == Type.FLOAT else f"({sql})"


def finite(sql: str) -> str:
    return f"list_transform([{sql}], lambda x: CASE WHEN NOT isfinite(x) THEN error('{OVERFLOW}') ELSE x END)[1]"


def _fill(template: str, args: Sequence[str], terms: Sequence[Term]) -> str:
    """An operand that is used twice is bound to a name, or the text would double with each level of nesting."""
    if not any(isinstance(term, Call) and template.count(f"{{{n}}}") > 1 for n, term in enumerate(terms)):
        return template.format(*args)
    fields = ", ".join(f"'a{n}': {arg}" for n, arg in enumerate(args))
    return f"list_transform([{{{fields}}}], lambda v: {template.format(*(f'v.a{n}' for n in range(len(args))))})[1]"


def _literal(const: Const) -> str:
    value = const.value
    if isinstance(value, str):
        return f"'{value}'" if re.fullmatch(r"[\w %.:/-]*", value) else f"decode(unhex('{value.encode().hex()}'))"
    if value is not None and const.type == Type.DATETIME:
        return f"make_timestamp(CAST({value} AS BIGINT))"
    return f"CAST({'NULL' if value is None else repr(str(value))} AS {DUCKDB_TYPES[const.type]})"


def describe(term: Term, nested: bool = False) -> str:
    """For people."""
    if isinstance(term, Ref):
        return term.name
    if isinstance(term, Const):
        if isinstance(term.value, int) and term.type == Type.DATETIME:
            return f"'{_EPOCH + timedelta(microseconds=term.value)}'"
        return "NULL" if term.value is None else repr(term.value).removesuffix(".0")
    if term.op in ("cast", "like pattern"):
        return describe(term.args[0], nested)
    if term.op in (*COMPARISONS, *"+-*/%", "div", "and", "or"):
        text = f" {term.op.upper()} ".join(describe(arg, True) for arg in term.args)
        text = f"({text})" if nested else text
    elif term.op == "case":
        text = _case([describe(arg) for arg in term.args])
    else:
        text = f"{term.op.upper()}({', '.join(map(describe, term.args))})"
    return text if len(text) <= 160 else f"{text[:157]}..."
