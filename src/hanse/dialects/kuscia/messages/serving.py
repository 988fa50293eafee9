"""KusciaAPI's messages for long-running services."""

from hanse.dialects.kuscia.messages.base import Message, Request
from hanse.net.protobuf import Int32


class UpdateStrategy(Message, frozen=True):
    type: str = ""
    max_surge: str = ""
    max_unavailable: str = ""


class Resource(Message, frozen=True):
    container_name: str = ""
    min_cpu: str = ""
    max_cpu: str = ""
    min_memory: str = ""
    max_memory: str = ""


class ServingParty(Message, frozen=True):
    domain_id: str = ""
    role: str = ""
    app_image: str = ""
    replicas: Int32 | None = None
    update_strategy: UpdateStrategy | None = None
    resources: tuple[Resource, ...] = ()
    service_name_prefix: str = ""


class ServingRequest(Request, frozen=True):
    serving_id: str = ""


class CreateServingRequest(ServingRequest, frozen=True):
    serving_input_config: str = ""
    initiator: str = ""
    parties: tuple[ServingParty, ...] = ()
    affinity_mode: str = ""


class UpdateServingRequest(ServingRequest, frozen=True):
    serving_input_config: str = ""
    parties: tuple[ServingParty, ...] = ()


class BatchQueryServingStatusRequest(Request, frozen=True):
    serving_ids: tuple[str, ...] = ()


class ServingPartyEndpoint(Message, frozen=True):
    port_name: str = ""
    scope: str = ""
    endpoint: str = ""


class PartyServingStatus(Message, frozen=True):
    domain_id: str = ""
    role: str = ""
    state: str = ""
    replicas: Int32 = 0
    available_replicas: Int32 = 0
    unavailable_replicas: Int32 = 0
    updatedReplicas: Int32 = 0
    create_time: str = ""
    endpoints: tuple[ServingPartyEndpoint, ...] = ()


class ServingStatusDetail(Message, frozen=True):
    state: str = ""
    reason: str = ""
    message: str = ""
    total_parties: Int32 = 0
    available_parties: Int32 = 0
    create_time: str = ""
    party_statuses: tuple[PartyServingStatus, ...] = ()


class Serving(Message, frozen=True):
    serving_input_config: str = ""
    initiator: str = ""
    parties: tuple[ServingParty, ...] = ()
    status: ServingStatusDetail | None = None


class ServingStatus(Message, frozen=True):
    serving_id: str = ""
    status: ServingStatusDetail | None = None


class ServingStatuses(Message, frozen=True):
    servings: tuple[ServingStatus, ...] = ()
