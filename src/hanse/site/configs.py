"""A domain's configs: named texts, often secret, for its data sources and its apps' templates."""

from collections.abc import Iterable, Mapping

from hanse.model.errors import HanseError, Problem, invalid
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

_KEY_CHARS = 253
_TOTAL_BYTES = 2**21


class Configs:
    def __init__(self, store: SiteStore) -> None:
        self._shelf: Shelf[str] = store.shelf("configs", str)

    def values(self) -> dict[str, str]:
        return dict(self._shelf.items())

    def read(self, keys: Iterable[str]) -> dict[str, str]:
        """Leaves out those that are not set."""
        values = self.values()
        return {key: values[key] for key in keys if key in values}

    def change(self, changes: Mapping[str, str | None]) -> None:
        """All or none. `None` deletes."""
        for key in changes:
            if len(key) > _KEY_CHARS or not key.isprintable() or key != key.strip():
                raise invalid(f"the key {key[:40]!r} must be up to {_KEY_CHARS} printable characters, unpadded")
        after = self.values() | dict(changes)
        if sum(len(f"{key}{value}".encode()) for key, value in after.items() if value is not None) > _TOTAL_BYTES:
            raise HanseError(Problem.TOO_LARGE, f"a domain's configs may hold {_TOTAL_BYTES >> 20} MiB together")
        self._shelf.update(changes)
