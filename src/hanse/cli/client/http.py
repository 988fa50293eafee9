"""The command line's client of the native API. It is built on http.client, which starts fast and uses no proxy."""

import http.client
import re
import select
import shlex
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from hanse.model.errors import HanseError, Problem, invalid

T = TypeVar("T")
Query = Mapping[str, str | float | None]  # None is left out
Body = bytes | IO[bytes] | Iterable[bytes]

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 120
_CHUNK = 2**16
_REFUSAL_BYTES = 2**24
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\s*", re.DOTALL)


class _Site(msgspec.Struct, frozen=True):
    url: str
    token: str
    # For https. Each is a path from the folder of client.json, or the PEM itself.
    ca: str = ""
    certificate: str = ""
    key: str = ""


class _ClientFile(_Site, frozen=True):
    """A hub's own has no domains, and a site's no hub."""

    url: str = ""
    token: str = ""
    domains: dict[str, _Site] = {}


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

    def __init__(self, home: Path, file: _ClientFile) -> None:
        self.home = home
        self.domains = tuple(file.domains)
        self.has_hub = bool(file.url)
        self._file = file

    @classmethod
    def read(cls, home: Path) -> "Endpoints":
        path = home / "client.json"
        try:
            file = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=_ClientFile)
        except (FileNotFoundError, NotADirectoryError):
            advice = "start it with `hanse up`, or name its folder with --home or $HANSE_HOME"
            raise HanseError(Problem.UNAVAILABLE, f"hanse is not set up in {home} (no client.json): {advice}") from None
        except OSError as error:
            raise invalid(f"cannot read {path}: {error.strerror}") from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise invalid(f"{path} is damaged ({error}); `{_up(home)}` writes it again") from None
        if file.url and not file.token:
            raise invalid(f"{path} is damaged (the hub has no token); `{_up(home)}` writes it again")
        if not file.domains and not file.url:
            raise invalid(f"{path} names no domain; `{_up(home)}` writes it again")
        return cls(home, file)

    def site(self, domain: str | None = None) -> "Client":
        """The first domain's, unless one is named. At a hub's own home, the hub stands in for it."""
        if not self.domains:
            return self.hub(domain)
        domain = self._known(domain)
        return Client(self, self._file.domains[domain], domain, at_hub=False)

    def hub(self, domain: str | None = None) -> "Client":
        """The operator, acting for a domain: the first, unless one is named. At a site's own home, that site."""
        if not self.has_hub:
            return self.site(domain)
        return Client(self, self._file, self._known(domain) if self.domains else domain or "", at_hub=True)

    def operator(self) -> "Client":
        """At the hub, for no domain in particular."""
        return Client(self, self._file, "", at_hub=True)

    def _known(self, domain: str | None) -> str:
        if domain is not None and domain not in self.domains:
            raise HanseError(Problem.NOT_FOUND, f'there is no domain "{domain}" (known: {", ".join(self.domains)})')
        return domain or self.domains[0]


def _up(home: Path) -> str:
    role = next((role for role in ("hub", "site") if (home / f"{role}.json").exists()), "up")
    return f"hanse {role} --home {shlex.quote(str(home))}"


def self_contained(path: Path) -> bytes:
    """A client.json with the certificates that it names written into it, so that it can be moved."""
    content = path.read_bytes()
    try:
        document = msgspec.json.decode(content.removeprefix(b"\xef\xbb\xbf"))
        msgspec.convert(document, _ClientFile)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return content  # `Endpoints.read` says what is wrong
    named = [
        (entry, field)
        for entry in (document, *document.get("domains", {}).values())
        for field in ("ca", "certificate", "key")
        if entry.get(field) and "-----BEGIN" not in entry[field]
    ]
    for entry, field in named:
        text = (path.parent / entry[field]).read_text("ascii", "ignore")
        entry[field] = "".join(_CERTIFICATE.findall(text)) if field == "ca" else text
    return msgspec.json.format(msgspec.json.encode(document)) if named else content


def segment(name: str) -> str:
    """A user's name as one part of a path."""
    if not name or "/" in name:
        raise invalid(f'{name!r} is not a name: a name is not empty and holds no "/"')
    return quote(name, safe="", errors="replace")


def locate(collection: str, name: str) -> tuple[str, dict[str, str]]:
    """The path and query of `name` or `namespace/name`."""
    namespace, slash, rest = name.partition("/")
    if not slash:
        return f"/{collection}/{segment(name)}", {}
    if not namespace or not rest or "/" in rest:
        raise invalid(f"{name!r} is neither NAME nor NAMESPACE/NAME")
    return f"/{collection}/{segment(rest)}", {"namespace": namespace}


