"""What `hanse up` runs in a home: its options, ports and tokens, kept in `up.json` from one start to the next."""

import os
import platform
import sys
from pathlib import Path
from typing import get_args

import msgspec

from hanse import __version__
from hanse.cli.home import site_dir
from hanse.model.errors import invalid
from hanse.model.names import check_name
from hanse.model.nodes import Effect, Node, Taint
from hanse.model.resources import CPU, MEMORY, parse_quantity
from hanse.model.settings import HubSettings, Policy, SiteSettings
from hanse.net.files import write_atomically
from hanse.net.keys import HUB, Root, hash_token, new_token

_VERSION = 1
_MOST_DEVICES = 1024


class Plan(msgspec.Struct, forbid_unknown_fields=True):
    version: int = _VERSION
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
    # By domain, and under "hub"
    ports: dict[str, int] = {}
    tokens: dict[str, str] = {}
    enrolment_tokens: dict[str, str] = {}

    @classmethod
    def read(cls, home: Path) -> "Plan":
        path = home / "up.json"
        if not path.exists():
            return cls()
        try:
            version = msgspec.json.decode(path.read_bytes(), type=_Versioned).version
            if version > _VERSION:
                raise invalid(f"{path} has format {version}, from a newer hanse than this {__version__}")
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise invalid(f"{path} is damaged: {error}") from error

    def check(self) -> None:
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
        sites = {domain: self._entry(domain) for domain in self.domains}
        client = {"version": 1, **self._entry("hub"), "domains": sites}
        for name, content in (("up.json", self), ("client.json", client)):
            write_atomically(home / name, msgspec.json.format(msgspec.json.encode(content)) + b"\n")

    def _entry(self, name: str) -> dict[str, str]:
        return {"url": self.url(name), "grpc": self.url(name).partition("://")[2], "token": self.tokens[name]}

    def url(self, name: str) -> str:
        return f"http://127.0.0.1:{self.ports.get(name, 0)}"

    def hub_settings(self, home: Path) -> HubSettings:
        invitations = {domain: hash_token(self.enrolment_tokens[domain]) for domain in self.domains}
        token_hash = hash_token(self.tokens["hub"])
        return HubSettings(
            str(home / "hub"), token_hash, invitations, self.lost_after, self.keep_finished, self.keep_deleted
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
            policy=Policy(
                trusts_hub=True,
                pins_first_seen=True,
                approves=self.approve == "auto",
                highest_priority=2**31,
                shares_app_text=self.app_errors == "share",
                images=self.images,
            ),
        )

    def _nodes(self, domain: str) -> tuple[Node, ...]:
        own = [text for text in self.nodes if text.partition(":")[0].rpartition("/")[0] in ("", domain)]
        return tuple(self._node(domain, text) for text in own or ["node-1"])

    def _node(self, domain: str, text: str) -> Node:
        """From `[DOMAIN/]NAME[:KEY=VALUE,...]`."""
        head, _, settings = text.partition(":")
        name = check_name("the node's name", head.rpartition("/")[2], 63)
        capacity = {
            CPU: (os.cpu_count() or 1) * 1000 if self.cpu is None else self.cpu,
            MEMORY: os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if self.memory is None else self.memory,
        }
        arch = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": sys.platform, "kubernetes.io/arch": arch}
        taints, devices = [], {}
        for setting in filter(None, map(str.strip, settings.split(","))):
            key, equals, value = setting.partition("=")
            kind, _, rest = key.partition(".")
            if kind == "taint" and rest:
                taints.append(_taint(setting.partition(".")[2]))
            elif not equals or not key:
                raise invalid(f"--node {head}: {setting!r} is not KEY=VALUE")
            elif kind == "label" and rest:
                labels[rest] = value
            elif kind == "devices" and rest:
                devices[rest] = tuple(dict.fromkeys(filter(None, value.split("+"))))
                capacity[rest] = len(devices[rest])
            else:
                capacity[key] = parse_quantity(key, value)
                if key.rpartition("/")[2] == "gpu" and capacity[key] <= _MOST_DEVICES:
                    devices[key] = tuple(map(str, range(capacity[key])))
        gateway = f"{self.url(domain).replace('http', 'ws', 1)}/hanse/v1/tunnel/{name}"
        return Node(domain, name, capacity, labels, tuple(taints), devices, gateway=gateway, version=__version__)


class _Versioned(msgspec.Struct):
    version: int


def _taint(text: str) -> Taint:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    for known in get_args(Effect):
        if known == (effect or "NoSchedule"):
            return Taint(key, value, known)
    raise invalid(f"the taint {text!r} has no known effect; use one of {', '.join(get_args(Effect))}")
