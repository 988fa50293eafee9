"""Joins, and IN with a subquery."""

from collections.abc import Sequence
from dataclasses import replace

from hanse.apps.sql import steps
from hanse.apps.sql.language.operators import call, describe, duckdb_sql
from hanse.apps.sql.language.relations import Join, Member
from hanse.apps.sql.language.terms import NULL, Call, Ref, Term, all_of, conjuncts, refs, rewrite
from hanse.apps.sql.planning.builder import Builder, Frame, Rows, Value, slots
from hanse.apps.sql.planning.expressions import both, evaluate_all, form_to_compare, share
from hanse.apps.sql.planning.labels import PLAIN, Barred, Label, against, as_payload, label_of, lifted, merged
from hanse.apps.sql.query import Level, Type, Unsupported

_JOIN, _COMPARE = Level.PLAINTEXT_AFTER_JOIN, Level.PLAINTEXT_AFTER_COMPARE


def join(builder: Builder, node: Join, left: Rows, right: Rows, needed: set[int]) -> tuple[Rows, list[Term]]:
    """The joined rows, and the conditions that they have yet to pass."""
    pairs, rest = _equalities(node.condition, left, right)
    left, right = _settled(builder, left), _settled(builder, right)
    if left.frame.home and left.frame.home == right.frame.home:
        return _local_join(builder, node, left, right, pairs, rest), []
    if node.outer:
        # A row of the left that fails a condition of its own matches nothing, as if its key were null.
        own = [term for term in rest if refs([term]) <= left.columns.keys()]
        if not pairs or len(own) < len(rest):
            raise Unsupported(
                f"an outer join across parties on {describe(node.condition)}",
                "its ON needs an equality, and may compare the two sides in no other way",
            )
        if own:
            pairs[0] = (call("case", all_of(own), pairs[0][0], NULL), pairs[0][1])
        rest = []
    needed = needed | refs(rest)
    if not pairs:
        return product(builder, left.keeping(needed), right.keeping(needed)), rest
    sides = [_Side(builder, rows, [pair[n] for pair in pairs], needed) for n, rows in enumerate((left, right))]
    return _keyed_join(builder, sides[0], sides[1], node.outer), rest


def _equalities(condition: Term, left: Rows, right: Rows) -> tuple[list[tuple[Term, Term]], list[Term]]:
    pairs, rest = [], []
    for term in conjuncts(condition):
        args = term.args if isinstance(term, Call) and term.op == "=" and all(refs([a]) for a in term.args) else ()
        for a, b in (args, args[::-1]) if args else ():
            if refs([a]) <= left.columns.keys() and refs([b]) <= right.columns.keys():
                pairs.append((a, b))
                break
        else:
            rest.append(term)
    return pairs, rest


def _settled(builder: Builder, rows: Rows) -> Rows:
    """At one party, if that takes no disclosure, or is the only way to be rid of a mask."""
    party = builder.place(rows, rows.values) if rows.mask else builder.holder(rows.values) if rows.columns else None
    return builder.bring(party, rows) if party and not rows.frame.home else rows


def _local_join(
    builder: Builder, node: Join, left: Rows, right: Rows, pairs: list[tuple[Term, Term]], rest: list[Term]
) -> Rows:
    assert left.frame.home
    columns = {**left.columns, **right.columns}
    labels = {id: value.label for id, value in columns.items()}
    on = duckdb_sql(rewrite(node.condition, lambda term: columns[term.id].ref if isinstance(term, Ref) else None))
    rows = builder.copy(
        left.frame.home, [left, right], f"t0 {'LEFT ' * node.outer}JOIN t1 ON {on}", _joined(left.frame, right.frame)
    )
    shown = [lifted(label_of(key, labels), _JOIN, _COMPARE) for pair in pairs for key in pair]
    shown += [label_of(term, labels) for term in rest]
    rows = rows.adding({id: replace(rows.columns[id], nullable=True) for id in right.columns if node.outer})
    for a, b in pairs:
        if isinstance(a, Ref) and isinstance(b, Ref):
            scans = rows.columns[a.id].key_of | rows.columns[b.id].key_of
            equal = [b] if node.outer else [a, b]
            rows = rows.adding({key.id: replace(rows.columns[key.id], key_of=scans) for key in equal})
    return replace(rows, presence=rows.presence | merged(shown))


def _joined(left: Frame, right: Frame) -> str:
    return "the joined rows" if "joined" not in left.what + right.what else "the rows of the further join"


def product(builder: Builder, left: Rows, right: Rows, what: str = "all pairs of rows") -> Rows:
    left, right = builder.publish(left), builder.publish(right)
    frame = builder.frame(None, what)
    indexes = [builder.value(Type.INT, PLAIN, "", builder.parties) for _ in range(2)]
    builder.steps.append(steps.Product(left.frame.id, right.frame.id, slots(frame, indexes)))
    left, right = builder.take(left, indexes[0], frame), builder.take(right, indexes[1], frame)
    rows = replace(left.adding(right.columns), presence=left.presence | right.presence)
    masks = left.masks + right.masks
    return replace(rows, mask=both(builder, rows, masks)) if masks else rows


