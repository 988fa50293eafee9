"""Apps' own words that the policy keeps from the hub, put back for this domain's people."""

import time
from typing import TypeVar, cast

import msgspec
from msgspec.structs import replace

from hanse.model.jobs import JobSpec
from hanse.model.reasons import Reason
from hanse.model.record import Record
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

T = TypeVar("T")
_KEPT = 50_000
_TRIM_EVERY = 1000


class _Words(Record, frozen=True):
    at: float
    reason: Reason
    public: str


class Withheld:
    def __init__(self, store: SiteStore) -> None:
        self._shelf: Shelf[_Words] = store.shelf("withheld", _Words)
        self._writes = 0

    def keep(self, key: str, reason: Reason, public: str) -> None:
        self._shelf.put(key, _Words(time.time(), reason, public))
        if self._writes % _TRIM_EVERY == 0:
            oldest_first = sorted(self._shelf.items(), key=lambda item: item[1].at)
            self._shelf.update({key: None for key, _ in oldest_first[:-_KEPT]})
        self._writes += 1

    def restore(self, value: T) -> T:
        """`value` with every reason of ours made whole."""
        if isinstance(value, Reason):
            return cast(T, self._whole(value))
        if isinstance(value, tuple):
            return cast(T, tuple(map(self.restore, value)))
        if isinstance(value, msgspec.Struct) and not isinstance(value, JobSpec):
            return type(value)(*map(self.restore, msgspec.structs.astuple(value)))
        return value

    def _whole(self, reason: Reason) -> Reason:
        if not reason.withheld:
            return reason
        kept, reason = self._shelf.get(reason.withheld), replace(reason, withheld=msgspec.UNSET)
        if kept is None or kept.reason.party != reason.party:
            return reason
        # The hub may have put words of its own in front, and given advice for its own code.
        lead, found, _ = reason.message.rpartition(kept.public)
        if not found:
            return reason
        next = (kept.reason.next or reason.next) if reason.code is kept.reason.code else reason.next
        return replace(reason, message=lead + kept.reason.message, next=next)
