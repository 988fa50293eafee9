"""Window functions. ORDER BY and LIMIT come here too, as ROW_NUMBER."""

from collections.abc import Sequence
from itertools import groupby

from hanse.apps.sql import steps
from hanse.apps.sql.language.operators import duckdb_sql, finite
from hanse.apps.sql.language.relations import RANKING, Ordering, Window, WindowCall
from hanse.apps.sql.language.terms import Const, Ref
from hanse.apps.sql.planning.builder import Builder, Rows, Value
from hanse.apps.sql.planning.expressions import evaluate, evaluate_all, share
from hanse.apps.sql.planning.labels import Label, across_rows, lifted, merged
from hanse.apps.sql.query import Level, Type, Unsupported

_Order = Sequence[tuple[Value, Ordering]]


def window(builder: Builder, node: Window, rows: Rows, needed: set[int]) -> Rows:
    partition = evaluate_all(builder, rows, node.partition)
    order = [(evaluate(builder, rows, item.term), item) for item in node.order]
    order_label, partition_label = merged(value.label for value, _ in order), merged(v.label for v in partition)
    ranks = lifted(order_label, Level.REVEAL_RANK)
    ranks |= lifted(partition_label, Level.REVEAL_RANK, Level.PLAINTEXT_AFTER_GROUP_BY)
    keys = [*partition, *rows.masks, *(value for value, _ in order)]
    columns, hidden = {}, []
    for ref, call in node.calls.items():
        if ref.id not in needed:
            continue
        args = [arg if isinstance(arg, Const) else evaluate(builder, rows, arg) for arg in call.args]
        values = [arg for arg in args if isinstance(arg, Value)]
        # A window has no threshold, so an aggregate over one lifts no grant.
        label = across_rows(ranks | merged(value.label for value in values))
        if party := builder.place(rows, [*keys, *values]):
            builder.deliver(party, rows, [*keys, *values])
            out = columns[ref.id] = builder.value(ref.type, label, ref.name, [party], call.function not in RANKING)
            sql = _sql(call, ref, args, [*partition, *rows.masks], order)
            builder.local([party], f"{sql} FROM t0 ORDER BY n", [(rows.frame, [*keys, *values])], rows.frame, [out])
        elif call.function in RANKING:
            columns[ref.id] = builder.value(Type.INT, label, ref.name, (), nullable=False)
            hidden.append((call.function, columns[ref.id].slot))
        else:
            raise Unsupported(
                f"{call.function.upper()} as a window function on values that no party may see together",
                "those take ROW_NUMBER, RANK, DENSE_RANK and PERCENT_RANK",
            )
    if hidden:
        _rank(builder, rows, [*partition, *rows.masks], order, hidden)
    return rows.adding(columns)


def _sql(call: WindowCall, ref: Ref, args: Sequence[Const | Value], partition: Sequence[Value], order: _Order) -> str:
    over = f"PARTITION BY {', '.join(value.sql for value in partition)}" if partition else ""
    if call.function == "partition size":
        return f"count(*) OVER ({over})"
    listed = ", ".join(arg.sql if isinstance(arg, Value) else duckdb_sql(arg) for arg in args)
    sql = f"{call.function}({listed}) OVER ({over} {_order_sql(order)} {call.frame})"
    return finite(sql) if ref.type == Type.FLOAT else sql


def _order_sql(order: _Order) -> str:
    items = (
        f"{v.sql} {'DESC' if o.descending else 'ASC'} NULLS {'FIRST' if o.nulls_first else 'LAST'}" for v, o in order
    )
    return f"ORDER BY {', '.join(items)}" if order else ""


def first_of_its_kind(builder: Builder, rows: Rows, keys: Sequence[Value]) -> Value:
    """1 for one of the rows that have the same keys, and more for the others."""
    label: Label = merged(key.label for key in keys)
    party = builder.holder(keys)
    what = f"which have the same {', '.join(key.what for key in keys)}"
    place = builder.value(Type.INT, label, what, [party] if party else (), nullable=False)
    if party:
        sql = f"row_number() OVER (PARTITION BY {', '.join(key.sql for key in keys)}) FROM t0 ORDER BY n"
        builder.local([party], sql, [(rows.frame, keys)], rows.frame, [place])
    else:
        _rank(builder, rows, keys, [], [("row_number", place.slot)])
    return place


def _rank(
    builder: Builder, rows: Rows, partition: Sequence[Value], order: _Order, outs: Sequence[tuple[str, steps.Slot]]
) -> None:
    def keys(items: _Order) -> list[steps.SortKey]:
        """Neighbours that one party has make one key together."""
        made = []
        for party, run in groupby(items, lambda item: builder.holder([item[0]])):
            for part in [list(run)] if party else [[item] for item in run]:
                made.append(sort_key(builder, rows, [value for value, _ in part], [item for _, item in part]))
        return made

    by_party = sorted(partition, key=lambda value: builder.holder([value]) or "")
    groups = tuple(key.slot for key in keys([(value, Ordering(value.ref)) for value in by_party]))
    builder.steps.append(steps.Rank(rows.frame.id, groups, tuple(keys(order)), tuple(outs)))


def sort_key(builder: Builder, rows: Rows, values: Sequence[Value], order: Sequence[Ordering] = ()) -> steps.SortKey:
    """Values that a party has are replaced with their ranks there, which are short and compare exactly."""
    order = order or [Ordering(value.ref) for value in values]
    party = builder.holder(values)
    if party is None:
        return steps.SortKey(values[0].slot, order[0].descending, order[0].nulls_first)
    code = builder.value(Type.INT, merged(value.label for value in values), "", [party], nullable=False)
    sql = f"dense_rank() OVER ({_order_sql(list(zip(values, order, strict=True)))}) FROM t0 ORDER BY n"
    builder.local([party], sql, [(rows.frame, values)], rows.frame, [code])
    return steps.SortKey(share(builder, rows, code, "code").slot)
