"""The console's place in a server. It sets no cookie, so another site's page has no credential to ride on."""

import hashlib
from functools import cache, partial
from importlib import resources

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from hanse.api.requests import PREFIX, NoQuery, error_response, json_response, read_query, service_of
from hanse.api.tokens import serve_while_valid, token_of
from hanse.console.sessions import MARK, Keys
from hanse.model.errors import HanseError, Problem

_SESSION, _LINKS = f"{PREFIX}/console/session", f"{PREFIX}/console/links"
_SESSION_SECONDS, _LINK_SECONDS = 12 * 3600, 300
_KEY = "hanse.console"  # in the ASGI scope: the session's key that the request came with
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PRIVATE = {"Cache-Control": "no-store"}


class Console:
    """Give `routes` to the server's API, and serve `around(api)`."""

    def __init__(self) -> None:
        self._sessions, self._links = Keys(_SESSION_SECONDS), Keys(_LINK_SECONDS)
        self.routes = [
            Route(_SESSION, _who),
            Route(_SESSION, self._sign_in, methods=["POST"]),
            Route(_SESSION, self._sign_out, methods=["DELETE"]),
            Route(_LINKS, self._link, methods=["POST"]),
        ]

    def around(self, api: ASGIApp) -> ASGIApp:
        entrances = [Route("/", _entrance), Route("/console", _entrance)]
        pages = Router([*entrances, Route("/console/", _page), Route("/console/{name}", _page)], redirect_slashes=False)

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                await api(scope, receive, send)
            elif scope["path"] in ("/", "/console") or scope["path"].startswith("/console/"):
                await pages(scope, receive, send)
            elif not self._put_token_for_key(scope):
                await error_response(_ended())(scope, receive, send)
            elif key := scope.get(_KEY):
                await serve_while_valid(partial(self._check_session, key), api, scope, receive, send)
            else:
                await api(scope, receive, send)

        return app

    def _check_session(self, key: str) -> None:
        if not self._sessions.token(key):
            raise _ended()

    def _put_token_for_key(self, scope: Scope) -> bool:
        """False for a key that is no longer good. A link's key does nothing but sign in, once."""
        key = next((value for name, value in scope["headers"] if name == b"token"), b"").decode("latin-1")
        if not key.startswith(MARK):
            return True
        if token := self._sessions.token(key):
            scope[_KEY] = key
        elif (scope["method"], scope["path"]) == ("POST", _SESSION):
            token = self._links.end(key)
        if token:
            others = (header for header in scope["headers"] if header[0] not in (b"token", b"authorization"))
            scope["headers"] = [(b"token", token.encode()), *others]
        return bool(token)

    async def _sign_in(self, request: Request) -> Response:
        return json_response({"key": self._sessions.issue(_token(request))}, 201, _PRIVATE)

    async def _link(self, request: Request) -> Response:
        path = f"/console/#/enter/{self._links.issue(_token(request))}"
        return json_response({"path": path, "seconds": _LINK_SECONDS}, 201, _PRIVATE)

    async def _sign_out(self, request: Request) -> Response:
        read_query(request, NoQuery)
        self._sessions.end(request.scope.get(_KEY, ""))
        return Response(status_code=204)


def _ended() -> HanseError:
    return HanseError(
        Problem.UNAUTHENTICATED, "the session has ended, or the link was used or is too old; sign in again"
    )


def _token(request: Request) -> str:
    read_query(request, NoQuery)
    if _KEY in request.scope:
        raise HanseError(Problem.FORBIDDEN, "a session cannot open another; use the token itself")
    return token_of(request.scope["headers"])


async def _who(request: Request) -> Response:
    read_query(request, NoQuery)
    caller = service_of(request).caller
    name = "operator" if caller.operator else caller.person
    return json_response({"hub": caller.operator, "domain": caller.domain, "name": name, "role": caller.role})


async def _entrance(request: Request) -> Response:
    return RedirectResponse("console/")  # relative, for a server behind a proxy's path prefix


@cache
def _files() -> dict[str, bytes]:
    folder = resources.files("hanse.console") / "pages"
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name.rpartition(".")[2] in _TYPES}


async def _page(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if (content := _files().get(name)) is None:
        return PlainTextResponse("the console has no such file", 404, _HEADERS)
    headers = {**_HEADERS, "ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES[name.rpartition(".")[2]])
