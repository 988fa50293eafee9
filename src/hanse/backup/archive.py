"""A backup's format: a gzipped tar file of a home folder, whose first member is `backup.json`."""

from datetime import datetime
from pathlib import PurePosixPath

from msgspec import Struct

from hanse.store.formats import StoreKind

VERSION = 1
LABEL = "backup.json"
HUB_STORE = PurePosixPath("hub/hub.db")


class Label(Struct, frozen=True):
    version: int
    hanse: str
    role: str  # the command that the home is for
    made_at: datetime
    stores: dict[str, StoreKind]  # by path; each is an SQLite file, in the format that it had
    with_tables: bool
