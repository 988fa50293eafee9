"""KusciaAPI's methods for long-running services. Each request is read as the KusciaDeployment that it stands for."""

from typing import Any

from hanse.dialects.kinds import Json, present
from hanse.dialects.kubernetes.conditions import cause
from hanse.dialects.kuscia.manifests import deployment
from hanse.dialects.kuscia.messages import serving as messages
from hanse.dialects.kuscia.messages.serving import Serving, ServingParty, ServingStatusDetail, ServingStatuses
from hanse.dialects.kuscia.methods.as_manifest import carry_out_request
from hanse.dialects.kuscia.methods.method import Method, require, require_each
from hanse.dialects.kuscia.status import serving_state, timestamp
from hanse.model.calls import Service
from hanse.model.errors import invalid
from hanse.model.services import ListServices, ServiceDetail, ServiceView, delete_service

_RENAMES = {
    "metadata.name": "serving_id",
    f"metadata.annotations.{deployment.AFFINITY}": "affinity_mode",
    "inputConfig": "serving_input_config",
    "appImageRef": "app_image",
    "template.strategy.rollingUpdate": "update_strategy",
    "template.strategy": "update_strategy",
    "template.spec.containers[0].resources": "resources",
    "requests.": "min_",
    "limits.": "max_",
    "template.": "",
}
_AMOUNTS = {
    f"{end}_{resource}": (key, resource)
    for end, key in (("min", "requests"), ("max", "limits"))
    for resource in ("cpu", "memory")
}


async def create(service: Service, request: messages.CreateServingRequest, warnings: list[str]) -> None:
    require("serving_id", request.serving_id)
    annotations = present(**{deployment.AFFINITY: request.affinity_mode})
    metadata = present(
        name=request.serving_id, labels={"kuscia.secretflow/app-type": "serving"}, annotations=annotations
    )
    parties = [_changed(present(domainID=party.domain_id, role=party.role), party) for party in request.parties]
    spec = present(initiator=request.initiator, inputConfig=request.serving_input_config, parties=parties)
    await carry_out_request(service, deployment.KIND, metadata, spec, _RENAMES, warnings, create=True)


async def update(service: Service, request: messages.UpdateServingRequest, warnings: list[str]) -> None:
    """What the request leaves out is kept."""
    document = deployment.document_of(await _named(service, request.serving_id))
    spec = document["spec"]
    if not request.serving_input_config and not request.parties:
        raise invalid("give serving_input_config, parties or both")
    spec |= present(inputConfig=request.serving_input_config)
    for position, party in enumerate(request.parties):
        same = (p for p in spec["parties"] if (p["domainID"], p.get("role") or "") == (party.domain_id, party.role))
        if (old := next(same, None)) is None:
            who = repr(party.domain_id[:63]) + f" in the role {party.role[:63]!r}" * bool(party.role)
            raise invalid(f"parties[{position}]: the service has no party {who}")
        _changed(old, party)
    await carry_out_request(service, deployment.KIND, document["metadata"], spec, _RENAMES, warnings)


def _changed(entry: Json, party: ServingParty) -> Json:
    entry |= present(appImageRef=party.app_image, serviceNamePrefix=party.service_name_prefix)
    template = entry["template"] = entry.get("template") or {}
    if party.replicas is not None:
        template["replicas"] = party.replicas
    if strategy := party.update_strategy:
        amounts = present(maxSurge=strategy.max_surge, maxUnavailable=strategy.max_unavailable)
        template["strategy"] = present(type=strategy.type, rollingUpdate=strategy.type != "Recreate" and amounts)
    if len({each.container_name for each in party.resources} - {""}) > 1:
        raise invalid("resources: names several containers, and a replica runs one program")
    for each in sorted(party.resources, key=lambda each: bool(each.container_name)):  # its own, over those for all
        container = _container(template)
        template["spec"] = (template.get("spec") or {}) | {"containers": [container]}
        container |= present(name=each.container_name)
        resources = container["resources"] = container.get("resources") or {}
        for field, (key, resource) in _AMOUNTS.items():
            if amount := getattr(each, field):
                resources[key] = (resources.get(key) or {}) | {resource: amount}
    if not template:
        del entry["template"]
    return entry