def attach(builder: Builder, rows: Rows, single: Rows) -> Rows:
    home = rows.frame.home
    if home and (single.frame.home == home or builder.may_have(home, single, single.values)):
        return builder.copy(home, [rows, builder.bring(home, single)], "t0, t1", rows.frame.what)
    return product(builder, rows, single, rows.frame.what)


class _Side:
    """One side of a join by keys, which `party` has in the clear."""

    def __init__(self, builder: Builder, rows: Rows, terms: Sequence[Term], needed: set[int]) -> None:
        self.what = ", ".join(map(describe, terms))
        self.keys = evaluate_all(builder, rows, terms)
        party = builder.place(rows, self.keys)
        if rows.mask or party is None:
            unseen = merged(value.label for value in (rows.values if rows.mask else self.keys)) | rows.presence
            if bars := against(builder.issuer, unseen):
                raise Barred(f"the join on {self.what} needs a party that may see its keys and its rows", bars)
            raise Unsupported(
                f"a join on {self.what}, which {'follows a hidden filter' if rows.mask else 'no one party may see'},",
                "join before the filter, or on columns of one party",
            )
        builder.deliver(party, rows, self.keys)
        self.party, self.rows = party, rows.keeping(needed)
        self.bare_keys = {term.id for term in terms if isinstance(term, Ref)}
        # What stands in the way of knowing which of these rows have which matches.
        self.matches = lifted(merged(key.label for key in self.keys) | rows.presence, _JOIN)

    def show_matches_to(self, party: str) -> None:
        if party != self.party and (bars := against(party, self.matches)):
            raise Barred(f"the join on {self.what} would show {party} which rows match", bars)

    @property
    def step_keys(self) -> steps.Keys:
        return steps.Keys(self.party, steps.Slots(self.rows.frame.id, tuple(key.slot for key in self.keys)))

    def after(self, rows: Rows, keys: bool, payload: bool) -> dict[int, Value]:
        def label(id: int, label: Label) -> Label:
            if id in self.bare_keys:
                label = lifted(label, _JOIN) if keys else label
            return as_payload(label, frozenset().union(*(key.key_of for key in self.keys))) if payload else label

        return {id: replace(rows.columns[id], label=label(id, rows.columns[id].label)) for id in self.rows.columns}


def _keyed_join(builder: Builder, left: _Side, right: _Side, outer: bool) -> Rows:
    what = _joined(left.rows.frame, right.rows.frame)
    apart = left.party != right.party
    askers = [
        (side, other)
        for side, other in ((left, right), (right, left))[: 1 if outer else 2]
        if apart and side.rows.frame.home and other.rows.frame.home and not other.rows.columns
    ]
    if askers:
        rows = _one_sided(builder, *min(askers, key=lambda pair: pair[0].party != builder.issuer), outer, what)
    else:
        rows = _two_sided(builder, left, right, outer, what)
    inner = apart and not outer
    columns = left.after(rows, keys=inner, payload=inner) | right.after(rows, keys=apart, payload=inner)
    return Rows(rows.frame, columns, left.matches | right.matches | (left.rows.presence if outer else PLAIN))


def _count_keys(builder: Builder, one: steps.Keys, what: str) -> None:
    builder.learns(builder.other(one.party), f"the number of distinct values of {what}")


def _one_sided(builder: Builder, asker: _Side, other: _Side, outer: bool, what: str) -> Rows:
    """The query needs no column of the other side, so its party need not learn the matches."""
    other.show_matches_to(asker.party)
    copies = builder.value(Type.INT, PLAIN, "", [asker.party])
    builder.steps.append(steps.Lookup(asker.step_keys, other.step_keys, "count", copies.slot))
    _count_keys(builder, asker.step_keys, f"{asker.what} among {asker.rows.frame.what}")
    builder.learns(asker.party, f"roughly the number of {other.rows.frame.what}, and how often a key repeats at most")
    builder.learns(
        asker.party, f"which of its values of {asker.what} match {other.what}, and how many rows each matches"
    )
    times = f"greatest({copies.sql}, 1)" if outer else copies.sql
    return builder.copy(asker.party, [asker.rows], f"(SELECT *, unnest(range({times})) FROM t0)", what, [copies])


def _two_sided(builder: Builder, left: _Side, right: _Side, outer: bool, what: str) -> Rows:
    for party in builder.parties:
        left.show_matches_to(party)
        right.show_matches_to(party)
    frame = builder.frame(None, what)
    indexes = [builder.value(Type.INT, PLAIN, "", [side.party]) for side in (left, right)]
    if left.party != right.party:
        builder.steps.append(steps.Match(left.step_keys, right.step_keys, outer, slots(frame, indexes)))
        for side, other in ((left, right), (right, left)):
            _count_keys(builder, other.step_keys, f"{other.what} among {other.rows.frame.what}")
            builder.learns(
                side.party, f"which of its values of {side.what} match {other.what}, and how many rows each matches"
            )
    else:
        _match_locally(builder, left, right, outer, frame, indexes)
    for party in builder.parties:
        builder.learns(party, f"the number of {what}")
    for side, index in zip((left, right), indexes, strict=True):
        if side.rows.frame.home is None:
            builder.announce(
                side.party, frame, index, f"which of {side.rows.frame.what} match on {side.what}, how often"
            )
    rows = builder.take(left.rows, indexes[0], frame)
    return rows.adding(builder.take(right.rows, indexes[1], frame, padded=outer).columns)


