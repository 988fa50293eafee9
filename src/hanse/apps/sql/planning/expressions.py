"""Decides where an expression is computed: by a party that has or may have its inputs, or else on shares."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from hanse.apps.sql import steps
from hanse.apps.sql.language.operators import COMPARISONS, call, describe, duckdb_sql
from hanse.apps.sql.language.terms import FALSE, Call, Const, Ref, Term, all_of, refs, rewrite
from hanse.apps.sql.planning.builder import Builder, Rows, Value
from hanse.apps.sql.planning.labels import label_of
from hanse.apps.sql.query import Type, Unsupported
from hanse.apps.sql.steps import Form

_LOGIC = ("and", "or", "not")
_TIDYING = ("lower", "upper", "trim", "ltrim", "rtrim")  # a key is still a key after these
_ON_SHARES = (*COMPARISONS, *_LOGIC, *"+-*/%", "div", "negate", "abs", "floor", "ceil", "isnull", "case", "coalesce")
_ON_SHARES += ("sqrt", "cosine between")
_CASTS_ON_SHARES = (
    *((Type.BOOL, Type.INT), (Type.BOOL, Type.FLOAT), (Type.INT, Type.FLOAT)),
    *((Type.INT, Type.BOOL), (Type.FLOAT, Type.BOOL)),
)


def evaluate(builder: Builder, rows: Rows, term: Term) -> Value:
    return evaluate_all(builder, rows, [term])[0]


def evaluate_all(builder: Builder, rows: Rows, terms: Sequence[Term]) -> list[Value]:
    """Of terms over the query's columns."""
    on_values = [rewrite(t, lambda part: rows.columns[part.id].ref if isinstance(part, Ref) else None) for t in terms]
    used = [rows.columns[id] for id in sorted(refs(terms))]
    evaluation = _Evaluation(builder, rows, used)
    return [evaluation.value(term) for term in on_values]


def derive(builder: Builder, rows: Rows, term: Term, *values: Value) -> Value:
    """Of a term over the `ref`s of values."""
    return _Evaluation(builder, rows, values).value(term)


def both(builder: Builder, rows: Rows, conditions: Sequence[Value]) -> Value:
    """Where all are true. It is never null."""
    term = all_of(condition.ref for condition in conditions)
    if any(condition.nullable for condition in conditions):
        term = call("coalesce", term, FALSE)
    value = derive(builder, rows, term, *conditions)
    return replace(value, what=" AND ".join(condition.what for condition in conditions), nullable=False)


def form_to_compare(builder: Builder, values: Sequence[Value], equality: bool) -> Form:
    """Values that are in the clear somewhere can be turned into numbers that compare exactly, and hide their length."""
    if all(builder.holders(value) for value in values):
        if values[0].type == Type.FLOAT:
            return "exact order"
        if values[0].type == Type.STRING and equality:
            return "digest"
    return "value"


def share(builder: Builder, rows: Rows, value: Value, form: Form = "value", bits: int = 0) -> Value:
    if value.type == Type.STRING and form == "value":
        for party in builder.parties:
            if builder.holders(value) and party not in builder.holders(value):
                builder.learns(party, f"the length of the longest {value.what}, rounded up to 15 bytes")
    return builder.share(rows.frame, value, form, bits)


class _Evaluation:
    def __init__(self, builder: Builder, rows: Rows, values: Sequence[Value]) -> None:
        self._builder, self._rows = builder, rows
        self._values = {value.id: value for value in values}
        self._labels = {value.id: value.label for value in values}
        self._done: dict[Term, Value] = {}

    def value(self, term: Term) -> Value:
        if isinstance(term, Ref):
            return self._values[term.id]
        if term not in self._done:
            value = self._done[term] = self._compute(term)
            self._values[value.id], self._labels[value.id] = value, value.label
        return self._done[term]

    def _inputs(self, term: Term) -> list[Value]:
        return [self._values[id] for id in sorted(refs([term]))]

    def _compute(self, term: Const | Call) -> Value:
        builder, rows = self._builder, self._rows
        if party := rows.frame.home or builder.holder(self._inputs(term)):
            return self._locally(party, term, term)
        assert isinstance(term, Call)
        flat = Call(term.op, tuple(self.value(arg).ref if refs([arg]) else arg for arg in term.args), term.type)
        inputs = self._inputs(flat)
        # To join hidden conditions on shares costs little, and shows only the outcome of them all.
        stays_hidden = term.op in _LOGIC and not all(builder.holders(value) for value in inputs)
        if not stays_hidden and (party := builder.place(rows, inputs)):
            builder.deliver(party, rows, inputs)
            return self._locally(party, flat, term)
        return self._on_shares(flat, term)

    def _result(self, term: Term, holders: Sequence[str]) -> Value:
        certain = term.value is not None if isinstance(term, Const) else isinstance(term, Call) and term.op == "isnull"
        out = self._builder.value(term.type, label_of(term, self._labels), describe(term), holders, not certain)
        while isinstance(term, Call) and term.op in _TIDYING:
            term = term.args[0]
        return replace(out, key_of=self._values[term.id].key_of) if isinstance(term, Ref) else out

    def _locally(self, party: str, term: Term, original: Term) -> Value:
        out, frame = self._result(original, [party]), self._rows.frame
        self._builder.local(
            [party], f"{duckdb_sql(term)} FROM t0 ORDER BY n", [(frame, self._inputs(term))], frame, [out]
        )
        return out

    def _on_shares(self, term: Call, original: Call) -> Value:
        if term.op == "in":
            either = self.value(call("or", *(call("=", term.args[0], arg) for arg in term.args[1:])))
            return replace(either, label=label_of(original, self._labels), what=describe(original))
        if term.op == "pow" and isinstance(power := term.args[1], Const) and power.value in range(1, 9):
            product = self.value(reduce(lambda a, b: call("*", a, b), [term.args[0]] * int(power.value or 0)))
            return replace(product, what=describe(original))
        if term.op not in _ON_SHARES and (term.op != "cast" or (term.args[0].type, term.type) not in _CASTS_ON_SHARES):
            name = "GEODIST" if term.op == "angle" else term.op.upper()
            raise Unsupported(
                f"{name} on values that no party may see together, as in {describe(original)},",
                "apply it to each party's columns before they meet, or grant PLAINTEXT",
            )
        values = [self.value(arg) for arg in term.args]
        form: Form = "factor" if term.op in ("*", "/", "%", "div") else "value"
        if term.op in COMPARISONS:
            form = form_to_compare(self._builder, values, equality=term.op in ("=", "<>"))
        op, forms = term.op, [form] * len(values)
        if op == "/" and self._builder.holders(values[1]):
            op, forms[1] = "times reciprocal", "reciprocal"
        sharing = zip(values, forms, map(_bits, term.args), strict=True)
        args = [share(self._builder, self._rows, *how) for how in sharing]
        out = self._result(original, ())
        self._builder.steps.append(steps.Secure(op, tuple(arg.slot for arg in args), out.slot))
        return out


def _bits(term: Term) -> int:
    if isinstance(term, Const) and term.type == Type.INT and isinstance(term.value, int):
        return max(term.value.bit_length(), 1)
    return 0
