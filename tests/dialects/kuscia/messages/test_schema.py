"""hanse's own schema against the one in the `kuscia` package, which is older and lacks a few fields and methods."""

import importlib

import pytest
from google.protobuf.descriptor import FieldDescriptor

from hanse.dialects.kuscia.methods.index import HEALTH, METHODS, PACKAGE
from hanse.net import protobuf

FILES = "certificate domain domain_route domaindata domaindatagrant domaindatasource health job serving"
THEIRS = {
    f"{service.name}/{method.name}": method
    for file in FILES.split()
    for service in importlib.import_module(f"{PACKAGE}.{file}_pb2").DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
OURS = {method.rpc: method for method in (*METHODS.values(), HEALTH)}


def assert_same(theirs, ours):
    by_name = {field.name: field for field in protobuf.fields(ours)}
    for field in theirs.fields:
        if field.full_name.endswith("Status.details"):  # always empty
            continue
        own, where = by_name[field.name], field.full_name
        is_map = bool(field.message_type and field.message_type.GetOptions().map_entry)
        assert (own.number, own.map, own.repeated or own.map) == (field.number, is_map, field.is_repeated), where
        assert own.optional == field.has_presence, where
        value = field.message_type.fields_by_name["value"] if is_map else field
        assert getattr(FieldDescriptor, f"TYPE_{own.wire.upper()}") == value.type, where
        if value.enum_type:
            assert {each.name: each.number for each in value.enum_type.values} == own.cls.__members__, where
        if value.message_type:
            assert_same(value.message_type, own.cls)


@pytest.mark.parametrize("rpc", sorted(THEIRS))
def test_names_numbers_and_types_are_kuscias(rpc):
    assert_same(THEIRS[rpc].input_type, OURS[rpc].request)
    assert_same(THEIRS[rpc].output_type, OURS[rpc].response)
    assert THEIRS[rpc].server_streaming == OURS[rpc].streams
