"""KusciaAPI's methods for domains. The hub's operator admits domains; a site's admin confirms its partners' keys."""

import base64
import binascii
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from hanse.dialects.kuscia.messages import domains as messages
from hanse.dialects.kuscia.messages.domains import DeployTokenStatus, DomainDetail, Domains, PutDomainRequest
from hanse.dialects.kuscia.methods.method import NOT_AT_LITE, NOT_AT_MASTER, Coded, Method, require, require_each
from hanse.dialects.kuscia.status import timestamp
from hanse.model.calls import ConfirmPartner, ListDomains, ListPartners, RemovePartner, Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.membership import InviteDomain, RemoveDomain, ShowInvitation
from hanse.model.routes import Standing
from hanse.model.views import DomainView, NodeView
from hanse.net.keys import fingerprint, owner_of

PARTNER = "partner"
NO_AUTH_CENTER = "a site proves itself to its hub with its root key"
NO_MASTER = "a domain belongs to the hub that its site has joined"
_BEGIN, _END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"


async def create(service: Service, request: PutDomainRequest, warnings: list[str]) -> None:
    check(request, warnings)
    name = request.domain_id
    if service.caller.operator:
        _refuse_partner(request)
        await service.call(InviteDomain(name))
        if request.cert:
            warnings.append("cert: ignored: a site makes its own key, and joins with the deploy token")
        return
    partners = {partner.name: partner.standing for partner in (await service.call(ListPartners())).partners}
    if name == service.caller.domain or partners.get(name) is Standing.CONFIRMED:
        raise HanseError(Problem.EXISTS, f"domain {name} already exists")
    await _confirm(service, request)


async def update(service: Service, request: PutDomainRequest, warnings: list[str]) -> None:
    check(request, warnings)
    known = _named(await views(service), request.domain_id)
    if not service.caller.operator and known.name != service.caller.domain:
        if request.cert:
            await _confirm(service, request)
        return
    _refuse_partner(request)
    if not known.certificate:
        if await service.call(ShowInvitation(known.name)) is None:
            await service.call(InviteDomain(known.name, new=False))
            warnings.append("the domain has a new deploy token, and any earlier one is void")
    elif request.cert and fingerprint(_pem(request.cert)) != fingerprint(known.certificate):
        raise invalid(
            f"cert: {known.name} has another key; to replace it, begin with `hanse domain revoke {known.name}`"
        )


def check(request: PutDomainRequest, warnings: list[str]) -> None:
    require("domain_id", request.domain_id)
    if request.domain_id == "master":
        raise invalid('domain_id: "master" stands for the hub; choose another name')
    if request.role not in ("", PARTNER):
        raise invalid(f'role: must be empty or "{PARTNER}"')
    if request.auth_center not in (None, messages.AuthCenter()):
        warnings.append(f"auth_center: ignored: {NO_AUTH_CENTER}")
    if request.master_domain_id not in ("", request.domain_id):
        warnings.append(f"master_domain_id: ignored: {NO_MASTER}")


def _refuse_partner(request: PutDomainRequest) -> None:
    if request.role:
        fault = "role: a hub's domains are not partners; join another hub with `hanse peer`, or send this to a site"
        raise Coded(NOT_AT_MASTER, Problem.INVALID, fault)


async def _confirm(service: Service, request: PutDomainRequest) -> None:
    if request.role != PARTNER:
        fault = f'a site takes only domains with the role "{PARTNER}"; the hub\'s operator creates the others'
        raise Coded(NOT_AT_LITE, Problem.FORBIDDEN, fault)
    require("cert", request.cert)
    root = _pem(request.cert)
    if owner_of(root) != request.domain_id:
        raise invalid(f"cert: is not the root certificate that the site of {request.domain_id} shows in domain/query")
    await service.call(ConfirmPartner(request.domain_id, fingerprint(root)))


