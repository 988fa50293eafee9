"""The calls by which hubs become peers, and those that peers make of each other."""

from datetime import datetime
from typing import ClassVar

from hanse.model.calls import Call, Verdict
from hanse.model.jobs import JobSpec, Party
from hanse.model.membership import INVITATION_SECONDS, Invitation
from hanse.model.people import Role
from hanse.model.record import Record


class PeerView(Record, frozen=True, omit_defaults=False):
    name: str
    state: str  # Linked, Unlinked, Invited or Expired
    since: datetime  # of an invitation: when it expires
    domains: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()  # empty if it is the one that dials
    fingerprint: str = ""
    problem: str = ""


class PeerList(Record, frozen=True, omit_defaults=False):
    peers: tuple[PeerView, ...]


class ListPeers(Call[PeerList], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER


# The operator's


class InvitePeer(Call[Invitation], frozen=True):
    """For the hub that has the domain `name`. Voids an earlier invitation for it."""

    name: str
    lifetime: float = INVITATION_SECONDS


class AcceptPeer(Call[PeerView], frozen=True):
    invitation: str


class RemovePeer(Call[None], frozen=True):
    """By its name or one of its domains. Also voids an invitation."""

    name: str


# Between peers only


class Announce(Call[None], frozen=True):
    """The first call on every link, and again after a change."""

    domains: dict[str, str]  # name -> its root; empty until it has enrolled


class Deliver(Call[bytes], frozen=True):
    """Letters about shared jobs. The answer, which may hold letters too, comes once they are durable."""

    letters: bytes


class CompleteParties(Call[tuple[Party, ...]], frozen=True):
    """A hub fills in its own domains' programs and queues, as only it knows them."""

    initiator: str
    namespace: str
    parties: tuple[Party, ...]


class ReviewDraft(Call[Verdict], frozen=True):
    """Passed on to that domain's site. Nothing is stored."""

    domain: str
    spec: JobSpec


class Farewell(Call[None], frozen=True):
    """The caller has removed this hub as a peer."""
