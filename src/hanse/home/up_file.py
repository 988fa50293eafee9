"""What `hanse up` runs in a home: its options, ports and tokens, kept in `up.json` from one start to the next."""

from pathlib import Path
from typing import ClassVar, Self

from hanse.home.client_file import CLIENT_FILE, ClientFile, Entry
from hanse.home.layout import server_of, site_dir
from hanse.home.nodes import parse_node, with_gateway
from hanse.home.remembered import Remembered
from hanse.home.server_files import entry_for
from hanse.model.errors import invalid
from hanse.model.names import check_name
from hanse.model.nodes import Node
from hanse.model.settings import HubSettings, Policy, SiteSettings, Tls
from hanse.net import https
from hanse.net.keys import HUB, Root, hash_token, new_token

KUSCIAS_PORTS = (8082, 8083)
KUSCIA_PORT_NAMES = ("kuscia/http", "kuscia/grpc")  # among `ports`


class UpFile(Remembered):
    server: ClassVar[str] = "up"
    domains: tuple[str, ...] = ("alice", "bob")
    cpu: int | None = None  # None: this machine's
    memory: int | None = None
    nodes: tuple[str, ...] = ()
    images: dict[str, str] = {}
    approve: str = "auto"
    app_errors: str = "share"
    lost_after: float = 30
    keep_finished: float = 30 * 86_400
    keep_deleted: float = 7 * 86_400
    tls: str = "off"
    kuscia: bool = False
    kuscia_ports: tuple[int, int] = KUSCIAS_PORTS
    # By domain, and under "hub"
    ports: dict[str, int] = {}
    tokens: dict[str, str] = {}
    enrolment_tokens: dict[str, str] = {}

    @classmethod
    def read(cls, home: Path) -> Self:
        if server_of(home) is None and (home / CLIENT_FILE).exists():  # its token may be the only copy
            advice = f"give `hanse up` another folder with --home, or move {CLIENT_FILE} away"
            raise invalid(f"{home} has the {CLIENT_FILE} of other servers, which would be lost; {advice}")
        return super().read(home)

    def check(self) -> None:
        if self.kuscia and self.tls != "off":
            raise invalid("--kuscia has mutual TLS on ports of its own, and needs --tls off")
        for domain in self.domains:
            if check_name("the domain", domain, 63) == "hub":
                raise invalid('a domain cannot be called "hub"')
        if not self.domains or len(set(self.domains)) < len(self.domains):
            raise invalid("--domains must name one domain or more, each once")
        for text in self.nodes:
            owner = text.partition(":")[0].rpartition("/")[0]
            if owner and owner not in self.domains:
                raise invalid(f"--node {text!r} is for {owner!r}, which is not one of the domains")
        for domain in self.domains:
            names = [node.name for node in self._nodes(domain)]
            if len(set(names)) < len(names):
                raise invalid(f"two nodes of {domain} have the same name")

    def write(self, home: Path) -> None:
        """Also `client.json`. The ports must be bound by now."""
        for name in ("hub", *self.domains):
            self.tokens.setdefault(name, new_token())
        for domain in self.domains:
            self.enrolment_tokens.setdefault(domain, new_token())
        if tls := self._tls(home):
            https.prepare(tls)
        sites = {domain: self._entry(home, domain) for domain in self.domains}
        kuscia = None
        if self.kuscia:
            http, grpc = (f"127.0.0.1:{self.ports[name]}" for name in KUSCIA_PORT_NAMES)
            kuscia = Entry(f"https://{http}", grpc)
        super().write(home)
        ClientFile.of(self._entry(home, "hub"), sites, kuscia).write(home / CLIENT_FILE)

    def _entry(self, home: Path, name: str) -> Entry:
        ingress = f"http://127.0.0.1:{port}" if (port := self.ports.get(ingress_of(name))) else ""
        return entry_for(home, self.url(name), self.tokens[name], self._tls(home), ingress)

    def _tls(self, home: Path) -> Tls | None:
        return None if self.tls == "off" else Tls(str(home / "tls"), mutual=self.tls == "mutual")

    def url(self, name: str) -> str:
        return f"{'http' if self.tls == 'off' else 'https'}://127.0.0.1:{self.ports.get(name, 0)}"

    def hub_settings(self, home: Path) -> HubSettings:
        invitations = {domain: hash_token(self.enrolment_tokens[domain]) for domain in self.domains}
        token_hash = hash_token(self.tokens["hub"])
        return HubSettings(
            str(home / "hub"),
            token_hash,
            invitations,
            self.lost_after,
            self.keep_finished,
            self.keep_deleted,
            urls=(self.url("hub"),),
            tls=self._tls(home),
        )

    def site_settings(self, home: Path, domain: str) -> SiteSettings:
        return SiteSettings(
            domain=domain,
            folder=str(site_dir(home, domain)),
            home=str(home),
            token_hash=hash_token(self.tokens[domain]),
            hub_url=self.url("hub"),
            hub_root=Root.open(home / "hub", HUB).certificate,
            enrolment_token=self.enrolment_tokens[domain],
            nodes=self._nodes(domain),
            gateway=self.url(domain),
            neighbours={d: self.ports.get(ingress_of(d), 0) for d in self.domains if self.kuscia and d != domain},
            url=self.url(domain),
            tls=self._tls(home),
            policy=Policy(
                trusts_hub=True,
                pins_first_seen=True,
                open_ingress=self.kuscia,
                approves=self.approve == "auto",
                highest_priority=2**31,
                shares_app_text=self.app_errors == "share",
                images=self.images,
            ),
        )

    def _nodes(self, domain: str) -> tuple[Node, ...]:
        own = [text for text in self.nodes if text.partition(":")[0].rpartition("/")[0] in ("", domain)]
        nodes = (parse_node(domain, text, self.cpu, self.memory) for text in own or ["node-1"])
        return tuple(with_gateway(node, self.url(domain)) for node in nodes)


def ingress_of(domain: str) -> str:
    """Its key among the ports."""
    return f"{domain}/ingress"
