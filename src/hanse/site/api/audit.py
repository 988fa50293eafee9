"""The routes that search and verify the audit log."""

import asyncio
from typing import Annotated

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_query
from hanse.model.audit import Entry
from hanse.model.people import Role
from hanse.site.audit.log import Audit
from hanse.site.people.session import guarded


class SearchQuery(NoQuery, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    before: Annotated[int, Meta(ge=0)] | None = None
    who: str = ""
    action: str = ""  # "job.approve", or "job" for all of its verbs
    subject: str = ""
    refused: bool = False

    def finds(self, entry: Entry) -> bool:
        return (
            self.who in ("", entry.who)
            and self.action in ("", entry.action, entry.action.partition(".")[0])
            and self.subject in ("", entry.subject)
            and (entry.refused or not self.refused)
        )


class VerifyQuery(NoQuery, frozen=True):
    head: str = ""


def audit_routes(audit: Audit) -> list[Route]:
    @guarded(Role.ADMIN, "audit.read", audited=False)
    async def read_audit(request: Request) -> Response:
        search = read_query(request, SearchQuery)
        return json_response(await asyncio.to_thread(audit.page, search.limit, search.before, search.finds))

    @guarded(Role.ADMIN, "audit.verify", audited=False)
    async def verify_audit(request: Request) -> Response:
        return json_response(await asyncio.to_thread(audit.verify, read_query(request, VerifyQuery).head))

    return [Route(f"{PREFIX}/audit", read_audit), Route(f"{PREFIX}/audit/verify", verify_audit)]
