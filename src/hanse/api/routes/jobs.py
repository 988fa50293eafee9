"""The routes that read, follow and steer jobs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from hanse.api.requests import (
    PREFIX,
    InNamespace,
    NoQuery,
    error_body,
    job_name,
    json_response,
    read_json,
    read_query,
    service_of,
)
from hanse.model.calls import ActOnJob, Changes, ExplainJob, GetJob, ListJobs, Service, Verb, WaitForJob, WatchJobs
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.limits import MESSAGE_CHARS
from hanse.model.views import Phase

_HEARTBEAT_SECONDS = 20


class JobsQuery(NoQuery, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 500
    before: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    namespace: str | None = None
    phase: Phase | None = None
    search: Annotated[str, Meta(max_length=253, pattern=r"^[^\x00]*$")] = ""


class WaitQuery(InNamespace, frozen=True):
    timeout: Annotated[float, Meta(ge=0, le=60)] = 30


class WatchQuery(NoQuery, frozen=True):
    cursor: str = ""


class Remark(Struct, frozen=True, forbid_unknown_fields=True):
    note: Annotated[str, Meta(max_length=MESSAGE_CHARS)] = ""


class ApprovalRemark(Remark, frozen=True):
    digest: Annotated[str, Meta(max_length=64)] = ""


def _named(request: Request) -> str:
    read_query(request, InNamespace)
    return job_name(request)


async def _list(request: Request) -> Response:
    asked = read_query(request, JobsQuery)
    page = await service_of(request).call(
        ListJobs(asked.limit, asked.before, asked.namespace, asked.phase, asked.search)
    )
    return json_response({"jobs": page.jobs, "next": page.next})


async def _get(request: Request) -> Response:
    return json_response((await service_of(request).call(GetJob(_named(request)))).view)


async def _manifest(request: Request) -> Response:
    from hanse.dialects.manifests import show_job

    name = _named(request)
    manifest = show_job(await service_of(request).call(GetJob(name)))
    if manifest is None:
        raise HanseError(Problem.CONFLICT, f'job "{name}" was not made from a manifest')
    return json_response(manifest)


async def _why(request: Request) -> Response:
    return json_response(await service_of(request).call(ExplainJob(_named(request))))


async def _wait(request: Request) -> Response:
    call = WaitForJob(job_name(request), read_query(request, WaitQuery).timeout)
    return json_response(await service_of(request).call(call))


def _acting(verb: Verb) -> Callable[[Request], Awaitable[Response]]:
    async def act(request: Request) -> Response:
        name, service = _named(request), service_of(request)
        said = await read_json(request, ApprovalRemark if verb is Verb.APPROVE else Remark)
        digest = said.digest if isinstance(said, ApprovalRemark) else ""
        if digest and service.caller.operator:
            raise invalid("only a site can check a digest; approve there")
        return json_response(await service.call(ActOnJob(name, verb, said.note, digest)))

    return act


async def _watch(request: Request) -> Response:
    service = service_of(request)
    first = await service.call(WatchJobs(read_query(request, WatchQuery).cursor))  # a bad cursor still gets a status
    return StreamingResponse(_lines(service, first), media_type="application/x-ndjson")


async def _lines(service: Service, batch: Changes) -> AsyncIterator[bytes]:
    """A cursor stands after the changes that it covers, so a reader that is cut off anywhere misses nothing."""
    encode = msgspec.json.Encoder().encode_lines
    while True:
        changes = [{"type": change.type, "job": change.job.view} for change in batch.changes]
        yield encode([*changes, {"type": "bookmark", "cursor": batch.cursor}])
        try:
            batch = await service.call(WatchJobs(batch.cursor, _HEARTBEAT_SECONDS))
        except HanseError as error:
            yield encode([{"type": "error", **error_body(error)}])
            return


_JOB = f"{PREFIX}/jobs/{{name}}"

ROUTES = [
    Route(f"{PREFIX}/jobs", _list),
    Route(_JOB, _get),
    Route(_JOB, _acting(Verb.DELETE), methods=["DELETE"]),
    Route(f"{_JOB}/wait", _wait),
    Route(f"{_JOB}/why", _why),
    Route(f"{_JOB}/manifest", _manifest),
    *(Route(f"{_JOB}/{verb}", _acting(verb), methods=["POST"]) for verb in Verb if verb is not Verb.DELETE),
    Route(f"{PREFIX}/watch", _watch),
]
