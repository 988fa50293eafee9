"""KusciaAPI's messages for domains."""

from hanse.dialects.kuscia.messages.base import Message, Request


class AuthCenter(Message, frozen=True):
    authentication_type: str = ""
    token_gen_method: str = ""


class DomainRequest(Request, frozen=True):
    domain_id: str = ""


class PutDomainRequest(DomainRequest, frozen=True):
    role: str = ""
    cert: str = ""
    auth_center: AuthCenter | None = None
    master_domain_id: str = ""


class BatchQueryDomainRequest(Request, frozen=True):
    domain_ids: tuple[str, ...] = ()


class NodeStatus(Message, frozen=True):
    name: str = ""
    status: str = ""
    version: str = ""
    last_heartbeat_time: str = ""
    last_transition_time: str = ""


class DeployTokenStatus(Message, frozen=True):
    token: str = ""
    state: str = ""
    last_transition_time: str = ""


class Domain(Message, frozen=True):
    domain_id: str = ""
    role: str = ""
    cert: str = ""
    node_statuses: tuple[NodeStatus, ...] = ()


class DomainDetail(Domain, frozen=True):
    deploy_token_statuses: tuple[DeployTokenStatus, ...] = ()
    annotations: dict[str, str] = {}
    auth_center: AuthCenter | None = None
    master_domain_id: str = ""


class Domains(Message, frozen=True):
    domains: tuple[Domain, ...] = ()