def _match_locally(builder: Builder, left: _Side, right: _Side, outer: bool, frame: Frame, into: list[Value]) -> None:
    party = left.party
    on = " AND ".join(f"t0.{a.sql} = t1.{b.sql}" for a, b in zip(left.keys, right.keys, strict=True))
    pairs, found = builder.frame(party, frame.what), [builder.like(index, [party]) for index in into]
    sources = [(side.rows.frame, side.keys) for side in (left, right)]
    builder.local([party], f"t0.n, t1.n FROM t0 {'LEFT ' * outer}JOIN t1 ON {on}", sources, pairs, found)
    shuffle = builder.like(into[0], [party])
    builder.steps.append(steps.Publish(party, pairs.id, frame.id, shuffle.slot))
    builder.steps.append(steps.Take(shuffle.slot, tuple((a.slot, b.slot) for a, b in zip(found, into, strict=True))))


def member(builder: Builder, node: Member, rows: Rows, among: Rows) -> Rows:
    """IN is a comparison, and also shows no more than an inner join would. So either level allows it."""
    rows, own = _with_keys(builder, rows, node.keys)
    among, theirs = _with_keys(builder, among, node.among_keys)
    among = _settled(builder, among.keeping(theirs))

    def values(side: Rows, ids: list[int]) -> list[Value]:
        return [side.columns[id] for id in ids]

    answer = lifted(merged(key.label for key in values(among, theirs)) | among.presence, _COMPARE, _JOIN)
    label = answer | lifted(merged(key.label for key in values(rows, own)), _COMPARE, _JOIN)
    party, home = builder.place(rows, values(rows, own)), among.frame.home
    if party and home and party != home and not against(party, answer):
        keys = values(rows, own)
        builder.deliver(party, rows, keys)
        found = builder.value(Type.BOOL, label, node.found.name, [party], node.with_nulls)
        asker = steps.Keys(party, steps.Slots(rows.frame.id, tuple(key.slot for key in keys)))
        other = steps.Keys(home, steps.Slots(among.frame.id, tuple(key.slot for key in values(among, theirs))))
        builder.steps.append(steps.Lookup(asker, other, "in" if node.with_nulls else "exists", found.slot))
        _count_keys(builder, asker, f"{', '.join(map(describe, node.keys))} among {rows.frame.what}")
        _count_keys(builder, other, f"{', '.join(map(describe, node.among_keys))} among {among.frame.what}")
        if node.with_nulls:
            builder.learns(party, f"whether {describe(node.among_keys[0])} has a null among {among.frame.what}")
        builder.learns(party, f"{found.what}, for each of {rows.frame.what}")
        return rows.adding({node.found.id: found})
    if not home or rows.frame.home != home:
        rows = builder.publish(rows)
    if home and builder.may_have(home, rows, values(rows, own)):
        keys, others = values(rows, own), values(among, theirs)
        builder.deliver(home, rows, keys)
        found = builder.value(Type.BOOL, label, node.found.name, [home], node.with_nulls)
        equal = " AND ".join(f"t0.{a.sql} = t1.{b.sql}" for a, b in zip(keys, others, strict=True))
        sql = (
            f"{keys[0].sql} IN (SELECT {others[0].sql} FROM t1)"
            if node.with_nulls
            else f"EXISTS (FROM t1 WHERE {equal})"
        )
        builder.local(
            [home], f"{sql} FROM t0 ORDER BY n", [(rows.frame, keys), (among.frame, others)], rows.frame, [found]
        )
        return rows.adding({node.found.id: found})
    among = builder.publish(among)
    pairs = []
    for key, other_key in zip(values(rows, own), values(among, theirs), strict=True):
        form = form_to_compare(builder, [key, other_key], equality=True)
        pairs.append((share(builder, rows, key, form).slot, share(builder, among, other_key, form).slot))
    live = share(builder, among, among.mask).slot if among.mask else None
    found = builder.value(Type.BOOL, label, node.found.name, (), node.with_nulls)
    builder.steps.append(
        steps.Among(tuple(a for a, _ in pairs), tuple(b for _, b in pairs), live, node.with_nulls, found.slot)
    )
    return rows.adding({node.found.id: found})


def _with_keys(builder: Builder, rows: Rows, terms: Sequence[Term]) -> tuple[Rows, list[int]]:
    """The keys become columns, with ids that no column of the query has, so that they move with the rows."""
    keys = evaluate_all(builder, rows, terms)
    return rows.adding({-key.id: key for key in keys}), [-key.id for key in keys]
