"""The command line's client of the native API. It is built on http.client, which starts fast and uses no proxy."""

import http.client
import select
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from hanse.api.paths import segment
from hanse.home.client_file import CLIENT_FILE, ClientFile, Entry, repair_advice
from hanse.home.layout import server_of, start_command
from hanse.model.errors import HanseError, Problem, invalid

T = TypeVar("T")
Query = Mapping[str, str | float | None]  # None is left out
Body = bytes | IO[bytes] | Iterable[bytes]

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 120
_CHUNK = 2**16
_REFUSAL_BYTES = 2**24


class _Refusal(msgspec.Struct, frozen=True):
    code: str
    message: str


class _Answer(msgspec.Struct, frozen=True):
    error: _Refusal


class Refused(HanseError):
    """The server's own refusal. Some routes say more beside the error, so the whole body is kept."""

    def __init__(self, problem: Problem, message: str, body: bytes) -> None:
        super().__init__(problem, message)
        self.body = body


class Endpoints:
    """The hub and the sites of a home, from its client.json."""

    def __init__(self, home: Path, file: ClientFile) -> None:
        self.home = home
        self.domains = tuple(file.domains)
        self.has_hub = bool(file.url)
        self._file = file

    @classmethod
    def read(cls, home: Path) -> "Endpoints":
        return cls(home, ClientFile.read(home))

    def site(self, domain: str | None = None) -> "Client":
        """The first domain's, unless one is named. At a hub's own home, the hub stands in for it."""
        if not self.domains:
            return self.hub(domain)
        domain = self._file.acting(domain)
        return Client(self, self._file.domains[domain], domain, at_hub=False)

    def hub(self, domain: str | None = None) -> "Client":
        """The operator, acting for a domain: the first, unless one is named. At a site's own home, that site."""
        if not self.has_hub:
            return self.site(domain)
        return Client(self, self._file, self._file.acting(domain), at_hub=True)

    def operator(self) -> "Client":
        """At the hub, for no domain in particular."""
        if not self.has_hub:
            raise invalid(f"only the hub's operator can do this, and {self.home / CLIENT_FILE} is for a site")
        return Client(self, self._file, "", at_hub=True)


def locate_node(client: "Client", name: str) -> "tuple[Client, str]":
    """The site and path of `name`, or of `domain/name`, which is how reasons name a node."""
    domain, slash, rest = name.partition("/")
    return (client.endpoints.site(domain), f"/nodes/{segment(rest)}") if slash else (client, f"/nodes/{segment(name)}")


