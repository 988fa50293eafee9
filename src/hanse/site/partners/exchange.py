"""Questions from one site to another, by topic, over mutual TLS with pinned roots.

Each question has a stream of its own: its topic, then its body. The far site sends heartbeats until it has an answer.
So nothing is ever sent twice, and a route that was closed carries nothing more.
"""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hanse.model.calls import FindSite, OpenRelay, SiteAddress
from hanse.model.errors import HanseError, Problem, forbidden
from hanse.model.reasons import one_line
from hanse.model.routes import RouteCheck, Way
from hanse.net.channel import SITE
from hanse.net.keys import Identity
from hanse.net.relaying import Dialler, Link, Pickup, Reached, hang_up, open_relayed
from hanse.net.secure import MESSAGE_BYTES, Broken, SecureStream, Wire, secure, take
from hanse.net.traffic import CARRIED, Flow
from hanse.site.partners.pins import Partners
from hanse.site.uplink import Hub

log = logging.getLogger(__name__)

Q = TypeVar("Q")
A = TypeVar("A")

EXCHANGE_PATH = "/hanse/v1/exchange"
_GO_ON, _WAITING, _ANSWER, _REFUSAL = b"g", b"w", b"a", b"r"
_BEAT_SECONDS = 5
_QUESTION_SECONDS = 120  # to receive one
_HUB_SECONDS = 3  # how long a silent hub holds up a route that is known
_MOST_AT_ONCE = 256  # questions of one partner
_MOST_STRANGERS = 1024  # handshakes at once


@dataclass(frozen=True)
class Topic(Generic[Q, A]):
    """Its name and both shapes are protocol, which adjacent releases share."""

    name: str
    question: type[Q]
    answer: type[A]


ECHO = Topic("echo", bytes, bytes)


class _Refusal(msgspec.Struct):
    problem: Problem
    message: str


