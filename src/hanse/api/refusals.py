"""Turns what an HTTP app raises into an answer."""

import logging

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hanse.api.requests import error_body, error_response, json_response
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.reasons import one_line

_log = logging.getLogger(__name__)


async def answer_or_refuse(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    answering = False

    async def answer(message: Message) -> None:
        nonlocal answering
        answering = True
        await send(message)

    try:
        await app(scope, receive, answer)
    except ClientDisconnect:
        return
    except Exception as error:
        if answering:
            raise  # cuts the stream, so that the client does not take it for complete
        await _refusal(error, scope)(scope, receive, send)


def _refusal(error: Exception, scope: Scope) -> Response:
    asked = one_line(f"{scope['method']} {scope['path']}")
    match error:
        case HanseError():
            return error_response(error)
        case HTTPException(status_code=404):
            return error_response(HanseError(Problem.NOT_FOUND, f"there is no route {asked}"))
        case HTTPException():
            return json_response(error_body(invalid(f"{error.detail}: {asked}")), error.status_code, error.headers)
        case _:
            _log.error("%s failed", asked, exc_info=error)
            message = f"{asked} met a bug in hanse ({type(error).__name__}); the server's log has the details"
            return json_response({"error": {"code": "Internal", "message": message}}, 500)
