"""What a site records of its partners, and of the routes to and from them."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from hanse.model.record import Origin, Record

Way = Literal["direct", "relayed"]


class Standing(StrEnum):
    UNCONFIRMED = "Unconfirmed"  # nothing is pinned, so nothing passes
    FIRST_SEEN = "FirstSeen"  # pinned on the hub's word, as the policy allows
    CONFIRMED = "Confirmed"
    CHANGED = "Changed"  # the hub now shows another key than the pinned one
    REMOVED = "Removed"


class PartnerView(Record, frozen=True, omit_defaults=False):
    name: str
    standing: Standing
    fingerprint: str  # the pinned one; empty if there is none
    offered: str  # the one that the hub last showed, if that is another
    gateway: str  # that it last announced
    since: datetime | None
    sent: int  # bytes, since the site started
    received: int
    met: bool = True  # whether the hub has shown a key under this name


class DomainRoute(Record, frozen=True):
    """How `source` opens streams to `destination`. With no record, it dials the announced gateway or is relayed."""

    source: str
    destination: str
    gateway: str = ""  # dialled in place of the announced one
    relayed: bool = False  # no gateway is dialled
    closed: bool = False
    origin: Origin | None = None

    @property
    def name(self) -> str:
        return f"{self.source}-{self.destination}"


class RouteCheck(Record, frozen=True, omit_defaults=False):
    """One exchange with a partner's site, there and back."""

    way: Way
    seconds: float
    size: int  # bytes each way
    detour: str  # why the gateway was not used, if there is one
