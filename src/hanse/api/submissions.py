"""The routes that take new work: a command, a manifest or an intersection."""

import asyncio
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.command import Command, submission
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
from hanse.model.calls import Applied, Call, ListNodes, Service, SubmitJob
from hanse.model.errors import HanseError, invalid
from hanse.model.nodes import RUNTIME_LABEL

if TYPE_CHECKING:
    from hanse.dialects.manifests import Translated


def _submitter(request: Request) -> str:
    read_query(request, NoQuery)
    domain = service_of(request).caller.domain
    if domain is None:
        raise invalid("the operator submits on behalf of a domain: add ?domain=NAME")
    return domain


async def _run(request: Request) -> Response:
    call = submission(await read_json(request, Command), _submitter(request))
    return json_response(await service_of(request).call(call), 201)


async def _psi(request: Request) -> Response:
    from hanse.apps.psi.request import PsiRequest, psi_job

    asked = await read_json(request, PsiRequest)
    call = SubmitJob(psi_job(asked, _submitter(request)), generate_name=not asked.name)
    return json_response(await service_of(request).call(call), 201)


def _translate(content: bytes, domain: str, for_pods: bool) -> "list[Translated]":
    from hanse.dialects.manifests import translate  # slow to import, so that too is kept off the event loop

    return translate(content, domain, for_pods)


async def _carry_out(service: Service, document: "Translated") -> Applied:
    if isinstance(document.call, Call):
        return await service.call(document.call)
    warnings: list[str] = []
    outcome = await document.call.run(service, warnings)
    return Applied(document.kind, document.name, outcome, tuple(warnings))


async def _apply(request: Request) -> Response:
    domain = _submitter(request)
    content, nodes = await read_body(request), await service_of(request).call(ListNodes())
    for_pods = any(node.domain == domain and node.labels.get(RUNTIME_LABEL) == "kubernetes" for node in nodes)
    documents = await asyncio.to_thread(_translate, content, domain, for_pods)
    applied: list[Applied] = []
    for document in documents:
        try:
            done = await _carry_out(service_of(request), document)
        except HanseError as error:
            left = [{"kind": rest.kind, "name": rest.name} for rest in documents[len(applied) :]]
            refusal = HanseError(error.problem, f"{document.kind} {document.name}: {error.message}")
            answer = {**error_body(refusal), "applied": applied, "not_applied": left}
            return json_response(answer, status_of(error.problem))
        applied.append(Applied(document.kind, done.name, done.outcome, (*document.warnings, *done.warnings)))
    return json_response({"applied": applied})


ROUTES = [
    Route(f"{PREFIX}/jobs", _run, methods=["POST"]),
    Route(f"{PREFIX}/apply", _apply, methods=["POST"]),
    Route(f"{PREFIX}/psi", _psi, methods=["POST"]),
]
