"""Kuscia's manifests of domains, routes, tables, sources and grants, applied as KusciaAPI's requests would be."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import TypeVar

from hanse.dialects.fields import Fields
from hanse.dialects.kinds import Act, Manifest, Outcome
from hanse.dialects.kubernetes.shapes import shape
from hanse.dialects.kuscia import protojson
from hanse.dialects.kuscia.messages.domains import DomainRequest, PutDomainRequest
from hanse.dialects.kuscia.messages.grants import GrantLimit, GrantRequest, PutGrantRequest
from hanse.dialects.kuscia.messages.routes import (
    BodyEncryption,
    CreateRouteRequest,
    EndpointPort,
    RouteEndpoint,
    RouteKey,
    TokenConfig,
    Transit,
    TransitDomain,
)
from hanse.dialects.kuscia.messages.sources import DataSourceInfo, LocalInfo, PutSourceRequest, SourceRequest
from hanse.dialects.kuscia.messages.tables import (
    DataColumn,
    DomainDataKey,
    FileFormat,
    PutDomainDataRequest,
    QueryDomainDataRequest,
)
from hanse.dialects.kuscia.methods import domains, grants, routes, source_info, sources, tables
from hanse.model.calls import Service
from hanse.model.errors import HanseError, Problem
from hanse.model.names import DEFAULT
from hanse.model.tables import DEFAULT_SOURCE

Q = TypeVar("Q")
_Step = Callable[[Service, list[str]], Awaitable[object]]

_ONLY_KUSCIA = "FATE and BFIA interconnection are not supported"


def _step(handle: Callable[[Service, Q, list[str]], Awaitable[object]], request: Q) -> _Step:
    return lambda service, warnings: handle(service, request, warnings)


async def _upsert(look: _Step, create: _Step, update: _Step, service: Service, warnings: list[str]) -> Outcome:
    try:
        before = await look(service, [])
    except HanseError as error:
        if error.problem is not Problem.NOT_FOUND:
            raise
        await create(service, warnings)
        return "created"
    await update(service, warnings)
    return "unchanged" if await look(service, []) == before else "configured"


def _owner(manifest: Manifest) -> str:
    """Kuscia keeps a domain's things in the namespace of its name."""
    owner = manifest.domain if manifest.namespace == DEFAULT else manifest.namespace
    manifest.root.require("spec")
    return owner


def _check_author(spec: Fields, owner: str) -> None:
    spec.refuse("author", f"only its author can register it; here that is {owner}", unless=[owner])


def domain(manifest: Manifest) -> Act:
    spec = manifest.spec
    spec.refuse("interConnProtocols", _ONLY_KUSCIA, unless=[["kuscia"]])
    spec.refuse("resourceQuota", "a domain's queues hold its quota", shape=shape("podMaxCount"))
    spec.warn("authCenter", domains.NO_AUTH_CENTER, shape=shape("authenticationType tokenGenMethod"))
    spec.warn("master", domains.NO_MASTER, unless=[manifest.name])
    request = PutDomainRequest(None, manifest.name, spec.text("role"), spec.text("cert"))
    with spec.about(""):
        domains.check(request, [])

    async def look(service: Service, warnings: list[str]) -> object:
        return (await domains.query(service, DomainRequest(None, manifest.name), warnings)).cert

    return Act(partial(_upsert, look, _step(domains.create, request), _step(domains.update, request)))


def domain_data(manifest: Manifest) -> Act:
    spec, owner = manifest.spec, _owner(manifest)
    spec.require("type", "relativeURI")
    _check_author(spec, owner)
    spec.warn("partitions", "a table is always read whole")
    file_format = spec.text("fileFormat").upper()
    if file_format not in ("", *FileFormat.__members__):
        raise spec.error("fileFormat", "must be csv, binary or unknown")
    columns = tuple(
        DataColumn(each.text("name"), each.text("type"), each.text("comment"), each.flag("notNullable"))
        for each in spec.sections("columns")
    )
    request = PutDomainDataRequest(
        domaindata_id=manifest.name,
        name=spec.text("name"),
        type=spec.text("type"),
        relative_uri=spec.text("relativeURI"),
        domain_id=owner,
        datasource_id=spec.text("dataSource"),
        attributes=spec.text_map("attributes"),
        columns=columns,
        vendor=spec.text("vendor"),
        file_format=FileFormat[file_format or "UNKNOWN"],
    )
    key = QueryDomainDataRequest(None, DomainDataKey(owner, manifest.name))
    put = _step(partial(tables.create, as_manifest=True), request)
    return Act(partial(_upsert, _step(tables.query, key), put, put))


def data_source(manifest: Manifest) -> Act:
    spec, owner = manifest.spec, _owner(manifest)
    spec.require("type")
    kind = spec.text("type")
    with spec.about("type"):
        source_info.section_of(kind)
    key, info = spec.text("infoKey"), _info(spec, kind)
    if manifest.name == DEFAULT_SOURCE:
        spec.accept("name", "accessDirectly")
        spec.note("", f"ignored: {DEFAULT_SOURCE} is always the domain's data folder")
        return Act(_leave)
    if not key and not info:
        raise spec.error("", "needs infoKey, or data.encryptInfo with the JSON of the API's `info`")
    request = PutSourceRequest(
        None, owner, manifest.name, kind, spec.text("name"), info, key, spec.flag("accessDirectly")
    )
    look = _step(sources.query, SourceRequest(None, owner, manifest.name))

    async def apply(service: Service, warnings: list[str]) -> Outcome:
        steps = _step(sources.create, request), _step(sources.update, request)
        outcome = await _upsert(look, *steps, service, warnings)
        # Credentials are never read back, so they may be what has changed.
        return "configured" if outcome == "unchanged" and kind != "localfs" else outcome

    return Act(apply)


