"""Calls about what a site keeps to itself: sources, configs, certificates and logs."""

from collections.abc import AsyncGenerator
from typing import Any, ClassVar

from hanse.model.calls import Call
from hanse.model.grants import DeleteGrant, ListGrants, PutGrant
from hanse.model.people import Role
from hanse.model.record import Record
from hanse.model.tables import Credentials, Source


class DeleteTable(Call[None], frozen=True):
    needs: ClassVar[Role] = Role.SUBMITTER

    name: str
    with_content: bool = False  # whoever wrote it, so this takes an admin, and never comes from the hub


class SourceNotes(Record, frozen=True):
    """What was said about a source besides where it is."""

    title: str = ""
    direct: bool = False  # apps may open its files by their paths
    config_key: str = ""  # the config that its address and credentials come from
    written: str = ""  # its address in its dialect's words: JSON, without credentials


class NotedSource(Record, frozen=True):
    source: Source
    notes: SourceNotes


class ListSources(Call[tuple[NotedSource, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER


class PutSource(Call[None], frozen=True):
    """The source is not tried out."""

    source: Source
    credentials: Credentials | None  # None: those that it has
    notes: SourceNotes
    replace: bool

    @property
    def name(self) -> str:
        return self.source.name


class DeleteSource(Call[None], frozen=True):
    name: str


class ChangeConfigs(Call[None], frozen=True):
    """All or none."""

    values: dict[str, str | None]  # None deletes

    @property
    def name(self) -> str:
        return ", ".join(self.values)[:500]


class ReadConfigs(Call[dict[str, str]], frozen=True):
    """Leaves out keys that are not set."""

    keys: tuple[str, ...]

    @property
    def name(self) -> str:
        return ", ".join(self.keys)[:500]


class IssueCertificate(Call[tuple[str, str, str]], frozen=True):
    """A new RSA key, its certificate and that of the authority, in PEM. No hub or site trusts that authority."""

    subject: dict[str, str]  # by the short names of RFC 4514
    seconds: int
    pkcs8: bool  # else PKCS #1

    @property
    def name(self) -> str:
        return self.subject.get("CN", "")[:64]


class ReadLog(Call[AsyncGenerator[bytes]], frozen=True):
    """One replica's output, through all its attempts."""

    needs: ClassVar[Role] = Role.VIEWER

    name: str
    task: str
    role: str
    replica: int
    follow: bool


Delegable = DeleteTable | ListSources | PutSource | DeleteSource | PutGrant | ListGrants | DeleteGrant


class ForSite(Call[Any], frozen=True):
    """The operator acts for a domain, if its policy trusts the hub. No answer holds a secret or a row."""

    domain: str
    call: Delegable
