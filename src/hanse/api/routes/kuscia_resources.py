"""The routes that list and delete domains, routes, tables, sources and grants in the form of Kuscia's manifests."""

from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_query, service_of
from hanse.model.errors import HanseError, Problem

if TYPE_CHECKING:
    from hanse.dialects.kuscia.manifests.listings import Resource


def _resource(request: Request) -> "Resource":
    from hanse.dialects.kuscia.manifests.listings import RESOURCES

    read_query(request, NoQuery)
    if (kind := request.path_params["kind"]) not in RESOURCES:
        raise HanseError(Problem.NOT_FOUND, f"there is no kind {kind[:60]!r} (there are: {', '.join(RESOURCES)})")
    return RESOURCES[kind]


async def _list(request: Request) -> Response:
    return json_response({"items": await _resource(request).list(service_of(request))})


async def _delete(request: Request) -> Response:
    await _resource(request).delete(service_of(request), request.path_params["name"])
    return Response(status_code=204)


ROUTES = [
    Route(f"{PREFIX}/kuscia/{{kind}}", _list),
    Route(f"{PREFIX}/kuscia/{{kind}}/{{name}}", _delete, methods=["DELETE"]),
]
