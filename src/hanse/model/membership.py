"""The calls by which domains join and leave a hub, and agents a site."""

from datetime import datetime

from hanse.model.calls import Call
from hanse.model.record import Record

INVITATION_SECONDS = 86_400.0


class Invitation(Record, frozen=True):
    """Shown once: the server keeps only the token's hash."""

    name: str
    join: str
    token: str  # which `join` holds
    expires_at: datetime


# The operator's, at the hub


class InviteDomain(Call[Invitation], frozen=True):
    """Voids the domain's earlier join string. CONFLICT while the domain has a key that is not revoked."""

    name: str
    new: bool = True  # EXISTS if the hub has the domain. With False: NOT_FOUND if it never had.
    lifetime: float = INVITATION_SECONDS


class ShowInvitation(Call[Invitation | None], frozen=True):
    """The domain's join string, while it can be used. The hub holds it in memory alone, so a restart loses it."""

    name: str


class RevokeDomain(Call[None], frozen=True):
    """Its key and its join string stop working. It keeps its name, queues and jobs."""

    name: str


class RemoveDomain(Call[None], frozen=True):
    name: str


# A domain's admin's, at its site


class InviteAgent(Call[Invitation], frozen=True):
    name: str
    lifetime: float = INVITATION_SECONDS


class RevokeAgent(Call[None], frozen=True):
    name: str


# Between the hub and the sites only


class BarAgents(Call[None], frozen=True):
    """A site's revoked agents, said on every new link. The hub adds them to those that it knows."""

    memberships: tuple[str, ...]


class DropPartner(Call[None], frozen=True):
    """The hub has removed a domain, or revoked its key."""

    domain: str
    fingerprints: tuple[str, ...]  # of the keys that no longer count
    removed: bool
    at: float = 0  # a peer may come back with the same key, and be removed again
