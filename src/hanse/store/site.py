"""A site's store."""

from pathlib import Path
from typing import Any, TypeVar

from hanse.store.database import Database
from hanse.store.shelf import Shelf

T = TypeVar("T")


class SiteStore(Database):
    def __init__(self, path: Path | None) -> None:
        super().__init__(path, "site")

    def shelf(self, name: str, type: type[T] | Any) -> Shelf[T]:
        return Shelf(self, name, type)