def locate_node(client: "Client", name: str) -> "tuple[Client, str]":
    """The site and path of `name`, or of `domain/name`, which is how reasons name a node."""
    domain, slash, rest = name.partition("/")
    return (client.endpoints.site(domain), f"/nodes/{segment(rest)}") if slash else (client, f"/nodes/{segment(name)}")


class Client:
    """Paths are those under /hanse/v1. A refusal, and a server that cannot be reached, raise HanseError."""

    def __init__(self, endpoints: Endpoints, server: _Site, domain: str, *, at_hub: bool) -> None:
        self.endpoints = endpoints
        self.domain = domain
        self.url = server.url
        self._server = server
        self._acts_for = (domain or None) if at_hub else None
        self._label = "the hub" if at_hub else f"{domain}'s site"
        self._idle: list[http.client.HTTPConnection] = []

    def __del__(self) -> None:
        for connection in self._idle:
            connection.close()

    def address(self) -> tuple[str, str, ssl.SSLContext | None]:
        """The URL, the token and for https the context, for another library to connect with."""
        url = self._server.url
        return url, self._server.token, self._tls() if url.lower().startswith("https:") else None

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
            raise invalid(f"{self._label} at {self._server.url} gave an answer that is not hanse's: {error}") from None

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
        target = f"{urlsplit(self._server.url).path.rstrip('/')}/hanse/v1{path}{'?' if asked else ''}{asked}"
        try:
            with self._reaching():
                connection.sock.settimeout(timeout)
                # A server that refuses a body may hang up on it; its answer then says why.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(method, target, body, {"Token": self._server.token, **(headers or {})})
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
        try:
            url = urlsplit(self._server.url)
            if not url.hostname or not (self._server.token.isascii() and self._server.token.isprintable()):
                raise ValueError
            options: dict[str, Any] = {"timeout": _CONNECT_SECONDS, "blocksize": _CHUNK}
            if url.scheme == "https":
                connection = http.client.HTTPSConnection(url.hostname, url.port, context=self._tls(), **options)
            elif url.scheme == "http":
                connection = http.client.HTTPConnection(url.hostname, url.port, **options)
            else:
                raise ValueError
        except (ValueError, http.client.InvalidURL):
            home = self.endpoints.home
            fault = f"{home / 'client.json'} has an unusable url or token for {self._label}"
            raise invalid(f"{fault}; `{_up(home)}` writes it again") from None
        try:
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            fault = f"the certificate of {self._label} at {self._server.url} is not trusted ({error.verify_message})"
            raise invalid(f'{fault}; "ca" in {self.endpoints.home / "client.json"} names its authority') from None
        except OSError as error:
            fault = f"{self._label} cannot be reached at {self._server.url} ({error.strerror or error})"
            raise HanseError(Problem.UNAVAILABLE, f"{fault}. Is `{_up(self.endpoints.home)}` running?") from None
        return connection

    def _tls(self) -> ssl.SSLContext:
        server, context = self._server, ssl.create_default_context()
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # `ca` may be the server's own certificate
        try:
            if server.ca:
                context.load_verify_locations(cadata="".join(_CERTIFICATE.findall(self._pem(server.ca))))
            if server.certificate:
                from hanse.net.keys import load_chain

                load_chain(context, f"{self._pem(server.certificate)}\n{server.key and self._pem(server.key)}".encode())
        except (ssl.SSLError, ValueError):
            fault = f'"ca", "certificate" or "key" of {self._label} is not in PEM, or the last two do not match'
            raise invalid(f"{self.endpoints.home / 'client.json'}: {fault}") from None
        return context

    def _pem(self, given: str) -> str:
        try:
            return given if "-----BEGIN" in given else (self.endpoints.home / given).read_text("ascii", "ignore")
        except OSError as error:
            raise invalid(f"cannot read {error.filename}, which client.json names: {error.strerror}") from None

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
            fault = f"{self._server.url} answered with status {response.status}, and not as hanse does"
            return HanseError(Problem.UNAVAILABLE if response.status in (502, 503, 504) else Problem.INVALID, fault)
        problem = next((problem for problem in Problem if problem == error.code), Problem.INVALID)
        if problem is Problem.UNAUTHENTICATED:
            return HanseError(problem, f"{self._label} refused the token in {self.endpoints.home / 'client.json'}")
        return Refused(problem, error.message if self.endpoints.domains else _at_hub_home(error.message), body)


def _at_hub_home(message: str) -> str:
    """The hub stands in for a site there, which it can do only in part."""
    if message.startswith("there is no route"):
        return f"this is the home of a hub, and that is done at a domain's site ({message})"
    return message.replace("?domain=NAME", "--domain NAME")
