"""What `hanse hub`, `hanse site` and `hanse agent` keep in their home folders from one start to the next."""

import contextlib
import socket
import ssl
import time
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from hanse import __version__
from hanse.home.nodes import image_named
from hanse.model.errors import invalid
from hanse.model.resources import parse_duration, parse_quantity
from hanse.model.settings import CERTIFICATE_SECONDS, Tls
from hanse.net import https
from hanse.net.addresses import EVERYWHERE, bind, check_url, host_of, join_address, port_of, split_address
from hanse.net.files import write_atomically
from hanse.net.keys import Identity, hash_token, new_token
from hanse.net.proxies import check_proxy, is_loopback

_VERSION = 1
_ROLES = ("up", "hub", "site", "agent")
_LONGEST_CERTIFICATE = 825 * 86_400  # macOS refuses a server's that lasts longer
T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int


def read_versioned(path: Path, kind: type[T], newest: int) -> T:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).version) > newest:
            raise invalid(f"{path} has format {version}, from a newer hanse than this {__version__}")
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise invalid(f"{path} is damaged: {error}") from error


class ServerFile(msgspec.Struct, forbid_unknown_fields=True):
    """A field has the name of the option that sets it."""

    role: ClassVar[str]
    version: int = _VERSION
    listen: str = ""
    urls: tuple[str, ...] = ()
    tls: str = "auto"
    tls_cert: str = ""
    tls_key: str = ""
    client_ca: str = ""
    certificate_lifetime: float = CERTIFICATE_SECONDS
    proxy: str = ""
    token_hash: str = ""

    @classmethod
    def read(cls, home: Path) -> Self:
        path = home / f"{cls.role}.json"
        if not path.exists():
            require_unclaimed(home, cls.role)
            return cls()
        return read_versioned(path, cls, _VERSION)

    def write(self, home: Path) -> None:
        _write_json(home / f"{self.role}.json", self)

    def follow(self, options: dict[str, Any]) -> None:
        """An option that is given replaces the one remembered. An empty one brings its default back."""
        for name, value in options.items():
            if value == "" and name != "ingress":  # there it means none
                setattr(self, name, getattr(type(self)(), name))
            elif value is not None and value != ():
                setattr(self, name, _parse(name, value))
        if self.tls_key and not self.tls_cert:
            raise invalid("--tls-key needs --tls-cert")
        if self.tls == "off" and (self.tls_cert or self.client_ca):
            raise invalid('--tls off takes no certificates; --tls-cert "" and --client-ca "" forget those remembered')
        if not 3 <= self.certificate_lifetime <= _LONGEST_CERTIFICATE:
            raise invalid("--certificate-lifetime must be from 3s to 825d")

    def bind(self) -> socket.socket:
        """The port that stands for 0 is remembered."""
        host, port = split_address(self.listen)
        sock = bind(host, port)
        self.listen = join_address(host, sock.getsockname()[1])
        return sock

    @property
    def host(self) -> str:
        return split_address(self.listen)[0]

    @property
    def uses_tls(self) -> bool:
        if self.tls == "auto":
            return bool(self.tls_cert or self.client_ca) or not is_loopback(self.host)
        return self.tls != "off"

    def own_url(self, everywhere: str) -> str:
        """`everywhere` is the host to name if it listens on every interface."""
        host, port = split_address(self.listen)
        return f"http{'s' * self.uses_tls}://{join_address(everywhere if host in EVERYWHERE else host, port)}"

    def public_urls(self) -> tuple[str, ...]:
        return self.urls or (self.own_url(socket.gethostname()),)

    def tls_settings(self, home: Path) -> Tls | None:
        """Raises HanseError if its certificates cannot be used."""
        if not self.uses_tls:
            return None
        hosts = tuple(map(host_of, (*self.public_urls(), self.own_url("127.0.0.1"))))
        mutual = self.tls == "mutual" or bool(self.client_ca)
        tls = Tls(
            str(home / "tls"), hosts, self.tls_cert, self.tls_key, mutual, self.client_ca, self.certificate_lifetime
        )
        https.Https(tls)
        return tls

    def publish(self, home: Path, tls: Tls | None, *, domain: str = "", ingress: str = "") -> None:
        """Writes this file, and `client.json` for the hub or for the site of `domain`.

        Only `client.json` has the token itself. If its owner has taken it away, it stays away.
        """
        path, kept = home / "client.json", dict[str, Any]()
        with contextlib.suppress(OSError, LookupError, TypeError, ValueError, msgspec.DecodeError):
            document = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
            kept = dict(document["domains"][domain] if domain else document)
        token = str(kept.get("token", ""))
        if not self.token_hash:
            token = new_token()
            self.token_hash = hash_token(token)
        if token:
            # The operator's certificate names the public host, and its own also names loopback.
            url = self.public_urls()[0] if self.tls_cert else self.own_url("127.0.0.1")
            theirs = {key: kept[key] for key in ("certificate", "key") if self.client_ca and key in kept}
            entry = {
                "url": url,
                "grpc": join_address(host_of(url), port_of(url)),
                "token": token,
                **client_files(home, tls),
                **theirs,
                **({"ingress": ingress} if ingress else {}),
            }
            _write_json(path, {"version": 1, **({"domains": {domain: entry}} if domain else {**entry, "domains": {}})})
        self.write(home)


