"""A domain's ingress: a request with `Host: <service>.<domain>.svc` reaches that service, here or at a partner."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hanse.api.refusals import answer_or_refuse
from hanse.api.requests import read_body
from hanse.api.tokens import no_token, serve_while_valid, token_in
from hanse.dialects.kuscia.endpoints import SOURCE_HEADER
from hanse.model.calls import Caller
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.people import Role
from hanse.model.record import Record
from hanse.site.ingress.proxy import BODY_BYTES, Headers, check_head, end_to_end, target_of
from hanse.site.partners.exchange import Exchange, Topic
from hanse.site.people.session import Session

CALLER = "hanse.caller"  # the key in the ASGI scope; None for a request from a partner
ANYONE = "@ingress"  # the person, where the ingress asks for no token
_HOST = re.compile(r"([a-z0-9][-a-z0-9]{0,252})\.([-a-z0-9.]{1,63}?)\.svc(\.cluster\.local)?\.?(:\d{1,5})?")
_PARTNER_SECONDS = 300


@dataclass(frozen=True)
class Destination:
    app: ASGIApp  # may raise HanseError until it begins to answer
    partners: Container[str] = ()  # the domains whose ingress may pass requests on to it


class _Request(Record, frozen=True):
    service: str
    method: str
    target: bytes
    headers: Headers
    body: bytes


class _Response(Record, frozen=True):
    status: int
    headers: Headers
    body: bytes


_PASS_ON = Topic("ingress", _Request, _Response)


class Ingress:
    def __init__(
        self, domain: str, exchange: Exchange, sign_in: Callable[[str], Session], needs_token: Callable[[], bool]
    ) -> None:
        """`sign_in(token)` raises HanseError."""
        # Asked in turn, for each request, which service has a name.
        self.directories: list[Callable[[str], Awaitable[Destination | None]]] = []
        self._domain = domain
        self._exchange = exchange
        self._sign_in = sign_in
        self._needs_token = needs_token
        self._fixed: dict[str, Destination] = {}
        exchange.handle(_PASS_ON, self._from_partner)

    def register(self, service: str, destination: Destination) -> None:
        self._fixed[service] = destination

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        await answer_or_refuse(self._enter, scope, receive, send)

    async def _enter(self, scope: Scope, receive: Receive, send: Send) -> None:
        admit = partial(self._admit, scope["headers"])
        await serve_while_valid(admit, partial(self._route, *admit()), scope, receive, send)

    async def _route(self, caller: Caller, headers: Headers, scope: Scope, receive: Receive, send: Send) -> None:
        host = Request(scope).headers.get("host", "").lower()
        if not (named := _HOST.fullmatch(host)):
            raise invalid(f"the Host header must be SERVICE.{self._domain}.svc, and is {host[:100]!r}")
        service, domain = named[1], named[2]
        if domain == self._domain:
            destination = await self._find(service, domain)
            await destination.app({**scope, "headers": _from(domain, headers), CALLER: caller}, receive, send)
            return
        body = await read_body(Request(scope, receive), BODY_BYTES)
        request = _Request(service, scope["method"], target_of(scope), headers, body)
        reply = await self._exchange.ask(domain, _PASS_ON, request, _PARTNER_SECONDS)
        if not 200 <= reply.status < 600 or not check_head(reply.headers):
            raise HanseError(Problem.UNAVAILABLE, f"the answer of {service} at {domain} is not valid HTTP")
        response = Response(reply.body, reply.status)
        response.raw_headers += [pair for pair in end_to_end(reply.headers) if pair[0] != b"content-length"]
        await response(scope, receive, send)

    def _admit(self, headers: Headers) -> tuple[Caller, Headers]:
        """Gives the headers without the site's token, which no app or partner may see."""
        session, refusal, kept = None, None, []
        for name, value in headers:
            if token := token_in(name, value):
                try:
                    session = self._sign_in(token)
                    continue
                except HanseError as error:
                    refusal = refusal or error
            if name != b"token":  # a bearer token that the site does not know may be the app's own
                kept.append((name, value))
        if not self._needs_token():
            return Caller(self._domain, person=session.caller.person if session else ANYONE, role=Role.ADMIN), kept
        if session is None:
            raise refusal or no_token()
        session.require(Role.SUBMITTER, "ingress.request")
        return session.caller, kept

    async def _find(self, service: str, source: str) -> Destination:
        found = self._fixed.get(service)
        for directory in self.directories:
            found = found or await directory(service)
        if found is None or (source != self._domain and source not in found.partners):
            whom = "" if source == self._domain else f" that is open to {source}"
            raise HanseError(Problem.NOT_FOUND, f"{self._domain} has no service {service[:253]!r}{whom}")
        return found

    async def _from_partner(self, source: str, request: _Request) -> _Response:
        destination = await self._find(request.service, source)
        if not request.target.startswith(b"/") or not check_head(request.headers):
            raise invalid("the request is not valid HTTP")
        path, _, query = request.target.partition(b"?")
        headers = [(name.lower(), value) for name, value in request.headers if name.lower() != b"host"]
        headers.append((b"host", f"{request.service}.{self._domain}.svc".encode()))
        scope = {
            "type": "http",
            "method": request.method,
            "path": unquote(path.decode("latin-1")),
            "raw_path": path,
            "query_string": query,
            "headers": _from(source, headers),
            CALLER: None,
        }
        unread: list[Message] = [{"type": "http.request", "body": request.body}]
        head: Message = {}
        body = bytearray()

        async def receive() -> Message:
            return unread.pop() if unread else await asyncio.Future[Message]()

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                head.update(message)
            body.extend(message.get("body", b""))
            if len(body) > BODY_BYTES:
                raise HanseError(Problem.TOO_LARGE, f"an answer to a partner holds at most {BODY_BYTES >> 20} MiB")

        await destination.app(scope, receive, send)
        return _Response(head["status"], list(head.get("headers", ())), bytes(body))


def _from(domain: str, headers: Headers) -> Headers:
    return [*(pair for pair in headers if pair[0] != SOURCE_HEADER), (SOURCE_HEADER, domain.encode())]
