"""KusciaAPI's methods for grants."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from hanse.dialects.kuscia.messages import grants as messages
from hanse.dialects.kuscia.messages.grants import DomainDataGrant, GrantId, GrantLimit, GrantList, PutGrantRequest
from hanse.dialects.kuscia.methods.method import Method, call_at, require
from hanse.dialects.kuscia.methods.tables import domain_data
from hanse.dialects.kuscia.protojson import as_refusal
from hanse.model.calls import ListTables, Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.grants import DeleteGrant, Grant, GrantView, ListGrants, PutGrant

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


async def create(service: Service, request: PutGrantRequest, warnings: list[str]) -> GrantId:
    return GrantId((await put(service, request, warnings, replacing=False)).grant.name)


async def update(service: Service, request: PutGrantRequest, warnings: list[str]) -> None:
    """As in Kuscia, the request is the whole grant: a limit that it leaves out is lifted."""
    old = _named(await _grants(service, request.domain_id), request.domain_id, request.domaindatagrant_id)
    if old.grant.table != request.domaindata_id:
        raise invalid(f'domaindata_id: must stay "{old.grant.table}"; another table needs another grant')
    await put(service, request, warnings, replacing=True)


async def put(service: Service, request: PutGrantRequest, warnings: list[str], *, replacing: bool) -> GrantView:
    for name in ("domain_id", "domaindata_id", "grant_domain"):
        require(name, getattr(request, name))
    if unknown := [warning for warning in warnings if warning.startswith("limit.#")]:  # from a newer gRPC client
        raise invalid(f"{as_refusal(unknown[0])}, and ignoring it would lift a restriction")
    limit = request.limit or GrantLimit()
    for name in ("expiration_time", "use_count"):
        if getattr(limit, name) < 0:
            raise invalid(f"limit.{name}: cannot be negative")
    grant = Grant(
        table=request.domaindata_id,
        to=request.grant_domain,
        name=request.domaindatagrant_id,
        expires_at=_EPOCH + limit.expiration_time // 1000 * _MICROSECOND if limit.expiration_time else None,
        uses=limit.use_count or None,
        components=limit.components,
        initiator=limit.initiator,
        job=limit.flow_id,
        config=limit.input_config,
        description=request.description,
    )
    try:
        view = await call_at(service, request.domain_id, PutGrant(grant, replacing))
    except HanseError as error:  # what can be missing is the table
        raise (invalid(error.message) if error.problem is Problem.NOT_FOUND else error) from None
    if request.signature not in ("", view.signature):
        warnings.append("signature: ignored: the site signs its grants itself")
    if view.state == "Expired":
        warnings.append("limit.expiration_time: is in the past; it counts nanoseconds since 1970")
    return view


async def delete(service: Service, request: messages.GrantRequest, warnings: list[str]) -> None:
    require("domain_id", request.domain_id)
    require("domaindatagrant_id", request.domaindatagrant_id)
    await call_at(service, request.domain_id, DeleteGrant(request.domaindatagrant_id))


async def query(service: Service, request: messages.GrantRequest, warnings: list[str]) -> DomainDataGrant:
    return _message(_named(await _grants(service, request.domain_id), request.domain_id, request.domaindatagrant_id))


async def query_several(
    service: Service, request: messages.BatchQueryGrantRequest, warnings: list[str]
) -> tuple[DomainDataGrant, ...]:
    require("data", request.data)
    known = {domain: await _grants(service, domain) for domain in {key.domain_id for key in request.data}}
    keys = dict.fromkeys(request.data)
    return tuple(_message(_named(known[key.domain_id], key.domain_id, key.domaindatagrant_id)) for key in keys)


async def list_all(service: Service, request: messages.ListGrantsRequest, warnings: list[str]) -> GrantList:
    wanted = request.data or messages.GrantFilter()
    require("data.domain_id", wanted.domain_id)
    known = await _grants(service, wanted.domain_id)
    views = [view for view in known.values() if wanted.grant_domain in ("", view.grant.to)]
    if wanted.domaindata_vendor:
        vendors = {table.name: domain_data(table).vendor for table in await service.call(ListTables(wanted.domain_id))}
        views = [view for view in views if vendors.get(view.grant.table) == wanted.domaindata_vendor]
    return GrantList(tuple(map(_message, views)))


def _method(verb: str, request: Any, data: Any, handle: Callable[..., Any], failed: int) -> Method[Any]:
    codes = {Problem.EXISTS: 11704, Problem.NOT_FOUND: 11705}
    return Method(f"DomainDataGrantService/{verb}DomainDataGrant", request, data, handle, failed, codes)


METHODS: dict[str, Method[Any]] = {
    "domaindatagrant/create": _method("Create", PutGrantRequest, GrantId, create, 11700),
    "domaindatagrant/update": _method("Update", PutGrantRequest, None, update, 11701),
    "domaindatagrant/query": _method("Query", messages.GrantRequest, DomainDataGrant, query, 11702),
    "domaindatagrant/batchQuery": _method(
        "BatchQuery", messages.BatchQueryGrantRequest, tuple[DomainDataGrant, ...], query_several, 11702
    ),
    "domaindatagrant/delete": _method("Delete", messages.GrantRequest, None, delete, 11703),
    "domaindatagrant/list": _method("List", messages.ListGrantsRequest, GrantList, list_all, 11503),
}


async def _grants(service: Service, domain: str) -> dict[str, GrantView]:
    """A partner shows those that it gives to the caller."""
    require("domain_id", domain)
    own = service.caller.operator or domain == service.caller.domain
    views = await (call_at(service, domain, ListGrants()) if own else service.call(ListGrants(domain)))
    return {view.grant.name: view for view in views if view.author == domain}


def _named(known: dict[str, GrantView], domain: str, name: str) -> GrantView:
    require("domaindatagrant_id", name)
    if name not in known:
        raise HanseError(Problem.NOT_FOUND, f'{domain} has no grant "{name}"')
    return known[name]


def _message(view: GrantView) -> DomainDataGrant:
    grant = view.grant
    expiry = nanoseconds(grant.expires_at) if grant.expires_at else 0
    limit = GrantLimit(expiry, grant.uses or 0, grant.job, grant.components, grant.initiator, grant.config)
    data = messages.GrantData(
        domaindatagrant_id=grant.name,
        author=view.author,
        domaindata_id=grant.table,
        grant_domain=grant.to,
        limit=None if limit == GrantLimit() else limit,
        description=grant.description,
        signature=view.signature,
        domain_id=view.author,
    )
    uses = (messages.UseRecord(nanoseconds(u.at), grant.to, u.component, ",".join(u.outputs)) for u in view.latest_uses)
    return DomainDataGrant(data, messages.GrantStatus(*_phase(view), tuple(uses)))


def _phase(view: GrantView) -> tuple[str, str]:
    """With its message."""
    match view.state:
        case "Ready":
            return "Ready", ""
        case "Expired":
            return "Unavailable", "it has expired"
        case "UsedUp":
            return "Unavailable", "it is used up"


def nanoseconds(moment: datetime) -> int:
    """64 bits end in the year 2262."""
    return min((moment - _EPOCH) // _MICROSECOND * 1000, 2**63 - 1)
