"""Domains, routes, tables, sources and grants as Kuscia's manifests, made from their live records."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from hanse.dialects.kinds import Json, present, timestamp
from hanse.dialects.kuscia.manifests.names import API_VERSION
from hanse.dialects.kuscia.messages.base import Message
from hanse.dialects.kuscia.messages.domains import DomainRequest
from hanse.dialects.kuscia.messages.grants import DomainDataGrant, GrantFilter, GrantRequest, ListGrantsRequest
from hanse.dialects.kuscia.messages.routes import DeleteRouteRequest, Route
from hanse.dialects.kuscia.messages.sources import DomainDataSource, ListSourcesRequest, SourceRequest
from hanse.dialects.kuscia.messages.tables import DeleteDomainDataRequest, DomainData
from hanse.dialects.kuscia.methods import domains, grants, routes, sources, tables
from hanse.dialects.kuscia.protojson import write_populated
from hanse.model.calls import ListTables, Service
from hanse.model.errors import HanseError, Problem, invalid

# Where a manifest's name is not the API's in camel case.
_SPELLINGS = {
    "relativeUri": "relativeURI",
    "datasourceId": "dataSource",
    "domaindataId": "domainDataID",
    "domainId": "domainID",
    "flowId": "flowID",
}


@dataclass(frozen=True)
class Resource:
    list: Callable[[Service], Awaitable[list[Json]]]
    delete: Callable[[Service, str], Awaitable[None]]


def _document(kind: str, name: str, namespace: str, spec: Json, status: Json) -> Json:
    metadata = present(name=name, namespace=namespace)
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def _fields(message: Message | None, *without: str) -> Json:
    written = write_populated(message, camel=True) if message else {}
    return {_SPELLINGS.get(name, name): value for name, value in written.items() if name not in without}


def _own(service: Service) -> str:
    if service.caller.domain is None:
        raise invalid("say whose they are: add ?domain=NAME")
    return service.caller.domain


def _moment(nanoseconds: int) -> str | None:
    return timestamp(datetime.fromtimestamp(nanoseconds // 10**9, UTC)) if nanoseconds else None


async def _domains(service: Service) -> list[Json]:
    documents = []
    for view in (await domains.views(service)).values():
        fields = _fields(await domains.describe(service, view), "domainId")
        spec: Json = {name: fields.pop(name) for name in ("role", "cert") if name in fields}
        documents.append(_document("Domain", view.name, "", spec, fields))
    return documents


async def _tables(service: Service) -> list[Json]:
    return [_table(tables.domain_data(table)) for table in await service.call(ListTables(_own(service)))]


def _table(data: DomainData) -> Json:
    spec = _fields(data, "domaindataId", "domainId", "status", "fileFormat")
    spec |= present(fileFormat=data.file_format and data.file_format.name.lower())
    return _document("DomainData", data.domaindata_id, data.domain_id, spec, {"phase": data.status})


async def _sources(service: Service) -> list[Json]:
    found = await sources.list_all(service, ListSourcesRequest(None, _own(service)), [])
    return list(map(_source, found.datasource_list))


def _source(source: DomainDataSource) -> Json:
    spec, info = _fields(source, "domainId", "datasourceId", "status", "info"), source.info
    if info and info.localfs:
        spec["uri"] = info.localfs.path
    elif info and not source.info_key:
        spec["data"] = {"encryptInfo": json.dumps(write_populated(info))}
    return _document("DomainDataSource", source.datasource_id, source.domain_id, spec, {"phase": source.status})


async def _delete_source(service: Service, name: str) -> None:
    request = SourceRequest(None, _own(service), name)
    await sources.query(service, request, [])
    await sources.delete(service, request, [])


async def _grants(service: Service) -> list[Json]:
    found = await grants.list_all(service, ListGrantsRequest(None, GrantFilter(_own(service))), [])
    return list(map(_grant, found.domaindatagrant_list))


def _grant(grant: DomainDataGrant) -> Json:
    data, status = grant.data, grant.status
    assert data
    assert status
    spec = _fields(data, "domaindatagrantId", "domainId")
    if data.limit:
        spec["limit"] = _fields(data.limit) | present(expirationTime=_moment(data.limit.expiration_time))
    uses = [write_populated(use) | {"use_time": _moment(use.use_time)} for use in status.records]
    shown = present(phase=status.phase, message=status.message, use_records=uses)
    return _document("DomainDataGrant", data.domaindatagrant_id, data.author, spec, shown)


async def _routes(service: Service) -> list[Json]:
    records = (await routes.open_routes(service)).values()
    return list(map(_route, await asyncio.gather(*(routes.describe(service, each) for each in records))))


def _route(route: Route) -> Json:
    assert route.status
    spec = _fields(route, "name", "status")
    if route.transit and route.transit.domain:
        spec["transit"]["domain"] = _fields(route.transit.domain)
    ready = {"Succeeded": "True", "Failed": "False"}.get(route.status.status, "Unknown")
    condition = present(type="Ready", status=ready, message=route.status.reason)
    return _document("ClusterDomainRoute", route.name, "", spec, {"conditions": [condition]})


async def _delete_route(service: Service, name: str) -> None:
    for route in (await routes.open_routes(service)).values():
        if route.name == name:
            return await routes.delete(service, DeleteRouteRequest(None, route.source, route.destination), [])
    raise HanseError(Problem.NOT_FOUND, f"there is no route {name[:130]!r}")


RESOURCES = {
    "domains": Resource(_domains, lambda service, name: domains.delete(service, DomainRequest(None, name), [])),
    "domaindatas": Resource(
        _tables,
        lambda service, name: tables.delete(False, service, DeleteDomainDataRequest(None, _own(service), name), []),
    ),
    "domaindatasources": Resource(_sources, _delete_source),
    "domaindatagrants": Resource(
        _grants, lambda service, name: grants.delete(service, GrantRequest(None, _own(service), name), [])
    ),
    "clusterdomainroutes": Resource(_routes, _delete_route),
}
