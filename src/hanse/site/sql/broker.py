"""The broker as a whole: its parts put together, and its edges towards its own people and other brokers."""

import asyncio
from typing import Any, assert_never

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from hanse.api.requests import json_response, read_body
from hanse.api.tokens import check_again
from hanse.apps.sql.query import BadSyntax, NotGranted, Unsupported
from hanse.dialects.kuscia import protojson
from hanse.dialects.scql.codes import Code
from hanse.model.calls import Caller
from hanse.model.errors import HanseError, Problem, invalid
from hanse.site.sql.intra.methods import METHODS, Method
from hanse.site.sql.intra.visit import Json, Visit
from hanse.site.sql.invitations import Invitations
from hanse.site.sql.mount import SiteParts
from hanse.site.sql.orders import Orders
from hanse.site.sql.post import Post
from hanse.site.sql.projects import Projects
from hanse.site.sql.queries import Disagreement, Queries, QueryFailed
from hanse.site.sql.records import AskShare, Invite, Letter, Propose, Respond, Withdraw

_INTRA = "/intra/"


class Broker:
    def __init__(self, site: SiteParts) -> None:
        self.site = site
        self.post = Post(site, self._deliver)
        self.projects = Projects(site, self.post)
        self.invitations = Invitations(site, self.post, self.projects)
        self.orders = Orders(site, self.projects)
        self.queries = Queries(site, self.post, self.projects, self.orders)

    def forget(self, partner: str) -> None:
        self.projects.forget(partner)
        self.invitations.forget(partner)

    async def _deliver(self, sender: str, letter: Letter, signature: str) -> object:
        match letter:
            case Invite():
                self.invitations.hear(sender, letter)
                self.site.audit.record(f"site:{sender}", "sql.member.invite", letter.charter.id)
                return True
            case Respond():
                return self.invitations.hear_response(sender, letter)
            case AskShare():
                return await self.projects.share_for(sender, letter)
            case Propose():
                return await self.orders.consider(sender, letter, signature)
            case Withdraw():
                await self.orders.withdraw(sender, letter.job)
                return True
            case _:
                assert_never(letter)

    async def answer_intra(self, request: Request, caller: Caller) -> Response:
        path = request.scope["path"]
        if path == "/health":
            return json_response({"status": "ok"})
        if request.method != "POST" or not path.startswith(_INTRA):
            raise HanseError(
                Problem.NOT_FOUND, f"the broker takes POST under {_INTRA}, not {request.method} {path[:100]!r}"
            )
        return await self.answer(path.removeprefix(_INTRA), request, caller)

    async def answer(self, route: str, request: Request, caller: Caller) -> Response:
        """As in SCQL, a request that was understood has HTTP status 200, and its outcome in the body."""
        if (method := METHODS.get(route)) is None:
            raise HanseError(Problem.NOT_FOUND, f"the broker has no route {route[:100]!r}")
        action, visit = f"sql.{route.replace('/', '.')}", Visit(self, caller)
        try:
            caller.require(method.needs, action)
        except HanseError as error:
            self.site.audit.record(caller.person, action, "", error.message, refused=True, durable=False)
            raise
        message = _read(await read_body(request), method, visit.notes)
        working = asyncio.ensure_future(method.answer(visit, message))
        try:
            fields = await (_unless_left(working, request) if route == "query" else asyncio.shield(working))
        except HanseError as error:
            fields, visit.code, visit.notes = {}, _code(error, route), [error.message]
        if route == "query":
            check_again(request.scope)
        text = "\n".join(dict.fromkeys(visit.notes)).encode(errors="replace").decode()
        return json_response({"status": {"code": visit.code, "message": text, "details": ()}, **method.unset, **fields})


def _read(body: bytes, method: Method, notes: list[str]) -> object:
    """An unknown field is refused, since a misspelt threshold or level would disclose more than was meant."""
    message = protojson.read(protojson.parse(body), method.request, notes)
    for note in notes:
        if not note.startswith(("conf.spu_runtime_cfg.", "conf.spuRuntimeCfg.")):
            raise invalid(protojson.as_refusal(note))
    return message


async def _unless_left(working: asyncio.Future[Json], request: Request) -> Json:
    """Nobody can fetch the result of a direct query whose caller has gone, so it is cancelled."""
    leaving: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


def _code(error: HanseError, route: str) -> Code:
    for kind, code in (
        (BadSyntax, Code.SQL_PARSE_ERROR),
        (NotGranted, Code.CCL_CHECK_FAILED),
        (Unsupported, Code.NOT_SUPPORTED),
        (QueryFailed, Code.ENGINE_RUNSQL_ERROR),
        (Disagreement, Code.DATA_INCONSISTENCY),
    ):
        if isinstance(error, kind):
            return code
    match error.problem:
        case Problem.FORBIDDEN | Problem.UNAUTHENTICATED:
            return Code.CCL_CHECK_FAILED if route.startswith("query") else Code.DDL_PERMISSION_DENIED
        case Problem.INVALID | Problem.TOO_LARGE | Problem.EXISTS | Problem.CONFLICT:
            return Code.BAD_REQUEST
        case Problem.NOT_FOUND:
            return Code.NOT_FOUND
        case Problem.UNAVAILABLE | Problem.OVERLOADED:
            return Code.INTERNAL
        case Problem.DISK_FULL:
            return Code.STORAGE_ERROR
