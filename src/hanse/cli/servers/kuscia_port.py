"""The one address that Kuscia's tutorials use. It passes each call on to the hub, or to the site that it is about."""

import asyncio
import contextlib
import hmac
import ipaddress
import socket
import threading
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import grpc
import msgspec
import uvloop
from cryptography import x509
from msgspec.structs import replace

from hanse.api.routes import kuscia
from hanse.api.server import build_app, serve
from hanse.dialects.kuscia.messages.base import Message
from hanse.dialects.kuscia.methods.index import METHODS, PACKAGE
from hanse.dialects.kuscia.methods.method import Method, with_warnings
from hanse.dialects.kuscia.methods.watch import error_event
from hanse.dialects.kuscia.protojson import as_refusal
from hanse.home.client_file import ClientFile, Entry
from hanse.model.calls import Call, Caller, Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.reasons import one_line
from hanse.model.settings import Tls
from hanse.net import protobuf
from hanse.net.files import write_atomically
from hanse.net.https import Https
from hanse.net.issuing import Issuer

R = TypeVar("R")

_CERTIFICATE_SECONDS = 3650 * 86_400
_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class _Guest:
    """The operator's token reaches the hub and every site. A domain's token reaches that domain's site."""

    def __init__(self, servers: ClientFile, token: str, channels: dict[str, grpc.aio.Channel]) -> None:
        holders = [(None, servers), *servers.domains.items()]
        found = [name for name, each in holders if hmac.compare_digest(each.token.encode(), token.encode())]
        if not found:
            raise HanseError(Problem.UNAUTHENTICATED, "the token is not the one in var/certs/token, nor a domain's")
        self.caller = Caller(found[0], operator=found[0] is None)
        self._servers = servers
        self._channels = channels

    async def call(self, call: Call[R]) -> R:
        raise HanseError(Problem.NOT_FOUND, "this port serves KusciaAPI alone")

    def send(self, method: Method[Any], request: Any) -> Any:
        server = self._server(method, request)
        if server.grpc not in self._channels:
            self._channels[server.grpc] = grpc.aio.insecure_channel(server.grpc, _CHANNEL_OPTIONS)
        channel: Any = self._channels[server.grpc]
        start = (channel.unary_stream if method.streams else channel.unary_unary)(f"/{PACKAGE}.{method.rpc}")
        return start(protobuf.encode(request), metadata=[("token", server.token)])

    def _server(self, method: Method[Any], request: Any) -> Entry:
        """A call that names no domain and is a site's to answer goes to the first."""
        sites = self._servers.domains
        if self.caller.domain:
            return sites[self.caller.domain]
        if hasattr(request, "domain_id") and (method.site_only or method.rpc.startswith("DomainDataSource")):
            return sites.get(request.domain_id, self._servers)
        return next(iter(sites.values())) if method.site_only else self._servers


@dataclass(frozen=True)
class _Passed(Method[Any]):
    async def answer(self, service: Service, request: Any, warnings: list[str]) -> Message:
        assert isinstance(service, _Guest)
        try:
            response: Any = protobuf.decode(await service.send(self, request), self.response)
        except grpc.aio.AioRpcError as error:
            return self.refusal(_failure(error), warnings)
        status = replace(response.status, message=with_warnings(response.status.message, warnings))
        return self.response(status, *msgspec.structs.astuple(response)[1:])

    def stream(self, service: Service, request: Any, warnings: list[str]) -> AsyncGenerator[Message]:
        assert isinstance(service, _Guest)
        if warnings and self.bare:
            raise invalid(as_refusal(warnings[0]))
        return self._relay(service, request)

    async def _relay(self, guest: _Guest, request: Any) -> AsyncGenerator[Message]:
        call = guest.send(self, request)
        try:
            async for data in call:
                yield protobuf.decode(data, self.response)
        except grpc.aio.AioRpcError as error:
            yield error_event(_failure(error)) if self.bare else self.refusal(_failure(error), [])
        finally:
            call.cancel()


def _failure(error: grpc.aio.AioRpcError) -> HanseError:
    if error.code() is grpc.StatusCode.UNAVAILABLE:
        return HanseError(Problem.UNAVAILABLE, "the connection to the hub or the site broke; try again")
    problem = Problem.INVALID if error.code() is grpc.StatusCode.INVALID_ARGUMENT else Problem.CONFLICT
    return HanseError(problem, one_line(error.details() or error.code().name))


def certificates_dir(home: Path) -> Path:
    """With the home /home/kuscia, it is Kuscia's own path."""
    return home / "var" / "certs"


def _write_files(home: Path) -> Tls:
    folder = certificates_dir(home)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    write_atomically(folder / "token", ClientFile.read(home).token.encode())
    pairs = [(folder / f"kusciaapi-{end}.key", folder / f"kusciaapi-{end}.crt") for end in ("server", "client")]
    authority = folder / "ca.crt"
    if not all(path.exists() for path in (authority, *pairs[0], *pairs[1])):
        authority.unlink(missing_ok=True)  # written last, so that it shows that the others are whole
        issuer = Issuer(folder / "authority", "@kusciaapi")
        names = x509.SubjectAlternativeName(
            [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        )
        for paths in pairs:
            for path, pem in zip(
                paths, issuer.issue({"CN": paths[0].stem}, _CERTIFICATE_SECONDS, False, names), strict=True
            ):
                write_atomically(path, pem.encode())
        write_atomically(authority, issuer.certificate.encode())
    key, certificate = pairs[0]
    return Tls(str(folder), certificate=str(certificate), key=str(key), mutual=True, client_ca=str(authority))


@contextlib.contextmanager
def serving_kuscia(home: Path, sockets: Sequence[socket.socket]) -> Iterator[None]:
    """Serves HTTP and gRPC on each socket, with mutual TLS, from a thread."""
    https, loop, stop = Https(_write_files(home)), uvloop.new_event_loop(), asyncio.Event()
    methods = {path: _Passed(*(getattr(method, f.name) for f in fields(method))) for path, method in METHODS.items()}
    channels: dict[str, grpc.aio.Channel] = {}

    def authenticate(token: str, domain: str | None) -> Service:
        return _Guest(ClientFile.read(home), token, channels)  # for each call: a token can be reset at any time

    async def run() -> None:
        app, rpcs = build_app(authenticate, kuscia.routes(methods)), kuscia.rpcs(authenticate, methods)
        await asyncio.gather(*(serve(app, sock, stop, https, rpcs) for sock in sockets))
        await asyncio.gather(*(channel.close() for channel in channels.values()))

    thread = threading.Thread(target=loop.run_until_complete, args=(run(),), daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(5)
