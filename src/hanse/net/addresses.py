"""The URLs and listening addresses that people type."""

import os
import socket
from urllib.parse import urlsplit

from hanse.model.errors import HanseError, Problem, invalid

EVERYWHERE = ("0.0.0.0", "::")


def check_url(what: str, url: str) -> str:
    """Of a server, with the path prefix under which a reverse proxy serves it."""
    try:
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and not set(url) & set(" ?#@")
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url) <= 500:
            parts.hostname.encode("idna")
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise invalid(f"{what} {url[:200]!r} must be https://HOST[:PORT][/PREFIX], or the same with http")


def socket_url(url: str, path: str) -> str:
    scheme, _, rest = url.rstrip("/").partition("://")
    return f"{scheme.replace('http', 'ws')}://{rest}{path}"


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def port_of(url: str) -> int:
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme in ("https", "wss") else 80)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(text: str) -> tuple[str, int]:
    """From `HOST:PORT`, `[IPV6]:PORT`, or `:PORT` for every interface."""
    host, colon, port = text.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    if not colon or not (port.isascii() and port.isdecimal()) or len(port) > 5 or int(port) > 65_535:
        raise invalid(f"--listen {text[:200]!r} must be HOST:PORT, such as 0.0.0.0:7443 or 127.0.0.1:0")
    if ":" in host and not bracketed:
        raise invalid(f"--listen {text[:200]!r} must be HOST:PORT, with an IPv6 address in brackets")
    return (host[1:-1] if bracketed else host or EVERYWHERE[0]), int(port)


def bind(host: str, port: int) -> socket.socket:
    """It does not listen yet, so callers are refused until the server can answer them."""
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if host == "::":
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        sock.bind((host, port))
    except (OSError, TypeError) as error:
        sock.close()
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no address has that name"
        raise HanseError(Problem.UNAVAILABLE, f"cannot listen on {join_address(host, port)}: {cause}") from None
    return sock


def own_address(towards: str) -> str:
    """This machine's address on the way to the server at that URL. Nothing is sent."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host_of(towards), port_of(towards), type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(address)
            return str(probe.getsockname()[0])
    except OSError as error:
        message = f"this machine has no route to {host_of(towards)} ({error.strerror}); or give its own with --address"
        raise HanseError(Problem.UNAVAILABLE, message) from None
