"""A domain's signed word that one run of one job may go ahead, and what its approver is shown first."""

from datetime import datetime
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from hanse.model.calls import Call
from hanse.model.people import Role
from hanse.model.record import Record, digest


class SignedRun(Record, frozen=True):
    domain: str
    job_id: str
    run: int
    digest: str  # of the spec
    expires_at: int
    signature: str = ""  # by the domain's root key, in hexadecimal

    @property
    def statement(self) -> bytes:
        """What is signed. The prefix keeps a signature that was made for another purpose from passing as one."""
        return b"hanse consent 1\n" + digest(replace(self, signature="")).encode()


class ProgramTerms(Struct, frozen=True):
    role: str
    app: str  # empty for the domain's own command
    content: str  # as a policy names it
    command: tuple[str, ...]
    image: str
    replicas: int
    queue: str


class TableTerms(Struct, frozen=True):
    name: str
    columns: tuple[str, ...]  # all of them, as the app is given the whole table
    keys: tuple[str, ...]  # those that the built-in PSI compares; empty for another app
    exists: bool  # else an earlier task is to write it


class ResultTerms(Struct, frozen=True):
    domain: str
    table: str


class TaskTerms(Struct, frozen=True):
    """This domain's part of one task."""

    name: str
    parties: tuple[str, ...]
    programs: tuple[ProgramTerms, ...]
    tables: tuple[TableTerms, ...]
    results: tuple[ResultTerms, ...]  # at every party
    disclosure: str  # what the others learn
    config: str


class Terms(Struct, frozen=True):
    name: str
    run: int
    digest: str  # of the job, its run and its spec. An approval that quotes it is for nothing else
    initiator: str
    tasks: tuple[TaskTerms, ...]
    approved_by: str | None  # at this domain: a person, "@policy", "@grants" or "@hub"
    expires_at: datetime | None
    signatures: tuple[SignedRun, ...]  # each was checked against the key that this site has pinned


class GetTerms(Call[Terms], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER

    name: str
