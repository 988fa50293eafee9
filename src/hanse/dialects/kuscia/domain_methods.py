"""KusciaAPI's methods for domains."""

import base64
from datetime import UTC, datetime
from typing import Any

from hanse.dialects.kuscia import domain_messages as messages
from hanse.dialects.kuscia.methods import Method, require
from hanse.dialects.kuscia.status import timestamp
from hanse.model.calls import ListDomains, Service
from hanse.model.errors import HanseError, Problem
from hanse.model.views import NodeView


async def query(service: Service, request: messages.DomainRequest, warnings: list[str]) -> messages.DomainDetail:
    """Another domain is a partner: its certificate is public, and its nodes are not."""
    require("domain_id", request.domain_id)
    for domain in await service.call(ListDomains()):
        if domain.name == request.domain_id:
            own = service.caller.operator or service.caller.domain == domain.name
            return messages.DomainDetail(
                domain_id=domain.name,
                role="" if own else "partner",
                cert=base64.b64encode(domain.certificate.encode()).decode(),
                node_statuses=tuple(map(_node_status, domain.nodes)),
            )
    raise HanseError(Problem.NOT_FOUND, f'there is no domain "{request.domain_id}"')


METHODS: dict[str, Method[Any]] = {
    "domain/query": Method(
        "DomainService/QueryDomain",
        messages.DomainRequest,
        messages.DomainDetail,
        query,
        11301,
        {Problem.NOT_FOUND: 11305},
    ),
}


def _node_status(node: NodeView) -> messages.NodeStatus:
    ready = node.state == "Ready"
    return messages.NodeStatus(
        name=node.name,
        status="Ready" if ready else "NotReady",
        version=node.version,
        last_heartbeat_time=timestamp(datetime.now(UTC) if ready else node.since),  # a ready node's link is open now
        last_transition_time=timestamp(node.since),
    )