class HubFile(ServerFile):
    role: ClassVar[str] = "hub"
    listen: str = "127.0.0.1:7443"
    lost_after: float = 30
    keep_finished: float = 30 * 86_400
    keep_deleted: float = 7 * 86_400
    store: str = ""  # a PostgreSQL URL; empty for SQLite in the home


class SiteFile(ServerFile):
    role: ClassVar[str] = "site"
    listen: str = "127.0.0.1:7444"
    gateway: str = ""
    gateway_listen: str = ""
    ingress: str = "127.0.0.1:0"
    address: str = ""
    cpu: int | None = None  # None: this machine's
    memory: int | None = None
    nodes: tuple[str, ...] = ()
    images: dict[str, str] = {}
    approve: str = "manual"
    app_errors: str = "keep"
    hubs: tuple[str, ...] = ()
    # Set by joining
    domain: str = ""
    hub_root: str = ""
    joined_with: str = ""  # the hash of the token, so that the same string may be given at every start


class AgentFile(ServerFile):
    role: ClassVar[str] = "agent"
    gateway: str = ""
    address: str = ""
    cpu: int | None = None  # None: this machine's
    memory: int | None = None
    offer: str = ""
    images: dict[str, str] = {}
    site: str = ""
    hubs: tuple[str, ...] = ()
    # Set by joining
    domain: str = ""
    node: str = ""
    root: str = ""
    joined_with: str = ""  # the hash of the token, so that the same string may be given at every start

    def identity(self, folder: Path) -> Identity:
        from hanse.agent.remote.site_link import IDENTITY

        name = self.node
        advice = f"at the site, run `hanse node revoke {name}` and `hanse node invite {name}`, and join again"
        try:
            identity = Identity(self.domain, self.node, (folder / IDENTITY).read_bytes())
            identity.context(server=False, root=self.root)
        except (FileNotFoundError, ValueError, ssl.SSLError):
            raise invalid(f"{folder / IDENTITY} is missing or damaged: {advice}") from None
        if identity.expires_at < time.time():
            raise invalid(f"the certificate of node {self.node} expired while it was away from its site: {advice}")
        return identity


def require_unclaimed(home: Path, role: str) -> None:
    """Two servers in one home would write over each other's `client.json`."""
    for other in _ROLES:
        if (home / f"{other}.json").exists():
            raise invalid(f"{home} is the home of `hanse {other}`; give `hanse {role}` its own with --home")


def client_files(home: Path, tls: Tls | None) -> dict[str, str]:
    """What `client.json` says of a server's TLS. Paths are from the home folder, so that it can be copied."""
    if tls is None:
        return {}
    folder = Path(tls.folder).relative_to(home)
    files = {"ca": tls.certificate or str(folder / https.AUTHORITY)}
    if tls.mutual and not tls.client_ca:
        files |= {"certificate": str(folder / https.CLIENT_CERTIFICATE), "key": str(folder / https.CLIENT_KEY)}
    return files


def _write_json(path: Path, content: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def _parse(name: str, value: Any) -> object:
    option = f"--{name.replace('_', '-')}"
    match name:
        case "listen" | "ingress" | "gateway_listen" if value:
            return join_address(*split_address(value))
        case "urls" | "hubs":
            return tuple(dict.fromkeys(check_url(option.removesuffix("s"), url) for url in value if url))
        case "gateway" | "site":
            return check_url(option, value)
        case "tls_cert" | "tls_key" | "client_ca":
            return str(Path(value).expanduser().absolute())
        case "proxy":
            return check_proxy(value)
        case "cpu" | "memory":
            return parse_quantity(name, value)
        case "nodes":
            return tuple(filter(None, value))
        case "images":
            return dict(map(image_named, filter(None, value)))
        case "lost_after" | "keep_finished" | "keep_deleted" | "certificate_lifetime":
            return parse_duration(option, value)
        case _:
            return value
