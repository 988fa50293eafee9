"""Tests the way to a server one hop at a time, so that a fault is named where it lies."""

import asyncio
import base64
import contextlib
import os
import socket
import ssl
import time
from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

from cryptography import x509
from websockets.exceptions import InvalidMessage, InvalidStatus

from hanse import __version__
from hanse.model.errors import HanseError
from hanse.model.findings import Finding, Health, broken, ok, warning
from hanse.model.reasons import one_line
from hanse.model.resources import describe_duration
from hanse.net.addresses import host_of, join_address, port_of
from hanse.net.joining import introduction_of
from hanse.net.keys import Identity, fingerprint
from hanse.net.probes import open_probe
from hanse.net.proxies import is_loopback, proxy_for, without_password
from hanse.net.secure import Broken, SecureStream, carrier_context

HOP_SECONDS = 10
_NOTABLE_SKEW, _FATAL_SKEW = 30, 86_400  # a new certificate is valid from a day ago
_LOAD_BYTES, _LOAD_SECONDS, _PIECE_BYTES = 8 * 2**20, 2, 2**18

_BY_STATUS = {
    400: "the server may want https, or the proxy does not pass on the Upgrade and Connection headers",
    401: "hanse was reached without the WebSocket upgrade: pass on the Upgrade and Connection headers, over HTTP/1.1",
    403: "if a proxy stands in front, it must strip its path prefix (in nginx, end proxy_pass with a slash)",
    404: "no hanse is served under this path: compare the URL's prefix with the proxy's",
    502: "the proxy in front cannot reach hanse: see that it runs, and the proxy's upstream address and scheme",
}


async def trace(url: str, expected: str, identity: Identity | None = None) -> tuple[Finding, ...]:
    """`expected` is the server's fingerprint. With an `identity` that it should accept, a stream is opened too."""
    findings: list[Finding] = []
    hop = "name"
    async with contextlib.aclosing(_hops(url, expected, identity)) as steps:
        try:
            while not findings or findings[-1].health is not Health.BROKEN:
                async with asyncio.timeout(HOP_SECONDS):
                    step = await anext(steps, None)
                if step is None:
                    break
                if isinstance(step, str):
                    hop = step
                else:
                    findings.append(step)
        except TimeoutError:
            advice = "a firewall may drop the packets: allow this address and port" if hop == "TCP" else ""
            findings.append(broken(hop, f"no answer within {HOP_SECONDS} s", advice))
        except (OSError, EOFError, Broken, HanseError, ValueError, asyncio.LimitOverrunError) as error:
            findings.append(broken(hop, one_line(_cause(error))))
    return tuple(findings)


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLError):
        return str(getattr(error, "verify_message", None) or error.reason or "the connection was closed")
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return "the connection was closed" if isinstance(error, EOFError) or not str(error) else str(error)


async def _hops(url: str, expected: str, identity: Identity | None) -> AsyncGenerator[Finding | str]:
    """A string names the hop that is tried next, which is blamed if it hangs or raises."""
    async with contextlib.aclosing(_carrier(url)) as steps:
        async for step in steps:
            yield step
    yield "route"
    asked_at = time.time()
    try:
        said = await introduction_of(url)
    except Broken as error:
        yield broken("route", str(error), _advice_on(error.__cause__, url))
        return
    heard_at = time.time()
    yield ok(
        "route",
        f"hanse {one_line(said.release[:20])} answers" + f"; this is {__version__}" * (said.release != __version__),
    )
    yield clock(said.now, asked_at, heard_at)
    yield "identity"
    if (found := fingerprint(said.root)) != expected:
        advice = "the address leads to another server, or that one has lost its key"
        yield broken("identity", f"its fingerprint is {found}, not {expected}", advice)
    elif identity is None:
        yield ok("identity", f"it shows the fingerprint {expected}")
    else:
        stream = await open_probe(url, identity, said.root)
        try:
            yield ok("identity", f"each has proved its key; its fingerprint is {expected}")
            yield "round trip"
            yield round_trip(min([await _echo(stream, b"?") for _ in range(3)]))
            yield "throughput"
            yield await _load(stream)
        finally:
            await stream.close()


