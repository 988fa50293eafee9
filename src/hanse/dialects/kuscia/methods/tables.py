"""KusciaAPI's methods for tables, which it calls DomainData."""

import re
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from hanse.dialects.kuscia.messages import tables as messages
from hanse.dialects.kuscia.messages.tables import DataColumn, DomainData, DomainDataList, FileFormat
from hanse.dialects.kuscia.methods.method import Coded, Method, call_at, require
from hanse.model.calls import GetTable, ListTables, PutTable, Service
from hanse.model.errors import HanseError, Problem
from hanse.model.site_calls import DeleteTable
from hanse.model.tables import Column, Layout, Table

MISSING = 11506
_DEFAULT_VENDOR = "manual"
# A table's layout is found from its content and has no word for "opaque", so Kuscia's label is kept beside it.
FILE_FORMAT = "kuscia.secretflow/file-format"


async def create(
    service: Service, request: messages.PutDomainDataRequest, warnings: list[str], *, as_manifest: bool = False
) -> messages.DomainDataId:
    """As in Kuscia, an id that exists is updated, and keeps what the request leaves out.

    A manifest, though, lists all of the table's columns and attributes.
    """
    for name in ("domain_id", "type", "relative_uri"):
        require(name, getattr(request, name))
    if request.partition and (request.partition.type or request.partition.fields):
        warnings.append("partition: ignored: a table is always read whole")
    uri = request.relative_uri.removeprefix("/")
    title = request.name or uri.rpartition("/")[2]
    old = await _find(service, request.domain_id, request.domaindata_id) if request.domaindata_id else None
    old = old or Table(request.domain_id, request.domaindata_id or _new_id(title), uri, title=title)
    source = request.datasource_id or old.source
    if (source, uri) != (old.source, old.uri):
        old = replace(old, uri=uri, source=source, layout=Layout(), written_by="")
    attributes = dict(request.attributes if as_manifest else request.attributes or old.attributes)
    if file_format := request.file_format.name if request.file_format else old.attributes.get(FILE_FORMAT):
        attributes[FILE_FORMAT] = file_format
    columns = tuple(Column(each.name, each.type, each.comment, not each.not_nullable) for each in request.columns)
    table = replace(
        old,
        kind=request.type,
        title=request.name or old.title,
        vendor=request.vendor or old.vendor,
        columns=columns if as_manifest else columns or old.columns,
        attributes=attributes,
    )
    return messages.DomainDataId((await service.call(PutTable(table))).name)


async def update(service: Service, request: messages.PutDomainDataRequest, warnings: list[str]) -> None:
    old = await _find(service, *_key("", request))
    if old is None:
        raise Coded(MISSING, Problem.NOT_FOUND, f'{request.domain_id} has no table "{request.domaindata_id}"')
    whole = replace(request, type=request.type or old.kind, relative_uri=request.relative_uri or old.uri)
    await create(service, whole, warnings)


async def delete(raw: bool, service: Service, request: messages.DeleteDomainDataRequest, warnings: list[str]) -> None:
    domain, name = _key("", request)
    await call_at(service, domain, DeleteTable(name, with_content=raw))


async def query(service: Service, request: messages.QueryDomainDataRequest, warnings: list[str]) -> DomainData:
    return domain_data(await service.call(GetTable(*_key("data.", request.data or messages.DomainDataKey()))))


async def query_several(
    service: Service, request: messages.BatchQueryDomainDataRequest, warnings: list[str]
) -> DomainDataList:
    """Leaves out those that do not exist, as Kuscia does."""
    keys = [_key(f"data[{position}].", key) for position, key in enumerate(request.data)]
    found = {key: await _find(service, *key) for key in dict.fromkeys(keys)}
    return DomainDataList(tuple(domain_data(table) for key in keys if (table := found[key])))


async def list_all(service: Service, request: messages.ListDomainDataRequest, warnings: list[str]) -> DomainDataList:
    wanted = request.data or messages.DomainDataFilter()
    require("data.domain_id", wanted.domain_id)
    return DomainDataList(
        tuple(
            data
            for data in map(domain_data, await service.call(ListTables(wanted.domain_id)))
            if wanted.domaindata_type in ("", data.type) and wanted.domaindata_vendor in ("", data.vendor)
        )
    )


def _method(verb: str, request: Any, data: Any, handle: Callable[..., Any], failed: int) -> Method[Any]:
    missing = 11806 if verb in ("Create", "Update") else MISSING  # what those can lack is the source
    codes = {Problem.EXISTS: 11507, Problem.NOT_FOUND: missing}
    return Method(f"DomainDataService/{verb}DomainData", request, data, handle, failed, codes)


METHODS: dict[str, Method[Any]] = {
    "domaindata/create": _method("Create", messages.PutDomainDataRequest, messages.DomainDataId, create, 11500),
    "domaindata/update": _method("Update", messages.PutDomainDataRequest, None, update, 11505),
    "domaindata/delete": _method("Delete", messages.DeleteDomainDataRequest, None, partial(delete, False), 11501),
    "domaindata/deleteDataAndRaw": Method(
        "DomainDataService/DeleteDomainDataAndRaw",
        messages.DeleteDomainDataRequest,
        None,
        partial(delete, True),
        11501,
        {Problem.NOT_FOUND: MISSING},
        site_only=True,
    ),
    "domaindata/query": _method("Query", messages.QueryDomainDataRequest, DomainData, query, 11502),
    "domaindata/batchQuery": _method(
        "BatchQuery", messages.BatchQueryDomainDataRequest, DomainDataList, query_several, 11502
    ),
    "domaindata/list": _method("List", messages.ListDomainDataRequest, DomainDataList, list_all, 11503),
}


def _key(
    path: str, key: messages.DomainDataKey | messages.PutDomainDataRequest | messages.DeleteDomainDataRequest
) -> tuple[str, str]:
    require(f"{path}domain_id", key.domain_id)
    require(f"{path}domaindata_id", key.domaindata_id)
    return key.domain_id, key.domaindata_id


async def _find(service: Service, domain: str, name: str) -> Table | None:
    try:
        return await service.call(GetTable(domain, name))
    except HanseError as error:
        if error.problem is Problem.NOT_FOUND:
            return None
        raise


def _new_id(title: str) -> str:
    prefix = re.sub(r"[^a-z0-9-]", "", title.lower()).lstrip("0123456789-")[:16].rstrip("-")
    return "-".join(filter(None, (prefix, secrets.token_hex(8))))


def domain_data(table: Table) -> DomainData:
    attributes = dict(table.attributes)
    label = attributes.pop(FILE_FORMAT, "CSV" if table.layout.format == "csv" else "")
    return DomainData(
        domaindata_id=table.name,
        name=table.title or table.name,
        type=table.kind,
        relative_uri=table.uri,
        domain_id=table.domain,
        datasource_id=table.source,
        attributes=attributes,
        columns=tuple(DataColumn(each.name, each.type, each.comment, not each.nullable) for each in table.columns),
        vendor=table.vendor or ("" if table.written_by else _DEFAULT_VENDOR),
        file_format=FileFormat.__members__.get(label, FileFormat.UNKNOWN),
        status="Available",
        author=table.domain,
    )
