"""The route that streams the output of a job's replicas in this domain."""

from typing import Annotated

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from hanse.api.requests import PREFIX, InNamespace, job_name, read_query
from hanse.model.people import Role
from hanse.site.agents.logs import Choice, Logs
from hanse.site.people.session import guarded

Count = Annotated[int, Meta(ge=0)]


class LogsQuery(InNamespace, frozen=True):
    follow: bool = False
    tail: Count | None = None  # lines of each replica
    task: str = ""
    role: str = ""
    replica: Count | None = None


def log_routes(logs: Logs) -> list[Route]:
    @guarded(Role.VIEWER, "logs.read")
    async def read(request: Request) -> Response:
        asked = read_query(request, LogsQuery)
        log = await logs.open(
            job_name(request), Choice(asked.task, asked.role, asked.replica, asked.tail, asked.follow)
        )
        headers = {"Hanse-Prefixed": str(int(log.prefixed)), "X-Content-Type-Options": "nosniff"}
        return StreamingResponse(log.chunks, headers=headers, media_type="text/plain")

    return [Route(f"{PREFIX}/jobs/{{name}}/logs", read)]
