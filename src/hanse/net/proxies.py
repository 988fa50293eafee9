"""Which HTTP proxy, if any, this process dials through."""

import ipaddress
import os
from urllib.parse import urlsplit

from hanse.model.errors import invalid

NONE = "none"

_chosen = ""
_direct: set[str] = set()


def choose_proxy(proxy: str, *, direct: str = "") -> None:
    """`proxy` is a URL, NONE, or empty to follow the environment. The server at `direct` is never proxied."""
    global _chosen
    _chosen = proxy
    _direct.clear()
    _direct.add(urlsplit(direct).netloc)


def proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    if _chosen == NONE or parts.netloc in _direct or _is_excepted(parts.hostname or "", parts.netloc):
        return None
    if _chosen:
        return _chosen
    if is_loopback(parts.hostname or ""):
        return None
    proxy = _variable("https_proxy" if parts.scheme in ("wss", "https") else "http_proxy")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def check_proxy(proxy: str) -> str:
    if proxy in ("", NONE):
        return proxy
    try:
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and parts.path in ("", "/"):
            return proxy
    except ValueError:
        pass
    raise invalid(f'the proxy must be http://[USER:PASSWORD@]HOST:PORT, the same with https, or "{NONE}"')


def without_password(proxy: str) -> str:
    scheme, _, rest = proxy.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")


def _is_excepted(host: str, netloc: str) -> bool:
    """By $NO_PROXY, read as curl does: names with their subdomains, addresses, networks, or "*"."""
    for entry in filter(None, _variable("no_proxy").lower().replace(" ", ",").split(",")):
        if entry in ("*", netloc) or f".{host}".endswith(f".{entry.lstrip('*.')}"):
            return True
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
        except ValueError:
            continue
    return False
