"""What a hub or a site process is started with."""

from hanse.model.nodes import Node
from hanse.model.record import Record


class HubSettings(Record, frozen=True):
    folder: str
    token_hash: str  # the operator's
    invitations: dict[str, str]  # domain -> the hash of its enrolment token
    lost_after: float
    keep_finished: float
    keep_deleted: float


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