async def _leave(service: Service, warnings: list[str]) -> Outcome:
    return "unchanged"


def _info(spec: Fields, kind: str) -> DataSourceInfo | None:
    data, uri = spec.section("data"), spec.text("uri")
    plain = data.text("encryptInfo")  # so Kuscia's own template calls it, in the clear
    if data.text("encryptedInfo") and not plain and kind != "localfs":
        raise data.error(
            "encryptedInfo", "only Kuscia's key opens it; give the JSON as data.encryptInfo, or an infoKey"
        )
    if not plain:
        return DataSourceInfo(LocalInfo(uri)) if kind == "localfs" and uri else None
    unknown: list[str] = []
    try:
        info = protojson.read(protojson.parse(plain.encode()), DataSourceInfo, unknown)
    except HanseError:  # its message may quote a secret
        raise data.error("encryptInfo", "is not the JSON of the API's `info`") from None
    if unknown:
        raise data.error("encryptInfo", protojson.as_refusal(unknown[0]))
    return info


def grant(manifest: Manifest) -> Act:
    spec, owner = manifest.spec, _owner(manifest)
    spec.require("domainDataID", "grantDomain")
    _check_author(spec, owner)
    spec.accept("signature")
    limit = spec.section("limit")
    if (modes := limit.texts("grantMode")) and "normal" not in modes:
        raise limit.error("grantMode", "cannot be honoured: a grant lets jobs read the table, which is `normal`")
    limits = GrantLimit(
        _expiry(limit),
        limit.integer("useCount", 0),
        limit.text("flowID"),
        limit.texts("components"),
        limit.text("initiator"),
        limit.text("inputConfig"),
    )
    table, to = spec.text("domainDataID"), spec.text("grantDomain")
    request = PutGrantRequest(None, manifest.name, table, to, limits, spec.text_map("description"), "", owner)

    async def look(service: Service, warnings: list[str]) -> object:
        data = (await grants.query(service, GrantRequest(None, owner, manifest.name), warnings)).data
        return data and (data.grant_domain, data.limit, data.description)

    return Act(partial(_upsert, look, _step(grants.create, request), _step(grants.update, request)))


def _expiry(limit: Fields) -> int:
    if not (text := limit.text("expirationTime")):
        return 0
    try:
        return max(grants.nanoseconds(datetime.fromisoformat(text)), 1)
    except (ValueError, TypeError):  # the latter: it has no zone
        raise limit.error("expirationTime", "must be a time with its zone, such as 2030-01-31T00:00:00Z") from None


def route(manifest: Manifest) -> Act:
    spec = manifest.spec
    spec.require("source", "destination", "authenticationType")
    spec.refuse("interConnProtocol", _ONLY_KUSCIA, unless=["kuscia"])
    spec.refuse("sourceWhiteIPList", "a domain is known by its key, not its address; filter addresses at the firewall")
    spec.warn("requestHeadersToAdd", "a route carries streams, and does not read their requests")
    spec.warn("mTLSConfig", "each domain proves itself with its root key")
    endpoint, token, transit, body = map(spec.section, ("endpoint", "tokenConfig", "transit", "bodyEncryption"))
    ports = tuple(
        EndpointPort(p.text("name"), p.integer("port", 0), p.text("protocol"), p.flag("isTLS"), p.text("pathPrefix"))
        for p in endpoint.sections("ports")
    )
    keys = TokenConfig(
        token.text("destinationPublicKey"),
        token.integer("rollingUpdatePeriod", 0),
        token.text("sourcePublicKey"),
        token.text("tokenGenMethod"),
    )
    via = transit.section("domain").text("domainID")
    detour = Transit(transit.text("transitMethod", "THIRD-DOMAIN"), TransitDomain(via) if via else None)
    request = CreateRouteRequest(
        authentication_type=spec.text("authenticationType"),
        source=spec.text("source"),
        destination=spec.text("destination"),
        endpoint=RouteEndpoint(endpoint.text("host"), ports) if endpoint.given else None,
        token_config=keys if token.given else None,
        transit=detour if transit.given else None,
        body_encryption=BodyEncryption(body.text("algorithm")) if body.given else None,
    )
    notes: list[str] = []
    with spec.about(""):
        record = routes.record(request, notes)
    for note in notes:
        spec.note("", note)
    if manifest.name != record.name:
        raise manifest.metadata.error("name", f'must be "{record.name}", after its source and destination')

    async def apply(service: Service, warnings: list[str]) -> Outcome:
        old = (await routes.open_routes(service)).get(RouteKey(record.source, record.destination))
        await routes.put(service, record)
        if service.caller.domain not in (None, record.source, record.destination):
            return "configured"  # an operator who acts for one domain is shown that domain's routes alone
        return "created" if old is None else "unchanged" if old == record else "configured"

    return Act(apply)
