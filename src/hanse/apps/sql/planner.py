"""Plans a query and checks it against the grants. The same query and grants give the same plan at every party."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from hanse.apps.sql.language.reading import read_query
from hanse.apps.sql.language.relations import Aggregate, Scan, Selection
from hanse.apps.sql.planning.builder import Builder
from hanse.apps.sql.planning.labels import Bar, Barred
from hanse.apps.sql.planning.lowering import Levels, Lowering, walk
from hanse.apps.sql.query import Grant, Level, MissingGrant, NotGranted, Query, SqlTable, SqlView, Type, Unsupported
from hanse.apps.sql.steps import SecureStep, Slots, Step
from hanse.model.errors import HanseError, Problem, invalid

_MOST_WEAKENED = 5  # each takes up to seven more plans


@dataclass(frozen=True)
class Output:
    name: str
    type: Type


@dataclass(frozen=True)
class Plan:
    parties: tuple[str, ...]  # the issuer first
    tables: tuple[SqlTable, ...]
    views: tuple[SqlView, ...]
    outputs: tuple[Output, ...]
    steps: tuple[Step, ...]
    result: Slots
    learnt: Mapping[str, tuple[str, ...]]  # by each party, about the other's data
    notes: tuple[str, ...]

    @property
    def needs_spu(self) -> bool:
        return any(isinstance(step, SecureStep) for step in self.steps)

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode((self.parties, self.steps, self.result))).hexdigest()


def plan_query(query: Query) -> Plan:
    """Raises NotGranted, Unsupported, or another HanseError for a query that is wrong in itself."""
    if query.group_threshold < 1:
        raise invalid(f"the group threshold must be at least 1, not {query.group_threshold}")
    levels = {_key(grant): grant.level for grant in query.grants}
    with _not_too_deep():
        selection = read_query(query)
        try:
            return _plan(query, selection, levels)
        except Barred as barred:
            raise NotGranted(barred.why, _missing(query, selection, levels, barred)) from None


def check_view(query: Query) -> None:
    """Grants are not looked at: they apply when the view is used."""
    with _not_too_deep():
        read_query(query)


@contextmanager
def _not_too_deep() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise HanseError(Problem.TOO_LARGE, "the query is nested too deeply") from None


def _plan(query: Query, selection: Selection, levels: Levels) -> Plan:
    nodes = list(walk(selection.relation))
    tables = tuple(dict.fromkeys(node.table for node in nodes if isinstance(node, Scan)))
    parties = tuple(dict.fromkeys([query.issuer, *(table.owner for table in tables)]))
    if len(parties) > 2:
        raise Unsupported(
            f"a query across {len(parties)} parties ({', '.join(parties)})", "the issuer and one other can take part"
        )
    builder = Builder(parties)
    result = Lowering(builder, levels, query.group_threshold).result(selection)
    outputs = tuple(Output(name, ref.type) for name, ref in zip(selection.names, selection.columns, strict=True))
    notes = []
    if query.group_threshold > 1 and any(isinstance(node, Aggregate) and node.withholds for node in nodes):
        notes.append(f"groups of fewer than {query.group_threshold} rows are left out")
    learnt = {party: tuple(facts) for party, facts in builder.learnt.items()}
    return Plan(parties, tables, selection.views, outputs, tuple(builder.steps), result, learnt, tuple(notes))


def _key(grant: Grant) -> tuple[str, str, str]:
    return grant.table.casefold(), grant.column.casefold(), grant.party


def _missing(query: Query, selection: Selection, levels: Levels, barred: Barred) -> tuple[MissingGrant, ...]:
    """Tries the weakest grants that would get past each refusal, until none is left."""
    asked: dict[tuple[str, str, str], MissingGrant] = {}
    owners = {table.name: table.owner for table in query.tables}
    while True:
        wanted: dict[Grant, set[Level]] = {}
        for bar in _worth_changing(barred.bars):
            wanted.setdefault(bar.grant, set()).add(bar.would_do or Level.PLAINTEXT)
        for grant, options in wanted.items():
            earlier = asked.get(_key(grant))
            options |= {earlier.grant.level} if earlier else set()
            options = options - {Level.ENCRYPTED_ONLY} or options  # every level allows what that one does
            # A column has one level for a party. If that must serve two purposes, only PLAINTEXT does.
            level = options.pop() if len(options) == 1 and grant.level not in options else Level.PLAINTEXT
            present = earlier.present if earlier else grant.level
            asked[_key(grant)] = MissingGrant(owners[grant.table], replace(grant, level=level), present)
        try:
            _plan(query, selection, {**levels, **{key: missing.grant.level for key, missing in asked.items()}})
        except Barred as further:
            barred = further
            continue
        except Unsupported:
            pass
        return _weakened(query, selection, levels, [asked[key] for key in sorted(asked)])


def _weakened(
    query: Query, selection: Selection, levels: Levels, asked: list[MissingGrant]
) -> tuple[MissingGrant, ...]:
    """One level may serve two uses after all: a comparison of a column may end up inside its sum."""
    plain = [place for place, missing in enumerate(asked) if missing.grant.level == Level.PLAINTEXT]
    for place in plain[:_MOST_WEAKENED]:
        for level in sorted(set(Level) - {Level.UNKNOWN, Level.PLAINTEXT, asked[place].present}):
            trial = [*asked]
            trial[place] = replace(asked[place], grant=replace(asked[place].grant, level=level))
            with suppress(Barred, Unsupported):
                _plan(query, selection, {**levels, **{_key(missing.grant): missing.grant.level for missing in trial}})
                asked = trial
                break
    return tuple(asked)


def _worth_changing(bars: frozenset[Bar]) -> frozenset[Bar]:
    """A grant of the right level may be in the way only because a wrong one is mixed with it."""
    return frozenset(bar for bar in bars if bar.would_do != bar.grant.level) or bars
