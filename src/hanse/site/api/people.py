"""The routes for people's tokens."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hanse.api.requests import PREFIX, NoQuery, json_response, read_json, read_query
from hanse.model.people import Me, Role
from hanse.site.people.session import guarded, session_of
from hanse.site.people.tokens import Tokens


class NewToken(Struct, frozen=True, forbid_unknown_fields=True):
    role: Role
    seconds: Annotated[float, Meta(gt=0, le=100 * 365 * 86_400)] | None = None  # until it expires
    replace: bool = False


def token_routes(tokens: Tokens) -> list[Route]:
    @guarded(Role.ADMIN, "token.list", audited=False)
    async def list_tokens(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response({"tokens": tokens.all()})

    @guarded(Role.ADMIN, "token.create", audited=False)
    async def create_token(request: Request) -> Response:
        read_query(request, NoQuery)
        new = await read_json(request, NewToken)
        issued = tokens.issue(request.path_params["name"], new.role, new.seconds, new.replace)
        until = f", until {issued.expires_at:%F %T} UTC" if issued.expires_at else ""
        session_of(request).record("token.create", issued.name, f"role {issued.role}{until}")
        return json_response(issued, 201, {"Cache-Control": "no-store"})

    @guarded(Role.ADMIN, "token.revoke")
    async def revoke_token(request: Request) -> Response:
        read_query(request, NoQuery)
        tokens.revoke(request.path_params["name"])
        return Response(status_code=204)

    return [
        Route(f"{PREFIX}/me", _me),
        Route(f"{PREFIX}/tokens", list_tokens),
        Route(f"{PREFIX}/tokens/{{name}}", create_token, methods=["PUT"]),
        Route(f"{PREFIX}/tokens/{{name}}", revoke_token, methods=["DELETE"]),
    ]


async def _me(request: Request) -> Response:
    read_query(request, NoQuery)
    caller = session_of(request).caller
    return json_response(Me(caller.domain or "", caller.person, caller.role))
