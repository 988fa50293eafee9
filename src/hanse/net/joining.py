"""Join strings, and how their holder comes to trust the server that they name."""

import asyncio
import base64
import contextlib
import time
import zlib
from typing import Literal

import msgspec
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hanse import __version__
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import check_name
from hanse.model.record import Record
from hanse.net.addresses import check_url, socket_url
from hanse.net.keys import fingerprint
from hanse.net.secure import CUTS, Broken, dial, take

INTRODUCTION_PATH = "/hanse/v1/introduction"
_PREFIX = "hanse1."
_LONGEST = 8192
_SECONDS = 20
LONGEST_LIFETIME = 366 * 86_400


class Join(Record, frozen=True):
    """All that a site needs to join a hub, an agent to join a site, or a hub to peer with another."""

    role: Literal["site", "agent", "peer"]
    urls: tuple[str, ...]
    fingerprint: str  # of the root of the server that is joined
    domain: str
    token: str
    node: str = ""
    replaces: str = ""  # the fingerprint of the domain's revoked key

    def text(self) -> str:
        body = msgspec.msgpack.encode(self)
        return _PREFIX + base64.urlsafe_b64encode(body + _checksum(body)).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> "Join":
        """As mail and chat leave it: wrapped, indented or in quotes."""
        if len(text) > _LONGEST:
            raise invalid(f"that is not a join string: it has more than {_LONGEST} characters")
        text = "".join(text.split()).strip("\ufeff\"'`“”‘’<>")
        if not text.startswith(_PREFIX):
            if text.startswith("hanse") and text.partition(".")[0][5:].isdecimal():
                raise invalid(f"the join string is from a newer hanse than this {__version__}")
            raise invalid(f'that is not a join string: one starts with "{_PREFIX}"')
        try:
            raw = base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "==")
            if raw[-4:] != _checksum(raw[:-4]):
                raise ValueError
            join = msgspec.msgpack.decode(raw[:-4], type=cls)
            if not join.urls:
                raise ValueError
        except (ValueError, msgspec.DecodeError):
            raise invalid("the join string is damaged or cut short; copy all of it again") from None
        check_name("the join string's domain", join.domain, 63)
        if join.role == "agent":
            check_name("the join string's node", join.node, 63)
        for url in join.urls:
            check_url("the join string's address", url)
        return join


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "big")


def expiry(lifetime: float) -> float:
    if not 0 < lifetime <= LONGEST_LIFETIME:
        raise invalid(f"a join string lasts for more than 0 s, and at most {LONGEST_LIFETIME // 86_400} days")
    return time.time() + lifetime


class Introduction(msgspec.Struct):
    """What a server tells anyone who asks. Nothing proves it until a link has opened under `root`."""

    root: str
    release: str
    now: float


def introduction_route(root: str) -> WebSocketRoute:
    async def introduce(websocket: WebSocket) -> None:
        with contextlib.suppress(Broken, *CUTS):
            wire = await take(websocket)
            await wire.send(msgspec.json.encode(Introduction(root, __version__, time.time())))
            await wire.close()

    return WebSocketRoute(INTRODUCTION_PATH, introduce)


async def introduction_of(url: str) -> Introduction:
    """Raises Broken."""
    wire = await dial(socket_url(url, INTRODUCTION_PATH))
    try:
        async with asyncio.timeout(_SECONDS):
            return msgspec.json.decode(await wire.receive(), type=Introduction)
    except (*CUTS, msgspec.DecodeError) as error:
        raise Broken("what answers there is not a hanse server") from error
    finally:
        with contextlib.suppress(*CUTS):
            await wire.close()


async def trusted_root(url: str, expected: str) -> str:
    """The server's root certificate, if it has the expected fingerprint. Raises Broken or HanseError."""
    root = (await introduction_of(url)).root
    if (found := fingerprint(root)) != expected:
        message = f"the server at {url} has the fingerprint {found}, and the join string says {expected}"
        raise HanseError(Problem.UNAUTHENTICATED, f"{message}; the token was not sent")
    return root
