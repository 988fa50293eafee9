"""KusciaAPI's messages for a site's configs, certificates and logs."""

from hanse.dialects.kuscia.messages.base import Message, Request
from hanse.net.protobuf import Int32, Int64


class ConfigData(Message, frozen=True):
    key: str = ""
    value: str = ""


class PutConfigRequest(Request, frozen=True):
    data: tuple[ConfigData, ...] = ()


class QueryConfigRequest(Request, frozen=True):
    key: str = ""


class ConfigKeysRequest(Request, frozen=True):
    keys: tuple[str, ...] = ()


class GenerateKeyCertsRequest(Message, frozen=True):
    common_name: str = ""
    country: str = ""
    organization: str = ""
    organization_unit: str = ""
    locality: str = ""
    province: str = ""
    street_address: str = ""
    duration_sec: Int64 = 0
    key_type: str = ""


class KeyCerts(Message, frozen=True):
    key: str = ""
    cert_chain: tuple[str, ...] = ()


class QueryLogRequest(Request, frozen=True):
    task_id: str = ""
    replica_idx: Int32 = 0
    container: str = ""
    follow: bool = False
    local: bool = False


class Log(Message, frozen=True):
    log: str = ""


class QueryPodNodeRequest(Request, frozen=True):
    task_id: str = ""
    domain: str = ""
    replica_idx: Int32 = 0


class PodNode(Message, frozen=True):
    node_name: str = ""
    node_ip: str = ""
