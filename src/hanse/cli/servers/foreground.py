"""What `hanse hub`, `hanse site` and `hanse agent` share: their options, and running in the foreground."""

import contextlib
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import click

from hanse.cli.options import PATH
from hanse.model.errors import HanseError, Problem, invalid

if TYPE_CHECKING:
    import asyncio

    from hanse.net.joining import Join

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_JOIN_SECONDS = 10
_JOIN_CHARACTERS = 10_000


def _options(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def add(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add


tls_options = _options(
    click.option(
        "--tls",
        type=click.Choice(["auto", "on", "mutual", "off"]),
        help="With auto, it is on unless the server listens on loopback. With mutual, callers also need a certificate."
        "  [default: auto]",
    ),
    click.option("--tls-cert", metavar="FILE", type=PATH, help="Your certificate chain, read again when it changes."),
    click.option("--tls-key", metavar="FILE", type=PATH, help="Its key, if that is a separate file."),
    click.option(
        "--client-ca", metavar="FILE", type=PATH, help="Your authority for callers' certificates. Implies mutual TLS."
    ),
    click.option("--certificate-lifetime", metavar="TIME", help="Of the certificates that it issues.  [default: 30d]"),
)
proxy_option = click.option(
    "--proxy", metavar="URL", help='An HTTP proxy for dialling out, or "none".  [default: $HTTPS_PROXY, $HTTP_PROXY]'
)
image_option = click.option(
    "--image", "images", multiple=True, metavar="NAME=DIR", help="Run this image in the environment DIR. Repeatable."
)
node_options = _options(
    click.option("--cpu", metavar="N", help="Cores that it offers.  [default: all]"),
    click.option("--memory", metavar="SIZE", help="Memory that it offers, such as 8Gi.  [default: all]"),
    click.option("--address", metavar="HOST", help="Where the domain's other machines reach replicas on this one."),
    click.option("--gateway", metavar="URL", help="Where partners reach its port.  [default: none; the hub relays]"),
    image_option,
)
store_option = click.option(
    "--store",
    envvar="HANSE_STORE",
    metavar="URL",
    help="A postgresql:// database, which standby hubs share.  [default: $HANSE_STORE, else SQLite in the home]",
)
join_option = click.option(
    "--join",
    envvar="HANSE_JOIN",
    metavar="STRING",
    help="The join string, or - for standard input.  [default: $HANSE_JOIN]",
)


def read_join(text: str | None, role: Literal["site", "agent"]) -> "Join | None":
    from hanse.net.joining import Join

    os.environ.pop("HANSE_JOIN", None)  # no child process has any use for it
    if text is None:
        return None
    if text == "-":
        raw = sys.stdin.buffer.read(_JOIN_CHARACTERS)
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", errors="replace")
    join = Join.parse(text)
    if join.role != role:
        raise invalid(f"that join string is for `hanse {join.role}`, not `hanse {role}`")
    return join


def reach_any(urls: tuple[str, ...], attempt: Callable[[str], Awaitable[T]]) -> T:
    """The first answer from any of them. It keeps trying briefly, since machines may be starting together."""
    import asyncio
    import time

    from hanse.net.secure import Broken

    async def reach() -> T:
        deadline = time.monotonic() + _JOIN_SECONDS
        while True:
            faults = []
            for url in urls:
                try:
                    return await attempt(url)
                except Broken as error:
                    faults.append(f"{url} ({error})")
            if time.monotonic() > deadline:
                raise HanseError(Problem.UNAVAILABLE, f"cannot reach {', or '.join(faults)}")
            await asyncio.sleep(0.5)

    return asyncio.run(reach())


def run_server(main: Callable[["asyncio.Event"], Awaitable[None]]) -> None:
    """Until SIGTERM or Ctrl-C sets the event. The log goes to standard error."""
    import asyncio
    import logging

    import uvloop

    from hanse.api.process import collect_seldom
    from hanse.api.server_log import start_logging

    start_logging(logging.StreamHandler())
    collect_seldom()

    async def until_stopped() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await main(stop)

    try:
        uvloop.run(until_stopped())
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


def say_ready(text: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(f"ready: {text}")
