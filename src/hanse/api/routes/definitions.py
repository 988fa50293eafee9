"""The routes for queues, nodes, domains and the other things that jobs refer to."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, InNamespace, NoQuery, job_name, json_response, read_json, read_query, service_of
from hanse.api.routes.definition_views import view_of
from hanse.model.calls import (
    Call,
    Defined,
    DrainNode,
    ListDefinitions,
    ListDomains,
    ListNodes,
    ListQueues,
    RetireNode,
    Undefine,
)
from hanse.model.definitions import Kind, Schedule, Template
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import qualified
from hanse.model.queues import Queue, QueueAlias
from hanse.model.reasons import one_line
from hanse.model.views import QueueView

T = TypeVar("T")

_PLURALS: dict[Kind, str] = {
    "app": "apps",
    "queue": "queues",
    "queuealias": "queuealiases",
    "flavor": "flavors",
    "priorityclass": "priorityclasses",
    "template": "templates",
    "schedule": "schedules",
}
_NAMESPACED: set[Kind] = {"queuealias", "template", "schedule"}


class Draining(Struct, frozen=True, forbid_unknown_fields=True):
    evict: bool = True


def _pick(kind: str, name: str, candidates: Sequence[tuple[str, T]]) -> T:
    found = [candidate for known, candidate in candidates if known == name]
    if len(found) > 1 and kind != "app":  # apps are listed in the order in which a job looks for them
        raise invalid(f'several domains have a {kind} "{name}": add ?domain=NAME')
    if not found:
        known = ", ".join(dict.fromkeys(known for known, _ in candidates))
        raise HanseError(Problem.NOT_FOUND, one_line(f'there is no {kind} "{name[:253]}" (known: {known or "none"})'))
    return found[0]


def _named(kind: str, request: Request) -> str:
    read_query(request, InNamespace if kind in _NAMESPACED else NoQuery)
    return job_name(request)


def _full_name(defined: Defined) -> str:
    it = defined.definition
    return qualified(it.namespace, it.name) if isinstance(it, QueueAlias | Template | Schedule) else it.name


async def _defined(kind: Kind, request: Request) -> Defined:
    name = _named(kind, request)
    return _pick(kind, name, [(_full_name(d), d) for d in await service_of(request).call(ListDefinitions(kind))])


async def _list(kind: Kind, request: Request) -> Response:
    read_query(request, NoQuery)
    return json_response({_PLURALS[kind]: list(map(view_of, await service_of(request).call(ListDefinitions(kind))))})


async def _get(kind: Kind, request: Request) -> Response:
    return json_response(view_of(await _defined(kind, request)))


async def _manifest(kind: Kind, request: Request) -> Response:
    from hanse.dialects.manifests import show_definition

    defined = await _defined(kind, request)
    it = defined.definition
    usage: QueueView | None = None
    if isinstance(it, Queue | QueueAlias):
        wanted = (it.domain, it.name if isinstance(it, Queue) else it.queue)
        usage = next((q for q in await service_of(request).call(ListQueues()) if (q.domain, q.name) == wanted), None)
    manifest = show_definition(defined, usage)
    if manifest is None:
        raise HanseError(Problem.CONFLICT, f'{kind} "{_full_name(defined)}" was not made from a manifest')
    return json_response(manifest)


async def _delete(kind: Kind, request: Request) -> Response:
    await service_of(request).call(Undefine(kind, _named(kind, request)))
    return Response(status_code=204)


async def _list_live(kind: str, call: Call[Any], request: Request) -> Response:
    read_query(request, NoQuery)
    return json_response({f"{kind}s": await service_of(request).call(call)})


async def _get_live(kind: str, call: Call[Any], request: Request) -> Response:
    name = _named(kind, request)
    return json_response(_pick(kind, name, [(view.name, view) for view in await service_of(request).call(call)]))


async def _get_queue(request: Request) -> Response:
    """Takes what a job may name as its queue: a queue, or else an alias of one."""
    read_query(request, InNamespace)
    name, service = job_name(request), service_of(request)
    views = await service.call(ListQueues())
    candidates = [(view.name, view) for view in views]
    if name not in dict(candidates):
        queues = {(view.domain, view.name): view for view in views}
        for defined in await service.call(ListDefinitions("queuealias")):
            if isinstance(alias := defined.definition, QueueAlias) and (alias.domain, alias.queue) in queues:
                candidates.append((_full_name(defined), queues[alias.domain, alias.queue]))
    return json_response(_pick("queue", name, candidates))


async def _drain(request: Request) -> Response:
    call = DrainNode(_named("node", request), evict=(await read_json(request, Draining)).evict)
    return json_response(await service_of(request).call(call))


async def _undrain(request: Request) -> Response:
    await read_json(request, NoQuery)
    return json_response(await service_of(request).call(DrainNode(_named("node", request), drained=False)))


async def _retire(request: Request) -> Response:
    await service_of(request).call(RetireNode(_named("node", request)))
    return Response(status_code=204)


def _routes() -> list[Route]:
    routes = [
        Route(f"{PREFIX}/nodes/{{name}}/drain", _drain, methods=["POST"]),
        Route(f"{PREFIX}/nodes/{{name}}/undrain", _undrain, methods=["POST"]),
        Route(f"{PREFIX}/nodes/{{name}}", _retire, methods=["DELETE"]),
        Route(f"{PREFIX}/queues/{{name}}", _get_queue),
    ]
    live: dict[str, Call[Any]] = {"queue": ListQueues(), "node": ListNodes(), "domain": ListDomains()}
    for what, call in live.items():
        routes.append(Route(f"{PREFIX}/{what}s", partial(_list_live, what, call)))
        if what != "queue":
            routes.append(Route(f"{PREFIX}/{what}s/{{name}}", partial(_get_live, what, call)))
    for kind, plural in _PLURALS.items():
        one = f"{PREFIX}/{plural}/{{name}}"
        if kind not in live:
            routes += [Route(f"{PREFIX}/{plural}", partial(_list, kind)), Route(one, partial(_get, kind))]
        routes.append(Route(f"{one}/manifest", partial(_manifest, kind)))
        routes.append(Route(one, partial(_delete, kind), methods=["DELETE"]))
    return routes


ROUTES = _routes()
