"""The token that a request carries, and the end of a slow request or a stream whose token no longer counts."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from typing import Self, TypeVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hanse.model.errors import HanseError, Problem

T = TypeVar("T")
Check = Callable[[], object]  # raises HanseError once the token is revoked, replaced or expired

_CHECK = "hanse.check"  # in the ASGI scope
_AT_ONCE_SECONDS = 0.01  # a body that comes with its head needs no second check
_CHECK_SECONDS = 1  # nothing announces an expiry, or a reset of the admin's token, so a silent stream asks


def token_in(name: bytes, value: bytes) -> str:
    """Of one header, whose name is in lower case. Empty if it holds none."""
    if name == b"authorization" and value[:7].lower() == b"bearer ":
        value = value[7:]
    elif name != b"token":
        return ""
    return value.strip().decode("latin-1")


def token_of(headers: Iterable[tuple[bytes, bytes]], called: str = "header") -> str:
    """The first that there is."""
    for name, value in headers:
        if token := token_in(name, value):
            return token
    raise no_token(called)


def no_token(called: str = "header") -> HanseError:
    return HanseError(Problem.UNAUTHENTICATED, f'no token: send the {called} "Token: …" or "Authorization: Bearer …"')


class _Watch:
    """Once it is started, it interrupts its block with the error that `check` comes to raise."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._block = asyncio.timeout(None)
        self._timer: asyncio.TimerHandle | None = None
        self._refusal: HanseError | None = None

    def start(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._look)

    def _look(self) -> None:
        try:
            self._check()
            self.start()
        except HanseError as error:
            self._refusal = error
            self._block.reschedule(0)

    async def __aenter__(self) -> Self:
        await self._block.__aenter__()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        if self._timer:
            self._timer.cancel()
        try:
            await self._block.__aexit__(kind, error, None)
        except TimeoutError as interruption:
            raise self._refusal or interruption from None


async def serve_while_valid(check: Check, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """For a request whose token has just passed. No later part of its body is taken, or of a stream sent, unchecked.

    An answer in one piece is always sent: it may tell of a change that has been made.
    """
    scope[_CHECK], trusted_until = check, time.monotonic() + _AT_ONCE_SECONDS

    async def checked_receive() -> Message:
        message = await receive()
        if time.monotonic() > trusted_until and message["type"] == "http.request":
            check()
        return message

    async def checked_send(message: Message) -> None:
        if message.get("more_body"):
            check()
        elif "status" in message and b"content-length" not in dict(message.get("headers", ())):
            watch.start()
        await send(message)

    async with _Watch(check) as watch:
        await app(scope, checked_receive, checked_send)


def check_again(scope: Scope) -> None:
    """Before an answer in one piece that was long in coming, and that holds data."""
    scope[_CHECK]()


async def stream_while_valid(check: Check, messages: AsyncGenerator[T]) -> AsyncGenerator[T]:
    """The same for a stream of gRPC's."""
    async with aclosing(messages):
        while True:
            async with _Watch(check) as watch:
                watch.start()
                try:
                    message = await anext(messages)
                except StopAsyncIteration:
                    return
            check()
            yield message
