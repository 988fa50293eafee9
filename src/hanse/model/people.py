"""The people of a domain, and how much each may do."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

ADMIN = "admin"  # the holder of the token that a site was set up with


class Role(StrEnum):
    VIEWER = "viewer"  # reads jobs, logs, queues and what tables there are
    SUBMITTER = "submitter"  # also submits and steers jobs, and reads and writes rows
    ADMIN = "admin"  # also approves, and changes apps, queues, sources, grants and tokens

    def covers(self, needed: "Role") -> bool:
        return _RANKS[self] >= _RANKS[needed]


_RANKS = {role: rank for rank, role in enumerate(Role)}


class Me(Struct, frozen=True):
    domain: str
    name: str
    role: Role


class PersonView(Struct, frozen=True):
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None


class IssuedToken(PersonView, frozen=True):
    token: str  # shown this once
