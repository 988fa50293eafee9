"""Writes steps while it tracks where each value is. Nothing reaches a party but through `deliver`, which checks."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hanse.apps.sql import steps
from hanse.apps.sql.language.terms import Ref
from hanse.apps.sql.planning.labels import PLAIN, Barred, Label, against
from hanse.apps.sql.query import Type
from hanse.apps.sql.steps import Form, Slot, Slots, Step


@dataclass(frozen=True)
class Frame:
    id: int
    home: str | None  # the party that has all of it, and alone knows its size. None: both know its size
    what: str


@dataclass(frozen=True)
class Value:
    id: int
    type: Type
    label: Label
    what: str
    nullable: bool = True
    key_of: frozenset[int] = frozenset()  # the scans that it is a column of, or is equal to a column of

    @property
    def slot(self) -> Slot:
        return Slot(self.id, self.type)

    @property
    def ref(self) -> Ref:
        return Ref(self.id, self.type, self.what)

    @property
    def sql(self) -> str:
        return f"c{self.id}"


@dataclass(frozen=True)
class Rows:
    """A relation, somewhere. Only a frame without a home can have a mask, or shared values."""

    frame: Frame
    columns: Mapping[int, Value] = field(default_factory=dict)  # by the ids of the query's columns
    presence: Label = PLAIN  # of the fact that a row is here at all, which seeing any of its values gives away
    mask: Value | None = None  # never null. A row where it is false is gone, though not all may know

    @property
    def values(self) -> list[Value]:
        return [*self.columns.values(), *self.masks]

    @property
    def masks(self) -> list[Value]:
        return [self.mask] if self.mask else []

    def keeping(self, needed: Iterable[int]) -> "Rows":
        return replace(self, columns={id: self.columns[id] for id in sorted(needed) if id in self.columns})

    def adding(self, columns: Mapping[int, Value]) -> "Rows":
        return replace(self, columns={**self.columns, **columns})


def slots(frame: Frame, values: Iterable[Value]) -> Slots:
    return Slots(frame.id, tuple(dict.fromkeys(value.slot for value in values)))


class Builder:
    def __init__(self, parties: Sequence[str]) -> None:
        self.parties = tuple(parties)  # the issuer first
        self.steps: list[Step] = []
        self.learnt: dict[str, list[str]] = {party: [] for party in parties}
        self._ids = itertools.count(1)
        self._holders: dict[int, set[str]] = {}
        self._shared: dict[tuple[int, Form], Value] = {}

    @property
    def issuer(self) -> str:
        return self.parties[0]

    def other(self, party: str) -> str:
        return next(other for other in self.parties if other != party)

    def frame(self, home: str | None, what: str) -> Frame:
        return Frame(next(self._ids), home, what)

    def value(self, type: Type, label: Label, what: str, holders: Iterable[str], nullable: bool = True) -> Value:
        """With no holders, it is secret-shared."""
        value = Value(next(self._ids), type, label, what, nullable)
        self._holders[value.id] = set(holders)
        return value

    def like(self, value: Value, holders: Iterable[str]) -> Value:
        return replace(self.value(value.type, value.label, value.what, holders, value.nullable), key_of=value.key_of)

    def learns(self, party: str, what: str) -> None:
        if what not in self.learnt[party]:
            self.learnt[party].append(what)

    def holders(self, value: Value) -> list[str]:
        return [party for party in self.parties if party in self._holders[value.id]]

    def holder(self, values: Sequence[Value]) -> str | None:
        return next((p for p in self.parties if all(p in self._holders[value.id] for value in values)), None)

    def may_have(self, party: str, rows: Rows, values: Iterable[Value]) -> bool:
        return all(party in self._holders[v.id] or not against(party, v.label | rows.presence) for v in values)

    def place(self, rows: Rows, values: Sequence[Value]) -> str | None:
        """Who can compute on these in the clear. First choice is a party that needs to be sent nothing."""
        allowed = (party for party in self.parties if self.may_have(party, rows, values))
        return rows.frame.home or self.holder(values) or next(allowed, None)

    def deliver(self, party: str, rows: Rows, values: Iterable[Value]) -> None:
        sent = []
        for value in values:
            if party in self._holders[value.id]:
                continue
            if bars := against(party, value.label | rows.presence):
                raise Barred(f"{party} may not see {value.what}", bars)
            assert rows.frame.home is None
            if self._holders[value.id]:
                sent.append(value)
            else:
                self.steps.append(steps.Reveal(party, value.slot))
            self._holders[value.id].add(party)
            self.learns(party, f"{value.what}, for each of {rows.frame.what}")
        if sent:
            self.steps.append(steps.Send(self.other(party), slots(rows.frame, sent)))

    def local(
        self,
        parties: Sequence[str],
        sql: str,
        sources: Sequence[tuple[Frame, Iterable[Value]]],
        frame: Frame,
        outs: Sequence[Value],
    ) -> None:
        """`sql` begins with its columns, without the word SELECT. It may have none."""
        tables = tuple(slots(*source) for source in sources)
        assert all(set(parties) <= self._holders[slot.id] for table in tables for slot in table.slots)
        text = f"SELECT {'' if outs else 'NULL'}{sql}"
        self.steps.append(steps.Local(tuple(parties), text, tables, Slots(frame.id, tuple(out.slot for out in outs))))

    def copy(self, party: str, sources: Sequence[Rows], rest: str, what: str, more: Sequence[Value] = ()) -> Rows:
        """The sources' columns at one party, from `FROM {rest}`, which may also use `more` of the first source."""
        frame = self.frame(party, what)
        old = {id: value for rows in sources for id, value in rows.columns.items()}
        new = {id: self.like(value, [party]) for id, value in old.items()}
        tables = [(rows.frame, [*rows.values, *(more if rows is sources[0] else ())]) for rows in sources]
        self.local([party], f"{', '.join(v.sql for v in old.values())} FROM {rest}", tables, frame, list(new.values()))
        return Rows(frame, new, PLAIN.union(*(rows.presence for rows in sources)))

    def bring(self, party: str, rows: Rows) -> Rows:
        """All that is left of the rows, at one party."""
        if rows.frame.home == party:
            return rows
        rows = self.publish(rows)
        self.deliver(party, rows, rows.values)
        return self.copy(party, [rows], f"t0 WHERE {rows.mask.sql}" if rows.mask else "t0", rows.frame.what)

    def publish(self, rows: Rows) -> Rows:
        """The rows in a frame that both share. They are shuffled, since their order may follow a hidden key."""
        home = rows.frame.home
        if home is None:
            return rows
        frame = self.frame(None, rows.frame.what)
        index = self.value(Type.INT, PLAIN, "", [home])
        self.steps.append(steps.Publish(home, rows.frame.id, frame.id, index.slot))
        self.learns(self.other(home), f"the number of {frame.what}")
        return self.take(rows, index, frame)

    def take(self, rows: Rows, index: Value, frame: Frame, padded: bool = False) -> Rows:
        """Whoever has a value or a share of it must have the index. With `padded`, it may have nulls."""
        taken: dict[int, Value] = {}
        pairs = []
        for value in rows.values:
            if value.id not in taken:
                holders = self._holders[value.id]
                assert (holders or set(self.parties)) <= self._holders[index.id]
                taken[value.id] = self.like(value, holders)
                pairs.append((value.slot, taken[value.id].slot))

        def moved(value: Value) -> Value:
            return replace(value, id=taken[value.id].id, nullable=value.nullable or padded)

        self.steps.append(steps.Take(index.slot, tuple(pairs)))
        columns = {id: moved(value) for id, value in rows.columns.items()}
        return Rows(frame, columns, rows.presence, rows.mask and moved(rows.mask))

    def announce(self, party: str, frame: Frame, index: Value, what: str) -> None:
        """Sends an index. The caller has checked that the grants allow what it shows."""
        self.steps.append(steps.Send(party, slots(frame, [index])))
        self._holders[index.id].add(self.other(party))
        self.learns(self.other(party), what)

    def share(self, frame: Frame, value: Value, form: Form = "value", bits: int = 0) -> Value:
        holders = self.holders(value)
        if not holders:
            return value
        if (value.id, form) not in self._shared:
            type = value.type if form in ("value", "factor", "reciprocal") else Type.INT
            out = self._shared[value.id, form] = self.value(type, value.label, value.what, (), value.nullable)
            self.steps.append(steps.Share(holders[0], frame.id, value.slot, out.slot, form, value.nullable, bits))
        return self._shared[value.id, form]
