"""Which server a client talks to."""

import os
import ssl
from typing import Unpack

from hanse.home.client_file import ClientFile
from hanse.home.contexts import resolve
from hanse.home.layout import home_dir
from hanse.model.errors import invalid
from hanse.sdk.options import ConnectOptions
from hanse.sdk.transport import Server


def find_server(domain: str | None, **options: Unpack[ConnectOptions]) -> tuple[Server, str | None]:
    """Also the domain, if that is known without asking."""
    if unknown := options.keys() - ConnectOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if unset := [name for name, value in options.items() if value is None or value == ""]:
        raise invalid(f"{unset[0]} is empty")  # as from an unset variable, which must not fall back on another site
    if "url" in options:
        if options.keys() & {"home", "context"} or "token" not in options:
            raise invalid("give a url with a token, or a home, or a context")
        return Server(options["url"], options["token"], _tls(options), domain), domain
    if stray := options.keys() & {"ca", "certificate", "key"}:
        raise invalid(f"{min(stray)} goes with a url; a home's client.json names its own")
    context = resolve(os.fspath(options["home"]) if "home" in options else None, options.get("context"))
    home = home_dir(context.home)
    file = ClientFile.read(home)
    domain = file.acting(domain or context.domain) or None
    entry = file.domains.get(domain or "", file)  # at a hub's own home, the hub stands in for every site
    return Server(entry.url, options.get("token", entry.token), entry.tls(home) or False, domain), domain


def _tls(options: ConnectOptions) -> ssl.SSLContext | bool:
    if not options["url"].lower().startswith("https:"):
        return False  # loading the system's authorities takes a while
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if "ca" in options:
            context.load_verify_locations(options["ca"])
        if "certificate" in options:
            context.load_cert_chain(options["certificate"], options.get("key"))
    except OSError as error:
        raise invalid(f"ca, certificate or key cannot be read as PEM: {error.strerror or error}") from None
    return context
