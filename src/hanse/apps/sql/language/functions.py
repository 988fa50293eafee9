"""MySQL's scalar functions, by name, as terms."""

import math
import re
from collections.abc import Callable, Sequence
from functools import reduce

from hanse.apps.sql.language.operators import arity, call, convert, number
from hanse.apps.sql.language.terms import FALSE, NULL, Const, Term
from hanse.apps.sql.query import Type, Unsupported
from hanse.model.errors import invalid

_MICROSECONDS = {
    "MICROSECOND": 1,
    "SECOND": 10**6,
    "MINUTE": 60 * 10**6,
    "HOUR": 3600 * 10**6,
    "DAY": 86400 * 10**6,
    "WEEK": 7 * 86400 * 10**6,
}
_EARTH_RADIUS = 6371  # km
_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
# MySQL's letters in a date format, and strftime's.
_FORMATS = {
    **{letter: f"%{letter}" for letter in "YymdHSIpjabf%"},
    "i": "%M",
    "s": "%S",
    "h": "%I",
    "M": "%B",
    "W": "%A",
    "c": "%-m",
    "e": "%-d",
    "k": "%-H",
    "T": "%H:%M:%S",
}
_PLAIN = (
    "abs floor ceil truncate pow atan2 sqrt sin cos tan cot asin acos atan exp ln log2 log10 "
    "upper lower reverse ltrim rtrim left right length char_length concat replace instr coalesce isnull year quarter "
    "month day dayofyear hour minute second dayofweek weekday date last_day to_days unix_timestamp"
)
_OPERATORS = {
    **{name: name for name in _PLAIN.split()},
    "ceiling": "ceil",
    "power": "pow",
    "mod": "%",
    "ucase": "upper",
    "lcase": "lower",
    "dayofmonth": "day",
    "character_length": "char_length",
}


def integer(value: int) -> Const:
    return Const(value, Type.INT)


def null_safe_equal(left: Term, right: Term) -> Term:
    return call("coalesce", call("=", left, right), call("and", call("isnull", left), call("isnull", right)))


def is_true(term: Term) -> Term:
    return call("coalesce", convert(term, Type.BOOL, "is"), FALSE)


def substring(text: Term, start: Term, length: Term | None = None) -> Term:
    return call("substring", text, start, length or integer(2**31 - 1))


def add_interval(moment: Term, amount: Term, unit: str, sign: int) -> Term:
    if isinstance(amount, Const) and isinstance(amount.value, str):
        amount = number(amount.value.strip())
    if amount.type == Type.FLOAT:
        raise Unsupported("INTERVAL with a fraction", "use a smaller unit")
    amount = convert(amount, Type.INT, "interval")
    if unit in _MONTHS:
        return call("add months", moment, call("*", amount, integer(sign * _MONTHS[unit])))
    if unit not in _MICROSECONDS:
        raise Unsupported(f"INTERVAL in {unit[:40]}")
    return call("add microseconds", moment, call("*", amount, integer(sign * _MICROSECONDS[unit])))


def _extreme(op: str) -> Callable[..., Term]:
    def pick(a: Term, b: Term) -> Term:
        wins = call(op, a, b)
        return call("case", wins, a, call("not", wins), b, NULL)

    return lambda *args: reduce(pick, args)


def _radians(angle: Term) -> Term:
    return call("*", angle, Const(math.pi / 180, Type.FLOAT))


def _distance(*args: Term) -> Term:
    """Each party can place its own point on the sphere, which leaves only three products to be done together."""

    def point(longitude: Term, latitude: Term) -> list[Term]:
        around, up = _radians(longitude), _radians(latitude)
        return [*(call("*", call("cos", up), call(op, around)) for op in ("cos", "sin")), call("sin", up)]

    angle = call("angle", call("cosine between", *point(*args[:2]), *point(*args[2:4])))
    return call("*", angle, args[4] if len(args) > 4 else integer(_EARTH_RADIUS))


def _format(name: str, given: Term) -> Term:
    def letter(found: re.Match[str]) -> str:
        if found[1] not in _FORMATS:
            raise Unsupported(f"%{found[1]} in the format of {name}")
        return _FORMATS[found[1]]

    if not (isinstance(given, Const) and isinstance(given.value, str)):
        raise Unsupported(f"{name} with a format that is not in quotes")
    return Const(re.sub("%(.?)", letter, given.value), Type.STRING)


# The fewest and the most arguments, and the term.
_COMPOSED: dict[str, tuple[int, int, Callable[..., Term]]] = {
    "if": (3, 3, lambda *args: call("case", *args)),
    "ifnull": (2, 2, lambda *args: call("coalesce", *args)),
    "nullif": (2, 2, lambda a, b: call("case", call("=", a, b), NULL, a)),
    "greatest": (2, 6, _extreme(">=")),
    "least": (2, 6, _extreme("<=")),
    "round": (1, 2, lambda x, digits=None: call("round", x, digits or integer(0))),
    "log": (1, 2, lambda a, b=None: call("/", call("ln", b), call("ln", a)) if b else call("ln", a)),
    "pi": (0, 0, lambda: Const(math.pi, Type.FLOAT)),
    "geodist": (4, 5, _distance),
    "radians": (1, 1, _radians),
    "degrees": (1, 1, lambda angle: call("*", angle, Const(180 / math.pi, Type.FLOAT))),
    "sign": (1, 1, lambda x: call("-", call(">", x, integer(0)), call("<", x, integer(0)))),
    "mid": (3, 3, substring),
    "locate": (2, 2, lambda part, text: call("instr", text, part)),
    "datediff": (2, 2, lambda a, b: call("-", call("to_days", a), call("to_days", b))),
    "adddate": (2, 2, lambda moment, days: add_interval(moment, days, "DAY", 1)),
    "subdate": (2, 2, lambda moment, days: add_interval(moment, days, "DAY", -1)),
    "date_format": (2, 2, lambda moment, format: call("date_format", moment, _format("DATE_FORMAT", format))),
    "str_to_date": (2, 2, lambda text, format: call("str_to_date", text, _format("STR_TO_DATE", format))),
}


def is_function(name: str) -> bool:
    return name in _COMPOSED or name in _OPERATORS


def function(name: str, args: Sequence[Term]) -> Term:
    if name in _COMPOSED:
        fewest, most, compose = _COMPOSED[name]
        check_count(name, len(args), fewest, most)
        return compose(*args)
    exactly = arity(_OPERATORS[name])
    check_count(name, len(args), exactly or 1, exactly or 1000)
    return call(_OPERATORS[name], *args)


def check_count(name: str, given: int, fewest: int, most: int) -> None:
    if not fewest <= given <= most:
        wanted = f"{fewest}" if fewest == most else f"{fewest} to {most}"
        raise invalid(f"{name.upper()} takes {wanted} argument{'' if most == 1 else 's'}, not {given}")
