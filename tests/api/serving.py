"""The real HTTP server in a thread, around routes that a test brings."""

import asyncio
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from starlette.routing import BaseRoute

from hanse.api.server import build_app, serve
from hanse.model.errors import HanseError, Problem

TOKEN = "open-sesame"


def _authenticate(token, domain):
    if token != TOKEN:
        raise HanseError(Problem.UNAUTHENTICATED, "the token is not valid")
    return domain  # in the place of a Service, so that a route can show what it was given


@contextmanager
def serving(routes: Sequence[BaseRoute], authenticate=_authenticate) -> Iterator[str]:
    sock = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{sock.getsockname()[1]}"
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    served = loop.create_task(serve(build_app(authenticate, routes), sock, stop))
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([served])])
    thread.start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()
    served.result()
