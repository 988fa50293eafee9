"""HTTP for the SDK. Every operation is written once, as a coroutine; on the blocking transport none ever suspends."""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import httpx
import msgspec

from hanse.model.errors import HanseError, Problem, invalid

T = TypeVar("T")

_CONNECT_SECONDS = 10
_BLOCK_BYTES = 2**20
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=60)


@dataclass(frozen=True)
class Server:
    url: str
    token: str = field(repr=False)
    tls: ssl.SSLContext | bool
    acts_for: str | None  # sent as ?domain=


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # under /hanse/v1
    query: Mapping[str, str | float | None] = field(default_factory=dict)  # None is left out
    body: bytes | Path | None = None
    key: str = ""  # its Idempotency-Key
    silence: float | None = 120  # the longest, in seconds


class _Refusal(msgspec.Struct):
    code: str
    message: str


class _Refused(msgspec.Struct):
    error: _Refusal


class Transport:
    def __init__(self, server: Server, *, blocking: bool) -> None:
        if not (server.token.strip() and server.token.isascii() and server.token.strip().isprintable()):
            raise invalid("the token is empty, or holds characters that no token has")
        self._server = server
        headers = {"Token": server.token.strip()}
        kind = httpx.Client if blocking else httpx.AsyncClient
        self._http = kind(headers=headers, verify=server.tls, trust_env=False, limits=_LIMITS)

    async def close(self) -> None:
        if isinstance(self._http, httpx.Client):
            self._http.close()
        else:
            await self._http.aclose()

    async def pause(self, seconds: float) -> None:
        if isinstance(self._http, httpx.Client):
            time.sleep(seconds)
        else:
            await asyncio.sleep(seconds)

    async def compute(self, work: Callable[[], T]) -> T:
        """Off the event loop, if there is one."""
        return work() if isinstance(self._http, httpx.Client) else await asyncio.to_thread(work)

    async def read(self, request: Request) -> bytes:
        async with aclosing(self.chunks(request)) as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def call(self, request: Request, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(await self.read(request) or b"null", type=shape)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise invalid(f"{self._server.url} gave an answer that is not hanse's: {error}") from None

    async def lines(self, request: Request) -> AsyncGenerator[bytes]:
        """Without their ends."""
        rest = b""
        async with aclosing(self.chunks(request)) as chunks:
            async for chunk in chunks:
                *whole, rest = (rest + chunk).split(b"\n")
                for line in whole:
                    yield line
        if rest:
            yield rest

    async def chunks(self, request: Request) -> AsyncGenerator[bytes]:
        """A refusal, a server that cannot be reached and an answer that is cut short all raise HanseError."""
        with self._reaching():
            if isinstance(http := self._http, httpx.Client):
                content = _blocks(request.body) if isinstance(request.body, Path) else request.body
                with http.stream(content=content, **self._options(request)) as response:
                    if not response.is_success:
                        raise self._refusal(response.status_code, response.read())
                    for chunk in response.iter_bytes():
                        yield chunk
            else:
                parts = _blocks_in_thread(request.body) if isinstance(request.body, Path) else request.body
                async with http.stream(content=parts, **self._options(request)) as response:
                    if not response.is_success:
                        raise self._refusal(response.status_code, await response.aread())
                    async for chunk in response.aiter_bytes():
                        yield chunk

    def _options(self, request: Request) -> dict[str, Any]:
        query = {"domain": self._server.acts_for, **request.query}
        return {
            "method": request.method,
            "url": f"{self._server.url.rstrip('/')}/hanse/v1{request.path}",
            "params": {name: value for name, value in query.items() if value is not None},
            "headers": {"Idempotency-Key": request.key} if request.key else {},
            "timeout": httpx.Timeout(
                request.silence, connect=min(_CONNECT_SECONDS, request.silence or _CONNECT_SECONDS)
            ),
        }

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        url = self._server.url
        try:
            yield
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            raise invalid(f"{url!r} is not a URL such as https://alice.example:8443") from None
        except httpx.TransportError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise invalid(f"the certificate of {url} is not trusted; name its authority as `ca`") from None
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                fault = f"{url} cannot be reached ({error or 'no answer'}); is hanse running there?"
            elif isinstance(error, httpx.TimeoutException):
                fault = f"{url} did not answer in time"
            else:
                fault = f"the connection to {url} broke before its answer was complete"
            raise HanseError(Problem.UNAVAILABLE, fault) from None

    def _refusal(self, status: int, body: bytes) -> HanseError:
        try:
            return refusal_in(body)
        except (msgspec.DecodeError, UnicodeError):
            problem = Problem.UNAVAILABLE if status in (502, 503, 504) else Problem.INVALID
            return HanseError(problem, f"{self._server.url} answered with status {status}, and not as hanse does")


def refusal_in(body: bytes) -> HanseError:
    error = msgspec.json.decode(body, type=_Refused).error
    return HanseError(next((problem for problem in Problem if problem == error.code), Problem.INVALID), error.message)


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


async def _blocks_in_thread(path: Path) -> AsyncGenerator[bytes]:
    blocks = _blocks(path)
    while block := await asyncio.to_thread(next, blocks, b""):
        yield block