class Exchange:
    def __init__(self, identity: Identity, partners: Partners, hub: Hub) -> None:
        self.routes = [WebSocketRoute(EXCHANGE_PATH + "/{domain}", self._gateway)]
        self._identity = identity
        self._domain = partners.domain
        self._partners = partners
        self._hub = hub
        self._dialler = Dialler()
        self._pickup = Pickup()
        self._topics: dict[str, tuple[Any, Callable[[str, Any], Awaitable[object]]]] = {}
        self._busy: Counter[str] = Counter()
        self._strangers = 0
        self.handle(ECHO, _echo)

    def handle(self, topic: Topic[Q, A], handler: Callable[[str, Q], Awaitable[A]]) -> None:
        """`handler(domain, question)` refuses by raising HanseError. TLS has proved the domain.

        It is cancelled if the asker goes away.
        """
        self._topics[topic.name] = (topic.question, handler)

    async def ask(self, domain: str, topic: Topic[Q, A], question: Q, timeout: float = 60) -> A:
        """Raises HanseError: that site's refusal, or UNAVAILABLE, after which it may or may not have acted."""
        return (await self._ask(domain, topic, question, timeout))[0]

    async def check(self, domain: str, size: int = 0) -> RouteCheck:
        """Has the partner's site send `size` bytes back. Raises HanseError, which names what failed."""
        self._partners.check_name(domain)
        began = time.monotonic()
        answer, reached = await self._ask(domain, ECHO, bytes(size), 60)
        if reached is None or len(answer) != size:
            raise HanseError(Problem.UNAVAILABLE, f"the site of {domain} did not send back what it was sent")
        return RouteCheck(reached.way, time.monotonic() - began, size, reached.detour)

    async def locate(self, domain: str) -> SiteAddress:
        """What the hub says of a partner, or what it last said. The root is still to be checked.

        The hub is asked each time, so that a domain that it has removed is refused at once.
        """
        known = self._partners.address(domain)
        try:
            async with asyncio.timeout(_HUB_SECONDS if known else None):
                address = await self._hub.call(FindSite(domain))
        except (HanseError, TimeoutError) as error:
            if known and getattr(error, "problem", Problem.UNAVAILABLE) is Problem.UNAVAILABLE:
                return known
            raise
        self._partners.saw(domain, address)
        return address

    async def pick_up(self, call: OpenRelay) -> str:
        url = (await self._hub.channel()).url
        return await self._pickup.answer(url, call, lambda wire: self._serve(wire, call.origin, "relayed"))

    async def close(self) -> None:
        await self._pickup.close()

    # Asking

    async def _ask(self, domain: str, topic: Topic[Q, A], question: Q, timeout: float) -> tuple[A, Reached | None]:
        body, reached = msgspec.msgpack.encode(question), None
        if len(body) >= MESSAGE_BYTES:
            raise HanseError(Problem.TOO_LARGE, f"a message to {domain} holds at most {MESSAGE_BYTES >> 20} MiB")
        try:
            async with asyncio.timeout(timeout):
                if domain == self._domain:
                    reply = await self._reply(domain, topic.name, body)
                else:
                    reply, reached = await self._send(domain, topic.name, body)
            if reply[:1] == _ANSWER:
                return msgspec.msgpack.decode(memoryview(reply)[1:], type=topic.answer), reached
            refusal = msgspec.msgpack.decode(reply[1:], type=_Refusal)
        except TimeoutError:
            raise HanseError(Problem.UNAVAILABLE, f"the site of {domain} did not answer in {timeout:g} s") from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise HanseError(Problem.UNAVAILABLE, f"the answer of {domain} was not understood: {error}") from None
        # Not the caller's own token, whatever the partner says.
        problem = Problem.FORBIDDEN if refusal.problem is Problem.UNAUTHENTICATED else refusal.problem
        raise HanseError(problem, refusal.message[:4000])

    async def _send(self, domain: str, topic: str, body: bytes) -> tuple[bytes, Reached]:
        route = self._partners.passage(self._domain, domain)
        address = await self.locate(domain)
        self._partners.check_root(domain, address.root)
        gateway = "" if route.relayed else route.gateway or address.gateway
        try:
            reached = await self._dialler.reach(gateway, f"{EXCHANGE_PATH}/{self._domain}", lambda: self._relay(domain))
            stream = await secure(reached.wire, self._identity, address.root, server=False)
            try:
                if stream.peer != (domain, SITE):
                    raise Broken(f"{one_line('/'.join(stream.peer))} answered in its place")
                await stream.send(topic.encode())
                if (reply := await stream.receive()) == _GO_ON:
                    await stream.send(body)
                    CARRIED[Flow(self._domain, domain, reached.way)] += len(body)
                    while (reply := await stream.receive()) == _WAITING:
                        pass
                    CARRIED[Flow(domain, self._domain, reached.way)] += len(reply)
                return reply, reached
            finally:
                await stream.close()
        except Broken as error:
            raise HanseError(Problem.UNAVAILABLE, f"the site of {domain} cannot be reached: {error}") from None

    async def _relay(self, domain: str) -> Wire:
        try:
            channel = await self._hub.channel()
        except HanseError as error:
            raise Broken(error.message) from None
        return await open_relayed(Link(channel, channel.url), OpenRelay(self._domain, domain, SITE))

    # Answering

    async def _gateway(self, websocket: WebSocket) -> None:
        with contextlib.suppress(Broken):
            wire = await take(websocket)
            try:
                await self._serve(wire, websocket.path_params["domain"], "direct")
            finally:
                await hang_up(wire)

    async def _serve(self, wire: Wire, domain: str, way: Way) -> None:
        """`domain` only says which root to demand. One that is not pinned gets as far as being told so."""
        with contextlib.suppress(Broken, HanseError, TimeoutError):
            stream, root = await self._greet(wire, domain)
            self._busy[domain] += 1
            try:
                async with asyncio.timeout(_QUESTION_SECONDS):
                    topic = (await stream.receive())[:100].decode(errors="replace")
                    try:
                        self._admit(stream, domain, root)
                    except HanseError as error:
                        await stream.send(_refusal(error.problem, error.message))
                        return
                    await stream.send(_GO_ON)
                    body = await stream.receive()
                CARRIED[Flow(domain, self._domain, way)] += len(body)
                reply = await _beating(stream, self._reply(domain, topic, body))
                await stream.send(reply)
                CARRIED[Flow(self._domain, domain, way)] += len(reply)
            finally:
                self._busy[domain] -= 1

    async def _greet(self, wire: Wire, domain: str) -> tuple[SecureStream, str]:
        if self._strangers >= _MOST_STRANGERS:
            raise Broken("too many callers have yet to prove who they are")
        self._strangers += 1
        try:
            root = (await self.locate(self._partners.check_name(domain))).root
            return await secure(wire, self._identity, root, server=True), root
        finally:
            self._strangers -= 1

    def _admit(self, stream: SecureStream, domain: str, root: str) -> None:
        if stream.peer != (domain, SITE):
            raise forbidden(f"the site of {self._domain} answers only other sites")
        self._partners.passage(domain, self._domain)
        self._partners.check_root(domain, root)
        if self._busy[domain] > _MOST_AT_ONCE:
            raise HanseError(Problem.UNAVAILABLE, f"{self._domain} is busy with {_MOST_AT_ONCE} questions of {domain}")

    async def _reply(self, domain: str, topic: str, body: bytes) -> bytes:
        if topic not in self._topics:
            return _refusal(Problem.NOT_FOUND, f"the site of {self._domain} does not know the topic {topic!r}")
        shape, handler = self._topics[topic]
        try:
            question = msgspec.msgpack.decode(body, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return _refusal(Problem.INVALID, f"the site of {self._domain} did not understand the message: {error}")
        try:
            reply = _ANSWER + msgspec.msgpack.encode(await handler(domain, question))
        except HanseError as error:
            return _refusal(error.problem, error.message)
        except Exception as error:
            log.exception("a question of %s about %s failed", domain, topic)
            return _refusal(Problem.UNAVAILABLE, f"the site of {self._domain} met a bug ({type(error).__name__})")
        if len(reply) > MESSAGE_BYTES:
            return _refusal(Problem.TOO_LARGE, f"the answer of {self._domain} is over {MESSAGE_BYTES >> 20} MiB")
        return reply


async def _beating(stream: SecureStream, work: Awaitable[bytes]) -> bytes:
    """Proxies cut a silent stream, and a heartbeat that cannot be sent shows that the asker has gone."""
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=_BEAT_SECONDS))[0]:
            await stream.send(_WAITING)
        return task.result()
    finally:
        task.cancel()


def _refusal(problem: Problem, message: str) -> bytes:
    return _REFUSAL + msgspec.msgpack.encode(_Refusal(problem, message.encode(errors="replace").decode()))


async def _echo(domain: str, data: bytes) -> bytes:
    return data
