"""The control link between the hub and a site or an agent: ordered messages, and calls in both directions."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn, TypeVar, Union, cast, get_args

import msgspec

from hanse.model.calls import Call
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.orders import Dismiss, Holding, Order, Report
from hanse.net.addresses import socket_url
from hanse.net.background import Background
from hanse.net.keys import HUB, Identity, owner_of
from hanse.net.secure import MESSAGE_BYTES, Broken, SecureStream, connect

log = logging.getLogger(__name__)

R = TypeVar("R")
Message = Order | Report | Holding | Dismiss
OnMessage = Callable[[Message], None]
OnCall = Callable[[Call[Any]], Awaitable[object]]

LINK_PATH = "/hanse/v1/link"
SITE = "@site"  # the name in a site's identity; an agent's is its node's
_BATCH_BYTES = 2**20
_UNSENT_BYTES = 4 * MESSAGE_BYTES  # that may pile up for a far end which does not read
_ENVELOPE_BYTES = 100  # what holding one costs besides its content
_LAST_WORD_SECONDS = 10


class _Request(msgspec.Struct, tag=True):
    id: int
    call: msgspec.Raw


class _Answer(msgspec.Struct, tag=True):
    id: int
    value: msgspec.Raw


class _Refusal(msgspec.Struct, tag=True):
    id: int
    problem: Problem
    message: str


class _Ping(msgspec.Struct, tag=True):
    wants_answer: bool


_Envelope = Message | _Request | _Answer | _Refusal | _Ping
_encode = msgspec.msgpack.Encoder().encode
_batches = msgspec.msgpack.Decoder(list[_Envelope])


@cache
def _calls() -> msgspec.msgpack.Decoder[Call[Any]]:
    """Made at its first use, when every module that declares a call has been imported."""
    return msgspec.msgpack.Decoder(Union[*Call.__subclasses__()])


@cache
def _answers(call: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(get_args(call.__orig_bases__[0])[0])


class Channel:
    def __init__(self, stream: SecureStream, silence: float = 30, url: str = "") -> None:
        """The link counts as cut after `silence` seconds without a word from the far end."""
        self.peer = stream.peer
        self.membership = stream.membership
        self.url = url  # of the server, at the end that dialled
        self._stream = stream
        self._silence = silence
        self._heard = False
        self._outbox: list[msgspec.Raw] = []
        self._unsent_bytes = 0
        self._sending = False  # seen only while the far end keeps the writer waiting
        self._last_word: Message | None = None
        self._has_mail = asyncio.Event()
        self._closed = asyncio.Event()
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[msgspec.Raw]] = {}
        self._answering = Background()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def send(self, message: Message) -> None:
        """Never blocks. On a closed link it is dropped, to be said again on the next."""
        self._post(message)

    async def call(self, call: Call[R]) -> R:
        """Raises HanseError: the far end's refusal, or UNAVAILABLE if the link closes first."""
        if self._closed.is_set():
            raise self._gone()
        try:
            encoded = _encode(call)
        except (OverflowError, UnicodeEncodeError) as error:
            raise invalid("the request holds a number beyond 64 bits, or text that is not Unicode") from error
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            self._post(_Request(number, msgspec.Raw(encoded)))
            return cast(R, _answers(type(call)).decode(await self._waiting[number]))
        except (msgspec.DecodeError, UnicodeError) as error:
            raise HanseError(Problem.UNAVAILABLE, f"the answer of {self._who} was not understood: {error}") from None
        finally:
            del self._waiting[number]

    def close(self, last_word: Message | None = None) -> None:
        """Nothing more is heard or sent, but for `last_word`, which the far end is given a moment to read."""
        self._last_word = self._last_word or last_word
        self._closed.set()
        for future in self._waiting.values():
            if not future.done():
                future.set_exception(self._gone())

    async def run(self, on_message: OnMessage | None = None, on_call: OnCall | None = None) -> None:
        """Serves the link until it closes. Calls are answered only while this runs."""
        loops = [self._read(on_message, on_call), self._write(), self._watch(), self._closed.wait()]
        _, writing, *_ = tasks = [asyncio.create_task(loop) for loop in loops]
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        except (Broken, msgspec.DecodeError) as error:
            log.info("the link to %s ended: %s", "/".join(self.peer), error)
        finally:
            self.close()
            self._answering.cancel()
            for task in tasks:
                if not (task is writing and self._sending and self._last_word):  # half a message would garble it
                    task.cancel()
            if self._last_word:
                await self._say_last(self._last_word, tasks)
            await self._stream.close()

    async def _say_last(self, message: Message, ending: list[asyncio.Task[Any]]) -> None:
        """Waits for the far end to hang up, since a close with unread input would reset the connection."""
        with suppress(Broken, TimeoutError):
            async with asyncio.timeout(_LAST_WORD_SECONDS):
                await asyncio.gather(*ending, return_exceptions=True)
                await self._stream.send(_encode([message]))
                while await self._stream.receive():
                    pass

    @property
    def _who(self) -> str:
        return "the hub" if self.peer.domain == HUB else f"the site of {self.peer.domain}"

    def _gone(self) -> HanseError:
        return HanseError(Problem.UNAVAILABLE, f"the link to {self._who} was cut before it answered")

    def _post(self, envelope: _Envelope) -> None:
        if self._closed.is_set():
            return
        self._outbox.append(raw := msgspec.Raw(_encode(envelope)))
        self._has_mail.set()
        self._unsent_bytes += len(raw) + _ENVELOPE_BYTES
        if self._sending and self._unsent_bytes > _UNSENT_BYTES:
            log.warning("the link to %s is closed, as it does not read what it is sent", "/".join(self.peer))
            self.close()

    async def _write(self) -> None:
        while True:
            await self._has_mail.wait()
            self._has_mail.clear()
            mail, size = self._outbox, self._unsent_bytes
            self._outbox, self._unsent_bytes = [], 0
            batches = [mail] if size < _BATCH_BYTES else [[envelope] for envelope in mail]
            for batch in batches:
                self._sending = True
                await self._stream.send(_encode(batch))
                self._sending = False
                if self.closed:
                    return

    async def _watch(self) -> None:
        # Counts turns, not seconds: a pause of this process must not condemn the far end.
        quiet = 0
        while quiet < 3:
            await asyncio.sleep(self._silence / 3)
            quiet, self._heard = 0 if self._heard else quiet + 1, False
            self._post(_Ping(wants_answer=True))
        raise Broken(f"nothing was heard for {self._silence:g} s")

    async def _read(self, on_message: OnMessage | None, on_call: OnCall | None) -> None:
        while data := await self._stream.receive():
            self._heard = True
            for envelope in _batches.decode(data):
                match envelope:
                    case _Ping():
                        if envelope.wants_answer:
                            self._post(_Ping(wants_answer=False))
                    case _Request():
                        self._answering.spawn(self._answer(envelope, on_call))
                    case _Answer() | _Refusal():
                        self._settle(envelope)
                    case _:
                        if on_message:
                            on_message(envelope)

    def _settle(self, reply: _Answer | _Refusal) -> None:
        future = self._waiting.get(reply.id)
        if future is None or future.done():
            return
        if isinstance(reply, _Answer):
            future.set_result(reply.value)
        else:
            future.set_exception(HanseError(reply.problem, reply.message))

    async def _answer(self, request: _Request, on_call: OnCall | None) -> None:
        try:
            if on_call is None:
                raise HanseError(Problem.FORBIDDEN, "this link takes no calls")
            value = _encode(await on_call(_calls().decode(request.call)))
            if len(value) > MESSAGE_BYTES - _BATCH_BYTES:
                raise HanseError(Problem.TOO_LARGE, "the answer is too large; ask for fewer items")
            self._post(_Answer(request.id, msgspec.Raw(value)))
        except HanseError as error:
            self._post(_Refusal(request.id, error.problem, error.message))
        except msgspec.DecodeError as error:
            self._post(_Refusal(request.id, Problem.INVALID, f"the call was not understood: {error}"))
        except Exception as error:
            log.exception("a call failed")
            self._post(_Refusal(request.id, Problem.UNAVAILABLE, f"internal error ({type(error).__name__})"))


