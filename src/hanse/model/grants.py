"""A domain's standing permission for a partner's jobs to read one table without asking a person."""

from datetime import datetime
from typing import ClassVar, Literal

from hanse.model.calls import Call
from hanse.model.people import Role
from hanse.model.record import Record


class Grant(Record, frozen=True, omit_defaults=False, forbid_unknown_fields=True):
    table: str
    to: str  # a domain
    name: str = ""  # made up if empty
    expires_at: datetime | None = None
    uses: int | None = None  # runs; None: any number
    components: tuple[str, ...] = ()  # names of apps, or of components within one; empty: any
    initiator: str = ""  # if set, only its jobs
    job: str = ""  # if set, only a job of this name
    config: str = ""  # if set, only a task with exactly this config
    description: dict[str, str] = {}


class Use(Record, frozen=True, omit_defaults=False):
    at: datetime
    job: str
    job_id: str
    run: int
    component: str
    outputs: tuple[str, ...]


class GrantView(Record, frozen=True, omit_defaults=False):
    grant: Grant
    author: str
    state: Literal["Ready", "Expired", "UsedUp"]
    used: int
    latest_uses: tuple[Use, ...]  # oldest first
    signature: str  # the author's, in hexadecimal


class PutGrant(Call[GrantView], frozen=True):
    """A grant that is replaced keeps its count of uses."""

    grant: Grant
    replace: bool = False  # else EXISTS


class ListGrants(Call[tuple[GrantView, ...]], frozen=True):
    needs: ClassVar[Role] = Role.VIEWER

    author: str = ""  # a partner, whose site is then asked what it grants to this domain


class DeleteGrant(Call[None], frozen=True):
    name: str
