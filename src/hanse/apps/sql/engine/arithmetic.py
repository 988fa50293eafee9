"""SQL's operators on columns that no party sees, with its nulls. No sum or product wraps around unnoticed."""

from collections.abc import Sequence
from dataclasses import replace

from hanse.apps.sql.engine.ring import WIDEST, Ring, Shares, joined, minus, plus, split, times
from hanse.apps.sql.engine.secrets import (
    FRACTION,
    RANGE,
    SMALLEST_FACTOR,
    WHOLE,
    Secret,
    cleaned,
    hidden_overflow,
    tiny_factor,
    validity,
    widened,
)
from hanse.apps.sql.query import Type

_ONE = 2**FRACTION


def compute(ring: Ring, op: str, args: list[Secret], type: Type) -> Secret:
    first = args[0]
    match op:
        case "=" | "<>" | "<" | "<=" | ">" | ">=":
            return _compare(ring, op, *widened(args))
        case "+" | "-":
            a, b = (within(ring, arg, WIDEST - 1) for arg in args)
            data = (plus if op == "+" else minus)(a.data, b.data)
            return Secret(type, [data], _all_valid(ring, args), max(a.bits, b.bits) + 1)
        case "*":
            return (_multiply_floats if type == Type.FLOAT else _multiply_integers)(ring, *args)
        case "times reciprocal":
            return _times_reciprocal(ring, *args)
        case "/" | "div" | "%":
            return _divide(ring, op, *args)
        case "cosine between":
            products = [_multiply_floats(ring, a, b) for a, b in zip(args[:3], args[3:], strict=True)]
            return compute(ring, "+", [compute(ring, "+", products[:2], type), products[2]], type)
        case "sqrt":
            return _square_root(ring, first)
        case "negate":
            return replace(first, words=[times(first.data, -1)])
        case "abs":
            return replace(first, words=[_signed(ring, ring.negative(first.data, first.bits), first.data)])
        case "floor" | "ceil":
            if type != Type.FLOAT:
                return first
            first, sign = within(ring, first, WIDEST - 1), 1 if op == "floor" else -1
            whole = ring.shift(times(first.data, sign), FRACTION)
            return replace(first, words=[times(whole, sign * _ONE)], bits=first.bits + 1)
        case "and" | "or":
            return _connect(ring, op, args)
        case "not":
            return replace(first, words=[ring.invert(first.data)])
        case "isnull":
            return Secret(type, [ring.invert(validity(ring, first))], None, 1)
        case "case":
            return _first_of(ring, [truth(ring, when) for when in args[:-1:2]], [*args[1::2], args[-1]])
        case "coalesce":
            return _first_of(ring, [validity(ring, arg) for arg in args[:-1]], args)
        case "cast":
            return _cast(ring, first, type)
        case _:
            raise AssertionError(op)


def truth(ring: Ring, condition: Secret) -> Shares:
    return cleaned(ring, condition).data


def within(ring: Ring, number: Secret, bits: int) -> Secret:
    """If it may have more bits than that, makes sure that it is in its type's range."""
    if number.bits <= bits:
        return number
    number, bits = cleaned(ring, number), RANGE[number.type]
    _check_range(ring, number.data, bits)
    return replace(number, bits=bits)


def _check_range(ring: Ring, values: Shares, bits: int) -> None:
    margins = joined([ring.offset(values, 2**bits), ring.offset(times(values, -1), 2**bits - 1)])
    if ring.any(ring.negative(margins, 126)):
        raise hidden_overflow()


def _all_valid(ring: Ring, args: Sequence[Secret]) -> Shares | None:
    known = [arg.valid for arg in args if arg.valid is not None]
    return ring.every(known) if known else None


def _signed(ring: Ring, negative: Shares, values: Shares) -> Shares:
    return minus(values, times(ring.select(negative, values), 2))


def _compare(ring: Ring, op: str, a: Secret, b: Secret) -> Secret:
    bits = max(a.bits, b.bits)
    if op in ("=", "<>"):
        holds = ring.equal(a.words, b.words, bits)
    else:
        holds = ring.less(*((a.words, b.words) if op in ("<", ">=") else (b.words, a.words)), bits)
    return Secret(Type.BOOL, [ring.invert(holds) if op in ("<>", "<=", ">=") else holds], _all_valid(ring, [a, b]), 1)


