"""Walks a query's relations from its tables up, and has the steps for each written."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from hanse.apps.sql import steps
from hanse.apps.sql.language import relations
from hanse.apps.sql.language.operators import describe
from hanse.apps.sql.language.relations import Relation, Selection
from hanse.apps.sql.language.terms import TRUE, Term, all_of, refs
from hanse.apps.sql.planning import joins
from hanse.apps.sql.planning.builder import Builder, Rows, Value, slots
from hanse.apps.sql.planning.expressions import both, derive, evaluate, evaluate_all, share
from hanse.apps.sql.planning.grouping import aggregate
from hanse.apps.sql.planning.labels import PLAIN, Bar, Barred, against, merged
from hanse.apps.sql.planning.ranking import window
from hanse.apps.sql.query import Grant, Level, SqlTable, Type

Levels = Mapping[tuple[str, str, str], Level]  # by table and column, both folded, and party


def walk(node: Relation) -> Iterator[Relation]:
    yield node
    match node:
        case relations.Join(left, right) | relations.Attach(left, right) | relations.Member(left, _, right):
            yield from walk(left)
            yield from walk(right)
        case relations.Union(parts):
            for part, _ in parts:
                yield from walk(part)
        case relations.Extend(child) | relations.Filter(child) | relations.Aggregate(child) | relations.Window(child):
            yield from walk(child)
        case relations.Scan() | relations.OneRow():
            pass


class Lowering:
    def __init__(self, builder: Builder, levels: Levels, threshold: int) -> None:
        self._builder, self._levels, self._threshold = builder, levels, threshold
        self._ungranted: set[Bar] = set()

    def result(self, selection: Selection) -> steps.Slots:
        """At the issuer. Without ORDER BY the rows are sorted by their values, so their order tells nothing."""
        builder, issuer = self._builder, self._builder.issuer
        shown = [*selection.columns, *([selection.position] if selection.position else [])]
        rows = self._lower(selection.relation, refs(shown))
        barred = {ref.name: against(issuer, rows.columns[ref.id].label) for ref in shown}
        if bars := merged(barred.values()) | against(issuer, rows.presence):
            what = ", ".join(name for name, bars in barred.items() if bars) or "which rows the result has"
            raise Barred(f"{issuer} may not see {what}", bars)
        if self._ungranted:
            raise Barred(f"{issuer} may not use a column that it has no grant for", self._ungranted)
        rows = builder.bring(issuer, rows)
        values = [rows.columns[ref.id] for ref in selection.columns]
        order = [rows.columns[selection.position.id]] if selection.position else values
        frame, outs = builder.frame(issuer, "the result"), [builder.like(value, [issuer]) for value in values]
        sql = f"{', '.join(v.sql for v in values)} FROM t0 ORDER BY {', '.join(f'{v.sql} NULLS FIRST' for v in order)}"
        builder.local([issuer], sql, [(rows.frame, rows.values)], frame, outs)
        return slots(frame, outs)

    def _lower(self, node: Relation, needed: set[int]) -> Rows:
        """`needed` are the columns that anything above uses. No other is read, computed or sent."""
        return self._operator(node, needed).keeping(needed)

    def _operator(self, node: Relation, needed: set[int]) -> Rows:
        builder, lower = self._builder, self._lower
        match node:
            case relations.Scan():
                return self._scan(node, needed)
            case relations.OneRow():
                frame = builder.frame(builder.issuer, "the constants")
                builder.local([builder.issuer], "", [], frame, [])
                return Rows(frame)
            case relations.Extend(child, added):
                terms = {ref.id: term for ref, term in added.items() if ref.id in needed}
                rows = lower(child, needed | refs(terms.values()))
                return rows.adding(dict(zip(terms, evaluate_all(builder, rows, list(terms.values())), strict=True)))
            case relations.Filter(child, condition):
                return self._filter(lower(child, needed | refs([condition])), condition, needed)
            case relations.Join(left, right, condition):
                below = needed | refs([condition])
                rows, rest = joins.join(builder, node, lower(left, below), lower(right, below), needed)
                return self._filter(rows, all_of(rest), needed) if rest else rows
            case relations.Attach(child, single):
                return joins.attach(builder, lower(child, needed), lower(single, needed))
            case relations.Member(child, keys, among, among_keys, found):
                if found.id not in needed:
                    return lower(child, needed)
                return joins.member(builder, node, lower(child, needed | refs(keys)), lower(among, refs(among_keys)))
            case relations.Aggregate(child, keys, measures):
                arguments = [m.argument for ref, m in measures.items() if m.argument and ref.id in needed]
                return aggregate(
                    builder, node, lower(child, refs([*keys.values(), *arguments])), needed, self._threshold
                )
            case relations.Window(child, partition, order, calls):
                if needed.isdisjoint(refs(calls)):
                    return lower(child, needed)
                args = [arg for ref, call in calls.items() if ref.id in needed for arg in call.args]
                rows = lower(child, needed | refs([*partition, *(item.term for item in order), *args]))
                return window(builder, node, rows, needed)
            case relations.Union():
                return self._union(node, needed)

    def _grant(self, table: SqlTable, column: str, party: str) -> Grant:
        default = Level.PLAINTEXT if party == table.owner else Level.UNKNOWN
        level = self._levels.get((table.name.casefold(), column.casefold(), party)) or default
        return Grant(table.name, column, party, level)

    def _scan(self, node: relations.Scan, needed: set[int]) -> Rows:
        builder, table = self._builder, node.table
        frame = builder.frame(table.owner, f"the rows of {table.name}")
        used = {ref: column.name for ref, column in zip(node.columns, table.columns, strict=True) if ref.id in needed}
        columns = {}
        for ref, name in used.items():
            grants = (self._grant(table, name, party) for party in builder.parties)
            label = frozenset(Bar(grant, scan=frame.id) for grant in grants if grant.level != Level.PLAINTEXT)
            columns[ref.id] = replace(
                builder.value(ref.type, label, ref.name, [table.owner]), key_of=frozenset([frame.id])
            )
        # Even a count, or an error, says something. So the issuer needs some grant on all that it makes others read.
        asked = [self._grant(table, name, builder.issuer) for name in used.values() or (c.name for c in table.columns)]
        lacking = [grant for grant in asked if grant.level == Level.UNKNOWN]
        if used or len(lacking) == len(asked):
            self._ungranted |= {Bar(grant, Level.ENCRYPTED_ONLY) for grant in (lacking if used else lacking[:1])}
        builder.steps.append(steps.Load(table.owner, table.name, tuple(used.values()), slots(frame, columns.values())))
        return Rows(frame, columns)

    def _filter(self, rows: Rows, condition: Term, needed: set[int]) -> Rows:
        builder = self._builder
        passes = evaluate(builder, rows, condition)
        what = f"{rows.frame.what} {'and' if ' where ' in rows.frame.what else 'where'} {describe(condition)}"
        rows = rows.keeping(needed)
        if rows.mask or (passes.nullable and not rows.frame.home):  # null and false must look the same
            passes = both(builder, rows, [*rows.masks, passes])
        presence = rows.presence | passes.label
        rows = replace(rows, mask=None)
        party = rows.frame.home or builder.holder(rows.values)
        if party and builder.may_have(party, rows, [passes]):
            builder.deliver(party, rows, [passes])
            return replace(builder.copy(party, [rows], f"t0 WHERE {passes.sql}", what, [passes]), presence=presence)
        if not all(builder.may_have(party, rows, [passes]) for party in builder.parties):
            return replace(rows, presence=presence, mask=passes)
        for party in builder.parties:
            builder.deliver(party, rows, [passes])
        frame, index = builder.frame(None, what), builder.value(Type.INT, PLAIN, "", builder.parties)
        builder.local(
            builder.parties, f"n FROM t0 WHERE {passes.sql} ORDER BY n", [(rows.frame, [passes])], frame, [index]
        )
        return replace(builder.take(rows, index, frame), presence=presence)

    def _union(self, node: relations.Union, needed: set[int]) -> Rows:
        builder = self._builder
        places = [place for place, ref in enumerate(node.columns) if ref.id in needed]
        parts = []
        for relation, terms in node.parts:
            wanted = [terms[place] for place in places]
            rows = self._lower(relation, refs(wanted))
            parts.append(replace(rows, columns=dict(zip(places, evaluate_all(builder, rows, wanted), strict=True))))
        homes = {part.frame.home for part in parts}
        frame = builder.frame(homes.pop() if len(homes) == 1 else None, "the rows of the UNION")
        if frame.home is None:
            parts = [builder.publish(part) for part in parts]
        builder.steps.append(steps.Stack(frame.id, tuple(part.frame.id for part in parts)))
        united = Rows(frame, presence=merged(part.presence for part in parts))

        def stack(values: list[Value], what: str) -> Value:
            pieces = list(zip(parts, values, strict=True))
            allowed = (p for p in builder.parties if all(builder.may_have(p, part, [v]) for part, v in pieces))
            party = builder.holder(values) or next(allowed, None)
            label, nullable = merged(value.label for value in values), any(value.nullable for value in values)
            out = builder.value(values[0].type, label, what, [party] if party else (), nullable)
            out = replace(out, key_of=frozenset().union(*(value.key_of for value in values)))
            if party is None:
                builder.steps.append(
                    steps.Concatenate(tuple(share(builder, *piece).slot for piece in pieces), out.slot)
                )
                return out
            for part, value in pieces:
                builder.deliver(party, part, [value])
            selects = " UNION ALL ".join(f"SELECT {v.sql} AS c, {t} AS t, n FROM t{t}" for t, v in enumerate(values))
            builder.local(
                [party], f"c FROM ({selects}) ORDER BY t, n", [(p.frame, [v]) for p, v in pieces], frame, [out]
            )
            return out

        columns = {node.columns[n].id: stack([part.columns[n] for part in parts], node.columns[n].name) for n in places}
        if any(part.mask for part in parts):
            masks = [part.mask or derive(builder, part, TRUE) for part in parts]
            united = replace(united, mask=stack(masks, "whether it passes its filters"))
        return united.adding(columns)