class Client:
    """Paths are those under /hanse/v1. A refusal, and a server that cannot be reached, raise HanseError."""

    def __init__(self, endpoints: Endpoints, server: Entry, domain: str, *, at_hub: bool) -> None:
        self.endpoints = endpoints
        self.domain = domain
        self.url = server.url
        self.server = server
        self._acts_for = (domain or None) if at_hub else None
        self._label = "the hub" if at_hub else f"{domain}'s site"
        self._idle: list[http.client.HTTPConnection] = []

    def __del__(self) -> None:
        for connection in self._idle:
            connection.close()

    def get(self, path: str, shape: type[T], query: Query | None = None) -> T:
        return self.call("GET", path, shape, query)

    def call(
        self,
        method: str,
        path: str,
        shape: type[T],
        query: Query | None = None,
        *,
        json: object = None,
        body: Body | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = _ANSWER_SECONDS,
    ) -> T:
        """`body` may be an open file or chunks, and is then streamed. `timeout` bounds each silence."""
        if json is not None:
            try:
                body = msgspec.json.encode(json)
            except UnicodeError as error:
                raise invalid(f"{getattr(error, 'object', '')!r} is not valid UTF-8") from None
            headers = {"Content-Type": "application/json", **(headers or {})}
        answer = b"".join(self.stream(method, path, query, body=body, headers=headers, timeout=timeout))
        try:
            return msgspec.json.decode(answer or b"null", type=shape)
        except msgspec.DecodeError as error:
            raise invalid(f"{self._label} at {self.url} gave an answer that is not hanse's: {error}") from None

    def delete(self, path: str, query: Query | None = None) -> None:
        self.call("DELETE", path, object, query)

    def stream(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: Body | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Iterator[bytes]:
        """The answer's bytes as they arrive. An answer that is cut short raises UNAVAILABLE."""
        with self.open(method, path, query, body=body, headers=headers, timeout=timeout) as response:
            yield from self.chunks(response)

    def chunks(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        while True:
            with self._reaching():
                chunk = response.read1(_CHUNK)
                if not chunk and response.length:
                    raise http.client.IncompleteRead(b"")
            if not chunk:
                response.read()  # marks it as finished, which frees the connection
                return
            yield chunk

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: Body | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Iterator[http.client.HTTPResponse]:
        """A successful response, for callers that need its headers."""
        given: dict[str, Any] = {"domain": self._acts_for, **(query or {})}
        asked = urlencode({key: value for key, value in given.items() if value is not None}, errors="replace")
        connection = self._connection()
        target = f"{urlsplit(self.url).path.rstrip('/')}/hanse/v1{path}{'?' if asked else ''}{asked}"
        try:
            with self._reaching():
                connection.sock.settimeout(timeout)
                # A server that refuses a body may hang up on it; its answer then says why.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(method, target, body, {"Token": self.server.token, **(headers or {})})
                response = connection.getresponse()
                if response.status >= 300:
                    raise self._refusal(response)
            with closing(response):
                yield response
                reusable = response.isclosed() and not response.will_close
        except BaseException:
            connection.close()
            raise
        if reusable:
            self._idle.append(connection)
        else:
            connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        with suppress(IndexError):
            connection = self._idle.pop()
            if not select.select([connection.sock], [], [], 0)[0]:  # readable while idle means closed
                return connection
            connection.close()
        home, connection = self.endpoints.home, self._new_connection()
        try:
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            fault = f"the certificate of {self._label} at {self.url} is not trusted ({error.verify_message})"
            raise invalid(f'{fault}; "ca" in {home / CLIENT_FILE} names its authority') from None
        except OSError as error:
            fault = f"{self._label} cannot be reached at {self.url} ({error.strerror or error})"
            question = f". Is `{start_command(home, server)}` running?" if (server := server_of(home)) else ""
            raise HanseError(Problem.UNAVAILABLE, fault + question) from None
        return connection

    def _new_connection(self) -> http.client.HTTPConnection:
        home, token = self.endpoints.home, self.server.token
        options: dict[str, Any] = {"timeout": _CONNECT_SECONDS, "blocksize": _CHUNK}
        with suppress(ValueError, http.client.InvalidURL):
            url = urlsplit(self.url)
            if url.hostname and token.isascii() and token.isprintable():
                if url.scheme == "https":
                    return http.client.HTTPSConnection(url.hostname, url.port, context=self.server.tls(home), **options)
                if url.scheme == "http":
                    return http.client.HTTPConnection(url.hostname, url.port, **options)
        raise invalid(f"{home / CLIENT_FILE} has an unusable url or token for {self._label}; {repair_advice(home)}")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise HanseError(Problem.UNAVAILABLE, f"{self._label} did not answer in time") from None
        except (OSError, http.client.HTTPException):
            fault = f"the connection to {self._label} broke before its answer was complete"
            raise HanseError(Problem.UNAVAILABLE, fault) from None

    def _refusal(self, response: http.client.HTTPResponse) -> HanseError:
        body = response.read(_REFUSAL_BYTES)
        try:
            error = msgspec.json.decode(body, type=_Answer).error
        except (msgspec.DecodeError, UnicodeError):
            fault = f"{self.url} answered with status {response.status}, and not as hanse does"
            return HanseError(Problem.UNAVAILABLE if response.status in (502, 503, 504) else Problem.INVALID, fault)
        problem = next((problem for problem in Problem if problem == error.code), Problem.INVALID)
        if problem is Problem.UNAUTHENTICATED:
            return HanseError(problem, f"{self._label} refused the token in {self.endpoints.home / CLIENT_FILE}")
        return Refused(problem, error.message if self.endpoints.domains else _at_hub_home(error.message), body)


def _at_hub_home(message: str) -> str:
    """The hub stands in for a site there, which it can do only in part."""
    if message.startswith("there is no route"):
        return f"this is the home of a hub, and that is done at a domain's site ({message})"
    return message.replace("?domain=NAME", "--domain NAME")