def _connect(ring: Ring, op: str, args: list[Secret]) -> Secret:
    """AND is true if all are true and false if any is false. OR is the same with the two swapped."""
    if op == "or":
        args = [replace(arg, words=[ring.invert(arg.data)]) for arg in args]
    trues = [truth(ring, arg) for arg in args]
    result, valid = ring.every(trues), None
    if any(arg.valid is not None for arg in args):
        not_false = [ring.invert(minus(validity(ring, arg), true)) for arg, true in zip(args, trues, strict=True)]
        valid = plus(result, ring.invert(ring.every(not_false)))
    return Secret(Type.BOOL, [ring.invert(result) if op == "or" else result], valid, 1)


def _first_of(ring: Ring, conditions: list[Shares], values: list[Secret]) -> Secret:
    """The value of the first condition that holds, or else the last value."""
    options = [[*value.words, validity(ring, value)] for value in widened(values)]
    result = options.pop()
    for condition in reversed(conditions):
        result = ring.choose(condition, options.pop(), result)
    return Secret(values[0].type, result[:-1], result[-1], max(value.bits for value in values))


def _cast(ring: Ring, value: Secret, type: Type) -> Secret:
    if type == Type.BOOL:
        return Secret(type, [ring.invert(ring.zero(value.data, value.bits))], value.valid, 1)
    if type == Type.INT:
        return replace(value, type=type)
    value = within(ring, value, WIDEST - FRACTION)
    return Secret(type, [times(value.data, _ONE)], value.valid, value.bits + FRACTION)


def _multiply_integers(ring: Ring, a: Secret, b: Secret) -> Secret:
    if a.bits + b.bits > 126:
        a, b = within(ring, a, RANGE[Type.INT]), within(ring, b, RANGE[Type.INT])
    product = Secret(Type.INT, ring.multiply((a.data, b.data)), _all_valid(ring, [a, b]), a.bits + b.bits)
    return within(ring, product, WIDEST)


def _parts(ring: Ring, number: Secret) -> tuple[Shares, Shares]:
    """A float before its point and after it."""
    data = within(ring, number, RANGE[Type.FLOAT] + 8).data
    whole = ring.shift(data, FRACTION)
    return whole, minus(data, times(whole, _ONE))


