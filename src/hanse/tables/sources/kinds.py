"""Gives each kind of source its storage."""

from pathlib import Path

from hanse.model.errors import invalid
from hanse.model.tables import Credentials, Source
from hanse.tables.sources.folder import Folder
from hanse.tables.sources.mysql import Database
from hanse.tables.sources.postgresql import Schema
from hanse.tables.sources.s3 import Bucket
from hanse.tables.sources.storage import Storage


def storage_of(source: Source, credentials: Credentials) -> Storage:
    """Refuses a source that is written wrongly, without repeating it: it may hold a password."""
    match source.kind:
        case "folder":
            if not source.url.startswith("/") or not source.url.isprintable():
                raise invalid("a folder source needs an absolute path on the site's machine")
            if source != Source(source.name, "folder", source.url) or credentials != Credentials():
                raise invalid("a folder source takes a path and nothing else")
            return Folder(source.name, Path(source.url))
        case "s3":
            return Bucket(source, credentials)
        case "postgresql":
            return Schema(source, credentials)
        case "mysql":
            return Database(source, credentials)
