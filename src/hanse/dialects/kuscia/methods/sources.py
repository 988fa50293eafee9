"""KusciaAPI's methods for data sources. Unlike Kuscia's, their answers never hold credentials."""

import secrets
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from hanse.dialects.kuscia.messages import sources as messages
from hanse.dialects.kuscia.messages.sources import DomainDataSource, PutSourceRequest, SourceId, SourceList
from hanse.dialects.kuscia.methods import source_info
from hanse.dialects.kuscia.methods.method import NOT_AT_MASTER, Coded, Method, call_at, require
from hanse.model.calls import Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.site_calls import DeleteSource, ListSources, NotedSource, PutSource, ReadConfigs, SourceNotes
from hanse.model.tables import DEFAULT_SOURCE


async def create(service: Service, request: PutSourceRequest, warnings: list[str]) -> SourceId:
    require("type", request.type)
    require("info", request.info or request.info_key)
    request = replace(request, datasource_id=request.datasource_id or f"{request.type}-{secrets.token_hex(8)}")
    known = await _sources(service, request.domain_id)
    if request.datasource_id in known:
        raise HanseError(Problem.EXISTS, f"{request.domain_id} already has a source {request.datasource_id}")
    await _put(service, request, known, warnings)
    return SourceId(request.datasource_id)


async def update(service: Service, request: PutSourceRequest, warnings: list[str]) -> None:
    known = await _sources(service, request.domain_id)
    _named(known, request.domain_id, request.datasource_id)
    await _put(service, request, known, warnings)


async def _put(service: Service, request: PutSourceRequest, known: dict[str, NotedSource], warnings: list[str]) -> None:
    """What the request leaves out stays as it is."""
    old = known.get(request.datasource_id)
    was = old.notes if old else SourceNotes()
    kind = request.type or (source_info.type_of(old.source) if old else "")
    key = request.info_key if request.info_key is not None else "" if request.info else was.config_key
    notes = SourceNotes(
        was.title if request.name is None else request.name,
        was.direct if request.access_directly is None else request.access_directly,
        key,
        was.written,
    )
    info = request.info
    if key and service.caller.operator:
        fault = f"a source with an info_key is changed at the site of {request.domain_id}, which has the config"
        raise Coded(NOT_AT_MASTER, Problem.FORBIDDEN, fault)
    if key:
        if not (text := (await service.call(ReadConfigs((key,)))).get(key)):
            raise invalid(f'info_key: {request.domain_id} has no config "{key}"; create it first')
        info = source_info.from_config(kind, key, text, warnings)
    if info:
        data_folder = known[DEFAULT_SOURCE].source.url
        source, credentials = source_info.read(request.datasource_id, kind, info, data_folder, warnings)
        notes = replace(notes, written=source_info.without_credentials(kind, info))
    elif old and kind == source_info.type_of(old.source):
        source, credentials = old.source, None
    else:
        raise invalid("info: is required when the type changes")
    await call_at(service, request.domain_id, PutSource(source, credentials, notes, replace=old is not None))


async def follow_configs(service: Service, keys: set[str], warnings: list[str]) -> None:
    """Sources that take their address and credentials from one of these configs read it again."""
    domain = service.caller.domain or ""
    known = await _sources(service, domain)
    for name in [name for name, each in known.items() if each.notes.config_key in keys]:
        try:
            await _put(service, PutSourceRequest(None, domain, name), known, warnings)
        except HanseError as error:
            warnings.append(f"source {name} stays as it was: {error.message}")


async def delete(service: Service, request: messages.SourceRequest, warnings: list[str]) -> None:
    """As in Kuscia, it succeeds if there is none."""
    require("datasource_id", request.datasource_id)
    if request.datasource_id in await _sources(service, request.domain_id):
        await call_at(service, request.domain_id, DeleteSource(request.datasource_id))


async def query(service: Service, request: messages.SourceRequest, warnings: list[str]) -> DomainDataSource:
    domain = request.domain_id
    return data_source(domain, _named(await _sources(service, domain), domain, request.datasource_id))


async def query_several(service: Service, request: messages.BatchQuerySourceRequest, warnings: list[str]) -> SourceList:
    require("data", request.data)
    known = {domain: await _sources(service, domain) for domain in {key.domain_id for key in request.data}}
    found = ((key.domain_id, _named(known[key.domain_id], key.domain_id, key.datasource_id)) for key in request.data)
    return SourceList(tuple(data_source(*each) for each in found))


async def list_all(service: Service, request: messages.ListSourcesRequest, warnings: list[str]) -> SourceList:
    known = await _sources(service, request.domain_id)
    return SourceList(tuple(data_source(request.domain_id, each) for each in known.values()))


def _method(verb: str, request: Any, data: Any, handle: Callable[..., Any], failed: int) -> Method[Any]:
    codes = {Problem.EXISTS: 11805, Problem.NOT_FOUND: 11806}
    return Method(f"DomainDataSourceService/{verb}DomainDataSource", request, data, handle, failed, codes)


METHODS: dict[str, Method[Any]] = {
    "domaindatasource/create": _method("Create", PutSourceRequest, SourceId, create, 11800),
    "domaindatasource/update": _method("Update", PutSourceRequest, None, update, 11801),
    "domaindatasource/query": _method("Query", messages.SourceRequest, DomainDataSource, query, 11802),
    "domaindatasource/batchQuery": _method(
        "BatchQuery", messages.BatchQuerySourceRequest, SourceList, query_several, 11803
    ),
    "domaindatasource/delete": _method("Delete", messages.SourceRequest, None, delete, 11804),
    "domaindatasource/list": _method("List", messages.ListSourcesRequest, SourceList, list_all, 11808),
}


def data_source(domain: str, noted: NotedSource) -> DomainDataSource:
    source, notes = noted.source, noted.notes
    kind, info = source_info.type_of(source), source_info.show(noted)
    return DomainDataSource(domain, source.name, notes.title, kind, "Available", info, notes.config_key, notes.direct)


async def _sources(service: Service, domain: str) -> dict[str, NotedSource]:
    return {each.source.name: each for each in await call_at(service, domain, ListSources())}


def _named(known: dict[str, NotedSource], domain: str, name: str) -> NotedSource:
    require("datasource_id", name)
    if name not in known:
        raise HanseError(Problem.NOT_FOUND, f'{domain} has no source "{name}"')
    return known[name]
