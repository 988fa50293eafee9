"""Records of one type, by key."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import msgspec
import sqlalchemy as sa

from hanse.store.database import Database
from hanse.store.prepared import Prepared
from hanse.store.schema import records

T = TypeVar("T")

_ON_SHELF = records.c.shelf == sa.bindparam("on")
_AT_KEY = records.c.key == sa.bindparam("at")
_GET = Prepared(sa.select(records.c.body).where(_ON_SHELF, _AT_KEY))
_ITEMS = sa.select(records.c.key, records.c.body).where(_ON_SHELF)
_DELETE = Prepared(records.delete().where(_ON_SHELF, _AT_KEY))
_INSERT = Prepared(records.insert())


class Shelf(Generic[T]):
    def __init__(self, database: Database, name: str, type: type[T] | Any) -> None:
        self._database = database
        self._name = name
        self._decode = msgspec.json.Decoder(type).decode

    def get(self, key: str) -> T | None:
        rows = self._database.read(_GET, on=self._name, at=key)
        return self._decode(rows[0][0]) if rows else None

    def items(self) -> list[tuple[str, T]]:
        """In the keys' order, whatever the database's collation."""
        rows = sorted(self._database.read(_ITEMS, on=self._name), key=lambda row: row[0])
        return [(key, self._decode(body)) for key, body in rows]

    def put(self, key: str, value: T) -> None:
        self.update({key: value})

    def delete(self, key: str) -> bool:
        if existed := self.get(key) is not None:
            self.update({key: None})
        return existed

    def update(self, changes: Mapping[str, T | None]) -> None:
        """All or none. `None` deletes."""
        self._database.commit(lambda connection: self.write(connection, changes))

    def write(self, connection: sa.Connection, changes: Mapping[str, T | None]) -> None:
        """As part of the caller's transaction."""
        for key, value in changes.items():
            _DELETE.write(connection, [{"on": self._name, "at": key}])
            if value is not None:
                _INSERT.write(connection, [{"shelf": self._name, "key": key, "body": msgspec.json.encode(value)}])
