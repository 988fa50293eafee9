"""The routes that add, list and delete a site's webhooks."""

from typing import get_args

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_json, read_query
from hanse.model.monitoring import WebhookEvent
from hanse.model.people import Role
from hanse.site.people.session import guarded, session_of
from hanse.site.webhooks import Webhooks


class NewWebhook(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    url: str
    events: tuple[WebhookEvent, ...] = get_args(WebhookEvent)


def webhook_routes(webhooks: Webhooks) -> list[Route]:
    @guarded(Role.ADMIN, "webhook.list", audited=False)
    async def listing(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response({"webhooks": webhooks.all()})

    @guarded(Role.ADMIN, "webhook.add", audited=False)
    async def add(request: Request) -> Response:
        read_query(request, NoQuery)
        asked = await read_json(request, NewWebhook)
        added = await webhooks.add(asked.name, asked.url, asked.events)
        session_of(request).record("webhook.add", added.name, added.url)
        return json_response(added, 201)

    @guarded(Role.ADMIN, "webhook.delete")
    async def delete(request: Request) -> Response:
        read_query(request, NoQuery)
        webhooks.delete(request.path_params["name"])
        return Response(status_code=204)

    return [
        Route(f"{PREFIX}/webhooks", listing),
        Route(f"{PREFIX}/webhooks", add, methods=["POST"]),
        Route(f"{PREFIX}/webhooks/{{name}}", delete, methods=["DELETE"]),
    ]
