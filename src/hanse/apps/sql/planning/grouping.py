"""GROUP BY, DISTINCT and aggregates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from hanse.apps.sql import steps
from hanse.apps.sql.language.functions import integer
from hanse.apps.sql.language.operators import call, finite
from hanse.apps.sql.language.relations import Aggregate, Measure
from hanse.apps.sql.language.terms import NULL, TRUE, Ref
from hanse.apps.sql.planning.builder import Builder, Frame, Rows, Value, slots
from hanse.apps.sql.planning.expressions import derive, evaluate, evaluate_all, share
from hanse.apps.sql.planning.labels import PLAIN, Label, counted, lifted, merged
from hanse.apps.sql.planning.ranking import first_of_its_kind, sort_key
from hanse.apps.sql.query import Level, Type


@dataclass(frozen=True)
class _Total:
    ref: Ref
    measure: Measure
    argument: Value | None
    label: Label

    @property
    def arguments(self) -> list[Value]:
        return [self.argument] if self.argument else []

    @property
    def function(self) -> Literal["count", "sum", "min", "max"]:
        return "max" if self.measure.function == "only" else self.measure.function

    @property
    def sql(self) -> str:
        sql = f"{self.function}({'DISTINCT ' * self.measure.distinct}{self.argument.sql if self.argument else '*'})"
        return finite(sql) if self.ref.type == Type.FLOAT else sql


def aggregate(builder: Builder, node: Aggregate, rows: Rows, needed: set[int], threshold: int) -> Rows:
    keys = dict(zip(node.keys, evaluate_all(builder, rows, list(node.keys.values())), strict=True))
    presence = PLAIN
    if keys:
        presence = lifted(merged(key.label for key in keys.values()) | rows.presence, Level.PLAINTEXT_AFTER_GROUP_BY)
    totals = []
    for ref, measure in node.measures.items():
        if ref.id in needed:
            argument = evaluate(builder, rows, measure.argument) if measure.argument else None
            label = _label(measure, argument.label if argument else PLAIN, PLAIN if keys else rows.presence)
            is_key = measure.argument in node.keys.values()
            totals.append(_Total(ref, measure, argument, PLAIN if is_key else label))
    grouping = _Grouping(builder, rows, keys, totals, threshold if node.withholds else 1)
    what = ("the groups" if node.withholds else "the distinct rows") if keys else "the totals"
    frame, columns = grouping.run(what)
    return Rows(frame, columns, presence)


def _label(measure: Measure, argument: Label, presence: Label) -> Label:
    match measure.function:
        case "count":
            return counted(argument) | counted(presence)
        case "only":
            return argument | presence
        case "sum" | "min" | "max":
            return lifted(argument | presence, Level.PLAINTEXT_AFTER_AGGREGATE)


class _Grouping:
    """A key's label is plain afterwards, since the rows' presence carries it."""

    def __init__(
        self, builder: Builder, rows: Rows, keys: dict[Ref, Value], totals: list[_Total], threshold: int
    ) -> None:
        self._builder, self._rows, self._keys, self._totals, self._threshold = builder, rows, keys, totals, threshold
        self._columns: dict[int, Value] = {}

    def run(self, what: str) -> tuple[Frame, dict[int, Value]]:
        builder, rows = self._builder, self._rows
        keys = [*self._keys.values(), *rows.masks]
        home = rows.frame.home or builder.holder([*keys, *(v for total in self._totals for v in total.arguments)])
        frame = builder.frame(home, what)
        if home:
            self._at_home(home, frame)
        elif not self._keys:
            builder.steps.append(steps.Stack(frame.id, ()))
            self._totals_by(None, frame)
        elif party := builder.place(rows, keys):
            builder.deliver(party, rows, keys)
            self._totals_by(self._number_groups(party, frame), frame)
        else:
            self._by_sorting(frame)
        return frame, self._columns

    def _key(self, ref: Ref, holders: Sequence[str]) -> Value:
        self._columns[ref.id] = self._builder.value(ref.type, PLAIN, ref.name, holders)
        return self._columns[ref.id]

    def _out(self, total: _Total, holders: Sequence[str]) -> Value:
        ref = total.ref
        self._columns[ref.id] = self._builder.value(ref.type, total.label, ref.name, holders, total.function != "count")
        return self._columns[ref.id]

    def _groups_sql(self) -> str:
        mask = self._rows.mask
        sql = f"FROM t0 WHERE {mask.sql if mask else 'true'}"
        if self._keys:
            keys = ", ".join(key.sql for key in self._keys.values())
            sql += f" GROUP BY {keys} HAVING count(*) >= {self._threshold} ORDER BY {keys}"
        return sql

    def _at_home(self, party: str, frame: Frame) -> None:
        rows, keys = self._rows, list(self._keys.values())
        outs = [*(self._key(ref, [party]) for ref in self._keys), *(self._out(t, [party]) for t in self._totals)]
        columns = [*(key.sql for key in keys), *(total.sql for total in self._totals)]
        used = [*keys, *rows.masks, *(value for total in self._totals for value in total.arguments)]
        sql = f"{', '.join(columns)} {self._groups_sql()}" if columns else ""
        self._builder.local([party], sql, [(rows.frame, used)], frame, outs)

    def _number_groups(self, party: str, frame: Frame) -> Value:
        """Each row's group, or null if it is gone or its group is too small."""
        builder, rows, keys = self._builder, self._rows, list(self._keys.values())
        source = (rows.frame, [*keys, *rows.masks])
        outs = [self._key(ref, [party]) for ref in self._keys]
        builder.local([party], f"{', '.join(key.sql for key in keys)} {self._groups_sql()}", [source], frame, outs)
        builder.steps.append(steps.Publish(party, frame.id, frame.id, None))
        builder.learns(builder.other(party), f"the number of {frame.what}")
        what = f"which have the same {', '.join(key.what for key in keys)}"
        groups = builder.value(Type.INT, merged(value.label for value in source[1]), what, [party])
        same = " AND ".join(f"{key.sql} IS NOT DISTINCT FROM {out.sql}" for key, out in zip(keys, outs, strict=True))
        group = f"CASE WHEN {rows.mask.sql} THEN t1.n END" if rows.mask else "t1.n"
        sql = f"{group} FROM t0 LEFT JOIN t1 ON {same} ORDER BY t0.n"
        builder.local([party], sql, [source, (frame, outs)], rows.frame, [groups])
        return groups

    def _totals_by(self, groups: Value | None, frame: Frame) -> None:
        builder, rows = self._builder, self._rows
        selectors = [groups] if groups else rows.masks
        hidden = []
        for total in self._totals:
            used = [*selectors, *total.arguments]
            if party := builder.place(rows, used):
                builder.deliver(party, rows, used)
                sql = f"{total.sql} {self._groups_sql() if not groups else 'FROM t0'}"
                if groups:
                    sql += f" WHERE {groups.sql} IS NOT NULL GROUP BY {groups.sql} ORDER BY {groups.sql}"
                builder.local([party], sql, [(rows.frame, used)], frame, [self._out(total, [party])])
            else:
                hidden.append(self._hidden(total, [groups] if groups else [], None if groups else rows.mask))
        if hidden:
            by = steps.Keys(builder.holders(groups)[0], slots(rows.frame, [groups])) if groups else None
            builder.steps.append(steps.Fold(frame.id, by, tuple(hidden)))

    def _hidden(self, total: _Total, keys: list[Value], mask: Value | None) -> steps.Total:
        builder, rows = self._builder, self._rows
        argument = original = total.argument or derive(builder, rows, TRUE)
        if total.function == "count" and total.argument:
            argument = derive(builder, rows, call("case", call("isnull", original.ref), NULL, TRUE), original)
        if total.measure.distinct:
            place = first_of_its_kind(builder, rows, [*keys, *([mask] if mask else []), original])
            argument = self._where(derive(builder, rows, call("=", place.ref, integer(1)), place), argument)
        if mask:
            argument = self._where(mask, argument)
        return steps.Total(total.function, share(builder, rows, argument).slot, self._out(total, ()).slot)

    def _where(self, condition: Value, value: Value) -> Value:
        kept = derive(self._builder, self._rows, call("case", condition.ref, value.ref, NULL), condition, value)
        return replace(kept, what=value.what)

    def _by_sorting(self, frame: Frame) -> None:
        builder, rows, keys = self._builder, self._rows, list(self._keys.values())
        totals = tuple(self._hidden(total, [*keys, *rows.masks], None) for total in self._totals)
        order = tuple(sort_key(builder, rows, [key]).slot for key in keys)
        carried = tuple((share(builder, rows, key).slot, self._key(ref, ()).slot) for ref, key in self._keys.items())
        live = share(builder, rows, rows.mask).slot if rows.mask else None
        builder.steps.append(steps.SortedFold(frame.id, order, live, carried, totals, self._threshold))
        for party in builder.parties:
            builder.learns(party, f"the number of {frame.what}")
