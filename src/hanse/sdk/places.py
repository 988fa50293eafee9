"""Which server a client talks to."""

import os
import ssl
from typing import TypedDict, Unpack

from hanse.home.client_file import ClientFile
from hanse.home.contexts import resolve
from hanse.home.layout import home_dir
from hanse.model.errors import invalid
from hanse.sdk.wire import Server

StrPath = str | os.PathLike[str]


class Place(TypedDict, total=False):
    """A home or a context, as the command line takes them; or a site's `url` and a `token`."""

    home: StrPath
    context: str
    url: str
    token: str
    ca: StrPath  # with `url`: PEM files
    certificate: StrPath
    key: StrPath


def find_server(domain: str | None, **place: Unpack[Place]) -> tuple[Server, str | None]:
    """Also the domain, if that is known without asking."""
    if unknown := place.keys() - Place.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if unset := [name for name, value in place.items() if value is None or value == ""]:
        raise invalid(f"{unset[0]} is empty")  # as from an unset variable, which must not fall back on another site
    if "url" in place:
        if place.keys() & {"home", "context"} or "token" not in place:
            raise invalid("give a url with a token, or a home, or a context")
        return Server(place["url"], place["token"], _tls(place), domain), domain
    if stray := place.keys() & {"ca", "certificate", "key"}:
        raise invalid(f"{min(stray)} goes with a url; a home's client.json names its own")
    context = resolve(os.fspath(place["home"]) if "home" in place else None, place.get("context"))
    home = home_dir(context.home)
    file = ClientFile.read(home)
    domain = file.acting(domain or context.domain) or None
    entry = file.domains.get(domain or "", file)  # at a hub's own home, the hub stands in for every site
    return Server(entry.url, place.get("token", entry.token), entry.tls(home) or False, domain), domain


def _tls(place: Place) -> ssl.SSLContext | bool:
    if not place["url"].lower().startswith("https:"):
        return False  # loading the system's authorities takes a while
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if "ca" in place:
            context.load_verify_locations(place["ca"])
        if "certificate" in place:
            context.load_cert_chain(place["certificate"], place.get("key"))
    except OSError as error:
        raise invalid(f"ca, certificate or key cannot be read as PEM: {error.strerror or error}") from None
    return context
