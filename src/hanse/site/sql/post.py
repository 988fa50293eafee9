"""Letters between brokers. Each is signed with its sender's root key, for one recipient."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.net.keys import has_signed
from hanse.site.sql.mount import POST, Signed, SiteParts
from hanse.site.sql.records import Letter

T = TypeVar("T")

_VERSION = 1
_MOST_BYTES = 8 * 2**20


class _Envelope(msgspec.Struct):
    version: int
    content: msgspec.Raw


class Post:
    def __init__(self, site: SiteParts, deliver: Callable[[str, Letter, str], Awaitable[object]]) -> None:
        """`deliver(sender, letter, signature)` gives the answer."""
        self._site = site
        self._deliver = deliver

    async def send(self, domain: str, letter: Letter, answer: type[T], timeout: float = 30) -> T:
        reply = await self._site.exchange.ask(domain, POST, self._seal(domain, letter), timeout)
        opened: T = self._open(domain, reply, answer)
        return opened

    async def receive(self, sender: str, signed: Signed) -> Signed:
        return self._seal(sender, await self._deliver(sender, self._open(sender, signed, Letter), signed.signature))

    def _seal(self, recipient: str, content: object) -> Signed:
        body = msgspec.json.encode({"version": _VERSION, "content": content})
        return Signed(body, self._site.sign(_statement(recipient, body)))

    def _open(self, sender: str, signed: Signed, shape: Any) -> Any:
        if len(signed.body) > _MOST_BYTES:
            raise HanseError(Problem.TOO_LARGE, f"a message between brokers holds at most {_MOST_BYTES >> 20} MiB")
        root = self._site.partners.root(sender)
        if not root or not has_signed(root, _statement(self._site.domain, signed.body), signed.signature):
            raise forbidden(f"the message is not signed by {sender}")
        try:
            envelope = msgspec.json.decode(signed.body, type=_Envelope)
            if envelope.version != _VERSION:
                raise invalid(f"the broker of {sender} speaks version {envelope.version}, and this one {_VERSION}")
            return msgspec.json.decode(envelope.content, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise invalid(f"the message of {sender}'s broker was not understood: {error}") from None


def _statement(recipient: str, body: bytes) -> bytes:
    return b"hanse sql 1\n" + recipient.encode() + b"\n" + body
