"""KusciaAPI through the generated stubs of the `kuscia` package, which share no code with hanse."""

import importlib

import grpc
from google.protobuf import json_format, message_factory

PACKAGE = "kuscia.proto.api.v1alpha1.kusciaapi"
FILES = "certificate domain domain_route domaindata domaindatagrant domaindatasource health job serving"
METHODS = {
    method.name: (getattr(importlib.import_module(f"{PACKAGE}.{file}_pb2_grpc"), f"{service.name}Stub"), method)
    for file in FILES.split()
    for service in importlib.import_module(f"{PACKAGE}.{file}_pb2").DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class Stubs:
    def __init__(self, server, credentials=None):
        """`server` is an entry of client.json."""
        options = [("grpc.enable_http_proxy", 0)]
        self.token = server["token"]
        self.channel = (
            grpc.secure_channel(server["grpc"], credentials, options)
            if credentials
            else grpc.insecure_channel(server["grpc"], options)
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def call(self, name, /, **fields):
        stub, method = METHODS[name]
        request = json_format.ParseDict(fields, message_factory.GetMessageClass(method.input_type)())
        metadata = [("token", self.token)] if self.token else []
        return getattr(stub(self.channel), name)(request, metadata=metadata, timeout=120)

    def ok(self, name, /, **fields):
        response = self.call(name, **fields)
        assert response.status.code == 0, response.status
        return getattr(response, "data", response)

    def code(self, name, /, **fields):
        return self.call(name, **fields).status.code
