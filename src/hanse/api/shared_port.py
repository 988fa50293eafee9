"""Lets gRPC share a server's port, and so its TLS: a connection is sorted by its first bytes."""

import asyncio
from collections.abc import Callable
from typing import cast

from hanse.api.overload import Connections

_PREFACE = b"PRI "  # how HTTP/2 begins, and no request of HTTP/1


class Sorter(asyncio.Protocol):
    def __init__(
        self,
        http: Callable[[], asyncio.Protocol],
        grpc: Callable[[], asyncio.Protocol],
        mutual: bool,
        connections: Connections,
    ) -> None:
        self._http = http
        self._grpc = grpc
        self._mutual = mutual
        self._connections = connections
        self._head = b""
        self._refused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.arrive(self._transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.leave(self._transport)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._head += data
        if len(self._head) < len(_PREFACE) and _PREFACE.startswith(self._head):
            return
        is_grpc = self._head.startswith(_PREFACE)
        if is_grpc and self._mutual and not self._transport.get_extra_info("peercert"):
            self._transport.abort()  # gRPC does not notice the orderly end of TLS
            return
        if not self._connections.admit(self._transport):
            self._refused = True
            self._connections.refuse(self._transport)
            return
        protocol = self._grpc() if is_grpc else self._http()
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(self._head)
