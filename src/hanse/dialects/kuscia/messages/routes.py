"""KusciaAPI's messages for the routes between domains."""

from hanse.dialects.kuscia.messages.base import Message, Request
from hanse.net.protobuf import Int32, Int64


class EndpointPort(Message, frozen=True):
    name: str = ""
    port: Int32 = 0
    protocol: str = ""
    isTLS: bool = False
    path_prefix: str = ""


class RouteEndpoint(Message, frozen=True):
    host: str = ""
    ports: tuple[EndpointPort, ...] = ()


class TokenConfig(Message, frozen=True):
    destination_public_key: str = ""
    rolling_update_period: Int64 = 0
    source_public_key: str = ""
    token_gen_method: str = ""


class MTLSConfig(Message, frozen=True):
    tls_ca: str = ""
    source_client_private_key: str = ""
    source_client_cert: str = ""


class TransitDomain(Message, frozen=True):
    domain_id: str = ""


class Transit(Message, frozen=True):
    transit_method: str = ""
    domain: TransitDomain | None = None


class BodyEncryption(Message, frozen=True):
    algorithm: str = ""


class CreateRouteRequest(Request, frozen=True):
    authentication_type: str = ""
    destination: str = ""
    endpoint: RouteEndpoint | None = None
    source: str = ""
    token_config: TokenConfig | None = None
    mtls_config: MTLSConfig | None = None
    transit: Transit | None = None
    body_encryption: BodyEncryption | None = None


class DeleteRouteRequest(Request, frozen=True):
    source: str = ""
    destination: str = ""


class QueryRouteRequest(Request, frozen=True):
    destination: str = ""
    source: str = ""


class RouteKey(Message, frozen=True):
    source: str = ""
    destination: str = ""


class BatchQueryRouteRequest(Request, frozen=True):
    route_keys: tuple[RouteKey, ...] = ()


class RouteName(Message, frozen=True):
    name: str = ""


class RouteStatus(Message, frozen=True):
    status: str = ""
    reason: str = ""


class Route(RouteName, frozen=True):
    authentication_type: str = ""
    destination: str = ""
    endpoint: RouteEndpoint | None = None
    source: str = ""
    token_config: TokenConfig | None = None
    mtls_config: MTLSConfig | None = None
    status: RouteStatus | None = None
    transit: Transit | None = None
    body_encryption: BodyEncryption | None = None


class NamedRouteStatus(RouteName, frozen=True):
    destination: str = ""
    source: str = ""
    status: RouteStatus | None = None


class RouteStatuses(Message, frozen=True):
    routes: tuple[NamedRouteStatus, ...] = ()
