"""DataMesh's gRPC services, and the little of KusciaAPI that a task's token opens."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from hanse.agent.datamesh.tables import MeshTables
from hanse.dialects.kuscia.messages import mesh
from hanse.dialects.kuscia.messages import tables as messages
from hanse.dialects.kuscia.messages.base import Health, Request, Status
from hanse.dialects.kuscia.messages.sources import DataSourceInfo, LocalInfo
from hanse.dialects.kuscia.methods.tables import FILE_FORMAT, domain_data
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Column, Description
from hanse.net.rpc import Context, Rpc

_API = "/kuscia.proto.api.v1alpha1.kusciaapi"
_SOURCE_TYPES = {"folder": "localfs", "s3": "oss"}
_SUCCESS = Status(0, "success")


class Method(NamedTuple):
    request: type[Struct]
    response: Callable[..., Struct]
    handle: Callable[[MeshTables, Any], Awaitable[Struct | None]]
    failed: int  # Kuscia's code

    async def respond(self, tables: MeshTables, request: Struct) -> Struct:
        """Raises HanseError."""
        data = await self.handle(tables, request)
        return self.response(_SUCCESS, *([data] if data else []))

    def rpc(self, tables: MeshTables, token: str = "") -> Rpc:
        """As in Kuscia, a refusal is a status in the answer."""

        async def answer(request: Struct, context: Context) -> Struct:
            if token and not hmac.compare_digest(context.metadata.get("token", "").encode(), token.encode()):
                raise HanseError(Problem.UNAUTHENTICATED, "the token is not this task's KUSCIA_API_TOKEN")
            try:
                return await self.respond(tables, request)
            except HanseError as error:
                return self.response(Status(self.failed, error.message))

        return Rpc(self.request, answer)


async def _query(tables: MeshTables, request: mesh.ById) -> mesh.DomainData:
    data = domain_data(await tables.table(request.id))
    shared = {name: getattr(data, name) for name in mesh.DomainData.__struct_fields__[1:]}
    return mesh.DomainData(data.domaindata_id, **shared)


async def create(tables: MeshTables, request: mesh.PutDomainDataRequest) -> mesh.Id:
    """As in Kuscia, an id that exists is updated, and keeps what the request leaves out."""
    if request.partition and (request.partition.type or request.partition.fields):
        raise invalid("partition: a table is always written whole")
    old = tables.description(request.id) or Description()
    attributes = request.attributes or old.attributes
    columns = tuple(Column(each.name, each.type, each.comment, not each.not_nullable) for each in request.columns)
    description = replace(
        old,
        kind=request.type or old.kind,
        title=request.name or old.title,
        vendor=request.vendor or old.vendor,
        columns=columns or old.columns,
        attributes=attributes | ({FILE_FORMAT: request.file_format.name} if request.file_format else {}),
    )
    tables.describe(request.id, request.relative_uri, request.datasource_id, description)
    return mesh.Id(request.id)


async def _update(tables: MeshTables, request: mesh.PutDomainDataRequest) -> None:
    if tables.description(request.id) is None:
        raise HanseError(Problem.NOT_FOUND, f'table "{request.id}" has not been created yet')
    await create(tables, request)


async def _delete(tables: MeshTables, request: mesh.ById) -> None:
    tables.withdraw(request.id)


async def _query_source(tables: MeshTables, request: mesh.ById) -> mesh.DomainDataSource:
    facts, folder = await tables.source(request.id)
    kind = "localfs" if folder else _SOURCE_TYPES.get(facts.kind, facts.kind)
    info = DataSourceInfo(localfs=LocalInfo(folder) if folder else None)
    return mesh.DomainDataSource(request.id, facts.title, kind, "Available", info, access_directly=bool(folder))


async def _refuse_grants(tables: MeshTables, request: mesh.ById) -> None:
    raise HanseError(Problem.FORBIDDEN, f"grants are for the people of {tables.domain}, not for a task; use KusciaAPI")


METHODS = {
    "DomainDataService/CreateDomainData": Method(mesh.PutDomainDataRequest, mesh.IdResponse, create, 12200),
    "DomainDataService/QueryDomainData": Method(mesh.ById, mesh.DomainDataResponse, _query, 12201),
    "DomainDataService/UpdateDomainData": Method(mesh.PutDomainDataRequest, mesh.Response, _update, 12204),
    "DomainDataService/DeleteDomainData": Method(mesh.ById, mesh.Response, _delete, 12205),
    "DomainDataSourceService/QueryDomainDataSource": Method(mesh.ById, mesh.SourceResponse, _query_source, 12302),
    **{
        f"DomainDataGrantService/{verb}DomainDataGrant": Method(mesh.ById, mesh.Response, _refuse_grants, code)
        for code, verb in enumerate(("Create", "Update", "Query", "Delete"), 12400)
    },
}


class _HealthResponse(mesh.Response, frozen=True):
    data: Health | None = None


class _TableResponse(mesh.Response, frozen=True):
    data: messages.DomainData | None = None


async def _health(tables: MeshTables, request: Request) -> Health:
    return Health(ready=True)


async def _query_by_api(tables: MeshTables, request: messages.QueryDomainDataRequest) -> messages.DomainData:
    return domain_data(await tables.table(request.data.domaindata_id if request.data else ""))


_API_METHODS = {
    "HealthService/healthZ": Method(Request, _HealthResponse, _health, 11101),
    "DomainDataService/QueryDomainData": Method(messages.QueryDomainDataRequest, _TableResponse, _query_by_api, 11502),
}


def rpcs(tables: MeshTables, token: str) -> dict[str, Rpc]:
    return {
        **{f"/{mesh.PACKAGE}.{name}": method.rpc(tables) for name, method in METHODS.items()},
        **{f"{_API}.{name}": method.rpc(tables, token) for name, method in _API_METHODS.items()},
    }
