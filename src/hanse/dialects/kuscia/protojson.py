"""Messages to and from JSON, by proto3's rules."""

import difflib
import json
import re
from enum import IntEnum
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from hanse.dialects.kuscia.messages.base import Message
from hanse.model.errors import HanseError, invalid

M = TypeVar("M", bound=Message)

_WHOLE_NUMBER = re.compile(r"-?\d{1,20}", re.ASCII)


def parse(body: bytes) -> object:
    """An empty body is an empty message."""
    try:
        return msgspec.json.decode(body.decode(json.detect_encoding(body)).strip() or "{}")
    except UnicodeError:
        raise invalid("the request body is not valid JSON: it is not in UTF-8") from None
    except RecursionError:
        raise invalid("the request body is not valid JSON: it is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise invalid(f"the request body is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None


def read(value: object, kind: type[M], warnings: list[str]) -> M:
    """Takes either spelling of a name, numbers in quotes, enums by name or number, and null for any default."""
    message: M = _read(value, _schema(kind), "", warnings)
    return message


def as_refusal(warning: str) -> str:
    """What `read` said of an unknown field, for a caller that does not let it pass."""
    return warning.replace(", ignored", "")


def write(message: Message) -> dict[str, Any]:
    """Every field, under its name in the schema: how Kuscia answers a call."""
    return {name: _write(getattr(message, name), kind) for name, kind in _fields(type(message)).items()}


def write_populated(message: Message, *, camel: bool = False) -> dict[str, Any]:
    """Only the fields that are set, and enums as numbers: how Go's own encoder spells a message."""

    def plain(value: object) -> object:
        if isinstance(value, Message):
            return write_populated(value, camel=camel)
        return [plain(item) for item in value] if isinstance(value, tuple) else value

    values = ((name, getattr(message, name)) for name in message.__struct_fields__)
    return {_camel(name) if camel else name: plain(value) for name, value in values if value}


def _read(value: object, kind: inspect.Type, path: str, warnings: list[str]) -> Any:
    match kind, value:
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, _)), _:
            return _read(value, inner, path, warnings)
        case inspect.StructType(cls=cls), dict() if issubclass(cls, Message):
            return _read_message(value, cls, path, warnings)
        case inspect.VarTupleType(item_type=item), list():
            return tuple(_read(each, item, f"{path}[{i}]", warnings) for i, each in enumerate(value))
        case inspect.DictType(value_type=item), dict():
            return {k: "" if v is None else _read(v, item, f"{path}.{k[:80]}", warnings) for k, v in value.items()}
        case (inspect.StrType(), str()) | (inspect.BoolType(), bool()):
            return value
        case inspect.EnumType(cls=enum), _:
            for member in enum:
                if value == member.name or (type(value) is int and value == member.value):
                    return member
            raise _mismatch(path, "one of " + ", ".join(enum.__members__), value)
        case inspect.IntType(), _:
            return _read_integer(value, kind, path)
        case inspect.StrType(), _:
            raise _mismatch(path, "a string", value)
        case inspect.BoolType(), _:
            raise _mismatch(path, "true or false", value)
        case inspect.VarTupleType(), _:
            raise _mismatch(path, "a list", value)
        case _:
            raise _mismatch(path or "the request body", "an object", value)


def _read_message(value: dict[str, object], cls: type[Message], path: str, warnings: list[str]) -> Any:
    fields, spellings = _fields(cls), _spellings(cls)
    found: dict[str, object] = {}
    for key, item in value.items():
        where = f"{path}.{key[:80]}".removeprefix(".")
        name = spellings.get(key)
        if item is None:
            continue
        if name is None:
            if where == "header":  # some requests have none, and clients send one with all
                continue
            warnings.append(_unknown(key, where, cls, suggest=len(warnings) < 20))
        elif name in found:
            raise invalid(f"{where} is given twice, as {name} and as {_camel(name)}")
        else:
            found[name] = _read(item, fields[name], where, warnings)
    return cls(**found)


def _read_integer(value: object, kind: inspect.IntType, path: str) -> int:
    whole = (
        type(value) is int
        or (isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value))
        or (isinstance(value, float) and value.is_integer())
    )
    least, most = kind.ge or 0, kind.le or 2**64 - 1
    if whole and isinstance(value, int | str | float) and least <= int(value) <= most:
        return int(value)
    raise _mismatch(path, f"a whole number from {least} to {most}" if whole else "a whole number", value)


def _unknown(key: str, where: str, cls: type[Message], suggest: bool) -> str:
    close = difflib.get_close_matches(key[:80], list(_fields(cls)), n=1) if suggest else []
    hint = f" (did you mean {close[0]}?)" if close else ""
    if cls.may_restrict(key):
        advice = "; use a manifest" if Message.may_restrict(key) else ""
        raise invalid(f"{where}: KusciaAPI has no such field{hint}, and ignoring it would lift a restriction{advice}")
    return f"{where}: unknown field, ignored{hint}"


def _mismatch(path: str, wanted: str, value: object) -> HanseError:
    containers: dict[type, str] = {dict: "an object", list: "a list"}
    shown = containers.get(type(value)) or msgspec.json.encode(value).decode()[:60]
    return invalid(f"{path} must be {wanted}, not {shown}")


def _write(value: object, kind: inspect.Type) -> object:
    match value:
        case Message():
            return write(value)
        case tuple():
            return [write(item) if isinstance(item, Message) else item for item in value]
        case IntEnum():
            return value.name
        case int() if isinstance(kind, inspect.Metadata) and (kind.extra or {}).get("wire") in ("int64", "uint64"):
            return str(value)  # JSON's numbers cannot hold them all
        case _:
            return value


@cache
def _schema(cls: type) -> inspect.StructType:
    schema = inspect.type_info(cls)
    assert isinstance(schema, inspect.StructType)
    return schema


@cache
def _fields(cls: type) -> dict[str, inspect.Type]:
    return {field.name: field.type for field in _schema(cls).fields}


@cache
def _spellings(cls: type) -> dict[str, str]:
    return {spelling: name for name in _fields(cls) for spelling in (name, _camel(name))}


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)
