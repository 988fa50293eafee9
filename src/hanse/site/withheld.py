"""Apps' own words that the policy keeps from the hub, put back for this domain's people."""

import contextlib
import time
from typing import TypeVar, cast

import msgspec

from hanse.model.errors import HanseError
from hanse.model.jobs import JobSpec
from hanse.model.reasons import Reason
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

T = TypeVar("T")
_KEPT = 50_000
_TRIM_EVERY = 1000


class Withheld:
    def __init__(self, store: SiteStore) -> None:
        self._shelf: Shelf[tuple[float, Reason]] = store.shelf("withheld", tuple[float, Reason])
        self._writes = 0

    def keep(self, key: str, reason: Reason) -> None:
        with contextlib.suppress(HanseError):  # on a full disk the exit must still be reported
            self._shelf.put(key, (time.time(), reason))
            if self._writes % _TRIM_EVERY == 0:
                oldest_first = sorted(self._shelf.items(), key=lambda item: item[1][0])
                self._shelf.update({key: None for key, _ in oldest_first[:-_KEPT]})
        self._writes += 1

    def restore(self, value: T) -> T:
        """`value` with every reason of ours made whole."""
        if isinstance(value, Reason):
            kept = self._shelf.get(value.withheld) if value.withheld else None
            return cast(T, kept[1]) if kept and kept[1].party == value.party else value
        if isinstance(value, tuple):
            return cast(T, tuple(map(self.restore, value)))
        if isinstance(value, msgspec.Struct) and not isinstance(value, JobSpec):
            return type(value)(*map(self.restore, msgspec.structs.astuple(value)))
        return value