def _multiply_floats(ring: Ring, a: Secret, b: Secret) -> Secret:
    (a1, a0), (b1, b0), valid = _parts(ring, a), _parts(ring, b), _all_valid(ring, [a, b])
    high, middle, other_middle, low = ring.multiply((a1, b1), (a1, b0), (a0, b1), (a0, b0))
    high = high if valid is None else ring.select(valid, high)
    _check_range(ring, high, WHOLE + 9)
    rounded = ring.shift(ring.offset(low, _ONE // 2), FRACTION)
    data = plus(plus(times(high, _ONE), rounded), plus(middle, other_middle))
    return Secret(Type.FLOAT, [data], valid, RANGE[Type.FLOAT] + 11)


def _times_reciprocal(ring: Ring, a: Secret, reciprocal: Secret) -> Secret:
    """Its owner worked the reciprocal out to so many places that the rounded product is the rounded quotient."""
    (a1, a0), (r3, r2, r1, r0) = _parts(ring, within(ring, a, RANGE[Type.FLOAT])), reciprocal.words
    products = ring.multiply((a1, r3), (a1, r2), (a0, r3), (a1, r1), (a0, r2), (a1, r0), (a0, r1))
    lowest = ring.shift(plus(*products[5:7]), FRACTION)
    low = ring.shift(ring.offset(plus(plus(*products[3:5]), lowest), _ONE // 2), FRACTION)
    data = plus(plus(times(products[0], _ONE), low), plus(*products[1:3]))
    return within(ring, Secret(Type.FLOAT, [data], _all_valid(ring, [a, reciprocal]), 126), WIDEST)


def _divide(ring: Ring, op: str, a: Secret, b: Secret) -> Secret:
    """Long division of the magnitudes. To divide by zero gives null."""
    bits, count = RANGE[a.type], len(a)
    a, b = within(ring, a, bits), within(ring, b, bits)
    valid = ring.every([ring.invert(ring.zero(b.data, bits)), validity(ring, a), validity(ring, b)])
    signs = ring.negative(a.data + b.data, bits)
    sizes = split(_signed(ring, signs, a.data + b.data), 2)
    rest, divisor = ring.choose(valid, sizes, [[0] * count, ring.constant(_ONE, count)])
    if a.type == Type.FLOAT and ring.any(ring.negative(ring.offset(divisor, -int(SMALLEST_FACTOR * _ONE)), bits)):
        raise tiny_factor()
    quotient = [0] * count
    # A round costs as much as some hundred comparisons, so a short column gets several bits of the quotient in each.
    step = 4 if count <= 50 else 2 if count <= 400 else 1
    multiples = range(1, 1 << step)

    def subtract(amount: Shares) -> None:
        nonlocal rest, quotient
        fits = ring.invert(ring.negative(joined([minus(rest, times(amount, n)) for n in multiples]), WIDEST + 1))
        for fit, taken in zip(
            *(split(v, len(multiples)) for v in (fits, ring.select(fits, amount * len(multiples)))), strict=True
        ):
            rest, quotient = minus(rest, taken), plus(quotient, fit)

    places, roof = range(0, WHOLE if a.type == Type.FLOAT else bits + 1, step), WIDEST - step
    # Where the shifted divisor would wrap, anything above the dividend will do in its place.
    risky = [place for place in places if bits + place > roof]
    margins = joined([ring.offset(divisor, -(1 << roof - place)) for place in risky])
    amounts = joined([times(divisor, 1 << place) for place in risky])
    (amounts,) = ring.choose(ring.negative(margins, WIDEST), [amounts], [ring.constant(1 << roof, len(amounts))])
    capped = dict(zip(risky, split(amounts, len(risky)), strict=True))
    for place in reversed(places):
        quotient = times(quotient, 1 << step)
        subtract(capped[place] if place in capped else times(divisor, 1 << place))
    if a.type == Type.FLOAT and ring.any(ring.invert(ring.negative(minus(rest, divisor), WIDEST))):
        raise hidden_overflow()
    dividend_sign, divisor_sign = split(signs, 2)
    if op == "%":
        return Secret(a.type, [_signed(ring, dividend_sign, rest)], valid, bits)
    if op == "/":
        for _ in range(FRACTION // step):
            rest, quotient = times(rest, 1 << step), times(quotient, 1 << step)
            subtract(divisor)
        quotient = plus(quotient, ring.invert(ring.negative(minus(times(rest, 2), divisor), WIDEST)))
    quotient = _signed(ring, dividend_sign, _signed(ring, divisor_sign, quotient))
    return Secret(
        Type.FLOAT if op == "/" else Type.INT, [quotient], valid, bits + step if op == "/" else RANGE[Type.INT]
    )


def _square_root(ring: Ring, number: Secret) -> Secret:
    """One bit at a time: to add d to a root y takes (2y + d) * d from what is left. Below zero, it is null."""
    number = within(ring, number, RANGE[Type.FLOAT])
    valid = ring.select(validity(ring, number), ring.invert(ring.negative(number.data, number.bits)))
    rest, root = ring.select(valid, number.data), [0] * len(number)
    for place in reversed(range(-FRACTION, WHOLE // 2 + 1)):
        rest = times(rest, 2) if place < 0 else rest  # after the point, the rest grows where the amount would shrink
        amount = times(ring.offset(times(root, 2), 1 << FRACTION + place), 1 << max(place, 0))
        fits = ring.invert(ring.negative(minus(rest, amount), WIDEST))
        rest, root = minus(rest, ring.select(fits, amount)), plus(root, times(fits, 1 << FRACTION + place))
    return Secret(Type.FLOAT, [root], valid, FRACTION + WHOLE // 2 + 1)
