"""What a hub or a site process is started with."""

from typing import Annotated, Literal

from msgspec import Meta

from hanse.model.confinement import Confinement
from hanse.model.nodes import Node
from hanse.model.record import Record

CERTIFICATE_SECONDS = 30 * 86_400


class Tls(Record, frozen=True):
    """For a server's port."""

    folder: str  # for its own authority and certificates
    hosts: tuple[str, ...] = ()  # that its own certificate names, besides loopback
    certificate: str = ""  # the operator's files, in place of its own
    key: str = ""
    mutual: bool = False  # callers of the API need a certificate as well as a token
    client_ca: str = ""  # who certifies them, in place of its own authority
    lifetime: float = CERTIFICATE_SECONDS


class HubSettings(Record, frozen=True):
    folder: str
    token_hash: str  # the operator's
    invitations: dict[str, str]  # domain -> the hash of its enrolment token
    lost_after: float
    keep_finished: float
    keep_deleted: float
    urls: tuple[str, ...] = ()  # at which sites reach it, for join strings
    tls: Tls | None = None
    certificate_lifetime: float = CERTIFICATE_SECONDS


class Allowance(Record, frozen=True, forbid_unknown_fields=True):
    """One `[[allow]]` of a policy. Initiators, tables and queues are shell patterns."""

    apps: tuple[str, ...]  # the name of an app that is built in or was applied at the site, or "sha256:…" of a program
    initiators: tuple[str, ...]
    tables: tuple[str, ...] = ()
    queues: tuple[str, ...] = ("*",)
    approves: bool | None = None  # None: as the policy does


Privilege = Literal["privileged", "hostNamespaces", "hostPorts", "capabilities", "unconfined", "anyVolume"]


class PodPolicy(Record, frozen=True, forbid_unknown_fields=True):
    """What a pod template may ask for beyond an ordinary pod."""

    allow: tuple[Privilege, ...] = ()
    host_paths: tuple[str, ...] = ()  # folders, with all that is in them
    service_accounts: tuple[str, ...] = ()


class Policy(Record, frozen=True):
    """Each field is also a key of the site's policy.toml."""

    trusts_hub: bool = False  # its operator may act for this domain, and its word on who submitted what is believed
    pins_first_seen: bool = False  # a partner's key, on the hub's word; else an admin must confirm it
    approves: bool = False  # other domains' jobs, without asking a person
    allow: tuple[Allowance, ...] | None = None  # what other domains' jobs may do. None: any allowed app on any table
    highest_priority: int = 0  # that another domain's job has in this domain's queues
    approval_days: Annotated[float, Meta(gt=0, le=3650)] = 30  # within which an approved run must begin
    audit_days: Annotated[int, Meta(ge=1)] | None = None  # after which audit entries are removed. None: never
    spare_starts: Annotated[int, Meta(ge=0)] = 20  # of a joint task beyond its retries, as after a preemption
    open_ingress: bool = False  # the ingress asks for no token
    shares_app_text: bool = False
    images: dict[str, str] = {}  # image name, with or without its tag -> the folder of an environment
    configs: dict[str, tuple[str, ...]] = {}  # app, by name or content -> the keys that it may read; shell patterns
    sandbox: Confinement = Confinement()
    pods: PodPolicy = PodPolicy()


class SiteSettings(Record, frozen=True):
    domain: str
    folder: str
    home: str  # holds keys, so no data source may overlap it
    token_hash: str
    hub_url: str
    hub_root: str
    enrolment_token: str
    nodes: tuple[Node, ...]
    policy: Policy
    gateway: str = ""  # at which partners dial it; empty: they go through the hub's relay
    neighbours: dict[str, int] = {}  # other domains on this machine -> the loopback port of their ingress
    spare_hub_urls: tuple[str, ...] = ()  # tried in turn when `hub_url` does not answer
    url: str = ""  # at which the domain's people and further agents reach it
    tls: Tls | None = None
    certificate_lifetime: float = CERTIFICATE_SECONDS

    @property
    def hub_urls(self) -> tuple[str, ...]:
        return (self.hub_url, *self.spare_hub_urls)
