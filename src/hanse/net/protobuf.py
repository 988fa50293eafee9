"""msgspec structs to and from protobuf's binary form, so that a message is declared once, in Python.

Fields are numbered from 1 in the order of their declaration, a base class's first. `Annotated[T, number(7)]` sets a
field's number, and those after it count on from there. `T | None` tells an absent field from an empty one.
A float has 32 bits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Annotated, Any, TypeVar, cast

from msgspec import Meta, Struct, inspect

from hanse.model.errors import invalid

S = TypeVar("S", bound=Struct)

Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1, extra={"wire": "int32"})]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1, extra={"wire": "int64"})]
UInt64 = Annotated[int, Meta(ge=0, extra={"wire": "uint64"})]

_SCALARS = {inspect.StrType: "string", inspect.BytesType: "bytes", inspect.BoolType: "bool", inspect.FloatType: "float"}
_serial = count()


def number(value: int) -> Meta:
    return Meta(extra={"number": value})


@dataclass(frozen=True)
class Field:
    name: str
    number: int
    wire: str  # protobuf's name for the type of one value
    cls: Any = None  # the struct or the enum
    repeated: bool = False
    map: bool = False  # with keys that are strings
    optional: bool = False


@cache
def fields(kind: type[Struct]) -> tuple[Field, ...]:
    schema = inspect.type_info(kind)
    assert isinstance(schema, inspect.StructType)
    found: list[Field] = []
    for field in schema.fields:
        found.append(_field(field.name, field.type, {"number": found[-1].number + 1 if found else 1}))
    return tuple(found)


def _field(name: str, kind: inspect.Type, facts: dict[str, Any]) -> Field:
    match kind:
        case inspect.Metadata(type=inner, extra=extra):
            return _field(name, inner, facts | (extra or {}))
        case inspect.UnionType(types=(inner, inspect.NoneType())):
            return _field(name, inner, facts | {"optional": True})
        case inspect.VarTupleType(item_type=inner):
            return _field(name, inner, facts | {"repeated": True})
        case inspect.DictType(value_type=inner):
            return _field(name, inner, facts | {"map": True})
        case inspect.StructType(cls=struct):
            return Field(name, wire="message", cls=struct, **facts)
        case inspect.EnumType(cls=enum):
            return Field(name, wire="enum", cls=enum, **facts)
        case _ if "wire" in facts:
            return Field(name, **facts)
        case _:
            return Field(name, wire=_SCALARS[type(kind)], **facts)


def encode(message: Struct) -> bytes:
    return bytes(_to_protobuf(message).SerializeToString())


def decode(data: bytes, kind: type[S], on_unknown: Callable[[str], None] | None = None) -> S:
    """Raises HanseError. `on_unknown` is given the path of each field that `kind` lacks, such as `tasks[0].#12`."""
    from google.protobuf.message import DecodeError

    try:
        parsed = _protobuf_class(kind).FromString(data)
    except (DecodeError, UnicodeError):
        raise invalid(f"the message is not a valid {kind.__name__}") from None
    return _from_protobuf(parsed, kind, "", on_unknown)


def _to_protobuf(message: Struct) -> Any:
    values = {}
    for field in fields(type(message)):
        value = getattr(message, field.name)
        if value is None:
            continue
        if field.wire == "message":
            value = _each(field, value, "", lambda item, _: _to_protobuf(item))
        values[field.name] = value
    return _protobuf_class(type(message))(**values)


def _from_protobuf(parsed: Any, kind: type[S], path: str, on_unknown: Callable[[str], None] | None) -> S:
    from google.protobuf.unknown_fields import UnknownFieldSet

    if on_unknown:
        for unknown in sorted({each.field_number for each in cast(Any, UnknownFieldSet(parsed))}):
            on_unknown(f"{path}#{unknown}")
    values = {}
    for field in fields(kind):

        def convert(item: Any, where: str, field: Field = field) -> Any:
            if field.wire == "message":
                return _from_protobuf(item, field.cls, f"{where}.", on_unknown)
            try:
                return field.cls(item) if field.cls else item
            except ValueError:
                raise invalid(f"{where} must be one of {', '.join(field.cls.__members__)}, not {item}") from None

        if not field.optional or parsed.HasField(field.name):
            values[field.name] = _each(field, getattr(parsed, field.name), path + field.name, convert)
    return kind(**values)


def _each(field: Field, value: Any, path: str, convert: Callable[[Any, str], Any]) -> Any:
    if field.map:
        return {key: convert(value[key], f"{path}.{key[:80]}") for key in sorted(value)}
    if field.repeated:
        return tuple(convert(item, f"{path}[{position}]") for position, item in enumerate(value))
    return convert(value, path)


@cache
def _pool() -> Any:
    """Not the default one, where a generated module may have the same names."""
    from google.protobuf.descriptor_pool import DescriptorPool

    return DescriptorPool()


@cache
def _protobuf_class(kind: type[Struct]) -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    package = f"hanse.m{next(_serial)}"
    file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax="proto3")
    message = file.message_type.add(name=kind.__name__)
    codes = descriptor_pb2.FieldDescriptorProto

    def set_type(target: Any, field: Field) -> None:
        target.type = getattr(codes, f"TYPE_{'INT32' if field.wire == 'enum' else field.wire.upper()}")
        if field.wire == "message":
            other = _protobuf_class(field.cls).DESCRIPTOR
            target.type_name = f".{other.full_name}"
            if other.file.name not in file.dependency:
                file.dependency.append(other.file.name)

    for field in fields(kind):
        label = codes.LABEL_REPEATED if field.repeated or field.map else codes.LABEL_OPTIONAL
        declared = message.field.add(name=field.name, number=field.number, label=label)
        if field.map:
            entry = message.nested_type.add(name=f"{field.name.title().replace('_', '')}Entry")
            entry.options.map_entry = True
            entry.field.add(name="key", number=1, label=codes.LABEL_OPTIONAL, type=codes.TYPE_STRING)
            set_type(entry.field.add(name="value", number=2, label=codes.LABEL_OPTIONAL), field)
            declared.type, declared.type_name = codes.TYPE_MESSAGE, f".{package}.{kind.__name__}.{entry.name}"
            continue
        set_type(declared, field)
        if field.optional and field.wire != "message":
            declared.proto3_optional, declared.oneof_index = True, len(message.oneof_decl)
            message.oneof_decl.add(name=f"_{field.name}")
    _pool().Add(file)
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"{package}.{kind.__name__}"))
