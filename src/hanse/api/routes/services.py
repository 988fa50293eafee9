"""The routes that show and delete long-running services."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, InNamespace, NoQuery, job_name, json_response, read_query, service_of
from hanse.model.errors import HanseError, Problem
from hanse.model.services import ListServices, ServiceDetail, delete_service


async def _named(request: Request) -> ServiceDetail:
    read_query(request, InNamespace)
    service = service_of(request)
    found = await service.call(ListServices(job_name(request)))
    if found[1:] and service.caller.domain is None:
        owners = ", ".join(each.view.initiator for each in found)
        raise HanseError(Problem.CONFLICT, f"several domains have a service of that name ({owners}); name the domain")
    return found[0]


async def _list(request: Request) -> Response:
    read_query(request, NoQuery)
    return json_response({"services": [each.view for each in await service_of(request).call(ListServices())]})


async def _get(request: Request) -> Response:
    return json_response((await _named(request)).view)


async def _manifest(request: Request) -> Response:
    from hanse.dialects.kuscia.manifests.deployment import show

    return json_response(show(await _named(request)))


async def _delete(request: Request) -> Response:
    await delete_service(service_of(request), (await _named(request)).view)
    return Response(status_code=204)


ROUTES = [
    Route(f"{PREFIX}/services", _list),
    Route(f"{PREFIX}/services/{{name}}", _get),
    Route(f"{PREFIX}/services/{{name}}", _delete, methods=["DELETE"]),
    Route(f"{PREFIX}/services/{{name}}/manifest", _manifest),
]
