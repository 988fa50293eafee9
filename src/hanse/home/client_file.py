"""`client.json`: where a hub and its sites are, and the tokens and certificates with which to call them."""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from hanse.home.json_files import read_json, write_json
from hanse.home.layout import server_of, start_command
from hanse.model.errors import HanseError, Problem, invalid

CLIENT_FILE = "client.json"
_VERSION = 1
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\s*", re.DOTALL)


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """How to call one server."""

    url: str = ""
    grpc: str = ""
    token: str = ""
    ingress: str = ""
    # For https. Each is a path from the file's folder, or the PEM itself.
    ca: str = ""
    certificate: str = ""
    key: str = ""

    def authority(self, folder: Path) -> str:
        """Certificates alone: `ca` may name the server's own PEM file, which also holds its key."""
        return "".join(_CERTIFICATE.findall(_pem(folder, self.ca)))

    def self_contained(self, folder: Path) -> Self:
        """With the files that it names written into it, so that it can be moved."""
        certificate, key = _pem(folder, self.certificate), _pem(folder, self.key)
        return replace(self, ca=self.authority(folder), certificate=certificate, key=key)

    def tls(self, folder: Path) -> ssl.SSLContext | None:
        if not self.url.lower().startswith("https:"):
            return None
        context = ssl.create_default_context()
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # `ca` may be the server's own certificate
        try:
            if self.ca:
                context.load_verify_locations(cadata=self.authority(folder))
            if self.certificate:
                from hanse.net.keys import load_chain

                load_chain(context, f"{_pem(folder, self.certificate)}\n{_pem(folder, self.key)}".encode())
        except (ssl.SSLError, ValueError):
            fault = f'"ca", "certificate" or "key" for {self.url} is not in PEM, or the last two do not match'
            raise invalid(f"{folder / CLIENT_FILE}: {fault}") from None
        return context


class ClientFile(Entry, frozen=True):
    """The fields that it inherits are the hub's. A hub's own file has no domains, and a site's no hub."""

    domains: dict[str, Entry] = {}
    kuscia: Entry | None = None  # the ports of `hanse up --kuscia`

    @classmethod
    def of(cls, hub: Entry, domains: dict[str, Entry], kuscia: Entry | None = None) -> Self:
        return cls(**msgspec.structs.asdict(hub), domains=domains, kuscia=kuscia)

    @classmethod
    def read(cls, home: Path) -> Self:
        try:
            return cls.read_file(home / CLIENT_FILE, repair_advice(home))
        except (FileNotFoundError, NotADirectoryError):
            raise _missing(home) from None
        except OSError as error:
            raise invalid(f"cannot read {home / CLIENT_FILE}: {error.strerror}") from None

    @classmethod
    def read_file(cls, path: Path, advice: str = "") -> Self:
        file = read_json(path, cls, _VERSION, advice)
        servers: Mapping[str, Entry] = {"the hub": file, **file.domains} if file.url else file.domains
        faults = [f"{name} has no url or no token" for name, each in servers.items() if not (each.url and each.token)]
        if faults or not servers:
            fault = faults[0] if faults else "it names no hub and no domain"
            raise invalid(f"{path} is damaged: {fault}{advice and f'; {advice}'}")
        return file

    def write(self, path: Path) -> None:
        write_json(path, {"version": _VERSION, **msgspec.to_builtins(self), "domains": self.domains})

    def acting(self, domain: str | None) -> str:
        """The domain that is named, else the first. A hub's own file knows none, so there it may be any, or ""."""
        if self.domains and domain is not None and domain not in self.domains:
            raise HanseError(Problem.NOT_FOUND, f'there is no domain "{domain}" (known: {", ".join(self.domains)})')
        return domain or next(iter(self.domains), "")

    def self_contained(self, folder: Path) -> Self:
        domains = {name: entry.self_contained(folder) for name, entry in self.domains.items()}
        return replace(super().self_contained(folder), domains=domains)


def repair_advice(home: Path) -> str:
    server = server_of(home)
    return f"`{start_command(home, server)}` writes it again" if server else "ask whoever gave it to you for another"


def _missing(home: Path) -> HanseError:
    match server_of(home):
        case "agent":
            advice = "this is the home of an agent, so run the command with the home or context of its site"
        case "hub" | "site":  # its owner has taken the file away, and the server does not bring it back
            advice = "`hanse token reset` writes a new one"
        case _:
            advice = "start it with `hanse up`, or name its folder with --home or $HANSE_HOME"
    return HanseError(Problem.UNAVAILABLE, f"hanse is not set up in {home} (no {CLIENT_FILE}): {advice}")


def _pem(folder: Path, given: str) -> str:
    try:
        return given if not given or "-----BEGIN" in given else (folder / given).read_text("ascii", "ignore")
    except OSError as error:
        raise invalid(f"cannot read {error.filename}, which {CLIENT_FILE} names: {error.strerror}") from None