async def _carrier(url: str) -> AsyncGenerator[Finding | str]:
    """Name, TCP, proxy and TLS."""
    proxy = proxy_for(url)
    first, whose = proxy or url, "the proxy " * bool(proxy)
    host, port = host_of(first), port_of(first)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError as error:
        yield broken(
            "name", f"{whose}{host} has no address ({_cause(error)})", "see its spelling, and this machine's DNS"
        )
        return
    addresses = ", ".join(dict.fromkeys(str(each[4][0]) for each in found))
    yield ok("name", f"{whose}{host} is " + ("an address" if addresses == host else addresses))
    yield "TCP"
    try:
        reader, writer = await asyncio.open_connection(host, port)
    except OSError as error:
        advice = "see that it runs and listens there, and that no firewall or missing proxy is in the way"
        yield broken("TCP", f"{whose}{join_address(host, port)}: {_cause(error)}", advice)
        return
    try:
        yield ok("TCP", f"{whose}{join_address(host, port)} accepts a connection")
        yield "proxy"
        yield await _through(proxy, url, reader, writer) if proxy else ok("proxy", "none")
        yield "TLS"
        yield await _tls(url, writer)
    finally:
        writer.transport.abort()


async def _through(proxy: str, url: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Finding:
    parts, target = urlsplit(proxy), join_address(host_of(url), port_of(url))
    if parts.scheme == "https":
        await writer.start_tls(ssl.create_default_context(), server_hostname=parts.hostname)
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if parts.username:
        secret = base64.b64encode(f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()).decode()
        request += f"Proxy-Authorization: Basic {secret}\r\n"
    writer.write(f"{request}\r\n".encode())
    answer = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[0].partition(b" ")[2].decode(errors="replace")
    if answer.startswith("2"):
        return ok("proxy", f"{without_password(proxy)} leads to {target}")
    if answer.startswith(("401", "407")):
        advice = "give the right user and password, as in http://USER:PASSWORD@HOST:PORT"
    else:
        advice = f"it must allow CONNECT to {target}, and be able to reach it"
    return broken("proxy", one_line(f"{without_password(proxy)} answers {answer[:80]}"), advice)


async def _tls(url: str, writer: asyncio.StreamWriter) -> Finding:
    if not url.startswith("https:"):
        if is_loopback(host_of(url)):
            return ok("TLS", "none, on loopback")
        return warning("TLS", "none: links encrypt themselves, but tokens sent to this address would travel in clear")
    try:
        await writer.start_tls(carrier_context(), server_hostname=host_of(url))
    except OSError as error:
        return broken("TLS", f"the handshake failed ({_cause(error)})", "that port may speak plain http")
    session = writer.get_extra_info("ssl_object")
    ends_at = x509.load_der_x509_certificate(session.getpeercert(binary_form=True)).not_valid_after_utc
    if ends_at < datetime.now(UTC):
        return warning("TLS", f"its certificate expired on {ends_at:%Y-%m-%d}", "links work, but API clients refuse it")
    return ok("TLS", f"{session.version()}; its certificate lasts until {ends_at:%Y-%m-%d}")


def _advice_on(cause: BaseException | None, url: str) -> str:
    if isinstance(cause, InvalidStatus):
        status = cause.response.status_code
        return _BY_STATUS.get(502 if status in (503, 504) else status, "")
    return "that port may want https" if isinstance(cause, InvalidMessage) and url.startswith("http:") else ""


def clock(theirs: float, asked_at: float, heard_at: float) -> Finding:
    """The other clock was read at some time between asking and hearing, so a slow answer shows no skew."""
    skew = theirs - min(max(theirs, asked_at), heard_at)
    if abs(skew) < _NOTABLE_SKEW:
        return ok("clock", f"agrees within {max(abs(skew), 1):.0f} s")
    detail = f"its clock is {describe_duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} this machine's"
    if abs(skew) < _FATAL_SKEW:
        return warning("clock", detail, "times and expiries will be off: set both clocks by NTP")
    return broken("clock", detail, "new certificates will be refused: set both clocks by NTP")


def round_trip(seconds: float, how: str = "") -> Finding:
    return ok("round trip", f"{seconds * 1000:.1f} ms{how}")


def throughput(size: int, seconds: float) -> Finding:
    """`size` bytes went there, and then came back."""
    return ok("throughput", f"{2 * size / seconds / 1e6:.1f} MB/s, with {size >> 10} KiB there and back")


async def _echo(stream: SecureStream, message: bytes) -> float:
    began = time.monotonic()
    await stream.send(message)
    if await stream.receive() != message:
        raise Broken("it did not send back what it was sent")
    return time.monotonic() - began


async def _load(stream: SecureStream) -> Finding:
    """The size doubles while that is quick, so that a slow line is measured too."""
    size = _PIECE_BYTES
    while (seconds := await _echo(stream, bytes(size))) < _LOAD_SECONDS / 2 and size < _LOAD_BYTES:
        size *= 2
    return throughput(size, seconds)