def _container(template: Json) -> Json:
    return next(iter((template.get("spec") or {}).get("containers") or ()), {})


async def delete(service: Service, request: messages.ServingRequest, warnings: list[str]) -> None:
    await delete_service(service, (await _named(service, request.serving_id)).view)


async def query(service: Service, request: messages.ServingRequest, warnings: list[str]) -> Serving:
    detail = await _named(service, request.serving_id)
    view, spec = detail.view, deployment.document_of(detail)["spec"]
    parties = tuple(_party(entry, party.replicas) for entry, party in zip(spec["parties"], view.parties, strict=True))
    return Serving(detail.spec.tasks[0].config, view.initiator, parties, _status(view))


async def query_statuses(
    service: Service, request: messages.BatchQueryServingStatusRequest, warnings: list[str]
) -> ServingStatuses:
    require_each("serving_ids", request.serving_ids)
    views = {name: (await _named(service, name)).view for name in dict.fromkeys(request.serving_ids)}
    return ServingStatuses(tuple(messages.ServingStatus(name, _status(views[name])) for name in request.serving_ids))


async def _named(service: Service, name: str) -> ServiceDetail:
    require("serving_id", name)
    return (await service.call(ListServices(name)))[0]


def _party(entry: Json, replicas: int) -> ServingParty:
    template = entry.get("template") or {}
    strategy, container = template.get("strategy") or {}, _container(template)
    if (kind := strategy.get("type") or "RollingUpdate") == "Recreate":
        updating = messages.UpdateStrategy(kind)
    else:
        amounts = strategy.get("rollingUpdate") or {}
        updating = messages.UpdateStrategy(
            kind, *(str(amounts.get(key, "25%")) for key in ("maxSurge", "maxUnavailable"))
        )
    given = container.get("resources") or {}
    fields = {field: str((given.get(key) or {}).get(resource, "")) for field, (key, resource) in _AMOUNTS.items()}
    resources = (messages.Resource(container.get("name") or "", **fields),) if given else ()
    names = (str(entry.get(key) or "") for key in ("domainID", "role", "appImageRef"))
    domain, role, app = names
    return ServingParty(domain, role, app, replicas, updating, resources, entry.get("serviceNamePrefix") or "")


def _status(view: ServiceView) -> ServingStatusDetail:
    created = timestamp(view.created_at)
    parties = tuple(
        messages.PartyServingStatus(
            party.domain,
            party.role,
            serving_state(party.state),
            party.replicas,
            party.ready,
            max(0, party.replicas - party.ready),
            party.updated,
            created,
            tuple(messages.ServingPartyEndpoint(each.port, each.scope.value, each.host) for each in party.addresses),
        )
        for party in view.parties
    )
    code, message = cause(view)
    available = sum(party.ready > 0 for party in view.parties)
    return ServingStatusDetail(serving_state(view.state), code, message, len(parties), available, created, parties)


METHODS: dict[str, Method[Any]] = {
    "serving/create": Method("ServingService/CreateServing", messages.CreateServingRequest, None, create, 11600),
    "serving/query": Method("ServingService/QueryServing", messages.ServingRequest, Serving, query, 11601),
    "serving/status/batchQuery": Method(
        "ServingService/BatchQueryServingStatus",
        messages.BatchQueryServingStatusRequest,
        ServingStatuses,
        query_statuses,
        11602,
    ),
    "serving/update": Method("ServingService/UpdateServing", messages.UpdateServingRequest, None, update, 11603),
    "serving/delete": Method("ServingService/DeleteServing", messages.ServingRequest, None, delete, 11604),
}
