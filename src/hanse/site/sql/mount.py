"""The broker's place in a site. The broker itself is loaded when it is first needed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from hanse.api.requests import PREFIX, NoQuery, read_query, service_of
from hanse.apps.sql.job import APP
from hanse.model.apps import BUILT_IN
from hanse.model.calls import Call, Caller
from hanse.model.jobs import Task
from hanse.model.record import Record
from hanse.site.audit.log import Audit
from hanse.site.ingress.app import CALLER, Destination, Ingress
from hanse.site.partners.exchange import Exchange, Topic
from hanse.site.partners.pins import Partners
from hanse.site.tables.catalogue import Catalogue
from hanse.store.site import SiteStore

if TYPE_CHECKING:
    from hanse.site.sql.broker import Broker

SERVICE = "scql-broker-intra"


class Signed(Record, frozen=True):
    body: bytes
    signature: str


POST = Topic("sql", Signed, Signed)


@dataclass(frozen=True)
class SiteParts:
    """What a broker uses of its site."""

    domain: str
    store: SiteStore
    catalogue: Catalogue
    audit: Audit
    exchange: Exchange
    partners: Partners
    sign: Callable[[bytes], str]
    answer: Callable[[Call[Any], Caller], Awaitable[Any]]


class SqlMount:
    def __init__(self, site: SiteParts, ingress: Ingress) -> None:
        self.routes = [Route(f"{PREFIX}/sql/{{route:path}}", self._native, methods=["POST"])]
        self._site = site
        ingress.register(SERVICE, Destination(self._intra))
        site.exchange.handle(POST, lambda sender, letter: self._broker.post.receive(sender, letter))
        site.partners.on_removal.append(lambda partner: self._broker.forget(partner))

    @cached_property
    def _broker(self) -> "Broker":
        from hanse.site.sql.broker import Broker

        return Broker(self._site)

    def resume(self) -> None:
        """Takes up the queries that were open when the site last stopped."""
        if self._site.store.shelf("sql-tickets", object).items():
            _ = self._broker

    async def close(self) -> None:
        if "_broker" in vars(self):
            await self._broker.queries.close()

    def judge(self, task: Task, initiator: str) -> bool:
        """Column grants are this domain's consent to a query. No other way leads to its SQL engine."""
        own = (party.app for party in task.parties if party.domain == self._site.domain)
        if not any(app and (app.name, app.owner) == (APP, BUILT_IN) for app in own):
            return False
        self._broker.orders.check(task, initiator)
        return True

    async def _native(self, request: Request) -> Response:
        read_query(request, NoQuery)
        return await self._broker.answer(request.path_params["route"], request, service_of(request).caller)

    async def _intra(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._broker.answer_intra(Request(scope, receive), scope[CALLER])
        await response(scope, receive, send)