def _pem(text: str) -> str:
    """Kuscia takes PEM, PEM in base64, and PEM without its first and last line."""
    if _BEGIN in text:
        return text
    try:
        decoded = base64.b64decode(text)
    except (binascii.Error, ValueError):
        raise invalid("cert: is neither PEM nor base64") from None
    return decoded.decode(errors="replace") if _BEGIN.encode() in decoded else f"{_BEGIN}\n{text.strip()}\n{_END}\n"


async def delete(service: Service, request: messages.DomainRequest, warnings: list[str]) -> None:
    name = _named(await views(service), request.domain_id).name
    await service.call(RemoveDomain(name) if service.caller.operator else RemovePartner(name))


async def query(service: Service, request: messages.DomainRequest, warnings: list[str]) -> DomainDetail:
    return await describe(service, _named(await views(service), request.domain_id))


async def describe(service: Service, view: DomainView) -> DomainDetail:
    """The deploy token is the string that `hanse site --join` takes. Only the operator sees it."""
    tokens: tuple[DeployTokenStatus, ...] = ()
    if service.caller.operator and view.certificate:
        tokens = (DeployTokenStatus(state="used"),)
    elif service.caller.operator and (invitation := await service.call(ShowInvitation(view.name))):
        tokens = (DeployTokenStatus(invitation.join, "unused"),)
    summary = _summary(service, view)
    return DomainDetail(summary.domain_id, summary.role, summary.cert, summary.node_statuses, tokens)


async def query_several(service: Service, request: messages.BatchQueryDomainRequest, warnings: list[str]) -> Domains:
    require_each("domain_ids", request.domain_ids)
    known = await views(service)
    return Domains(tuple(_summary(service, _named(known, name)) for name in dict.fromkeys(request.domain_ids)))


def _method(verb: str, request: Any, data: Any, handle: Callable[..., Any], failed: int) -> Method[Any]:
    codes = {Problem.NOT_FOUND: 11305, Problem.EXISTS: 11306}
    return Method(f"DomainService/{verb}Domain", request, data, handle, failed, codes)


METHODS: dict[str, Method[Any]] = {
    "domain/create": _method("Create", PutDomainRequest, None, create, 11300),
    "domain/query": _method("Query", messages.DomainRequest, DomainDetail, query, 11301),
    "domain/batchQuery": _method("BatchQuery", messages.BatchQueryDomainRequest, Domains, query_several, 11302),
    "domain/update": _method("Update", PutDomainRequest, None, update, 11303),
    "domain/delete": _method("Delete", messages.DomainRequest, None, delete, 11304),
}


async def views(service: Service) -> dict[str, DomainView]:
    """A site also knows partners that have yet to join, and no longer those that it has removed."""
    known = {view.name: view for view in await service.call(ListDomains())}
    for partner in () if service.caller.operator else (await service.call(ListPartners())).partners:
        if partner.standing is Standing.REMOVED:
            known.pop(partner.name, None)
        else:
            known.setdefault(partner.name, DomainView(partner.name, False, "", ()))
    return known


def _named(known: dict[str, DomainView], name: str) -> DomainView:
    require("domain_id", name)
    if name not in known:
        raise HanseError(Problem.NOT_FOUND, f'there is no domain "{name}"')
    return known[name]


def _summary(service: Service, view: DomainView) -> messages.Domain:
    """Another domain is a partner: its certificate is public, and its nodes are not."""
    role = "" if service.caller.operator or service.caller.domain == view.name else PARTNER
    cert = base64.b64encode(view.certificate.encode()).decode()
    return messages.Domain(view.name, role, cert, tuple(map(_node_status, view.nodes)))


def _node_status(node: NodeView) -> messages.NodeStatus:
    match node.state:
        case "Ready":
            ready = True
        case "Offline" | "Lost":
            ready = False
    return messages.NodeStatus(
        name=node.name,
        status="Ready" if ready else "NotReady",
        version=node.version,
        last_heartbeat_time=timestamp(datetime.now(UTC) if ready else node.since),  # a ready node's link is open now
        last_transition_time=timestamp(node.since),
    )
