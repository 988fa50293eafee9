"""Which column a name stands for."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from hanse.apps.sql.language.terms import Ref
from hanse.apps.sql.query import Type
from hanse.model.errors import HanseError, Problem, invalid

_MOST_COLUMNS = 20_000  # a view that uses another twice, which uses another twice, ... grows without limit


class Columns:
    """Makes the columns of one query."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)

    def new(self, type: Type, name: str) -> Ref:
        id = next(self._ids)
        if id > _MOST_COLUMNS:
            raise HanseError(Problem.TOO_LARGE, f"with its views, the query has over {_MOST_COLUMNS:,} columns")
        return Ref(id, type, name)


@dataclass(frozen=True)
class Named:
    table: str
    name: str
    ref: Ref
    merged: bool = False  # by USING into the other table's column, so only its full name finds it


@dataclass(frozen=True)
class Scope:
    columns: tuple[Named, ...] = ()

    def matching(self, table: str, name: str) -> list[Ref]:
        return [column.ref for column in self.of(table) if column.name.casefold() == name.casefold()]

    def of(self, table: str) -> list[Named]:
        """What `table.*` stands for, or without a table `*`."""
        if table:
            return [column for column in self.columns if column.table.casefold() == table.casefold()]
        return [column for column in self.columns if not column.merged]

    def find(self, table: str, name: str) -> Ref:
        found = self.matching(table, name)
        if len(found) == 1:
            return found[0]
        if found:
            raise invalid(f'"{name[:80]}" could be any of {listed(ref.name for ref in found)}; name its table')
        if table and not self.of(table):
            tables = listed(column.table for column in self.columns)
            raise invalid(f'"{table[:80]}" is not among the tables in FROM ({tables})')
        has = listed(column.name for column in self.of(table))
        raise invalid(f'there is no column "{name[:80]}"{f" in {table}" if table else ""} (there are: {has})')


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return (", ".join(distinct[:12]) or "none") + (f" and {len(distinct) - 12} more" if len(distinct) > 12 else "")
