"""The base of every record that is stored or sent."""

import hashlib

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Defaults are left out when encoded, so adding a field changes no digest.

    For the same reason, changing a default changes what stored records mean, and needs a migration.
    """


def digest(record: Record) -> str:
    return hashlib.sha256(msgspec.json.encode(record, order="deterministic")).hexdigest()


class Origin(Record, frozen=True):
    """The document that a record was translated from, kept so that its dialect can show it again."""

    kind: str
    api_version: str
    document: str  # JSON
