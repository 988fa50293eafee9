"""Does one party's part of each step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from hanse.apps.progress import Progress
from hanse.apps.sql import steps
from hanse.apps.sql.engine import secrets
from hanse.apps.sql.engine.arithmetic import compute, truth
from hanse.apps.sql.engine.clear import ARROW_TYPES, MOST_ROWS, Database, load, random_order, too_many_rows
from hanse.apps.sql.engine.folding import Folding, fold_all, fold_hidden_groups, fold_known_groups
from hanse.apps.sql.engine.link import Link
from hanse.apps.sql.engine.matching import Matcher
from hanse.apps.sql.engine.ring import Ring, Shares
from hanse.apps.sql.engine.secrets import MOST_SHARED_ROWS, Secret
from hanse.apps.sql.engine.sorting import among, digits, ranks
from hanse.apps.sql.planner import Plan
from hanse.apps.sql.steps import Slot, Slots
from hanse.model.tables import StagedInput

_MOST_PAIRS = 4_000_000


@dataclass(frozen=True)
class Partner:
    link: Link
    matcher: Matcher
    ring: Ring | None  # None unless both parties have spu


class Execution:
    def __init__(self, me: str, tables: Mapping[str, StagedInput], database: Database, partner: Partner | None) -> None:
        """`tables` are this party's, by their names in the project."""
        self._me, self._tables, self._database, self._maybe_partner = me, tables, database, partner
        self._sizes: dict[int, int] = {}
        self._clear: dict[int, pa.Array] = {}
        self._secret: dict[int, Secret] = {}

    def run(self, plan: Plan, progress: Progress) -> list[pa.Array] | None:
        """The result's columns, at the issuer."""
        last_use = {slot.id: number for number, step in enumerate(plan.steps) for slot in _slots_in(step)}
        last_use |= {slot.id: len(plan.steps) for slot in plan.result.slots}
        for number, step in enumerate(plan.steps):
            if isinstance(step, steps.SecureStep):
                assert self._partner.ring
                self._secure_step(step, self._partner.ring)
            else:
                self._step(step)
            for slot in _slots_in(step):
                if last_use[slot.id] == number:
                    self._clear.pop(slot.id, None)
                    self._secret.pop(slot.id, None)
            progress((number + 1) / len(plan.steps))
        return self._columns(plan.result) if self._me == plan.parties[0] else None

    @property
    def _partner(self) -> Partner:
        assert self._maybe_partner
        return self._maybe_partner

    def _columns(self, what: Slots) -> list[pa.Array]:
        return [self._clear[slot.id] for slot in what.slots]

    def _store(self, into: Slots, rows: int, columns: Sequence[pa.Array]) -> None:
        assert self._sizes.setdefault(into.frame, rows) == rows
        self._clear.update((slot.id, column) for slot, column in zip(into.slots, columns, strict=True))

    def _step(self, step: steps.ClearStep) -> None:
        me, sizes = self._me, self._sizes
        match step:
            case steps.Load(party, table, names, into):
                if party == me:
                    rows, columns = load(self._tables[table], names, [slot.type for slot in into.slots])
                    if self._maybe_partner:  # a table's own order may follow a secret, and LIMIT would show it
                        order = random_order(rows)
                        columns = [column.take(order) for column in columns]
                    self._store(into, rows, columns)
            case steps.Local(parties, sql, sources, into):
                if me in parties:
                    tables = [
                        (sizes[s.frame], {f"c{slot.id}": self._clear[slot.id] for slot in s.slots}) for s in sources
                    ]
                    self._store(into, *self._database.run(sql, tables, [slot.type for slot in into.slots]))
            case steps.Publish(party, source, frame, index):
                if party != me:
                    sizes[frame] = self._partner.link.receive_number(MOST_ROWS)
                    return
                sizes[frame] = sizes[source]
                self._partner.link.send_number(sizes[frame])
                if index:
                    self._clear[index.id] = random_order(sizes[frame])
            case steps.Stack(frame, parts):
                if all(part in sizes for part in parts):
                    sizes[frame] = sum(sizes[part] for part in parts) if parts else 1
            case steps.Product(left, right, into):
                rows = sizes[left] * sizes[right]
                if rows > max(_MOST_PAIRS, sizes[left], sizes[right]):
                    raise too_many_rows(
                        "a join across parties that has no equality, and so takes all pairs,", _MOST_PAIRS
                    )
                numbers = pa.arange(0, rows)
                lefts = pc.divide(numbers, max(sizes[right], 1))
                self._store(into, rows, [lefts, pc.subtract(numbers, pc.multiply(lefts, sizes[right]))])
            case steps.Take(index, pairs):
                if index.id in self._clear:
                    self._take(self._clear[index.id], pairs)
            case steps.Send(sender, what):
                link, rows = self._partner.link, sizes[what.frame]
                if sender == me:
                    link.send_columns(self._columns(what))
                else:
                    self._store(what, rows, link.receive_columns([ARROW_TYPES[slot.type] for slot in what.slots], rows))
            case steps.Match(left, right, outer, into):
                side = 0 if left.party == me else 1
                rows_here = self._partner.matcher.match(self._columns((left, right)[side].of), not side, outer)
                self._store(Slots(into.frame, (into.slots[side],)), len(rows_here), [rows_here])
            case steps.Lookup(asker, other, answer, out):
                if asker.party == me:
                    self._clear[out.id] = self._partner.matcher.ask(self._columns(asker.of), answer)
                else:
                    self._partner.matcher.offer(self._columns(other.of), answer)

    def _take(self, index: pa.Array, pairs: Sequence[tuple[Slot, Slot]]) -> None:
        for source, out in pairs:
            if source.id in self._clear:
                self._clear[out.id] = self._clear[source.id].take(index)
            elif source.id in self._secret:
                assert self._partner.ring
                self._secret[out.id] = secrets.take(self._partner.ring, self._secret[source.id], index.to_pylist())

    def _secure_step(self, step: steps.SecureStep, ring: Ring) -> None:
        me, secret = self._me, self._secret

        def of(slots: Iterable[Slot]) -> list[Secret]:
            return [secret[slot.id] for slot in slots]

        def keep(slots: Iterable[Slot], values: Iterable[Secret]) -> None:
            secret.update((slot.id, value) for slot, value in zip(slots, values, strict=True))

        def bits(slot: Slot | None) -> Shares | None:
            return truth(ring, secret[slot.id]) if slot else None

        def foldings(totals: Iterable[steps.Total]) -> list[Folding]:
            return [Folding(ring, total.function, secret[total.argument.id]) for total in totals]

        match step:
            case steps.Share(party, frame, source, out):
                if self._sizes[frame] > MOST_SHARED_ROWS:
                    raise too_many_rows("a step that needs secure computation", MOST_SHARED_ROWS)
                column = self._clear[source.id] if party == me else None
                secret[out.id] = secrets.share(ring, step, column, self._sizes[frame])
            case steps.Reveal(receiver, slot):
                if (column := secrets.reveal(ring, secret[slot.id], receiver == me)) is not None:
                    self._clear[slot.id] = column
            case steps.Secure(op, args, out):
                secret[out.id] = compute(ring, op, of(args), out.type)
            case steps.Concatenate(parts, out):
                secret[out.id] = secrets.concatenate(ring, of(parts))
            case steps.Fold(frame, groups, totals):
                known = self._columns(groups.of)[0].to_pylist() if groups and groups.party == me else None
                for total, folding in zip(totals, foldings(totals), strict=True):
                    folded = (
                        fold_known_groups(ring, folding, self._sizes[frame], known) if groups else fold_all(folding)
                    )
                    secret[total.out.id] = folded
            case steps.SortedFold(frame, keys, live, carried, totals, threshold):
                self._sizes[frame], results = fold_hidden_groups(
                    ring, of(keys), bits(live), of(pair[0] for pair in carried), foldings(totals), threshold
                )
                keep([*(pair[1] for pair in carried), *(total.out for total in totals)], results)
            case steps.Rank(frame, partition, order, outs):
                groups_key = [digit for value in of(partition) for digit in digits(ring, value)]
                order_key = [
                    d for key in order for d in digits(ring, secret[key.slot.id], key.descending, key.nulls_first)
                ]
                found = ranks(ring, self._sizes[frame], groups_key, order_key, [function for function, _ in outs])
                keep((out for _, out in outs), found)
            case steps.Among(keys, others, others_live, with_nulls, out):
                secret[out.id] = among(ring, of(keys), of(others), bits(others_live), with_nulls)


def _slots_in(part: object) -> list[Slot]:
    if isinstance(part, Slot):
        return [part]
    inner = (
        part if isinstance(part, tuple) else [getattr(part, name) for name in getattr(part, "__struct_fields__", ())]
    )
    return [slot for item in inner for slot in _slots_in(item)]
