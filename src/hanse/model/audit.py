"""What a site's audit log holds."""

from datetime import datetime

from msgspec import Struct

HUB = "@hub"  # as `who`; no person can have these names
SITE = "@site"


class Entry(Struct, frozen=True):
    number: int  # from 1
    at: datetime
    who: str
    action: str  # "noun.verb"
    subject: str
    detail: str
    refused: bool
    previous: str  # the hash of the entry before it
    hash: str = ""
    version: int = 1


class AuditPage(Struct, frozen=True):
    entries: tuple[Entry, ...]  # newest first
    next: int | None  # pass as `before` for the next page


class Verification(Struct, frozen=True):
    entries: int  # how many were sound
    head: str  # the hash of the last of them
    fault: str | None
    first: int = 1  # the number of the oldest entry that is kept
