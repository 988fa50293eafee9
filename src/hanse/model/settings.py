"""What a hub or a site process is started with."""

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


class Policy(Record, frozen=True):
    approves: bool = False  # other domains' jobs, without asking a person
    shares_app_text: bool = False
    images: dict[str, str] = {}  # image name, with or without its tag -> the folder of an environment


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
    spare_hub_urls: tuple[str, ...] = ()  # tried in turn when `hub_url` does not answer
    url: str = ""  # at which the domain's people and further agents reach it
    tls: Tls | None = None
    certificate_lifetime: float = CERTIFICATE_SECONDS
