"""The routes that take new work: a command, a manifest or an intersection."""

import asyncio
from typing import TYPE_CHECKING

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import (
    PREFIX,
    NoQuery,
    error_body,
    json_response,
    read_body,
    read_json,
    read_query,
    service_of,
    status_of,
)
from hanse.api.routes.command import Command, submission
from hanse.api.routes.graph import graph_submission
from hanse.model.calls import Applied, Call, ListNodes, SubmitJob
from hanse.model.errors import HanseError, invalid
from hanse.model.graphs import Graph
from hanse.model.nodes import RUNTIME_LABEL

if TYPE_CHECKING:
    from hanse.dialects.manifests import Translated


_KEY_CHARS = 256


class Applying(NoQuery, frozen=True):
    one_job: bool = False  # refuse the file unless exactly one of its documents is a job


def _keyed(request: Request, call: SubmitJob, position: int = 0) -> SubmitJob:
    key = request.headers.get("idempotency-key", "")
    if len(key) > _KEY_CHARS:
        raise invalid(f"an Idempotency-Key has at most {_KEY_CHARS} characters")
    return replace(call, key=key and f"{position}/{key}")


async def _submit(request: Request, call: SubmitJob) -> Response:
    read_query(request, NoQuery)
    return json_response(await service_of(request).call(_keyed(request, call)), 201)


def _submitter(request: Request) -> str:
    domain = service_of(request).caller.domain
    if domain is None:
        raise invalid("the operator submits on behalf of a domain: add ?domain=NAME")
    return domain


async def _run(request: Request) -> Response:
    call = submission(await read_json(request, Command), _submitter(request))
    return await _submit(request, call)


async def _graph(request: Request) -> Response:
    return await _submit(request, graph_submission(await read_json(request, Graph), _submitter(request)))


async def _psi(request: Request) -> Response:
    from hanse.apps.psi.request import PsiRequest, psi_job

    asked = await read_json(request, PsiRequest)
    call = SubmitJob(psi_job(asked, _submitter(request)), generate_name=not asked.name)
    return await _submit(request, call)


def _translate(content: bytes, domain: str, for_pods: bool) -> "list[Translated]":
    from hanse.dialects.manifests import translate  # slow to import, so that too is kept off the event loop

    return translate(content, domain, for_pods)


async def _carry_out(request: Request, document: "Translated", position: int) -> Applied:
    service = service_of(request)
    if isinstance(document.call, SubmitJob):
        return await service.call(_keyed(request, document.call, position))
    if isinstance(document.call, Call):
        return await service.call(document.call)
    warnings: list[str] = []
    outcome = await document.call.run(service, warnings)
    return Applied(document.kind, document.name, outcome, tuple(warnings))


async def _apply(request: Request) -> Response:
    domain, asked = _submitter(request), read_query(request, Applying)
    content, nodes = await read_body(request), await service_of(request).call(ListNodes())
    for_pods = any(node.domain == domain and node.labels.get(RUNTIME_LABEL) == "kubernetes" for node in nodes)
    documents = await asyncio.to_thread(_translate, content, domain, for_pods)
    jobs = [position for position, document in enumerate(documents) if isinstance(document.call, SubmitJob)]
    if asked.one_job and len(jobs) != 1:
        raise invalid(f"one job was expected, but the manifests hold {len(jobs)}; nothing was applied")
    applied: list[Applied] = []
    for position, document in enumerate(documents):
        try:
            done = await _carry_out(request, document, position)
        except HanseError as error:
            left = [{"kind": rest.kind, "name": rest.name} for rest in documents[len(applied) :]]
            refusal = HanseError(error.problem, f"{document.kind} {document.name}: {error.message}")
            answer = {**error_body(refusal), "applied": applied, "not_applied": left}
            return json_response(answer, status_of(error.problem))
        applied.append(Applied(document.kind, done.name, done.outcome, (*document.warnings, *done.warnings)))
    return json_response({"applied": applied, "jobs": [applied[position].name for position in jobs]})


ROUTES = [
    Route(f"{PREFIX}/jobs", _run, methods=["POST"]),
    Route(f"{PREFIX}/graph", _graph, methods=["POST"]),
    Route(f"{PREFIX}/apply", _apply, methods=["POST"]),
    Route(f"{PREFIX}/psi", _psi, methods=["POST"]),
]
