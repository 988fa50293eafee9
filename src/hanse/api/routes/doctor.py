"""The route of `hanse doctor`."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_json, read_query, service_of
from hanse.model.findings import Examine
from hanse.model.names import check_name


class DoctorRequest(Struct, frozen=True, forbid_unknown_fields=True):
    name: str = ""


async def _examine(request: Request) -> Response:
    read_query(request, NoQuery)
    name = (await read_json(request, DoctorRequest)).name
    return json_response(await service_of(request).call(Examine(name and check_name("the domain", name, 63))))


ROUTES = [Route(f"{PREFIX}/doctor", _examine, methods=["POST"])]
