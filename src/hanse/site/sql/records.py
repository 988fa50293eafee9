"""What a broker stores, and what brokers tell each other."""

from datetime import datetime
from enum import StrEnum

from hanse.apps.sql.query import GROUP_THRESHOLD, Grant, SqlTable, SqlView
from hanse.model.record import Record


class Charter(Record, frozen=True):
    """The terms that a member accepts. They never change, so the creator cannot lower the threshold later."""

    uid: str  # a deleted project's id may be used again; this is not
    id: str
    creator: str
    created_at: datetime
    name: str = ""
    description: str = ""
    group_threshold: int = GROUP_THRESHOLD
    result_seconds: int = 0  # how long a result is kept; 0: the default
    conf: str = "{}"  # as its creator wrote it, in JSON


class Share(Record, frozen=True):
    """One member's part of a project. Only that member changes it, and only from that member is it believed."""

    tables: tuple[SqlTable, ...] = ()
    views: tuple[SqlView, ...] = ()
    grants: tuple[Grant, ...] = ()  # on its own tables
    members: tuple[str, ...] = ()  # counts in the creator's alone
    archived: bool = False


class Project(Record, frozen=True):
    charter: Charter
    shares: dict[str, Share]  # by member

    @property
    def members(self) -> tuple[str, ...]:
        return self.shares[self.charter.creator].members

    @property
    def archived(self) -> bool:
        return any(share.archived for share in self.shares.values())


class Decision(StrEnum):
    UNDECIDED = "UNDECIDED"
    ACCEPTED = "ACCEPTED"
    DECLINED = "DECLINED"
    INVALID = "INVALID"  # a later one has taken its place, or its project or sender has gone


class Invitation(Record, frozen=True):
    number: int  # at this site
    code: str  # at both
    charter: Charter
    members: tuple[str, ...]
    invitee: str
    postscript: str = ""
    decision: Decision = Decision.UNDECIDED


class Ticket(Record, frozen=True):
    """A query that this site has planned and accepted."""

    job: str
    project: str
    parties: tuple[str, ...]  # the issuer first
    tables: tuple[SqlTable, ...]
    grants: tuple[Grant, ...]  # this domain's own, on which it was accepted
    accepted_at: float
    expires_at: float  # of the order; once it has ended, of this record and the result
    # At the issuer only:
    id: str = ""  # by which its caller knows it
    start_seconds: int = 0
    result_seconds: int = 0
    columns: tuple[str, ...] = ()  # of its result, whose file has none of the query's names
    notes: tuple[str, ...] = ()
    ended_at: float | None = None
    failure: str = ""


# Between brokers


class Invite(Record, frozen=True, tag=True):
    code: str
    charter: Charter
    members: tuple[str, ...]
    postscript: str = ""


class Respond(Record, frozen=True, tag=True):
    """Answered by the creator's Share."""

    code: str
    accepts: bool


class AskShare(Record, frozen=True, tag=True):
    project: str
    uid: str


class Propose(Record, frozen=True, tag=True):
    """It carries no grant and no plan. Answered by the digest of the plan that the partner makes for itself."""

    project: str
    uid: str
    job: str  # empty: only check it
    text: str
    now: int
    seconds: int  # within which its engine may start


class Withdraw(Record, frozen=True, tag=True):
    job: str


Letter = Invite | Respond | AskShare | Propose | Withdraw