async def stay_linked(
    urls: str | Sequence[str], identity: Identity, root: str, session: Callable[[Channel], Awaitable[None]]
) -> NoReturn:
    """Dials the owner of `root`, runs `session` until it returns, and dials again. It must `run` its channel.

    Of several URLs, the next is tried when one fails or falls silent: well before a standby hub that has taken over
    gives the node up.
    """
    urls = [urls] if isinstance(urls, str) else urls
    turns, silence = itertools.cycle(urls), 9 if len(urls) > 1 else 30
    url, pause, complaints = next(turns), 0.0, dict[str, str]()
    whom, me = "the hub" if owner_of(root) == HUB else "its site", f"{identity.domain}/{identity.name}"
    loop = asyncio.get_running_loop()

    def recovered(url: str) -> None:
        if complaints:
            log.info("%s has a link to %s at %s", me, whom, url)
        complaints.clear()

    while True:
        dialled_at = loop.time()
        try:
            stream = await connect(link_url(url, identity.domain), identity, root)
            settling = loop.call_later(1, recovered, url)  # one that is refused at its first call is no recovery
            try:
                await session(Channel(stream, silence, url))
            finally:
                settling.cancel()
                await stream.close()
        except (Broken, HanseError) as error:
            if str(error) != complaints.get(url):
                log.warning("%s has no link to %s at %s: %s", me, whom, url, error)
            complaints[url] = str(error)
        url = next(turns)
        pause = 0.05 if loop.time() - dialled_at > 1 else min(2 * pause + 0.05, 2)
        await asyncio.sleep(pause)


def link_url(hub_url: str, domain: str) -> str:
    return socket_url(hub_url, f"{LINK_PATH}/{domain}")
