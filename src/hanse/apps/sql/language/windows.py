"""Aggregate and window functions as they are written, in terms of the few that the engine has."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from sqlglot import exp

from hanse.apps.sql.language.functions import check_count, integer
from hanse.apps.sql.language.operators import as_number, call, convert, describe
from hanse.apps.sql.language.relations import OneRow, Ordering, Window, WindowCall
from hanse.apps.sql.language.scopes import Columns
from hanse.apps.sql.language.syntax import Node, only, shown
from hanse.apps.sql.language.terms import NULL, Const, Term
from hanse.apps.sql.query import Type, Unsupported
from hanse.model.errors import invalid

AGGREGATES = ("count", "sum", "avg", "min", "max")
_SIDES = ("PRECEDING", "ROW", "FOLLOWING")  # the last word of a frame's bound


def aggregate(name: str, args: Sequence[Term], measure: Callable[[str, Term | None, Type], Term]) -> Term:
    """`measure` takes count, sum, min or max, its argument and its type. No arguments stand for `*`."""
    check_count(name, len(args), 0 if name == "count" else 1, 1)
    if name == "count":
        return measure(name, args[0] if args else None, Type.INT)
    value = as_number(args[0]) if name == "sum" else args[0]
    if name == "avg":
        total = measure("sum", convert(value, Type.FLOAT, name), Type.FLOAT)
        return call("/", total, measure("count", value, Type.INT))
    if name == "sum" and value.type != Type.FLOAT:
        value = convert(value, Type.INT, name)
    return measure(name, value, value.type)


def percentile(args: Sequence[Term], keys: tuple[Term, ...], columns: Columns) -> tuple[Window, Term]:
    """PERCENTILE_DISC(x, p) is the least x at a place of at least p * n. This gives the places, and those x."""
    check_count("percentile_disc", len(args), 2, 2)
    value, share = args
    if not (isinstance(share, Const) and isinstance(share.value, int | float) and 0 <= share.value <= 1):
        raise invalid("PERCENTILE_DISC takes a column and a number from 0 to 1")
    fraction = Fraction(share.value).limit_denominator(10**9)
    place, size = (columns.new(Type.INT, f"{what} by {describe(value)}") for what in ("the place", "the rows"))
    calls = {place: WindowCall("row_number"), size: WindowCall("partition size")}
    reached = call(">=", call("*", place, integer(fraction.denominator)), call("*", size, integer(fraction.numerator)))
    window = Window(OneRow(), (*keys, call("isnull", value)), (Ordering(value),), calls)
    return window, call("case", reached, value, NULL)


def window_function(name: str, args: Sequence[Term], frame: str, add: Callable[[WindowCall, Type], Term]) -> Term:
    match name:
        case "row_number" | "rank" | "dense_rank":
            check_count(name, len(args), 0, 0)
            return add(WindowCall(name), Type.INT)
        case "percent_rank":
            check_count(name, len(args), 0, 0)
            rank, size = (call("-", add(WindowCall(f), Type.INT), integer(1)) for f in ("rank", "partition size"))
            return call("coalesce", call("/", rank, size), Const(0.0, Type.FLOAT))
        case "cume_dist":
            check_count(name, len(args), 0, 0)
            return add(WindowCall(name), Type.FLOAT)
        case "ntile":
            check_count(name, len(args), 1, 1)
            return add(WindowCall(name, (_count(name, args[0], 1),)), Type.INT)
        case "first_value" | "last_value":
            check_count(name, len(args), 1, 1)
            return add(WindowCall(name, (args[0],), frame), args[0].type)
        case "lag" | "lead":
            check_count(name, len(args), 1, 3)
            distance = _count(name, args[1], 0) if len(args) > 1 else integer(1)
            values = call("coalesce", args[0], *args[2:])
            converted = [convert(arg, values.type, name) for arg in (args[0], *args[2:])]
            return add(WindowCall(name, (converted[0], distance, *converted[1:])), values.type)
        case _ if name in AGGREGATES:
            return aggregate(name, args, lambda f, arg, type: add(WindowCall(f, (arg,) if arg else (), frame), type))
        case _:
            raise Unsupported(f"the window function {name[:40].upper()}")


def _count(name: str, term: Term, least: int) -> Term:
    if not (isinstance(term, Const) and term.type == Type.INT and isinstance(term.value, int) and term.value >= least):
        raise Unsupported(f"{name.upper()} with a count that is not a whole number from {least}")
    return term


def frame_sql(spec: Node | None) -> str:
    if spec is None:
        return ""
    only(spec, "kind", "start", "start_side", "end", "end_side")
    kind = spec.text("kind").upper()

    def bound(key: str) -> str:
        value, side = spec.args.get(key) or "CURRENT ROW", spec.text(f"{key}_side").upper()
        text = (value.name if isinstance(value, exp.Literal) else str(value)).upper()
        if text == "CURRENT ROW":
            return text
        if side not in ("PRECEDING", "FOLLOWING") or not (text == "UNBOUNDED" or (text.isdecimal() and kind == "ROWS")):
            raise Unsupported(f"the window frame {shown(spec)}")
        return f"{text} {side}"

    start, end = bound("start"), bound("end")
    backwards = _SIDES.index(start.split()[-1]) > _SIDES.index(end.split()[-1])
    if kind not in ("ROWS", "RANGE") or backwards or start == "UNBOUNDED FOLLOWING" or end == "UNBOUNDED PRECEDING":
        raise Unsupported(f"the window frame {shown(spec)}")
    return f"{kind} BETWEEN {start} AND {end}"
