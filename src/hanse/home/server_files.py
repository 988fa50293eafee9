"""What `hanse hub`, `hanse site` and `hanse agent` keep in their home folders from one start to the next."""

import contextlib
import socket
import ssl
import time
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from hanse.home.client_file import CLIENT_FILE, ClientFile, Entry
from hanse.home.json_files import read_json
from hanse.home.remembered import Remembered
from hanse.model.errors import HanseError, invalid
from hanse.model.settings import CERTIFICATE_SECONDS, Tls
from hanse.net import https
from hanse.net.addresses import EVERYWHERE, bind, host_of, join_address, port_of, split_address
from hanse.net.keys import Identity, hash_token, new_token
from hanse.net.proxies import is_loopback

_LONGEST_CERTIFICATE = 825 * 86_400  # macOS refuses a server's that lasts longer


class ServerFile(Remembered):
    listen: str = ""
    urls: tuple[str, ...] = ()
    tls: str = "auto"
    tls_cert: str = ""
    tls_key: str = ""
    client_ca: str = ""
    certificate_lifetime: float = CERTIFICATE_SECONDS
    proxy: str = ""
    token_hash: str = ""

    def check(self) -> None:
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

    def publish(self, home: Path, tls: Tls | None, *, domain: str = "", ingress: str = "", token: str = "") -> None:
        """Writes this file, and `client.json` for the hub or for the site of `domain`.

        Only `client.json` has the token itself. If its owner has taken it away, it stays away until one is given.
        """
        kept = Entry()
        with contextlib.suppress(OSError, HanseError):
            earlier = read_json(home / CLIENT_FILE, ClientFile, 1)
            kept = earlier.domains.get(domain, kept) if domain else earlier
        if not self.token_hash:
            token = new_token()
            self.token_hash = hash_token(token)
        if token := token or kept.token:
            # The operator's certificate names the public host, and its own also names loopback.
            url = self.public_urls()[0] if self.tls_cert else self.own_url("127.0.0.1")
            entry = entry_for(home, url, token, tls, ingress)
            if self.client_ca:  # only the owner can have put them there
                entry = replace(entry, certificate=kept.certificate, key=kept.key)
            file = ClientFile(domains={domain: entry}) if domain else ClientFile.of(entry, {})
            file.write(home / CLIENT_FILE)
        self.write(home)


class HubFile(ServerFile):
    server: ClassVar[str] = "hub"
    listen: str = "127.0.0.1:7443"
    lost_after: float = 30
    keep_finished: float = 30 * 86_400
    keep_deleted: float = 7 * 86_400
    store: str = ""  # a PostgreSQL URL; empty for SQLite in the home


class SiteFile(ServerFile):
    server: ClassVar[str] = "site"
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
    server: ClassVar[str] = "agent"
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


def entry_for(home: Path, url: str, token: str, tls: Tls | None, ingress: str = "") -> Entry:
    """What `client.json` says of a server. Paths are from the home folder, so that it can be copied."""
    entry = Entry(url, join_address(host_of(url), port_of(url)), token, ingress)
    if tls is None:
        return entry
    folder = Path(tls.folder).relative_to(home)
    if tls.mutual and not tls.client_ca:
        entry = replace(entry, certificate=str(folder / https.CLIENT_CERTIFICATE), key=str(folder / https.CLIENT_KEY))
    return replace(entry, ca=tls.certificate or str(folder / https.AUTHORITY))
