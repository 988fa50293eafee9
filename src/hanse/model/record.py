"""The base of every record that is stored or sent."""

import hashlib
from functools import cache

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Defaults are left out when encoded, so adding a field changes no digest.

    For the same reason, changing a default changes what stored records mean, and needs a migration.
    """


def digest(record: Record) -> str:
    """Equal records have equal digests, however their defaults and numbers were spelt."""
    return hashlib.sha256(msgspec.json.encode(_canonical(record), order="deterministic")).hexdigest()


def _canonical(value: object) -> object:
    if isinstance(value, Record):
        fields = ((name, getattr(value, name), default) for name, default in _defaults(type(value)))
        return {name: _canonical(given) for name, given, default in fields if given != default}
    if isinstance(value, tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@cache
def _defaults(kind: type[Record]) -> list[tuple[str, object]]:
    fields = msgspec.structs.fields(kind)
    return [(f.name, f.default if f.default_factory is msgspec.NODEFAULT else f.default_factory()) for f in fields]


class Origin(Record, frozen=True):
    """The document that a record was translated from, kept so that its dialect can show it again."""

    kind: str
    api_version: str
    document: str  # JSON
